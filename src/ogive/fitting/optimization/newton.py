"""Maximise a smooth function within bounds, by Newton's method in a trust region."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.fitting.likelihood import Quadratic

MAX_RADIUS = 1.0  # the largest change of any coordinate in one step
MIN_DAMPING = 1e-3  # a precision; a step with no more damping counts as Newton's own
MIN_GAIN = 1e-10  # a smaller change of a log density is lost in rounding


@dataclass(frozen=True, eq=False)
class Bounds:
    """The limits of each coordinate, which may be infinite."""

    lower: np.ndarray
    upper: np.ndarray

    def find_active(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return a mask of the coordinates that `gradient` holds against a bound."""
        return np.where(gradient > 0, point >= self.upper, point <= self.lower)


@dataclass(frozen=True, eq=False)
class Iterate[T: Quadratic]:
    """Where the iterations stopped."""

    point: np.ndarray
    expansion: T  # about `point`
    next_point: np.ndarray  # one step further if they converged, and otherwise `point`
    converged: bool


def maximize[T: Quadratic](
    expand: Callable[[np.ndarray], T],
    start: np.ndarray,
    bounds: Bounds,
    tolerance: float,
    max_iterations: int,
) -> Iterate[T]:
    """Step uphill from `start`, until a Newton step would gain less than `tolerance`.

    Far from the maximum, where the information is indefinite or the step too long, damping turns
    the step towards the gradient (Levenberg-Marquardt). A step that loses is never taken.
    """
    point, current, radius, damping = start, expand(start), MAX_RADIUS, 0.0
    for _ in range(max_iterations):
        candidate, gain, damping = _propose_point(current, point, bounds, radius, damping)
        if gain < (tolerance if damping <= MIN_DAMPING else MIN_GAIN):
            return Iterate(point, current, candidate, converged=True)
        trial = expand(candidate)
        ratio = (trial.value - current.value) / gain
        if not np.isfinite(trial.information).all():
            ratio = np.nan
        if ratio > 0.75:
            radius = min(2 * radius, MAX_RADIUS)
        elif not ratio > 0.25:
            radius = np.abs(candidate - point).max() / (2 if ratio > 0 else 4)
        if ratio > 0:
            point, current = candidate, trial
    return Iterate(point, current, point, converged=False)


def _propose_point(
    quadratic: Quadratic, point: np.ndarray, bounds: Bounds, radius: float, last_damping: float
) -> tuple[np.ndarray, float, float]:
    """Return the least damped step's end within `radius`, its predicted gain, and its damping."""
    damping = 0.0
    while np.isfinite(damping):
        candidate = _solve_within_bounds(quadratic, point, bounds, damping)
        if candidate is not None and np.abs(step := candidate - point).max() <= radius:
            gain = float(step @ (quadratic.gradient - quadratic.information @ step / 2))
            if gain > -MIN_GAIN:
                return candidate, gain, damping
        damping = 4 * damping or max(last_damping / 16, MIN_DAMPING)
    return point, 0.0, damping  # the expansion is not finite


def _solve_within_bounds(
    quadratic: Quadratic, point: np.ndarray, bounds: Bounds, damping: float
) -> np.ndarray | None:
    """Return the end of the damped Newton step, or None if the matrix is not positive definite.

    A coordinate that would cross a bound is fixed there, and the rest are solved again.
    """
    is_free, candidate = ~bounds.find_active(point, quadratic.gradient), point.copy()
    while True:
        matrix = quadratic.information.compress(is_free, axis=0).compress(is_free, axis=1)
        matrix.flat[:: len(matrix) + 1] += damping
        residual = quadratic.gradient - quadratic.information @ ((candidate - point) * ~is_free)
        try:
            np.linalg.cholesky(matrix)
            candidate[is_free] = point[is_free] + np.linalg.solve(matrix, residual[is_free])
        except np.linalg.LinAlgError:
            return None
        is_outside = (candidate < bounds.lower) | (candidate > bounds.upper)
        if not is_outside.any():
            return candidate
        candidate = candidate.clip(bounds.lower, bounds.upper)
        is_free &= ~is_outside
