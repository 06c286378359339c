"""Files that have a plausible but wrong reading must be read correctly or rejected."""

import itertools
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import simulate_binary_responses, simulate_likert_responses
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive
from ogive.reader.end_codes import find_disordered_tail

BINARY_CODES = simulate_binary_responses(80, 6).astype(int)
RATING_CODES = simulate_likert_responses(300, 8)
RATING_LABELS = {1: "Never", 2: "Rarely", 3: "Sometimes", 4: "Often", 5: "Always"}


def create_frame(codes, name_pattern="q{}"):
    names = [name_pattern.format(index + 1) for index in range(codes.shape[1])]
    return pd.DataFrame(codes, columns=names)


def create_mask(probability):
    return np.random.default_rng(0).random(RATING_CODES.shape) < probability


@pytest.mark.parametrize("code", [0, 6])
@pytest.mark.parametrize("reversed_count", [0, 3])
def test_no_answer_code_at_either_end_is_rejected(code, reversed_count):
    expected = np.where(np.arange(8) < reversed_count, 4 - RATING_CODES, RATING_CODES)
    is_missing = create_mask(0.03)
    codes = np.where(is_missing, code, expected + 1)
    with pytest.raises(ogive.UserError, match=f"does not continue.*--missing {code}$"):
        ogive.read(codes)
    assert np.array_equal(ogive.read(codes, missing=code).codes, np.where(is_missing, -1, expected))


def test_no_answer_code_repeated_by_the_same_people_is_rejected():
    is_missing = create_mask(np.where(np.arange(300) < 40, 0.4, 0)[:, None])
    with pytest.raises(ogive.UserError, match=r"--missing 6$"):
        ogive.read(np.where(is_missing, 6, RATING_CODES + 1))


def test_two_adjacent_no_answer_codes_are_both_named():
    codes = np.where(create_mask(0.06), 5 + np.arange(300)[:, None] % 2, RATING_CODES)
    with pytest.raises(ogive.UserError, match=r"--missing 5,6$"):
        ogive.read(codes)


def test_categories_option_accepts_a_disordered_end_code():
    codes = np.where(create_mask(0.03), 5, RATING_CODES)
    assert np.array_equal(ogive.read(codes, categories=range(6)).codes, codes)


def test_codes_confined_to_a_few_people_are_rejected():
    codes = simulate_binary_responses(60, 12).astype(int) + 1
    codes[:3] = np.random.default_rng(0).integers(1, 6, (3, 12))
    with pytest.raises(ogive.UserError, match=r"--missing 3,4,5$"):
        ogive.read(codes)


@settings(max_examples=25, derandomize=True)
@given(st.integers(0, 10**6), st.integers(4, 7), st.floats(-1.5, 1.5), st.integers(0, 3))
def test_ordered_scale_is_accepted(seed, category_count, mean, reversed_count):
    theta = np.random.default_rng([seed, 2]).normal(mean, 1, (200, 1))
    codes = simulate_likert_responses(200, 8, category_count, seed, theta)
    codes[:, :reversed_count] = category_count - 1 - codes[:, :reversed_count]
    assert ogive.read(codes).labels == tuple(map(str, range(category_count)))


def test_extreme_response_styles_on_a_weak_scale_with_a_floor_are_rarely_rejected():
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(60):
        latent = 0.65 * rng.normal(size=(300, 1)) - 1.5 + rng.logistic(size=(300, 8))
        codes = np.digitize(latent / rng.lognormal(0, 0.5, (300, 1)), np.linspace(-2, 2, 4))
        rejected_count += bool(find_disordered_tail(codes))
    assert rejected_count <= 9


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_end_code_with_a_no_answer_label_is_rejected_in_a_small_sample(tmp_path, suffix):
    frame, path = create_frame(RATING_CODES[:20] + 1), tmp_path / f"data.{suffix}"
    frame.iloc[0, 0] = 6
    labels = dict.fromkeys(frame, RATING_LABELS | {6: "Don't know"})
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels)
    with pytest.raises(ogive.UserError, match=r"5 = Always, 6 = Don't know.*--missing 6$"):
        ogive.read(path)
    assert "Value labels: 1 = Never, 2 = Rarely" in repr(ogive.read(path, missing=6))


@pytest.mark.parametrize("pattern", ["{}. {}", "({}) {}", "{} = {}"])
def test_numbered_yes_and_no_labels_are_read_by_label(tmp_path, pattern):
    frame = create_frame(2 - BINARY_CODES)
    labels = {name: {1: pattern.format(1, "Yes"), 2: pattern.format(2, "No")} for name in frame}
    pyreadstat.write_sav(frame, tmp_path / "data.sav", variable_value_labels=labels)
    assert np.array_equal(ogive.read(tmp_path / "data.sav").codes, BINARY_CODES)


