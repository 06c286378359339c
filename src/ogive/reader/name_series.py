"""Parse numbered column names, such as q1, q2, q3."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple


class NumberedName(NamedTuple):
    """`q3_2_raw` is number 2 in the series with the prefix `q3_` and the suffix `_raw`."""

    prefix: str
    number: int
    suffix: str

    @property
    def stem(self) -> tuple[str, int]:
        """The prefix and number, which columns of the same question share."""
        return self.prefix, self.number


type Numbering = dict[int, NumberedName]  # by column index; unnumbered columns are absent


def parse_numbering(names: Sequence[str], columns: Iterable[int]) -> Numbering:
    """Split the name of each of `columns` at its last number that varies among their names."""
    splits = [(column, split) for column in columns for split in _split_at_numbers(names[column])]
    numbers = defaultdict(set)
    for _, split in splits:
        numbers[split.prefix].add(split.number)
    return {column: split for column, split in splits if len(numbers[split.prefix]) > 1}


def group_by_series(numbering: Numbering) -> list[dict[int, int]]:
    """Return each series as number -> column. A repeated suffix defines a separate series."""
    sizes = Counter((name.prefix, name.suffix) for name in numbering.values())
    series: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for column, (prefix, number, suffix) in numbering.items():
        series[prefix, suffix if sizes[prefix, suffix] > 1 else ""].setdefault(number, column)
    return list(series.values())


def fills_gap(column: int, numbering: Numbering) -> bool:
    """Return True if `column` replaces a skipped number, as `sleep` does in q1, q2, sleep, q4."""
    previous_column = max((other for other in numbering if other < column), default=None)
    next_column = min((other for other in numbering if other > column), default=None)
    if (
        previous_column is None
        or next_column is None
        or numbering[previous_column].prefix != numbering[next_column].prefix
    ):
        return False
    return (
        numbering[next_column].number - numbering[previous_column].number
        == next_column - previous_column
    )


@lru_cache(maxsize=4096)  # each name is split many times
def _split_at_numbers(name: str) -> list[NumberedName]:
    return [
        NumberedName(name[: match.start()], int(match[0]), re.sub(r"\d+", "#", name[match.end() :]))
        for match in re.finditer(r"\d{1,15}", name)
    ]
