"""Descriptive statistics of each item at each time."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive.errors import format_list
from ogive.responses.occasions import split_by_time
from ogive.responses.responses import Responses


@dataclass(frozen=True)
class ItemStatistics:
    """The descriptive columns of a row in the `items` table of `ogive stability`."""

    time: str
    item: str
    n_answered: int
    mean: float  # in the file's points, if it has them
    skewness: float  # G1
    n_categories: int  # observed at this time
    codes: str  # each observed label and the category that it is fitted as


def build_item_statistics(responses: Responses) -> pd.DataFrame:
    """Return an `ItemStatistics` row for each time and item."""
    rows = []
    for time, group in split_by_time(responses).items():
        for index, item in enumerate(group.items):
            codes = group.codes[group.observed[:, index], index]
            scores = pd.Series(_decode_categories(group.points, index, codes), dtype=float)
            labels = _decode_categories(group.item_labels, index, np.unique(codes))
            rows.append(
                ItemStatistics(
                    time=time,
                    item=item,
                    n_answered=len(codes),
                    mean=scores.mean(),
                    skewness=scores.skew() if len(labels) > 1 else np.nan,
                    n_categories=len(labels),
                    codes="; ".join(f"{label} → {code}" for code, label in enumerate(labels)),
                )
            )
    return pd.DataFrame(rows)


def _decode_categories(
    values_by_item: tuple[tuple[object, ...], ...], item_index: int, codes: np.ndarray
) -> np.ndarray:
    """Return the value of each of `codes`, or `codes` if `values_by_item` is empty.

    Codes are clipped, because a constant item lists one value whatever its code is.
    """
    return (
        np.array(values_by_item[item_index]).take(codes, mode="clip") if values_by_item else codes
    )


def describe_unused_categories(responses: Responses) -> list[str]:
    """Return notes on the items that have unused categories, or are constant, at some time."""
    table = build_item_statistics(responses)
    category_counts = dict(zip(responses.items, responses.n_categories, strict=True))
    incomplete_rows = table[table["n_categories"] < table["item"].map(category_counts)]
    labels_by_note = defaultdict(list)
    for row in incomplete_rows.itertuples():
        label = f"{row.item} at time {row.time}" if row.time else row.item
        if row.n_categories > 1:
            labels_by_note["Unused categories are closed up"].append(f"{label} ({row.codes})")
        else:
            labels_by_note["Left out where they are constant"].append(label)
    return [f"{note}: {format_list(labels)}." for note, labels in labels_by_note.items()]
