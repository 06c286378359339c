"""Rules that find columns which have item-like codes, but are probably not items."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, permutations

import numpy as np

from ogive.reader.columns import Columns
from ogive.reader.name_patterns import COVARIATE_NAME
from ogive.reader.name_series import Numbering, fills_gap, group_by_series


def find_derived_series(columns: Columns, numbering: Numbering) -> Iterator[list[tuple[int, int]]]:
    """Yield the (source, derived) column pairs of each series that is a function of another."""
    for source, derived in permutations(group_by_series(numbering), 2):
        pairs = [(source[number], derived[number]) for number in source.keys() & derived.keys()]
        # With few non-modal values, one column determines another by chance.
        counters = [columns.counts[column] for _, column in pairs]
        evidence = sum(counts.total() - max(counts.values()) for counts in counters)
        if len(pairs) > 1 and evidence >= 15 and all(columns.determines(*pair) for pair in pairs):
            yield pairs


def _find_raw_choices(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Find raw choices beside their scores or recoded copies; or, with a key, the scores."""
    excluded: list[int] = []
    for pairs in find_derived_series(columns, numbering):
        if set(excluded).isdisjoint(chain.from_iterable(pairs)):
            excluded += [derived if columns.key else source for source, derived in pairs]
    return excluded


def _find_totals(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Find columns that are the sum of all the others, or of three or more adjacent ones."""
    numbers = np.nan_to_num(columns.parse_numbers(items, row_count=200)).T  # (item, row)
    prefix_sums = np.cumsum([np.zeros(numbers.shape[1]), *numbers], axis=0)
    index_by_sum = {sums.tobytes(): index for index, sums in enumerate(prefix_sums)}

    def is_sum(item: int) -> bool:
        stops = (index_by_sum.get(sums.tobytes(), 0) for sums in prefix_sums + numbers[item])
        if any(stop - start > 2 and not start <= item < stop for start, stop in enumerate(stops)):
            return True
        return len(items) > 2 and (2 * numbers[item] == prefix_sums[-1]).all()

    maxima = numbers.max(axis=1, initial=0)
    is_candidate = (maxima > np.median(maxima)) & (np.count_nonzero(numbers, axis=1) >= 10)
    return [items[item] for item in np.flatnonzero(is_candidate).tolist() if is_sum(item)]


def _find_auxiliary_series(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Find a series with other codes that parallels the main one (q1_sure) or is a covariate."""
    groups = [list(series.values()) for series in group_by_series(numbering)]
    main = max(groups, key=lambda group: (len(group), -len(numbering[group[0]].suffix)), default=[])
    main_stems = {numbering[column].stem for column in main}
    excluded = []
    for group in groups:
        is_parallel = len(group) > 2 and {numbering[column].stem for column in group} <= main_stems
        is_covariate = COVARIATE_NAME.fullmatch(numbering[group[0]].prefix.strip("_. "))
        if (is_parallel or is_covariate) and columns.get_values(group) != columns.get_values(main):
            excluded += group
    return excluded


def _find_other_level(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Of single questions (Q1, Q2) and a grid (Q3_1, Q3_2), find the less homogeneous group."""
    prefixes = {name.prefix for name in numbering.values()}
    parents = {
        parent
        for parent, child in permutations(prefixes, 2)
        if re.match(rf"{re.escape(parent)}\d", child)
    }
    single_questions = [column for column, name in numbering.items() if name.prefix in parents]
    grid = [column for column in numbering if column not in single_questions]
    if not single_questions or (
        len(single_questions) > len(grid) and _has_same_scale(columns, single_questions, grid)
    ):
        return []
    return min(single_questions, grid, key=lambda group: _count_modal_scale(columns, group))


def _count_modal_scale(columns: Columns, group: list[int]) -> int:
    """Return the largest number of columns in `group` that have identical sets of values."""
    return max(Counter(frozenset(columns.counts[column]) for column in group).values())


def _has_same_scale(columns: Columns, group: list[int], reference: list[int]) -> bool:
    """Return True if each column in `group` uses most codes of `reference`, and few others."""
    codes = columns.get_values(reference)
    return all(
        columns.get_share(column, codes) > 0.9 and 2 * columns.count_distinct(column) > len(codes)
        for column in group
    )


def _find_unnumbered(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Find unnumbered names beside numbered ones, as in smoker, q1, q2, q3, q_complete."""
    unnumbered, numbered = [column for column in items if column not in numbering], list(numbering)
    if len(numbered) < 3:
        return []
    accepted = {column for column in unnumbered if fills_gap(column, numbering)}
    if accepted or len(unnumbered) >= len(numbered):  # the names are irregular, so use the codes
        accepted |= {
            column for column in unnumbered if _has_same_scale(columns, [column], numbered)
        }
        if len(accepted) > len(numbered):
            return []
    else:
        codes = columns.get_values(numbered)
        suffixed = (column for column in unnumbered if columns.names[column][-1:].isdigit())
        accepted = {column for column in suffixed if columns.get_share(column, codes) > 0.9}
    return [column for column in unnumbered if column not in accepted]


def _find_unshared_codes(columns: Columns, items: list[int], numbering: Numbering) -> list[int]:
    """Find unnumbered columns whose codes the others lack, or that are constant among ratings."""
    if len(items) < 4 or columns.declared_values:
        return []
    codes = columns.get_shared_values(items)
    unnumbered = [column for column in items if column not in numbering]
    unnumbered = [column for column in unnumbered if columns.counts[column].total() >= 20]
    constant = [column for column in unnumbered if columns.count_distinct(column) == 1]
    accepted = constant + columns.filter_by_values(unnumbered, codes, 0.7)
    outliers = [column for column in unnumbered if column not in accepted]
    return (outliers if 4 * len(outliers) <= len(items) else []) + (
        constant if len(codes) > 2 else []
    )


# Each rule returns the columns to exclude, and receives only those that earlier rules kept.
EXCLUSION_RULES = (
    _find_raw_choices,
    _find_totals,
    _find_auxiliary_series,
    _find_other_level,
    _find_unnumbered,
    _find_unshared_codes,
)
