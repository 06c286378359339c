"""Every file format and encoding of one data set gives the same responses."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import as_codes, simulate_binary_responses
from hypothesis import given
from hypothesis import strategies as st
from reader_helpers import (
    CSV,
    FRAME,
    ITEMS,
    assert_expected_responses,
)

import ogive


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_default_encodings_need_no_option(read_text, encoding):
    assert_expected_responses(read_text(CSV, encoding))


def test_encoding_option_selects_the_codec(tmp_path):
    (tmp_path / "data.csv").write_bytes(CSV.replace("Größe", "Рост").encode("cp1251"))
    assert ogive.read(tmp_path / "data.csv", encoding="cp1251").items[2] == "Рост"
    with pytest.raises(ogive.UserError, match="not utf-8 text"):
        ogive.read(tmp_path / "data.csv", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_explicit_encoding_gives_the_same_responses(tmp_path, encoding):
    (tmp_path / "data.csv").write_bytes(CSV.encode(encoding))
    assert_expected_responses(ogive.read(tmp_path / "data.csv", encoding=encoding))


@pytest.mark.parametrize(
    ("text", "file_encoding", "encoding_option"),
    [
        (CSV, "utf-16-le", "utf-16-le"),
        (CSV, "utf-16-be", "utf-16-be"),
        ("\ufeff" + CSV, "utf-16-be", "utf-16"),
        ("\ufeff" + CSV, "utf-16-be", "utf-16-be"),
    ],
)
def test_utf_16_is_read_in_either_byte_order(tmp_path, text, file_encoding, encoding_option):
    (tmp_path / "data.csv").write_bytes(text.encode(file_encoding))
    assert_expected_responses(ogive.read(tmp_path / "data.csv", encoding=encoding_option))


@pytest.mark.parametrize("encoding_option", [None, "utf-16"])
def test_utf_16_without_a_bom_requires_the_byte_order(tmp_path, encoding_option):
    (tmp_path / "data.csv").write_bytes(CSV.replace("Größe", "q3").encode("utf-16-be"))
    with pytest.raises(ogive.UserError, match="--encoding utf-16-be"):
        ogive.read(tmp_path / "data.csv", encoding=encoding_option)


def test_windows_1252_is_reported_in_the_notes(read_text):
    assert "Read as windows-1252" in repr(read_text(CSV, "cp1252"))
    assert "Read as" not in repr(read_text(CSV))


def test_sheet_is_detected_or_requires_the_sheet_option(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="openpyxl") as workbook:
        pd.DataFrame({"Notes": ["Collected in May"]}).to_excel(workbook, sheet_name="Notes")
        FRAME.to_excel(workbook, sheet_name="Spring", startrow=2, startcol=1)
    assert_expected_responses(ogive.read(tmp_path / "book.XLSX"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as workbook:
        (1 - FRAME).to_excel(workbook, sheet_name="Autumn")
        FRAME.to_excel(workbook, sheet_name="Spring")
    with pytest.raises(ogive.UserError, match=r"Autumn, Spring .* --sheet"):
        ogive.read(tmp_path / "two.xlsx")
    assert_expected_responses(ogive.read(tmp_path / "two.xlsx", sheet="spring"))


def test_parquet_gives_the_same_responses(tmp_path):
    FRAME.to_parquet(tmp_path / "data.parquet")
    assert_expected_responses(ogive.read(tmp_path / "data.parquet"))


@pytest.mark.parametrize("declared", [True, False])
def test_spss_missing_values_and_yes_no_labels_are_applied(tmp_path, declared):
    pyreadstat.write_sav(
        (2 - FRAME).fillna(99).astype(float).reset_index(),
        tmp_path / "data.sav",
        missing_ranges={item: [99] for item in ITEMS if declared},
        variable_value_labels={item: {1: "Yes", 2: "No", 99: "Absent"} for item in ITEMS},
    )
    assert_expected_responses(ogive.read(tmp_path / "data.sav", missing=None if declared else 99))


@given(
    st.integers(5, 40),
    st.integers(2, 8),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "NA", "."]),
    st.booleans(),
)
def test_csv_of_any_size_round_trips(
    tmp_path_factory, person_count, item_count, separator, missing_text, with_ids
):
    responses = simulate_binary_responses(person_count, item_count, missing=0.1)
    responses[0], responses[-1] = 0, 1
    path = tmp_path_factory.mktemp("any") / "data.csv"
    pd.DataFrame(responses).add_prefix("item").to_csv(
        path, sep=separator, na_rep=missing_text, index=with_ids
    )
    assert np.array_equal(ogive.read(path).codes, as_codes(responses))
