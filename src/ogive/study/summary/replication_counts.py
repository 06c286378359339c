"""Apply the stopping rule of `target_mcse` to a condition's stored results."""

from dataclasses import dataclass, field
from pathlib import Path

from ogive.study.config.design import Condition
from ogive.study.planning.plan import Plan, TargetPlan
from ogive.study.planning.target import OutcomeSummary, compute_next_count
from ogive.study.storage.cache import ConditionCache
from ogive.study.storage.serialization import deserialize_evaluation
from ogive.study.summary.aggregation import build_plan_catalog
from ogive.study.summary.catalog import Evaluation
from ogive.study.summary.score_collection import collect_scores
from ogive.study.summary.score_statistics import summarize_samples


@dataclass
class ReplicationCounter:
    root: Path
    plan: Plan
    target: TargetPlan
    outcome_names: set[str] = field(default_factory=set)  # those seen with a value so far

    def find_count(self, condition: Condition, attempted_count: int, reuses_results: bool) -> int:
        """Return the count at which `condition` stops, or the first whose results are incomplete.

        Args:
            condition: The condition.
            attempted_count: This run makes no further call in replications 1 to `attempted_count`.
            reuses_results: Whether later replications may be taken from earlier runs.
        """
        count, read_count = self.plan.replications, 0
        evaluations: list[Evaluation] = []
        all_replications = range(1, self.target["max_replications"] + 1)
        with ConditionCache(self.root, condition, all_replications) as cache:
            while count > read_count and (reuses_results or count <= attempted_count):
                replications = range(read_count + 1, count + 1)
                added, is_complete = self._read_evaluations(cache, condition, replications)
                if not is_complete and count > attempted_count:
                    break
                evaluations += added
                summaries = self._summarize(condition, evaluations, count)
                self.outcome_names |= {row.outcome for row in summaries if row.replications}
                read_count, count = count, compute_next_count(count, summaries, self.target)
        return count

    def _read_evaluations(
        self, cache: ConditionCache, condition: Condition, replications: range
    ) -> tuple[list[Evaluation], bool]:
        """Return the evaluations, and whether every call with available inputs is cached."""
        steps, evaluations, is_complete = self.plan.get_steps(condition), [], True
        for call in (call for number in replications for call in cache.iter_calls(steps, number)):
            if not call.entry:
                is_complete &= call.key is None
            elif call.step.outcome and not (row := cache.read(call.entry).decode()).error:
                evaluations.append(deserialize_evaluation(row))
        return evaluations, is_complete

    def _summarize(
        self, condition: Condition, evaluations: list[Evaluation], count: int
    ) -> list[OutcomeSummary]:
        if not any(evaluation.scores for evaluation in evaluations):
            return []
        catalog = build_plan_catalog(self.plan, evaluations)
        scores = collect_scores(catalog, (), evaluations, {}, count, condition.n_items)
        table = summarize_samples(catalog, scores.samples)[list(OutcomeSummary._fields)]
        return list(map(OutcomeSummary._make, table.itertuples(index=False)))
