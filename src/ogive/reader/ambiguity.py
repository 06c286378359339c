"""Report all ambiguities of an input in one error, with the options that resolve them."""

import shlex
from collections.abc import Callable
from typing import Literal

from ogive.errors import UserError
from ogive.reader.options import InputOptions, parse_list

SUGGESTION_PREFIX = "If that is right, add:"


class AmbiguousInputError(UserError):
    """The input has several interpretations. `suggestion` holds the options for the likeliest."""

    def __init__(self, message: str, **suggestion: str | list[str] | Literal[True]) -> None:
        super().__init__(message)
        self.suggestion = {
            name: ",".join(value) if isinstance(value, list) else value
            for name, value in suggestion.items()
            if value
        }
        self.arguments = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f" {shlex.quote(value)}")
            for name, value in self.suggestion.items()
        ]

    def apply_suggestion(self, options: InputOptions) -> InputOptions:
        """Return `options` with `suggestion` added. Lists are extended, as on the command line."""
        update = {
            name: (*current_value, *parse_list(suggested_value))
            if isinstance(current_value := getattr(options, name), tuple)
            else suggested_value
            for name, suggested_value in self.suggestion.items()
        }
        return options.model_copy(update=update)


def read_unambiguously[T](read: Callable[[InputOptions], T], options: InputOptions) -> T:
    """Return `read(options)`. After an ambiguity, retry with its suggestion to collect the rest."""
    causes, arguments, message = list[str](), list[str](), ""
    while True:
        try:
            result = read(options)
            break
        except UserError as error:
            if not isinstance(error, AmbiguousInputError) or {*error.arguments} <= {*arguments}:
                raise UserError(f"{message}\nThen: {error}" if message else str(error)) from None
            causes.append(str(error))
            arguments += error.arguments
            message = " ".join(["\n".join(causes), SUGGESTION_PREFIX, *arguments])
            options = error.apply_suggestion(options)
    if message:
        raise UserError(message)
    return result
