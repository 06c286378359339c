"""The input option `group`, and the detection of forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive
from ogive.errors import UserError
from ogive.responses.forms import detect_forms

WIDE = pd.DataFrame(
    {"id": list("wxyz"), "q1": [0, 1, 1, 0], "q2": [1, 1, 0, 0], "q3": [1, 0, 1, 0]}
).assign(arm=[1, 0, 0, 1])


def melt_items(wide):
    return wide.melt(["id", "arm"], var_name="item", value_name="response")


@pytest.mark.parametrize("table", [WIDE, melt_items(WIDE)], ids=["wide", "long"])
@pytest.mark.parametrize("by_name", [True, False])
def test_group_is_a_column_or_one_label_per_row(table, by_name):
    if by_name:
        responses = ogive.read(table, group="arm")
    else:
        responses = ogive.read(table.drop(columns="arm"), group=table["arm"])
    assert responses.items == ("q1", "q2", "q3")
    assert responses.groups == ("1", "0", "0", "1")
    assert responses.take(np.array([True, True, False, False])).groups == ("1", "0")


def test_frequencies_expand_groups():
    table = pd.DataFrame({"q1": [0, 0, 1], "q2": [1, 1, 0], "count": [2, 3, 4], "arm": list("aba")})
    assert "".join(ogive.read(table, group="arm").groups) == "aabbbaaaa"


def test_numeric_labels_sort_by_value():
    responses = ogive.read(ogive.read(WIDE, ignore="arm"), group=[10, 9.0, 10, 11])
    assert responses.group_labels == ("9", "10", "11")
    assert responses.group_indices.tolist() == [1, 0, 1, 2]


def test_none_is_one_group():
    assert ogive.read(WIDE, ignore="arm", group="none").group_labels == ("all",)


@pytest.mark.parametrize(
    ("table", "group", "message"),
    [
        (WIDE.assign(arm=["a", None, "b", "a"]), "arm", "missing for 1 of 4 .* id x"),
        (WIDE.drop(columns="arm"), ["a", "b", np.nan, None], "missing for 2 of 4 .* id y"),
        (WIDE, ["a", "b"], "2 labels for 4 rows"),
        (WIDE, "sex", "No column is named 'sex'"),
        (melt_items(WIDE).assign(arm=["a"] * 11 + ["b"]), "arm", "id z has both 'a' and 'b'"),
    ],
)
def test_invalid_groups_raise(table, group, message):
    with pytest.raises(UserError, match=message):
        ogive.read(table, group=group)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([0, 0.05, 0.1]))
def test_forms_are_recovered_despite_omissions(seed, form_count, omission_rate):
    rng = np.random.default_rng(seed)
    forms = np.repeat(np.arange(form_count), 100)
    offsets = np.arange(5 * form_count + 5) - 5 * forms[:, None]
    observed = (offsets >= 0) & (offsets < 10) & (rng.random(offsets.shape) >= omission_rate)
    assert (detect_forms(observed) == forms).all()
