"""The first factor of the item correlations, computed without an item response model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import chdtrc, ndtr

from ogive.responses.responses import MISSING

MIN_REVERSAL_Z = 2.5  # standard errors below 0, for an item to count as reversed
INDEPENDENCE_ALPHA = 0.01  # the significance level of the test of independence
ZERO_TOLERANCE = 1e-9  # an SD or variance up to this is rounding error


@dataclass(frozen=True, eq=False)
class FirstFactor:
    """Standardised item scores, and the statistics of their first factor."""

    scores: np.ndarray  # (person, item), standardised; 0 where missing or constant
    observed: np.ndarray  # (person, item); False throughout a constant item

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> FirstFactor:
        codes = np.asfortranarray(codes)  # most sums run over persons
        observed = codes != MISSING
        answer_counts = observed.sum(axis=0).clip(1)
        scores = np.maximum(codes, 0).astype(float)
        scores -= scores.sum(axis=0) / answer_counts
        scores *= observed
        sd = np.sqrt(np.einsum("pi,pi->i", scores, scores) / answer_counts)
        scores /= np.where(sd > ZERO_TOLERANCE, sd, np.inf)
        return cls(scores, observed & (sd > ZERO_TOLERANCE))

    @cached_property
    def answer_counts(self) -> np.ndarray:
        """The number of people who answered each item; 0 for a constant item."""
        return self.observed.sum(axis=0)

    @cached_property
    def pair_counts(self) -> np.ndarray:
        """The number of people who answered both items, as (item, item); 0 on the diagonal."""
        answered = self.observed.astype(np.float32)
        return (answered.T @ answered) * ~np.eye(answered.shape[1], dtype=bool)

    @cached_property
    def correlations(self) -> np.ndarray:
        """The pairwise correlations, as (item, item); 0 on the diagonal."""
        return np.where(
            self.pair_counts > 0, self.scores.T @ self.scores / self.pair_counts.clip(1), 0
        )

    @cached_property
    def loadings(self) -> np.ndarray:
        """The loadings, up to a positive factor.

        The sign makes most of the large loadings positive or, in a tie, the first of them.
        """
        weighted = self.correlations * np.sqrt(self.pair_counts)  # downweights noisy pairs
        vector = np.linalg.eigh(weighted)[1][:, -1] * (self.answer_counts > 0)
        large_loading_signs = np.sign(vector[np.abs(vector) >= np.abs(vector).max() / 4])
        return vector * (np.sign(large_loading_signs.sum()) or large_loading_signs[0] or 1)

    def compute_item_rest(self, weights: np.ndarray) -> np.ndarray:
        """Return each item's correlation with the weighted sum of the others; NaN if constant."""
        # Means run over each item's respondents, for whom its scores have mean 0 and variance 1.
        total, counts = self.scores @ weights, self.answer_counts.clip(1)
        mean, mean_square = np.stack([total, total**2]) @ self.observed.astype(float) / counts
        covariance = total @ self.scores / counts - weights  # of an item and its rest score
        variance = mean_square - mean**2 - 2 * weights * covariance - weights**2
        is_defined = (variance > ZERO_TOLERANCE) & (self.answer_counts > 0)
        return covariance / np.sqrt(np.where(is_defined, variance, np.nan))

    @cached_property
    def independence_p_value(self) -> float:
        """The p-value of the hypothesis that the items are independent.

        It is twice the smaller p-value of two tests. The sum of n r^2 is approximately chi-squared,
        and detects correlations of either sign; rare responses inflate its variance, which is
        therefore matched. The sum of sqrt(n) r is approximately normal, and has more power in a
        small sample of positively correlated items.
        """
        is_pair = np.triu(self.pair_counts > 1)
        if not is_pair.any():
            return 1.0
        squares = self.scores**2
        excess_kurtosis = np.einsum("pi,pi->i", squares, squares) / self.answer_counts.clip(1) - 3
        kurtosis_products = np.outer(excess_kurtosis, excess_kurtosis)[is_pair]
        variance = (2 + (kurtosis_products / self.pair_counts[is_pair]).clip(0)).sum()
        chi_squared = ((self.pair_counts - 1) * self.correlations**2)[is_pair].sum()
        scale = variance / (2 * is_pair.sum())
        z = (np.sqrt(self.pair_counts) * self.correlations)[is_pair].sum() / np.sqrt(is_pair.sum())
        return 2 * float(min(chdtrc(is_pair.sum() / scale, chi_squared / scale), ndtr(-z), 0.5))

    @property
    def has_signal(self) -> bool:
        """Whether the hypothesis of independent items is rejected."""
        return self.independence_p_value < INDEPENDENCE_ALPHA

    @cached_property
    def directions(self) -> np.ndarray:
        """Each item's direction: -1 if its item-rest correlation is clearly negative, else 1."""
        if self.loadings.min() >= 0:
            return np.ones(len(self.loadings))
        is_reversed = (
            self.compute_item_rest(self.loadings) * np.sqrt(self.answer_counts) < -MIN_REVERSAL_Z
        )
        # Among independent items, the first factor and its signs are sampling noise.
        return np.where(is_reversed & (is_reversed.any() and self.has_signal), -1.0, 1.0)


def detect_item_directions(codes: np.ndarray) -> np.ndarray:
    """Return -1 for each reversed item and 1 for the others, from `codes` (person, item)."""
    return FirstFactor.from_codes(codes).directions
