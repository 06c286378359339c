"""The result of testing one item, and the interface that every test implements."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtrc


@dataclass(frozen=True)
class ItemTest:
    """A chi-square test of one item. The defaults describe an item that was not tested."""

    statistic: float = np.nan
    df: int = 0
    effect_size: float = np.nan  # negative if the item is harder for `focal_group`
    focal_group: int | None = None  # the index of the group with the largest effect

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic)) if self.df else np.nan


# Tests the item at an index. The set holds the items that are not anchors, and may include it.
type ItemTester = Callable[[int, frozenset[int]], ItemTest]
