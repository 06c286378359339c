"""Assign each column a role: id, time, frequency, group, item, or none."""

from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from ogive.errors import UserError, format_list
from ogive.reader import name_patterns as patterns
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import normalize_value
from ogive.reader.columns import Columns
from ogive.reader.groups import GROUP_KEYWORDS
from ogive.reader.item_detection import detect_items
from ogive.reader.long_format_detection import check_single_row_per_person, find_key_extension


@dataclass
class ColumnRoles:
    """Column indices. A long table has `item`, and its one response column in `items`."""

    id: int | None
    time: int | None
    frequency: int | None
    item: int | None
    group: int | None
    items: list[int] = field(default_factory=list)
    excluded: list[int] = field(default_factory=list)

    @property
    def key(self) -> list[int]:
        """The columns that identify a row."""
        return [column for column in (self.id, self.time, self.item) if column is not None]

    @property
    def assigned(self) -> list[int]:
        optional_columns = (self.frequency, self.group)
        return self.key + self.items + [column for column in optional_columns if column is not None]

    @property
    def pattern(self) -> list[int]:
        """The assigned columns that distinguish the rows of a table of pattern frequencies."""
        return self.items + ([] if self.group is None else [self.group])


def assign_roles(columns: Columns, stored_items: list[str]) -> ColumnRoles:
    """Apply the options, and detect the other roles. `stored_items`, if any, are the only items."""
    options, table = columns.options, columns.table
    keys = ("id", "time", "frequency", "item_column", "response_column")
    id_column, time, frequency, item, response = map(columns.get_option_column, keys)
    roles = ColumnRoles(id_column, time, frequency, item, _find_group_column(columns))
    roles.items = [] if response is None else [response]
    if roles.item is None and (roles.items or not columns.lookup.has_any(options.items)):
        roles.item = _detect_item_column(columns, stored_items)
    is_long = roles.item is not None or response is not None
    if is_long:  # --items and --ignore may name items instead of columns
        ignored = [column for name in options.ignore for column in columns.lookup.find_all(name)]
    else:
        ignored = columns.lookup.select(options.ignore, "--ignore")
        roles.items = _select_named_items(columns, stored_items, roles.assigned + ignored)
    use_counts = Counter(roles.assigned + ignored)
    if duplicates := [column for column, count in use_counts.items() if count > 1]:
        raise UserError(f"The options name column '{table.names[duplicates[0]]}' twice.")

    non_empty = [column for column, counts in enumerate(columns.counts) if counts]
    unassigned = [column for column in non_empty if column not in use_counts]
    (_assign_long_roles if is_long else _assign_wide_roles)(columns, roles, unassigned)
    present = {column for column in non_empty if column >= table.index_level_count}
    present |= {column for column, name in enumerate(columns.names) if name}
    roles.excluded = sorted(present - set(roles.assigned))
    return roles


def _find_group_column(columns: Columns) -> int | None:
    name = columns.options.group
    if not isinstance(name, str) or (name in GROUP_KEYWORDS and not columns.lookup.find_all(name)):
        return None
    return columns.get_option_column("group")


def _detect_item_column(columns: Columns, stored_items: list[str]) -> int | None:
    """Return the column of item names, if the table is long."""
    indices = range(len(columns.names))
    if not stored_items:
        named_columns = columns.match_names(patterns.ITEM_NAME, indices)
        return next((column for column in named_columns if not columns.is_unique(column)), None)
    if any(map(columns.lookup.find_all, stored_items)):
        return None
    values = set(map(normalize_value, stored_items))
    candidates = columns.filter_by_values(indices, values)
    if all(value.isdecimal() for value in values):  # any numeric column could contain them
        candidates = columns.match_names(patterns.ITEM_NAME, candidates)
    return max(candidates, key=lambda column: columns.get_share(column, values), default=None)


def _select_named_items(
    columns: Columns, stored_items: list[str], reserved: list[int]
) -> list[int]:
    """Return the columns of `stored_items`, or of --items. A range skips `reserved` columns."""
    if stored_items:
        return _exclude_columns(list(columns.lookup.match(stored_items).values()), reserved)
    parts = columns.options.items
    skipped = [column for column in reserved if columns.table.names[column] not in parts]
    return _exclude_columns(columns.lookup.select(parts, "--items"), skipped)


