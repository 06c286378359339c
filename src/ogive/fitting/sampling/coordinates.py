"""A normal approximation to a hierarchical posterior, which defines the sampler's coordinates.

Stan samples the exact posterior, so a poor approximation reduces speed but not accuracy. The map
from standard normals also converts Stan's draws, so it must equal the map in stan/items.stan.
It has three steps, each conditional on the earlier steps:

1. The extra parameters, if any, from their latent standard normals (latent.py).
2. The deviations of log |a| from its mean. Their mean and SD depend on s_a as they would under a
   normal likelihood, which removes the hierarchical funnel.
3. v = (probits, gaps, the mean of log |a|, mu_b, log s_b), which is linear in the other two.
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive.fitting import expansion
from ogive.fitting.draws import Values
from ogive.fitting.expansion import LOG_S_B, MU_B
from ogive.fitting.layout import Layout
from ogive.fitting.likelihood import Quadratic
from ogive.fitting.sampling.latent import LatentApproximation
from ogive.models.items import Items
from ogive.models.parameters import compute_exponential_quantile
from ogive.models.priors import Priors

LONG_TEST_ITEMS_PER_PERSON = 0.3  # above this ratio, the joint mode is outside the posterior's bulk
MEAN_LOG_A = -3  # the index in v
# The fields of `Coordinates` that are passed to Stan unchanged.
STAN_FIELDS = ("coupling", "shear", "basis", "precision", "precision_weighted_mean")
NO_HIERARCHY_DATA = {"n_rotated": 0, "s_a_score_moments": [0, 1]} | {
    name: [] for name in STAN_FIELDS
}
S_A_SCORE_GRID = np.linspace(-5, 8, 261)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map from standard normals to parameters, with the variable names of stan/items.stan.

    `rotated_deviations` are the deviations of log |a| in the coordinates of `basis`, and
    v = centre + factor @ x + coupling @ rotated_deviations + shear @ extras.
    """

    latent: LatentApproximation
    priors: Priors
    centre: np.ndarray
    factor: np.ndarray
    coupling: np.ndarray
    shear: np.ndarray  # the rows after those of v shift `precision_weighted_mean`
    basis: np.ndarray  # (item, direction): orthonormal, times `compute_slope_scales()` by row
    precision: np.ndarray  # (direction,): the likelihood's precision of `rotated_deviations`
    precision_weighted_mean: np.ndarray  # (direction,): `precision` times the likelihood's mean
    s_a_score_moments: np.ndarray  # the posterior mean and SD of the prior normal score of s_a

    @property
    def n_rotated(self) -> int:
        """The number of rotated deviations: one per item, or 0 for a common slope."""
        return len(self.precision)

    @property
    def dimension(self) -> int:
        """The number of Stan parameters, including the score of s_a if the slopes are free."""
        s_a_count = 1 if self.n_rotated else 0
        return len(self.centre) + len(self.latent.mean) + self.n_rotated + s_a_count

    def _transform(
        self, x: np.ndarray, z: np.ndarray, r: np.ndarray, extras: np.ndarray
    ) -> tuple[np.ndarray, Values]:
        """Return the points of expansion.py and the hyperparameters, all as (draw, element)."""
        v_shift, mean_shift = np.split(extras @ self.shear.T, [len(self.centre)], axis=1)
        score_mean, score_sd = self.s_a_score_moments
        s_a = _compute_s_a(score_mean + score_sd * r, self.priors)
        variance = _compute_deviation_variance(self.precision, s_a)
        mean = variance * (self.precision_weighted_mean + mean_shift)
        rotated_deviations = mean + np.sqrt(variance) * z
        v = self.centre + x @ self.factor.T + rotated_deviations @ self.coupling.T + v_shift
        deviations = rotated_deviations @ self.basis.T
        mu_a = v[:, [MEAN_LOG_A]] - deviations.mean(axis=1, keepdims=True)
        points = np.hstack([v[:, :MEAN_LOG_A], mu_a + deviations, extras, v[:, MU_B:]])
        hyperparameters = {"mu_a": mu_a, "mu_b": v[:, [MU_B]], "s_b": np.exp(v[:, [LOG_S_B]])}
        return points, hyperparameters | ({"s_a": s_a} if self.n_rotated else {})

    def _build_items(self, points: np.ndarray) -> Items:
        layout = self.latent.layout
        return layout.build_items(layout.to_local(points[:, :MU_B]))

    def convert_stan_draws(self, stan_draws: np.ndarray) -> tuple[Items, Values]:
        """Return the items and hyperparameters at Stan's parameters, as (draw, parameter)."""
        boundaries = np.cumsum([len(self.centre), len(self.latent.mean), self.n_rotated])
        x, latent_x, z, r = np.split(stan_draws, boundaries, axis=1)
        points, hyperparameters = self._transform(x, z, r, self.latent.convert_stan_draws(latent_x))
        return self._build_items(points), hyperparameters

    def compute_central_point(self, extras: np.ndarray) -> np.ndarray:
        """Return the point at which x, z and r are 0, for `extras` as (extra x item,)."""
        x, z, r = np.zeros((1, len(self.centre))), np.zeros((1, self.n_rotated)), np.zeros((1, 1))
        points, _ = self._transform(x, z, r, extras[None])
        return points[0]

    def compute_slope_scales(self) -> np.ndarray:
        """Return the EM estimate of every item's scale under a Student's t prior, as (item,).

        Student's t is a normal whose SD is s_a times an item-specific scale. Without these scales,
        an item with a slope near 0 would lie ten SDs from its approximate mean.
        """
        df = self.latent.layout.model.slope_df
        if not df:
            return np.ones(len(self.basis))
        s_a = _compute_s_a(self.s_a_score_moments[0], self.priors)
        variance = _compute_deviation_variance(self.precision, s_a)
        mean = self.basis @ (variance * self.precision_weighted_mean)
        second_moment = mean**2 + self.basis**2 @ variance
        return np.sqrt((df - 2 + second_moment / s_a**2) / (df + 1))

    def sample_items(
        self, draw_count: int, rng: np.random.Generator, slope_sd_scale: float = 1
    ) -> Items:
        """Draw from the approximation, with the SD of log |a| multiplied by `slope_sd_scale`."""
        x = rng.standard_normal((draw_count, len(self.centre)))
        z = rng.standard_normal((draw_count, self.n_rotated))
        r = rng.standard_normal((draw_count, 1))
        extras = self.latent.compute_extras(self.latent.sample_antithetic()[:draw_count])
        points, _ = self._transform(x, slope_sd_scale * z, r, extras)
        return self._build_items(points)

    def to_stan_data(self) -> dict[str, object]:
        """Return the variables of stan/items.stan that define the sampler's coordinates."""
        latent = self.latent.stan_approximation
        n_core, n_latent = len(self.centre), len(latent.mean)
        factor = np.pad(self.factor, (0, n_latent))
        factor[n_core:, n_core:] = latent.factor
        return {name: getattr(self, name) for name in STAN_FIELDS} | {
            "n_free": n_core + n_latent,
            "n_rotated": self.n_rotated,
            "sampling": 1,
            "centre": np.append(self.centre, latent.mean),
            "factor": factor,
            "s_a_score_moments": self.s_a_score_moments,
            "centred": self.latent.centred_mask,
        }


