"""The entry points of the reader, for every source and layout."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ogive import bundled
from ogive.errors import UserError
from ogive.reader import formats, notes, stored_coding
from ogive.reader.ambiguity import read_unambiguously
from ogive.reader.cells import BINARY_VALUES, MISSING_VALUES, CellTable, normalize_value
from ogive.reader.column_roles import ColumnRoles, assign_roles
from ogive.reader.columns import Columns
from ogive.reader.groups import assign_groups
from ogive.reader.layouts import WideTable, reshape_to_wide
from ogive.reader.options import InputOptions
from ogive.reader.recoding import apply_coding, build_coding, score_omitted
from ogive.reader.scale_detection import check_end_codes, detect_scale
from ogive.reader.table_detection import deduplicate_names, extract_table
from ogive.responses.coding import Coding
from ogive.responses.responses import Responses
from ogive.responses.screening import Screening, get_screening_notes

FIXED_WIDTH_RECORD = re.compile(r"[0-9A-E][0-9A-E. ]{4,}")
ALREADY_READ_MESSAGE = "These responses are already read. Pass input options to `read`."


def read_responses(source: Any, options: InputOptions) -> Responses:
    """Read `source`: a path, an example's name, a DataFrame, a 2-D array, or Responses."""
    return read_and_screen(source, options)[0]


def read_and_screen(source: Any, options: InputOptions) -> tuple[Responses, Screening]:
    """Return the responses and their screening, so that a caller need not repeat it."""
    if not isinstance(source, Responses):
        responses = _read_source(source, options, None)
        screening = Screening(responses)
        notes = (*responses.notes, *get_screening_notes(screening))
        return replace(responses, notes=notes), screening
    if options != InputOptions(group=options.group):
        raise UserError(ALREADY_READ_MESSAGE)
    responses = assign_groups(source, options.group)
    return responses, Screening(responses)


def read_with_coding(source: Any, options: InputOptions, coding: Coding) -> Responses:
    """Read new responses to the items of `coding`, in its item order and with its categories."""
    stored_coding.reject_coding_options(options)
    if options.omitted == "wrong":
        coding = replace(coding, omitted="wrong")
    if options.group == "form" and "group" not in coding.layout:
        raise UserError("Remove --group form: the forms of new responses have no stored labels.")
    if not isinstance(source, Responses):
        return _read_source(source, options, coding)
    if options != InputOptions(omitted=options.omitted, group=options.group):
        raise UserError(ALREADY_READ_MESSAGE)
    source = assign_groups(source, options.group)
    responses, items = stored_coding.recode_responses(source, stored_coding.add_synonyms(coding))
    return _attach_coding(responses, coding, items, notes.describe_match(coding, items))


def _read_source(source: Any, options: InputOptions, coding: Coding | None) -> Responses:
    """Load and parse `source`. If `coding` is None, detect it."""
    is_file = isinstance(source, str | os.PathLike)
    load = formats.load_file if is_file else formats.load_array
    stored_values = stored_coding.get_scale_values(coding) if coding else set()
    sheet_cache: dict[str | None, CellTable] = {}

    def read_sheet(options: InputOptions) -> Responses:
        if options.sheet not in sheet_cache:
            sheet_cache[options.sheet] = load(data, options)
        categories = map(normalize_value, options.categories)
        known_values = frozenset([*stored_values, *categories, *BINARY_VALUES, *MISSING_VALUES])
        table = replace(sheet_cache[options.sheet], known_values=known_values)
        table = deduplicate_names(table if table.names else extract_table(table, options.header))
        return (
            _parse_with_coding(table, options, coding) if coding else _parse_table(table, options)
        )

    try:
        data = bundled.locate_data(os.fspath(source)) if is_file else source
        if is_file and not options.time:
            options = options.model_copy(update={"time": bundled.TIME_COLUMNS.get(data)})
        return read_unambiguously(read_sheet, options)
    except UserError as error:
        raise UserError(f"{Path(source) if is_file else 'The data'}: {error}") from None


