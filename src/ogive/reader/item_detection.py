"""Select the item columns of a wide table.

Items share their codes and a name pattern, and none is computed from the others. A column's
correlation with the other columns is not used.
"""

from collections import Counter
from itertools import chain

from ogive.errors import UserError, format_list
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import BOOLEAN_WORDS, UNCOMPUTED_FORMULA, is_number
from ogive.reader.columns import Columns
from ogive.reader.item_exclusion import EXCLUSION_RULES, find_derived_series
from ogive.reader.name_lookup import DUPLICATE_SUFFIX
from ogive.reader.name_patterns import COVARIATE_NAME, COVARIATE_QUESTION
from ogive.reader.name_series import Numbering, parse_numbering
from ogive.responses.limits import check_category_limit


def detect_items(columns: Columns, unassigned: list[int]) -> list[int]:
    """Return the items among the columns `unassigned`. Raise if any column is ambiguous."""
    candidates = _find_candidates(columns, unassigned)
    numbering = parse_numbering(columns.names, candidates)
    eligible = [column for column in candidates if not _is_covariate(columns, column, numbering)]
    items = _select_by_code_type(columns, eligible or candidates, numbering)
    non_items = [column for column in candidates if column not in items]
    ambiguous = [
        column for column in non_items if _resembles_item(columns, column, items, numbering)
    ]
    for find_excluded in EXCLUSION_RULES if len(items) > 2 else ():
        excluded = find_excluded(columns, items, parse_numbering(columns.names, items))
        if len(items) - len(excluded) >= 2:
            items = [column for column in items if column not in excluded]
            ambiguous += excluded
    wide_range = [column for column in unassigned if column not in candidates]
    if wide_range_items := _find_wide_range_items(columns, items, wide_range):
        if columns.options.dichotomize is None or any(column in numbering for column in items):
            check_category_limit([columns.table.names[column] for column in wide_range_items])
        items, ambiguous = wide_range_items, []
    _check_unambiguous(columns, items, sorted(ambiguous))
    return items


def _find_candidates(columns: Columns, unassigned: list[int]) -> list[int]:
    """Return the columns that have few distinct values, apart from occasional invalid ones."""
    narrow_range = columns.drop_wide_range(unassigned)
    matching = columns.filter_by_values(unassigned, columns.get_shared_values(narrow_range), 0.8)
    return [column for column in unassigned if column in narrow_range or column in matching]


def _find_wide_range_items(columns: Columns, items: list[int], wide_range: list[int]) -> list[int]:
    """Return the columns of `wide_range` that extend the items' series, or form the only one."""
    numeric = list(filter(columns.is_numeric, wide_range))
    numbering = parse_numbering(columns.names, items + numeric)
    numeric = [column for column in numeric if not _is_covariate(columns, column, numbering)]
    if any(column in numbering for column in items):
        return [column for column in numeric if _extends_series(column, items, numbering)]
    numeric = [column for column in numeric if column in numbering or len(items) < 2]
    return numeric if len(numeric) > max(len(items), 1) else []


def _extends_series(column: int, items: list[int], numbering: Numbering) -> bool:
    """Return True if `column` has the prefix of some of `items`, with a new number."""
    return _has_item_prefix(column, items, numbering) and all(
        numbering[item].stem != numbering[column].stem for item in items if item in numbering
    )


def _has_item_prefix(column: int, items: list[int], numbering: Numbering) -> bool:
    prefixes = {numbering[item].prefix for item in items if item in numbering}
    return column in numbering and numbering[column].prefix in prefixes


def _check_unambiguous(columns: Columns, items: list[int], ambiguous: list[int]) -> None:
    names = columns.table.names
    if unnamed := [column + 1 for column in items if not names[column]]:
        raise UserError(f"Column {unnamed[0]} has no name. Name it, or list the others in --items.")
    renamed = [names[column] for column in items if column in columns.table.renamed_columns]
    counts = Counter(DUPLICATE_SUFFIX.sub("", name) for name in renamed)
    causes = [f"Several columns are named '{name}'." for name in counts if counts[name] > 1]
    if quoted := [repr(names[column]) for column in ambiguous if names[column]]:
        non_items = f", and so could {format_list(quoted[1:], 30)}" if quoted[1:] else ""
        causes.append(f"Column {quoted[0]} could be an item or something else{non_items}.")
    if causes and items:
        selection = columns.lookup.format_selection(items)
        raise AmbiguousInputError(
            f"{' '.join(causes)} The items seem to be the {len(items)} columns {selection}. If "
            "not, list them with --items, or exclude columns with --ignore.",
            items=selection,
        )


