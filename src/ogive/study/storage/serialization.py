"""Convert data, fits, weights, estimates and scores to and from a row's metadata and arrays."""

from collections.abc import Mapping
from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from ogive.averaging.weights import Weights
from ogive.digests import hash_bytes, hash_values
from ogive.fitting.fit import Fit
from ogive.fitting.sampling.sampler import Diagnostics
from ogive.methods.conversion import convert_to_floats
from ogive.methods.estimate import Curves, Estimate
from ogive.models.model import Model
from ogive.responses.responses import Responses
from ogive.simulation.scores import LabeledArray, NonFinite, Recovery, fail_if_infinite
from ogive.simulation.simulate import Truth
from ogive.study.storage.records import Arrays, Metadata, Row
lazy from ogive.study.summary.catalog import Evaluation, ScoreKey, Series

type Content = tuple[Metadata, dict[str, np.ndarray]]

CURVE_FIELDS = ("probability", "lower", "upper")
FIT_FIELDS = ("n_nodes", "estimator", "log_lik")


def _add_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": values for name, values in arrays.items() if values is not None}


def _select_prefix(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    start = f"{prefix}/"
    return {name[len(start) :]: values for name, values in arrays.items() if name.startswith(start)}


def _unwrap_scalars(arrays: Arrays) -> dict[str, Any]:
    return {name: array[()] for name, array in arrays.items()}


def serialize_data(responses: Responses, truth: Truth) -> Content:
    """The metadata `responses` is the digest of the inputs of fits and methods."""
    observed = {"codes": responses.codes, "n_categories": responses.n_categories}
    observed |= _add_prefix("covariates", truth.covariates)
    digest = hash_values(
        [(name, x.dtype.str, x.shape, hash_bytes(x.tobytes())) for name, x in observed.items()]
    )
    true_values = _add_prefix("true", {"theta": truth.theta, "curves": truth.curves})
    return {"responses": digest}, observed | true_values | _add_prefix("item", truth.parameters)


def deserialize_responses(row: Row) -> Responses:
    return Responses.from_codes(row.arrays["codes"], row.arrays["n_categories"])


def deserialize_covariates(row: Row) -> dict[str, np.ndarray]:
    return _select_prefix("covariates", row.arrays)


def deserialize_truth(row: Row) -> Truth:
    values = _select_prefix("true", row.arrays)
    return Truth(
        values.get("theta"),
        _unwrap_scalars(_select_prefix("item", row.arrays)),
        values.get("curves"),
        row.arrays["n_categories"],
        deserialize_covariates(row),
    )


def serialize_fit(fit: Fit) -> Content:
    """Draws are stored in single precision, whose error is far below their Monte Carlo error."""
    metadata = {name: getattr(fit, name) for name in FIT_FIELDS}
    metadata["diagnostics"] = fit.diagnostics and asdict(fit.diagnostics)
    arrays = _add_prefix("draws", fit.draws)
    arrays |= _add_prefix("of", {"elpd": fit.elpd, "covariance": fit.covariance})
    dtype = np.float32 if fit.diagnostics else float
    return metadata, {name: array.astype(dtype) for name, array in arrays.items()}


def deserialize_fit(row: Row, model: Model, responses: Responses) -> Fit:
    arrays = {name: array.astype(float) for name, array in row.arrays.items()}
    fields = _select_prefix("of", arrays) | {name: row.metadata[name] for name in FIT_FIELDS}
    diagnostics = row.metadata["diagnostics"] and Diagnostics(**row.metadata["diagnostics"])
    return Fit(model, responses, _select_prefix("draws", arrays), diagnostics=diagnostics, **fields)


def serialize_weights(weights: Weights) -> dict[str, np.ndarray]:
    return {f"{level}/{kind}": values for (level, kind), values in weights.items()}


def deserialize_weights(row: Row) -> Weights:
    return {
        (level, kind): values
        for level in ("item", "test")
        for kind, values in _select_prefix(level, row.arrays).items()
    }


def serialize_estimates(estimates: list[Estimate]) -> Content:
    arrays: dict[str, np.ndarray] = {}
    for index, estimate in enumerate(estimates):
        curves = _add_prefix("curves", {n: getattr(estimate.curves, n, None) for n in CURVE_FIELDS})
        fields = {n: convert_to_floats(f"{estimate.method}: {n}", curves[n]) for n in curves}
        fields |= _add_prefix("own", {"theta": estimate.theta, "p_values": estimate.p_values})
        for group in ("parameters", "standard_errors", "intervals", "values"):
            fields |= _add_prefix(group, getattr(estimate, group))
        arrays |= _add_prefix(str(index), {name: np.asarray(fields[name]) for name in fields})
    series = [estimate.series for estimate in estimates]
    nonconverged = [index for index, estimate in enumerate(estimates) if not estimate.converged]
    return {"series": series, "nonconverged": nonconverged}, arrays


def deserialize_estimates(row: Row) -> list[Estimate]:
    estimates = []
    for index, (method, weights, scale) in enumerate(row.metadata["series"]):
        arrays, curves = _select_prefix(str(index), row.arrays), None
        if fields := _select_prefix("curves", arrays):
            curves = Curves(**fields, scale=scale, weights=weights, method=method)
        estimate = Estimate(
            curves=curves,
            theta=arrays.get("own/theta"),
            parameters=_select_prefix("parameters", arrays),
            intervals=_select_prefix("intervals", arrays),
            standard_errors=_select_prefix("standard_errors", arrays),
            p_values=arrays.get("own/p_values"),
            converged=index not in row.metadata.get("nonconverged", ()),
            values=_unwrap_scalars(_select_prefix("values", arrays)),
            weights=weights,
            method=method,
        )
        estimates.append(estimate)
    return estimates


def serialize_scores(
    scores: list[tuple[tuple[str, str, str], str, LabeledArray]],
    estimated: list[tuple[str, str, str]],
) -> Content:
    """`scores` holds (series, name, score), and `estimated` the series that have an estimate."""
    non_finite = {
        str(index): astuple(score.non_finite)
        for index, (_, _, score) in enumerate(scores)
        if score.non_finite
    }
    metadata = {
        "scores": [[*series, name, score.axes] for series, name, score in scores],
        "estimated": estimated,
        "non_finite": non_finite,
        "failed": bool(non_finite) or not estimated,
    }
    arrays = {}
    for index, (_, _, score) in enumerate(scores):
        arrays[str(index)] = score.values
        if score.recovery:
            arrays |= _add_prefix(str(index), score.recovery._asdict())
    return metadata, {name: np.asarray(values) for name, values in arrays.items()}


def _deserialize_recovery(arrays: Arrays, index: int) -> Recovery | None:
    fields: list[Any] = [arrays.get(f"{index}/{name}") for name in Recovery._fields]
    return None if fields[0] is None else Recovery(*fields)


def deserialize_evaluation(row: Row) -> Evaluation:
    metadata = row.metadata
    variant, function, scores = metadata["variant"], metadata.get("outcome", ""), {}
    for index, (*series, name, axes) in enumerate(metadata["scores"]):
        non_finite = metadata.get("non_finite", {}).get(str(index))
        values, recovery = row.arrays[str(index)], _deserialize_recovery(row.arrays, index)
        score = LabeledArray(tuple(axes), values, non_finite and NonFinite(*non_finite), recovery)
        if "non_finite" not in metadata:  # formats 1 and 2, which stored NaN for "no interval"
            if name.endswith("_coverage") and np.isnan(score.values).all():
                continue
            score = fail_if_infinite(name, score)
        scores[ScoreKey(Series(variant, *series), function, name)] = score
    estimated = None
    if "estimated" in metadata:
        estimated = frozenset(Series(variant, *series) for series in metadata["estimated"])
    missing_fields, quantiles = metadata.get("lacks", []), metadata["quantiles"] or []
    nonconverged = frozenset(Series(variant, *s) for s in metadata.get("nonconverged", ()))
    return Evaluation(
        row.replication,
        variant,
        function,
        scores,
        estimated,
        missing_fields,
        quantiles,
        nonconverged,
    )
