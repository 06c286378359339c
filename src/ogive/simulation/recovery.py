"""The built-in outcomes that compare estimated curves, abilities and parameters with the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ogive.fitting.summaries import Z_95
from ogive.methods.conversion import is_text
from ogive.methods.estimate import Estimate
from ogive.simulation.monte_carlo import average_without_nan
from ogive.simulation.scores import (
    LabeledArray,
    MissingFieldError,
    NonFinite,
    Recovery,
    find_non_finite,
)
from ogive.simulation.simulate import Truth

type Scores = dict[str, LabeledArray]

MAX_COMPONENT_COUNT = 25  # traits or elements of one array that are also scored separately


class _Comparison(NamedTuple):
    """An estimated quantity and its true values. All arrays have one shape."""

    name: str
    estimated: np.ndarray
    true: np.ndarray
    standard_errors: np.ndarray | None
    lower: np.ndarray | None
    upper: np.ndarray | None

    def iter_components(self, leading_axis_count: int) -> Iterator[_Comparison]:
        """Yield the slices along the trailing axes, with names such as `a_1` and `cov_1_2`."""
        shape = self.true.shape[leading_axis_count:]
        if 1 < np.prod(shape) <= MAX_COMPONENT_COUNT:
            for index in np.ndindex(shape):
                name = "_".join([self.name, *(str(position + 1) for position in index)])
                arrays = (None if array is None else array[..., *index] for array in self[1:])
                yield _Comparison(name, *arrays)


def score_curves(estimate: Estimate, truth: Truth) -> Scores:
    estimated, threshold_counts = estimate.curves, truth.n_categories - 1
    errors = _compute_errors(estimated.probability, truth.curves)  # (quantile, threshold)
    cause = find_non_finite("curves", ~np.isfinite(estimated.probability), truth.curves)
    item_sums = np.add.reduceat(errors, threshold_counts.cumsum() - threshold_counts, axis=1)
    scores = {
        "curves_rmse": LabeledArray(("quantile",), np.sqrt(average_without_nan(errors**2)), cause),
        "curves_bias": LabeledArray(("quantile", "item"), item_sums / threshold_counts, cause),
    }
    if estimated.lower is not None and estimated.upper is not None:
        covered = _compute_covered(estimated.lower, estimated.upper, truth.curves)
        cause = cause or find_non_finite("The interval of curves", np.isnan(covered), truth.curves)
        scores["curves_coverage"] = LabeledArray(("quantile",), average_without_nan(covered), cause)
    return scores


def score_theta(estimate: Estimate, truth: Truth) -> Scores:
    """Score the abilities. Several traits are scored together, and as `theta_1`, `theta_2`, ..."""
    comparison = _align("theta", estimate.theta, truth.theta, estimate)
    if comparison is None:
        raise MissingFieldError(f"theta with the shape {np.shape(truth.theta)}")
    return _score_array(comparison, "person")


def score_parameters(estimate: Estimate, truth: Truth) -> Scores:
    """Score the parameters that both the estimate and the truth name."""
    scores: Scores = {}
    for name, values in estimate.parameters.items():
        if name not in truth.parameters or is_text(truth.parameters[name]):
            continue
        if comparison := _align(name, values, truth.parameters[name], estimate):
            shape = comparison.true.shape
            if shape[:1] == truth.n_categories.shape:
                scores |= _score_array(comparison, "item")
            else:
                is_long = shape and shape[0] > MAX_COMPONENT_COUNT
                scores |= _score_array(comparison, "person" if is_long else None)
    return scores


def _align(
    name: str, estimated: np.ndarray, true: np.ndarray, estimate: Estimate
) -> _Comparison | None:
    """Drop axes of length 1. Return None if the two have different numbers of traits."""
    estimated, true = np.squeeze(estimated), np.squeeze(true).astype(float)
    if estimated.shape != true.shape:
        if not (estimated.ndim and true.ndim) or len(estimated) == len(true):
            return None
        raise ValueError(
            f"{estimate.method} must give {name} with the shape {true.shape}, as the generator "
            f"gave the true {name}. Its shape was {estimated.shape}."
        )
    standard_errors = lower = upper = None
    if name in estimate.standard_errors:
        standard_errors = np.squeeze(estimate.standard_errors[name])
        with np.errstate(invalid="ignore"):
            lower, upper = estimated - Z_95 * standard_errors, estimated + Z_95 * standard_errors
    if name in estimate.intervals:
        lower, upper = map(np.squeeze, estimate.intervals[name])
    return _Comparison(name, estimated, true, standard_errors, lower, upper)


def _score_array(comparison: _Comparison, leading_axis: str | None) -> Scores:
    """Score all elements together, then each trait; or each element, with no `leading_axis`."""
    scores = _score_elements(comparison, leading_axis)
    for component in comparison.iter_components(1 if leading_axis else 0):
        scores |= _score_elements(component, leading_axis)
    return scores


def _score_elements(comparison: _Comparison, leading_axis: str | None) -> Scores:
    name, estimated, true, standard_errors, lower, upper = comparison
    errors, covered = _compute_errors(estimated, true), None
    cause = find_non_finite(name, ~np.isfinite(estimated), true)
    scores = {
        "rmse": LabeledArray((), np.asarray(_average_all(errors**2) ** 0.5), cause),
        "bias": LabeledArray((), _average_all(errors), cause),
    }
    if lower is not None and upper is not None:
        covered = _compute_covered(lower, upper, true)
        interval_cause = find_non_finite(f"The interval of {name}", np.isnan(covered), true)
        scores["coverage"] = LabeledArray((), _average_all(covered), cause or interval_cause)
    axes = ("item",) if leading_axis == "item" else ()
    if true.ndim == len(axes):  # each element is the same estimand in every replication
        recovery = Recovery(true, standard_errors, covered)
        scores["bias"] = LabeledArray(axes, np.asarray(errors), cause, recovery)
    if leading_axis and (correlation := _score_correlation(estimated, true, cause)):
        scores["correlation"] = correlation
    return {f"{name}_{measure}": score for measure, score in scores.items()}


def _score_correlation(
    estimated: np.ndarray, true: np.ndarray, cause: NonFinite | None
) -> LabeledArray | None:
    """Return the mean over traits of the correlation, or None if it is undefined for all."""
    correlations = []
    for index in np.ndindex(true.shape[1:]):
        pairs = np.array([estimated[..., *index].ravel(), true[..., *index].ravel()])
        pairs = pairs[:, np.isfinite(pairs[1])]
        if pairs.shape[1] > 2 and np.ptp(pairs[1]) > 0:
            if cause:
                return LabeledArray((), np.array(np.nan), cause)
            if np.ptp(pairs[0]) > 0:
                correlations.append(np.corrcoef(pairs)[0, 1])
    return LabeledArray((), np.asarray(np.mean(correlations))) if correlations else None


def _average_all(values: np.ndarray) -> np.ndarray:
    return np.asarray(average_without_nan(np.ravel(values)))


def _compute_errors(estimated: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return NaN where the truth is not finite, as there is nothing to estimate."""
    return estimated - np.where(np.isfinite(true), true, np.nan)


def _compute_covered(lower: np.ndarray, upper: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return 1 or 0; or NaN for a NaN bound or a non-finite truth. An infinite bound is valid."""
    is_defined = np.isfinite(true) & ~np.isnan(lower) & ~np.isnan(upper)
    return np.where(is_defined, (lower <= true) & (true <= upper), np.nan)
