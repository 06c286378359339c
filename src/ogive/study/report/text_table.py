"""A formatted table, which the report renders as HTML and tables.tex as LaTeX."""

from typing import NamedTuple, Self

import pandas as pd

from ogive.study.report.table_transforms import format_level


class TextTable(NamedTuple):
    caption: str
    cells: pd.DataFrame  # of strings; its index is not shown
    label_column_count: int  # the leading columns, which identify a row

    @classmethod
    def from_indexed(cls, caption: str, table: pd.DataFrame) -> Self:
        """Turn each level of the index of `table` into a column."""
        labels = table.index.to_frame(index=False).map(format_level)
        cells = pd.concat([labels, table.reset_index(drop=True)], axis="columns")
        return cls(caption, cells, labels.shape[1])
