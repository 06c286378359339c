"""Compute one call, from the records of its inputs to its own record. This runs in a worker."""

import platform
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ogive.digests import hash_values
from ogive.errors import EstimationError, UserError
from ogive.fitting.fit import Fit
from ogive.fitting.loo import compute_elpd_gaps
from ogive.methods.evidence import Evidence, stack_elpd
from ogive.methods.model_fitting import SharedFits, get_cpu_seconds
from ogive.simulation.scores import MissingFieldError
from ogive.study.config.design import Condition
from ogive.study.config.outcome_variants import OutcomeVariant, build_outcome_variants
from ogive.study.config.schema import Study
from ogive.study.config.variants import FitSpec, Variant, build_variants
from ogive.study.execution.candidates import CandidatesRequested
from ogive.study.execution.diagnostics import collect_warnings, format_traceback
from ogive.study.execution.replication import Replication
from ogive.study.planning.plan import Step
from ogive.study.plugins.snapshot import split_reference
from ogive.study.storage import serialization
from ogive.study.storage.records import Header, Record, Row, Status
from ogive.study.storage.serialization import Content


class CallRequest(NamedTuple):
    step: Step
    condition: Condition
    replication: int
    key: str
    inputs: list[Record]  # in the order of `step.inputs`, which starts with the data

    def create_header(self, status: Status, seconds: float, cpu_seconds: float = 0.0) -> Header:
        identity = self.replication, self.step.id, self.step.key, self.key
        return Header(
            *identity, status, seconds=seconds, cpu_seconds=cpu_seconds, cpu_type=get_cpu_type()
        )


@cache
def get_cpu_type() -> str:
    """Identify the instruction set. Results on two types may differ in their last digits."""
    return hash_values(platform.machine(), np.show_config("dicts").get("SIMD Extensions"))


class CallEvaluator:
    def __init__(self, study: Study, load_candidates: Callable[[], Evidence] | None = None) -> None:
        """`load_candidates` is as in `Replication.apply_method`."""
        self.study, self._load_candidates = study, load_candidates
        self._variants = {variant.label: variant for variant in build_variants(study)}
        self._fit_specs = {spec.label: spec for v in self._variants.values() for spec in v.fits}
        self._outcomes = {
            (stage, outcome.label): outcome
            for stage in {variant.stage for variant in self._variants.values()}
            for outcome in build_outcome_variants(study, stage)
        }
        self._evidence: dict[tuple[str, ...], Evidence] = {}  # of the latest inputs
        self._shared_fits, self._shared_fits_key = SharedFits(), ("", 0)

    def evaluate(
        self, request: CallRequest, on_error: Callable[[BaseException], object] | None = None
    ) -> Record:
        """Return the call's record, which holds its error if it raised one.

        `on_error` replaces the printing of that error's traceback.
        """
        step, error_text, loader = request.step, "", self.study.loader
        source = split_reference(step.plugin)[0]
        normalize = partial(loader.remove_snapshot_paths, source=source)
        self._shared_fits.start_call()
        start, cpu_start = time.perf_counter(), get_cpu_seconds()
        try:
            with collect_warnings(normalize) as messages:
                metadata, arrays = self._compute(request)
            status = Status.NO_RESULT if metadata.get("failed") else Status.SUCCEEDED
        except EstimationError as error:
            metadata, arrays, status = {}, {}, Status.NO_RESULT
            error_text = loader.format_error(error, source)
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError | UserError) and not step.plugin:
                raise  # a fault of the machine or the installation, which would fail every call
            (on_error or traceback.print_exception)(error)
            metadata = {"traceback": normalize(format_traceback(error))}
            arrays, status, error_text = {}, Status.FAILED, loader.format_error(error, source)
        # Every method is charged for a shared fit, so that its time is independent of their order.
        cpu_seconds = get_cpu_seconds() - cpu_start + self._shared_fits.reused_cpu_seconds
        seconds = time.perf_counter() - start
        header = request.create_header(status, round(seconds, 6), round(cpu_seconds, 6))
        header = header._replace(warnings=tuple(messages))
        return Record.encode(header, metadata, arrays, error_text)

    def reads_candidates(self, condition: Condition, label: str) -> bool:
        """Call a bare function on the first replication, until it reads the candidates' fits."""
        replication, is_read = Replication(self.study, condition, 1), False

        def end_trial() -> Evidence:
            nonlocal is_read
            is_read = True
            raise CandidatesRequested

        # Any error recurs in the function's first real call, which reports it.
        with suppress(Exception, SystemExit, CandidatesRequested), collect_warnings(str):
            responses, truth = replication.generate_data()
            shared_fits = replication.create_shared_fits()
            evidence = replication.build_evidence(responses, truth.covariates, {}, {}, shared_fits)
            replication.apply_method(self._variants[label], evidence, end_trial)
        return is_read

    def _compute(self, request: CallRequest) -> Content:
        step = request.step
        replication = Replication(self.study, request.condition, request.replication)
        if step.stage == "generate":
            return serialization.serialize_data(*replication.generate_data())
        if step.stage == "fit":
            return _compute_fit(replication, self._fit_specs[step.name], request.inputs[0].decode())
        if step.stage == "weigh":
            variants = self._variants.values()
            variant = next(v for v in variants if (v.stage, v.priors) == ("average", step.name))
            return _compute_weights(replication, _decode_fits(variant, request.inputs)[1])
        variant = self._variants[step.name]
        if step.stage == "score":
            outcome = self._outcomes[variant.stage, step.outcome]
            return _compute_scores(replication, variant, outcome, request.inputs)
        evidence = self._get_evidence(replication, variant, request.inputs)
        estimates = replication.apply_method(variant, evidence, self._load_candidates)
        return serialization.serialize_estimates(estimates)

    def _get_evidence(
        self, replication: Replication, variant: Variant, inputs: list[Record]
    ) -> Evidence:
        """The methods of a replication run consecutively, and share ability draws and fits."""
        if self._shared_fits_key != (identity := (replication.condition.key, replication.number)):
            self._shared_fits, self._shared_fits_key = replication.create_shared_fits(), identity
        key = (replication.condition.key, *(record.header.key for record in inputs))
        if key not in self._evidence:
            weights = {}
            if variant.stage == "average":
                weights = serialization.deserialize_weights(inputs[-1].decode())
            data, fits = _decode_fits(variant, inputs)
            responses = serialization.deserialize_responses(data)
            covariates = serialization.deserialize_covariates(data)
            evidence = replication.build_evidence(
                responses, covariates, fits, weights, self._shared_fits
            )
            self._evidence = {key: evidence}
        return self._evidence[key]


