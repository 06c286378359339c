"""The Mantel-Haenszel test of a binary item in two groups, matched on the anchors' total score."""

import numpy as np

from ogive.dif.item_test import ItemTest
from ogive.errors import DataError
from ogive.fitting.groups import get_presented_mask
from ogive.fitting.patterns import Patterns
from ogive.responses.responses import Responses

MIN_FORM_SIZE = 20  # people who answered the same items, to be matched only with one another


class MantelHaenszelTests:
    """Tests items of `responses`. Total scores reverse the items whose `directions` are -1."""

    def __init__(self, responses: Responses, directions: np.ndarray) -> None:
        if responses.group_count != 2 or responses.n_categories.max() > 2:
            raise DataError(
                "The Mantel-Haenszel test needs two groups and binary items (got "
                f"{responses.group_count} groups and up to {responses.n_categories.max()} "
                "categories). Use the test score or lrt."
            )
        self._responses = responses
        is_common = get_presented_mask(responses).all(axis=0)
        self._is_answered = responses.observed & is_common
        self._scores = self._is_answered & (responses.codes == (directions > 0))
        self._totals = self._scores.sum(axis=1)
        self._forms = _assign_forms(self._is_answered)

    def test_item(self, item: int, freed_items: frozenset[int]) -> ItemTest:
        """Return the chi-square with a continuity correction, and the standardized difference."""
        freed, rows = list(freed_items - {item}), self._is_answered[:, item]
        totals = self._totals - self._scores[:, freed].sum(axis=1)
        omitted_counts = (~self._is_answered[:, freed]).sum(axis=1)
        base = self._scores.shape[1] + 1
        keys = (self._forms * base + omitted_counts) * base + totals
        levels, strata = np.unique(keys[rows], return_inverse=True)
        counts = np.zeros((2, 2, len(levels)))  # (group, code, stratum)
        cells = self._responses.group_indices[rows], self._responses.codes[rows, item], strata
        np.add.at(counts, cells, 1)
        return _test_tables(counts[..., counts.sum(axis=1).all(axis=0)])


def _assign_forms(is_answered: np.ndarray) -> np.ndarray:
    """Return a code for each person, such that total scores with one code are comparable.

    A booklet has its own code. People with scattered omissions are coded by their number.
    """
    forms = Patterns.from_codes(is_answered, np.full(is_answered.shape[1], 2))
    booklet_codes = is_answered.shape[1] + 1 + np.arange(len(forms.counts))
    codes = np.where(forms.counts >= MIN_FORM_SIZE, booklet_codes, forms.codes.sum(axis=1))
    return codes[forms.pattern_indices]


def _test_tables(counts: np.ndarray) -> ItemTest:
    """Test the tables `counts` (group, code, stratum), each of which has people of both groups."""
    group_sizes, code_counts = counts.sum(axis=1), counts.sum(axis=0)
    sizes = group_sizes.sum(axis=0)
    variance = (group_sizes.prod(axis=0) * code_counts.prod(axis=0) / sizes**2 / (sizes - 1)).sum()
    if not variance:
        return ItemTest()
    deviation = abs((counts[1, 1] - group_sizes[1] * code_counts[1] / sizes).sum())
    correction = 0.5 if deviation >= 0.5 else 0
    reference_rates, focal_rates = counts[:, 1] / group_sizes
    effect_size = np.average(focal_rates - reference_rates, weights=group_sizes[1])
    return ItemTest(float((deviation - correction) ** 2 / variance), 1, float(effect_size), 1)
