"""Reshape wide, long or pattern-frequency rows to one row per person and time."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from ogive.errors import UserError, resolve_choice
from ogive.reader.cells import BLANK_ID, CellTable, is_integer
from ogive.reader.column_roles import ColumnRoles
from ogive.reader.columns import Columns
from ogive.reader.groups import get_row_labels
from ogive.reader.name_lookup import NameLookup
from ogive.reader.options import InputOptions
from ogive.responses.limits import check_size
from ogive.responses.occasions import sort_times


@dataclass(frozen=True, eq=False)
class WideTable:
    text_ids: np.ndarray  # (row, item): indices into the source table's texts
    items: list[str]
    ids: list[str]
    times: list[str]  # each row's occasion; empty without a time column
    groups: list[str]  # each row's group label; empty without labels
    occasions: list[str] = field(default_factory=list)  # the distinct times, in order

    def take_rows(self, rows: np.ndarray) -> WideTable:
        ids, times, groups = (
            [labels[row] for row in rows] if labels else []
            for labels in (self.ids, self.times, self.groups)
        )
        return replace(self, text_ids=self.text_ids[rows], ids=ids, times=times, groups=groups)

    def get_text_ids(self, items: Iterable[str]) -> np.ndarray:
        """Return the (row, item) cells of `items`, which are blank for an absent item."""
        indices = [self.items.index(item) if item in self.items else -1 for item in items]
        return np.pad(self.text_ids, ((0, 0), (0, 1)), constant_values=BLANK_ID)[:, indices]


def reshape_to_wide(columns: Columns, roles: ColumnRoles, stored_items: list[str]) -> WideTable:
    """If `stored_items` is not empty, keep only those items, under their stored names."""
    table = columns.table
    groups = get_row_labels(table, roles.group, columns.options)
    if (roles.id, roles.frequency, roles.time, roles.group) != (None, None, None, None):
        is_person = table.text_ids.any(axis=1)  # a blank row is not
        table, groups = table.take_rows(is_person), list(compress(groups, is_person))
    if roles.item is None:
        wide = _expand_wide_rows(table, roles, groups)
    else:
        wide = _pivot_long_rows(table, roles, groups, columns.options, stored_items)
    if stored_items:
        names = {index: name for name, index in NameLookup(wide.items).match(stored_items).items()}
        wide = replace(wide, items=[names[index] for index in range(len(wide.items))])
    return _select_times(wide, columns.options)


def _select_times(wide: WideTable, options: InputOptions) -> WideTable:
    times = dict.fromkeys(wide.times)
    if not times and (options.times or options.occasion is not None):
        option = "--times" if options.times else "--occasion"
        raise UserError(f"{option} requires --time, the column of occasions.")
    order = list(dict.fromkeys(resolve_choice("time", time, times) for time in options.times))
    if options.occasion is not None:
        time = resolve_choice("occasion", options.occasion, order or times)
        return replace(wide.take_rows(np.flatnonzero(np.array(wide.times) == time)), times=[])
    if order:
        wide = wide.take_rows(np.flatnonzero(np.isin(wide.times, order)))
    return replace(wide, occasions=order or sort_times(times))


def _expand_wide_rows(table: CellTable, roles: ColumnRoles, groups: list[str]) -> WideTable:
    items = [table.names[column] for column in roles.items]
    check_size(len(table.text_ids), len(items))
    times = [] if roles.time is None else table.get_texts(_get_required_column(table, roles.time))
    wide = WideTable(table.text_ids[:, roles.items], items, [], times, groups)
    if roles.frequency is not None:
        counts = _parse_frequencies(table, roles.frequency)
        check_size(sum(counts), len(items))
        wide = wide.take_rows(np.repeat(np.arange(len(counts)), counts))
    if roles.id is None or roles.frequency is not None:
        return replace(wide, ids=[str(row + 1) for row in range(len(wide.text_ids))])
    ids = zip(table.get_texts(table.text_ids[:, roles.id]), table.row_numbers, strict=True)
    return replace(wide, ids=[f"row {row}" if text in ("", "NA") else text for text, row in ids])


def _pivot_long_rows(
    table: CellTable,
    roles: ColumnRoles,
    groups: list[str],
    options: InputOptions,
    stored_items: list[str],
) -> WideTable:
    *keys, item_cells = (_get_required_column(table, column) for column in roles.key)
    rows, row_keys = pd.MultiIndex.from_arrays(keys).factorize()
    item_indices, item_ids = pd.factorize(item_cells)
    selected = _select_items(table.get_texts(item_ids), table, options, stored_items)
    check_size(len(row_keys), len(selected))
    targets = np.full(len(item_ids), len(selected))  # an extra column receives the excluded items
    targets[selected] = range(len(selected))
    text_ids = np.full((len(row_keys), len(selected) + 1), BLANK_ID, np.int32)
    text_ids[rows, targets[item_indices]] = table.text_ids[:, roles.items[0]]
    ids, *times = map(table.get_texts, row_keys.to_frame().to_numpy().T)
    items = table.get_texts(item_ids[selected])
    groups = _collapse_group_labels(groups, rows, ids) if groups else []
    return WideTable(text_ids[:, :-1], items, ids, times[0] if times else [], groups)


def _collapse_group_labels(labels: list[str], rows: np.ndarray, ids: list[str]) -> list[str]:
    """Return the label of each wide row. `rows` maps each long row to an index into `ids`."""
    long_labels, wide_labels = np.array(labels, object), np.empty(len(ids), object)
    wide_labels[rows] = long_labels
    if len(conflicts := np.flatnonzero(wide_labels[rows] != long_labels)):
        row = rows[conflicts[0]]
        raise UserError(
            f"--group: id {ids[row]} has both '{labels[conflicts[0]]}' and '{wide_labels[row]}'. "
            "All rows of a person must have the same label."
        )
    return wide_labels.tolist()


def _select_items(
    names: list[str], table: CellTable, options: InputOptions, stored_items: list[str]
) -> list[int]:
    """Return the indices into `names`, the items of a long table, that are kept."""
    ignored = NameLookup([*names, *table.names], "name").select(options.ignore, "--ignore")
    lookup = NameLookup(names, "item")
    if stored_items:
        selected = list(lookup.match(stored_items).values())
    else:
        selected = lookup.select(options.items, "--items")
    return [index for index in selected or range(len(names)) if index not in ignored]


def _get_required_column(table: CellTable, column: int) -> np.ndarray:
    if rows := table.row_numbers[table.find_empty_rows(column)].tolist():
        raise UserError(f"Column '{table.names[column]}' is empty in row {rows[0]}.")
    return table.text_ids[:, column]


def _parse_frequencies(table: CellTable, column: int) -> list[int]:
    values = table.values[table.text_ids[:, column]]
    if invalid := [value for value in values if not is_integer(value) or int(value) < 0]:
        location = table.describe_first_cell([column], invalid)
        raise UserError(f"{location}. A frequency must be a non-negative integer.")
    return [int(value) for value in values]
