"""Test every item for DIF, and tabulate the results."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd

from ogive.dif.curves import GroupCurves
from ogive.dif.item_test import ItemTest, ItemTester
from ogive.dif.mantel_haenszel import MantelHaenszelTests
from ogive.dif.model_tests import LikelihoodRatioTests, ScoreTests
from ogive.dif.purification import (
    are_groups_linked,
    find_common_items,
    purify_anchors,
    run_item_tests,
)
from ogive.errors import UserError, format_list, resolve_choice
from ogive.fitting.fit import Fit
from ogive.fitting.groups import get_presented_mask
from ogive.fitting.optimization.mode import refit_mode
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.responses.first_factor import detect_item_directions
from ogive.responses.responses import Responses

type TestName = Literal["score", "lrt", "mantel_haenszel"]
type AnchorRule = Literal["purified", "all"]
type Anchors = str | Sequence[str]  # an `AnchorRule`, or item names


@limit_blas_threads()
def detect_dif(fit: Fit, test: str = "score", anchors: Anchors = "purified") -> pd.DataFrame:
    """Return the table of `FittedModel.test_dif`."""
    test = resolve_choice("test", test, get_args(TestName.__value__))
    responses, mode = fit.responses, fit.get_group_estimates().mode
    if test == "mantel_haenszel":
        return detect_dif_by_mantel_haenszel(responses, anchors)
    presented_mask = get_presented_mask(responses)
    score_tests = ScoreTests(mode, presented_mask)
    tests = score_tests if test == "score" else LikelihoodRatioTests(mode, presented_mask)
    return _test_items(responses, anchors, tests.test_item, screen_item=score_tests.test_item)


def detect_dif_by_mantel_haenszel(responses: Responses, anchors: Anchors) -> pd.DataFrame:
    """Return the table of `FittedModel.test_dif`, which under this test needs no fit."""
    tests = MantelHaenszelTests(responses, detect_item_directions(responses.codes))
    return _test_items(responses, anchors, tests.test_item, screen_item=tests.test_item)


@limit_blas_threads()
def estimate_group_curves(fit: Fit, item_indices: Sequence[int]) -> GroupCurves:
    """Refit with the items at `item_indices` freed between the groups, and return the curves."""
    shared_mode = fit.get_group_estimates().mode
    mode = refit_mode(shared_mode.objective.free_items(item_indices), shared_mode)
    return GroupCurves.from_point(mode.objective, mode.point)


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjustment. A NaN does not count as a test."""
    test_count = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values)[:test_count][::-1]
    adjusted = np.full(len(p_values), np.nan)
    ranks = np.arange(test_count, 0, -1)
    adjusted[order] = np.minimum.accumulate(p_values[order] * test_count / ranks)
    return adjusted


def _test_items(
    responses: Responses, anchors: Anchors, test_item: ItemTester, screen_item: ItemTester
) -> pd.DataFrame:
    """Select the anchors, with `screen_item` if they are purified, and apply `test_item`."""
    presented_mask = get_presented_mask(responses)
    tested_items = common_items = find_common_items(presented_mask)
    if not isinstance(anchors, str):
        freed_items = frozenset(common_items) - _find_item_indices(responses, anchors)
        if not are_groups_linked(presented_mask, freed_items):
            raise UserError(
                f"anchors must include items that link all groups (got [{format_list(anchors)}])."
            )
        tested_items = sorted(freed_items)
    elif resolve_choice("anchors", anchors, get_args(AnchorRule.__value__)) == "purified":
        freed_items = purify_anchors(screen_item, presented_mask)
    else:
        freed_items = frozenset()
    results = run_item_tests(test_item, presented_mask, tested_items, freed_items)
    item_indices = range(len(responses.items))
    table = _build_table(responses, [results.get(item, ItemTest()) for item in item_indices])
    return table.assign(anchor=np.isin(item_indices, list(set(common_items) - freed_items)))


def _find_item_indices(responses: Responses, names: Sequence[str]) -> set[int]:
    return {responses.items.index(resolve_choice("item", name, responses.items)) for name in names}


def _build_table(responses: Responses, tests: Sequence[ItemTest]) -> pd.DataFrame:
    p_values, labels = np.array([test.p_value for test in tests]), responses.group_labels
    return pd.DataFrame(
        {
            "item": responses.items,
            "statistic": [test.statistic for test in tests],
            "df": [test.df for test in tests],
            "p_value": p_values,
            "p_adjusted": adjust_p_values(p_values),
            "effect_size": [test.effect_size for test in tests],
            "group": [
                "" if test.focal_group is None else labels[test.focal_group] for test in tests
            ],
        }
    )
