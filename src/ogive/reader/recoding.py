"""Map the file's scale to each item's categories 0, 1, ..."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ogive.arrays import count_indices
from ogive.errors import UserError, format_list
from ogive.reader.cells import normalize_value
from ogive.reader.columns import Columns
from ogive.reader.name_lookup import NameLookup
from ogive.reader.scale_detection import Scale
from ogive.responses.coding import Coding
from ogive.responses.limits import MAX_CATEGORY_COUNT, check_category_limit
from ogive.responses.responses import MISSING, Responses

KEYED_LABELS = ["wrong", "right"]

type ItemCounts = dict[str, Counter[str]]  # item -> value -> count
type RankRange = tuple[int, int]  # the lowest and highest index into the scale, inclusive


class ItemCoding(NamedTuple):
    """The entries of one item in the fields of a `Coding`."""

    categories: dict[str, int]
    labels: list[str]
    points: list[float]
    nearest: dict[str, int]


def build_coding(columns: Columns, counts: ItemCounts, scale: Scale) -> Coding:
    """Build the coding of the items in `counts`. An item with no responses is excluded."""
    options, names = columns.options, list(counts)
    reversed_indices = NameLookup(names, "item").select(options.reverse, "--reverse")
    if reversed_indices and options.key:
        raise UserError("--reverse applies to ordered codes. With --key, correct the key instead.")
    key = {name: choice for name, choice in _parse_key(columns.key, names, scale) if counts[name]}
    ranks = {name: {scale.ranks[value] for value in counts[name]} for name in names if counts[name]}
    reverse = [names[index] for index in reversed_indices if names[index] in ranks]
    ranges = {name: _get_reversal_range(name, ranks, scale, options.categories) for name in reverse}
    if key:
        items = {name: _code_keyed_item(key[name], scale) for name in ranks}
        labels = KEYED_LABELS
    elif (cutoff := options.dichotomize) is not None:
        items = {name: _code_dichotomized_item(cutoff, ranges.get(name), scale) for name in ranks}
        labels = _code_dichotomized_item(cutoff, None, scale).labels
    else:
        items = {name: _code_ordinal_item(ranks[name], ranges.get(name), scale) for name in ranks}
        labels = scale.labels
    check_category_limit([name for name in items if len(items[name].points) > MAX_CATEGORY_COUNT])
    return Coding(
        categories={name: item.categories for name, item in items.items()},
        nearest={name: item.nearest for name, item in items.items() if item.nearest},
        points={name: item.points for name, item in items.items()},
        item_labels={name: item.labels for name, item in items.items()},
        key=key,
        labels=labels,
        reverse=reverse,
        missing=sorted(columns.declared_missing),
        omitted=options.omitted,
    )


def apply_coding(coding: Coding, text_ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the codes of (row, item) `text_ids`, whose columns are the items of `coding`."""
    codes = np.empty(text_ids.shape, np.int8)
    lookup = np.empty(len(values), np.int8)  # from a text's id to the current item's category
    for index, mapping in enumerate(map(coding.get_scale_categories, coding.categories)):
        for text_id in count_indices(text_ids[:, index], len(values)):
            lookup[text_id] = mapping.get(values[text_id], MISSING)
        codes[:, index] = lookup.take(text_ids[:, index])
    return codes


def score_omitted(responses: Responses, is_administered: np.ndarray) -> Responses:
    """Score missing answers as 0 where (item,) `is_administered`, except in empty rows."""
    answer_counts = responses.observed.sum(axis=1)
    is_omitted = ~responses.observed & is_administered & (answer_counts > 0)[:, None]
    if responses.n_answered is not None:  # omitted answers were scored before
        answer_counts = np.minimum(answer_counts, responses.n_answered)
    codes = np.where(is_omitted, np.int8(0), responses.codes)
    return replace(responses, codes=codes, n_answered=answer_counts)


def _parse_key(key: list[str], names: list[str], scale: Scale) -> list[tuple[str, str]]:
    """Return (item name, correct choice) pairs; none if `key` is empty."""
    if key and len(key) != len(names):
        raise UserError(
            f"--key has {len(key)} answers, for {len(names)} items: {format_list(names)}."
        )
    if unknown := [choice for choice in key if normalize_value(choice) not in scale.ranks]:
        raise UserError(
            f"--key has '{unknown[0]}', and the choices are {format_list(scale.ranks)}."
        )
    return list(zip(names, key, strict=False))


def _code_keyed_item(correct_choice: str, scale: Scale) -> ItemCoding:
    correct_rank = scale.ranks[normalize_value(correct_choice)]
    categories = {value: int(rank == correct_rank) for value, rank in scale.ranks.items()}
    return ItemCoding(categories, KEYED_LABELS, [0.0, 1.0], {})


def _code_dichotomized_item(cutoff: str, reversal: RankRange | None, scale: Scale) -> ItemCoding:
    if not (threshold := scale.ranks.get(normalize_value(cutoff), 0)):
        valid = format_list(scale.labels[1:])
        raise UserError(f"--dichotomize is '{cutoff}', and must be one of {valid}.")
    ranks = np.arange(len(scale.groups))
    is_high = (sum(reversal) - ranks if reversal else ranks) >= threshold
    labels = [
        "/".join(group) if len(group) <= MAX_CATEGORY_COUNT else f"{group[0]} to {group[-1]}"
        for group in (list(compress(scale.labels, mask)) for mask in (~is_high, is_high))
    ]
    categories = {value: int(is_high[rank]) for value, rank in scale.ranks.items()}
    return ItemCoding(categories, labels, [0.0, 1.0], {})


def _code_ordinal_item(observed: set[int], reversal: RankRange | None, scale: Scale) -> ItemCoding:
    """Give each of the `observed` ranks a category. A constant item still gets two."""
    order, points = list(range(len(scale.groups))), scale.points
    if reversal:
        low, high = reversal
        order = order[low : high + 1][::-1]
        points = [round(points[low] + points[high] - point, 10) for point in points]
    ranks = [rank for rank in order if rank in observed]
    if len(ranks) == 1:
        ranks = order[:2] if ranks[0] == order[0] else [order[0], *ranks]
    labels = [scale.labels[rank] for rank in ranks]
    item = ItemCoding({}, labels, [points[rank] for rank in ranks], {})
    for value, rank in scale.ranks.items():
        if rank in ranks:
            item.categories[value] = ranks.index(rank)
        else:
            item.nearest[value] = int(np.abs(np.subtract(item.points, points[rank])).argmin())
    return item


def _get_reversal_range(
    name: str, ranks: dict[str, set[int]], scale: Scale, declared_categories: tuple[str, ...]
) -> RankRange:
    """Return the range in which item `name` is reversed. Binary items have a separate range."""
    binary = [item for item, observed in ranks.items() if len(observed) == 2 and 0 in observed]
    if declared_categories or len(binary) < 2:
        return 0, len(scale.groups) - 1
    same_scale_items = [name] if name in binary else [item for item in ranks if item not in binary]
    peer_ranks = [rank for item in same_scale_items for rank in ranks[item]]
    low, high = min(peer_ranks), max(peer_ranks)
    return (low, high) if low < high else (0, len(scale.groups) - 1)
