"""The schema of a study's config: its keys, their defaults and their valid values."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    model_validator,
)

from ogive.fitting.estimators import QUANTILES
from ogive.fitting.fit import Estimator
from ogive.fitting.sampling.sampler import Sampler
from ogive.methods.builtin import METHODS
from ogive.methods.kernel_smoothing import Ties
from ogive.methods.method import Method
from ogive.models.catalogue import CANDIDATES
from ogive.models.model import Model
from ogive.models.priors import FixedPriors, Priors
from ogive.reader.options import InputOptions, StringOption
from ogive.responses.limits import MAX_ITEM_COUNT, MAX_PERSON_COUNT
from ogive.simulation.generation import AnyGenerator
from ogive.simulation.outcomes import Outcome
from ogive.simulation.simulate import TruthReference
from ogive.study.config.entries import GeneratorSpec, MethodSpec, ModelSpec, OutcomeSpec
from ogive.study.config.fields import (
    FactorLevels,
    Integer,
    Section,
    UniqueList,
    build_reference_validator,
    normalize_data_file,
    reject_boolean,
    require_unique,
)
from ogive.study.plugins.loader import (
    Plugin,
    PluginLoader,
)
from ogive.study.plugins.snapshot import split_reference

MAX_REPLICATIONS = 100_000
DEFAULT_MAX_REPLICATIONS = 10_000  # under target_mcse


class NamedPriors(Section):
    """Hierarchical priors, with the name of their level if priors are a factor."""

    name: StringOption = ""
    mu_b: tuple[float, float] = Priors.mu_b
    s_b: tuple[float, float] = Priors.s_b
    mu_a: tuple[float, float] = Priors.mu_a
    s_a: float = Priors.s_a

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        self.to_priors()  # the constructor raises for invalid values
        return self

    def to_priors(self) -> Priors:
        return Priors(self.mu_b, self.s_b, self.mu_a, self.s_a)


class StabilitySpec(Section):
    """Settings for metric stability as an outcome of each replication."""

    estimator: Estimator = "map"
    priors: FixedPriors = "weak"


class DatasetSpec(InputOptions):
    """A real data set, with the options of `ogive analyze` or `ogive stability`."""

    file: Annotated[str, AfterValidator(normalize_data_file)]
    analysis: Literal["averaging", "stability"] = "averaging"
    ties: Ties = "average"
    focus: StringOption | None = None  # the item to plot in a separate figure
    model: UniqueList[
        Annotated[str, build_reference_validator(PluginLoader.load_stability_model)]
    ] = ()
    estimator: UniqueList[Estimator] = ()
    priors: FixedPriors = "weak"

    @model_validator(mode="after")
    def _check_analysis(self) -> Self:
        if self.analysis == "averaging" and (self.model or self.estimator or self.priors != "weak"):
            raise ValueError("model, estimator and priors need `analysis: stability`")
        if self.analysis == "stability" and (self.focus or self.ties != "average"):
            raise ValueError("focus and ties need `analysis: averaging`")
        return self

    @property
    def input_options(self) -> InputOptions:
        return InputOptions(
            **self.model_dump(include=set(InputOptions.model_fields), exclude_defaults=True)
        )


class Study(Section):
    """A validated config. config/README.md documents each key."""

    folder: Path  # the base directory of relative paths
    seed: Integer = 2024
    replications: Annotated[Integer, Field(ge=1, le=MAX_REPLICATIONS)] = 100
    target_mcse: dict[str, Annotated[float, BeforeValidator(reject_boolean), Field(gt=0)]] = Field(
        default_factory=dict
    )
    max_replications: Annotated[Integer, Field(ge=1, le=MAX_REPLICATIONS)] | None = None
    block_size: Annotated[Integer, Field(ge=1)] | None = None
    generators: UniqueList[GeneratorSpec] = Field(
        cast(Any, ("2PL", "2MPL", "GLL_la", "GLL_ua")), min_length=1, validate_default=True
    )
    n_persons: Annotated[
        UniqueList[Annotated[Integer, Field(ge=10, le=MAX_PERSON_COUNT)]], Field(min_length=1)
    ] = (100, 250)
    n_items: Annotated[
        UniqueList[Annotated[Integer, Field(ge=2, le=MAX_ITEM_COUNT)]], Field(min_length=1)
    ] = (10, 20)
    exclude: UniqueList[Annotated[FactorLevels, Field(min_length=1)]] = ()
    fixed_items: bool = False
    models: UniqueList[ModelSpec] = Field(cast(Any, CANDIDATES), validate_default=True)
    methods: UniqueList[MethodSpec] = Field(cast(Any, tuple(METHODS)), validate_default=True)
    outcomes: UniqueList[OutcomeSpec] = Field(cast(Any, ("curves",)), validate_default=True)
    quantiles: Annotated[
        UniqueList[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1, max_length=99)
    ] = QUANTILES
    truth: TruthReference = "population"
    ties: Ties = "row-order"
    priors: UniqueList[NamedPriors] = Field((NamedPriors(),), min_length=1, max_length=20)
    sampler: Sampler = Sampler()
    stability: StabilitySpec | None = None
    datasets: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=60)], DatasetSpec] = (
        Field(default_factory=dict)
    )
    _loader: PluginLoader = PrivateAttr()
    _candidate_readers: frozenset[str] = PrivateAttr(frozenset())

    def model_post_init(self, context: PluginLoader) -> None:
        self._loader = context

    @property
    def loader(self) -> PluginLoader:
        return self._loader

    @property
    def candidate_readers(self) -> frozenset[str]:
        """The names of the bare functions that are known to read the candidates' fits."""
        return self._candidate_readers

    def with_candidate_readers(self, names: Iterable[str]) -> Self:
        study = self.model_copy()
        study._candidate_readers = frozenset(names)
        return study

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        """Reject two plug-ins that would have the same name in the output tables."""
        methods = self.method_plugins.values()
        methods_by_name = {plugin.name: plugin.value for plugin in methods}
        candidates = [spec.load_with(self.loader.load_model) for spec in self.models]
        # A model may be both a candidate and a method.
        other_candidates = [
            plugin for plugin in candidates if methods_by_name.get(plugin.name) is not plugin.value
        ]
        for group in ([*methods, *other_candidates], candidates, self.generator_plugins.values()):
            require_unique(tuple(plugin.name for plugin in group))
        references = dict.fromkeys(spec.name for spec in self.outcomes)
        require_unique(tuple(split_reference(reference)[1] for reference in references))
        prior_names = [priors.name for priors in self.priors]
        if len(prior_names) > 1 and len(set(prior_names) - {""}) < len(prior_names):
            raise ValueError(f"priors: each set in a list needs a unique name (got {prior_names})")
        return self

    @model_validator(mode="after")
    def _check_required_sections(self) -> Self:
        if not (self.methods and self.outcomes) and not self.stability_spec:
            raise ValueError(
                "methods or outcomes is empty and stability is not set: there is no outcome"
            )
        dataset_needs_fits = any(spec.analysis == "averaging" for spec in self.datasets.values())
        method_needs_fits = any(
            isinstance(plugin.value, Method)
            and plugin.value.needs_fits
            and not plugin.is_bare_function
            for plugin in self.method_plugins.values()
        )
        if not self.models and (dataset_needs_fits or method_needs_fits):
            raise ValueError("models is empty, but a method or a data set needs fits")
        return self

    @model_validator(mode="after")
    def _check_max_replications(self) -> Self:
        if self.max_replications and not self.target_mcse:
            raise ValueError(
                "max_replications needs target_mcse. For a fixed count, set replications"
            )
        if self.replication_limit < self.replications:
            raise ValueError(
                f"max_replications ({self.replication_limit:,}) is below replications "
                f"({self.replications:,}), which is the minimum"
            )
        return self

    @property
    def replication_limit(self) -> int:
        """The maximum number of replications per condition."""
        if not self.target_mcse:
            return self.replications
        return self.max_replications or max(self.replications, DEFAULT_MAX_REPLICATIONS)

    @cached_property
    def generator_plugins(self) -> dict[str, Plugin[AnyGenerator]]:
        """The loaded generators, by their reference in the config."""
        return {spec.name: spec.load_with(self.loader.load_generator) for spec in self.generators}

    @cached_property
    def method_plugins(self) -> dict[str, Plugin[Any]]:
        """The loaded methods, by their reference in the config."""
        return {spec.name: spec.load_with(self.loader.load_method) for spec in self.methods}

    @cached_property
    def candidates(self) -> dict[str, Plugin[Model]]:
        """The loaded candidate models, by model name."""
        models = (spec.load_with(self.loader.load_model) for spec in self.models)
        return {plugin.name: plugin for plugin in models}

    @cached_property
    def outcome_plugins(self) -> list[Plugin[Outcome]]:
        """The loaded outcomes that score the methods, which excludes `stability`."""
        specs = {spec.name: spec for spec in self.outcomes if spec.name != "stability"}
        return [spec.load_with(self.loader.load_outcome) for spec in specs.values()]

    @property
    def stability_spec(self) -> StabilitySpec | None:
        """The settings of the stability outcome, or None if the study does not compute it."""
        is_listed = any(spec.name == "stability" for spec in self.outcomes)
        return self.stability or (StabilitySpec() if is_listed else None)

    @property
    def sorted_quantiles(self) -> tuple[float, ...]:
        return tuple(sorted(self.quantiles))

    def list_plugins(self) -> list[Plugin[Any]]:
        """Return every generator, method, model and outcome that the config names."""
        dataset_models = [
            self.loader.load_stability_model(reference)
            for dataset in self.datasets.values()
            for reference in dataset.model
        ]
        return [
            *self.generator_plugins.values(),
            *self.method_plugins.values(),
            *self.candidates.values(),
            *self.outcome_plugins,
            *dataset_models,
        ]
