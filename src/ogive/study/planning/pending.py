"""Find the calls that the cache lacks, their cost, and the finished calls that they supersede."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ogive.study.config.design import Condition
from ogive.study.planning.keys import KeyRegistry
from ogive.study.planning.plan import Plan, Step
from ogive.study.planning.resources import Timing, estimate_call_seconds, format_duration
from ogive.study.storage.cache import Call, ConditionCache
from ogive.study.storage.records import Header

RESULT_NOUNS = {"generate": "data sets", "fit": "fits", "weigh": "model weights", "score": "scores"}


@dataclass(slots=True)
class Cost:
    call_count: int = 0
    seconds: float = 0.0

    def add(self, seconds: float, call_count: int = 1) -> None:
        self.call_count += call_count
        self.seconds += seconds


class Recomputation(NamedTuple):
    results: str  # such as "fits"
    cause: str
    is_certain: bool  # False if the results are reused when their recomputed inputs are unchanged


@dataclass
class PendingWork:
    # By rule and condition index, and then by replication.
    costs: dict[tuple[str, int], dict[int, Cost]] = field(default_factory=dict)
    recomputations: dict[Recomputation, Cost] = field(default_factory=lambda: defaultdict(Cost))

    def describe_recomputations(self) -> list[str]:
        """Scores and weights are omitted if their cause is listed for other results."""
        derived = RESULT_NOUNS["weigh"], RESULT_NOUNS["score"]
        causes = {cause for results, cause, _ in self.recomputations if results not in derived}
        return [
            f"{'' if is_certain else 'Up to '}{cost.call_count:,} finished {results} "
            f"({format_duration(cost.seconds)}) will be computed again, {cause}."
            for (results, cause, is_certain), cost in self.recomputations.items()
            if results not in derived or cause not in causes
        ]


@dataclass
class PendingWorkFinder:
    root: Path
    plan: Plan
    registry: KeyRegistry
    timings: Mapping[str, Timing]  # of plug-ins' steps, by key
    run_id: str  # the probe has already stored some of this run's results
    force: bool
    _causes: dict[tuple[str, str], str] = field(default_factory=dict)

    def find(self, first_replications: Mapping[int, int]) -> PendingWork:
        """Search each condition, by index, from the given replication to its last."""
        work = PendingWork()
        for index, first in first_replications.items():
            condition = self.plan.conditions[index]
            replications = self.plan.get_replications(condition)
            if first in replications:
                with ConditionCache(self.root, condition, replications) as cache:
                    self._add_condition(work, index, cache, replications[first - 1 :])
        return work

    def _add_condition(
        self, work: PendingWork, index: int, cache: ConditionCache, replications: range
    ) -> None:
        condition = self.plan.conditions[index]
        steps = self.plan.get_steps(condition)
        stages = {step.stage for step in steps}
        entries = [entry for stage in stages for entry in cache.get_index(stage).values()]
        seconds = self._estimate_seconds(steps, condition, [entry.header for entry in entries])
        finished = {
            (entry.header.step_id, entry.header.replication): entry.header
            for entry in sorted(entries, key=lambda entry: entry.run_id)
            if entry.run_id != self.run_id and not entry.header.is_retryable
        }
        for replication in replications:
            pending_ids: set[str] = set()
            causes: dict[str, str] = {}  # by the id of each step whose result is superseded
            for call in cache.iter_calls(steps, replication):
                step, step_id, entry = call.step, call.step.id, call.entry
                if self.force or call.is_runnable or not pending_ids.isdisjoint(step.inputs):
                    pending_ids.add(step_id)
                    costs = work.costs.setdefault((step.rule, index), defaultdict(Cost))
                    costs[replication].add(
                        max(seconds[step_id], entry.header.seconds if entry else 0)
                    )
                is_computed = step_id in pending_ids or (entry and entry.run_id == self.run_id)
                if is_computed and (previous := finished.get((step_id, replication))):
                    input_causes = [causes[name] for name in step.inputs if name in causes]
                    if recomputation := self._explain(call, previous, input_causes):
                        causes[step_id] = recomputation.cause
                        work.recomputations[recomputation].add(previous.seconds)

    def _estimate_seconds(
        self, steps: list[Step], condition: Condition, headers: list[Header]
    ) -> dict[str, float]:
        measured = defaultdict(list)
        for header in (header for header in headers if not header.is_retryable):
            measured[header.step_key].append(header.seconds)
        return {
            step.id: fmean(measured[step.key])
            if step.key in measured
            else estimate_call_seconds(self.plan, step, condition, self.timings.get(step.key))
            for step in steps
        }

    def _explain(
        self, call: Call, previous: Header, input_causes: list[str]
    ) -> Recomputation | None:
        step = call.step
        results = RESULT_NOUNS.get(step.stage, "estimates")
        if step.is_user_method:
            results = f"{results} of {step.name}"
        if self.force:
            return Recomputation(results, "because of --force", True)
        if previous.step_key != step.key:
            if (keys := (previous.step_key, step.key)) not in self._causes:
                self._causes[keys] = f"after a change to {self.registry.describe_changes(*keys)}"
            return Recomputation(results, self._causes[keys], True)
        if input_causes:
            return Recomputation(results, input_causes[0], False)
        # Without a key, an input is lost rather than changed, and this result will be found again.
        return Recomputation(results, "after a change to their inputs", True) if call.key else None
