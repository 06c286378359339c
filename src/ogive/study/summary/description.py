"""Typed records of the `plan` in a study's run.json. Fields that no table or report uses are
ignored."""

from collections.abc import Mapping
from functools import cached_property

from pydantic import BaseModel, ConfigDict

type Levels = dict[str, object]  # by factor name; None where the factor does not apply


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class ConditionDescription(_Record):
    generator: str
    n_persons: int
    n_items: int
    shown: Levels  # the generator options that are table columns


class VariantDescription(_Record):
    """A method at one combination of its options' levels."""

    name: str  # the method's name in the config
    stage: str
    levels: Levels
    fits: list[str]  # the labels of the fits that the method reads


class OutcomeDescription(_Record):
    """An outcome function at one combination of its options' levels."""

    name: str
    levels: Levels


class TargetDescription(_Record):
    mcse: dict[str, float]  # the largest acceptable Monte Carlo SE, by outcome
    max_replications: int


class FitDescription(_Record):
    stem: str  # the model's name in tables
    priors: str  # empty unless the priors are a factor
    estimator: str


class GeneratorDescription(_Record):
    name: str
    is_builtin: bool  # a plug-in may have the name of a built-in generator
    curve: str  # the item response function, in words
    options: dict[str, list[object]]  # the levels of every option, including defaults


class PriorDescription(_Record):
    name: str
    mu_b: tuple[float, float]  # normal mean and SD
    s_b: tuple[float, float]  # lognormal location and scale
    mu_a: tuple[float, float]  # normal mean and SD
    s_a: float  # exponential rate


class SamplerDescription(_Record):
    chains: int
    draws: int


class StabilityDescription(_Record):
    estimator: str
    priors: str


class DesignDescription(_Record):
    generators: list[GeneratorDescription]
    fixed_items: bool
    truth: str
    quantiles: list[float]
    candidates: list[str]
    priors: list[PriorDescription]
    sampler: SamplerDescription
    outcomes: list[str]
    stability: StabilityDescription | None


class StudyDescription(_Record):
    replications: int  # the planned count in every condition, or the minimum under a target
    conditions: list[ConditionDescription]
    variants: dict[str, VariantDescription]  # by label
    fits: dict[str, FitDescription]  # by label
    design: DesignDescription | None  # None if it was not recorded
    datasets: dict[str, str]  # the cache key of every real data set, by name
    outcomes: dict[str, OutcomeDescription] = {}  # by label; one without options may be absent
    target: TargetDescription | None = None

    @cached_property
    def generator_factors(self) -> list[str]:
        """The column names of the generators' options."""
        return list(self.conditions[0].shown)

    @cached_property
    def condition_factors(self) -> list[str]:
        """The column names that identify a condition."""
        return ["generator", *self.generator_factors, "n_persons", "n_items"]

    @cached_property
    def method_factors(self) -> list[str]:
        """The column names of the methods' options and of the priors."""
        variants = self.variants.values()
        return list(dict.fromkeys(name for variant in variants for name in variant.levels))

    @cached_property
    def outcome_factors(self) -> list[str]:
        """The column names of the outcomes' options."""
        return list_outcome_factors(self.outcomes)


def list_outcome_factors(outcomes: Mapping[str, OutcomeDescription]) -> list[str]:
    return list(dict.fromkeys(name for outcome in outcomes.values() for name in outcome.levels))
