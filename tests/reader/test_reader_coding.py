"""Each item's categories, and new responses read under a stored coding."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.reader.options import InputOptions
from ogive.reader.reading import read_with_coding
from ogive.responses.coding import Coding
from ogive.responses.occasions import sort_times, split_by_time
from ogive.responses.responses import Responses

RATINGS = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [2, 2, 5, 3, None], "c": [1, 1, 2, 2, 3]})
CHOICES = pd.DataFrame({"a": ["A", "b", None, None], "b": ["B", "C", "C", None]})


def read_with_calibration(source, calibration, **options):
    stored = Coding(**json.loads(json.dumps(asdict(calibration.coding))))
    assert stored == calibration.coding
    return read_with_coding(source, InputOptions(**options), stored)


def test_item_categories_are_its_observed_values():
    data = ogive.read(RATINGS.assign(d=1, e=4))
    assert data.codes.T.tolist()[1:] == [[0, 0, 2, 1, -1], [0, 0, 1, 1, 2], [0] * 5, [1] * 5]
    assert data.n_categories.tolist() == [5, 3, 3, 2, 2]
    assert data.points[1:] == ((2, 3, 5), (1, 2, 3), (1, 2), (1, 4))
    assert (data.item_labels[1], data.labels) == (("2", "3", "5"), tuple("12345"))
    assert "unused categories" in repr(data)
    assert "b (2, 3, 5)" in repr(data)


def test_raw_codes_keep_unused_categories():
    assert Responses.from_codes(np.array([[0, 3, -1], [0, 0, -1]])).n_categories.tolist() == [
        2,
        4,
        2,
    ]


def test_points_are_file_numbers_or_label_ranks():
    assert ogive.read(RATINGS / 2, categories="0.5,1,1.5,2,2.50").points[1] == (1, 1.5, 2.5)
    labels = RATINGS.replace(dict(enumerate("vwxyz", 1)))
    assert ogive.read(labels, categories="v,w,x,y,z").points[1] == (1, 2, 4)


def test_reverse_option_reflects_items_within_their_range():
    data = ogive.read(RATINGS, reverse="b:c")
    assert data.codes[:, 1].tolist() == [2, 2, 0, 1, -1]
    assert (data.points[1], data.item_labels[1]) == ((1, 3, 4), ("5", "3", "2"))
    assert ogive.read(RATINGS, reverse="a", dichotomize=4).codes[:, 0].tolist() == [1, 1, 0, 0, 0]
    mixed = ogive.read(RATINGS.assign(d=[0, 1, 0, 1, 1], e=[1, 1, 0, 0, 1]), reverse="a,d")
    assert (mixed.points[0], mixed.points[3]) == ((1, 2, 3, 4, 5), (0, 1))
    with pytest.raises(ogive.UserError, match="--reverse: No item is named 'z'"):
        ogive.read(RATINGS, reverse="z")


def test_omitted_option_scores_missing_answers_as_wrong():
    data = ogive.read(CHOICES, key="Ac", omitted="wrong")
    assert data.codes.tolist() == [[1, 0], [0, 1], [0, 1], [-1, -1]]
    assert data.coding.key == {"a": "A", "b": "c"}
    subset = data.take(np.array([False, True, True, True]))
    assert subset.n_answered.tolist() == [2, 1, 0]
    assert subset.choices.tolist() == [["b", "C"], ["", "C"], ["", ""]]
    assert ogive.read(RATINGS).n_answered is None
    assert ogive.read(RATINGS).choices is None


def test_times_option_selects_and_orders_occasions():
    frame = pd.concat(RATINGS.assign(id=range(5), when=when) for when in "xyz")
    data = ogive.read(frame, time="when", times="z,X")
    assert data.occasions == ("z", "x")
    assert tuple(split_by_time(data)) == ("z", "x")
    assert len(data.ids) == 10
    assert "Times, in order: z, x." in data.notes
    with pytest.raises(ogive.UserError, match="Unknown time 'w'"):
        ogive.read(frame, time="when", times="x,w")


def test_times_are_sorted_by_phase_then_by_number():
    assert sort_times(["Re-test", "test"]) == ["test", "Re-test"]
    assert sort_times(["test 2", "test 1"]) == ["test 1", "test 2"]


@pytest.mark.parametrize("options", [{}, {"reverse": "b"}, {"dichotomize": 3, "reverse": "a"}])
def test_stored_coding_gives_the_same_codes_in_every_layout(options):
    calibration = ogive.read(RATINGS, **options)
    long_frame = RATINGS.melt(var_name="item", ignore_index=False).reset_index(names="id")[::-1]
    assert np.array_equal(
        read_with_calibration(long_frame, calibration).codes[::-1], calibration.codes
    )
    for source in (
        RATINGS[["c", "b", "a"]].assign(z=RATINGS["a"]),
        ogive.read(RATINGS),
        calibration,
    ):
        result = read_with_calibration(source, calibration)
        assert np.array_equal(result.codes, calibration.codes)
        assert (result.items, result.points, result.ids) == (
            calibration.items,
            calibration.points,
            calibration.ids,
        )


@pytest.mark.parametrize(
    "text",
    ["id,C,b,a\nAnn,3,5,4\n", "who;a;b;c\nAnn L;4;5;3", "id,item,y\nAnn,a,4\nAnn,c,3\nAnn,b,5\n"],
)
def test_stored_coding_reads_a_single_person(tmp_path, text):
    (tmp_path / "new.csv").write_text(text)
    data = read_with_calibration(tmp_path / "new.csv", ogive.read(RATINGS))
    assert data.codes.tolist() == [[3, 2, 2]]
    assert data.ids[0].startswith("Ann")


def test_absent_items_are_missing_and_unobserved_codes_are_merged():
    calibration = ogive.read(RATINGS.fillna(9), omitted="wrong", missing=9)
    data = read_with_calibration(
        pd.DataFrame({"b": [1, 9, 8], "c": [5, 2, None]}), calibration, missing=8
    )
    assert data.codes.tolist() == [[-1, 0, 2], [-1, 0, 1], [-1, -1, -1]]
    assert data.n_answered.tolist() == [2, 1, 0]
    assert "count as missing: a." in repr(data)


def test_stored_key_scores_new_choices():
    calibration, new_choices = (
        ogive.read(CHOICES, key="AC"),
        pd.DataFrame({"b": ["c", "A"], "a": ["C", "a"]}),
    )
    for source in (new_choices, ogive.read(new_choices, key="AA")):
        data = read_with_calibration(source, calibration)
        assert data.codes.tolist() == [[0, 1], [1, 0]]
        assert data.choices.tolist() == [["C", "c"], ["a", "A"]]


def test_stored_yes_and_no_match_their_synonyms():
    calibration = ogive.read(pd.DataFrame({"a": ["yes", "no"], "b": ["no", "yes"]}))
    data = read_with_calibration(pd.DataFrame({"a": ["N", "Y"], "b": [True, True]}), calibration)
    assert data.codes.tolist() == [[0, 1], [1, 1]]


def test_unlabeled_codes_are_read_as_the_calibration_categories():
    calibration, codes = ogive.read(RATINGS.to_numpy()), np.array([[4, 2, 0], [0, -1, 1]])
    assert np.array_equal(
        read_with_calibration(Responses.from_codes(codes), calibration).codes, codes
    )
    with pytest.raises(ogive.UserError, match="'2' has 'category 3' for id 1"):
        read_with_calibration(Responses.from_codes(codes + 1 - np.eye(2, 3)), calibration)


def test_array_is_matched_by_column_number():
    calibration = ogive.read(RATINGS.to_numpy())
    assert (
        read_with_calibration(np.array([[2, 2, 2]] * 3), calibration).codes.tolist()
        == [[1, 0, 1]] * 3
    )


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (RATINGS.assign(c=[1, 1, 7, 1, 1]), {}, "'c' has '7' in row 3.*--missing 7"),
        (ogive.read(RATINGS + 1), {}, "'a' has '6' for id 4"),
        (ogive.read(RATINGS, dichotomize=3), {}, "'a' has '1/2' for id 0"),
        (RATINGS.add_prefix("x"), {}, "none of the calibration's items"),
        (RATINGS, {"reverse": "a"}, "Remove --reverse"),
    ],
)
def test_input_incompatible_with_the_coding_is_rejected(source, options, message):
    with pytest.raises(ogive.UserError, match=message):
        read_with_calibration(source, ogive.read(RATINGS), **options)
