"""The vector that the optimizer moves, and the items and groups that it stands for.

A point lists the coordinates of `Layout`, and then the mean and log SD of each group but the first.
The slope's coordinate is asinh(a), or log(a) under the paper's priors. An extra's is its normal
score; with no priors, a bounded extra's is its own value, rescaled, so that it can reach a bound.

An item that is freed between groups has a further column of the layout for each group that answered
it, but the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.fitting.draws import Values
from ogive.fitting.layout import Layout
from ogive.fitting.optimization.newton import Bounds
from ogive.models.items import Items
from ogive.models.parameters import Parameter
from ogive.models.priors import FixedPriors

MAX_SLOPE = 20
START_SLOPE = 1.3
BOUNDED_WIDTH = 2  # of a bounded extra's coordinate, so that one step may cross half its range


@dataclass(frozen=True, eq=False)
class Parameterization:
    """The mapping between a point and the parameters of items and groups."""

    item_layout: Layout  # of all groups' responses together
    priors: FixedPriors | None
    group_count: int = 1
    freed_cells: Sequence[tuple[int, int]] = ()  # (group, item): has its own slope and intercepts

    @cached_property
    def source_items(self) -> np.ndarray:
        """(column,): the item that each column of `layout` belongs to."""
        copies = np.array([item for _, item in self.freed_cells], int)
        return np.append(np.arange(self.item_layout.n_items), copies)

    @cached_property
    def group_columns(self) -> np.ndarray:
        """(group, item): the column of `layout` that each group responds to."""
        item_count = self.item_layout.n_items
        columns = np.tile(np.arange(item_count), (self.group_count, 1))
        for column, cell in enumerate(self.freed_cells, item_count):
            columns[cell] = column
        return columns

    @cached_property
    def layout(self) -> Layout:
        layout, source = self.item_layout, self.source_items
        if self.priors == "paper":  # its slopes are positive
            layout = replace(layout, direction=np.ones(layout.n_items))
        if len(source) == layout.n_items:
            return layout
        codes, n_categories = layout.patterns.codes[:, source], layout.patterns.n_categories[source]
        patterns = replace(layout.patterns, codes=codes, n_categories=n_categories)
        return Layout(layout.model, patterns, layout.direction[source])

    @cached_property
    def indices(self) -> np.ndarray:
        """(coordinate, column): each local coordinate's index in a point, or `size` if absent."""
        layout, slope_row = self.layout, self.layout.slope_row
        labels = np.arange(layout.coordinate_mask.size).reshape(layout.coordinate_mask.shape)
        labels[slope_row + 1 :] = labels[slope_row + 1 :, self.source_items]
        if not layout.model.free_slopes:
            labels[slope_row] = labels[slope_row, 0]
        exists = np.vstack([layout.coordinate_mask[: slope_row + 1], layout.extra_mask > 0])
        distinct, positions = np.unique(labels[exists], return_inverse=True)
        indices = np.full(labels.shape, len(distinct) + 2 * (self.group_count - 1))
        indices[exists] = positions
        return indices

    @cached_property
    def size(self) -> int:
        """The number of free parameters."""
        layout = self.layout
        slope_count = layout.n_items if layout.model.free_slopes else 1
        extra_count = int(self.item_layout.extra_mask.sum())
        return layout.n_thresholds + slope_count + extra_count + 2 * (self.group_count - 1)

    @cached_property
    def bounds(self) -> Bounds:
        limits = np.full((*self.indices.shape, 2), [-np.inf, np.inf])
        steepest = self._encode_slope(MAX_SLOPE)
        limits[self.layout.slope_row] = -np.inf if self.priors == "paper" else -steepest, steepest
        for row, parameter in enumerate(self.layout.model.extra, self.layout.slope_row + 1):
            if self._is_bounded(parameter):
                limits[row] = 0, BOUNDED_WIDTH
        return Bounds(self.pack(limits[..., 0], -np.inf), self.pack(limits[..., 1], np.inf))

    def pack(self, local: np.ndarray, group_values: np.ndarray | float = 0.0) -> np.ndarray:
        """Build a point from local coordinates (coordinate, column), and the groups' values."""
        point = np.empty(self.size + 1)
        point[self.indices] = local
        point[self.size - 2 * (self.group_count - 1) : self.size] = group_values
        return point[:-1]

    def get_local(self, points: np.ndarray) -> np.ndarray:
        """Return (..., coordinate, column), from (..., size)."""
        padded = np.concatenate([points, np.zeros((*points.shape[:-1], 1))], axis=-1)
        return padded[..., self.indices]

    def get_group_values(self, points: np.ndarray) -> np.ndarray:
        """Return the later groups' means and log SDs, as (..., group - 1, 2)."""
        values = points[..., self.size - 2 * (self.group_count - 1) :]
        return values.reshape(*points.shape[:-1], self.group_count - 1, 2)

    def build_starts(self) -> list[np.ndarray]:
        """Return the points to start from.

        Under priors, a test's asymptotes move together, and often have a low and a high mode.
        """
        if self.priors and any(extra.transform == "share" for extra in self.layout.model.extra):
            return [self.build_start(asymptote_z) for asymptote_z in (-1, 1)]
        return [self.build_start()]

    def build_start(self, asymptote_z: float = 0.0) -> np.ndarray:
        """Return crude values, with equal slopes and equal groups.

        `asymptote_z` is the test's standard normal in the score of each share.
        """
        layout, local = self.layout, np.empty(self.indices.shape)
        local[: layout.slope_row] = layout.compute_initial_values()
        # A partial credit item's slope acts once for each threshold.
        steps = 1 if layout.model.family.ordered else layout.n_thresholds / layout.n_items
        local[layout.slope_row] = self._encode_slope(START_SLOPE / np.sqrt(steps))
        for row, parameter in enumerate(layout.model.extra, layout.slope_row + 1):
            local[row] = parameter.mean
            if parameter.transform == "share":
                local[row] += asymptote_z * parameter.test_sd
            if self._is_bounded(parameter):
                local[row] = np.interp(
                    parameter.transform_score(local[row]), parameter.bounds, [0, BOUNDED_WIDTH]
                )
        if layout.model.extra:
            local[0] = _allow_for_asymptotes(local[0], self.build_items(local[None]))
        return self.pack(local)

    def convert_point(self, point: np.ndarray, source: Parameterization) -> np.ndarray:
        """Return the point that gives every group the same curves as `point` does in `source`.

        `source` has the same model and groups. An item that only `source` frees gets the curve of
        the last group.
        """
        local = np.empty(self.indices.shape)
        local[:, self.group_columns] = source.get_local(point)[:, source.group_columns]
        return self.pack(local, source.get_group_values(point).ravel())

    def is_reflected(self, point: np.ndarray) -> bool:
        """Return True if the slopes at `point` mostly oppose the items' directions."""
        return bool(self.get_local(point)[self.layout.slope_row].sum() < 0)

    def reflect(self, point: np.ndarray) -> np.ndarray:
        """Return the point with theta negated, which has the same likelihood."""
        local = self.get_local(point)
        local[self.layout.slope_row] *= -1
        return self.pack(local, (self.get_group_values(point) * [-1, 1]).ravel())

    def convert_to_stan(self, point: np.ndarray) -> np.ndarray:
        """Return the free vector of stan/items.stan, for one group under priors.

        It holds each extra as standard normals. The test's shared one is set to its mode.
        """
        layout = self.layout
        parts = [point[: self.size - int(layout.extra_mask.sum())]]
        scores = self.get_local(point)[layout.slope_row + 1 :]
        for parameter, score, has_parameter in zip(
            layout.model.extra, scores, layout.extra_mask, strict=True
        ):
            deviations = (score - parameter.mean) * has_parameter
            variance = parameter.item_sd**2 + has_parameter.sum() * parameter.test_sd**2
            shared = parameter.test_sd * deviations.sum() / variance
            item_specific = (
                deviations - parameter.test_sd * shared * has_parameter
            ) / parameter.item_sd
            parts += [np.array([shared, 0]), item_specific]
        return np.concatenate(parts)

    def build_items(self, local: np.ndarray) -> Items:
        """Return the items of every column, from (draw, coordinate, column)."""
        local = local.copy()
        for row, parameter in enumerate(self.layout.model.extra, self.layout.slope_row + 1):
            if self._is_bounded(parameter):
                lower, upper = parameter.bounds
                local[:, row] = lower + (upper - lower) * local[:, row] / BOUNDED_WIDTH
            else:
                local[:, row] = parameter.transform_score(local[:, row])
        return self.layout.build_items(local, np.exp if self.priors == "paper" else np.sinh)

    def compute_values(self, points: np.ndarray) -> Values:
        """Return `Items.to_values` of every column; with groups, also their `mean` and `sd`."""
        values = self.build_items(self.get_local(points)).to_values()
        if self.group_count > 1:
            group_values = np.pad(self.get_group_values(points), ((0, 0), (1, 0), (0, 0)))
            values |= {"mean": group_values[..., 0], "sd": np.exp(group_values[..., 1])}
        return values

    def _encode_slope(self, slope: float) -> float:
        return np.log(slope) if self.priors == "paper" else np.arcsinh(slope)

    def _is_bounded(self, parameter: Parameter) -> bool:
        return self.priors is None and np.isfinite(parameter.bounds).all()


def _allow_for_asymptotes(probits: np.ndarray, items: Items) -> np.ndarray:
    """Return the probits that give the same pass rates between the asymptotes of `items`."""
    eta = np.repeat([[-30.0], [30.0]], len(probits), axis=1)
    lower, upper = items.model.link.compute_probability(eta, *items.extra[0])
    shares = (1 / (1 + np.exp(-1.7 * probits)) - lower) / (upper - lower)
    shares = shares.clip(0.03, 0.97)
    return np.where(upper - lower < 0.999, np.log(shares / (1 - shares)) / 1.7, probits)
