"""Format tables for a LaTeX document that uses booktabs."""

import re
from collections.abc import Iterable, Iterator

from ogive.study.report.text_table import TextTable

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    # The default font encoding has other glyphs at these code points.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"`": r"\textasciigrave{}", "'": r"\textquotesingle{}"}
)
# `--` and `,,` form ligatures, and the `\\` that ends a row would consume a following `[` or `*`.
NEEDS_EMPTY_GROUP = re.compile(r"(?<=-)(?=-)|(?<=,)(?=,)|^(?=[\[*])")

LINE_WIDTH = 78  # characters that fit the text width of an article
COLUMN_GAP = 2  # in characters


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally, on one line."""
    return NEEDS_EMPTY_GROUP.sub("{}", " ".join(text.split()).translate(ESCAPES))


def format_latex_table(table: TextTable) -> str:
    """Return table environments: as many as `table` needs to fit the width of a page."""
    return "\n".join(_format_environment(table, indices) for indices in _split_columns(table))


def _split_columns(table: TextTable) -> Iterator[list[int]]:
    """Yield the column indices of each part. Every part repeats the label columns."""
    widths = [max(map(len, [name, *cells])) + COLUMN_GAP for name, cells in table.cells.items()]
    labels = list(range(table.label_column_count))
    part: list[int] = []
    for index in range(len(labels), len(widths)):
        if part and sum(widths[other] for other in (*labels, *part, index)) > LINE_WIDTH:
            yield labels + part
            part = []
        part.append(index)
    yield labels + part


def _format_environment(table: TextTable, indices: list[int]) -> str:
    cells, label_count = table.cells.iloc[:, indices], table.label_column_count
    lines = [
        r"\begin{table}",
        rf"\caption{{{escape_latex(table.caption)}}}",
        rf"\begin{{tabular}}{{{'l' * label_count}{'r' * (len(indices) - label_count)}}}",
        r"\toprule",
        _format_row(cells.columns, len(indices)),
        r"\midrule",
        *(_format_row(row, label_count) for row in cells.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_row(cells: Iterable[str], text_count: int) -> str:
    """Format `text_count` cells of text and then numbers, whose hyphens become minus signs."""
    texts = list(map(escape_latex, cells))
    numbers = [text.replace("-", "$-$") for text in texts[text_count:]]
    return " & ".join(texts[:text_count] + numbers) + r" \\"