def approximate_posterior(layout: Layout, priors: Priors) -> Coordinates:
    """Run Newton's method until the step is small relative to the posterior SD."""
    n_items, latent = layout.n_items, LatentApproximation.from_prior(layout)
    n_core = layout.n_thresholds + n_items
    extras = latent.compute_extras(latent.sample_antithetic())
    point = _compute_initial_point(layout, extras.mean(axis=0))
    probit_variance, slope_scales = np.zeros(n_items), np.ones(n_items)
    for iteration in range(30):
        quadratic = expansion.expand_likelihood(layout, point)
        quadratic += expansion.expand_gap_prior(layout, point)
        quadratic += expansion.expand_location_prior(layout, point, priors, probit_variance)
        if n_items > LONG_TEST_ITEMS_PER_PERSON * layout.patterns.counts.sum():
            quadratic += expansion.expand_volume_correction(layout, point)
        coordinates = _build_coordinates(quadratic, point, latent, priors, slope_scales)
        latent, slope_scales = coordinates.latent, coordinates.compute_slope_scales()
        probit_variance = (coordinates.factor[:n_items] ** 2).sum(axis=1)
        extras = latent.compute_extras(latent.sample_antithetic())
        step = coordinates.compute_central_point(extras.mean(axis=0)) - point
        if iteration and abs(step @ quadratic.information @ step) < 0.5:
            break
        # Damp long steps, and damp all steps in later iterations to stop oscillation.
        point += step / max(1, np.abs(step[:n_core]).max() / 0.5, abs(step[LOG_S_B]), iteration / 5)
    return coordinates


def _compute_initial_point(layout: Layout, extras: np.ndarray) -> np.ndarray:
    thresholds = layout.compute_initial_values()
    probits, log_a = thresholds[0], np.zeros(layout.n_items)
    mu_b, log_s_b = -1.5 * (probits * layout.direction).mean(), np.log(1.5 * probits.std() + 0.3)
    return np.concatenate([thresholds[layout.threshold_mask], log_a, extras, [mu_b, log_s_b]])


