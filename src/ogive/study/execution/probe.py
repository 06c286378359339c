"""Call each plug-in before a run, to time it and to check that a stored result is reproducible.

A snapshot cannot cover absolute paths or environment variables. If they change a result, the
plug-in's steps get new keys.
"""

import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from ogive.errors import UserError
from ogive.study.config.design import Condition
from ogive.study.execution.calls import CallRequest, get_cpu_type
from ogive.study.execution.workers import MAX_CHEAP_SECONDS, MAX_REPEATED_SECONDS, Worker
from ogive.study.planning.keys import KeyRegistry
from ogive.study.planning.plan import STAGES, Plan, Step, select_with_inputs
from ogive.study.planning.resources import Timing, count_responses
from ogive.study.storage.cache import ConditionCache, compute_call_key
from ogive.study.storage.layout import CACHE_DIRECTORY
from ogive.study.storage.records import Record, Status

PROBED_REPLICATIONS = range(1, 4)  # the first that succeeds is used
LONG_CALL_SECONDS = 1200  # the duration assumed for a call that was too long to time
MESSAGE_DELAY = 2  # seconds


@dataclass
class Probe:
    root: Path
    plan: Plan
    registry: KeyRegistry
    worker: Worker
    run_id: str | None  # None in a dry run, which stores nothing
    timing_timeout: float
    checks_stored: bool
    timings: dict[str, Timing] = field(default_factory=dict)  # by step key
    _records: dict[tuple[str, str], Record] = field(default_factory=dict)  # by condition and key

    def run(self, conditions: list[Condition]) -> None:
        """Probe each plug-in step in one condition, and a cheap plug-in's steps in more."""
        steps_by_plugin = defaultdict(list)
        for step in sorted(self.plan.steps, key=lambda step: STAGES.index(step.stage)):
            if step.plugin:
                steps_by_plugin[step.plugin, step.outcome].append(step)
        if not steps_by_plugin:
            return
        steps_by_condition = [(c, self.plan.get_steps(c)) for c in conditions]
        for plugin_steps in steps_by_plugin.values():
            queues = [self._list_probes(step, steps_by_condition) for step in plugin_steps]
            start = time.monotonic()
            for round_index, probes in enumerate(zip_longest(*queues)):
                if round_index and time.monotonic() - start > MAX_CHEAP_SECONDS:
                    break
                for condition, steps in filter(None, probes):
                    self._probe_step(condition, steps, plugin_steps)

    def _list_probes(
        self, step: Step, steps_by_condition: list[tuple[Condition, list[Step]]]
    ) -> list[tuple[Condition, list[Step]]]:
        """List conditions with `step` and its inputs: those with results, then the largest."""

        def get_priority(condition: Condition) -> tuple[bool, int]:
            has_results = (self.root / CACHE_DIRECTORY / condition.key / step.stage).is_dir()
            return not has_results, -count_responses(condition)

        return [
            (condition, select_with_inputs(steps, [step]))
            for condition, steps in sorted(steps_by_condition, key=lambda p: get_priority(p[0]))
            if step in steps
        ]

    def _probe_step(
        self, condition: Condition, steps: list[Step], plugin_steps: list[Step]
    ) -> None:
        """Probe the last of `steps`. The others are its inputs."""
        with ConditionCache(self.root, condition, PROBED_REPLICATIONS) as cache:
            for replication in PROBED_REPLICATIONS[: self.plan.replications]:
                request = self._build_request(cache, condition, steps, replication)
                if not request:
                    continue
                entry = cache.get_index(request.step.stage).get(request.key)
                if not entry:
                    status = self._compute(cache, request).header.status
                    if status in (Status.SUCCEEDED, Status.TIMED_OUT):
                        return
                elif entry.header.status == Status.SUCCEEDED:
                    if not self.checks_stored or self._is_reproduced(request, cache.read(entry)):
                        self._add_timing(request, entry.header.seconds)
                    else:
                        successors = {s.key: self.registry.invalidate(s.key) for s in plugin_steps}
                        for step in plugin_steps:
                            step.key = successors[step.key]
                        self._probe_step(condition, steps, plugin_steps)
                    return

    def _build_request(
        self, cache: ConditionCache, condition: Condition, steps: list[Step], replication: int
    ) -> CallRequest | None:
        """Read or compute the last step's inputs. Return None if one fails or needs sampling."""
        records: dict[str, Record] = {}
        for step in steps:
            inputs = [records[step_id] for step_id in step.inputs]
            key = compute_call_key(step, replication, (record.header for record in inputs))
            request = CallRequest(step, condition, replication, key, inputs)
            if step is steps[-1]:
                break
            if entry := cache.get_index(step.stage).get(key):
                records[step.id] = cache.read(entry)
            elif step.uses_stan:
                return None
            else:
                records[step.id] = self._compute(cache, request)
            if records[step.id].header.status != Status.SUCCEEDED:
                return None
        return request

    def _compute(self, cache: ConditionCache, request: CallRequest) -> Record:
        step, memo_key = request.step, (request.condition.key, request.key)
        if memo_key in self._records:
            return self._records[memo_key]
        record = self._run_call(request, self.timing_timeout)
        seconds, has_succeeded = record.header.seconds, record.header.status == Status.SUCCEEDED
        is_repeated = has_succeeded and step.plugin and seconds < MAX_CHEAP_SECONDS
        if is_repeated and not self.worker.is_repeatable(request, record):
            record = record.mark_unrepeatable()
        if has_succeeded and self.run_id:
            self.registry.save()
            cache.append(self.run_id, step.stage, record)
        else:
            self._records[memo_key] = record
        has_timed_out = record.header.status == Status.TIMED_OUT
        self._add_timing(request, LONG_CALL_SECONDS if has_timed_out else seconds)
        return record

    def _is_reproduced(self, request: CallRequest, stored: Record) -> bool:
        """Return False only if the call now consistently gives another result than `stored`."""
        header = stored.header
        is_comparable = header.is_repeatable and header.cpu_type == get_cpu_type()
        if not is_comparable or header.seconds > MAX_REPEATED_SECONDS:
            return True
        record = self._run_call(request, 3 * MAX_REPEATED_SECONDS)
        if record.has_same_values(stored) or record.header.status == Status.TIMED_OUT:
            return True
        if error := record.decode().error:
            raise UserError(
                f"The {request.step} now fails on replication {request.replication} of "
                f"{request.condition}, for which it has a stored result:\n    {error}\n"
                "Fix the cause, or use --force to compute the study again."
            )
        if not self.worker.is_repeatable(request, record):
            return True
        self.worker.stop()  # a new process exposes random draws that are made on import
        return not self.worker.is_repeatable(request, record)

    def _run_call(self, request: CallRequest, timeout: float) -> Record:
        message = f"Trying the {request.step} on one replication before the run starts."
        timer = threading.Timer(MESSAGE_DELAY, print, [message], {"file": sys.stderr})
        timer.start()
        try:
            return self.worker.run_call(request, min(timeout, request.step.timeout or timeout))
        finally:
            timer.cancel()

    def _add_timing(self, request: CallRequest, seconds: float) -> None:
        timing = Timing(seconds, count_responses(request.condition))
        self.timings[request.step.key] = max(timing, self.timings.get(request.step.key, timing))
