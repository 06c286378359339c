"""Select the anchors: the items that put the groups on one scale while another item is tested."""

from collections.abc import Collection

import numpy as np

from ogive.dif.item_test import ItemTest, ItemTester
from ogive.fitting.groups import find_linked_groups

PURIFICATION_LEVEL = 0.05  # the false discovery rate of removing anchors
MIN_STATISTIC_RATIO = 0.5  # to the largest statistic, for an item to be removed in the same round


def are_groups_linked(presented_mask: np.ndarray, freed_items: Collection[int]) -> bool:
    """Return True if the items other than `freed_items` connect all groups."""
    return bool(find_linked_groups(np.delete(presented_mask, list(freed_items), axis=1)).all())


def find_common_items(presented_mask: np.ndarray) -> list[int]:
    """Return the indices of the items that two or more groups answered."""
    return np.flatnonzero(presented_mask.sum(axis=0) > 1).tolist()


def run_item_tests(
    test_item: ItemTester,
    presented_mask: np.ndarray,
    item_indices: Collection[int],
    freed_items: frozenset[int],
) -> dict[int, ItemTest]:
    """Test each of `item_indices` against the other anchors, if those link the groups."""
    return {
        item: test_item(item, freed_items)
        for item in item_indices
        if are_groups_linked(presented_mask, freed_items | {item})
    }


def purify_anchors(test_item: ItemTester, presented_mask: np.ndarray) -> frozenset[int]:
    """Return the items to exclude from the anchors, by forward selection.

    DIF in an anchor makes the other items appear to have DIF too, though less of it. So each round
    frees only the items with the largest statistics, and the rest are tested again. More than half
    of the common items remain anchors.
    """
    common_items = find_common_items(presented_mask)
    freed_items: frozenset[int] = frozenset()
    while True:
        anchors = [item for item in common_items if item not in freed_items]
        tests = run_item_tests(test_item, presented_mask, anchors, freed_items)
        ranking = sorted(
            (item for item, test in tests.items() if test.df),
            key=lambda item: (tests[item].p_value, -tests[item].statistic),
        )
        previous_count = len(freed_items)
        for item in ranking:
            count = len(freed_items) + 1
            if (
                2 * count >= len(common_items)
                or tests[item].p_value > PURIFICATION_LEVEL * count / len(common_items)
                or tests[item].statistic < MIN_STATISTIC_RATIO * tests[ranking[0]].statistic
                or not are_groups_linked(presented_mask, freed_items | {item})
            ):
                break
            freed_items |= {item}
        if len(freed_items) == previous_count:
            return freed_items
