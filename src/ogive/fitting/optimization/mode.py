"""Find the mode of a one-trait model, on a grid that is fine enough there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ogive.errors import EstimationError, format_list
from ogive.fitting.draws import Values
from ogive.fitting.likelihood import has_closed_form_information
from ogive.fitting.optimization.covariance import compute_covariance
from ogive.fitting.optimization.newton import Iterate, maximize
from ogive.fitting.optimization.objective import Expansion, Objective
from ogive.fitting.optimization.parameterization import MAX_SLOPE
from ogive.fitting.quadrature import MAX_NODES, Grid

GRID_TOLERANCE = 0.001  # in log-likelihood, when the grid is doubled


@dataclass(frozen=True)
class Stage:
    """The settings of one run of Newton's method."""

    exact: bool  # False to use the cheaper upper bound of the information
    tolerance: float  # the predicted gain in log posterior below which it stops
    max_iterations: int


ROUGH_STAGE = Stage(exact=False, tolerance=3.0, max_iterations=6)
APPROXIMATE_STAGE = Stage(exact=False, tolerance=1e-5, max_iterations=10)
NEAR_MODE_STAGE = Stage(exact=False, tolerance=0.02, max_iterations=40)  # within 0.2 SEs
EXACT_STAGE = Stage(exact=True, tolerance=1e-6, max_iterations=300)  # within 0.0014 SEs


@dataclass(frozen=True, eq=False)
class Mode:
    """The maximum of `objective`, and the grid that is accurate there."""

    objective: Objective
    point: np.ndarray
    grid: Grid
    expansion: Expansion  # about `point`, with the exact information

    @property
    def log_lik(self) -> float:
        return self.expansion.log_lik

    @cached_property
    def values(self) -> Values:
        """The estimates by name, each as (1, element)."""
        return self.objective.parameterization.compute_values(self.point[None])

    def compute_covariance(self) -> np.ndarray:
        """Return the covariance of the elements of `values`, in their order."""
        parameterization = self.objective.parameterization
        is_active = parameterization.bounds.find_active(self.point, self.expansion.gradient)
        return compute_covariance(
            parameterization.compute_values, self.point, self.expansion, self.log_lik, is_active
        )


def find_mode(objective: Objective, item_names: Sequence[str]) -> Mode:
    """Maximise `objective`, from crude values.

    Args:
        objective: The log posterior.
        item_names: For error messages.

    Raises:
        EstimationError: If a slope diverges, or the iterations or the grid do not converge. Its
            `log_lik` is the log-likelihood where the iterations stopped.
    """
    parameterization = objective.parameterization
    starts = [_take_first_steps(objective, point) for point in parameterization.build_starts()]
    result, grid, grid_error = max(
        (_maximize_and_refine(objective, point, grid) for point, grid in starts),
        key=lambda run: run[0].expansion.value,
    )
    if parameterization.priors is None and parameterization.is_reflected(result.point):
        # Without priors, a weak trait can converge to either of two mirror-image maxima.
        point = parameterization.reflect(result.point)
        result, grid, grid_error = _maximize_and_refine(objective, point, grid)

    mode, log_lik = Mode(objective, result.point, grid, result.expansion), result.expansion.log_lik
    if (is_divergent := np.abs(mode.values["a"][0]) > MAX_SLOPE - 1e-6).any():  # at the bound
        item_indices = parameterization.source_items[is_divergent]
        raise create_divergence_error(item_indices, item_names, log_lik)
    if not result.converged:
        message = f"Optimization did not converge in {EXACT_STAGE.max_iterations} iterations"
        raise EstimationError(message, log_lik)
    if not grid_error < GRID_TOLERANCE:
        raise EstimationError(
            f"The likelihood is too steep to integrate: the quadrature error is {grid_error:.2g}, "
            f"above the tolerance of {GRID_TOLERANCE}",
            log_lik,
        )
    return mode


