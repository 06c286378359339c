"""The performance measures of Morris, White and Crowther (2019, table 6) for a point estimate."""

from typing import NamedTuple

import numpy as np

from ogive.simulation.monte_carlo import compute_mean_and_mcse


class Measure(NamedTuple):
    """A performance measure. Every field has a value for each estimand, such as (item,)."""

    value: np.ndarray
    mcse: np.ndarray
    replication_count: np.ndarray  # the replications that enter `value`
    failed_count: np.ndarray  # those that have an estimate, but lack a required SE or interval


def compute_performance_measures(
    errors: np.ndarray,
    true_values: np.ndarray,
    standard_errors: np.ndarray | None,
    covered: np.ndarray | None,
) -> dict[str, Measure]:
    """Return the measures other than bias by name, without those whose input is None.

    All arguments have the shape (replication, ...). A NaN error is excluded from every measure.
    """
    relative_errors = errors / np.where(true_values == 0, np.nan, true_values)
    measures = {
        "relative_bias": _compute_mean(relative_errors),
        "rmse": _compute_root_mean_square(errors),
        "empirical_se": _compute_empirical_se(errors),
    }
    has_error = ~np.isnan(errors)
    if standard_errors is not None:
        is_valid = has_error & np.isfinite(standard_errors)
        model_se = _compute_root_mean_square(np.where(is_valid, standard_errors, np.nan))
        model_se = model_se._replace(failed_count=(has_error & ~is_valid).sum(axis=0))
        empirical_se = _compute_empirical_se(np.where(is_valid, errors, np.nan))
        measures |= {"model_se": model_se, "se_ratio": _compute_ratio(model_se, empirical_se)}
    if covered is not None:
        failed_count = (has_error & np.isnan(covered)).sum(axis=0)
        measures["coverage"] = _compute_mean(covered)._replace(failed_count=failed_count)
    return measures


def _compute_mean(values: np.ndarray) -> Measure:
    count = (~np.isnan(values)).sum(axis=0)
    return Measure(*compute_mean_and_mcse(values), count, np.zeros_like(count))


def _compute_root_mean_square(values: np.ndarray) -> Measure:
    """The MCSE is by the delta method."""
    mean_square = _compute_mean(values**2)
    root = np.sqrt(mean_square.value)
    return mean_square._replace(value=root, mcse=mean_square.mcse / np.maximum(2 * root, 1e-300))


def _compute_empirical_se(errors: np.ndarray) -> Measure:
    """The MCSE assumes that `errors` are normal."""
    mean = _compute_mean(errors)
    sd = mean.mcse * np.sqrt(mean.replication_count)
    return mean._replace(value=sd, mcse=sd / np.sqrt(2 * np.maximum(mean.replication_count - 1, 1)))


def _compute_ratio(numerator: Measure, denominator: Measure) -> Measure:
    """The MCSE treats the two as independent. A `denominator` of 0 gives NaN."""
    divisor = np.where(denominator.value > 0, denominator.value, np.nan)
    ratio = numerator.value / divisor
    mcse = np.hypot(numerator.mcse, ratio * denominator.mcse) / divisor
    return numerator._replace(value=ratio, mcse=mcse)
