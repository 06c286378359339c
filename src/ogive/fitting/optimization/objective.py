"""The log posterior of one or more groups, with its derivatives in the optimizer's coordinates.

A group with theta = mean + sd z answers the item (a, d) as a standard normal group answers
(a sd, d + a mean). So each group needs only the likelihood of one standard normal population.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.fitting.likelihood import (
    CoordinateChange,
    Quadratic,
    expand_log_likelihood,
    stack_parameters,
)
from ogive.fitting.optimization.log_priors import (
    NormalPrior,
    build_coordinate_prior,
    build_intercept_prior,
)
from ogive.fitting.optimization.parameterization import Parameterization
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, compute_log_marginal
from ogive.models.items import Items


@dataclass(frozen=True, eq=False)
class Expansion(Quadratic):
    """The log posterior about a point, with each group's log-likelihood that went into it."""

    group_terms: Sequence[Quadratic] = ()  # in each group's standardised item parameters

    @property
    def log_lik(self) -> float:
        return sum(term.value for term in self.group_terms)


@dataclass(frozen=True, eq=False)
class Objective:
    """The function that mml and map maximise: with no priors, the log-likelihood."""

    parameterization: Parameterization
    group_patterns: Sequence[Patterns]  # each group's responses to all the items

    @cached_property
    def focal_mask(self) -> np.ndarray:
        """(group, item): True if the group answered the item, and so did an earlier group."""
        is_answered = np.array([patterns.totals.any(axis=0) for patterns in self.group_patterns])
        return is_answered & (is_answered.cumsum(axis=0) > 1)

    def free_items(self, item_indices: Sequence[int]) -> Objective:
        """Return the objective in which these items too differ between the groups."""
        cells = [
            (int(group), item)
            for item in item_indices
            for group in np.flatnonzero(self.focal_mask[:, item])
        ]
        freed_cells = tuple(dict.fromkeys([*self.parameterization.freed_cells, *cells]))
        parameterization = replace(self.parameterization, freed_cells=freed_cells)
        return Objective(parameterization, self.group_patterns)

    def expand(self, point: np.ndarray, grid: Grid, exact: bool = True) -> Expansion:
        """Expand the log posterior about `point`. `exact` is that of `expand_log_likelihood`."""
        change, mask = self._build_change(point), self.parameterization.item_layout.coordinate_mask
        group_items = self._standardize(change.items, point)
        terms = [
            expand_log_likelihood(items, patterns, grid, mask, exact)
            for items, patterns in zip(group_items, self.group_patterns, strict=True)
        ]
        return self._combine(point, change, terms)

    def expand_from_terms(self, point: np.ndarray, group_terms: Sequence[Quadratic]) -> Expansion:
        """Expand about `point` with no pass over the responses, as a score test needs.

        `group_terms` come from an expansion at which every group had the same curves as here.
        """
        return self._combine(point, self._build_change(point), group_terms)

    def build_group_items(self, points: np.ndarray) -> list[Items]:
        """Return each group's items, on the scale on which its ability is standard normal.

        `points` is one point, or (draw, size).
        """
        local = self.parameterization.get_local(np.atleast_2d(points))
        return self._standardize(self.parameterization.build_items(local), points)

    def compute_log_lik(self, point: np.ndarray, grid: Grid) -> float:
        return sum(
            float(compute_log_marginal(items, patterns, grid)[0] @ patterns.counts)
            for items, patterns in zip(
                self.build_group_items(point), self.group_patterns, strict=True
            )
        )

    @cached_property
    def _priors(self) -> tuple[NormalPrior, NormalPrior]:
        parameterization = self.parameterization
        return build_intercept_prior(parameterization), build_coordinate_prior(parameterization)

    def _build_change(self, point: np.ndarray) -> CoordinateChange:
        parameterization = self.parameterization
        return CoordinateChange(parameterization.build_items, parameterization.get_local(point))

    def _standardize(self, items: Items, points: np.ndarray) -> list[Items]:
        if self.parameterization.group_count == 1:
            return [items]
        later_values = self.parameterization.get_group_values(np.atleast_2d(points))
        first_values = np.zeros((2, len(items), 1))
        group_values = [first_values, *later_values.transpose(1, 2, 0)[..., None]]
        return [
            Items(
                items.model,
                items.n_categories[columns],
                items.a[:, columns] * np.exp(log_sd),
                items.d[..., columns] + (items.a[:, columns] * mean)[:, None],
                items.extra[..., columns],
            )
            for columns, (mean, log_sd) in zip(
                self.parameterization.group_columns, group_values, strict=True
            )
        ]

    def _combine(
        self, point: np.ndarray, change: CoordinateChange, terms: Sequence[Quadratic]
    ) -> Expansion:
        parameterization, mask = self.parameterization, self.parameterization.layout.coordinate_mask
        total = terms[0] if len(terms) == 1 else self._sum_groups(point, change.items, terms)
        if parameterization.priors:
            group_values = parameterization.get_group_values(point)
            total += self._priors[0].expand(
                np.append(stack_parameters(change.items)[0, mask], group_values)
            )
        total = change.apply(total, mask, parameterization.indices, parameterization.size)
        if parameterization.priors:
            total += self._priors[1].expand(point)
        return Expansion(total.gradient, total.information, total.value, terms)

    def _sum_groups(self, point: np.ndarray, items: Items, terms: Sequence[Quadratic]) -> Quadratic:
        """Return the log-likelihood in every column's item parameters and the groups' values."""
        parameterization, layout = self.parameterization, self.parameterization.item_layout
        mask = parameterization.layout.coordinate_mask
        positions, parameter_count = mask.cumsum().reshape(mask.shape) - 1, int(mask.sum())
        group_values = parameterization.get_group_values(point)
        size = parameter_count + group_values.size
        gradient, information = np.zeros(size), np.zeros((size, size))
        for group, columns in enumerate(parameterization.group_columns):
            term, rows = terms[group], positions[:, columns][layout.coordinate_mask]
            if group:
                mean, log_sd = group_values[group - 1]
                term = _unstandardize(
                    term, layout.threshold_mask, items.a[0, columns], mean, log_sd
                )
                rows = np.append(rows, parameter_count + 2 * (group - 1) + np.arange(2))
            gradient[rows] += term.gradient
            information[np.ix_(rows, rows)] += term.information
        return Quadratic(gradient, information, sum(term.value for term in terms))


def _unstandardize(
    term: Quadratic, threshold_mask: np.ndarray, a: np.ndarray, mean: float, log_sd: float
) -> Quadratic:
    """Apply the chain rule from (d + a mean, a sd, extras) to (d, a, extras, mean, log_sd)."""
    item, size, sd = np.nonzero(threshold_mask)[1], len(term.gradient), np.exp(log_sd)
    intercepts, slopes = np.arange(len(item)), len(item) + np.arange(len(a))
    jacobian = np.eye(size, size + 2)
    jacobian[intercepts, slopes[item]], jacobian[intercepts, -2] = mean, a[item]
    jacobian[slopes, slopes], jacobian[slopes, -1] = sd, a * sd
    curvature = np.zeros((size + 2, size + 2))  # the upper triangle, with half of the diagonal
    curvature[slopes, -2] = np.bincount(item, term.gradient[intercepts])
    curvature[slopes, -1] = sd * term.gradient[slopes]
    curvature[-1, -1] = sd * (a @ term.gradient[slopes]) / 2
    information = jacobian.T @ term.information @ jacobian - curvature - curvature.T
    return Quadratic(term.gradient @ jacobian, information, term.value)
