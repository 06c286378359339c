"""Build a study's conditions by crossing its design factors."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ogive.digests import hash_values
from ogive.errors import UserError, format_list, resolve_choice
from ogive.responses.limits import check_size
from ogive.seeds import derive_seed
from ogive.study.config.fields import MAX_CONDITIONS, OptionValue
from ogive.study.config.schema import Study
from ogive.study.plugins.loader import get_generator_options

MAX_DATA_SETS = 1_000_000
# The column names of the output tables. An option with such a name gets a prefix.
RESERVED_COLUMNS = re.compile(
    r"generator|n_(persons|items|nodes|draws)|(versus_)?(method|weights|scale)|quantile|rmse|bias|coverage|\w*mcse|model|"
    r"level|mean_weight|difference|replications?|gap_over_se|theta|delta|share_stable|estimated|"
    r"stage|seed|error|fits|passed|retried|loo_refits|attempts|problems|done|pending|failed|"
    r"(\w+_)?(ess|rhat|divergent|grid_error|pareto_k)|item|id|time|flag|message|codes|n|variant|"
    r"condition|series|outcome|value|priors|failure_rate|estimator|versus_\w+|"
    r"not_applicable|planned|non_finite|coverage_replications|"
    r"category|count|warned|(non)?converged|calls|(mean_)?cpu_seconds|true_value|"
    r"category|count|warned|nonconverged|converged|calls|(mean_)?cpu_seconds|true_value|"
    r"common_(value|replications|rmse|bias|coverage)"
)

type TableValue = OptionValue | None


@dataclass(frozen=True)
class Condition:
    """One cell of the design. Its field names are stored in the results."""

    generator: str
    n_persons: int
    n_items: int
    options: dict[str, OptionValue]  # the generator options that differ from their defaults
    shown: dict[str, TableValue]  # the value of every option that the config names, by column

    @property
    def factors(self) -> dict[str, Any]:
        """The level of every factor, by column name."""
        return {
            "generator": self.generator,
            "n_persons": self.n_persons,
            "n_items": self.n_items,
            **self.shown,
        }

    @cached_property
    def key(self) -> str:
        """The directory name under which the condition's results are stored."""
        key = f"{slugify(self.generator)}_n{self.n_persons}_i{self.n_items}"
        return f"{key}_{hash_values(self.options)[:8]}" if self.options else key

    def __str__(self) -> str:
        return ",".join(
            f"{name}={value}" for name, value in self.factors.items() if value is not None
        )

    def derive_seed(self, study_seed: int, replication: int, stage: str) -> int:
        """Derive the seed of `stage` from factor values, never from a grid or block index.

        These exact arguments define every study's random numbers: a change would redraw its data.
        """
        values = (self.generator, self.n_persons, self.n_items, self.options)
        return derive_seed(study_seed, values, replication, stage, "")

    def derive_fixed_item_seed(self, study_seed: int) -> int:
        """Return the item seed of all conditions with this generator and `n_items`.

        No option enters the seed, so items differ between levels only by the option's effect.
        """
        return derive_seed(study_seed, self.generator, self.n_items, "fixed items")


def slugify(name: str) -> str:
    """Make `name` safe for paths and shells. A hash suffix keeps altered names distinct."""
    slug = re.sub(r"\W", "_", name, flags=re.ASCII)[:60]
    return name if slug == name else f"{slug}_{hash_values(name)[:8]}"


def build_conditions(study: Study) -> list[Condition]:
    """Return the conditions that `study.exclude` leaves, checked against the size limits."""
    generator_count = sum(spec.combination_count for spec in study.generators)
    condition_count = generator_count * len(study.n_persons) * len(study.n_items)
    if condition_count > MAX_CONDITIONS:
        raise UserError(
            f"generators, n_persons and n_items give {condition_count:,} conditions, "
            f"above the limit of {MAX_CONDITIONS:,}."
        )
    conditions = _apply_exclusions(list(cross_factors(study)), study.exclude)
    key_counts = Counter(condition.key for condition in conditions)
    for condition in conditions:
        if key_counts[condition.key] > 1:
            raise UserError(
                f"generators: {condition.generator} is listed twice with the same options."
            )
    if len(conditions) * study.replication_limit > MAX_DATA_SETS:
        key = "max_replications" if study.target_mcse else "replications"
        raise UserError(
            f"{key}: {study.replication_limit:,} in each of {len(conditions):,} conditions is "
            f"above the limit of {MAX_DATA_SETS:,} data sets."
        )
    for condition in conditions:
        check_size(condition.n_persons, condition.n_items)
    return conditions


def cross_factors(study: Study) -> Iterator[Condition]:
    """Yield every combination of generator options, `n_persons` and `n_items`."""
    option_names = dict.fromkeys(name for spec in study.generators for name in spec.options)
    for spec in study.generators:
        plugin = study.generator_plugins[spec.name]
        parameters = get_generator_options(plugin.value)
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        for options, n_persons, n_items in itertools.product(
            spec.iter_combinations(), study.n_persons, study.n_items
        ):
            overrides = {name: value for name, value in options.items() if value != defaults[name]}
            table_values = {
                get_option_column(name, "generator"): to_table_value((defaults | options).get(name))
                for name in option_names
            }
            yield Condition(plugin.name, n_persons, n_items, overrides, table_values)


def _apply_exclusions(
    conditions: list[Condition], rules: Sequence[Mapping[str, Sequence[OptionValue]]]
) -> list[Condition]:
    """Drop the conditions that match a rule. The plan applies rules that name method factors."""
    remaining = [
        condition
        for condition in conditions
        if not any(matches_rule(rule, condition.factors) for rule in rules)
    ]
    if not remaining:
        raise UserError(f"exclude: its rules remove all {len(conditions):,} conditions.")
    return remaining


def matches_rule(
    rule: Mapping[str, Sequence[TableValue]], factors: Mapping[str, TableValue]
) -> bool:
    """Return True if every factor that `rule` names is at one of the rule's levels."""
    return all(name in factors and factors[name] in levels for name, levels in rule.items())


def get_option_column(option: str, prefix: str) -> str:
    """Return the table column of `option`, with `prefix` if the bare name is reserved."""
    return f"{prefix}_{option}" if RESERVED_COLUMNS.fullmatch(option) else option


def to_table_value(value: object) -> TableValue:
    """Convert `value` to a number or text, since an option's default may be any object."""
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def select_conditions(conditions: list[Condition], selector: str) -> list[Condition]:
    """Return the conditions that match a `selector` such as "generator=2MPL,n_persons=100".

    A factor that is named several times matches any of its listed levels.
    """
    rule: dict[str, list[TableValue]] = defaultdict(list)
    for clause in filter(None, selector.split(",")):
        name, _, text = map(str.strip, clause.partition("="))
        name = resolve_choice("factor", name, conditions[0].factors)
        levels = dict.fromkeys(condition.factors[name] for condition in conditions)
        levels_by_text = {str(level): level for level in levels}
        levels_by_text |= {f"{level:g}": level for level in levels if isinstance(level, float)}
        rule[name].append(levels_by_text[resolve_choice(name, text, levels_by_text)])
    selected = [condition for condition in conditions if matches_rule(rule, condition.factors)]
    if not selected:
        raise UserError(f"No condition has {format_list(selector.split(','))}.")
    return selected
