"""The parameterization of an item in which its likelihood is closest to normal.

- The `probit` approximates the probit of the proportion of persons who pass the item's middle
  threshold, its anchor. The data identify it at any slope, whereas b and d both depend nonlinearly
  on the slope.
- The `gaps` are the differences between successive intercepts, on the log scale for a graded item.

A `local` array is (..., coordinate, item): the probit, the gaps, the slope, and then any extras.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.fitting.patterns import Patterns
from ogive.models.items import Items, get_threshold_mask
from ogive.models.model import Model


@dataclass(frozen=True, eq=False)
class Layout:
    """The mapping between local coordinates, Stan's vectors and item parameters."""

    model: Model
    patterns: Patterns
    direction: np.ndarray  # (item,): -1 for an item that loads negatively on theta, otherwise 1

    @cached_property
    def threshold_mask(self) -> np.ndarray:
        return get_threshold_mask(self.patterns.n_categories)

    @property
    def n_items(self) -> int:
        return len(self.direction)

    @property
    def n_thresholds(self) -> int:
        return int(self.threshold_mask.sum())

    @property
    def slope_row(self) -> int:
        """The index of the slope on the coordinate axis of a local array."""
        return len(self.threshold_mask)

    @property
    def slope_slice(self) -> slice:
        """The indices of the slopes in a flat coordinate vector."""
        return slice(self.n_thresholds, self.n_thresholds + self.n_items)

    @cached_property
    def coordinate_mask(self) -> np.ndarray:
        """The (coordinate, item) mask of existing coordinates, in the order of Stan's vector."""
        slopes_and_extras = np.ones((1 + len(self.model.extra), self.n_items), bool)
        return np.vstack([self.threshold_mask, slopes_and_extras])

    @cached_property
    def extra_mask(self) -> np.ndarray:
        """An (extra, item) array that is 1 where the item has the parameter, and otherwise 0."""
        rows = [parameter.applies_to(self.patterns.n_categories) for parameter in self.model.extra]
        return np.reshape(rows, (-1, self.n_items)).astype(float)

    @cached_property
    def _empirical_logits(self) -> np.ndarray:
        """The logit of the proportion of persons who pass each threshold, as (threshold, item)."""
        mask = self.threshold_mask
        counts = self.patterns.totals + 0.5 * np.vstack([mask[:1], mask])
        counts_below = counts.cumsum(axis=0)[:-1]
        return np.log(np.where(mask, counts.sum(axis=0) / counts_below - 1, 1e-30))

    @cached_property
    def anchor(self) -> np.ndarray:
        """The index of the threshold whose pass rate is closest to one half, as (item,)."""
        return np.abs(self._empirical_logits).argmin(axis=0)

    def compute_initial_values(self) -> np.ndarray:
        """Estimate the probits and gaps from the category counts, as (threshold, item)."""
        probits = np.take_along_axis(self._empirical_logits, self.anchor[None], axis=0) / 1.7
        gaps = np.where(self.threshold_mask[1:], -np.diff(self._empirical_logits, axis=0), 1)
        if not self.model.family.ordered:
            return np.vstack([probits, 0.5 * gaps])
        return np.vstack([probits, np.log(gaps * np.sqrt(1.5 + self.model.link_moments[1]) / 1.7)])

    def to_local(self, flat: np.ndarray) -> np.ndarray:
        """Convert `flat` from (..., existing coordinate) to (..., coordinate, item)."""
        local = np.zeros((*flat.shape[:-1], *self.coordinate_mask.shape))
        local[..., self.coordinate_mask] = flat
        return local

    def compute_total_sd(self, a: np.ndarray) -> np.ndarray:
        """Return the SD of the latent response: a theta plus the link's error term."""
        return np.sqrt(a**2 + self.model.link_moments[1])

    def build_items(self, local: np.ndarray, slope_transform: np.ufunc = np.exp) -> Items:
        """Convert `local` to items, where a = direction * slope_transform(slope coordinate)."""
        a = self.direction * slope_transform(local[:, self.slope_row])
        d = (self.model.link_moments[0] + local[:, 0] * self.compute_total_sd(a))[:, None]
        if self.slope_row > 1:
            gaps = local[:, 1 : self.slope_row]
            gaps = (np.exp(gaps) if self.model.family.ordered else gaps) * self.threshold_mask[1:]
            d = d + self._compute_anchor_offsets(gaps)
        extra = local[:, self.slope_row + 1 :] * self.extra_mask
        return Items(self.model, self.patterns.n_categories, a, d, extra)

    def _compute_anchor_offsets(self, gaps: np.ndarray) -> np.ndarray:
        """Return each intercept minus its item's anchor intercept, as (draw, threshold, item)."""
        zeros = np.zeros((len(gaps), 1, self.n_items))
        cumulative_gaps = np.concatenate([zeros, gaps.cumsum(axis=1)], axis=1)
        anchor_gaps = np.take_along_axis(cumulative_gaps, self.anchor[None, None], axis=1)
        return anchor_gaps - cumulative_gaps

    @cached_property
    def stan_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The threshold and item indices in Stan's order, where the final thresholds come last."""
        threshold, item = np.nonzero(self.threshold_mask[1:])
        final_threshold = self.patterns.n_categories - 2
        return np.append(threshold, final_threshold), np.append(item, np.arange(self.n_items))

    def to_stan_data(self) -> dict[str, object]:
        """Return the variables of stan/items.stan that describe the items and thresholds."""
        threshold, item = self.stan_order
        n_gaps = self.n_thresholds - self.n_items
        stan_index = np.zeros(self.threshold_mask.shape, int)  # Stan counts from 1
        stan_index[threshold, item] = np.arange(1, self.n_thresholds + 1)
        # Gap g separates thresholds g and g + 1. It is added to the intercepts up to g if the
        # anchor comes later, and otherwise subtracted from the intercepts after g.
        gap, gap_item = threshold[:n_gaps], item[:n_gaps]
        signs = (threshold[:, None] <= gap).astype(int) - (self.anchor[gap_item] <= gap)
        return {
            "I": self.n_items,
            "G": n_gaps,
            "item_index": item + 1,
            "next_threshold": stan_index[gap + 1, gap_item],
            "first_threshold": stan_index[0],
            "direction": self.direction,
            "gap_matrix": signs * (item[:, None] == gap_item),
            "link_mean": self.model.link_moments[0],
            "link_variance": self.model.link_moments[1],
        }
