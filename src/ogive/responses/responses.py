"""Item responses."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from ogive.arrays import as_read_only
from ogive.errors import EstimationError
from ogive.responses.coding import Coding

MISSING = -1
POOLED_LABEL = "all"  # everyone's group under `group="none"`
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@lru_cache(maxsize=4)  # a study requests the same counts in every replication
def build_number_labels(count: int) -> tuple[str, ...]:
    """Return the labels "1" to `count`."""
    return tuple(map(str, range(1, count + 1)))


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """A matrix of item responses with its labels. It never holds a simulation's true values."""

    codes: np.ndarray  # (person, item): categories 0, 1, ..., or MISSING
    items: tuple[str, ...]
    ids: tuple[str, ...]
    times: tuple[str, ...] = ()  # each row's occasion, for repeated measures
    labels: tuple[str, ...] = ("0", "1")  # the whole file's scale, as the source wrote it
    notes: tuple[str, ...] = ()  # the reader's messages on detected, excluded and flagged data
    points: tuple[tuple[float, ...], ...] = ()  # each item's category values; () means 0, 1, ...
    item_labels: tuple[tuple[str, ...], ...] = ()  # each item's category labels in the source
    occasions: tuple[str, ...] = ()  # the times, in order
    choices: np.ndarray | None = None  # (person, item): raw choices under a key, "" for none
    n_answered: np.ndarray | None = None  # (person,): answers given, if omitted ones count as wrong
    coding: Coding | None = None
    groups: tuple[str, ...] = ()  # each row's group label; () if groups were not specified

    @classmethod
    def from_codes(cls, codes: np.ndarray, n_categories: np.ndarray | None = None) -> Responses:
        """Wrap `codes` (person, item) without recoding, and number people and items from 1."""
        ids, items = map(build_number_labels, codes.shape)
        points = (
            () if n_categories is None else tuple(tuple(range(count)) for count in n_categories)
        )
        return cls(codes.astype(np.int8), items, ids, points=points)

    def take(self, row_mask: np.ndarray) -> Responses:
        """Return the rows that the boolean `row_mask` selects."""
        return replace(
            self,
            codes=self.codes[row_mask],
            ids=tuple(compress(self.ids, row_mask)),
            times=tuple(compress(self.times, row_mask)),
            groups=tuple(compress(self.groups, row_mask)),
            choices=None if self.choices is None else self.choices[row_mask],
            n_answered=None if self.n_answered is None else self.n_answered[row_mask],
        )

    @cached_property
    def n_categories(self) -> np.ndarray:
        """Each item's number of categories, as (item,). A constant item has two."""
        observed_counts = self.codes.max(axis=0, initial=1).astype(int) + 1
        return np.maximum(observed_counts, [len(item_points) for item_points in self.points] or 2)

    @cached_property
    def group_labels(self) -> tuple[str, ...]:
        """The sorted distinct labels; numbers sort by value. The first is the reference group."""
        labels = sorted(set(self.groups))
        is_numeric = all(map(NUMBER.fullmatch, labels))
        return tuple(sorted(labels, key=float) if is_numeric else labels)

    @cached_property
    def group_indices(self) -> np.ndarray:
        """Each row's index into `group_labels`, as (person,); 0 without groups."""
        if not self.groups:
            return np.zeros(len(self.codes), int)
        indices = {label: index for index, label in enumerate(self.group_labels)}
        return np.array([indices[label] for label in self.groups])

    @property
    def group_count(self) -> int:
        return len(self.group_labels) or 1

    def as_read_only(self) -> Responses:
        """Return a read-only view, which shares no cached property with this object."""
        return replace(self, codes=as_read_only(self.codes))

    def drop_unused_categories(self) -> Responses:
        """Return a copy without unused categories, constant items or empty rows."""
        observed_codes = [np.unique(column[column != MISSING]) for column in self.codes.T]
        varying_indices = [index for index, codes in enumerate(observed_codes) if len(codes) > 1]
        if len(varying_indices) < 2:
            raise EstimationError(
                f"Fewer than two items vary: {len(varying_indices)} of {len(self.items)}."
            )
        codes = np.transpose(
            [
                np.searchsorted(observed_codes[index], self.codes[:, index])
                for index in varying_indices
            ]
        )
        codes = np.where(self.observed[:, varying_indices], codes, MISSING).astype(np.int8)
        items = tuple(self.items[index] for index in varying_indices)
        reduced = Responses(codes, items, self.ids, self.times, groups=self.groups)
        return reduced.take(reduced.observed.any(axis=1))

    @cached_property
    def observed(self) -> np.ndarray:
        """The mask of non-missing responses, as (person, item)."""
        return self.codes != MISSING

    def __repr__(self) -> str:
        row_text = f"{len(set(self.ids) if self.times else self.ids):,} people"
        if self.times:
            row_text += f" at {len(set(self.times))} times"
        size_text = (
            f"{row_text}, {len(self.items):,} items, {(~self.observed).sum():,} missing cells"
        )
        return "\n".join([size_text, *self.notes])
