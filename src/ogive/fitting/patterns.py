"""The distinct rows of a response matrix and their counts, which determine the likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.fitting.group_mixture import GroupMixture

BATCH_SIZE = 2000  # patterns per batch, so that the working arrays fit in the CPU cache


@dataclass(frozen=True, eq=False)
class Patterns:
    """Distinct response patterns, sorted so that a fit does not depend on the order of rows."""

    codes: np.ndarray  # (pattern, item)
    counts: np.ndarray  # (pattern,)
    pattern_indices: np.ndarray  # (person,): the index of the person's pattern
    n_categories: np.ndarray  # (item,)
    # The prior of ability, which is standard normal if these are None.
    mixture: GroupMixture | None = None
    group_indices: np.ndarray | None = None  # (pattern,): indices into `mixture`, or UNKNOWN_GROUP

    @classmethod
    def from_codes(cls, codes: np.ndarray, n_categories: np.ndarray) -> Patterns:
        """Find the distinct rows of `codes`, which is (person, item)."""
        rows = np.ascontiguousarray(codes, dtype=np.int8).view(f"V{codes.shape[1]}").ravel()
        _, first_indices, pattern_indices, counts = np.unique(
            rows, return_index=True, return_inverse=True, return_counts=True
        )
        return cls(codes[first_indices], counts, pattern_indices, n_categories)

    def split_by_group(self, mixture: GroupMixture | None, group_indices: np.ndarray) -> Patterns:
        """Return the distinct pairs of group and pattern. `group_indices` is (person,)."""
        if mixture is None:
            return self
        keys = group_indices * len(self.counts) + self.pattern_indices
        keys, pattern_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        groups, rows = np.divmod(keys, len(self.counts))
        return Patterns(
            self.codes[rows], counts, pattern_indices, self.n_categories, mixture, groups
        )

    def get_group_indices(self, rows: slice | np.ndarray) -> np.ndarray | None:
        return None if self.group_indices is None else self.group_indices[rows]

    @cached_property
    def indicators(self) -> np.ndarray:
        """One-hot responses, as (pattern, category, item). A missing cell is all False."""
        return self.codes[:, None, :] == np.arange(self.n_categories.max())[:, None]

    @cached_property
    def totals(self) -> np.ndarray:
        """The number of responses in each category, as (category, item)."""
        return np.einsum("p,pci->ci", self.counts, self.indicators)

    @cached_property
    def is_complete(self) -> bool:
        """Whether no response is missing."""
        return bool(self.codes.min() >= 0)

    def iter_batches(self) -> Iterator[slice]:
        """Yield slices of at most `BATCH_SIZE` patterns."""
        for start in range(0, len(self.counts), BATCH_SIZE):
            yield slice(start, start + BATCH_SIZE)

    def take(self, rows: slice | np.ndarray) -> Patterns:
        """Return the patterns in `rows`, with an empty `pattern_indices`."""
        return replace(
            self,
            codes=self.codes[rows],
            counts=self.counts[rows],
            pattern_indices=np.empty(0, int),
            group_indices=self.get_group_indices(rows),
        )
