"""Every layout of one data set gives the same responses, without options."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses
from reader_helpers import (
    CSV,
    FRAME,
    LONG_FRAME,
    RESPONSES,
    assert_expected_responses,
    recode_frame,
)

import ogive

TEXT_VARIANTS = {
    "clean": CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": FRAME.to_csv(sep="\t"),
    "semicolons and decimal commas": FRAME.astype(float).to_csv(sep=";", decimal=","),
    "decimal points": FRAME.astype(float).to_csv(),
    "spaces": CSV.replace(",", " , "),
    "quoted": FRAME.to_csv(quoting=1, na_rep="NA"),
    "write.csv": FRAME.rename_axis("").to_csv(na_rep="NA"),
    "write.table": FRAME.to_csv(sep=" ", na_rep="NA", index_label=False),
    "full stops": FRAME.to_csv(na_rep="."),
    "sep line": "sep=;\n" + FRAME.to_csv(sep=";"),
    "title": f"Reading test; class 4, spring\n\n{CSV}",
    "padded title": f"Reading test,,,,,\nWave,1,,,,\n,,,,,\n{CSV}",
    "two-row header": f"Who,Part A,,,Part B,\n{CSV}",
    "wording row": CSV.replace("\n", "\nNumber" + ",Is this statement true" * 5 + "\n", 1),
    "repeated header": CSV.replace("P15", CSV.splitlines()[0] + "\nP15"),
    "empty rows": CSV.replace("P10", "\n,,,,,\nP10") + ",,,,,\n\n",
    "trailing separators": CSV.replace("\n", ",,\n"),
    "footer": f"{CSV}Total,9,12,14,20,22\n\nSource: the school's own records\n",
    "remarks": FRAME.assign(Remarks="checked").to_csv(),
    "plain covariates": FRAME.assign(age=np.arange(30) % 3 + 19, sex=["M", "F"] * 15).to_csv(),
    "a row of top marks": CSV.replace("\n", "\nMax points,1,1,1,1,1\n", 1),
    "short wording": CSV.replace("\n", "\nNumber,Happy,Sad,Calm,Tense,Tired\n", 1),
    "sections above names": f"Who,Algebra,Algebra,Algebra,Shape,Shape\n{CSV}",
    "class totals": f"{CSV}Number correct,9,12,14,20,22\n",
    "unlabelled totals": CSV + "," + ",".join(map(str, FRAME.sum())) + "\n",
    "duplicate person names": FRAME.reset_index()
    .set_axis(["Ann", "Bo"] * 15)
    .to_csv(index_label="Name"),
    "a count beside ids": FRAME.assign(count=20 + np.arange(30) % 9).to_csv(),
    "points": (5 * FRAME).to_csv(),
    "1 and 2": (FRAME + 1).to_csv(),
    "full-width digits": recode_frame("０", "１").to_csv(),  # noqa: RUF001
    "logical": recode_frame("FALSE", "TRUE").to_csv(),
    "words in any case": recode_frame("no", "Yes").to_csv().replace("Yes", "YES", 9),
    "letters": recode_frame("N", "y").to_csv(),
    "long with odd spaces after ids": LONG_FRAME.to_csv(index=False)
    .replace("P03,", "P03\u00a0,", 1)
    .replace("P04,", "P04\u200b,", 1),
    "long": LONG_FRAME.to_csv(index=False),
    "long with a school": LONG_FRAME.assign(school_id=1).iloc[:, ::-1].to_csv(index=False),
    "long with a rating": LONG_FRAME.rename(columns={"response": "score"})
    .assign(sure=LONG_FRAME.index % 2)
    .to_csv(index=False),
    "long with remarks": LONG_FRAME.assign(Remarks="checked").to_csv(index=False),
    "long under a two-row header": "Details,,Values\n" + LONG_FRAME.to_csv(index=False),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variant_gives_the_same_responses(read_text, variant):
    assert_expected_responses(read_text(TEXT_VARIANTS[variant]))


def test_frame_index_provides_ids_without_an_id_column():
    unindexed = FRAME.reset_index(drop=True)
    assert_expected_responses(ogive.read(unindexed), ids=map(str, range(30)))
    assert ogive.read(unindexed.iloc[[7, 3, 5, 1]]).ids == ("7", "3", "5", "1")
    assert ogive.read(pd.concat([unindexed, unindexed])).ids == tuple(map(str, range(30))) * 2
    assert_expected_responses(ogive.read(FRAME.reset_index().set_axis(range(5, 35))))
    assert_expected_responses(ogive.read(LONG_FRAME.set_index(["pupil", "item"])))


def test_unnamed_items_and_people_are_numbered_from_1(read_text):
    numbers = [str(number) for number in range(1, 31)]
    assert_expected_responses(
        read_text(FRAME.to_csv(header=False, index=False)), numbers[:5], numbers
    )
    assert_expected_responses(
        read_text(FRAME.to_csv(header=numbers[:5], index=False), header=True), numbers[:5], numbers
    )
    assert_expected_responses(ogive.read(RESPONSES), numbers[:5], numbers)
    assert_expected_responses(ogive.read(FRAME.astype("boolean")))


def test_ordered_categoricals_are_read_in_their_order():
    ordered = pd.CategoricalDtype(["worse", "better"], ordered=True)
    assert_expected_responses(ogive.read(recode_frame("worse", "better").astype(ordered)))


def test_column_of_unhashable_values_is_excluded():
    assert_expected_responses(ogive.read(FRAME.assign(tags=[["some tag"]] * 30)))


def test_numeric_names_beside_an_id_name_are_a_header(read_text):
    data = read_text(
        "Name,1,2,3\n" + "".join(f"P{row},{row % 3 + 1},2,{row % 2 + 1}\n" for row in range(20))
    )
    assert (data.items, len(data.ids)) == (("1", "2", "3"), 20)


@pytest.mark.parametrize("code", [1, 2])
def test_constant_item_is_coded_on_the_file_scale(code):
    data = ogive.read((FRAME + 1).assign(q1=code))
    assert set(data.codes[:, 0]) == {code - 1}
    assert data.n_categories[0] == 2


def test_inner_empty_row_is_kept_without_an_id_column(read_text):
    data = read_text("a,b,c\n1,0,1\n,,\n0,0,1\n1,1,1\n,,\n")
    assert data.codes.tolist() == [[1, 0, 1], [-1, -1, -1], [0, 0, 1], [1, 1, 1]]
    assert "Empty rows left out at the end: 6." in data.notes


def test_numbering_of_duplicate_columns_skips_existing_names(read_text):
    table = pd.DataFrame(simulate_binary_responses(100, 3), columns=["q", "q", "q (1)"])
    responses = read_text(table.to_csv(index=False), items="q (2):q (1)")
    assert responses.items == ("q (2)", "q (3)", "q (1)")
