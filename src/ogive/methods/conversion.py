"""Convert the values that plug-ins return to arrays that can be stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind == "U"


def convert_to_array(name: str, value: Any) -> np.ndarray:
    """Copy `value` to an array of booleans, numbers or strings. None becomes NaN.

    Raises:
        TypeError: If `value` is ragged or of another type. The message names it as `name`.
    """
    try:
        array = np.array(value)
        if array.dtype.kind in "OT":
            are_strings = all(isinstance(element, str) for element in array.flat)
            array = np.array(array.tolist(), str if are_strings else float)
        if array.dtype.kind in "biufU":
            return array
    except TypeError, ValueError:
        pass
    raise TypeError(
        f"{name} must be numbers or strings, or a rectangular array of either (got {value!r:.80})"
    )


def convert_to_floats(name: str, value: Any) -> np.ndarray:
    array = convert_to_array(name, value)
    if is_text(array):
        raise TypeError(f"{name} must be numbers (got {value!r:.80})")
    return array.astype(float)


def list_named_values(name: str, mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the entries of `mapping`, which may be a DataFrame, without those that are None."""
    if not hasattr(mapping, "items"):
        raise TypeError(f"{name} must be a dict of arrays by name, not {type(mapping).__name__}")
    return [(str(key), value) for key, value in mapping.items() if value is not None]