def _decode_fits(variant: Variant, inputs: list[Record]) -> tuple[Row, dict[str, Fit]]:
    """Return the row of the data, and the fits by model name."""
    data = inputs[0].decode()
    responses = serialization.deserialize_responses(data)
    rows = zip(variant.fits, map(Record.decode, inputs[1:]), strict=False)
    return data, {
        spec.model.name: serialization.deserialize_fit(
            row, spec.model, spec.prepare_responses(responses)
        )
        for spec, row in rows
        if row.arrays
    }


def _compute_fit(replication: Replication, spec: FitSpec, data: Row) -> Content:
    try:
        fit = replication.fit_model(spec, serialization.deserialize_responses(data))
    except EstimationError:
        if not spec.for_stability:
            raise
        return {"diagnostics": None}, {}  # for stability, no estimate is an outcome, not a failure
    return serialization.serialize_fit(fit)


def _compute_weights(replication: Replication, fits: dict[str, Fit]) -> Content:
    gaps, standard_errors = compute_elpd_gaps(stack_elpd(fits))
    arrays = serialization.serialize_weights(replication.compute_weights(fits))
    return {"models": list(fits)}, arrays | {"elpd_gap": gaps, "elpd_gap_se": standard_errors}


def _compute_scores(
    replication: Replication, variant: Variant, outcome: OutcomeVariant, inputs: list[Record]
) -> Content:
    study, (data, estimates) = replication.study, map(Record.decode, inputs)
    truth = serialization.deserialize_truth(data)
    scores, missing_fields, estimated, nonconverged = [], set(), [], []
    for estimate in serialization.deserialize_estimates(estimates):
        try:
            by_name = replication.apply_outcome(outcome, estimate, truth)
        except MissingFieldError as error:
            missing_fields.add(error.args[0])
            by_name = {}
        if by_name or not estimate.is_empty:
            estimated.append(estimate.series)
        if not estimate.converged:
            nonconverged.append(estimate.series)
        scores += [(estimate.series, name, score) for name, score in by_name.items()]
    metadata, arrays = serialization.serialize_scores(scores, estimated)
    metadata |= {"variant": variant.label, "outcome": outcome.label}
    metadata |= {"lacks": sorted(missing_fields), "nonconverged": nonconverged}
    return metadata | {"quantiles": study.sorted_quantiles}, arrays
