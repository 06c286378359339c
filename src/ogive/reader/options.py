"""The input options, which tell the reader how to interpret a response file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ogive.errors import UserError, format_list
from ogive.reader.cells import format_cell


def parse_list(value: Any) -> Any:
    """Convert `value` to a list: split a string at commas, and wrap a scalar."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, dict) else [value]


def _convert_number_to_string(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


def _format_group_labels(value: Any) -> Any:
    """Convert a sequence to a tuple of texts."""
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return _convert_number_to_string(value)
    return tuple("" if label is None else format_cell(label) for label in value)


StringOption = Annotated[str, BeforeValidator(_convert_number_to_string)]
StringListOption = Annotated[tuple[StringOption, ...], BeforeValidator(parse_list)]


class InputOptions(BaseModel):
    """The input options of every command, of `ogive.read`, and of a study's real data sets."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    items: StringListOption = ()
    ignore: StringListOption = ()
    id: StringOption | None = None
    time: StringOption | None = None
    occasion: StringOption | None = None
    times: StringListOption = ()
    group: Annotated[str | tuple[str, ...] | None, BeforeValidator(_format_group_labels)] = None
    frequency: StringOption | None = None
    item_column: StringOption | None = None
    response_column: StringOption | None = None
    missing: StringListOption = ()
    categories: StringListOption = ()
    key: StringListOption = ()
    dichotomize: StringOption | None = None
    reverse: StringListOption = ()
    omitted: Literal["missing", "wrong"] = "missing"
    header: bool | None = None
    sheet: StringOption | None = None
    encoding: str | None = None

    def to_metadata(self, source: Any) -> dict[str, Any]:
        """Return JSON metadata: the name of `source`, and the non-default options."""
        name = Path(source).name if isinstance(source, str | os.PathLike) else "the data"
        excluded = {"group"} if isinstance(self.group, tuple) else None  # labels are data
        return {"source": name, "input": self.model_dump(exclude_defaults=True, exclude=excluded)}


def parse_input_options(arguments: dict[str, Any]) -> InputOptions:
    """Validate the keyword `arguments` of a Python call. None selects the default."""
    if unknown := arguments.keys() - InputOptions.model_fields.keys():
        valid = format_list(InputOptions.model_fields, 30)
        raise UserError(
            f"Unknown option '{min(unknown)}'. "
            f"Besides the function's parameters, the input options are {valid}."
        )
    arguments = {name: value for name, value in arguments.items() if value is not None}
    try:
        return InputOptions(**arguments)
    except ValidationError as error:
        raise UserError("{loc[0]}: {msg}.".format(**error.errors()[0])) from None
