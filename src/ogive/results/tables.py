"""Read and write CSV tables that pandas, R and spreadsheets all parse the same way."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pandas as pd

from ogive.atomic import write_text
from ogive.errors import UserError

# A spreadsheet would evaluate text that starts like a formula, so it gets a leading apostrophe.
FORMULA_PATTERN = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]+$))")
TEXT_COLUMNS = (
    *("generator", "method", "weights", "versus_method", "versus_weights", "model"),
    *("item", "id", "time", "flag", "problems", "error", "message", "codes"),
    *("scale", "versus_scale", "outcome", "check", "choice", "likely_key", "shape", "parameter"),
    "group",
)


def get_table_path(directory: Path, name: str) -> Path:
    return directory / f"{name}.csv"


def write_tables(directory: Path, tables: Mapping[str, pd.DataFrame]) -> list[Path]:
    """Write every table with 7 significant digits, and return the paths."""
    for name, table in tables.items():
        escaped_table = _map_strings(table, _escape_formula)
        text = escaped_table.to_csv(index=False, float_format="%.7g", lineterminator="\n")
        # Excel reads UTF-8 only after a byte-order mark.
        write_text(get_table_path(directory, name), text if text.isascii() else f"\ufeff{text}")
    return [get_table_path(directory, name) for name in tables]


def read_table(directory: Path, name: str, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """Read the table `name`. `text_columns` and TEXT_COLUMNS are never parsed as numbers."""
    path = get_table_path(directory, name)
    if not path.is_file():
        raise UserError(f"{path} is missing. Repeat the command that wrote this directory.")
    dtypes = dict.fromkeys(map(_escape_formula, [*TEXT_COLUMNS, *text_columns]), str)
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values="")
    table = table.fillna(dict.fromkeys(TEXT_COLUMNS, ""))
    return _map_strings(table, _unescape_formula)


def _escape_formula(text: str) -> str:
    return f"'{text}" if FORMULA_PATTERN.match(text) else text


def _unescape_formula(text: str) -> str:
    return text.removeprefix("'") if FORMULA_PATTERN.match(text) else text


def _map_strings(table: pd.DataFrame, transform: Callable[[str], str]) -> pd.DataFrame:
    """Apply `transform` to every header and cell that is a string, in columns of any dtype."""

    def transform_value(value: object) -> object:
        return transform(value) if isinstance(value, str) else value

    result = table.rename(columns=transform_value)
    for index, (_, column) in enumerate(table.items()):
        if pd.api.types.is_numeric_dtype(column):
            continue
        if any(transform(text) != text for text in column.unique() if isinstance(text, str)):
            result.isetitem(index, column.map(transform_value))
    return result
