"""The job of every rule that computes calls. It stores each result as soon as it has it."""

import functools
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ogive.atomic import write_text
from ogive.study.config.design import Condition
from ogive.study.execution.calls import CallRequest
from ogive.study.execution.early_stopping import EarlyStopper
from ogive.study.execution.progress import ProgressWriter
from ogive.study.execution.workers import MAX_CHEAP_SECONDS, MAX_REPEATED_SECONDS, Worker
from ogive.study.planning.plan import Block, Plan, Step, select_with_inputs
from ogive.study.storage.cache import Call, ConditionCache
from ogive.study.storage.records import Record, Status


@dataclass
class JobOutput:
    """A job's output file."""

    segments: list[str] = field(default_factory=list)  # the cache files that it wrote
    first_error: str = ""  # among the failures that the next run retries

    @classmethod
    def merge(cls, files: Iterable[Path]) -> JobOutput:
        outputs = [cls(**json.loads(file.read_bytes())) for file in files]
        segments = [segment for output in outputs for segment in output.segments]
        return cls(segments, next(filter(None, (output.first_error for output in outputs)), ""))

    def check_visible(self, root: Path) -> None:
        """Fail, for a retry, if a shared file system does not yet list one of `segments`."""
        segments = {root / segment for segment in self.segments}
        listed = {file for parent in {s.parent for s in segments} for file in parent.iterdir()}
        if unlisted := segments - listed:
            raise OSError(f"{min(unlisted)} is not yet visible on this node.")

    def write(self, file: Path) -> None:
        write_text(file, json.dumps(asdict(self), indent=1))


@dataclass
class CallJob:
    root: Path
    plan: Plan
    rule: str
    run_id: str
    force: bool  # whether to recompute the results of earlier runs
    is_first: bool  # of its rule; only that job repeats a call that is not cheap
    worker: Worker
    progress: ProgressWriter
    _output: JobOutput = field(default_factory=JobOutput)
    _repeated_keys: set[str] = field(default_factory=set)

    def run(self, blocks: list[Block]) -> JobOutput:
        """Compute the calls of `blocks` that belong to this rule and that the cache lacks."""
        for block in blocks:
            condition = self.plan.conditions[block.condition_index]
            steps = self.plan.get_steps(condition)
            steps = select_with_inputs(steps, [step for step in steps if step.rule == self.rule])
            stopper = EarlyStopper(
                self.root, self.run_id, condition, self.plan.get_replications(condition)
            )
            with ConditionCache(self.root, condition, block.replications) as cache:
                for replication in block.replications:
                    self._run_replication(cache, condition, steps, replication, stopper)
            segments = cache.written_segments.values()
            self._output.segments += [path.relative_to(self.root).as_posix() for path in segments]
        return self._output

    def _run_replication(
        self,
        cache: ConditionCache,
        condition: Condition,
        steps: list[Step],
        replication: int,
        stopper: EarlyStopper,
    ) -> None:
        read_input = functools.cache(cache.read)
        for call in cache.iter_calls(steps, replication):
            step = call.step
            if step.rule == self.rule and stopper.is_stopped(step):
                continue
            if call.key and step.rule == self.rule and (call.is_runnable or self._is_forced(call)):
                self.progress.start_call(step, condition, replication)
                inputs = list(map(read_input, call.inputs))
                request = CallRequest(step, condition, replication, call.key, inputs)
                stopper.add_result(step, self._run_call(cache, request))

    def _is_forced(self, call: Call) -> bool:
        return self.force and call.entry is not None and call.entry.run_id != self.run_id

    def _run_call(self, cache: ConditionCache, request: CallRequest) -> Record:
        """Run and store a call. A plug-in's first success is repeated, to detect hidden state."""
        step = request.step
        record = self.worker.run_call(request, step.timeout)
        cache.append(self.run_id, step.stage, record)
        if record.header.is_retryable and not self._output.first_error:
            self._output.first_error = record.decode().error
        if (
            step.plugin
            and step.key not in self._repeated_keys
            and record.header.status == Status.SUCCEEDED
            and record.header.seconds
            < (MAX_REPEATED_SECONDS if self.is_first else MAX_CHEAP_SECONDS)
        ):
            self._repeated_keys.add(step.key)
            if not self.worker.is_repeatable(request, record):
                cache.append(self.run_id, step.stage, record.mark_unrepeatable())
        return record
