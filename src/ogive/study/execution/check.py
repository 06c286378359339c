"""`ogive check`: run one replication of a study's steps in this process, and estimate its time."""

import math
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
lazy import pdb

import numpy as np
from pydantic import ValidationError

from ogive.errors import UserError, format_list
from ogive.fitting.sampling.compiler import is_compiled
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.methods.conversion import is_text
from ogive.simulation.monte_carlo import average_without_nan
from ogive.simulation.scores import LabeledArray
from ogive.study.config.design import Condition, select_conditions
from ogive.study.config.files import get_study_directory, locate_config, parse_study
from ogive.study.config.schema import Study
from ogive.study.config.variants import build_variants
from ogive.study.config.yaml_reader import read_yaml
from ogive.study.execution.calls import CallEvaluator, CallRequest
from ogive.study.execution.candidates import CandidatesRequested
from ogive.study.execution.diagnostics import format_traceback, is_validation_error
from ogive.study.execution.launch import check_stan
from ogive.study.execution.replication import seed_global_generators
from ogive.study.planning.builder import build_plan
from ogive.study.planning.plan import Step
from ogive.study.planning.resources import count_responses, format_duration
from ogive.study.plugins.snapshot import Snapshot, create_snapshots
from ogive.study.storage.cache import compute_call_key
from ogive.study.storage.records import Record, Status
from ogive.study.storage.serialization import deserialize_evaluation
from ogive.study.summary.catalog import Evaluation

EXTRA_SECONDS = 5  # the limit on calls that are made only to improve the time estimate
OVERHEAD_SECONDS = 0.001  # per call of a run: messages to the worker, storage and summary
MAX_SHOWN_SCORES = 8


def check_study(config: str, only: str = "", uses_debugger: bool = False) -> bool:
    """Print the result of each call. Return False if one raised an error."""
    config_file = locate_config(config).absolute()
    values = read_yaml(config_file)
    with tempfile.TemporaryDirectory(prefix="ogive-", ignore_cleanup_errors=True) as temporary:
        directory = get_study_directory(values, config_file)
        snapshots = create_snapshots(values, config_file, directory, Path(temporary).resolve())
        reporter = _ErrorReporter(list(snapshots.values()), uses_debugger)
        seed_global_generators(0)  # as a worker does before it imports the plug-ins
        try:
            study = parse_study(values, config_file, snapshots)
        except UserError as error:
            if import_error := _find_import_error(error):
                reporter.report(import_error)
            raise
        with limit_blas_threads():
            return _Checker(study, only, reporter).run()


def _find_import_error(error: UserError) -> BaseException | None:
    """Return the exception that a plug-in file raised while the config was validated, if any."""
    details = error.__context__.errors() if isinstance(error.__context__, ValidationError) else []
    causes = (detail.get("ctx", {}).get("error") for detail in details)
    contexts = (cause.__context__ for cause in causes if isinstance(cause, UserError))
    return next((c for c in contexts if c and not isinstance(c, UserError)), None)


@dataclass
class _ErrorReporter:
    snapshots: list[Snapshot]
    uses_debugger: bool

    def report(self, error: BaseException) -> None:
        if is_validation_error(error):
            text = "".join(traceback.format_exception_only(error))
        else:
            text = format_traceback(error)
        for snapshot in self.snapshots:
            text = text.replace(str(snapshot.directory), str(snapshot.original_directory))
        print(text, end="", file=sys.stderr, flush=True)
        if self.uses_debugger:
            pdb.post_mortem(error.__traceback__)
            sys.exit(1)


def _raise_candidates_requested() -> NoReturn:
    raise CandidatesRequested


