"""Invalid files and options are rejected with an error that names the cause."""

import pandas as pd
import pyreadstat
import pytest
from helpers import simulate_binary_responses
from reader_helpers import CSV, FRAME, ITEMS, LONG_FRAME, assert_expected_responses, recode_frame

import ogive


def create_csv_with_cell(value):
    frame = FRAME.astype(object)
    frame.iloc[3, 1] = value
    return frame.to_csv()


NUMBERED_FRAME = FRAME.rename(columns={"Größe": "q3"})


INVALID_FILES = {
    "99": (create_csv_with_cell(99), "'q2' has '99' in row 5.*--missing"),
    "8": (create_csv_with_cell(8), "'q2' has '8' in row 5.*--missing"),
    "-1": (create_csv_with_cell(-1), "'q2' has '-1' in row 5.*--missing"),
    "a stray 2": (create_csv_with_cell(2), "'q2' has '2' in row 5.*--categories"),
    "a stray 0": ((FRAME + 1).to_csv().replace(",2", ",0", 1), "has '0' in row"),
    "a labelled sex": (FRAME.assign(**{"Gender (1=F)": FRAME["q1"]}).to_csv(), "'Gender"),
    "a total score": (FRAME.assign(**{"Total Score": FRAME.sum(axis=1)}).to_csv(), "'Total Score'"),
    "small counts": (FRAME.value_counts().rename("n").to_csv(), "'n' may count"),
    "a fraction": (create_csv_with_cell(0.5), "'q2' has '0.5' in row 5"),
    "a spreadsheet error": (create_csv_with_cell("#DIV/0!"), "'q2' has '#DIV/0!' in row 5"),
    "gender as 0/1": (FRAME.assign(gender=[0, 1] * 15).to_csv(), "'gender'.*--ignore"),
    "a word among a series": (
        NUMBERED_FRAME.assign(smoker=[0, 1] * 15).to_csv(),
        "'smoker'.*--ignore",
    ),
    "yes/no among 0/1": (FRAME.assign(q6=["yes", "no"] * 15).to_csv(), "'q6'.*--ignore"),
    "a total": (FRAME.assign(total=FRAME.sum(axis=1)).to_csv(), "'total'.*--ignore"),
    "repeated ids": (CSV.replace("P07", "P03"), "Rows 5, 9 repeat pupil 'P03'.*--time"),
    "repeated responses": (
        pd.concat([LONG_FRAME, LONG_FRAME[:1]]).to_csv(index=False),
        "repeat pupil 'P00'",
    ),
    "duplicate names": (CSV.replace("q2", "q1"), "named 'q1'.*--items"),
    "labels": (recode_frame("low", "high").to_csv(), "--categories"),
    "a short row": (CSV[:-5], "Row 31 has 4 cells"),
    "a long row": (CSV.replace("P03,", "P03,1,"), "Row 5 has 7 cells"),
    "numbers for names": ("1,2,3\n" + "2,3,1\n1,1,2\n3,3,3\n" * 3, "--header"),
    "ticks and blanks": (FRAME.replace(0, pd.NA).to_csv(), "do not vary"),
    "only a header": (CSV.splitlines()[0], "no rows"),
    "JSON lines": (LONG_FRAME.to_json(orient="records", lines=True), "is JSON.*CSV"),
    "JSON": (LONG_FRAME.to_json(orient="records", indent=2), "is JSON.*CSV"),
    "empty file": ("", "empty"),
    "too many items": ("0,1," * 300 + "1\n" + "1,0," * 300 + "1\n", "exceeds the limit"),
    "too many people": ("a,b,freq\n0,1,900000\n1,1,5\n", "exceeds the limit"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(read_text, case):
    text, message = INVALID_FILES[case]
    with pytest.raises(ogive.UserError, match=f"data.csv: .*{message}"):
        read_text(text)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"dichotomize": 0}, "--dichotomize is '0', and must be one of 1"),
        (FRAME, {"key": "11"}, "--key has 2 answers, for 5 items"),
        (FRAME, {"key": "11111", "reverse": "q1"}, "--reverse applies to ordered codes"),
        (FRAME, {"occasion": 1}, "--occasion requires --time"),
        (FRAME, {"id": "q1", "time": "q1"}, "name column 'q1' twice"),
        (LONG_FRAME.assign(n=2), {"frequency": "n"}, "--frequency requires one pattern per row"),
        (LONG_FRAME.assign(score=1), {}, "add: --response-column response$"),
    ],
)
def test_invalid_option_is_rejected_with_its_cause(frame, options, message):
    with pytest.raises(ogive.UserError, match=message):
        ogive.read(frame, **options)


@pytest.mark.parametrize(
    ("cell", "message"), [("#REF!", "'#REF!' in row 5"), ("=1*1", "no stored value' in row 5")]
)
def test_workbook_error_in_an_item_column_is_rejected(tmp_path, cell, message):
    frame = FRAME.astype(object)
    frame.iloc[3, 1] = cell
    frame.to_excel(tmp_path / "book.xlsx")
    with pytest.raises(ogive.UserError, match=f"'q2' has .*{message}"):
        ogive.read(tmp_path / "book.xlsx")
    FRAME.assign(check=cell).to_excel(tmp_path / "book.xlsx")
    assert_expected_responses(ogive.read(tmp_path / "book.xlsx"))


@pytest.mark.parametrize("refusal_code", [-9, 0, 3])
def test_spss_refusal_code_beside_yes_and_no_is_rejected(tmp_path, refusal_code):
    pyreadstat.write_sav(
        (2 - FRAME).fillna(refusal_code).astype(float).reset_index(),
        tmp_path / "data.sav",
        variable_value_labels={
            item: {1: "Yes", 2: "No", refusal_code: "Refused"} for item in ITEMS
        },
    )
    with pytest.raises(ogive.UserError, match=f"--missing {refusal_code}$"):
        ogive.read(tmp_path / "data.sav")
    assert_expected_responses(ogive.read(tmp_path / "data.sav", missing=refusal_code))


def test_missing_code_among_keyed_labels_is_rejected():
    with pytest.raises(ogive.UserError, match=r"'-99'.*--missing"):
        ogive.read(recode_frame("Rome", "Oslo").fillna(-99), key=["Oslo"] * 5)


def test_all_ambiguous_columns_are_named_in_one_error():
    with pytest.raises(ogive.UserError, match=r"'gender' could be .* and so could 'group'"):
        ogive.read(FRAME.assign(gender=[0, 1] * 15, group=[1, 1, 0] * 10))


def test_preamble_beyond_the_searched_rows_is_rejected(read_text):
    preamble = "".join(f"Note {number} on the survey\n" for number in range(45))
    table = pd.DataFrame(simulate_binary_responses(100, 5)).add_prefix("q").to_csv(index=False)
    with pytest.raises(ogive.UserError, match="Delete the text above the table"):
        read_text(preamble + table)
