"""Detect the scale of a whole file: which of its values are responses, and in what order."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.errors import UserError, format_list
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import (
    BINARY_VALUES,
    BOOLEAN_WORDS,
    NO_WORDS,
    UNCOMPUTED_FORMULA,
    YES_WORDS,
    is_integer,
    is_number,
    normalize_value,
)
from ogive.reader.columns import Columns
from ogive.reader.end_codes import find_disordered_tail
from ogive.reader.label_order import estimate_label_order
from ogive.reader.notes import describe_value_labels
from ogive.responses.limits import MAX_CATEGORY_COUNT
from ogive.responses.responses import MISSING

RARE_SHARE = 0.01  # of all responses
MAX_CODE_COUNT = 101  # a slider from 0 to 100
MAX_TESTED_CELL_COUNT = 200_000  # larger tables are subsampled for the end code test
NO_ANSWER_LABEL = re.compile(r"(?i)(i )?do(n.?t| not) know|refused|not applicable|no answer")
MISSING_CODE = re.compile(
    r"-\d+|9*[789]|88+|77+|\W+|#.+|missing|blank|omit(ted)?|skip(ped)?|absent|refused|"
    r"don.t know|not applicable|prefer not.*"
)


@dataclass(frozen=True, eq=False)
class Scale:
    groups: list[list[str]]  # the synonymous values of each rank, from the lowest

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {value: rank for rank, group in enumerate(self.groups) for value in group}

    @cached_property
    def labels(self) -> list[str]:
        return ["/".join(group) for group in self.groups]

    @cached_property
    def points(self) -> list[float]:
        """The numeric value of each rank if all have one, and otherwise the ranks."""
        numbers = [float(value) for group in self.groups for value in group if is_number(value)]
        ranks = [float(rank) for rank in range(len(self.groups))]
        return numbers if len(numbers) == len(ranks) else ranks


def detect_scale(columns: Columns, sources: list[int], item_counts: list[Counter[str]]) -> Scale:
    """`sources` are the columns of responses, and `item_counts` each item's value counts."""
    counts: Counter[str] = sum(item_counts, Counter())
    if UNCOMPUTED_FORMULA in counts:
        raise UserError(
            f"{columns.table.describe_first_cell(sources, [UNCOMPUTED_FORMULA])}. Open the "
            "workbook in a spreadsheet program and save it, so that its formulas are calculated."
        )
    if len(counts) < 2 and len(columns.categories) < 2:
        raise UserError("The responses do not vary. A blank is read as missing, never as wrong.")
    if not (groups := _group_values(columns, counts, item_counts)):
        raise _create_unordered_labels_error(columns, sources, counts)
    scale = Scale(groups)
    if invalid := [value for value in counts if value not in scale.ranks]:
        raise _create_off_scale_error(columns, sources, list(scale.ranks), invalid)
    if len(groups) > MAX_CODE_COUNT:
        raise UserError(f"The scale's {len(groups)} codes exceed the limit of {MAX_CODE_COUNT}.")
    return scale


