"""Draws of a test's item parameters, and the response curves that they define."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import get_evenly_spaced_indices
from ogive.models.families import ProbabilityRule
from ogive.models.model import Model


def get_threshold_mask(n_categories: np.ndarray) -> np.ndarray:
    """Return a (threshold, item) mask that is True where the item has the threshold."""
    return np.arange(1, n_categories.max())[:, None] < n_categories


def get_entry_indices(n_categories: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the item index and the category of every entry.

    Entries are the categories above 0, ordered by item, so a binary test has one entry per item.
    """
    item, threshold = np.nonzero(get_threshold_mask(n_categories).T)
    return item, threshold + 1


@dataclass(frozen=True, eq=False)
class Items:
    """Draws of item parameters. Methods accept `theta` as (point,) or as (draw, point)."""

    model: Model
    n_categories: np.ndarray  # (item,)
    a: np.ndarray  # (draw, item)
    d: np.ndarray  # (draw, threshold, item); arbitrary where an item lacks the threshold
    extra: np.ndarray  # (draw, parameter, item)

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, draw_indices: slice | np.ndarray) -> Items:
        return self._map_parameters(lambda values: values[draw_indices])

    def thin(self, max_draw_count: int) -> Items:
        """Return at most `max_draw_count` evenly spaced draws."""
        return self[get_evenly_spaced_indices(len(self), max_draw_count)]

    def as_float32(self) -> Items:
        """Return the same draws in single precision."""
        return self._map_parameters(lambda values: values.astype(np.float32))

    def mean(self) -> Items:
        """Return the mean over draws, as a single draw."""
        return self._map_parameters(lambda values: values.mean(axis=0, keepdims=True))

    def _map_parameters(self, function: Callable[[np.ndarray], np.ndarray]) -> Items:
        return replace(self, a=function(self.a), d=function(self.d), extra=function(self.extra))

    @cached_property
    def threshold_mask(self) -> np.ndarray:
        return get_threshold_mask(self.n_categories)

    def flatten_entries(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` from (..., threshold, item) to (..., entry)."""
        if len(self.threshold_mask) == 1:
            return values[..., 0, :]
        item, category = get_entry_indices(self.n_categories)
        return values[..., category - 1, item]

    def compute_eta(self, theta: np.ndarray) -> np.ndarray:
        """Return the linear predictor a theta + d, as (draw, point, threshold, item)."""
        if theta.shape[-1] == 1:
            return (self.a[:, None] * theta[..., None])[:, :, None] + self.d[:, None]
        # For several points, a matrix product is five times as fast as broadcasting.
        coefficients = np.stack(np.broadcast_arrays(self.a[:, None], self.d), axis=1)
        predictors = np.stack([theta, np.ones_like(theta)], axis=-1)
        eta = predictors @ coefficients.reshape(len(coefficients), 2, -1)
        return eta.reshape(*eta.shape[:2], *self.d.shape[1:])

    def compute_log_probabilities(self, theta: np.ndarray) -> np.ndarray:
        """Return log P(y = category), as (draw, point, category, item).

        A category that an item lacks has a value near `ABSENT_LOG_PROBABILITY`.
        """
        return self._apply_rule(self.model.family.compute_log_probabilities, theta)

    def compute_curves(self, theta: np.ndarray) -> np.ndarray:
        """Return P(y >= category), as (draw, point, entry)."""
        return self.flatten_entries(self._apply_rule(self.model.family.compute_curves, theta))

    def compute_category_probabilities(self, theta: np.ndarray) -> np.ndarray:
        """Return P(y = category), as (draw, point, entry)."""
        p = self._apply_rule(self.model.family.compute_curves, theta)
        p[..., :-1, :] -= p[..., 1:, :]
        return self.flatten_entries(p)

    def _apply_rule(self, rule: ProbabilityRule, theta: np.ndarray) -> np.ndarray:
        extra = list(self.extra.swapaxes(0, 1)[:, :, None, None])
        return rule(self.model.link, self.compute_eta(theta), extra, self.threshold_mask)

    def compute_steepness(self) -> np.ndarray:
        """Return the largest absolute slope of any logit, as (draw,)."""
        return np.abs(self.a * (1 if self.model.family.ordered else self.n_categories - 1)).max(1)

    def get_directions(self) -> np.ndarray:
        """Return -1 for an item with a negative mean slope and 1 otherwise, as (item,)."""
        return np.where(self.a.mean(axis=0) < 0, -1, 1)

    def compute_locations(self) -> np.ndarray:
        """Return b, the mean of an item's thresholds on the ability scale, as (draw, item)."""
        return -self.d.mean(axis=1, where=self.threshold_mask) / self.a

    def has_ordered_thresholds(self) -> np.ndarray:
        """Return a (draw,) mask that is False where a graded item's intercepts do not decrease."""
        is_disordered = (np.diff(self.d, axis=1) >= 0) & self.threshold_mask[1:]
        return ~(is_disordered.any(axis=(1, 2)) & self.model.family.ordered)

    def to_values(self) -> dict[str, np.ndarray]:
        """Return the parameters by name: `d` as (draw, entry), and the others as (draw, item).

        As in R's mirt, the GPCM's intercepts are cumulative here.
        """
        d = self.flatten_entries(self.d if self.model.family.ordered else self.d.cumsum(axis=1))
        extra = {
            parameter.name: self.extra[:, index] for index, parameter in enumerate(self.model.extra)
        }
        return {"a": self.a, "d": d, **extra}

    @classmethod
    def from_values(
        cls, model: Model, n_categories: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> Items:
        """Build items from `values`, in the format of `to_values`."""
        item, category = get_entry_indices(n_categories)
        a = values["a"]
        d = np.zeros((len(a), category.max(), len(n_categories)))
        d[:, category - 1, item] = values["d"]
        if not model.family.ordered:
            d = np.diff(d, axis=1, prepend=0) * get_threshold_mask(n_categories)
        extra = np.reshape([values[parameter.name] for parameter in model.extra], (-1, *a.shape))
        return cls(model, n_categories, a, d, extra.swapaxes(0, 1))
