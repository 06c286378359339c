"""The quadratic expansion of the log posterior, without the priors on slopes and extras.

A `point` holds the layout's coordinates, with log |a| for the slope, and then mu_b and log s_b.
"""

import numpy as np

from ogive.fitting.layout import Layout
from ogive.fitting.likelihood import CoordinateChange, Quadratic, expand_log_likelihood
from ogive.fitting.quadrature import Grid
from ogive.models.priors import Priors

DIFFERENCE_STEP = 1e-3
MU_B, LOG_S_B = -2, -1  # indices into a point


def expand_likelihood(layout: Layout, point: np.ndarray) -> Quadratic:
    """Expand the log-likelihood about `point`, on a coarse grid."""
    local, mask, size = layout.to_local(point[:MU_B]), layout.coordinate_mask, len(point) - 2
    steepness = np.exp(local[layout.slope_row]) * (layout.patterns.n_categories - 1) ** 0.25
    grid = Grid.from_size(int(min(10 + 2.5 * np.linalg.norm(steepness), 150)))
    change = CoordinateChange(layout.build_items, local)
    quadratic = expand_log_likelihood(change.items, layout.patterns, grid, mask)
    indices = np.where(mask, mask.cumsum().reshape(mask.shape) - 1, size)
    quadratic = change.apply(quadratic, mask, indices, size)
    return Quadratic(np.pad(quadratic.gradient, (0, 2)), np.pad(quadratic.information, (0, 2)))


def expand_gap_prior(layout: Layout, point: np.ndarray) -> Quadratic:
    """Expand the prior of the gaps, which is `exchangeable_log_prior` in stan/priors.stan."""
    gaps = np.eye(len(point))[layout.n_items : layout.n_thresholds]
    mean = gaps.sum(axis=0) / max(len(gaps), 1)
    jacobian = np.vstack([gaps - mean, mean]) / (1 if layout.model.family.ordered else 2)
    return Quadratic.from_residuals(jacobian @ point, jacobian)


def expand_location_prior(
    layout: Layout, point: np.ndarray, priors: Priors, probit_variance: np.ndarray
) -> Quadratic:
    """Expand b ~ N(mu_b, s_b) and its hyperpriors.

    `probit_variance` is the posterior variance of every item's probit, as (item,).
    """
    n_items, local = layout.n_items, layout.to_local(point[:MU_B])
    offsets = DIFFERENCE_STEP * np.eye(len(local))[:, :, None]
    b = layout.build_items(np.concatenate([local[None], local + offsets])).compute_locations()
    s_b = np.exp(point[LOG_S_B])
    coordinate, item = np.nonzero(layout.coordinate_mask)

    residuals, jacobian = (b[0] - point[MU_B]) / s_b, np.zeros((n_items, len(point)))
    jacobian[item, np.arange(len(item))] = (b[1:] - b[0])[coordinate, item] / DIFFERENCE_STEP / s_b
    jacobian[:, MU_B], jacobian[:, LOG_S_B] = -1 / s_b, -residuals
    prior_means, prior_sds = np.transpose([priors.mu_b, priors.s_b])
    hyperprior = Quadratic.from_residuals(
        (point[MU_B:] - prior_means) / prior_sds,
        np.eye(2, len(point), len(point) - 2) / prior_sds[:, None],
    )
    # The fraction of an item's prior variance that the data remove, from 0 to 1.
    contraction = 1 - np.minimum(probit_variance * jacobian[:, :n_items].diagonal() ** 2, 1)
    normalizer = _expand_normalizer(layout, point, contraction, residuals)
    return Quadratic.from_residuals(residuals, jacobian) + hyperprior + normalizer


def _expand_normalizer(
    layout: Layout, point: np.ndarray, contraction: np.ndarray, residuals: np.ndarray
) -> Quadratic:
    """Expand the normalizing constant: minus the log of each probit's prior SD, s_b |a| / total SD.

    With its probit integrated out, an item has the weight `contraction`. That prevents s_b from
    collapsing to 0, as it would at the joint mode.
    """
    log_sd_gradient = np.zeros(len(point))
    log_sd_gradient[layout.slope_slice] = contraction * (1 - _compute_communality(layout, point))
    log_sd_gradient[LOG_S_B] = contraction.sum()
    # Gauss-Newton understates the curvature in s_b while the residuals are smaller than expected.
    deficit = max(2 * contraction @ contraction - residuals @ residuals, 0)
    curvature = deficit / max(contraction.sum(), 1e-9) ** 2
    return Quadratic(-log_sd_gradient, curvature * np.outer(log_sd_gradient, log_sd_gradient))


def expand_volume_correction(layout: Layout, point: np.ndarray) -> Quadratic:
    """Expand the term that removes the mode's bias towards steep slopes.

    Steeper slopes narrow every probit's posterior, which raises the peak density but not the mass.
    The bias grows with the items and shrinks with the persons, so on a long test with few persons
    the uncorrected mode diverges.
    """
    gradient = np.zeros(len(point))
    gradient[layout.slope_slice] = -_compute_communality(layout, point)
    return Quadratic(gradient, np.zeros((len(point), len(point))))


def _compute_communality(layout: Layout, point: np.ndarray) -> np.ndarray:
    """Return the fraction of each item's latent response variance that is due to theta."""
    a = np.exp(point[layout.slope_slice])
    return (a / layout.compute_total_sd(a)) ** 2