def _build_coordinates(
    quadratic: Quadratic,
    point: np.ndarray,
    latent: LatentApproximation,
    priors: Priors,
    slope_scales: np.ndarray,
) -> Coordinates:
    """Convert the expansion at `point` to coordinates, adding the priors of slopes and extras."""
    layout = latent.layout
    v_jacobian, deviation_jacobian, extras_jacobian = _build_jacobians(layout, len(point))
    outer_jacobian = np.hstack([deviation_jacobian, extras_jacobian])  # "outer" is all but v
    n = deviation_jacobian.shape[1]
    v, extras = point @ v_jacobian / v_jacobian.sum(axis=0), point @ extras_jacobian

    gradient = quadratic.gradient @ v_jacobian
    information = v_jacobian.T @ quadratic.information @ v_jacobian
    gradient[MEAN_LOG_A] -= (v[MEAN_LOG_A] - priors.mu_a[0]) / priors.mu_a[1] ** 2
    information[MEAN_LOG_A, MEAN_LOG_A] += 1 / priors.mu_a[1] ** 2
    eigenvalues, eigenvectors = np.linalg.eigh(information)  # some are negative far from the mode
    factor = eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), 0.1))

    # With v integrated out, the outer variables have a normal likelihood.
    cross_information = v_jacobian.T @ quadratic.information @ outer_jacobian
    regression = -factor @ (factor.T @ cross_information)  # of v on the outer variables
    outer_gradient = quadratic.gradient @ outer_jacobian + gradient @ regression
    outer_information = (
        outer_jacobian.T @ quadratic.information @ outer_jacobian + cross_information.T @ regression
    )

    # Diagonalise the block of the n deviations.
    scales = slope_scales[:n]
    precision, axes = np.linalg.eigh(outer_information[:n, :n] * np.outer(scales, scales))
    basis = scales[:, None] * axes
    rotated_deviations = point @ deviation_jacobian / scales @ axes
    rotated_gradient = outer_gradient[:n] @ basis
    precision = np.maximum(precision, np.abs(rotated_gradient) / 2)  # a trust region of radius 2
    precision_weighted_mean = rotated_gradient + precision * rotated_deviations
    s_a_score_moments = _compute_s_a_score_moments(precision, precision_weighted_mean, priors)

    coupling, v_shear = regression[:, :n] @ basis, regression[:, n:]
    mean_shear = -basis.T @ outer_information[:n, n:]
    coordinates = Coordinates(
        latent,
        priors,
        centre=v + factor @ (gradient @ factor) - coupling @ rotated_deviations - v_shear @ extras,
        factor=factor,
        coupling=coupling,
        shear=np.vstack([v_shear, mean_shear]),
        basis=basis if n else np.zeros((layout.n_items, 0)),
        precision=precision,
        precision_weighted_mean=precision_weighted_mean - mean_shear @ extras,
        s_a_score_moments=s_a_score_moments,
    )
    if not len(extras):
        return coordinates

    # Integrating out the deviations too, at a typical s_a, leaves the likelihood of the extras.
    variance = _compute_deviation_variance(precision, _compute_s_a(s_a_score_moments[0], priors))
    extras_information = outer_information[n:, n:] - (mean_shear.T * variance) @ mean_shear
    eigenvalues, eigenvectors = np.linalg.eigh(extras_information)
    extras_likelihood = Quadratic(
        outer_gradient[n:] + (variance * precision_weighted_mean - rotated_deviations) @ mean_shear,
        (eigenvectors * np.abs(eigenvalues)) @ eigenvectors.T,
    )
    for _ in range(4):
        latent = latent.apply_newton_step(extras_likelihood, extras)
    return replace(coordinates, latent=latent)


def _build_jacobians(layout: Layout, dimension: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the derivatives of a point with respect to v, the deviations and the extras."""
    boundaries = [layout.slope_slice.start, layout.slope_slice.stop, MU_B]
    thresholds, log_a, extras, hyperparameters = np.split(np.eye(dimension), boundaries, axis=1)
    deviations = log_a - log_a.mean(axis=1, keepdims=True)
    v = np.column_stack([thresholds, log_a.sum(axis=1), hyperparameters])
    return v, deviations if layout.model.free_slopes else deviations[:, :0], extras


def _compute_s_a(score: np.ndarray, priors: Priors) -> np.ndarray:
    """Return the quantile of the exponential prior of s_a at a standard normal `score`."""
    return compute_exponential_quantile(score) / priors.s_a


def _compute_deviation_variance(precision: np.ndarray, s_a: np.ndarray) -> np.ndarray:
    """Return the posterior variance of the rotated deviations, conditional on `s_a`."""
    return 1 / (precision + s_a**-2)


def _compute_s_a_score_moments(
    precision: np.ndarray, precision_weighted_mean: np.ndarray, priors: Priors
) -> np.ndarray:
    """Return the posterior mean and SD of the normal score of s_a, by quadrature."""
    scores = S_A_SCORE_GRID
    prior_variance = _compute_s_a(scores, priors)[:, None] ** 2
    total_precision = precision + 1 / prior_variance
    terms = precision_weighted_mean**2 / total_precision - np.log(total_precision * prior_variance)
    log_density = (terms.sum(axis=1) - scores**2) / 2
    density = np.exp(log_density - log_density.max())
    mean = np.average(scores, weights=density)
    sd = np.sqrt(np.average((scores - mean) ** 2, weights=density))
    return np.array([mean, max(sd, scores[1] - scores[0])])
