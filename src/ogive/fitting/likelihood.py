"""The marginal log-likelihood with its gradient and information, for any one-trait model.

By Louis' identity, the observed information is the information if abilities were known, minus the
posterior covariance of each person's score: the missing information.

The item parameters are those of item_derivatives.py, in the order of `Layout.coordinate_mask`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.fitting.finite_differences import STEP, build_stencil
from ogive.fitting.item_derivatives import differentiate_items, is_exponential_family
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, compute_joint_density
from ogive.fitting.score_covariance import (
    ExactCovariance,
    ExponentialFamilyCovariance,
    QuadraticCovariance,
    ScoreCovariance,
)
from ogive.models.items import Items
from ogive.models.model import Model

BATCH_SIZE = 512  # patterns, whose working arrays stay in the CPU's cache


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A second-order expansion of a log density."""

    gradient: np.ndarray
    information: np.ndarray  # the negative Hessian
    value: float = 0.0

    def __add__(self, other: Quadratic) -> Quadratic:
        return Quadratic(
            self.gradient + other.gradient,
            self.information + other.information,
            self.value + other.value,
        )

    @classmethod
    def from_residuals(cls, residuals: np.ndarray, jacobian: np.ndarray) -> Quadratic:
        """Expand -sum(residuals ** 2) / 2 by Gauss-Newton. `jacobian` is (residual, coordinate)."""
        return cls(-residuals @ jacobian, jacobian.T @ jacobian, -float(residuals @ residuals) / 2)


def has_closed_form_information(model: Model, patterns: Patterns) -> bool:
    """Return True if the exact information is also the cheapest."""
    return patterns.is_complete and is_exponential_family(model, patterns.n_categories)


def expand_log_likelihood(
    items: Items, patterns: Patterns, grid: Grid, mask: np.ndarray, exact: bool = True
) -> Quadratic:
    """Expand the log-likelihood about one draw of `items`, in the item parameters.

    Args:
        items: One draw.
        patterns: The responses.
        grid: The quadrature rule for a standard normal ability.
        mask: (parameter, item): which parameters exist.
        exact: If False, the information may be slightly too large, at a fraction of the cost. The
            value and the gradient are exact either way.
    """
    grid = grid.adapt_to(patterns.mixture)
    derivatives = differentiate_items(items, grid.nodes)
    parameter, item = np.nonzero(mask)
    scores = derivatives.scores[item, parameter]
    covariance: ScoreCovariance
    if has_closed_form_information(items.model, patterns):
        covariance = ExponentialFamilyCovariance(scores, grid.nodes, items.threshold_mask.sum())
    else:
        covariance = (ExactCovariance if exact else QuadraticCovariance)(scores, grid.nodes, item)
    log_lik, counts = 0.0, np.zeros(derivatives.log_p.shape)
    information = np.zeros((len(item), len(item)))
    for start in range(0, len(patterns.counts), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        weights = patterns.counts[rows]
        indicators = patterns.indicators[rows].reshape(len(weights), -1).astype(float)
        (mass,), (peak,) = compute_joint_density(
            derivatives.log_p[None], indicators.T, grid, patterns.get_group_indices(rows)
        )
        total = mass.sum(axis=0)
        log_lik += float((peak + np.log(total)) @ weights)
        mass *= weights / total  # (node, pattern), in people
        counts += (mass @ indicators).reshape(counts.shape)
        information -= covariance.sum_over_people(patterns.codes[rows], mass, weights)

    counts = np.ascontiguousarray(counts.T)
    gradient = np.einsum("ijcq,icq->ji", derivatives.scores, counts)[mask]
    row, column = np.nonzero(item[:, None] == item)
    if covariance.omits_item_moments:
        blocks = derivatives.compute_curvature(counts)
    else:
        blocks = derivatives.compute_information(counts)
    information[row, column] += blocks[item[row], parameter[row], parameter[column]]
    return Quadratic(gradient, information, log_lik)


def stack_parameters(items: Items) -> np.ndarray:
    """Return the intercepts, slope and extras as (draw, parameter, item)."""
    return np.concatenate([items.d, items.a[:, None], items.extra], axis=1)


class CoordinateChange:
    """The chain rule from item parameters to coordinates that each item's parameters depend on.

    Attributes:
        items: The items at the given coordinates.
    """

    def __init__(self, build_items: Callable[[np.ndarray], Items], local: np.ndarray) -> None:
        """`build_items` maps (draw, coordinate, item) to items; `local` is one such draw."""
        stencil = build_stencil(len(local))
        shifted_items = build_items(local + STEP * stencil.offsets[:, :, None])
        self.items = shifted_items[:1]
        first, second = stencil.differentiate(stack_parameters(shifted_items))
        self._first, self._second = first / STEP, second / STEP**2

    def apply(
        self, quadratic: Quadratic, mask: np.ndarray, indices: np.ndarray, size: int
    ) -> Quadratic:
        """Convert `quadratic` to a vector of `size` coordinates.

        Args:
            quadratic: In the item parameters. Any that follow those are passed on unchanged, as
                the last coordinates.
            mask: (parameter, item): which item parameters exist.
            indices: (coordinate, item): each local coordinate's index in the vector, or `size` if
                it is constant. Items share a coordinate by having the same index.
            size: The length of the vector.
        """
        parameter, item = np.nonzero(mask)
        passed_count = len(quadratic.gradient) - len(item)
        jacobian = np.zeros((len(quadratic.gradient), size + 1))
        jacobian[np.arange(len(item)), indices[:, item]] = self._first[:, parameter, item]
        jacobian[len(item) :, size - passed_count : size] = np.eye(passed_count)
        gradient = np.zeros(mask.shape)
        gradient[mask] = quadratic.gradient[: len(item)]
        information = jacobian.T @ quadratic.information @ jacobian
        curvature = np.einsum("jkli,li->jki", self._second, gradient)
        np.subtract.at(information, (indices[:, None], indices), curvature)
        return Quadratic(
            (quadratic.gradient @ jacobian)[:size], information[:size, :size], quadratic.value
        )
