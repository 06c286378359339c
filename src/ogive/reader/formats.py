"""Load a file, a DataFrame or an array as a `CellTable`."""

import csv
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyreadstat
lazy from bs4 import UnicodeDammit
lazy from pyarrow.parquet import read_metadata

from ogive.errors import UserError, format_list
from ogive.reader.cells import NO_WORDS, YES_WORDS, CellTable, format_cell, normalize_value
from ogive.reader.options import InputOptions
from ogive.reader.workbooks import load_workbook
from ogive.responses.limits import MAX_FILE_BYTES, check_file_cell_count

DEFAULT_ENCODINGS = ["utf-8", "windows-1252"]  # what Excel, R and SPSS write without a BOM
SEPARATORS = "\t;|, "  # in order of preference; a comma may be a decimal mark
LABEL_NUMBER = re.compile(r"^[(\[]?-?\d+[\s.:=)\]-]+(?=[^\W\d])")  # the "1. " in "1. Yes"
PYREADSTAT_FUNCTIONS = {".zsav": "read_sav", ".xpt": "read_xport"} | {
    f".{suffix}": f"read_{suffix}" for suffix in ("sav", "dta", "sas7bdat")
}
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')


def load_file(path: Path, options: InputOptions) -> CellTable:
    if path.is_dir():
        raise UserError("The path is a directory. Name a file in it.")
    if not path.is_file():
        raise UserError("There is no such file. The examples are named blot and sai.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(
            f"The file exceeds the limit of {MAX_FILE_BYTES // 10**6} MB. Use a subset."
        )
    load = LOADERS.get(path.suffix.lower(), _load_text)
    if options.sheet and load is not load_workbook:
        raise UserError(f"--sheet is '{options.sheet}', but the file is not a workbook.")
    try:
        return load(path, options)
    except UserError, MemoryError:
        raise
    except Exception as error:  # each library has different exception types
        raise UserError(f"The file cannot be read as {path.suffix or 'text'}: {error}") from None


def load_array(data: Any, options: InputOptions) -> CellTable:
    """Load a DataFrame or a 2-D array. A DataFrame's index levels become the first columns."""
    if isinstance(data, pd.DataFrame):
        levels = ["" if name is None else name for name in data.index.names]
        frame = data.set_axis(data.columns.to_flat_index(), axis=1)
        return _convert_frame(frame.reset_index(names=levels, allow_duplicates=True), len(levels))
    # With dtype object, a ragged list is one-dimensional instead of a NumPy error.
    if np.asanyarray(data, object if isinstance(data, list | tuple) else None).ndim != 2:
        raise UserError("Expected a path, a DataFrame, or a 2-D array of people by items.")
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return _convert_numeric_array(data)
    frame = pd.DataFrame(data, columns=getattr(data, "columns", None))
    if not hasattr(data, "columns"):
        frame.columns = pd.RangeIndex(1, frame.shape[1] + 1)
    return _convert_frame(frame)


def _convert_numeric_array(data: np.ndarray) -> CellTable:
    """Factorize all columns at once, which is many times as fast as through a DataFrame."""
    check_file_cell_count(data.size)
    codes, unique_cells = pd.factorize(data.ravel(order="F"))
    codes += 1  # NaN has the code -1
    table = CellTable.from_indices(codes.reshape(data.shape, order="F"), ["NA", *unique_cells])
    return replace(table, names=tuple(map(str, range(1, data.shape[1] + 1))))


def _convert_frame(frame: pd.DataFrame, index_level_count: int = 0) -> CellTable:
    check_file_cell_count(frame.size)
    indices, cells = np.empty(frame.shape, np.int32), ["NA"]
    for index, (_, column) in enumerate(frame.items()):
        hashable = column.map(format_cell, na_action="ignore") if column.dtype == object else column
        codes, unique_cells = pd.factorize(hashable)
        indices[:, index] = np.where(codes < 0, 0, codes + len(cells))
        cells += list(unique_cells)
    return replace(
        CellTable.from_indices(indices, cells),
        names=tuple(format_cell(str(name)) for name in frame.columns),
        index_level_count=index_level_count,
        category_order=_get_category_order(frame.iloc[:, index_level_count:]),
    )


