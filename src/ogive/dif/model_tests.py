"""Score and likelihood-ratio tests under an item response model."""

from functools import lru_cache

import numpy as np

from ogive.dif.curves import GroupCurves
from ogive.dif.item_test import ItemTest
from ogive.dif.score_test import ScoreExpansion
from ogive.fitting.optimization.mode import Mode, refit_mode


class ScoreTests:
    """Tests items under the model of `mode`, at which all groups share every item.

    `presented_mask` is (group, item). An item's reference group is the first that answered it.
    """

    def __init__(self, mode: Mode, presented_mask: np.ndarray) -> None:
        self._fits = _NestedFits(mode, exact=False)
        self._presented_mask = presented_mask
        self._expand_scores = lru_cache(maxsize=2)(ScoreExpansion)

    def test_item(self, item: int, freed_items: frozenset[int]) -> ItemTest:
        mode = self._fits.fit_base(freed_items)
        result = self._expand_scores(self._fits.fit(freed_items - {item})).test_item(item)
        if result is None:
            return ItemTest()
        statistic, curves = result
        if item in freed_items:  # its estimated curves are more accurate than one Newton step
            curves = GroupCurves.from_point(mode.objective, mode.point)
        return _build_result(item, statistic, curves, self._presented_mask)


class LikelihoodRatioTests:
    """Takes the arguments of `ScoreTests`, and refits the model for each item."""

    def __init__(self, mode: Mode, presented_mask: np.ndarray) -> None:
        self._fits = _NestedFits(mode, exact=True)
        self._presented_mask = presented_mask

    def test_item(self, item: int, freed_items: frozenset[int]) -> ItemTest:
        """Use twice the gain in log-likelihood; under map, in the alternative's log posterior."""
        self._fits.fit_base(freed_items)
        null_mode, mode = self._fits.fit(freed_items - {item}), self._fits.fit(freed_items | {item})
        objective = mode.objective
        null_point = objective.parameterization.convert_point(
            null_mode.point, null_mode.objective.parameterization
        )
        null_value = objective.expand_from_terms(null_point, null_mode.expansion.group_terms).value
        statistic = max(2 * (mode.expansion.value - null_value), 0.0)
        curves = GroupCurves.from_point(objective, mode.point)
        return _build_result(item, statistic, curves, self._presented_mask)


class _NestedFits:
    """Fits the model of `shared_mode` with items freed. `exact` is that of `refit_mode`."""

    def __init__(self, shared_mode: Mode, exact: bool) -> None:
        self._shared_mode = self._base_mode = shared_mode
        self._base_items: frozenset[int] = frozenset()
        self._exact = exact

    def fit(self, freed_items: frozenset[int]) -> Mode:
        if not freed_items:
            return self._shared_mode
        if freed_items == self._base_items:
            return self._base_mode
        objective = self._shared_mode.objective.free_items(sorted(freed_items))
        return refit_mode(objective, self._base_mode, self._exact)

    def fit_base(self, freed_items: frozenset[int]) -> Mode:
        """Fit, and keep the result as the start of later fits."""
        self._base_mode, self._base_items = self.fit(freed_items), freed_items
        return self._base_mode


def _build_result(
    item: int, statistic: float, curves: GroupCurves, presented_mask: np.ndarray
) -> ItemTest:
    reference_group, *focal_groups = np.flatnonzero(presented_mask[:, item]).tolist()
    effect_sizes = {
        group: curves.compute_effect_size(item, reference_group, group) for group in focal_groups
    }
    focal_group = max(effect_sizes, key=lambda group: abs(effect_sizes[group]))
    items = curves.items[0]
    parameter_count = int(items.n_categories[item]) - 1 + items.model.free_slopes
    df = parameter_count * len(focal_groups)
    return ItemTest(statistic, df, effect_sizes[focal_group], focal_group)
