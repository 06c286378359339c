"""Standard errors, reliability and item locations."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive.fitting.fit import Fit
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, build_design_matrix, compute_log_marginal
from ogive.models.items import Items
from ogive.scoring.abilities import compute_mean_and_sd, compute_moments_by_draw
from ogive.scoring.component import Component


def compute_expected_se(
    compute_probabilities: Callable[[np.ndarray], np.ndarray],
    theta: np.ndarray,
    exposure: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return 1 / sqrt(test information) at each `theta`.

    `compute_probabilities` maps theta to P as (point, category, item). Information is the sum of
    P'^2 / P, which equals the sum of (2 sqrt(P)')^2 and so needs no division.
    `exposure` is (point, item): the probability that a person at that theta answers the item.
    """
    step = 1e-4
    slopes = (
        np.sqrt(compute_probabilities(theta + step)) - np.sqrt(compute_probabilities(theta - step))
    ) / step
    return 1 / np.sqrt(np.maximum(((slopes**2).sum(axis=1) * exposure).sum(axis=1), 1e-300))


def compute_exposure(estimate: Items, patterns: Patterns, theta: np.ndarray) -> np.ndarray:
    """Return the share of the people at each theta who answered each item, as (point, item).

    People are weighted by their posterior density at theta, which follows any routing.
    """
    is_answered = patterns.codes >= 0
    if is_answered.all():
        return np.ones((len(theta), len(patterns.n_categories)))
    log_p = estimate.compute_log_probabilities(theta)[0].clip(-60).reshape(len(theta), -1)
    log_weights = (
        np.log(patterns.counts) - compute_log_marginal(estimate, patterns, Grid.from_size(100))[0]
    )
    log_weights[~is_answered.any(axis=1)] = -1e30  # people with no responses took no test
    peaks, sums = [], []
    for rows in patterns.iter_batches():
        log_density = log_p @ build_design_matrix(patterns.indicators[rows]) + log_weights[rows]
        if patterns.mixture:  # a prior that everyone shares would cancel
            log_priors = patterns.mixture.compute_log_densities(theta)
            log_density += log_priors[:, patterns.get_group_indices(rows)]
        peaks.append(log_density.max(axis=1, keepdims=True))
        columns = np.pad(is_answered[rows], ((0, 0), (1, 0)), constant_values=True)
        sums.append(np.exp(log_density - peaks[-1]) @ columns)  # column 0 is all people
    totals = (np.exp(peaks - np.max(peaks, axis=0)) * sums).sum(axis=0)
    return totals[:, 1:] / totals[:, :1]


def estimate_reliability(
    fit: Fit, patterns: Patterns, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Return the reliability, and the lower and upper limits of its 95% interval.

    Reliability is the variance of the scores, divided by itself plus their error variance. Steeper
    items would also spread the responses more, so for the interval each draw of the items weights
    the patterns by their likelihood ratio.
    """

    def compute_reliabilities(component: Component, weights: np.ndarray) -> np.ndarray:
        moments = compute_moments_by_draw(component.table, patterns, component.grid)
        theta, sd = compute_mean_and_sd(moments.swapaxes(0, 1))
        weights = np.broadcast_to(weights, theta.shape).astype(np.result_type(weights, theta))
        mean, mean_square, error_variance = (
            np.average(values, 1, weights) for values in (theta, theta**2, sd**2)
        )
        return (mean_square - mean**2) / (mean_square - mean**2 + error_variance)

    draws = fit.sample_item_parameters(200, rng)[0]
    sampled_component = Component(draws, 2 * fit.n_nodes, mixture=fit.mixture)
    estimate_component = (
        sampled_component if fit.diagnostics else replace(sampled_component, draws=fit.items)
    )
    estimate = float(compute_reliabilities(estimate_component, patterns.counts).mean())
    log_likelihood = compute_log_marginal(draws, patterns, fit.grid)
    ratios = np.exp(log_likelihood - log_likelihood.max(axis=0))
    reliabilities = compute_reliabilities(
        sampled_component, patterns.counts * ratios / ratios.mean(axis=0)
    )
    lower, upper = np.quantile(
        estimate + reliabilities - np.median(reliabilities), [0.025, 0.975]
    ).clip(0, 1)
    return estimate, float(lower), float(upper)


def find_half_probability_points(theta: np.ndarray, expected_share: np.ndarray) -> np.ndarray:
    """Return the theta at which each item's expected score is half of its maximum.

    `expected_share` is (point, item), as a share of the maximum. For a binary item the result is
    where P = 0.5, under any link. It is NaN outside the range of `theta`.
    """
    oriented_curves = (expected_share - 0.5) * np.sign(expected_share[-1] - expected_share[0])
    return np.array([np.interp(0, curve, theta, np.nan, np.nan) for curve in oriented_curves.T])
