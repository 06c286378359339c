"""Exception and warning classes, and helpers for their messages."""

import math
from collections.abc import Collection, Iterable
from typing import Any, get_args


class UserError(ValueError):
    """Invalid input. Commands print the message without a traceback and exit with code 2."""


class DataError(UserError):
    """Readable responses that are invalid for the analysis. Commands prefix the file name."""


class EstimationError(DataError):
    """Data for which the chosen estimator has no valid estimate.

    A study's method raises it to report that it has no estimate. The replication is counted in
    `failed` and is not retried, and the run still succeeds.

    Attributes:
        log_lik: The log-likelihood at the best point that mml or map reached, and otherwise NaN.
    """

    def __init__(self, message: str = "", log_lik: float = math.nan) -> None:
        super().__init__(message)
        self.log_lik = log_lik


class Caution(UserWarning):
    """A warning that the results are complete, but misleading without this message."""


class StanError(RuntimeError):
    """A CmdStan process that exited without a result."""


def format_list(values: Iterable[object], max_count: int = 12, separator: str = ", ") -> str:
    """Join the first `max_count` of `values` with `separator`, and count the remainder."""
    texts = [str(value) for value in values]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return separator.join(texts[:max_count]) + suffix


def resolve_choice[T: str](kind: str, name: str, choices: Collection[T]) -> T:
    """Return the element of `choices` that equals `name`, ignoring case if none is exact.

    Raises:
        UserError: If none matches. The message names the `kind` of value and lists `choices`.
    """
    matches = [choice for choice in choices if choice.casefold() == str(name).casefold()]
    if not matches:
        raise UserError(
            f"Unknown {kind} '{name}'. Valid values: {format_list(choices, max_count=30)}."
        )
    return next((choice for choice in matches if choice == name), matches[0])


def resolve_literal(kind: str, name: str, literal: Any) -> Any:
    """Apply `resolve_choice` to the values of the type alias `literal`."""
    return resolve_choice(kind, name, get_args(literal.__value__))
