"""Build a study's method variants: its methods, crossed with their options and priors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ogive.errors import UserError
from ogive.fitting.estimators import FitSettings
from ogive.fitting.sampling.sampler import ANALYSIS_SAMPLER
from ogive.methods.builtin import SINGLE_MODEL
from ogive.methods.method import Method
from ogive.models.catalogue import MODELS
from ogive.models.model import Model
from ogive.responses.responses import Responses
from ogive.simulation.stability import STABILITY
from ogive.study.config.design import TableValue, get_option_column, to_table_value
from ogive.study.config.entries import MAX_VARIANTS, get_method_options
from ogive.study.config.fields import OptionValue
from ogive.study.config.schema import NamedPriors, StabilitySpec, Study
from ogive.study.plugins.loader import Plugin


@dataclass(frozen=True)
class FitSpec:
    """A model and the settings with which it is fitted to every data set."""

    model: Model
    settings: FitSettings
    priors: str = ""  # the name of the priors, if priors are a factor
    for_stability: bool = False

    @property
    def stem(self) -> str:
        """The stored name of the fit, without its priors."""
        if self.for_stability:
            return "metric-stability"
        estimator = self.settings.estimator
        return self.model.name if estimator == "mcmc" else f"{self.model.name} by {estimator}"

    @property
    def label(self) -> str:
        return f"{self.stem}, {self.priors}" if self.priors else self.stem

    def prepare_responses(self, responses: Responses) -> Responses:
        """Return the data to fit. A stability fit drops unused categories, as the command does."""
        return responses.drop_unused_categories() if self.for_stability else responses


@dataclass(frozen=True)
class Variant:
    """A method with one combination of its options and priors."""

    name: str
    method: Plugin[Method]
    stage: str  # one of METHOD_STAGES
    options: dict[str, OptionValue] = field(default_factory=dict)  # the method's keyword arguments
    fits: tuple[FitSpec, ...] = ()
    levels: dict[str, TableValue] = field(default_factory=dict)  # factor levels, by column name
    on_demand_fits: tuple[FitSpec, ...] = ()  # no inputs, but fitted if the method reads them

    @property
    def label(self) -> str:
        return ", ".join([self.name, *(f"{name}={value!r}" for name, value in self.levels.items())])

    @property
    def priors(self) -> str:
        """The name of the priors, or "" if they are not a factor of this variant."""
        return str(self.levels.get("priors", ""))


def build_variants(study: Study) -> list[Variant]:
    """Return the distinct variants of `study`, in the order of its config."""
    variants: dict[str, Variant] = {}
    for variant in _cross_methods(study):
        if not _duplicates_candidate(variant, study):
            variants.setdefault(variant.label, variant)
        if len(variants) > MAX_VARIANTS:
            raise UserError(
                "methods: crossing them with their options and priors exceeds the limit of "
                f"{MAX_VARIANTS} variants."
            )
    if study.stability_spec:
        variants["stability"] = _build_stability_variant(study.stability_spec)
    return list(variants.values())


def _duplicates_candidate(variant: Variant, study: Study) -> bool:
    """Return True if the method `candidates` already gives the rows of `variant`."""
    return (
        variant.stage == "estimate"
        and variant.name in study.candidates
        and "candidates" in study.method_plugins
        and variant.levels.keys() <= {"priors"}
    )


def _cross_methods(study: Study) -> Iterator[Variant]:
    if not study.outcome_plugins:
        return
    columns = _get_option_columns(study)
    for spec in study.methods:
        plugin: Plugin[Any] = spec.load_with(study.loader.load_method)
        defaults = {
            name: to_table_value(parameter.default)
            for name, parameter in get_method_options(plugin.value).items()
            if name in columns
        }
        for options in spec.iter_combinations():
            values = {**defaults, **options}
            levels: dict[str, TableValue] = {
                columns[name]: value for name, value in values.items() if value is not None
            }
            for priors in study.priors:
                yield _build_variant(study, plugin, options, levels, priors)


def _get_option_columns(study: Study) -> dict[str, str]:
    """Return the table column of every method option that the config names."""
    generator_options = {name for spec in study.generators for name in spec.options}
    columns = {}
    for name in (name for spec in study.methods for name in spec.options):
        if name == "estimator":
            columns[name] = name
        elif name in generator_options:
            columns[name] = f"method_{name}"
        else:
            columns[name] = get_option_column(name, "method")
    return columns


def _build_variant(
    study: Study,
    plugin: Plugin[Any],
    options: dict[str, Any],
    levels: dict[str, TableValue],
    priors: NamedPriors,
) -> Variant:
    """Build one variant. Only hierarchical fits use `priors`, so only they get it as a level."""
    settings = FitSettings("mcmc", priors.to_priors(), study.sampler, study.sorted_quantiles)
    levels_with_priors = {**levels, "priors": priors.name} if priors.name else levels
    if isinstance(plugin.value, Model):
        method = replace(plugin, value=SINGLE_MODEL, namespace=None, source="")
        if options.get("estimator", "mcmc") != "mcmc":
            fit = FitSpec(plugin.value, FitSettings(options["estimator"]))
            return Variant(plugin.name, method, "estimate", fits=(fit,), levels=levels)
        fit = FitSpec(plugin.value, settings, priors.name)
        return Variant(plugin.name, method, "estimate", fits=(fit,), levels=levels_with_priors)
    if not plugin.value.needs_fits:
        return Variant(plugin.name, plugin, "smooth", options, levels=levels)
    fits = tuple(FitSpec(model.value, settings, priors.name) for model in study.candidates.values())
    # If priors are a factor, a bare function is crossed with them, and so it gets their fits.
    is_reader = plugin.name in study.candidate_readers or priors.name
    if plugin.is_bare_function and not (fits and is_reader):
        return Variant(plugin.name, plugin, "smooth", options, levels=levels, on_demand_fits=fits)
    return Variant(plugin.name, plugin, "average", options, fits, levels_with_priors)


def _build_stability_variant(spec: StabilitySpec) -> Variant:
    settings = FitSettings(spec.estimator, spec.priors, ANALYSIS_SAMPLER, loo=False)
    fit = FitSpec(MODELS["GRM"], settings, for_stability=True)
    return Variant("stability", Plugin("stability", STABILITY), "stability", fits=(fit,))
