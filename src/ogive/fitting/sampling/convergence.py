"""Bulk ESS and rank-normalised R-hat (Vehtari et al., 2021), vectorised over quantities.

ArviZ loops over quantities, which takes as long as a fit. The tests compare these functions with
ArviZ. Every `draws` array here is (quantity, chain, draw).
"""

from functools import cache

import numpy as np
lazy from scipy.stats import rankdata

from ogive.arrays import compute_normal_quantiles


def compute_bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Return the bulk effective sample size, as (quantity,)."""
    z = _rank_normalize(_halve_chains(draws))
    _, n_chains, n_draws = z.shape
    means = z.mean(axis=2, keepdims=True)
    fft_length = 1 << (2 * n_draws - 1).bit_length()
    spectrum = np.fft.rfft(z - means, fft_length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = np.fft.irfft(power)[:, :n_draws] / n_draws
    within_variance = autocovariance[:, :1] * n_draws / (n_draws - 1)
    total_variance = autocovariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (within_variance - autocovariance) / total_variance
    rho[:, 0] = 1

    # Geyer's initial monotone sequence, plus the next even lag, for antithetic chains.
    even_rho, odd_rho = rho[:, 0 : n_draws - 3 : 2], rho[:, 1 : n_draws - 2 : 2]
    is_positive = np.logical_and.accumulate(even_rho + odd_rho > 0, axis=1)
    is_positive[:, -1] = False
    pair_sums = np.minimum.accumulate(even_rho + odd_rho, axis=1) * is_positive
    next_even_rho = even_rho[np.arange(len(z)), is_positive.sum(axis=1)].clip(0)
    tau = -1 + 2 * pair_sums.sum(axis=1) + next_even_rho
    return n_chains * n_draws / np.maximum(tau, 1 / np.log10(n_chains * n_draws))


def compute_rhat(draws: np.ndarray) -> np.ndarray:
    """Return the larger of the bulk and the folded split R-hat, as (quantity,)."""
    halves = _halve_chains(draws)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.maximum(_compute_scale_reduction(halves), _compute_scale_reduction(folded))


def _compute_scale_reduction(draws: np.ndarray) -> np.ndarray:
    z = _rank_normalize(draws)
    within_variance = z.var(axis=2, ddof=1).mean(axis=1)
    between_variance = z.mean(axis=2).var(axis=1, ddof=1)
    ratio = np.full_like(within_variance, np.inf)  # for chains that never move
    np.divide(between_variance, within_variance, out=ratio, where=within_variance > 0)
    return np.sqrt(1 - 1 / z.shape[2] + ratio)


def _halve_chains(draws: np.ndarray) -> np.ndarray:
    half_length = draws.shape[2] // 2
    return np.concatenate([draws[:, :, :half_length], draws[:, :, -half_length:]], axis=1)


def _rank_normalize(draws: np.ndarray) -> np.ndarray:
    pooled = draws.reshape(len(draws), -1)
    n_draws, order = pooled.shape[1], pooled.argsort(axis=1)
    blom_scores = _compute_blom_scores(n_draws)
    scores = np.empty(pooled.shape, dtype=np.float32)
    np.put_along_axis(scores, order, blom_scores, axis=1)
    # A few tied draws may take adjacent ranks. Many ties, as where a parameter rounds to its bound,
    # must share their mean rank, or the order of the chains would appear as a difference.
    percentiles = np.take_along_axis(pooled, order[:, :: max(n_draws // 100, 8)], axis=1)
    has_many_ties = (np.diff(percentiles) == 0).any(axis=1)
    if has_many_ties.any():
        ranks = rankdata(pooled[has_many_ties], axis=1)
        scores[has_many_ties] = np.interp(ranks, np.arange(1, n_draws + 1), blom_scores)
    return scores.reshape(draws.shape)


@cache
def _compute_blom_scores(n_draws: int) -> np.ndarray:
    return compute_normal_quantiles((np.arange(1, n_draws + 1) - 3 / 8) / (n_draws + 1 / 4))
