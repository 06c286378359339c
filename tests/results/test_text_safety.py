import csv

import pandas as pd
import pytest

from ogive.results.tables import read_table, write_tables
from ogive.study.report.latex import escape_latex


@pytest.mark.parametrize("dtype", [object, "category"])
def test_headers_and_mixed_columns_are_never_formulas(tmp_path, dtype):
    table = pd.DataFrame({"=A1": pd.Series(["=1+1", -2, "@x"], dtype=dtype)})
    (path,) = write_tables(tmp_path, {"table": table})
    with path.open() as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=A1", "'=1+1", "-2", "'@x"]
    assert read_table(tmp_path, "table").to_dict("list") == {"=A1": ["=1+1", "-2", "@x"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("&%$#_{}", r"\&\%\$\#\_\{\}"),
        (r"\a ~^", r"\textbackslash{}a \textasciitilde{}\textasciicircum{}"),
        ("<|>", r"\textless{}\textbar{}\textgreater{}"),
        ("!`'\"", r"!\textasciigrave{}\textquotesingle{}\texttt{\char34}"),
        ("[1] a---b\n\nc", "{}[1] a-{}-{}-b c"),
        ("-0.5 (0.1) [3]", "-0.5 (0.1) [3]"),
    ],
)
def test_latex_special_characters_are_escaped(text, expected):
    assert escape_latex(text) == expected
