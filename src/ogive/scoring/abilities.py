"""Ability draws and moments, computed after a fit from each person's conditional posterior."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import iter_chunks
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import (
    Grid,
    build_design_matrix,
    compute_joint_density,
    iter_posteriors,
)
from ogive.models.items import Items

MIN_DRAW_COUNT = 500  # kept for a large data set, whose posterior is narrow
MAX_RESPONSE_DRAW_COUNT = 30_000_000  # responses times draws; above it, draws are thinned


@dataclass(frozen=True, eq=False)
class Abilities:
    """Posterior summaries of a sample's abilities."""

    items: Items  # the item parameter draws on which the abilities are conditional
    moments: np.ndarray  # (2, person): the posterior means of theta and of its square
    quantiles: np.ndarray  # (draw, quantile): order statistics of the sample's abilities


def get_order_statistic_indices(n_persons: int, quantiles: np.ndarray) -> np.ndarray:
    """Return each quantile's index in the sorted abilities: max(round(n_persons * q), 1) - 1."""
    return np.maximum(np.round(n_persons * quantiles), 1).astype(int) - 1


def compute_mean_and_sd(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD from `moments`, whose first axis is (E[theta], E[theta^2])."""
    return moments[0], np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))


def sample_abilities(
    items: Items, patterns: Patterns, grid: Grid, quantiles: np.ndarray, rng: np.random.Generator
) -> Abilities:
    """Sample every person's ability under each draw of `items`.

    An ability is uniform within its cell of a grid that is finer than `grid`. Rounding it to the
    node, or using a coarse cell, would bias the order statistics.
    """
    items = items.thin(max(MIN_DRAW_COUNT, MAX_RESPONSE_DRAW_COUNT // patterns.codes.size))
    fine_grid = Grid.from_size(max(2 * len(grid), 48)).adapt_to(patterns.mixture)
    powers = np.stack([fine_grid.nodes, fine_grid.nodes**2])
    moments = np.empty((2, len(patterns.counts)))
    counts = patterns.counts * patterns.indicators.any(axis=(1, 2))  # excludes empty patterns
    cell_counts = np.zeros((len(items), len(fine_grid)), int)
    for rows in patterns.iter_batches():
        mass, batch_cell_counts = _sample_cell_counts(
            items, patterns.take(rows), counts[rows], fine_grid, rng
        )
        moments[:, rows] = powers @ mass
        cell_counts += batch_cell_counts
    positions = _sample_order_statistics(
        cell_counts, get_order_statistic_indices(counts.sum(), quantiles), rng
    )
    order_statistics = np.interp(positions, np.arange(len(fine_grid) + 1), fine_grid.edges)
    return Abilities(items, moments[:, patterns.pattern_indices], order_statistics)


def _sample_cell_counts(
    items: Items, patterns: Patterns, counts: np.ndarray, grid: Grid, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean posterior (node, pattern), and sampled person counts (draw, node)."""
    cumulation_matrix = np.tri(len(grid), dtype=np.float32)  # three times as fast as cumsum
    pattern_indices = np.repeat(np.arange(len(counts)), counts)
    mass, cell_counts = np.zeros((len(grid), len(counts))), []
    for _, posterior in iter_posteriors(items, patterns, grid):
        mass += posterior.sum(axis=0)
        uniform = rng.random((len(posterior), len(pattern_indices)), dtype=np.float32)
        cell_counts.append(_count_by_cell(cumulation_matrix @ posterior, pattern_indices, uniform))
    return mass / len(items), np.concatenate(cell_counts)


def _count_by_cell(cdf: np.ndarray, pattern_indices: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Invert each person's CDF by binary search, and count the people in each cell.

    `cdf` is (draw, node, pattern), `uniform` is (draw, person), and the result is (draw, node).
    """
    draw_count, node_count, pattern_count = cdf.shape
    flat_cdf, remaining_count = cdf.ravel(), node_count
    flat_indices = np.arange(0, cdf.size, node_count * pattern_count)[:, None] + pattern_indices
    while half := remaining_count // 2:
        is_above = flat_cdf[(half - 1) * pattern_count :].take(flat_indices) < uniform
        flat_indices += is_above * (half * pattern_count)
        remaining_count -= half
    counts = np.bincount(flat_indices.ravel() // pattern_count, minlength=draw_count * node_count)
    return counts.reshape(draw_count, node_count)


def _sample_order_statistics(
    cell_counts: np.ndarray, ranks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return positions as (draw, rank), in cell widths from the grid's lower edge.

    The k-th smallest of n uniform values in a cell is Beta(k, n - k + 1).
    """
    cumulative_counts = cell_counts.cumsum(axis=1)
    cell_indices = (cumulative_counts[:, None] <= ranks[:, None]).sum(axis=2)
    counts = np.take_along_axis(cell_counts, cell_indices, axis=1)
    # The number of values in the cell at or above the requested rank.
    upper_counts = np.take_along_axis(cumulative_counts, cell_indices, axis=1) - ranks
    return cell_indices + rng.beta(counts - upper_counts + 1, upper_counts)


def compute_moments_by_draw(log_p: np.ndarray, patterns: Patterns, grid: Grid) -> np.ndarray:
    """Return theta's first two posterior moments, as (draw, 2, pattern).

    `log_p` is (draw, node, category, item).
    """
    design_matrix = build_design_matrix(patterns.indicators, np.float32)
    powers = np.stack([grid.nodes**k for k in range(3)]).astype(np.float32)
    moments = []
    for draws in iter_chunks(len(log_p), len(grid) * len(patterns.counts)):
        density, _ = compute_joint_density(
            log_p[draws], design_matrix, grid, patterns.group_indices
        )
        sums = powers @ density
        moments.append(sums[:, 1:] / sums[:, :1])
    return np.concatenate(moments)
