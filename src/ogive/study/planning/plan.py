"""A study's conditions and steps. The plan is plain data that is stored with the results, so that
reading them needs no config or plug-in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

from ogive.study.config.design import Condition, matches_rule

METHOD_STAGES = ("average", "estimate", "smooth", "stability")
STAGES = ("generate", "fit", "weigh", *METHOD_STAGES, "score")
DATA_STEP = "generate"  # the id of every generator's step, as a condition has only one


class VariantPlan(TypedDict):
    name: str
    stage: str
    levels: dict[str, Any]  # its factors, by column
    fits: list[str]  # their labels


class OutcomePlan(TypedDict):
    name: str
    levels: dict[str, Any]  # its factors, by column


class TargetPlan(TypedDict):
    mcse: dict[str, float]  # the largest acceptable Monte Carlo SE, by outcome
    max_replications: int


class FitPlan(TypedDict):
    stem: str
    priors: str
    estimator: str


@dataclass
class Step:
    """A computation that is called once in each replication."""

    rule: str  # the Snakemake rule that runs it
    stage: str
    name: str  # of the generator, fit or method variant; for weights, of the priors
    key: str  # of its settings, code, packages and plug-in files
    inputs: list[str]  # the ids of the steps whose results it takes
    outcome: str = ""  # the outcome variant's label, in the stage `score`
    plugin: str = ""  # `file:name`, if it calls a user's function
    timeout: float | None = None  # in seconds per call
    uses_stan: bool = False

    @cached_property
    def id(self) -> str:
        if self.stage == "generate":
            return DATA_STEP
        return " ".join(filter(None, (self.stage, self.outcome, self.name)))

    @property
    def is_user_method(self) -> bool:
        return bool(self.plugin) and self.stage in METHOD_STAGES

    def __str__(self) -> str:
        if self.outcome:
            return f"outcome {self.outcome}"
        nouns = {"generate": "generator", "fit": "model", "weigh": "model weights"}
        return f"{nouns.get(self.stage, 'method')} {self.name}".strip()


class Block(NamedTuple):
    """Consecutive replications of one condition."""

    condition_index: int
    first: int
    last: int

    @property
    def replications(self) -> range:
        return range(self.first, self.last + 1)


@dataclass(frozen=True)
class Plan:
    replications: int  # in every condition; under a target, the minimum
    conditions: list[Condition]
    variants: dict[str, VariantPlan]  # by label
    fits: dict[str, FitPlan]  # by label
    design: dict[str, Any]  # the settings that the report describes
    datasets: dict[str, str]  # each real data set's key, by name
    exclude: list[dict[str, Any]] = field(default_factory=list)
    sampled_datasets: list[str] = field(default_factory=list)  # those whose analysis runs Stan
    steps: list[Step] = field(default_factory=list)  # in dependency order; format 3 only
    outcomes: dict[str, OutcomePlan] = field(default_factory=dict)  # by label
    trials: dict[str, bool] = field(default_factory=dict)  # see execution/trials.py
    target: TargetPlan | None = None
    replication_counts: dict[str, int] = field(default_factory=dict)  # under it, by condition key

    @classmethod
    def from_record(cls, values: dict[str, Any]) -> Plan:
        fields = {name: values[name] for name in cls.__dataclass_fields__ if name in values}
        fields["conditions"] = [Condition(**condition) for condition in values["conditions"]]
        fields["steps"] = [Step(**step) for step in values.get("steps", ())]
        return cls(**fields)

    def get_replications(self, condition: Condition) -> range:
        return range(1, self.replication_counts.get(condition.key, self.replications) + 1)

    @property
    def possible_replications(self) -> range:
        """The replications that any condition has, or may get under the target."""
        return range(1, (self.target["max_replications"] if self.target else self.replications) + 1)

    @cached_property
    def method_factors(self) -> list[str]:
        """The columns of the methods' options, and of the priors."""
        return list(dict.fromkeys(name for v in self.variants.values() for name in v["levels"]))

    def get_variants(self, condition: Condition) -> dict[str, VariantPlan]:
        """Return the variants that `exclude` leaves in `condition`."""

        def is_excluded(variant: VariantPlan) -> bool:
            factors = condition.factors | variant["levels"] | {"method": variant["name"]}
            return any(matches_rule(rule, factors) for rule in self.exclude)

        return {label: v for label, v in self.variants.items() if not is_excluded(v)}

    def get_fit_labels(self, condition: Condition) -> list[str]:
        variants = self.get_variants(condition).values()
        return list(dict.fromkeys(label for variant in variants for label in variant["fits"]))

    def is_user_method(self, stage: str, name: str) -> bool:
        return any(s.is_user_method and (s.stage, s.name) == (stage, name) for s in self.steps)

    def get_steps(self, condition: Condition) -> list[Step]:
        """Return the steps that `condition` needs, in dependency order."""
        labels = self.get_variants(condition)
        steps = [s for s in self.steps if s.stage != "generate" or s.name == condition.generator]
        targets = [step for step in steps if step.stage == "score" and step.name in labels]
        return select_with_inputs(steps, targets)


def select_with_inputs(steps: list[Step], targets: list[Step]) -> list[Step]:
    """Return those of `steps` that are in `targets` or that `targets` depend on, in order."""
    required = {step.id for step in targets}
    for step in reversed(steps):
        if step.id in required:
            required.update(step.inputs)
    return [step for step in steps if step.id in required]
