"""Statistics that one trait should explain, compared between real and replicated data.

They depend on the data alone, and hardly on the item parameters, so that the replicates give
their sampling distribution even in a small sample.
"""

from collections.abc import Callable

import numpy as np

from ogive.responses.first_factor import FirstFactor
from ogive.scoring.replicates import CompletedData, Replicator

REPLICATE_COUNT = 200
IMPUTATION_COUNT = 25  # for a statistic whose mean alone is needed
PROFILE_CENTRES = np.array(
    [-1.5, -0.5, 0.5, 1.5], dtype=np.float32
)  # of the standardised rest score

type Statistic = Callable[[CompletedData, Replicator], np.ndarray]


def compute_deviations(
    statistic: Statistic, replicator: Replicator, rng: np.random.Generator
) -> np.ndarray:
    """Return `statistic` minus its mean over replicates, as (data set, ...).

    Index 0 is the real data, and the rest are its null distribution. Imputed cells are the same in
    both members of a pair, so they add nothing to a deviation, which shrinks in proportion to the
    share of cells observed.
    """
    differences: list[np.ndarray] = []
    has_gaps = not replicator.observed.all()
    for real, replicated in replicator.draw_pairs(REPLICATE_COUNT, rng):
        if has_gaps or not differences:
            real_value = statistic(real, replicator)
        differences.append(statistic(replicated, replicator) - real_value)
    deviations = np.array([np.zeros_like(real_value), *differences])
    deviations -= deviations[1:].mean(axis=0)
    return deviations


def average_imputations(
    statistic: Statistic, replicator: Replicator, rng: np.random.Generator
) -> np.ndarray:
    """Return the mean of `statistic` over completions of the real data."""
    count = 1 if replicator.observed.all() else IMPUTATION_COUNT
    pairs = replicator.draw_pairs(count, rng)
    return np.mean([statistic(real, replicator) for real, _ in pairs], axis=0)


def compute_correlations(data: CompletedData, replicator: Replicator) -> np.ndarray:
    """Return (item, item) correlations, with falling items reflected and 0 on the diagonal."""
    scores = (data.scores - data.scores.mean(axis=0)) * _compute_scales(data, replicator)
    correlations = scores.T @ scores / len(scores)
    np.fill_diagonal(correlations, 0)
    return correlations


def _compute_scales(data: CompletedData, replicator: Replicator) -> np.ndarray:
    """Return each item's direction over its SD, or 0 for a constant item."""
    sd = data.codes.std(axis=0, dtype=np.float32)
    return replicator.directions.astype(np.float32) / np.where(sd > 1e-6, sd, np.inf)


def compute_residual_correlations(data: CompletedData, replicator: Replicator) -> np.ndarray:
    """Return (item, item) correlations minus those that one factor predicts.

    Under one factor r_ij r_kl = r_ik r_jl, so summing over other items k != l predicts r_ij. The
    pair's own correlation is excluded, so a dependent pair does not inflate its own prediction.
    """
    r = compute_correlations(data, replicator)
    sums = r.sum(axis=1)
    partial_sums = sums[:, None] - r  # [i, j]: item i's correlations with all but j
    remaining_sums = sums.sum() - 2 * (sums[:, None] + sums) + 2 * r
    predicted = (partial_sums * partial_sums.T - r @ r) / np.maximum(remaining_sums, 1e-9)
    residuals = r - predicted.clip(-1, 1)
    np.fill_diagonal(residuals, 0)
    return residuals


def compute_profiles(data: CompletedData, replicator: Replicator, mask: np.ndarray) -> np.ndarray:
    """Return each item's mean at each of CENTRES, as a share of its maximum: (item, centre).

    `mask` is the (person, item) cells to use.
    """
    codes = data.codes.astype(np.float32)
    standard_scores = (codes - codes.mean(axis=0)) * _compute_scales(data, replicator) * mask
    rest_scores = standard_scores.sum(axis=1, keepdims=True) - standard_scores
    rest_scores /= (mask.sum(axis=1, keepdims=True) - 1).clip(1)
    rest_scores /= rest_scores.std(axis=0).clip(1e-6)
    weights = np.exp(-2 * (rest_scores - PROFILE_CENTRES[:, None, None]) ** 2) * mask
    means = (weights * data.scores).sum(axis=1) / weights.sum(axis=1).clip(1e-9)
    return (means / replicator.max_codes).T


def compute_item_rest(data: CompletedData, replicator: Replicator) -> np.ndarray:
    """Return each item's correlation with the rest, or 0 for a constant item."""
    return np.nan_to_num(
        FirstFactor.from_codes(data.codes).compute_item_rest(replicator.directions)
    )


def count_floor_rows(data: CompletedData, replicator: Replicator) -> np.ndarray:
    """Return the numbers of rows with no response, and with one response, above category 0."""
    return np.bincount((data.codes > 0).sum(axis=1), minlength=2)[:2]


def predict_floor_shares(replicator: Replicator) -> np.ndarray:
    """Return the model's probabilities of the two kinds of row in `count_floor_rows`."""
    floor_p = replicator.probabilities[:, 0].clip(1e-30)  # (node, item)
    log_all_floor_p = np.log(floor_p).sum(axis=1) + replicator.grid.log_weights
    all_floor_p = np.exp(log_all_floor_p).clip(1e-300)
    return np.array([all_floor_p.sum(), all_floor_p @ (1 / floor_p - 1).sum(axis=1)])


def compute_adjusted_p_values(statistics: np.ndarray) -> np.ndarray:
    """Return p-values adjusted for multiple tests, from `statistics` as (data set, test).

    Each is the share of replicates whose maximum statistic reaches the real one, at index 0
    (Westfall & Young, 1993).
    """
    maxima = statistics[1:].max(axis=1)
    return (1 + (maxima[:, None] >= statistics[0]).sum(axis=0)) / len(statistics)


def standardize(values: np.ndarray) -> np.ndarray:
    """Return z-scores over axis 0, which includes the real data to keep it exchangeable."""
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-9)


def compute_squared_distances(profiles: np.ndarray) -> np.ndarray:
    """Return each profile's squared Mahalanobis distance from its mean, as (data set, item)."""
    centred = profiles - profiles.mean(axis=0)
    covariance = np.einsum("sij,sik->ijk", centred, centred) / len(centred)
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(PROFILE_CENTRES)))
    return np.einsum("sij,ijk,sik->si", centred, precision, centred)
