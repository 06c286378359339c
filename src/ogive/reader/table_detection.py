"""Locate the header and the data rows in a sheet that may also have titles, notes and totals."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np

from ogive.errors import UserError, format_list
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import BLANK_ID, CellTable, is_integer, is_number, normalize_value
from ogive.reader.name_patterns import ID_NAME, KEY_LABEL, TOTALS_LABEL

SEARCH_ROW_COUNT = 40  # the number of rows that are searched for the header, and for footnotes
TOP_SUMMARY_ROW_COUNT = 3  # the number of first data rows that may be a key or totals
BOTTOM_SUMMARY_ROW_COUNT = 6  # likewise, of last rows
CONTEXT_ROW_COUNT = 2000  # on each side of a row, in which its values are counted
MIN_COMMON_COUNT = 3  # of the occurrences there, for a value to count as a response
MIN_RESPONSE_SHARE = 0.5  # of a row's non-blank cells, for it to count as a row of responses


def extract_table(sheet: CellTable, header: bool | None) -> CellTable:
    """Return the data rows of `sheet`, with column names. Inner rows of blank cells are kept."""
    cell_counts = np.count_nonzero(sheet.text_ids, axis=1)  # (row,): non-blank cells
    is_filled = cell_counts > 0
    if not is_filled.any():
        raise UserError("The file is empty.")
    top_row = _find_top_row(sheet, cell_counts)
    has_header = _is_header(sheet, top_row) if header is None else header
    start, stop = top_row + has_header, _find_stop_row(sheet, cell_counts)
    while has_header and start < stop and _is_question_row(sheet, start):
        start += 1
    is_data = np.zeros_like(is_filled)
    is_data[start:stop] = True
    if has_header:  # concatenated files repeat it
        is_data &= (sheet.text_ids != sheet.text_ids[top_row]).any(axis=1)
    rows = range(start, stop)
    for row in {*rows[:TOP_SUMMARY_ROW_COUNT], *rows[-BOTTOM_SUMMARY_ROW_COUNT:]}:
        is_data[row] &= not _is_summary_row(sheet, row, start)
    has_separator = sheet.row_lengths > 1
    is_data &= is_filled | has_separator
    if not (is_data & is_filled).any():
        raise UserError("The file has no rows of responses.")

    numbers = sheet.row_numbers
    notes = [] if has_header else ["No header: columns are numbered from 1."]
    if skipped := [
        number for number in numbers[~is_data & is_filled] if number != numbers[top_row]
    ]:
        notes.append(f"Rows left out as titles, keys, totals or notes: {format_list(skipped)}.")
    if trailing := numbers[stop:][(has_separator & ~is_filled)[stop:]].tolist():
        notes.append(f"Empty rows left out at the end: {format_list(trailing)}.")
    body = sheet.take_rows(is_data)
    names = _read_names(sheet, top_row, body) if has_header else _generate_names(body)
    _check_row_lengths(body)
    questions = (
        sheet.get_texts(sheet.text_ids[top_row + 1]) if has_header and start > top_row + 1 else []
    )
    return replace(body, names=names, questions=tuple(questions), notes=sheet.notes + notes)


def deduplicate_names(table: CellTable) -> CellTable:
    """Number duplicate column names. A column named by its marks takes its question's name."""
    names = list(table.names)
    marks = [column for column in range(1, len(names)) if is_number(normalize_value(names[column]))]
    if set(np.diff(marks)) == {2} and all(" " in names[column - 1] for column in marks):
        for column in marks:
            names[column] = f"{names[column - 1]} (marks)"
    name_counts = Counter(names)
    numbers = {name: itertools.count(1) for name in name_counts}
    duplicates = [column for column, name in enumerate(names) if name and name_counts[name] > 1]
    for column in duplicates:
        candidates = (f"{names[column]} ({number})" for number in numbers[names[column]])
        names[column] = next(name for name in candidates if name not in name_counts)
    return replace(table, names=tuple(names), renamed_columns=frozenset(duplicates))


def _get_response_share(sheet: CellTable, row: int) -> float:
    """Return the proportion of non-blank cells in `row` that are known, or common in other rows."""
    text_ids = sheet.text_ids[row][sheet.text_ids[row] != BLANK_ID]
    window = sheet.text_ids[max(row - CONTEXT_ROW_COUNT, 0) : row + CONTEXT_ROW_COUNT]
    other_rows = window[(window != sheet.text_ids[row]).any(axis=1)]
    counts = np.bincount(other_rows.ravel(), minlength=len(sheet.texts))
    is_common = counts[text_ids] >= MIN_COMMON_COUNT
    is_known = [value in sheet.known_values for value in sheet.values[text_ids]]
    return float(np.mean(is_common | is_known))


def _is_text_row(sheet: CellTable, row: int) -> bool:
    return _get_response_share(sheet, row) < MIN_RESPONSE_SHARE


