"""The records in which an outcome's scores of one replication are stored."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.methods.conversion import is_text
from ogive.simulation.monte_carlo import average_without_nan


@dataclass(frozen=True)
class NonFinite:
    """The cause of a failed score: `count` of the `size` values of `name` are not finite."""

    name: str
    count: int
    size: int

    def __str__(self) -> str:
        return f"{self.name} is not finite in {self.count} of {self.size} values."


class Recovery(NamedTuple):
    """The inputs, besides the errors, of a parameter's performance measures over replications.

    Every field has the shape of the errors. It is None if the method does not provide it.
    """

    true_values: np.ndarray
    standard_errors: np.ndarray | None
    covered: np.ndarray | None  # 1 or 0, and NaN for an interval with a NaN bound


@dataclass(frozen=True, eq=False)
class LabeledArray:
    """A score with a value for each `quantile`, `item` or `theta`. NaN means not applicable."""

    axes: tuple[str, ...]
    values: np.ndarray  # floats, or the strings of a categorical outcome
    non_finite: NonFinite | None = None  # if set, the score fails in this replication
    recovery: Recovery | None = None  # set if `values` are the errors of a parameter

    def average_over_items(self) -> LabeledArray:
        """Average out the item axis, which is meaningless if every replication redraws items."""
        if "item" not in self.axes or is_text(self.values):
            return self
        return LabeledArray(
            self.axes[:-1], np.asarray(average_without_nan(self.values)), self.non_finite
        )


class MissingFieldError(KeyError):
    """An outcome read a field that the estimate or the truth does not have."""


def fail_if_infinite(name: str, score: LabeledArray) -> LabeledArray:
    if score.non_finite or is_text(score.values):
        return score
    count = int(np.count_nonzero(np.isinf(score.values)))
    return replace(score, non_finite=NonFinite(name, count, score.values.size)) if count else score


def find_non_finite(name: str, is_invalid: np.ndarray, true_values: Any) -> NonFinite | None:
    """Count the invalid estimates of values whose truth is finite."""
    is_required = np.isfinite(true_values)
    count = int((is_invalid & is_required).sum())
    return NonFinite(name, count, int(is_required.sum())) if count else None