def refit_mode(objective: Objective, start: Mode, exact: bool = True) -> Mode:
    """Maximise `objective` from `start`, the mode of the same model with other items freed.

    A freed item may have no finite estimate in a group, as when it is constant there. The result is
    then the best point reached: its value serves a test, but it has no covariance.

    If `exact` is False, it keeps the grid of `start` and stops near the mode, with an approximate
    information.
    """
    point = objective.parameterization.convert_point(start.point, start.objective.parameterization)
    if exact:
        result, grid, _ = _maximize_and_refine(objective, point, start.grid)
    else:
        result, grid = _run_newton(objective, point, start.grid, NEAR_MODE_STAGE), start.grid
    return Mode(objective, result.point, grid, result.expansion)


def create_divergence_error(
    item_indices: np.ndarray, item_names: Sequence[str], log_lik: float = np.nan
) -> EstimationError:
    """Return the error for slopes that diverge, which names the items at `item_indices`."""
    names = format_list(item_names[index] for index in np.unique(item_indices))
    return EstimationError(f"The slope diverges (|a| > {MAX_SLOPE}) for {names}", log_lik)


def _run_newton(
    objective: Objective, point: np.ndarray, grid: Grid, stage: Stage
) -> Iterate[Expansion]:
    expand = partial(objective.expand, grid=grid, exact=stage.exact)
    bounds = objective.parameterization.bounds
    return maximize(expand, point, bounds, stage.tolerance, stage.max_iterations)


def _take_first_steps(objective: Objective, point: np.ndarray) -> tuple[np.ndarray, Grid]:
    """Approach the mode on a coarse grid. Return that point, and the grid that it calls for."""
    grid = Grid.from_size(max(2 * _predict_grid_size(objective, point) // 3, 16))
    point = _run_newton(objective, point, grid, ROUGH_STAGE).next_point
    return point, Grid.from_size(_predict_grid_size(objective, point))


def _maximize_and_refine(
    objective: Objective, point: np.ndarray, grid: Grid
) -> tuple[Iterate[Expansion], Grid, float]:
    """Return the last iterate, its grid, and how far doubling that moves the log-likelihood.

    The exact information costs most, so the grid is checked before it is first computed.
    """
    layout = objective.parameterization.item_layout
    stages = [APPROXIMATE_STAGE, EXACT_STAGE]
    if has_closed_form_information(layout.model, layout.patterns):
        stages = [EXACT_STAGE]
    while True:
        checked_point, grid_error, finer_grid = None, np.inf, Grid.from_size(2 * len(grid))
        for stage in stages:
            result = _run_newton(objective, point, grid, stage)
            if checked_point is None or np.abs(result.point - checked_point).max() > 0.01:
                checked_point = result.point
                finer_log_lik = objective.compute_log_lik(checked_point, finer_grid)
                grid_error = abs(finer_log_lik - result.expansion.log_lik)
            point = result.next_point
            if not grid_error < GRID_TOLERANCE and len(grid) < MAX_NODES:
                break
        else:
            return result, grid, grid_error
        growth = 1.5 if grid_error < 3 * GRID_TOLERANCE else 2
        size = max(round(growth * len(grid)), _predict_grid_size(objective, point))
        grid = Grid.from_size(min(size, MAX_NODES))


def _predict_grid_size(objective: Objective, point: np.ndarray) -> int:
    """Return a node count that usually meets `GRID_TOLERANCE` at `point`.

    The spacing must resolve a person's posterior and the steepest curve, and a larger sample needs
    both a finer and a wider grid. A poor prediction costs time, never accuracy.
    """
    size = 0.0
    group_items = objective.build_group_items(point)
    for items, patterns in zip(group_items, objective.group_patterns, strict=True):
        steps = items.n_categories - 1
        slopes = np.abs(items.a[0]) * steps ** (0.2 if items.model.family.ordered else 0.5)
        person_count = patterns.counts.sum()
        information = slopes**2 @ patterns.totals.sum(axis=0) / person_count
        steepness = np.sqrt(information / items.model.link_moments[1] + slopes.max() ** 2)
        tail_factor = steps.mean() ** 0.3  # ordered items locate extreme people in the tails
        size = max(size, 8 + 0.6 * tail_factor * steepness * np.log(person_count))
    return 4 * int(np.ceil(min(size, MAX_NODES) / 4))
