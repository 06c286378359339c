"""Rao's score test of each item's slope and intercepts, from one mode.

The alternative adds a shift to the item's slope and intercepts in each focal group. The shifts have
no prior. The other parameters are nuisance parameters, whose information includes their priors.
Their gradient is projected out (Neyman's C(alpha)), so the mode need not be exact.
"""

from dataclasses import replace

import numpy as np

from ogive.dif.curves import GroupCurves
from ogive.dif.fisher_information import estimate_fisher_information
from ogive.fitting.likelihood import Quadratic, stack_parameters
from ogive.fitting.optimization.mode import Mode

JACOBIAN_STEP = 1e-6
MIN_PRECISION = 1e-6  # a direction of the nuisance parameters with less is held fixed


class ScoreExpansion:
    """The log posterior about `mode`, in the shifts, with the nuisance parameters profiled out."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        layout = mode.objective.parameterization.item_layout
        # The rows of a group's term of the expansion.
        self._parameter_indices, self._item_indices = np.nonzero(layout.coordinate_mask)
        self._is_tested = self._parameter_indices < layout.slope_row + layout.model.free_slopes
        self._group_information = [  # by group: (row, row)
            estimate_fisher_information(items, patterns, mode.grid, layout.coordinate_mask)
            for items, patterns in zip(
                mode.objective.build_group_items(mode.point),
                mode.objective.group_patterns,
                strict=True,
            )
        ]
        self._covariance = _compute_nuisance_covariance(mode, self._group_information)
        self._cross_information = [  # by group: (row, coordinate)
            information @ jacobian
            for information, jacobian in zip(
                self._group_information, _compute_jacobians(mode), strict=True
            )
        ]

    def test_item(self, item: int) -> tuple[float, GroupCurves] | None:
        """Return the statistic of `item`, and the curves after one Newton step.

        Return None if the information of the shifts is singular.
        """
        mode, terms = self._mode, self._mode.expansion.group_terms
        groups = np.flatnonzero(mode.objective.focal_mask[:, item])
        rows = np.flatnonzero(self._is_tested & (self._item_indices == item))
        cross = np.vstack([self._cross_information[group][rows] for group in groups])
        sensitivity = cross @ self._covariance  # (shift, coordinate)
        gradient = np.concatenate([terms[group].gradient[rows] for group in groups])
        gradient -= sensitivity @ mode.expansion.gradient
        information = -sensitivity @ cross.T
        for block, group in zip(np.arange(len(cross)).reshape(-1, len(rows)), groups, strict=True):
            information[np.ix_(block, block)] += self._group_information[group][np.ix_(rows, rows)]
        if np.linalg.eigvalsh(information)[0] < MIN_PRECISION:
            return None
        shifts = np.linalg.solve(information, gradient)
        bounds = mode.objective.parameterization.bounds
        point = (mode.point - shifts @ sensitivity).clip(bounds.lower, bounds.upper)
        curves = GroupCurves.from_point(mode.objective, point)
        group_items = list(curves.items)
        for group, shift in zip(groups, shifts.reshape(len(groups), -1), strict=True):
            items, slope_row = group_items[group], len(group_items[group].threshold_mask)
            stacked = stack_parameters(items)
            stacked[0, self._parameter_indices[rows], item] += shift
            group_items[group] = replace(items, d=stacked[:, :slope_row], a=stacked[:, slope_row])
        return float(gradient @ shifts), replace(curves, items=group_items)


def _compute_nuisance_covariance(mode: Mode, group_information: list[np.ndarray]) -> np.ndarray:
    """Return the covariance of the point, with zeros for the coordinates held at a bound."""
    objective = mode.objective
    terms = [Quadratic(np.zeros(len(matrix)), matrix) for matrix in group_information]
    information = objective.expand_from_terms(mode.point, terms).information
    is_free = ~objective.parameterization.bounds.find_active(mode.point, mode.expansion.gradient)
    precisions, axes = np.linalg.eigh(information * np.outer(is_free, is_free))
    is_identified = precisions > MIN_PRECISION
    return axes[:, is_identified] / precisions[is_identified] @ axes[:, is_identified].T


def _compute_jacobians(mode: Mode) -> list[np.ndarray]:
    """Differentiate each group's standardized item parameters, as (row, coordinate)."""
    steps = JACOBIAN_STEP * np.eye(len(mode.point))
    mask = mode.objective.parameterization.item_layout.coordinate_mask
    jacobians = []
    for items in mode.objective.build_group_items(mode.point + np.vstack([steps, -steps])):
        upper, lower = np.split(stack_parameters(items)[:, mask], 2)
        jacobians.append((upper - lower).T / (2 * JACOBIAN_STEP))
    return jacobians