def _get_category_order(frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the order that all ordered columns share, if half the columns are categorical."""
    dtypes = [dtype for dtype in frame.dtypes if isinstance(dtype, pd.CategoricalDtype)]
    orders = {tuple(map(str, dtype.categories)) for dtype in dtypes if dtype.ordered}
    return orders.pop() if len(orders) == 1 and 2 * len(dtypes) >= frame.shape[1] else ()


def _decode_text(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and its encoding. Raise UnicodeError rather than accept a guessed one."""
    if encoding:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    logging.getLogger("bs4.dammit").disabled = True  # the caller reports failures
    decoded = UnicodeDammit(data, user_encodings=DEFAULT_ENCODINGS)
    accepted = [bom] if (bom := decoded.detector.sniffed_encoding) else DEFAULT_ENCODINGS
    encoding = decoded.original_encoding or ""
    if decoded.markup and (decoded.contains_replacement_characters or encoding not in accepted):
        raise UnicodeError
    return decoded.unicode_markup or "", encoding


def _load_text(path: Path, options: InputOptions) -> CellTable:
    try:
        text, encoding = _decode_text(path.read_bytes(), options.encoding)
        if "\0" in text or "\u0a00" in text:  # U+0A00 is a UTF-16 line feed in the wrong byte order
            raise UnicodeError
    except UnicodeError:
        raise UserError(
            f"The file is not {options.encoding or ' or '.join(DEFAULT_ENCODINGS)} text, and its "
            f"suffix is none of {format_list(LOADERS)}. Export it as CSV, or name its encoding "
            "with --encoding, such as cp1250 or shift-jis. UTF-16 with no byte-order mark needs "
            "--encoding utf-16-le or --encoding utf-16-be"
        ) from None
    if JSON_START.match(text):
        raise UserError(
            "The file is JSON, which ogive does not read. Export a CSV file with a row for each "
            "person and a column for each item, or with the columns id, item and response."
        )
    note = f"Read as {encoding}. If names look wrong, give --encoding."
    notes = [] if options.encoding or encoding.startswith("utf") else [note]
    separator = max(SEPARATORS, key=lambda candidate: _score_separator(text[:100_000], candidate))
    return replace(CellTable.from_rows(_split_rows(text, separator)), notes=notes)


def _split_rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline=None)
    stripped = (line.strip(" \n") for line in lines) if separator == " " else lines
    return csv.reader(stripped, delimiter=separator, skipinitialspace=True)


def _score_separator(text: str, separator: str) -> float:
    """Count the first rows that `separator` splits, plus those with the modal cell count."""
    rows = itertools.islice(_split_rows(text, separator), 200)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # Spaces often pad another separator, so their score is discounted.
    return (widths.total() + max(widths.values(), default=0)) / (4 if separator == " " else 1)


def _load_statistics_file(path: Path, options: InputOptions) -> CellTable:
    """Load an SPSS, Stata or SAS file. Its declared missing values become NaN."""
    read = getattr(pyreadstat, PYREADSTAT_FUNCTIONS[path.suffix.lower()])
    frame, metadata = read(path, encoding=options.encoding)
    value_labels = {}
    for name, raw_labels in metadata.variable_value_labels.items():
        labels = {code: LABEL_NUMBER.sub("", format_cell(raw_labels[code])) for code in raw_labels}
        value_labels[name] = {normalize_value(format_cell(code)): labels[code] for code in labels}
        if not options.categories and (replacements := _find_yes_before_no(labels)):
            frame[name] = frame[name].astype(object).replace(replacements)
    questions = tuple(label or "" for label in metadata.column_labels)
    return replace(_convert_frame(frame), questions=questions, value_labels=value_labels)


def _find_yes_before_no(labels: dict[float | str, str]) -> dict[float | str, str]:
    """Return labels such as 1 = yes and 2 = no, which numeric order would reverse, or {}."""
    for yes_code, no_code in itertools.pairwise(
        sorted(labels, key=lambda code: (type(code) is str, code))
    ):
        if (
            normalize_value(labels[yes_code]) in YES_WORDS
            and normalize_value(labels[no_code]) in NO_WORDS
        ):
            return {yes_code: labels[yes_code], no_code: labels[no_code]}
    return {}


def _load_parquet(path: Path, options: InputOptions) -> CellTable:
    metadata = read_metadata(path)
    check_file_cell_count(metadata.num_rows * metadata.num_columns)
    frame = pd.read_parquet(path)
    has_default_index = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    return _convert_frame(frame) if has_default_index else load_array(frame, options)


LOADERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], load_workbook),
    **dict.fromkeys(PYREADSTAT_FUNCTIONS, _load_statistics_file),
    ".parquet": _load_parquet,
}
