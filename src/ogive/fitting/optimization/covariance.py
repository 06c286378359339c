"""The covariance of the reported parameters at a mode."""

from collections.abc import Callable

import numpy as np

from ogive.errors import EstimationError
from ogive.fitting.draws import Values, select_parameters
from ogive.fitting.likelihood import Quadratic
from ogive.fitting.summaries import Z_95

MAX_SE = 30  # logits; a direction with a larger standard error counts as unidentified
MAX_REMAINING_STEP = 0.05  # in any slope or intercept
MIN_PRECISION = 1e-9
PRECISION_NOISE = 1e-4  # a smaller negative eigenvalue is a flat direction, such as a closed gap

type ValueFunction = Callable[[np.ndarray], Values]


def compute_covariance(
    compute_values: ValueFunction,
    point: np.ndarray,
    expansion: Quadratic,
    log_lik: float,
    is_active: np.ndarray | None = None,
) -> np.ndarray:
    """Return the inverse information, carried to the reported values by the delta method.

    Args:
        compute_values: Maps (draw, coordinate) to values by name, starting with `a` and `d`.
            Names that end in two underscores are excluded.
        point: The mode.
        expansion: The log posterior about `point`.
        log_lik: The log-likelihood at `point`, for an error to carry.
        is_active: A mask of the coordinates that are held at a bound.

    Raises:
        EstimationError: If the slopes and intercepts are unidentified, or not at their maximum.
    """
    steps = 1e-6 * np.eye(len(point))
    values = compute_values(point + np.vstack([steps, -steps]))
    reported = np.hstack(list(select_parameters(values).values()))
    jacobian = (reported[: len(point)] - reported[len(point) :]).T / 2e-6

    is_free = np.ones(len(point), bool) if is_active is None else ~is_active
    precisions, axes = np.linalg.eigh(expansion.information[np.ix_(is_free, is_free)])
    signs = np.where(precisions < -PRECISION_NOISE, -1, 1)
    inverse = axes / (signs * np.maximum(np.abs(precisions), MIN_PRECISION)) @ axes.T
    sensitivity = jacobian[:, is_free] @ inverse  # of the values, to the gradient
    covariance = sensitivity @ jacobian[:, is_free].T

    checked = slice(values["a"].shape[1] + values["d"].shape[1])
    variances = np.linalg.eigvalsh(covariance[checked, checked])
    if variances[0] < -1e-9 or variances[-1] > MAX_SE**2:
        raise EstimationError(
            "The data do not identify every slope and intercept: their covariance is not positive "
            f"definite, or has an SE above {MAX_SE},",
            log_lik,
        )
    remaining_step = np.abs(sensitivity[checked] @ expansion.gradient[is_free]).max()
    if remaining_step > MAX_REMAINING_STEP:
        raise EstimationError(
            f"Optimization did not converge: the remaining Newton step is {remaining_step:.2g}, "
            f"above the tolerance of {MAX_REMAINING_STEP}",
            log_lik,
        )
    if is_free.all():
        return covariance
    cross = expansion.information[np.ix_(is_free, ~is_free)]
    directions = jacobian[:, ~is_free] - sensitivity @ cross  # with the free coordinates refitted
    curvature = expansion.information[np.ix_(~is_free, ~is_free)] - cross.T @ inverse @ cross
    precision = _compute_boundary_precision(expansion.gradient[~is_free], curvature)
    return covariance + directions @ np.linalg.solve(precision, directions.T)


def _compute_boundary_precision(gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Return a precision for coordinates at a bound, from their profile log-likelihood.

    That falls linearly as well as quadratically. With either term alone, a 95% normal interval of
    this precision ends where the profile has fallen by Z_95^2 / 2, as a likelihood-ratio interval
    does. A unit precision, which spans the coordinate's whole range, keeps it finite.
    """
    values, axes = np.linalg.eigh(curvature)
    return (axes * values.clip(0)) @ axes.T + np.diag(1 + (2 * gradient / Z_95) ** 2)
