"""Integrate a normal ability out of the likelihood, on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from ogive.arrays import as_read_only, iter_chunks
from ogive.fitting.group_mixture import RANGE_SDS, GroupMixture
from ogive.fitting.patterns import Patterns
from ogive.models.items import Items

SINH_SCALE = 2.0  # node spacing is nearly uniform within this distance of 0, and grows beyond it
MAX_NODES = 600
MAX_GRID_ERROR = 0.05  # the change in log-likelihood when the nodes are doubled


@dataclass(frozen=True, eq=False)
class Grid:
    """The trapezoid rule after a sinh map. More nodes make the grid both finer and wider.

    The error decreases exponentially once the spacing is near the posterior SD of one ability. That
    SD is smallest near 0, so the map concentrates the nodes there.
    """

    nodes: np.ndarray  # (node,)
    log_weights: np.ndarray  # (node,)
    edges: np.ndarray  # (node + 1,): the boundaries of the cells around the nodes
    # (node, group + 1): each group's weights, and then `log_weights`, which is their mixture
    group_log_weights: np.ndarray | None = None

    @classmethod
    @cache
    def from_size(cls, size: int) -> Grid:
        """Return the grid of `size` nodes. It is shared, so its arrays are read-only."""
        limit = SINH_SCALE * np.arcsinh(min(2.6 + np.sqrt(size) / 3, 7) / SINH_SCALE)
        uniform_nodes, step = np.linspace(-limit, limit, size, retstep=True)
        nodes = SINH_SCALE * np.sinh(uniform_nodes / SINH_SCALE)
        weights = np.exp(-(nodes**2) / 2) * np.cosh(uniform_nodes / SINH_SCALE)
        uniform_edges = np.append(uniform_nodes, limit + step) - step / 2
        edges = SINH_SCALE * np.sinh(uniform_edges / SINH_SCALE)
        return cls(*map(as_read_only, (nodes, np.log(weights / weights.sum()), edges)))

    def adapt_to(self, mixture: GroupMixture | None) -> Grid:
        """Return the grid of the same size that covers, and has weights for, every group."""
        if mixture is None:
            return self
        base, (lower, upper) = Grid.from_size(len(self)), mixture.compute_range()
        centre, scale = (lower + upper) / 2, (upper - lower) / (2 * RANGE_SDS)
        nodes = centre + scale * base.nodes
        log_widths = base.log_weights + base.nodes**2 / 2
        log_weights = log_widths[:, None] + mixture.compute_log_densities(nodes)
        log_weights -= np.logaddexp.reduce(log_weights, axis=0)
        pooled = np.logaddexp.reduce(log_weights + np.log(mixture.shares), axis=1)
        edges = centre + scale * base.edges
        return Grid(nodes, pooled, edges, np.column_stack([log_weights, pooled]))

    def get_log_priors(self, group_indices: np.ndarray | None) -> np.ndarray:
        """Return the log weights for `group_indices`, as (node, index); or (node, 1) for all."""
        if self.group_log_weights is None or group_indices is None:
            return self.log_weights[:, None]
        return self.group_log_weights[:, group_indices]

    def __len__(self) -> int:
        return len(self.nodes)


def build_product_grid(information: np.ndarray, resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes, as (node, dimension), and weights for independent standard normals.

    This is the trapezoid rule in a ball, along the eigenvectors of one person's `information`
    matrix. The spacing is inversely proportional to `resolution`.
    """
    eigenvalues, axes = np.linalg.eigh(information)
    radius, steps = 4 + resolution, 1.5 / (resolution * np.sqrt(1 + eigenvalues))
    axis_nodes = [step * np.arange(-(radius // step), radius // step + 1) for step in steps]
    nodes = np.stack(np.meshgrid(*axis_nodes), axis=-1).reshape(-1, len(axis_nodes))
    squared_norms = (nodes**2).sum(axis=1)
    is_in_ball = squared_norms <= radius**2
    weights = np.exp(-squared_norms[is_in_ball] / 2)
    return nodes[is_in_ball] @ axes.T, weights / weights.sum()


def build_design_matrix(indicators: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Convert `indicators` from (pattern, category, item) to (category x item, pattern)."""
    return np.ascontiguousarray(indicators.reshape(len(indicators), -1).T, dtype=dtype)


def compute_joint_density(
    log_p: np.ndarray, design: np.ndarray, grid: Grid, group_indices: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return p(pattern, node) divided by its maximum over nodes, and the log of that maximum.

    `log_p` is (draw, node, category, item), and `design` comes from `build_design_matrix`. The
    results are (draw, node, pattern) and (draw, pattern). `group_indices` is (pattern,).
    """
    n_draws, n_nodes = log_p.shape[:2]
    log_density = (log_p.reshape(n_draws * n_nodes, -1) @ design).reshape(n_draws, n_nodes, -1)
    log_density += grid.get_log_priors(group_indices).astype(log_density.dtype)
    log_maximum = log_density.max(axis=1)
    log_density -= log_maximum[:, None]
    np.maximum(log_density, -78, out=log_density)  # subnormal numbers are a hundred times slower
    return np.exp(log_density, out=log_density), log_maximum


def iter_posteriors(
    items: Items, patterns: Patterns, grid: Grid
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield log P and the ability posterior, as (draw, node, pattern), for every chunk of draws.

    Single precision is twice as fast, and its error is far below the Monte Carlo error. log P is
    clipped at -60, so that 1 / P does not overflow.
    """
    grid = grid.adapt_to(patterns.mixture)
    items, nodes = items.as_float32(), grid.nodes.astype(np.float32)
    design = build_design_matrix(patterns.indicators, np.float32)
    for chunk in iter_chunks(len(items), len(grid) * max(design.shape)):
        log_p = np.maximum(items[chunk].compute_log_probabilities(nodes), -60)
        posterior, _ = compute_joint_density(log_p, design, grid, patterns.group_indices)
        posterior *= 1 / posterior.sum(axis=1, keepdims=True)
        yield log_p, posterior


def compute_log_marginal(items: Items, patterns: Patterns, grid: Grid) -> np.ndarray:
    """Return log p(pattern | draw), as (draw, pattern)."""
    grid = grid.adapt_to(patterns.mixture)
    log_marginal = np.empty((len(items), len(patterns.counts)))
    for rows in patterns.iter_batches():
        design = build_design_matrix(patterns.indicators[rows])
        groups = patterns.get_group_indices(rows)
        for chunk in iter_chunks(len(items), len(grid) * max(design.shape)):
            log_p = items[chunk].compute_log_probabilities(grid.nodes)
            scaled_density, log_maximum = compute_joint_density(log_p, design, grid, groups)
            log_marginal[chunk, rows] = log_maximum + np.log(scaled_density.sum(axis=1))
    return log_marginal


def compute_grid_error(items: Items, patterns: Patterns, grid: Grid) -> float:
    """Return the largest change in any draw's log-likelihood when the nodes are doubled."""
    coarse = compute_log_marginal(items, patterns, grid)
    fine = compute_log_marginal(items, patterns, Grid.from_size(2 * len(grid)))
    return float(np.abs((coarse - fine) @ patterns.counts).max())


def select_grid(
    items: Items,
    patterns: Patterns,
    tolerance: float,
    finer_than: Grid | None = None,
    max_nodes: int = MAX_NODES,
) -> Grid:
    """Return the coarsest grid whose error is within `tolerance` at the steepest draws of `items`.

    The search stops at the first size that reaches `max_nodes`. Sizes are multiples of four, since
    Stan's matrix product processes four columns at a time.
    """
    thinned_items = items.thin(100)
    steepest_items = thinned_items[np.argsort(thinned_items.compute_steepness())[-8:]]
    size = len(finer_than) if finer_than else 8
    while size < max_nodes:
        size += 4 * (1 + size // 32)
        if compute_grid_error(steepest_items, patterns, Grid.from_size(size)) <= tolerance:
            break
    return Grid.from_size(size)
