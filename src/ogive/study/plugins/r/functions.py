"""Wrap R functions as generators, methods and outcomes with Python signatures."""

import dataclasses
import inspect
import random
import warnings
from collections.abc import Mapping
from functools import reduce
from typing import Any, ClassVar

import numpy as np
lazy import rpy2.rinterface as rinterface

from ogive.errors import format_list
from ogive.methods.estimate import Curves, Estimate
from ogive.methods.evidence import Evidence
from ogive.simulation.dataset import Dataset
from ogive.simulation.simulate import Truth
from ogive.study.plugins.r.conversion import convert_from_r
from ogive.study.plugins.r.session import MAX_SEED, RError, call_r

SIZE_PARAMETERS = ("n_persons", "n_items")


class _Parameter(inspect.Parameter):
    """A parameter whose name need not be valid in Python, such as `max.iter` or `lambda`."""

    def __init__(self, name: str, default: Any = inspect.Parameter.empty) -> None:
        super().__init__("placeholder", self.KEYWORD_ONLY, default=default)
        self._r_name = name

    @property
    def name(self) -> str:
        return self._r_name


class RFile:
    """An R file that was sourced into an environment of its own."""

    def __init__(self, filename: str) -> None:
        """Source `filename` from the working directory."""
        # R names a file that it cannot open only in a warning, so an error includes the warnings.
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                self.environment = call_r("load_file", filename)
            except RError as error:
                raise RError("; ".join([str(error), *(str(w.message) for w in caught)])) from None
        for warning in caught:
            warnings.warn(warning.message, stacklevel=2)

    def load_function(self, name: str, kind: str) -> RFunction | None:
        """Wrap the function `name` as a plug-in of `kind`. Return None if the file has none."""
        descriptions = call_r("describe_parameters", self.environment, name)
        if descriptions is None:
            return None
        defaults = {
            parameter: description["default"] if description else inspect.Parameter.empty
            for parameter, description in dict(descriptions).items()
        }
        return FUNCTION_CLASSES[kind](self, name, defaults)


class RFunction:
    """A callable whose signature is `arguments`, and then the R function's options."""

    arguments: ClassVar[tuple[str, ...]]

    def __init__(self, file: RFile, name: str, defaults: dict[str, Any]) -> None:
        self._file, self._name, self._defaults = file, name, defaults
        self.__signature__ = inspect.Signature(self._list_parameters())

    def _list_parameters(self) -> list[inspect.Parameter]:
        if len(self._defaults) < len(self.arguments):
            raise TypeError(f"{self._name} must be a function({format_list(self.arguments)}).")
        options = list(self._defaults.items())[len(self.arguments) :]
        return [*map(_Parameter, self.arguments), *(_Parameter(*option) for option in options)]

    def _call(self, runner: str, seed: int, options: Mapping[str, Any], *arguments: Any) -> Any:
        # A number in R code is a double. Products of R's integers overflow at 2^31.
        options = {name: float(v) if type(v) is int else v for name, v in options.items()}
        return call_r(runner, self._file.environment, self._name, options, *arguments, seed=seed)


class RGenerator(RFunction):
    """A generator. It gets each of `n_persons`, `n_items` and `item_seed` that it names."""

    arguments = ("rng", *SIZE_PARAMETERS)

    def _list_parameters(self) -> list[inspect.Parameter]:
        options = [
            _Parameter("item_rng") if name == "item_seed" else _Parameter(name, default)
            for name, default in self._defaults.items()
            if name not in SIZE_PARAMETERS
        ]
        return [*map(_Parameter, self.arguments), *options]

    def __call__(self, rng: np.random.Generator, /, **options: Any) -> Dataset:
        if item_rng := options.pop("item_rng", None):
            options["item_seed"] = _draw_seed(item_rng)
        options = {name: value for name, value in options.items() if name in self._defaults}
        return _create_record(Dataset, self._call("run_generator", _draw_seed(rng), options))


class RMethod(RFunction):
    arguments = ("evidence",)

    def __call__(self, evidence: Evidence, /, **options: Any) -> list[Estimate]:
        responses = evidence.responses
        fields = {
            "responses": responses.codes,
            "covariates": evidence.covariates,
            "n_categories": responses.n_categories,
            "quantiles": evidence.quantiles,
        }
        seed, item_names = _draw_seed(evidence.rng), np.array(responses.items)
        results = self._call("run_method", seed, options, fields, item_names)
        for result in results:
            if isinstance(result.get("curves"), dict):
                result["curves"] = _create_record(Curves, result["curves"])
        return [_create_record(Estimate, result) for result in results]


class ROutcome(RFunction):
    """An outcome. R gets copies of its arguments, and each field that it reads is then read here.

    So it skips an estimate that lacks the field, and fails on a non-finite one, as in Python.
    """

    arguments = ("estimate", "truth")

    def __call__(self, estimate: Estimate, truth: Truth, /, **options: Any) -> dict[str, Any]:
        records = {"estimate": estimate, "truth": truth}
        copies = {name: _get_fields(getattr(r, "__wrapped__", r)) for name, r in records.items()}
        read_log = rinterface.baseenv["new.env"]()
        read_log["paths"] = rinterface.ListSexpVector([])
        try:
            return self._call("run_outcome", random.randrange(MAX_SEED), options, copies, read_log)
        finally:
            for path in convert_from_r(read_log["paths"]):
                reduce(_read_field, path, records)


FUNCTION_CLASSES = {"generator": RGenerator, "method": RMethod, "outcome": ROutcome}


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(MAX_SEED))


def _create_record[T](record_class: type[T], values: dict[str, Any]) -> T:
    names = list(inspect.signature(record_class).parameters)
    if unknown := [name for name in values if name not in names]:
        raise TypeError(
            f"'{unknown[0]}' is not a field of {record_class.__name__}. "
            f"Valid fields: {format_list(names)}"
        )
    return record_class(**values)


def _get_fields(record: Any) -> dict[str, Any]:
    """Return the fields of an `Estimate`, `Curves` or `Truth` that are not None."""
    values = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if intervals := values.get("intervals"):
        values["intervals"] = {
            name: {"lower": lower, "upper": upper} for name, (lower, upper) in intervals.items()
        }
    return {
        name: _get_fields(value) if isinstance(value, Curves) else value
        for name, value in values.items()
        if value is not None
    }


def _read_field(container: Any, name: str) -> Any:
    return container[name] if isinstance(container, Mapping) else getattr(container, name)
