"""Model weights from two estimates of LOO, computed from the same draws.

The published study sampled abilities, and smoothed each response's importance ratios conditional
on them. ogive integrates ability out.
"""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

import ogive
from ogive.averaging.weights import WEIGHT_KINDS, compute_weights
from ogive.fitting.loo import MIN_INFLUENTIAL_WEIGHT
from ogive.fitting.quadrature import Grid, iter_posteriors

DRAW_COUNT = 6000  # as published; each draw of the items gets several draws of the abilities


def sample_log_likelihood(fit, rng):
    """Return the log-likelihood at sampled abilities, as (draw, response)."""
    persons, batches = fit.patterns.take(fit.patterns.pattern_indices), []
    codes, repeat_count = fit.responses.codes, round(DRAW_COUNT / len(fit.items))
    for log_p, posterior in iter_posteriors(fit.items, persons, Grid.from_size(60)):
        uniform = rng.random((repeat_count, len(posterior), 1, len(codes)))
        nodes = (posterior.cumsum(axis=1)[:, :-1] < uniform).sum(axis=2)  # (repeat, draw, person)
        sampled_log_p = log_p[np.arange(len(log_p))[:, None], nodes]
        batches.append(np.where(codes, sampled_log_p[..., 1, :], sampled_log_p[..., 0, :]))
    return np.concatenate(batches, axis=1).reshape(-1, codes.size)


def compute_sampled_elpd(fit, rng):
    """Return the pointwise elpd conditional on sampled abilities, as (person, item)."""
    log_lik = sample_log_likelihood(fit, rng)
    ratios = np.exp(-log_lik)
    elpd = -np.log(ratios.mean(axis=0, dtype=float))
    # Pareto smoothing is slow, and has no effect unless one draw has a large share of the weight.
    needs_smoothing = ratios.max(axis=0) > MIN_INFLUENTIAL_WEIGHT * ratios.sum(axis=0)
    if needs_smoothing.any():
        selected = log_lik[:, needs_smoothing].T.astype(float, order="C")
        elpd[needs_smoothing] = logsumexp(array_stats.psislw(selected)[0] + selected, axis=1)
    return elpd.reshape(fit.responses.codes.shape)


def weights(evidence):
    """Yield each model's mean weight. This function's name seeds `evidence.rng`."""
    elpd = np.stack([compute_sampled_elpd(fit, evidence.rng) for fit in evidence.fits.values()], -1)
    by_method = {"integrated": evidence.weights, "sampled": compute_weights(elpd, evidence.rng)}
    for method, model_weights in by_method.items():
        for kind in WEIGHT_KINDS:
            mean_weights = {
                f"{level} {model}": model_weights[level, kind][:, index].mean()
                for level in ("item", "test")
                for index, model in enumerate(evidence.models)
            }
            yield ogive.Estimate(method=method, weights=kind, values=mean_weights)


def get_values(estimate, truth):
    return estimate.values