def _find_top_row(sheet: CellTable, cell_counts: np.ndarray) -> int:
    """Return the header row, or else the first data row. Titles fill fewer cells than either."""
    rows = np.flatnonzero(cell_counts)[:SEARCH_ROW_COUNT].tolist()
    median_count = np.median(cell_counts[cell_counts > 0])
    text_rows = []
    for row in rows:
        if _is_text_row(sheet, row):
            text_rows.append(row)
        elif cell_counts[row] >= median_count:
            break
    widest_row = max(
        text_rows, key=lambda row: len({*sheet.text_ids[row]} - {BLANK_ID}), default=None
    )
    if widest_row is not None and cell_counts[widest_row] > max(1, median_count / 2):
        return widest_row
    for row in rows:
        if row not in text_rows or cell_counts[row] > median_count / 2:
            return row
    raise UserError(
        f"The first {len(rows)} non-blank rows have no header and no responses. "
        "Delete the text above the table."
    )


def _is_header(sheet: CellTable, row: int) -> bool:
    if _is_text_row(sheet, row):
        return True
    values = [value for value in sheet.values[sheet.text_ids[row]] if value]
    numbers = [int(value) for value in values if is_integer(value)]
    if len(numbers) < 3 or numbers[0] not in (0, 1) or (np.diff(numbers) != 1).any():
        return False
    if not ID_NAME.fullmatch(values[0]):
        raise AmbiguousInputError(
            f"Row {sheet.row_numbers[row]} ({format_list(values)}) seems to be a header. "
            "If it holds responses, give --no-header.",
            header=True,
        )
    return True


def _is_question_row(sheet: CellTable, row: int) -> bool:
    """Return True if `row` holds question texts, which survey tools put under the header."""
    texts = sheet.get_texts(sheet.text_ids[row])
    min_length = 3 if len(sheet.text_ids) > 20 else 13  # in a tiny file, any response may be rare
    question_count = sum(len(text) >= min_length and not is_integer(text) for text in texts)
    return 2 * question_count > len(texts) and _get_response_share(sheet, row) == 0


def _is_summary_row(sheet: CellTable, row: int, start: int) -> bool:
    """Return True if `row` is labeled as a key or totals, or sums the 0/1 rows from `start`."""
    values = sheet.values[sheet.text_ids[row]]
    label = next(filter(None, values), "")
    is_totals = TOTALS_LABEL.fullmatch(label) and _is_text_row(sheet, row)
    if is_totals or KEY_LABEL.fullmatch(label):
        return True
    totals = (sheet.values == "1")[sheet.text_ids[start:row]].sum(axis=0)
    match_count = np.sum((values == totals.astype(str)) & (totals > 1))
    return not values[0] and match_count > max(2, 0.8 * len(values) - 2)


def _find_stop_row(sheet: CellTable, cell_counts: np.ndarray) -> int:
    """Return the index after the last non-blank row that is not a footnote."""
    rows = np.flatnonzero(cell_counts).tolist()
    for row in rows[::-1][:SEARCH_ROW_COUNT]:
        value = next(filter(None, sheet.values[sheet.text_ids[row]]), "")
        is_unsplit = sheet.row_lengths[row] == 1
        is_note = cell_counts[row] == 1 and (is_unsplit or value.count(" ") > 2 or ": " in value)
        if not (is_note and _get_response_share(sheet, row) == 0):
            return row + 1
    return rows[-1] + 1


def _read_names(sheet: CellTable, header_row: int, body: CellTable) -> tuple[str, ...]:
    names = sheet.get_texts(sheet.text_ids[header_row])
    width = sheet.row_lengths[header_row]
    # R's write.table gives its row names no header cell.
    has_row_names = (body.row_lengths > width).all() and body.text_ids[:, width].any()
    return ("", *names[:-1]) if has_row_names else tuple(names)


def _generate_names(body: CellTable) -> tuple[str, ...]:
    """Number the non-blank columns from 1."""
    is_filled = body.text_ids.any(axis=0)
    return tuple(np.where(is_filled, is_filled.cumsum().astype(str), "").tolist())


def _check_row_lengths(body: CellTable) -> None:
    """Raise if a row has extra or too few cells, since its responses may have shifted."""
    lengths, is_filled = body.row_lengths, body.text_ids != BLANK_ID
    modal_length = np.bincount(lengths[is_filled.any(axis=1)]).argmax()
    min_length = np.flatnonzero(is_filled[:, :modal_length].any(axis=0))[-1] + 1
    is_short = is_filled.any(axis=1) & (lengths < min_length)
    if (is_invalid := is_short | is_filled[:, modal_length:].any(axis=1)).any():
        raise UserError(
            f"Row {body.row_numbers[is_invalid][0]} has {lengths[is_invalid][0]} cells, and most "
            f"rows have {modal_length}. Give it one cell per column, blank for a missing response."
        )
