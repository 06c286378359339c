"""The config entries that name a generator, model, method or outcome, with its options."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PydanticUserError,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from ogive.errors import format_list
from ogive.fitting.fit import Estimator
from ogive.methods.method import Method
from ogive.models.model import Model
from ogive.seeds import create_rng
from ogive.simulation.generation import AnyGenerator
from ogive.simulation.population import Population
from ogive.study.config.fields import (
    MAX_CONDITIONS,
    FactorLevels,
    OptionValue,
    Seconds,
    Section,
    UniqueList,
    build_reference_validator,
    get_loader,
    make_relative,
    require_unique,
)
from ogive.study.plugins.loader import (
    Options,
    Plugin,
    PluginLoader,
    get_declared_generator_options,
    get_generator_options,
    get_options,
    get_outcome_options,
)
from ogive.study.plugins.snapshot import split_reference

MAX_VARIANTS = 100  # methods, crossed with their options and priors

# A model that is listed as a method has one option.
MODEL_OPTIONS = {
    "estimator": inspect.Parameter(
        "estimator", inspect.Parameter.KEYWORD_ONLY, default="mcmc", annotation=Estimator
    )
}


class _EntrySpec(Section):
    """A generator, model, method or outcome, with the files that it reads and its time limit."""

    name: str
    inputs: UniqueList[Annotated[str, AfterValidator(make_relative)]] | None = None
    timeout: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if self.inputs is not None and not split_reference(self.name)[0]:
            raise ValueError(f"inputs applies to plug-ins, and {self.name} is built in")
        return self

    @model_serializer(mode="wrap")
    def _omit_defaults(self, serialize: SerializerFunctionWrapHandler) -> Any:
        values = {key: value for key, value in serialize(self).items() if value not in (None, {})}
        return values if len(values) > 1 else self.name

    def load_with[T](self, load: Callable[[str], Plugin[T]]) -> Plugin[T]:
        return replace(load(self.name), timeout=self.timeout)


class ModelSpec(_EntrySpec):
    name: Annotated[str, build_reference_validator(PluginLoader.load_model)]


class _PluginSpec(_EntrySpec):
    """A generator, method or outcome with options. An option with several values is a factor."""

    options: FactorLevels = Field(default_factory=dict)

    @property
    def combination_count(self) -> int:
        return math.prod(map(len, self.options.values()))

    def iter_combinations(self) -> Iterator[dict[str, OptionValue]]:
        """Yield every combination of the options' values."""
        for values in itertools.product(*self.options.values()):
            yield dict(zip(self.options, values, strict=True))

    def _validate_options(self, parameters: Options, max_combinations: int) -> None:
        """Check `options` against the plug-in's `parameters`, and coerce their values in place."""
        if self.combination_count > max_combinations:
            raise ValueError(
                f"{self.combination_count:,} combinations of options exceed the limit of "
                f"{max_combinations:,}"
            )
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in self.options:
                raise ValueError(f"option {name} has no default, so it needs a value")
        for name, values in self.options.items():
            if name not in parameters:
                raise ValueError(
                    f"'{name}' is not an option. Valid options: {format_list(parameters) or 'none'}"
                )
            self.options[name] = _coerce_values(values, parameters[name])


def _coerce_values(
    values: tuple[OptionValue, ...], parameter: inspect.Parameter
) -> tuple[OptionValue, ...]:
    """Validate `values` against the annotation of `parameter`, and convert them to its type.

    They stay unconverted if that type is not a scalar, since a table could not store them.
    """
    if parameter.annotation is parameter.empty:
        return values
    try:
        coerced = tuple(map(TypeAdapter(parameter.annotation).validate_python, values))
    except ValidationError as error:
        details = error.errors()[0]
        raise ValueError(
            f"option {parameter.name}: {details['msg']} (got {details['input']!r:.200})"
        ) from None
    except PydanticUserError:  # Pydantic has no schema for the annotation
        return values
    are_scalars = all(isinstance(value, bool | int | float | str) for value in coerced)
    return require_unique(coerced) if are_scalars else values


class GeneratorSpec(_PluginSpec):
    name: Annotated[str, build_reference_validator(PluginLoader.load_generator)]

    @model_validator(mode="after")
    def _check_options(self, info: ValidationInfo) -> Self:
        plugin = get_loader(info).load_generator(self.name)
        self._validate_options(get_generator_options(plugin.value), MAX_CONDITIONS)
        file, _ = split_reference(self.name)
        for options in self.iter_combinations():
            generator_options, _ = split_options(plugin.value, options)
            if not file:  # a built-in generator validates its options when it is called
                with plugin.activate():
                    plugin.value(create_rng(), 2, **generator_options)
        return self


def split_options(
    generator: AnyGenerator, options: dict[str, Any]
) -> tuple[dict[str, Any], Population]:
    """Split `options` into the keyword arguments of `generator` and a validated `Population`."""
    parameters = get_declared_generator_options(generator)
    generator_options = {name: value for name, value in options.items() if name in parameters}
    population_options = {name: value for name, value in options.items() if name not in parameters}
    return generator_options, Population(**population_options)


def get_method_options(method: Method | Model) -> Options:
    """Return the parameters that a config can set for `method`, by name."""
    return MODEL_OPTIONS if isinstance(method, Model) else get_options(method.estimate, 1)


class MethodSpec(_PluginSpec):
    name: Annotated[str, build_reference_validator(PluginLoader.load_method)]

    @model_validator(mode="after")
    def _check_options(self, info: ValidationInfo) -> Self:
        plugin = get_loader(info).load_method(self.name)
        self._validate_options(get_method_options(plugin.value), MAX_VARIANTS)
        return self


class OutcomeSpec(_PluginSpec):
    name: Annotated[str, build_reference_validator(PluginLoader.load_outcome)]

    @model_validator(mode="after")
    def _check_options(self, info: ValidationInfo) -> Self:
        plugin = get_loader(info).load_outcome(self.name)
        self._validate_options(get_outcome_options(plugin.value), MAX_VARIANTS)
        return self
