"""The built-in methods. Each computes estimates from an `Evidence`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import compute_normal_quantiles, compute_quantiles
from ogive.averaging.weights import WEIGHT_KINDS
from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import compute_ability_quantiles
from ogive.fitting.summaries import Z_95
from ogive.methods.estimate import Curves, Estimate
from ogive.methods.evidence import Evidence, PosteriorCache
from ogive.methods.kernel_smoothing import estimate_kernel_curves
from ogive.methods.method import Method
from ogive.scoring.abilities import compute_mean_and_sd
from ogive.scoring.component import Component

INTERVAL_DRAW_COUNT = 400  # parameter draws behind the curve intervals of mml and map


def _build_estimate(curves: Curves, ability_moments: np.ndarray) -> Estimate:
    """Combine `curves` with the abilities and 95% intervals of `ability_moments` (2, person)."""
    theta, sd = compute_mean_and_sd(ability_moments)
    interval = theta - Z_95 * sd, theta + Z_95 * sd
    return Estimate(
        curves=curves,
        theta=theta,
        standard_errors={"theta": sd},
        intervals={"theta": interval},
    )


def _add_item_parameters(estimate: Estimate, fit: Fit) -> Estimate:
    """Return `estimate` with the per-item parameters of `fit`, their SEs and intervals."""
    # A summary has the rows estimate, SE, lower and upper, and a column for each item.
    summaries = {
        name: rows for name, rows in fit.summarize_parameters().items() if rows.shape[1] > 1
    }
    for name, alias in (("d", "d1"), ("d1", "d")):  # a binary item's intercept has both names
        if name in summaries and "d2" not in summaries:
            summaries[alias] = summaries[name]
    intervals = {**estimate.intervals, **{name: rows[2:] for name, rows in summaries.items()}}
    parameters = {name: rows[0] for name, rows in summaries.items()}
    if "b" not in parameters:  # mml and map have no draws of b, and so no interval
        parameters["b"] = fit.theta_sd * fit.items.compute_locations().mean(axis=0)
    standard_errors = dict(estimate.standard_errors)
    standard_errors |= {name: rows[1] for name, rows in summaries.items()}
    if fit.model.unit_slopes and estimate.theta is not None:  # to the scale of these parameters
        estimate = replace(estimate, theta=fit.theta_sd * estimate.theta)
        intervals["theta"] = fit.theta_sd * np.array(intervals["theta"])
        standard_errors["theta"] = fit.theta_sd * standard_errors["theta"]
    return replace(
        estimate, parameters=parameters, standard_errors=standard_errors, intervals=intervals
    )


def _average_with_test_weights(
    evidence: Evidence, weights: np.ndarray, kind: str = "", method: str = ""
) -> list[Estimate]:
    """Return the estimates on the theoretical and empirical scales, under `weights` (model,).

    Weights that all items share define a model of the whole test, which also estimates abilities.
    """
    theoretical, empirical = evidence.average(weights, kind, method)
    return [
        _build_estimate(theoretical, evidence.compute_ability_moments(weights)),
        Estimate(curves=empirical),
    ]


def average_by_item(evidence: Evidence) -> Iterator[Curves]:
    """Average the candidates with separate weights for each item."""
    for kind in WEIGHT_KINDS:
        yield from evidence.average(evidence.weights["item", kind], kind)


def average_by_test(evidence: Evidence) -> Iterator[Estimate]:
    """Average the candidates with one set of weights for the whole test."""
    for kind in WEIGHT_KINDS:
        yield from _average_with_test_weights(evidence, evidence.weights["test", kind][0], kind)


def select_best_model(evidence: Evidence) -> Iterator[Estimate]:
    """Use only the candidate with the largest test-level weight."""
    indicators = np.eye(len(evidence.models))
    for kind in WEIGHT_KINDS:
        best_index = evidence.weights["test", kind][0].argmax()
        yield from _average_with_test_weights(evidence, indicators[best_index], kind)


def average_equally(evidence: Evidence) -> list[Estimate]:
    """Average the candidates with equal weights."""
    model_count = len(evidence.models)
    return _average_with_test_weights(evidence, np.full(model_count, 1 / model_count))


def estimate_candidates(evidence: Evidence) -> Iterator[Estimate]:
    """Yield the estimates of every candidate separately, under its model name."""
    indicators = np.eye(len(evidence.fits))
    for (name, fit), weights in zip(evidence.fits.items(), indicators, strict=True):
        theoretical, empirical = _average_with_test_weights(evidence, weights, method=name)
        converged = not (fit.diagnostics and fit.diagnostics.problems)
        yield replace(_add_item_parameters(theoretical, fit), converged=converged)
        yield replace(empirical, converged=converged)


def estimate_single_model(evidence: Evidence) -> list[Estimate]:
    """Return the estimates of the only fit in `evidence`, which may be by any estimator."""
    ((name, fit),) = evidence.fits.items()
    if fit.diagnostics:  # an MCMC fit
        return list(estimate_candidates(evidence))
    theta = compute_ability_quantiles(fit.mixture, evidence.quantiles)
    item_draws, _ = fit.sample_item_parameters(INTERVAL_DRAW_COUNT, evidence.rng)
    lower, upper = compute_quantiles(item_draws.compute_curves(theta), [0.025, 0.975])
    curves = Curves(fit.items.compute_curves(theta)[0], lower, upper, method=name)
    moments = Component(fit.items, fit.n_nodes, mixture=fit.mixture).compute_moments(fit.patterns)
    return [_add_item_parameters(_build_estimate(curves, moments), fit)]


def build_single_model_evidence(fit: Fit, quantiles: np.ndarray, seed: int) -> Evidence:
    cache = PosteriorCache({fit.model.name: fit}, quantiles, seed)
    return Evidence.from_cache(fit.responses, cache, weights={}, ties="average")


def smooth_with_kernel(evidence: Evidence) -> Curves:
    """Estimate the curves nonparametrically, with no fit."""
    theta = compute_normal_quantiles(evidence.quantiles)
    return Curves(estimate_kernel_curves(evidence.responses, theta, evidence.ties))


METHODS = {
    "IA": Method(average_by_item),
    "TA": Method(average_by_test),
    "MS": Method(select_best_model),
    "KS": Method(smooth_with_kernel, needs_fits=False),
    "EQ": Method(average_equally),
    "candidates": Method(estimate_candidates),
}
SINGLE_MODEL = Method(estimate_single_model)
