"""Convert values between Python and R. An array has the same shape and indices in both."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import rpy2.rinterface as rinterface

NA_INTEGER = -(2**31)  # also for logical vectors


def convert_to_r(value: Any) -> Any:
    """Convert mappings and lists to lists, and scalars and arrays to vectors. NaN becomes NA."""
    if value is None:
        return rinterface.NULL
    if isinstance(value, rinterface.Sexp):
        return value
    if isinstance(value, Mapping):
        elements = convert_to_r(list(value.values()))
        elements.do_slot_assign("names", rinterface.StrSexpVector(list(value)))
        return elements
    if isinstance(value, list):
        return rinterface.ListSexpVector([convert_to_r(element) for element in value])
    array = np.asarray(value)
    vector = _create_vector(array.ravel(order="F"))
    if array.ndim > 1:
        vector.do_slot_assign("dim", rinterface.IntSexpVector(array.shape))
    return vector


def _create_vector(values: np.ndarray) -> Any:
    if values.dtype.kind == "U":
        return rinterface.StrSexpVector(values.tolist())
    if values.dtype.kind == "b":
        return rinterface.BoolSexpVector.from_memoryview(values.astype(np.intc).data)
    if values.dtype.kind in "iu" and (np.abs(values.astype(float)) < -NA_INTEGER).all():
        return rinterface.IntSexpVector.from_memoryview(values.astype(np.intc).data)
    floats = np.where(np.isnan(values), rinterface.NA_Real, values.astype(float))
    return rinterface.FloatSexpVector.from_memoryview(floats.data)


def convert_from_r(value: Any) -> Any:
    """Convert named lists to dicts, other lists to lists, and vectors to arrays or scalars.

    A factor gives its labels. NA becomes NaN, or "" in text. An environment stays as it is.
    """
    if value.typeof == rinterface.RTYPES.NILSXP:
        return None
    if value.typeof == rinterface.RTYPES.ENVSXP:
        return value
    attributes = set(value.list_attrs())
    if value.typeof == rinterface.RTYPES.VECSXP:
        elements = [convert_from_r(element) for element in value]
        if "names" in attributes:
            return dict(zip(value.do_slot("names"), elements, strict=True))
        return elements
    is_factor = "levels" in attributes
    values = _read_vector(rinterface.baseenv["as.character"](value) if is_factor else value)
    if "dim" in attributes:
        return np.ascontiguousarray(values.reshape(tuple(value.do_slot("dim")), order="F"))
    return values.item() if values.size == 1 else values


def _read_vector(vector: Any) -> np.ndarray:
    """Copy the elements of `vector` in R's order."""
    types = rinterface.RTYPES
    if vector.typeof == types.STRSXP:
        return np.array(["" if text is rinterface.NA_Character else text for text in vector], str)
    if vector.typeof not in (types.REALSXP, types.INTSXP, types.LGLSXP):
        raise TypeError(
            "an R function must return numbers, logicals, strings or factors "
            f"(got {vector.rclass[0]})"
        )
    values = np.array(vector.memoryview()).ravel(order="F")
    is_missing = np.isnan(values) if vector.typeof == types.REALSXP else values == NA_INTEGER
    if is_missing.any():
        return np.where(is_missing, np.nan, values)  # R's own NA would raise warnings in NumPy
    return values.astype(bool) if vector.typeof == types.LGLSXP else values