def check_end_codes(
    columns: Columns, sources: list[int], scale: Scale, text_ids: np.ndarray
) -> None:
    """Raise if codes at one end of `scale` are not responses. `text_ids` is (person, item)."""
    if columns.declared_values or len(scale.groups) < 3:
        return
    labels, (lowest, *_, highest) = columns.get_value_labels(sources), scale.ranks
    invalid = [end for end in (lowest, highest) if NO_ANSWER_LABEL.fullmatch(labels.get(end, ""))]
    if not invalid:
        ranks = np.array([scale.ranks.get(value, MISSING) for value in columns.table.values])
        sample = ranks[text_ids[:: 1 + text_ids.size // MAX_TESTED_CELL_COUNT]]
        invalid = [value for rank in find_disordered_tail(sample) for value in scale.groups[rank]]
    if invalid:
        valid = [value for value in scale.ranks if value not in invalid]
        reason = ", whose order it does not continue"
        raise _create_off_scale_error(columns, sources, valid, invalid, reason)


def _group_values(
    columns: Columns, counts: Counter[str], item_counts: list[Counter[str]]
) -> list[list[str]]:
    """Return `Scale.groups`, or [] if the values are labels of unknown order."""
    if columns.categories:
        return [[value] for value in columns.categories]
    if columns.key:
        return [[value] for value in _find_choices(counts, set(map(normalize_value, columns.key)))]
    binary = [sorted(set(counts) & values) for values in (NO_WORDS | {"0"}, YES_WORDS | {"1"})]
    mixes_zero_and_no = any("0" in item and set(item) & NO_WORDS for item in item_counts)
    if set(counts) <= BINARY_VALUES and all(binary) and ("1" in counts or not mixes_zero_and_no):
        return binary
    numeric_items = [item for item in item_counts if not _exceeds_share(item, BOOLEAN_WORDS, 0.8)]
    numbers = _find_numeric_codes(numeric_items)
    groups = [[value] for value in numbers if value not in columns.declared_missing]
    if len(numeric_items) == len(item_counts):
        return groups
    if not groups and not _exceeds_share(counts, BOOLEAN_WORDS, 0.8):
        return []
    # Beside numeric items, no and yes are the two lowest codes.
    words = [sorted(set(counts) & values) for values in (NO_WORDS, YES_WORDS)]
    pairs = itertools.zip_longest(groups, words, fillvalue=list[str]())
    return [number + word for number, word in pairs if number + word]


def _exceeds_share(counts: Counter[str], values: Iterable[str], share: float = 0.5) -> bool:
    return sum(counts[value] for value in values) > share * counts.total()


def _find_choices(counts: Counter[str], key: set[str]) -> list[str]:
    """Return the values that are choices of multiple-choice items with the answers `key`."""
    numbers = {int(value): value for value in counts if is_integer(value) and int(value) >= 0}
    characters = (value for value in counts if len(value) == 1 and value.isalpha())
    for choices in (numbers, {ord(letter) - ord("a"): letter for letter in characters}):
        run = _find_lowest_run(choices, counts)
        if _exceeds_share(counts, run) and key & set(counts) <= set(run):
            return run
    return [value for value in counts if value in key or not MISSING_CODE.fullmatch(value)]


def _find_numeric_codes(item_counts: list[Counter[str]]) -> list[str]:
    """Return the numbers that are clearly responses. Any other may be a missing-value code."""
    counts: Counter[str] = sum(item_counts, Counter())
    if not _exceeds_share(counts, filter(is_number, counts)):
        return []
    integers = {int(value): value for value in counts if is_integer(value)}
    if not (len(integers) > 3 and min(integers) == -max(integers) < -1):  # not a bipolar scale
        integers = {number: value for number, value in integers.items() if number >= 0}
    run = _find_lowest_run(integers, counts)
    if len(run) == 3:  # a typo in a binary file is likelier than a rare third category
        run = [value for value in run if value == run[1] or _is_common(value, counts, item_counts)]
    if len(run) > MAX_CATEGORY_COUNT:  # a slider, on which some values are unused by chance
        run = [str(number) for number in range(int(run[0]), int(run[-1]) + 1)]
    codes = sorted({*run, *_find_item_weights(item_counts)}, key=float)
    return codes or sorted(filter(is_number, counts))[:1]


def _is_common(value: str, counts: Counter[str], item_counts: list[Counter[str]]) -> bool:
    if counts[value] >= RARE_SHARE * counts.total():
        return True
    return any(item[value] >= max(5, 10 * RARE_SHARE * item.total()) for item in item_counts)


def _find_item_weights(item_counts: list[Counter[str]]) -> set[str]:
    """Return the values of the items that are scored either 0 or one other number."""
    weights, ratings = set[str](), set[str]()
    for item in item_counts:
        if len(item.keys() - {"0"}) > 1:
            ratings.update(item)
        elif "0" in item and len(item) == 2:
            weights.update(filter(is_number, item))
    return {value for value in weights - ratings if not MISSING_CODE.fullmatch(value)}


def _find_lowest_run(values: dict[int, str], counts: Counter[str]) -> list[str]:
    """Return the lowest of `values`, by key, up to the first gap that is too large."""
    numbers = sorted(values)
    for index, (previous, number) in enumerate(itertools.pairwise(numbers), 1):
        # A common low code may follow one unused code, and a slider may have longer gaps.
        is_common = number <= 6 and counts[values[number]] > 5 * RARE_SHARE * counts.total()
        max_step = len(numbers) // 4 if len(numbers) > MAX_CATEGORY_COUNT + 4 else 1 + is_common
        if number - previous > max_step:
            return [values[number] for number in numbers[:index]]
    return [values[number] for number in numbers]


def _create_unordered_labels_error(
    columns: Columns, sources: list[int], counts: Counter[str]
) -> UserError:
    message = (
        f"The responses are labels ({format_list(counts)}). Give their order with --categories, "
        "or the correct answers with --key."
    )
    missing = [value for value in counts if MISSING_CODE.fullmatch(value)]
    labels = [value for value in counts if value not in missing]
    if not (order := estimate_label_order(columns, sources, labels)):
        return UserError(message)
    message += f" Check this estimate of the order: {' < '.join(order)}."
    return AmbiguousInputError(message, categories=order, missing=missing)


def _create_off_scale_error(
    columns: Columns, sources: list[int], valid: list[str], invalid: list[str], reason: str = ""
) -> AmbiguousInputError:
    """Suggest that fractions among `invalid` are partial credit, and other values missing codes."""
    partial_credit = [
        value for value in invalid if is_number(value) and not MISSING_CODE.fullmatch(value)
    ]
    is_numeric_scale = not columns.declared_values and all(map(is_number, valid))
    if is_numeric_scale and not all(map(is_integer, partial_credit)):
        missing = [value for value in invalid if value not in partial_credit]
        suggestion = {"missing": missing, "categories": sorted(valid + partial_credit, key=float)}
        hint = f"{format_list(partial_credit, 4)} may be partial credit."
    else:
        suggestion, hint = {"missing": invalid}, f"{format_list(invalid, 4)} may mean no answer."
    location = columns.table.describe_first_cell(sources, invalid)
    sentences = [
        f"{location}, and the other responses are {format_list(valid)}{reason}.",
        *describe_value_labels(columns, sources),
        f"{hint} Pass codes for no answer to --missing, or list every response in order with "
        "--categories. If the column is not an item, exclude it with --ignore; if the row is not "
        "a person, delete it.",
    ]
    return AmbiguousInputError(" ".join(sentences), **suggestion)
