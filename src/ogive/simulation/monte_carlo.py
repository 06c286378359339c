"""Summarise scores over replications, with their Monte Carlo errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class ReplicatedScores:
    """One outcome of one method, in the replications that have a value."""

    replications: np.ndarray
    values: np.ndarray  # (replication, ...)
    is_rmse: bool

    def select(self, replications: ArrayLike) -> ReplicatedScores:
        mask = np.isin(self.replications, replications)
        return ReplicatedScores(self.replications[mask], self.values[mask], self.is_rmse)

    def pool(self, kept_axis_count: int = 0) -> ReplicatedScores:
        """Average within replications, over all axes after the first `kept_axis_count`.

        Replications whose values are all NaN are dropped.
        """
        axes = tuple(range(1 + kept_axis_count, self.values.ndim))
        means = average_without_nan(self.values**2 if self.is_rmse else self.values, axes)
        has_value = ~np.isnan(means).all(axis=tuple(range(1, means.ndim)))
        values = means**0.5 if self.is_rmse else means
        return ReplicatedScores(self.replications[has_value], values[has_value], self.is_rmse)

    def compute_terms(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return per-replication terms, whose mean and SE are the summary and its MCSE."""
        values = self.values[rows]
        return compute_rmse_terms(values**2) if self.is_rmse and len(values) else values

    def compute_difference_terms(self, other: ReplicatedScores) -> np.ndarray:
        """Return the terms of `self` minus `other`, paired on their common replications."""
        _, rows, other_rows = np.intersect1d(
            self.replications, other.replications, return_indices=True
        )
        return self.compute_terms(rows) - other.compute_terms(other_rows)


def average_without_nan(values: np.ndarray, axis: int | tuple[int, ...] = -1) -> np.ndarray:
    """Compute `np.nanmean` without its warning for an empty slice. Infinite values propagate."""
    has_value = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=axis, where=has_value) / has_value.sum(axis=axis)


def compute_mean_and_mcse(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Summarise `terms` (replication, ...), skipping NaN. A single replication has a NaN SE."""
    mean, count = average_without_nan(terms, 0), (~np.isnan(terms)).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return mean, np.sqrt(average_without_nan((terms - mean) ** 2, 0) / (count - 1))


def compute_mcse_of_mean(errors: np.ndarray) -> float:
    """Return the MCSE of a mean over independent conditions, whose MCSEs are `errors`."""
    return float(np.linalg.norm(errors)) / len(errors)


def compute_rmse_terms(mse: np.ndarray) -> np.ndarray:
    """Linearise the RMSE by the delta method, into one term for each row of `mse`.

    The mean of the terms is the root of the mean of `mse`, and their SE is its Monte Carlo SE.
    Subtracting another method's terms gives the paired difference.
    """
    rmse = np.sqrt(mse.mean(axis=0))
    return rmse + (mse - rmse**2) / np.maximum(2 * rmse, 1e-300)
