"""Batches of patterns with similar abilities, and the window of nodes that each batch needs.

On a long test, a person's posterior covers few nodes, and Stan can skip the others. The truncation
error of the likelihood is checked after sampling, as part of the grid error.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, iter_posteriors
from ogive.models.items import Items

BATCH_SIZES = (384, 128, 48)  # patterns per matrix product in Stan; 384 still fit the CPU cache
BATCH_OVERHEAD = 30  # the fixed cost of a matrix product, in patterns
MAX_TAIL_MASS = 1e-3  # the posterior mass on either side of the windows, summed over persons


def round_up_to_multiple[T: (int, np.ndarray)](value: T, divisor: int) -> T:
    """Return the smallest multiple of `divisor` that is at least `value`."""
    return value + -value % divisor


@dataclass(frozen=True, eq=False)
class Windows:
    """A partition of the patterns into batches, with an inclusive range of nodes per batch."""

    batches: list[np.ndarray]  # the pattern indices of every batch
    first_node: np.ndarray  # (batch,)
    last_node: np.ndarray  # (batch,)

    @classmethod
    def from_full_grid(cls, patterns: Patterns, grid: Grid) -> Windows:
        """Return windows that include every node."""
        n_patterns = len(patterns.counts)
        first_node, last_node = np.zeros(n_patterns, int), np.full(n_patterns, len(grid) - 1)
        return cls._from_node_ranges(patterns, first_node, last_node, BATCH_SIZES[0])

    @classmethod
    def from_items(cls, items: Items, patterns: Patterns, grid: Grid) -> Windows:
        """Return the lowest-cost windows that cover every ability posterior under `items`."""
        mass = np.hstack(
            [
                _compute_mean_posterior(items, patterns.take(rows), grid)
                for rows in patterns.iter_batches()
            ]
        )
        max_tail_mass = MAX_TAIL_MASS / patterns.counts.sum()
        first_node = (mass.cumsum(axis=0) < max_tail_mass).sum(axis=0)
        last_node = len(grid) - 1 - (mass[::-1].cumsum(axis=0) < max_tail_mass).sum(axis=0)
        candidates = (
            cls._from_node_ranges(patterns, first_node, last_node, size) for size in BATCH_SIZES
        )
        return min(candidates, key=cls._estimate_cost)

    @classmethod
    def _from_node_ranges(
        cls, patterns: Patterns, first_node: np.ndarray, last_node: np.ndarray, batch_size: int
    ) -> Windows:
        """Batch each group's patterns by the midpoints of their node ranges: (pattern,)."""
        order = np.argsort(first_node + last_node, kind="stable")
        groups = patterns.get_group_indices(order)
        parts = [order] if groups is None else [order[groups == g] for g in np.unique(groups)]
        batches = [
            batch for part in parts for batch in np.array_split(part, ceil(len(part) / batch_size))
        ]
        starts = np.array([first_node[rows].min() for rows in batches])
        stops = np.array([last_node[rows].max() + 1 for rows in batches])
        # Stan's product processes four columns at a time, and a grid's size is a multiple of four.
        widths = round_up_to_multiple(stops - starts, 4)
        starts = (stops - widths).clip(0)
        return cls(batches, starts, starts + widths - 1)

    @property
    def max_batch_size(self) -> int:
        return max(map(len, self.batches))

    def _estimate_cost(self) -> int:
        total_width = int((self.last_node + 1 - self.first_node).sum())
        return (self.max_batch_size + BATCH_OVERHEAD) * total_width

    def compute_truncation_error(self, items: Items, patterns: Patterns, grid: Grid) -> float:
        """Return the largest decrease in any draw's log-likelihood that the windows cause."""
        errors = np.zeros(len(items))
        for rows, first, last in zip(self.batches, self.first_node, self.last_node, strict=True):
            tail_mass = [
                posterior[:, :first].sum(axis=1) + posterior[:, last + 1 :].sum(axis=1)
                for _, posterior in iter_posteriors(items, patterns.take(rows), grid)
            ]
            errors -= np.log1p(-np.concatenate(tail_mass).clip(max=0.999)) @ patterns.counts[rows]
        return float(errors.max())


def _compute_mean_posterior(items: Items, patterns: Patterns, grid: Grid) -> np.ndarray:
    """Return the ability posterior averaged over draws, as (node, pattern)."""
    chunks = iter_posteriors(items, patterns, grid)
    return np.sum([posterior.sum(axis=0) for _, posterior in chunks], axis=0) / len(items)