def _parse_table(table: CellTable, options: InputOptions) -> Responses:
    categories = options.categories or table.category_order
    columns = Columns(table, options.model_copy(update={"categories": categories}))
    roles = assign_roles(columns, [])
    wide = reshape_to_wide(columns, roles, [])
    _check_item_count(table, wide.items)
    counts = dict(zip(wide.items, map(columns.count_values, wide.text_ids.T), strict=True))
    scale = detect_scale(columns, roles.items, list(counts.values()))
    check_end_codes(columns, roles.items, scale, wide.text_ids)
    coding = replace(build_coding(columns, counts, scale), layout=_get_layout(columns, roles))
    responses = _build_responses(columns, wide, coding)
    if len(coding.categories) < 2 or responses.observed.any(axis=1).sum() < 2:
        raise UserError("At least two people and two items must have responses.")
    unanswered = [item for item in counts if not counts[item]]
    messages = [
        *table.notes,
        *notes.describe_list("Items", list(coding.categories)),
        *notes.describe_coding(coding, scale.labels),
        *notes.describe_value_labels(columns, roles.items),
        *notes.describe_columns(table, roles),
        *notes.describe_list("Items left out, as nobody answered them", unanswered),
    ]
    return _attach_coding(responses, coding, wide.items, messages)


def _parse_with_coding(table: CellTable, options: InputOptions, coding: Coding) -> Responses:
    columns = Columns(table, stored_coding.merge_options(options, coding, table.names))
    roles = assign_roles(columns, list(coding.categories))
    wide = reshape_to_wide(columns, roles, list(coding.categories))
    extended_coding = stored_coding.add_synonyms(coding)
    stored_coding.check_values(columns, roles.items, wide, extended_coding)
    responses = _build_responses(columns, wide, extended_coding)
    messages = notes.describe_match(coding, wide.items) + notes.describe_columns(table, roles)
    return _attach_coding(responses, coding, wide.items, table.notes + messages)


def _check_item_count(table: CellTable, items: list[str]) -> None:
    if len(items) >= 2:
        return
    if records := list(filter(FIXED_WIDTH_RECORD.fullmatch, table.get_texts(table.text_ids[-1]))):
        raise UserError(
            f"The layout seems to be fixed-width: one cell holds '{records[-1][:40]}'. Put "
            "separators between the responses, or pass a DataFrame from pandas.read_fwf."
        )
    content = f"only the item '{items[0]}'" if items else "no column of responses"
    raise UserError(f"The table has {content}. At least two items are required, one per column.")


def _get_layout(columns: Columns, roles: ColumnRoles) -> dict[str, str]:
    """Return the layout options to store, as option -> column name."""
    layout = {"id": roles.id if columns.options.id else None, "time": roles.time}
    layout["group"] = roles.group
    if roles.item is not None:
        layout |= {"id": roles.id, "item_column": roles.item, "response_column": roles.items[0]}
    names = columns.table.names
    return {option: names[column] for option, column in layout.items() if column is not None}


def _build_responses(columns: Columns, wide: WideTable, coding: Coding) -> Responses:
    table, text_ids = columns.table, wide.get_text_ids(coding.categories)
    codes = apply_coding(coding, text_ids, np.where(columns.is_answer, table.values, ""))
    texts = np.where(columns.is_answer, np.array(table.texts, dtype=object), "")
    choices = texts[text_ids] if coding.key else None
    ids, times, occasions = map(tuple, (wide.ids, wide.times, wide.occasions))
    responses = Responses(codes, (), ids, times, occasions=occasions, choices=choices)
    return assign_groups(responses, tuple(wide.groups) or columns.options.group)


def _attach_coding(
    responses: Responses, coding: Coding, present_items: list[str], messages: list[str]
) -> Responses:
    """Add the item metadata of `coding` and the notes `messages`, and score omitted answers."""
    items = tuple(coding.categories)
    if coding.omitted == "wrong":
        responses = score_omitted(responses, np.isin(items, present_items))
    return replace(
        responses,
        items=items,
        labels=tuple(coding.labels),
        notes=(*messages, *notes.describe_rows(responses)),
        points=tuple(tuple(points) for points in map(coding.points.get, items) if points),
        item_labels=tuple(tuple(labels) for labels in map(coding.item_labels.get, items) if labels),
        coding=coding,
    )
