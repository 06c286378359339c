"""The field types and validators that a config's sections share.

The validation context is the `PluginLoader`, to whose directory the config's paths are relative.
"""

import os
from collections.abc import Callable
from typing import Annotated, Any, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
)

from ogive import bundled
from ogive.reader.options import parse_list
from ogive.study.plugins.loader import (
    Plugin,
    PluginLoader,
)
from ogive.study.plugins.snapshot import resolve_path, split_reference

MAX_CONDITIONS = 2000
MAX_TIMEOUT = 3_000_000  # seconds


def require_unique[T](values: tuple[T, ...]) -> tuple[T, ...]:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"{getattr(value, 'name', value)} is listed twice")
    return values


def _to_bounded_list(value: Any) -> Any:
    if len(values := parse_list(value)) > MAX_CONDITIONS:
        raise ValueError(f"{len(values):,} values exceed the limit of {MAX_CONDITIONS:,}")
    return values


def reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number (got {value})")
    return value


def get_loader(info: ValidationInfo) -> PluginLoader:
    return cast(PluginLoader, info.context)


def make_relative(path: str, info: ValidationInfo) -> str:
    """Make `path` relative to the base directory, so that it stays valid in a copy of that."""
    base_directory = get_loader(info).directory
    return os.path.relpath(resolve_path(path, base_directory), base_directory)


def normalize_data_file(file: str, info: ValidationInfo) -> str:
    return file if file in bundled.EXAMPLES else make_relative(file, info)


def build_reference_validator(load: Callable[[PluginLoader, str], Plugin[Any]]) -> AfterValidator:
    """Build a validator that loads a built-in name or `file.py:object` with `load`."""

    def normalize_reference(reference: str, info: ValidationInfo) -> str:
        file, name = split_reference(reference)
        plugin = load(get_loader(info), reference)
        return f"{make_relative(file, info)}:{name}" if file else plugin.name

    return AfterValidator(normalize_reference)


# A scalar is accepted as a list of one value.
type UniqueList[T] = Annotated[
    tuple[T, ...], BeforeValidator(_to_bounded_list), AfterValidator(require_unique)
]
type Integer = Annotated[int, BeforeValidator(reject_boolean)]
type Seconds = Annotated[float, BeforeValidator(reject_boolean), Field(gt=0, le=MAX_TIMEOUT)]
type OptionValue = bool | int | float | str
type FactorLevels = dict[str, Annotated[UniqueList[OptionValue], Field(min_length=1)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