def _is_covariate(columns: Columns, column: int, numbering: Numbering) -> bool:
    question = columns.table.questions[column].casefold() if columns.table.questions else ""
    if any(COVARIATE_QUESTION.fullmatch(text) for text in (columns.names[column], question)):
        return True
    return column not in numbering and bool(COVARIATE_NAME.fullmatch(columns.names[column]))


def _select_by_code_type(
    columns: Columns, candidates: list[int], numbering: Numbering
) -> list[int]:
    """Return the largest set of `candidates` with one type of code: numbers, or the same labels."""
    declared = columns.filter_by_values(candidates, columns.declared_values)
    if len(declared) > 1:
        codes = columns.declared_values | columns.get_shared_values(declared)
        matching = declared + columns.filter_by_values(candidates, codes, 0.5)
        return [column for column in candidates if column in matching]
    numeric = list(filter(columns.is_numeric, candidates))
    labeled = _select_by_labels(columns, [column for column in candidates if column not in numeric])
    is_boolean = all(columns.get_share(column, BOOLEAN_WORDS) > 0.8 for column in labeled)
    if is_boolean and all(len(numbering.keys() & group) > 1 for group in (numeric, labeled)):
        return sorted(numeric + labeled)
    pairs = chain.from_iterable(find_derived_series(columns, numbering))
    if labeled and any(source in labeled and derived in numeric for source, derived in pairs):
        labeled = []  # they are the raw choices behind the numeric scores
    selected = max(numeric, labeled, key=lambda group: _score_group(columns, group, numbering))
    codes = columns.get_shared_values(_drop_constants(columns, selected) or selected)
    selected = [
        column
        for column in selected
        if column in numbering or not _is_metadata(columns, column, codes)
    ]
    return selected if len(selected) > 1 or numeric else candidates


def _score_group(columns: Columns, group: list[int], numbering: Numbering) -> tuple[int, int]:
    """Return a sort key: the non-constant columns of `group`, with numbered ones counted twice."""
    varying = _drop_constants(columns, group)
    return len(varying) + len(numbering.keys() & varying), len(group)


def _drop_constants(columns: Columns, group: list[int]) -> list[int]:
    return [column for column in group if columns.count_distinct(column) > 1]


def _select_by_labels(columns: Columns, candidates: list[int]) -> list[int]:
    """Return the `candidates` on the scale of the label that occurs in the most columns."""
    column_counts = Counter(value for column in candidates for value in columns.counts[column])
    if not column_counts:
        return []
    [(label, _)] = column_counts.most_common(1)
    labels = BOOLEAN_WORDS if label in BOOLEAN_WORDS else {label}
    codes = labels | columns.get_shared_values(columns.filter_by_values(candidates, labels))
    return columns.filter_by_values(candidates, codes, 0.2)


def _is_metadata(columns: Columns, column: int, codes: set[str]) -> bool:
    """Return True if `column` is a large constant outside `codes`, such as a year."""
    value, *non_items = columns.counts[column]
    return not non_items and value not in codes and is_number(value) and abs(float(value)) > 12


def _resembles_item(columns: Columns, column: int, items: list[int], numbering: Numbering) -> bool:
    """Return True if `column`, which is not among `items`, could nevertheless be an item."""
    counts = columns.counts[column]
    if columns.get_share(column, columns.get_shared_values(items)) >= 0.2:
        return True
    if _has_item_prefix(column, items, numbering):
        return _extends_series(column, items, numbering)  # otherwise it is an item's raw choice
    if _is_covariate(columns, column, numbering):
        return False
    is_coded = all(
        is_number(value) or value in BOOLEAN_WORDS or len(value) == 1 for value in counts
    )
    return (is_coded and len(counts) > 1) or (column in numbering and UNCOMPUTED_FORMULA in counts)
