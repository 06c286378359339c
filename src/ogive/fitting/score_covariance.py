"""The missing information: the posterior covariance of each person's score, summed over people.

No method builds a (pattern, node, parameter) array.
"""

from abc import ABC, abstractmethod

import numpy as np

from ogive.arrays import iter_chunks

MIN_NODE_MASS = 1e-7  # in people; a pattern's lighter nodes are skipped
ORDINARY_SCORE = 30  # at a node with larger scores, that threshold is lowered to match


class ScoreCovariance(ABC):
    """Built from `scores` as (parameter, category, node), and the grid's `nodes`."""

    omits_item_moments = False  # whether it leaves out the second moments within each item

    @abstractmethod
    def sum_over_people(
        self, codes: np.ndarray, mass: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return the summed covariance, as (parameter, parameter).

        Args:
            codes: (pattern, item).
            mass: (node, pattern): each pattern's posterior, times its count.
            counts: (pattern,).
        """


class ExponentialFamilyCovariance(ScoreCovariance):
    """Exact and cheapest, for complete responses to logistic or partial credit items.

    Up to a constant, a score is then that of the lowest category, plus code * theta for a slope.
    """

    def __init__(self, scores: np.ndarray, nodes: np.ndarray, intercept_count: int) -> None:
        self._baseline, self._nodes = scores[:, 0], nodes
        self._slopes = slice(intercept_count, None)

    def sum_over_people(
        self, codes: np.ndarray, mass: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        scaled = mass / np.sqrt(counts)
        of_nodes = np.diag(mass.sum(axis=1)) - scaled @ scaled.T
        total = self._baseline @ of_nodes @ self._baseline.T
        deviations = mass * (self._nodes[:, None] - self._nodes @ mass / counts)
        responses = codes.astype(float)
        cross = self._baseline @ (deviations @ responses)
        total[:, self._slopes] += cross
        total[self._slopes] += cross.T
        total[self._slopes, self._slopes] += responses.T * (self._nodes @ deviations) @ responses
        return total


class TabulatedCovariance(ScoreCovariance):
    """Looks up the score of each response, under any model."""

    dtype: type = np.float64

    def __init__(self, scores: np.ndarray, nodes: np.ndarray, item_indices: np.ndarray) -> None:
        """`item_indices` gives each parameter's item."""
        parameter_count, category_count, node_count = scores.shape
        # A first category of zeros serves the missing cells, whose code is -1.
        padded = np.zeros((node_count, parameter_count, 1 + category_count), self.dtype)
        padded[:, :, 1:] = self._limit_scores(scores).transpose(2, 0, 1)
        self._table, self._nodes = padded.reshape(node_count, -1), nodes.astype(self.dtype)
        self._item_indices = item_indices
        self._offsets = 1 + (1 + category_count) * np.arange(parameter_count)

    def _limit_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def _get_columns(self, codes: np.ndarray) -> np.ndarray:
        """Return the table's column for each (pattern, parameter)."""
        return codes.take(self._item_indices, axis=1) + self._offsets

    def _sum_outer_products(self, columns: np.ndarray, *node_weights: np.ndarray) -> np.ndarray:
        """Sum each pattern's score over nodes under each of `node_weights` (node, pattern), and
        return the sum of those vectors' outer products."""
        indices = columns + self._table.shape[1] * np.arange(len(columns))[:, None]
        sums = np.vstack([(w.T @ self._table).take(indices, mode="clip") for w in node_weights])
        return sums.T @ sums


class ExactCovariance(TabulatedCovariance):
    """The mean of the scores' outer products, minus the outer product of their mean.

    Within an item, the first term cancels a term of the complete-data information. Both are left
    out, since an extra at its bound has scores so large that they would cancel every digit.
    """

    omits_item_moments = True

    def sum_over_people(
        self, codes: np.ndarray, mass: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        largest_scores = np.abs(self._table).max(axis=1, keepdims=True)
        is_kept = mass > MIN_NODE_MASS / np.maximum(largest_scores / ORDINARY_SCORE, 1) ** 2
        columns, mass = self._get_columns(codes), mass * is_kept
        moments = np.zeros((columns.shape[1], columns.shape[1]))
        node, pattern = np.nonzero(is_kept)
        scales, row_starts = np.sqrt(mass[is_kept]), node * self._table.shape[1]
        for chunk in iter_chunks(len(node), min(2 * len(moments), 256)):
            indices = columns.take(pattern[chunk], axis=0)
            indices += row_starts[chunk, None]
            scores = self._table.take(indices, mode="clip")
            scores *= scales[chunk, None]
            moments += scores.T @ scores
        moments[self._item_indices[:, None] == self._item_indices] = 0
        return moments - self._sum_outer_products(columns, mass / np.sqrt(counts))


class QuadraticCovariance(TabulatedCovariance):
    """A lower bound: the covariance of each score's regression on theta and theta^2.

    Within one person's posterior a score is nearly such a polynomial, so this serves for steps.
    """

    dtype = np.float32

    def _limit_scores(self, scores: np.ndarray) -> np.ndarray:
        """Single precision would overflow, or give subnormal numbers, which are slow."""
        return scores.clip(-1e9, 1e9).round(9)

    def sum_over_people(
        self, codes: np.ndarray, mass: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        mass, counts = np.maximum(mass, 1e-16, dtype=self.dtype), counts.astype(self.dtype)
        linear = self._nodes[:, None] - self._nodes @ mass / counts
        first, quadratic = mass * linear, linear * linear
        variance = np.einsum("qp,qp->p", first, linear)
        # Gram-Schmidt makes the second polynomial orthogonal to 1 and to the first.
        quadratic -= np.einsum("qp,qp->p", first, quadratic) / variance * linear + variance / counts
        second = mass * quadratic
        first /= np.sqrt(variance + 1e-9)
        second /= np.sqrt(np.einsum("qp,qp->p", second, quadratic) + 1e-9)
        return self._sum_outer_products(self._get_columns(codes), first, second)
