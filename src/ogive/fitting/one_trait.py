"""The posteriors of stan/items.stan, under hierarchical priors and under fixed priors."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from ogive.fitting import quadrature
from ogive.fitting.draws import Values
from ogive.fitting.layout import Layout
from ogive.fitting.optimization.mode import GRID_TOLERANCE, find_mode
from ogive.fitting.optimization.objective import Objective
from ogive.fitting.optimization.parameterization import Parameterization
from ogive.fitting.posterior import OptimizablePosterior, Posterior
from ogive.fitting.quadrature import MAX_GRID_ERROR, MAX_NODES, Grid
from ogive.fitting.sampling.cmdstan import Program
from ogive.fitting.sampling.coordinates import NO_HIERARCHY_DATA, approximate_posterior
from ogive.fitting.sampling.program import (
    build_model_data,
    build_response_data,
    get_model_executable,
)
from ogive.fitting.sampling.windows import Windows
from ogive.models.items import Items
from ogive.models.priors import FixedPriors, Priors, get_stan_prior_code

# On a longer test, the test information determines the grid, and no single slope does.
MAX_SHORT_TEST_ITEMS = 50
STEP_FUNCTION_SLOPE = 10  # a steeper curve is effectively a step function


class OneTraitPosterior(Posterior):
    """A posterior with one standard normal ability."""

    priors: Priors | FixedPriors | None
    grid: Grid
    windows: Windows
    typical_items: Items  # the draw with the median steepness
    max_nodes = MAX_NODES

    def __init__(self, layout: Layout) -> None:
        self.layout, self.patterns = layout, layout.patterns
        self.model, self.n_categories = layout.model, layout.patterns.n_categories

    @abstractmethod
    def build_prior_data(self) -> dict[str, object]:
        """Return the Stan data that define the priors and the sampler's coordinates."""

    def build_program(self) -> Program:
        data = build_response_data(self.layout, self.grid, self.windows, self.typical_items)
        data |= build_model_data(self.layout) | self.build_prior_data()
        data["priors"] = get_stan_prior_code(self.priors)
        return Program(get_model_executable(self.model), data)

    @property
    def n_nodes(self) -> int:
        return len(self.grid)

    @property
    def grid_tolerance(self) -> float:
        """The error allowed when selecting a grid, with a margin for steeper draws."""
        return MAX_GRID_ERROR / 3

    def compute_grid_error(self, values: Values) -> float:
        return quadrature.compute_grid_error(self.build_items(values), self.patterns, self.grid)

    def adapt_grid(self, values: Values, refine: bool) -> None:
        self._select_grid(self.build_items(values), self.grid if refine else None)

    def _select_grid(self, items: Items, finer_than: Grid | None = None) -> None:
        self.grid = quadrature.select_grid(
            items, self.patterns, self.grid_tolerance, finer_than, self.max_nodes
        )
        self.typical_items = items[np.argsort(items.compute_steepness())[[len(items) // 2]]]
        self.windows = Windows.from_full_grid(self.patterns, self.grid)
        # A long tail of slopes also selects the finest grid, but such a fit can still pass on it.
        finest_grid_failed = finer_than is not None and len(finer_than) >= self.max_nodes
        has_step_function = self.typical_items.compute_steepness().item() > STEP_FUNCTION_SLOPE
        is_finest_grid = len(self.grid) >= self.max_nodes
        self.is_too_steep = finest_grid_failed or (has_step_function and is_finest_grid)

    def compute_log_lik(self, values: Values) -> float:
        items = self.build_items(values)
        log_marginal = quadrature.compute_log_marginal(items, self.patterns, self.grid)
        return float(log_marginal.mean(axis=0) @ self.patterns.counts)


class HierarchicalPosterior(OneTraitPosterior):
    """A posterior under hierarchical priors, sampled in the coordinates of its approximation."""

    priors: Priors

    def __init__(self, layout: Layout, priors: Priors, rng: np.random.Generator) -> None:
        super().__init__(layout)
        self.priors, self.coordinates = priors, approximate_posterior(layout, priors)
        self.dimension = self.coordinates.dimension
        # Only nearly duplicated or nearly deterministic items reach this limit.
        self.max_nodes = min(round(90 + 20 * layout.n_thresholds**0.5), MAX_NODES)
        items = self.coordinates.sample_items(100, rng)
        self._select_grid(items)
        if self.model.extra and layout.n_items <= MAX_SHORT_TEST_ITEMS and not self.is_too_steep:
            # The approximation misses the long tail of these slopes. More nodes avoid a retry.
            overdispersed_items = self.coordinates.sample_items(100, rng, slope_sd_scale=2)
            max_nodes = min(3 * len(self.grid), self.max_nodes)
            self.grid = quadrature.select_grid(
                overdispersed_items, self.patterns, self.grid_tolerance, max_nodes=max_nodes
            )
            self._select_windows(items)

    def convert_stan_draws(self, stan_draws: np.ndarray) -> Values:
        items, hyperparameters = self.coordinates.convert_stan_draws(stan_draws)
        return items.to_values() | hyperparameters | {"b": items.compute_locations()}

    def compute_grid_error(self, values: Values) -> float:
        items = self.build_items(values)
        truncation_error = self.windows.compute_truncation_error(items, self.patterns, self.grid)
        return super().compute_grid_error(values) + truncation_error

    def _select_grid(self, items: Items, finer_than: Grid | None = None) -> None:
        super()._select_grid(items, finer_than)
        self._select_windows(items)

    def _select_windows(self, items: Items) -> None:
        self.windows = Windows.from_items(items.thin(25), self.patterns, self.grid)

    def build_prior_data(self) -> dict[str, object]:
        return _build_hyperprior_data(self.priors) | self.coordinates.to_stan_data()


class FixedPriorPosterior(OneTraitPosterior, OptimizablePosterior):
    """A posterior under fixed priors, or the likelihood if `priors` is None.

    `point` holds the probits, the gaps, the slopes, and then the standard normals of each extra.
    """

    def __init__(self, layout: Layout, priors: FixedPriors | None) -> None:
        self._objective = Objective(Parameterization(layout, priors), [layout.patterns])
        # An estimated item SD would be a hierarchy. Without priors, the test effect is redundant.
        declared_model = layout.model
        extra = tuple(
            replace(parameter, pooled=False, test_sd=parameter.test_sd if priors else 0.0)
            for parameter in declared_model.extra
        )
        layout = replace(layout, model=replace(declared_model, extra=extra))
        if priors == "paper":  # these priors constrain the slopes to be positive
            layout = replace(layout, direction=np.ones(layout.n_items))
        super().__init__(layout)
        self.model, self.priors = declared_model, priors
        self._slope_transform = np.exp if priors == "paper" else np.sinh
        self._n_slopes = layout.n_items if layout.model.free_slopes else 1
        thresholds = layout.compute_initial_values()[layout.threshold_mask]
        slopes = np.full(self._n_slopes, np.log(1.3) if priors == "paper" else np.arcsinh(1.3))
        latent = np.zeros(len(extra) * (layout.n_items + 2))
        self.point = np.concatenate([thresholds, slopes, latent])
        self.dimension = len(self.point)
        # Inflate the initial slopes, so that the grid is usually accurate at the mode too.
        initial_items = self.build_items(self.compute_values(self.point[None]))
        self._select_grid(replace(initial_items, a=1.7 * initial_items.a))

    @property
    def grid_tolerance(self) -> float:
        return GRID_TOLERANCE / 3

    def move_to_mode(self, item_names: Sequence[str]) -> None:
        mode = find_mode(self._objective, item_names)
        self.point = self._objective.parameterization.convert_to_stan(mode.point)
        if self.compute_grid_error(mode.values) >= GRID_TOLERANCE:
            self.adapt_grid(mode.values, refine=False)

    def compute_values(self, points: np.ndarray) -> Values:
        layout = self.layout
        boundaries = [layout.n_thresholds, layout.n_thresholds + self._n_slopes]
        thresholds, slopes, latent = np.split(points, boundaries, axis=1)
        latent = latent.reshape(len(points), len(self.model.extra), layout.n_items + 2)
        extra = [
            parameter.transform_latent(latent[:, index])
            for index, parameter in enumerate(layout.model.extra)
        ]
        flat = np.hstack([thresholds, slopes + np.zeros(layout.n_items), *extra])
        return layout.build_items(layout.to_local(flat), self._slope_transform).to_values()

    def build_prior_data(self) -> dict[str, object]:
        unused_data = _build_hyperprior_data(Priors()) | NO_HIERARCHY_DATA
        return unused_data | {"centred": [0] * len(self.model.extra)} | self.build_coordinate_data()


def _build_hyperprior_data(priors: Priors) -> dict[str, object]:
    return {f"prior_{name}": value for name, value in asdict(priors).items()}
