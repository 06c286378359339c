"""Detect from its structure, not its column names, that a table has several rows per person."""

import math
from itertools import combinations

from ogive.errors import format_list
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.columns import Columns
from ogive.reader.name_patterns import RESPONSE_NAME
from ogive.responses.limits import MAX_TIME_COUNT

EDGE_COLUMN_COUNT = 12  # the number of columns that are searched at each side of the table
MAX_PERSON_COLUMN_COUNT = 3  # the number of columns that are tried as the person ID
MAX_RESPONSE_COLUMN_COUNT = 3  # in long format: the response, and columns such as its time
MIN_ROWS_PER_PERSON = 1.5  # on average
MIN_PERSON_COUNT = 3
# In a small table, few people can be crossed with another column by chance.
SMALL_TABLE_ROW_COUNT = 20
SMALL_TABLE_MIN_PERSON_COUNT = 8
# The minimum size of a table whose grid of keys may be incomplete, and its minimum density.
DENSE_GRID_MIN_ROW_COUNT = 40
DENSE_GRID_MIN_DENSITY = 0.7
SPARSE_GRID_MIN_PERSON_COUNT = 30
SPARSE_GRID_ROWS_PER_PERSON = 4  # the mean must exceed this
SPARSE_GRID_MIN_DENSITY = 0.2


def find_key_extension(
    columns: Columns, key: list[int], candidates: list[int], min_density: float
) -> list[int]:
    """Return one or two of `candidates` that extend `key` to a unique key, or [].

    The rows must fill at least `min_density` of the Cartesian product of the key's values.
    """
    row_count = columns.counts[key[0]].total()
    candidates = [column for column in _get_edge_columns(candidates) if column not in key]
    candidates = [column for column in candidates if 1 < columns.count_distinct(column) < row_count]
    candidates.sort(key=columns.count_distinct)
    for extension in (*combinations(candidates, 1), *combinations(candidates, 2)):
        combination_count = math.prod(map(columns.count_distinct, (*key, *extension)))
        if (
            min_density * combination_count <= row_count <= combination_count
            and columns.has_unique_rows([*key, *extension])
        ):
            return list(extension)
    return []


def check_single_row_per_person(
    columns: Columns, id_column: int | None, candidates: list[int]
) -> None:
    """Raise if a column of people is crossed with a column of items or of times."""
    is_small = len(columns.table.text_ids) < SMALL_TABLE_ROW_COUNT
    min_person_count = SMALL_TABLE_MIN_PERSON_COUNT if is_small else MIN_PERSON_COUNT
    repeated_columns = [
        column
        for column in _get_edge_columns(candidates)
        if min_person_count
        <= columns.count_distinct(column)
        <= columns.counts[column].total() / MIN_ROWS_PER_PERSON
    ]
    repeated_columns.sort(key=columns.count_distinct, reverse=True)
    person_columns = repeated_columns if id_column is None else [id_column]
    for person_column in person_columns[:MAX_PERSON_COLUMN_COUNT]:
        person_count = columns.count_distinct(person_column)
        row_count = columns.counts[person_column].total()
        min_density = _get_min_density(row_count, person_count)
        if crossed_columns := find_key_extension(columns, [person_column], candidates, min_density):
            other_columns = [
                column for column in candidates if column not in (person_column, *crossed_columns)
            ]
            _raise_if_layout_matches(columns, person_column, crossed_columns, other_columns)


def _get_min_density(row_count: int, person_count: int) -> float:
    """Return the density above which a grid of keys is unlikely to be unique by chance."""
    has_many_people = person_count >= SPARSE_GRID_MIN_PERSON_COUNT
    if has_many_people and row_count > SPARSE_GRID_ROWS_PER_PERSON * person_count:
        return SPARSE_GRID_MIN_DENSITY
    return DENSE_GRID_MIN_DENSITY if row_count >= DENSE_GRID_MIN_ROW_COUNT else 1


def _raise_if_layout_matches(
    columns: Columns, person_column: int, crossed_columns: list[int], other_columns: list[int]
) -> None:
    """Raise with the layout options, if `other_columns` hold plausible responses."""
    *time_columns, item_column = crossed_columns
    response_columns = [
        column
        for column in columns.drop_wide_range(other_columns)
        if not any(columns.determines(source, column) for source in (person_column, item_column))
    ]
    has_item_column = bool(time_columns) or columns.count_distinct(item_column) > MAX_TIME_COUNT
    if 1 <= len(response_columns) <= (MAX_RESPONSE_COLUMN_COUNT if has_item_column else 1):
        named_columns = columns.match_names(RESPONSE_NAME, response_columns)
        roles = {
            "id": person_column,
            "item_column": item_column,
            "response_column": (named_columns or response_columns)[-1],
        }
        roles |= {"time": time_columns[0]} if time_columns else {}
        layout = "long format, with one response per row"
    elif response_columns and not time_columns and columns.options.time is None:
        roles = {"id": person_column, "time": item_column}
        layout = "repeated measures, with one occasion per row"
    else:
        return
    suggestion = {option: columns.table.names[column] for option, column in roles.items()}
    if all(suggestion.values()):
        crossed_names = format_list(repr(columns.table.names[column]) for column in crossed_columns)
        raise AmbiguousInputError(
            f"Rows repeat column '{suggestion['id']}', once for each value of {crossed_names}. "
            f"The layout seems to be {layout}.",
            **suggestion,
        )


def _get_edge_columns(columns: list[int]) -> list[int]:
    return list(dict.fromkeys(columns[:EDGE_COLUMN_COUNT] + columns[-EDGE_COLUMN_COUNT:]))
