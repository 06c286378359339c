"""One model's item parameter draws within a calibration."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.interpolate import make_interp_spline

from ogive.arrays import compute_matrix_square_root, get_midpoint_indices
from ogive.fitting.draws import pool_chains, select_parameters
from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import RANGE_SDS, GroupMixture
from ogive.fitting.patterns import BATCH_SIZE, Patterns
from ogive.fitting.quadrature import MAX_NODES, Grid
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.models.items import Items
from ogive.responses.responses import MISSING
from ogive.scoring.abilities import compute_moments_by_draw
from ogive.scoring.population import ResponseModel, create_uniform_grid
from ogive.seeds import create_rng

MIN_DRAW_COUNT, MAX_DRAW_COUNT = 50, 200  # for a model of weight 0 and of weight 1
GROUP_DRAW_COUNT = 100  # draws that estimate the calibration variance of a group's statistics
PERTURBATION_SCALE = 0.02  # small enough to keep thresholds ordered and statistics linear
MIN_LOG_PROBABILITY = -60  # keeps the log-likelihood finite in float32


@dataclass(frozen=True, eq=False)
class Component:
    """One model's draws and its weight in a scorer.

    For a saved plug-in model, `draws` is the array `table`, since its link function is not stored.
    """

    draws: Items | np.ndarray
    n_nodes: int
    weight: float = 1.0
    perturbations: Items | None = None  # only for a mode, whose single draw has no uncertainty
    mixture: GroupMixture | None = None  # the prior of ability; None for the standard normal

    @classmethod
    def from_fit(cls, fit: Fit, weight: float = 1.0) -> Component:
        """Return the component of a calibration, which can also give its own uncertainty."""
        return replace(cls.from_draws(fit, weight), perturbations=_perturb_mode(fit))

    @classmethod
    def from_draws(cls, fit: Fit, weight: float = 1.0) -> Component:
        """Subsample the draws of `fit`, stratified by test easiness, which affects scores most."""
        order = np.argsort(fit.items.compute_curves(np.zeros(1)).mean(axis=(1, 2)))
        draw_count = round(MIN_DRAW_COUNT + weight * (MAX_DRAW_COUNT - MIN_DRAW_COUNT))
        indices = order[get_midpoint_indices(len(order), min(draw_count, len(order)))]
        node_count = max(2 * fit.n_nodes, 40)
        if fit.mixture and not fit.diagnostics:  # the mode's nodes were for one group at a time
            lower, upper = fit.mixture.compute_range()
            width_ratio = (upper - lower) / (2 * RANGE_SDS * fit.mixture.sds.min())
            node_count = min(round(node_count * width_ratio), 2 * MAX_NODES)
        return cls(fit.items[indices].as_float32(), node_count, float(weight), mixture=fit.mixture)

    @cached_property
    def grid(self) -> Grid:
        return Grid.from_size(self.n_nodes).adapt_to(self.mixture)

    @cached_property
    def table(self) -> np.ndarray:
        """The log probabilities on `grid`, as (draw, node, category, item)."""
        if not isinstance(self.draws, Items):
            return self.draws
        return (
            self.draws.as_float32()
            .compute_log_probabilities(self.grid.nodes.astype(np.float32))
            .clip(MIN_LOG_PROBABILITY)
        )

    def compute_log_p(self, nodes: np.ndarray, draw_indices: np.ndarray) -> np.ndarray:
        """Return log P at `nodes`, as (draw, node, category, item).

        A stored table is interpolated in log P, and extrapolated linearly.
        """
        if isinstance(self.draws, Items):
            return (
                self.draws[draw_indices].compute_log_probabilities(nodes).clip(MIN_LOG_PROBABILITY)
            )
        log_p = make_interp_spline(self.grid.nodes, self.draws[draw_indices], k=1, axis=1)(nodes)
        return (log_p - np.logaddexp.reduce(log_p, axis=2, keepdims=True)).clip(MIN_LOG_PROBABILITY)

    def compute_moments(self, patterns: Patterns) -> np.ndarray:
        """Return the first two posterior moments of each person's theta, as (2, person).

        The prior is `self.mixture`, which `patterns.group_indices` refer to.
        """
        table, grid = self.table, self.grid

        def compute_batch_moments(rows: slice) -> np.ndarray:
            moments = compute_moments_by_draw(table, patterns.take(rows), grid)
            return moments.mean(axis=0, dtype=float)

        with limit_blas_threads(), ThreadPoolExecutor(os.process_cpu_count()) as executor:
            # For a single batch, starting a thread would take longer than the work.
            map_batches = executor.map if len(patterns.counts) > BATCH_SIZE else map
            batches = list(map_batches(compute_batch_moments, patterns.iter_batches()))
        moments = np.hstack(batches)
        if self.mixture and patterns.group_indices is not None:
            moments = self.mixture.add_estimation_error(moments, patterns.group_indices)
        else:  # the prior of an empty pattern, with no quadrature error
            moments[:, (patterns.codes == MISSING).all(axis=1)] = [[0], [1]]
        return moments[:, patterns.pattern_indices]


def _perturb_mode(fit: Fit) -> Items | None:
    """Draw from a mode's normal approximation, with its SDs multiplied by PERTURBATION_SCALE."""
    if fit.covariance is None:
        return None
    mode = select_parameters(pool_chains(fit.draws))
    factor = PERTURBATION_SCALE * compute_matrix_square_root(np.nan_to_num(fit.covariance))
    offsets = create_rng("perturbations").standard_normal((GROUP_DRAW_COUNT, len(factor))) @ factor
    ends = np.cumsum([value.shape[1] for value in mode.values()])
    values = {
        name: value + offset
        for (name, value), offset in zip(mode.items(), np.hsplit(offsets, ends[:-1]), strict=True)
    }
    for parameter in fit.model.extra:
        if parameter.transform in ("exp", "share"):  # the estimate may be on the boundary at 0
            values[parameter.name] = np.abs(values[parameter.name])
    return Items.from_values(fit.model, fit.responses.n_categories, values)


def build_response_model(components: list[Component]) -> ResponseModel:
    """Mix the components' curves, and sample their draws systematically by weight."""
    spacing = min(np.diff(component.grid.nodes).min() for component in components)
    grid = create_uniform_grid(np.clip(2 * spacing, 0.05, 0.2))
    weights = np.array([component.weight for component in components])
    weights /= weights.sum()
    draw_counts = np.diff(np.rint(GROUP_DRAW_COUNT * weights.cumsum()).astype(int), prepend=0)
    mean_p, draw_log_p, draw_scales = [], [], []
    for component, draw_count in zip(components, draw_counts, strict=True):
        log_p = component.compute_log_p(grid.nodes, np.arange(len(component.draws)))
        mean_p.append(np.exp(log_p).mean(axis=0))
        if component.perturbations is not None:
            log_p = component.perturbations.compute_log_probabilities(grid.nodes).clip(
                MIN_LOG_PROBABILITY
            )
        draw_log_p.append(log_p[get_midpoint_indices(len(log_p), draw_count)])
        draw_scales += [1 if component.perturbations is None else PERTURBATION_SCALE] * draw_count
    log_p = np.log(np.tensordot(weights, mean_p, 1))
    return ResponseModel(grid, log_p, np.concatenate(draw_log_p), np.array(draw_scales))