def _assign_long_roles(columns: Columns, roles: ColumnRoles, unassigned: list[int]) -> None:
    named_columns = columns.match_names(patterns.RESPONSE_NAME, unassigned)
    unassigned = [
        column for column in unassigned if not columns.is_unique(column) or column in named_columns
    ]
    if roles.id is None:
        ids = _drop_group_ids(columns, columns.match_names(patterns.ID_NAME, unassigned))
        roles.id = max(ids, key=columns.count_distinct, default=None)
    unassigned = _exclude_columns(unassigned, roles.assigned)
    narrow_range = columns.drop_wide_range(unassigned)
    coded_columns = [column for column in narrow_range if not columns.is_free_text(column)]
    responses = roles.items or named_columns or coded_columns or unassigned
    if len(responses) == 1:
        roles.items = responses
    other_columns = _exclude_columns(unassigned, responses)
    if roles.id is None and roles.items and len(other_columns) == 1:
        roles.id = other_columns[0]
    if roles.id is None or roles.item is None or not roles.items:
        raise _create_missing_role_error(columns, roles, responses, other_columns)
    if roles.frequency is not None:
        raise UserError("--frequency requires one pattern per row, not a table in long format.")
    _check_unique_key(columns, roles, _exclude_columns(other_columns, [roles.id]))


def _create_missing_role_error(
    columns: Columns, roles: ColumnRoles, responses: list[int], other_columns: list[int]
) -> UserError:
    """Suggest the `other_columns` with the most distinct values as id, then as item column."""
    by_cardinality = iter(sorted(other_columns, key=columns.count_distinct, reverse=True))
    keys = {"id": roles.id, "item_column": roles.item}
    suggested_columns = {
        option: next(by_cardinality, None) for option in keys if keys[option] is None
    }
    if not roles.items:
        varying = [column for column in responses if columns.count_distinct(column) > 1]
        suggested_columns["response_column"] = min(varying, key=columns.is_free_text, default=None)
    names = columns.table.names
    options = " and ".join(f"--{option.replace('_', '-')}" for option in suggested_columns)
    message = (
        f"The table is in long format, with one response per row. Select {options} from its "
        f"columns: {format_list(filter(None, names))}."
    )
    suggestion = {
        key: "" if column is None else names[column] for key, column in suggested_columns.items()
    }
    if not all(suggestion.values()):
        return UserError(message)
    message += f" The likeliest: {format_list(suggestion.values())}."
    return AmbiguousInputError(message, **suggestion)


def _assign_wide_roles(columns: Columns, roles: ColumnRoles, unassigned: list[int]) -> None:
    levels = [column for column in unassigned if column < columns.table.index_level_count]
    ids = columns.match_names(patterns.ID_NAME, unassigned)
    ids = [column for column in ids if _is_plausible_id(columns, column, roles.time, unassigned)]
    unassigned = _exclude_columns(unassigned, levels)
    row_indices = columns.match_names(patterns.ROW_INDEX_NAME, unassigned[:1])
    row_indices = list(filter(columns.is_unique, row_indices))
    unassigned = _exclude_columns(unassigned, ids + row_indices)
    has_ids = roles.id is not None or bool(ids)
    if roles.frequency is None and not has_ids:
        roles.frequency = _detect_frequency_column(columns, unassigned, roles.pattern)
    if roles.id is None and roles.frequency is None:
        named_columns = sorted(_drop_group_ids(columns, ids), key=columns.is_unique, reverse=True)
        levels.sort(key=columns.count_distinct, reverse=True)
        named_columns += [
            level for level in levels if columns.names[level] and columns.is_unique(level)
        ]
        leading = [column for column in unassigned[:1] if _has_id_values(columns, column, roles)]
        roles.id = next(iter(named_columns + row_indices + leading + levels), None)
    unassigned = _exclude_columns(unassigned, roles.assigned)
    named_levels = [level for level in levels if columns.names[level]]
    candidates = _exclude_columns(named_levels + ids, roles.assigned) + unassigned
    is_declared = columns.options.id is not None or roles.time is not None
    if roles.id in ids or (roles.id is not None and is_declared):
        _check_unique_key(columns, roles, candidates)
    elif roles.frequency is None and roles.time is None and not roles.items:
        candidates += [level for level in named_levels if level == roles.id]
        check_single_row_per_person(columns, None, candidates)
    if not roles.items and roles.frequency is None and not has_ids:
        _check_no_frequency_column(columns, unassigned, roles.pattern)
    roles.items = roles.items or detect_items(columns, unassigned)


def _exclude_columns(columns: list[int], removed: list[int]) -> list[int]:
    return [column for column in columns if column not in removed]