@dataclass
class _Checker:
    study: Study
    only: str
    reporter: _ErrorReporter
    _records: dict[tuple[str, str], Record] = field(default_factory=dict)  # by condition and key
    _seconds: dict[str, dict[str, float]] = field(default_factory=dict)  # by step id and condition
    _failed_keys: set[str] = field(default_factory=set)
    _evaluations: list[Evaluation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._build_plan()
        self._conditions = select_conditions(self._plan.conditions, self.only)
        self._response_counts = {c.key: count_responses(c) for c in self._conditions}

    def run(self) -> bool:
        was_compiled = is_compiled("items") if self._uses_stan() else True
        checked = list(self._select_required_conditions())
        for condition in checked:
            print(f"Replication 1 of {condition}", flush=True)
            self._run_replication(condition, 1, is_shown=True)
        if self._failed_keys:
            return False
        # The first calls paid for imports, and perhaps for Stan's compiler.
        if not was_compiled or self._estimate_seconds(checked[0]) < EXTRA_SECONDS:
            self._run_replication(checked[0], 2, is_shown=False)
        self._time_other_conditions(checked)
        if self._failed_keys:
            return False
        warnings = _describe_missing_scores(self._evaluations, self.study.target_mcse)
        print(*(warnings or ["No errors."]), self._describe_time(), sep="\n")
        return True

    def _uses_stan(self) -> bool:
        return any(s.uses_stan for c in self._conditions for s in self._plan.get_steps(c))

    def _build_plan(self) -> None:
        self._plan = build_plan(self.study)
        self._evaluator = CallEvaluator(self.study, _raise_candidates_requested)

    def _select_required_conditions(self) -> Iterator[Condition]:
        """Yield the smallest conditions that together have every generator and method."""
        seen: set[tuple[str, str]] = set()
        for condition in sorted(self._conditions, key=count_responses):
            pairs = {(condition.generator, label) for label in self._plan.get_variants(condition)}
            if not pairs <= seen:
                seen |= pairs
                yield condition

    def _time_other_conditions(self, checked: list[Condition]) -> None:
        remaining_seconds: float = EXTRA_SECONDS
        for condition in sorted(self._conditions, key=count_responses, reverse=True):
            if condition not in checked and self._estimate_seconds(condition) < remaining_seconds:
                self._run_replication(condition, 1, is_shown=False)
                remaining_seconds -= self._estimate_seconds(condition)

    def _run_replication(self, condition: Condition, number: int, is_shown: bool) -> None:
        records: dict[str, Record] = {}
        steps = self._plan.get_steps(condition)
        if is_shown and any(step.uses_stan for step in steps):
            check_stan(self.study)
        for step in steps:
            if step.key in self._failed_keys or not all(map(records.__contains__, step.inputs)):
                continue
            inputs = [records[step_id] for step_id in step.inputs]
            key = compute_call_key(step, number, (record.header for record in inputs))
            try:
                record = self._run_call(CallRequest(step, condition, number, key, inputs), is_shown)
            except CandidatesRequested:  # by a bare function: plan its fits, as a run would
                name = next(v.name for v in build_variants(self.study) if v.label == step.name)
                self.study = self.study.with_candidate_readers(
                    {*self.study.candidate_readers, name}
                )
                self._build_plan()
                self._run_replication(condition, number, is_shown)
                break
            if record.header.status == Status.SUCCEEDED:
                records[step.id] = record
        self._records.clear()

    def _run_call(self, request: CallRequest, is_shown: bool) -> Record:
        step, condition = request.step, request.condition
        if record := self._records.get((condition.key, request.key)):
            return record

        def report_error(error: BaseException) -> None:
            print(
                f"  {step}: FAILED in replication {request.replication} of {condition}", flush=True
            )
            self._failed_keys.add(step.key)
            self.reporter.report(error)

        record = self._evaluator.evaluate(request, report_error)
        self._records[condition.key, request.key] = record
        self._seconds.setdefault(step.id, {})[condition.key] = record.header.seconds
        if step.outcome and record.header.status == Status.SUCCEEDED:
            self._evaluations.append(deserialize_evaluation(record.decode()))
        if is_shown and not record.header.is_retryable:
            print(_describe_call(step, record), flush=True)
        return record

    def _estimate_seconds(self, condition: Condition) -> float:
        """Return one replication's time. Each step is scaled from its nearest measured size."""
        total, sizes = 0.0, self._response_counts
        for step in self._plan.get_steps(condition):
            if measured := self._seconds.get(step.id):
                ratios = {key: sizes[condition.key] / sizes[key] for key in measured}
                nearest = min(
                    measured, key=lambda k: (k != condition.key, abs(math.log(ratios[k])))
                )
                total += measured[nearest] * ratios[nearest] + OVERHEAD_SECONDS
        return total

    def _describe_time(self) -> str:
        plan, core_count = self._plan, os.process_cpu_count() or 1
        seconds = sum(map(self._estimate_seconds, self._conditions))
        total = seconds * plan.replications
        text = (
            f"Estimated time for {len(self._conditions) * plan.replications:,} replications in "
            f"all: {format_duration(total)} on one core"
        )
        text += (
            f", {format_duration(total / core_count)} on {core_count}." if core_count > 1 else "."
        )
        if plan.target:
            count = plan.target["max_replications"]
            duration = format_duration(seconds * count)
            text += f" At max_replications ({count:,}): {duration} on one core."
        return text + " The real data sets were not analysed." * bool(plan.datasets)


def _describe_missing_scores(evaluations: list[Evaluation], targets: Iterable[str]) -> list[str]:
    """Name each outcome, method and entry of `target_mcse` that has no score in `evaluations`."""
    scored = [evaluation for evaluation in evaluations if evaluation.scores]
    outcomes = {e.function for e in evaluations} - {e.function for e in scored}
    methods = {e.variant for e in evaluations} - {e.variant for e in scored}
    unknown_targets = set(targets) - {key.name for e in scored for key in e.scores}
    messages = [
        *(f"the outcome {outcome} scored no method" for outcome in sorted(outcomes)),
        *(f"no outcome scored the method {method}" for method in sorted(methods)),
        *(f"target_mcse names {name}, which no outcome gave" for name in sorted(unknown_targets)),
    ]
    return [f"Warning: {message}." for message in messages]


def _describe_call(step: Step, record: Record) -> str:
    row = record.decode()
    text = f"  {step}: {record.header.seconds:.3f} s"
    if row.error:
        text += f", no result ({row.error})"
    elif step.outcome:
        evaluation = deserialize_evaluation(row)
        scores = [f"{key.name} {_format_score(score)}" for key, score in evaluation.scores.items()]
        skipped = f"skipped, for lack of {format_list(evaluation.missing_fields)}"
        details = format_list(scores, MAX_SHOWN_SCORES) or (
            skipped if evaluation.missing_fields else "no score"
        )
        text = f"    {step}: {details}"
    return "\n      Warning: ".join([text, *record.header.warnings])


def _format_score(score: LabeledArray) -> str:
    if score.non_finite:
        return f"failed ({score.non_finite})"
    if is_text(score.values):
        return format_list(np.unique(score.values), 3)
    return f"{float(average_without_nan(score.values.ravel())):.3g}"
