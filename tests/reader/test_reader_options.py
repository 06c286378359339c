"""Input options recover the responses, in simulated and in real files."""

import numpy as np
import pandas as pd
import pytest
from reader_helpers import (
    FRAME,
    ITEMS,
    assert_expected_responses,
    recode_frame,
)

import ogive


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME.fillna(99), {"missing": 99}),
        (recode_frame("None", "Some"), {"categories": "none,some"}),
        (recode_frame("✗", "✓"), {"categories": "✗,✓"}),
        (FRAME.assign(group=1), {"ignore": "group"}),
        (FRAME.assign(group=1), {"items": ITEMS}),
        (FRAME * 2 + (np.arange(30) % 2)[:, None], {"dichotomize": 2}),
        (recode_frame("a", "b").assign(q1=recode_frame("b", "c")["q1"]), {"key": "CBBBB"}),
    ],
)
def test_input_option_recovers_the_responses(read_text, frame, options):
    assert_expected_responses(read_text(frame.to_csv(), **options))


def test_frequency_column_expands_patterns():
    table = FRAME.dropna().value_counts().rename("freq").reset_index()
    assert sorted(ogive.read(table).codes.tolist()) == sorted(FRAME.dropna().to_numpy().tolist())
    with pytest.raises(ogive.UserError, match=r"'seen' may count .* --frequency"):
        ogive.read(table.drop(columns="freq").assign(seen=20 + np.arange(len(table))))


def test_occasion_prefers_a_case_sensitive_match():
    frame = pd.concat([FRAME.assign(time="A"), FRAME[:7].assign(time="a")], ignore_index=True)
    assert len(ogive.read(frame, time="time", occasion="a").ids) == 7


SAT12_KEY = "14523121312421534414334135131545"


@pytest.mark.parametrize(
    ("file", "options", "shape", "missing_count", "category_count"),
    [
        ("blot.csv", {}, (150, 35), 0, 2),
        ("sai_flat.csv", {"time": "time"}, (510, 5), 4, 4),
        ("ability.csv", {}, (1525, 16), 1143, 2),
        ("lsat7.csv", {}, (1000, 5), 0, 2),
        ("science.csv", {}, (392, 4), 0, 4),
        ("sat12.csv", {"key": SAT12_KEY, "missing": 8}, (600, 32), 69, 2),
        ("verbagg.csv", {"response_column": "r2"}, (316, 24), 0, 2),
        (
            "verbagg.csv",
            {"response_column": "resp", "categories": "no,perhaps,yes"},
            (316, 24),
            0,
            3,
        ),
        ("blot12.sav", {}, (150, 12), 48, 2),
    ],
)
def test_real_file_has_the_documented_shape(
    reference_data_directory, file, options, shape, missing_count, category_count
):
    data = ogive.read(reference_data_directory / "data" / file, **options)
    assert (data.codes.shape, (~data.observed).sum()) == (shape, missing_count)
    assert data.codes.max() + 1 == category_count


def test_row_equal_to_the_key_scores_all_correct(reference_data_directory):
    assert (
        ogive.read(reference_data_directory / "data/sat12.csv", key=SAT12_KEY, missing=8)
        .codes[0]
        .all()
    )
