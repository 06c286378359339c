"""Mixtures of several models' posterior curves."""

import numpy as np

from ogive.arrays import get_midpoint_indices

# Per model, for intervals. This count puts two order statistics exactly at 2.5% and 97.5%.
ORDER_STATISTIC_COUNT = 420


class Mixture:
    """Several models' posterior curves, pooled and sorted once for any number of weightings.

    Args:
        draws: For each model, its probabilities with shape (draw, quantile, entry).
    """

    def __init__(self, draws: list[np.ndarray]) -> None:
        self.means = np.stack(
            [model_draws.mean(axis=0, dtype=float) for model_draws in draws], axis=-1
        )
        pooled = np.concatenate(
            [_select_order_statistics(model_draws) for model_draws in draws], axis=-1
        )
        order = pooled.argsort(axis=-1)
        self._sorted = np.take_along_axis(pooled, order, axis=-1)  # (quantile, entry, pooled draw)
        model_indices = (order // ORDER_STATISTIC_COUNT).astype(np.int16)
        # Each model's number of draws up to each pooled draw, as (model, flat index of _sorted).
        self._counts = np.stack(
            [(model_indices == index).cumsum(-1, np.int16).ravel() for index in range(len(draws))]
        )

    def summarize(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean and the 95% bounds, under `weights` (entry, model) or (model,)."""
        lower, upper = self._find_quantiles(weights, np.array([0.025, 0.975]))
        return (self.means * weights).sum(axis=-1), lower, upper

    def _find_quantiles(self, weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Bisect for the first pooled draw at which the weighted CDF reaches each probability."""
        *shape, remaining_count = self._sorted.shape
        flat_indices = np.arange(0, self._sorted.size, remaining_count).reshape(1, *shape)
        thresholds = probabilities[:, None, None] * ORDER_STATISTIC_COUNT
        model_weights = np.atleast_2d(weights).T[:, None, None]
        while half := remaining_count // 2:
            cdf = (self._counts.take(flat_indices + (half - 1), axis=1) * model_weights).sum(axis=0)
            flat_indices = flat_indices + half * (cdf < thresholds)
            remaining_count -= half
        return self._sorted.take(flat_indices)


def _select_order_statistics(draws: np.ndarray) -> np.ndarray:
    """Return evenly spaced order statistics, so that the draw count does not weight a model."""
    ranks = get_midpoint_indices(len(draws), ORDER_STATISTIC_COUNT)
    return np.sort(np.moveaxis(draws, 0, -1).astype(np.float32, order="C"), axis=-1)[..., ranks]