def _is_plausible_id(
    columns: Columns, column: int, time: int | None, reference_columns: list[int]
) -> bool:
    unique = columns.is_unique(column) if time is None else columns.has_unique_rows([column, time])
    return unique or _has_unshared_value(columns, column, reference_columns)


def _has_id_values(columns: Columns, column: int, roles: ColumnRoles) -> bool:
    is_text = bool(roles.items) and columns.is_free_text(column)
    return columns.is_unique(column) and (columns.is_wide_range(column) or is_text)


def _drop_group_ids(columns: Columns, ids: list[int]) -> list[int]:
    """Remove from `ids` the columns that identify groups of people, such as school_id."""
    named_columns = columns.match_names(patterns.GROUP_NAME, ids)
    return [column for column in ids if column not in named_columns or columns.is_unique(column)]


def _has_unshared_value(columns: Columns, column: int, reference_columns: list[int]) -> bool:
    """Return True if `column` has a value that all `reference_columns` lack; items rarely do."""
    other_columns = columns.drop_wide_range(_exclude_columns(reference_columns, [column]))
    return not columns.get_values(other_columns).issuperset(columns.counts[column])


def _detect_frequency_column(
    columns: Columns, unassigned: list[int], items: list[int]
) -> int | None:
    for column in columns.match_names(patterns.FREQUENCY_NAME, unassigned):
        other_columns = _exclude_columns(unassigned + items, [column])
        may_be_item = len(columns.names[column]) == 1 and not columns.is_wide_range(column)  # n, f
        if may_be_item or not columns.has_only_counts(column):
            continue
        if _has_unshared_value(columns, column, other_columns) and columns.has_unique_rows(
            other_columns
        ):
            return column
    return None


def _check_no_frequency_column(
    columns: Columns, unassigned: list[int], assigned: list[int]
) -> None:
    """Raise if a column may hold frequencies: on a short test, people would repeat patterns."""
    narrow_range = columns.drop_wide_range(unassigned)
    named_columns = columns.match_names(patterns.FREQUENCY_NAME, unassigned)
    candidates = [
        column for column in named_columns if _has_unshared_value(columns, column, narrow_range)
    ]
    covariates = columns.match_names(patterns.COVARIATE_NAME, unassigned)
    candidates += _exclude_columns(unassigned, narrow_range + covariates)
    for column in filter(columns.has_only_counts, candidates):
        items, name = _exclude_columns(narrow_range, [column]), columns.table.names[column]
        is_short = len(columns.get_values(items)) ** len(items) <= 8 * len(columns.table.text_ids)
        if items and is_short and name and columns.has_unique_rows(items + assigned):
            raise AmbiguousInputError(
                f"Column '{name}' may count the people with each pattern. If it does not, exclude "
                "it with --ignore.",
                frequency=name,
            )


def _check_unique_key(columns: Columns, roles: ColumnRoles, other_columns: list[int]) -> None:
    """Raise if two rows have the same id, time and item. One of `other_columns` may be the time."""
    table, key, id_column = columns.table, roles.key, roles.key[0]
    is_duplicate = pd.DataFrame(table.text_ids[:, key]).duplicated().to_numpy()
    is_duplicate = is_duplicate & ~table.find_empty_rows(id_column)
    if not is_duplicate.any():
        return
    is_wide, is_systematic = roles.item is None, is_duplicate.mean() > 0.1
    if is_wide and is_systematic and not roles.items and roles.time is None:
        check_single_row_per_person(columns, id_column, other_columns)
    row = table.text_ids[is_duplicate.argmax()]
    row_numbers = table.row_numbers[(table.text_ids[:, key] == row[key]).all(axis=1)]
    values = " and ".join(f"{table.names[column]} '{table.texts[row[column]]}'" for column in key)
    message = f"Rows {format_list(row_numbers, 4)} repeat {values}."
    times = find_key_extension(columns, key, other_columns, 0.2) if is_systematic else []
    if roles.time is None and len(times) == 1 and (time := table.names[times[0]]):
        message += f" Column '{time}' seems to hold occasions or raters."
        raise AmbiguousInputError(message, time=time)
    message += (
        " If they are occasions, name that column with --time; if each holds one response, use "
        "--item-column and --response-column. If a row is a duplicate, delete it."
    )
    if is_wide and roles.time is None and columns.options.id is None:
        message += " They may be different people."
        raise AmbiguousInputError(message, ignore=table.names[id_column])
    raise UserError(f"{message} If they are different people, name another --id.")