def test_sas_transport_file_is_read(tmp_path):
    pyreadstat.write_xport(create_frame(BINARY_CODES), tmp_path / "data.xpt")
    assert np.array_equal(ogive.read(tmp_path / "data.xpt").codes, BINARY_CODES)


def test_ordered_categories_in_parquet_are_read_in_their_order(tmp_path):
    dtype = pd.CategoricalDtype(list(RATING_LABELS.values()), ordered=True)
    frame = create_frame(RATING_CODES + 1).map(RATING_LABELS.get).astype(dtype)
    frame.to_parquet(tmp_path / "data.parquet")
    assert np.array_equal(ogive.read(tmp_path / "data.parquet").codes, RATING_CODES)


@pytest.mark.parametrize("options", [{}, {"items": "q1:q7"}])
def test_item_with_too_many_categories_is_named(options):
    frame = create_frame(RATING_CODES[:, :6]).assign(q7=np.arange(300) % 21)
    with pytest.raises(ogive.UserError, match="'q7' exceeds the limit of 12 categories"):
        ogive.read(frame, **options)
    assert np.array_equal(ogive.read(frame, ignore="q7").codes, RATING_CODES[:, :6])


@pytest.mark.parametrize("person_count", [30, 300])
def test_slider_requires_dichotomize(person_count):
    rng = np.random.default_rng(0)
    values = rng.normal(rng.normal(50, 15, (person_count, 1)), 10, (person_count, 6))
    values = values.clip(0, 100).astype(int)
    frame = create_frame(values).assign(age=20 + np.arange(person_count) % 40)
    with pytest.raises(ogive.UserError, match=r"limit of 12 categories.*--dichotomize"):
        ogive.read(frame)
    assert np.array_equal(ogive.read(frame, dichotomize=50).codes, values >= 50)


def test_fixed_width_layout_is_named(tmp_path):
    lines = (f"{index:04} {''.join(map(str, row))}\n" for index, row in enumerate(BINARY_CODES))
    (tmp_path / "data.dat").write_text("".join(lines))
    with pytest.raises(ogive.UserError, match="fixed-width"):
        ogive.read(tmp_path / "data.dat")


def test_scores_are_suggested_instead_of_choices_keys_and_marks():
    columns = {}
    for number, (scores, key) in enumerate(zip(BINARY_CODES.T, "ABCABC", strict=True), 1):
        columns[f"Stu{number}"] = np.where(scores, key, "D")
        columns[f"PriKey{number}"] = key
        columns[f"Points{number}"] = scores
        columns[f"Mark{number}"] = np.where(scores, "C", "X")
    expected = ",".join(f"Points{number}" for number in range(1, 7))
    with pytest.raises(ogive.UserError, match=f"--items {expected}$"):
        ogive.read(pd.DataFrame(columns))


def test_long_format_with_few_people_is_rejected():
    rows = itertools.product(range(1, 7), range(1, 4), ["essay", "talk", "poster", "summary"])
    frame = pd.DataFrame(rows, columns=["entry", "judge", "criterion"])
    expected = "--id entry --item-column criterion --response-column mark --time judge$"
    with pytest.raises(ogive.UserError, match=expected):
        ogive.read(frame.assign(mark=RATING_CODES[:72, 0] + 1))


def test_error_cell_in_ods_is_rejected(tmp_path):
    def format_cell(value):
        kind = "error" if value == "#DIV/0!" else "string"
        attributes = f'office:value-type="string" calcext:value-type="{kind}"'
        return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"

    rows = [["a", "b", "c"], [1, "#DIV/0!", 0], *BINARY_CODES[:, :3]]
    body = "".join(
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{body}</table:table>')
    with pytest.raises(ogive.UserError, match="'b' has '#DIV/0!' in row 2"):
        ogive.read(tmp_path / "data.ods")


@pytest.mark.parametrize(("name", "encoding"), [("Ťažkosť{}", "cp1250"), ("問題、{}", "shift-jis")])
def test_other_encodings_require_the_encoding_option(tmp_path, name, encoding):
    frame = create_frame(BINARY_CODES[:8], name)
    frame.to_csv(tmp_path / "data.csv", index=False, encoding=encoding)
    with pytest.raises(ogive.UserError, match=r"not utf-8 or windows-1252 text.*--encoding"):
        ogive.read(tmp_path / "data.csv")
    assert ogive.read(tmp_path / "data.csv", encoding=encoding).items == tuple(frame)
