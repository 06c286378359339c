"""A normal approximation to the posterior of the latent standard normals of extra parameters.

The likelihood is nearly normal in the extras themselves, but their transforms are flat on one side
and steep on the other, so the curvature at a mode is unrepresentative. This module averages the
curvature over draws from the approximation, as variational inference does.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.fitting.layout import Layout
from ogive.fitting.likelihood import Quadratic
from ogive.models.parameters import compute_exponential_quantile
from ogive.seeds import create_rng

ANTITHETIC_PAIR_COUNT = 100
DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class LatentApproximation:
    """A multivariate normal with one block of coordinates per extra parameter.

    A block holds the test effect, the normal score of the item SD, and then the item effects.
    """

    layout: Layout
    mean: np.ndarray  # (coordinate,)
    precision: np.ndarray  # (coordinate, coordinate)

    @classmethod
    def from_prior(cls, layout: Layout) -> LatentApproximation:
        dimension = len(layout.model.extra) * (layout.n_items + 2)
        return cls(layout, np.zeros(dimension), np.eye(dimension))

    @property
    def block_size(self) -> int:
        return self.layout.n_items + 2

    @cached_property
    def factor(self) -> np.ndarray:
        """A square root of the covariance."""
        return np.linalg.inv(np.linalg.cholesky(self.precision)).T

    def sample_antithetic(self) -> np.ndarray:
        """Return antithetic draws as (draw, coordinate), from the same seed at every call."""
        noise = create_rng("latent").standard_normal((ANTITHETIC_PAIR_COUNT, len(self.mean)))
        offsets = noise @ self.factor.T
        return self.mean + np.vstack([offsets, -offsets])

    def compute_extras(self, draws: np.ndarray, has_centred_scores: bool = False) -> np.ndarray:
        """Transform `draws` from (draw, coordinate) to extras, as (draw, extra x item).

        If `has_centred_scores` is True, `draws` are in the coordinates of `stan_approximation`.
        """
        parameters = self.layout.model.extra
        blocks = draws.reshape(len(draws), len(parameters), self.block_size)
        values = [np.empty((len(draws), 0))]
        for index, parameter in enumerate(parameters):
            is_centred = has_centred_scores and self.centred_mask[index]
            block = blocks[:, index]
            scores = np.sinh(block[:, 2:]) if is_centred else parameter.compute_score(block)
            values.append(parameter.transform_score(scores) * self.layout.extra_mask[index])
        return np.hstack(values)

    def convert_stan_draws(self, stan_draws: np.ndarray) -> np.ndarray:
        """Return the extras at Stan's standardised parameters, as (draw, extra x item)."""
        approximation = self.stan_approximation
        draws = approximation.mean + stan_draws @ approximation.factor.T
        return self.compute_extras(draws, has_centred_scores=True)

    @cached_property
    def centred_mask(self) -> np.ndarray:
        """An (extra,) mask of the pooled extras whose item SD credibly exceeds its prior mean."""
        lower_bounds = self.mean - 2 * np.linalg.norm(self.factor, axis=1)
        exceeds_prior_mean = compute_exponential_quantile(lower_bounds[1 :: self.block_size]) > 1
        is_pooled = np.array([parameter.pooled for parameter in self.layout.model.extra], bool)
        return exceeds_prior_mean & is_pooled

    @cached_property
    def stan_approximation(self) -> LatentApproximation:
        """The approximation with asinh(score) as the item effect of every centred extra.

        The data identify such scores, so the non-centred effects would depend nonlinearly on the
        item SD. asinh compresses the tails, where the transform is flat, so that one step size
        suits both the tails and the centre.
        """
        if not self.centred_mask.any():
            return self
        # Orthogonal antithetic draws have the exact mean and covariance at any sample size.
        dimension = len(self.mean)
        noise = create_rng("latent").standard_normal((2 * dimension, dimension))
        orthogonal_noise = np.linalg.qr(noise).Q * np.sqrt(2 * dimension)
        draws = self.mean + np.vstack([orthogonal_noise, -orthogonal_noise]) @ self.factor.T
        parameters = self.layout.model.extra
        blocks = np.split(draws, len(parameters), axis=1)  # views of `draws`
        for parameter, block, is_centred in zip(parameters, blocks, self.centred_mask, strict=True):
            if is_centred:
                block[:, 2:] = np.arcsinh(parameter.compute_score(block))
        precision = np.linalg.inv(np.cov(draws.T, ddof=0))
        return replace(self, mean=draws.mean(axis=0), precision=precision)

    def apply_newton_step(
        self, likelihood: Quadratic, expansion_point: np.ndarray
    ) -> LatentApproximation:
        """Take half a Newton step, given `likelihood`, an expansion in the extras."""
        draws, n_items = self.sample_antithetic(), self.layout.n_items
        extras = self.compute_extras(draws)
        # The roles are 0 for the test effect and 1 for the item SD, which affect all items, and 2
        # for an item effect, which affects one. `derivatives` has a column per nonzero derivative.
        roles = np.tile(np.minimum(np.arange(self.block_size), 2), len(self.layout.model.extra))
        differences = [
            self.compute_extras(draws + DIFFERENCE_STEP * (roles == role)) - extras
            for role in range(3)
        ]
        by_role = [difference.reshape(len(draws), -1, n_items) for difference in differences]
        derivatives = np.stack(by_role, axis=2).reshape(len(draws), -1) / DIFFERENCE_STEP
        # The element of `extras` for every column, and the first column of every coordinate.
        elements = np.repeat(np.arange(extras.shape[1]).reshape(-1, n_items), 3, axis=0).ravel()
        starts = np.cumsum(np.append(0, np.where(roles < 2, n_items, 1)))[:-1]

        extras_gradients = likelihood.gradient - (extras - expansion_point) @ likelihood.information
        column_gradient = (derivatives * extras_gradients[:, elements]).mean(axis=0)
        gradient = np.add.reduceat(column_gradient, starts) - self.mean
        information = likelihood.information[elements][:, elements]
        information = information * (derivatives.T @ derivatives) / len(draws)
        information = np.add.reduceat(np.add.reduceat(information, starts), starts, axis=1)
        precision = (self.precision + np.eye(len(starts)) + information) / 2
        step = np.linalg.solve(precision, gradient) / 2
        mean = self.mean + step / max(1, 2 * np.abs(step).max())
        return replace(self, mean=mean, precision=precision)
