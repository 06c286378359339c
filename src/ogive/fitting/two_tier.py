"""The posterior of the longitudinal two-tier model in stan/two_tier.stan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.errors import EstimationError
from ogive.fitting.draws import Values
from ogive.fitting.optimization.mode import create_divergence_error
from ogive.fitting.optimization.parameterization import MAX_SLOPE
from ogive.fitting.patterns import Patterns
from ogive.fitting.posterior import UNTRANSFORMED_COORDINATE_DATA, OptimizablePosterior
from ogive.fitting.quadrature import build_product_grid
from ogive.fitting.sampling.cmdstan import Program
from ogive.fitting.sampling.compiler import get_executable
from ogive.models.links import LOGIT
from ogive.models.model import Model
from ogive.models.priors import FixedPriors, get_stan_prior_code
from ogive.responses.first_factor import detect_item_directions
from ogive.responses.limits import MAX_TWO_TIER_TERMS
from ogive.responses.responses import MISSING

MAX_GRID_REFINEMENTS = 10
MODE_GRID_TOLERANCE = 0.02  # in log-likelihood, when the grid is doubled


class _Parameters(NamedTuple):
    a: np.ndarray  # (draw, item)
    d: np.ndarray  # (draw, item)
    g: np.ndarray  # (draw, item)
    means: np.ndarray  # (draw, time)
    cholesky: np.ndarray  # (draw, time, time): the factor of the thetas' covariance


class _Grids(NamedTuple):
    theta_nodes: np.ndarray  # (node, time)
    theta_weights: np.ndarray  # (node,)
    gamma_nodes: np.ndarray  # (node, 1)
    gamma_weights: np.ndarray  # (node,)


class TwoTierPosterior(OptimizablePosterior):
    """The model P(y = 1) = logistic(a theta_t + g gamma + d). `build_items` sets gamma to 0.

    `point` holds the slopes, d and g; and then, for each later time, its mean and its row of the
    Cholesky factor of the thetas' covariance. In optimization, g and those rows take either sign,
    so that a g of 0 or a correlation of 1 is an interior maximum and not a boundary.
    """

    model = Model("two-tier", LOGIT)

    def __init__(
        self, codes: np.ndarray, times: list[str], priors: FixedPriors | None, sampling: bool
    ) -> None:
        """Initialize from `codes`, as (person, time, item). `sampling` is True under mcmc."""
        n_persons, n_times, n_items = codes.shape
        self.times, self.priors, self.n_categories = times, priors, np.full(n_items, 2)
        patterns = Patterns.from_codes(codes.reshape(n_persons, -1), np.full(n_times * n_items, 2))
        self._codes, self._counts = patterns.codes.reshape(-1, n_times, n_items), patterns.counts
        self._direction = detect_item_directions(codes.reshape(-1, n_items))
        self._resolution = 1.0

        odds = (codes == 1).sum(axis=(0, 1)) / (codes == 0).sum(axis=(0, 1))
        initial_values = [*np.full(n_items, 1.3), *(1.5 * np.log(odds)), *np.ones(n_items)]
        has_positive_slopes = priors == "paper"
        is_positive = [*np.repeat([has_positive_slopes, False, has_positive_slopes], n_items)]
        initial_cholesky = np.linalg.cholesky((1 + np.eye(n_times)) / 2)
        for t in range(1, n_times):
            initial_values += [0, *initial_cholesky[t, : t + 1]]
            is_positive += [False] * (t + 1) + [sampling]  # only the diagonal is constrained
        self._is_positive, self.dimension = np.array(is_positive), len(initial_values)
        self.point = np.log(initial_values, out=np.array(initial_values), where=self._is_positive)
        self._grid_point = self.point  # the point for which the grids are built

    def _unpack_points(self, points: np.ndarray) -> _Parameters:
        n_draws, n_items, n_times = len(points), len(self.n_categories), len(self.times)
        constrained = np.exp(points, out=points.copy(), where=self._is_positive)
        a, d, g, remainder = np.split(constrained, [n_items, 2 * n_items, 3 * n_items], axis=1)
        if self.priors != "paper":
            a = self._direction * np.sinh(a)
        means, cholesky = np.zeros((n_draws, n_times)), np.zeros((n_draws, n_times, n_times))
        cholesky[:, 0, 0] = 1
        for t in range(1, n_times):
            means[:, t], cholesky[:, t, : t + 1] = remainder[:, 0], remainder[:, 1 : t + 2]
            remainder = remainder[:, t + 2 :]
        return _Parameters(a, d, g, means, cholesky)

    def compute_values(self, points: np.ndarray) -> Values:
        a, d, g, means, cholesky = self._unpack_points(points)
        covariance = cholesky @ cholesky.swapaxes(1, 2)
        values = {"a": a, "d": d, "a_specific": np.abs(g)}
        for t, time in enumerate(self.times[1:], start=1):
            values[f"mean_{time}"] = means[:, t, None]
            values[f"variance_{time}"] = covariance[:, t, t, None]
            for s, earlier_time in enumerate(self.times[:t]):
                values[f"covariance_{earlier_time}_{time}"] = covariance[:, t, s, None]
        return values | {"point__": points}

    def move_to_mode(self, item_names: Sequence[str]) -> None:
        for attempt in range(MAX_GRID_REFINEMENTS):
            self.point = self.build_program().optimize(self.point)
            values = self.compute_values(self.point[None])
            if (is_divergent := np.abs(values["a"][0]) > MAX_SLOPE).any():
                raise create_divergence_error(np.flatnonzero(is_divergent), item_names)
            if (grid_error := self.compute_grid_error(values)) < MODE_GRID_TOLERANCE:
                return
            # The first grid was selected for the initial values, so it is no lower bound.
            self.adapt_grid(values, refine=attempt > 0)
        raise EstimationError(
            f"The likelihood is too steep to integrate: the quadrature error is {grid_error:.2g}, "
            f"above the tolerance of {MODE_GRID_TOLERANCE}"
        )

    def build_program(self) -> Program:
        data = self._build_data(self._resolution) | self.build_coordinate_data()
        return Program(get_executable("two_tier"), data)

    def _compute_log_liks(self, values: Values, resolution: float) -> np.ndarray:
        """Return Stan's log density minus its value with all counts set to 0, as (draw,)."""
        executable, points = get_executable("two_tier"), values["point__"]
        data = self._build_data(resolution) | UNTRANSFORMED_COORDINATE_DATA
        prior_data = data | {"counts": np.zeros_like(self._counts)}
        log_posterior, _ = Program(executable, data).compute_log_density(points)
        log_prior, _ = Program(executable, prior_data).compute_log_density(points)
        return log_posterior - log_prior

    def compute_log_lik(self, values: Values) -> float:
        return float(self._compute_log_liks(values, self._resolution).mean())

    def compute_grid_error(self, values: Values) -> float:
        coarse = self._compute_log_liks(values, self._resolution)
        fine = self._compute_log_liks(values, 2 * self._resolution)
        return float(np.abs(coarse - fine).max())

    def adapt_grid(self, values: Values, refine: bool) -> None:
        is_optimizing = self.factor is None
        if is_optimizing:
            self._grid_point = values["point__"].mean(axis=0)
        if refine:
            self._resolution *= 1.5 if is_optimizing else 2

    @property
    def n_nodes(self) -> int:
        return len(self._build_grids(self._resolution).theta_nodes)

    def _build_grids(self, resolution: float) -> _Grids:
        parameters = self._unpack_points(self._grid_point[None])
        a, g, cholesky = parameters.a[0], parameters.g[0], parameters.cholesky[0]
        axis_resolution = resolution ** (1 / len(self.times))
        # Approximate upper bounds on one person's information about the thetas and about a gamma.
        theta_information = 0.25 * (a**2 / (1 + 0.35 * g**2)).sum() * cholesky.T @ cholesky
        gamma_information = np.array([[len(self.times) * (g**2).max() / 2]])
        theta_nodes, theta_weights = build_product_grid(theta_information, axis_resolution)
        gamma_nodes, gamma_weights = build_product_grid(gamma_information, axis_resolution)
        return _Grids(theta_nodes, theta_weights, gamma_nodes, gamma_weights)

    def _build_data(self, resolution: float) -> dict[str, object]:
        grids = self._build_grids(resolution)
        n_patterns, n_nodes = len(self._counts), len(grids.theta_nodes)
        if n_nodes * n_patterns > MAX_TWO_TIER_TERMS:
            raise EstimationError(
                f"{n_patterns:,} response patterns by {n_nodes:,} nodes exceeds the "
                f"two-tier model's limit of {MAX_TWO_TIER_TERMS:,}. Use fewer times or items"
            )
        return {
            "n_free": self.dimension,
            "priors": get_stan_prior_code(self.priors),
            "positive": self._is_positive,
            "direction": self._direction,
            "n_items": len(self.n_categories),
            "n_times": len(self.times),
            "n_patterns": n_patterns,
            "n_nodes": n_nodes,
            "n_gammas": len(grids.gamma_nodes),
            **self._build_cell_data(),
            "y1": self._codes.swapaxes(0, 1) == 1,
            "counts": self._counts,
            "nodes": grids.theta_nodes.T,
            "weights": grids.theta_weights,
            "gammas": grids.gamma_nodes,
            "gamma_weights": grids.gamma_weights,
        }

    def _build_cell_data(self) -> dict[str, object]:
        """Return Stan's data on cells: distinct pairs of an item and a set of answered times."""
        is_answered = (self._codes != MISSING).swapaxes(1, 2)  # (pattern, item, time)
        item = np.indices(is_answered.shape[:2])[1]
        rows = np.column_stack([item.ravel(), is_answered.reshape(item.size, -1)])
        cells, cell_index = np.unique(rows, axis=0, return_inverse=True)
        return {
            "n_cells": len(cells),
            "item_index": cells[:, 0] + 1,
            "answered": cells[:, 1:],
            "cell_index": cell_index.reshape(item.shape) + 1,
        }
