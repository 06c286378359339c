"""Build a study's outcome variants: its outcomes, crossed with their options."""

from dataclasses import dataclass, field

from ogive.errors import UserError
from ogive.simulation.outcomes import Outcome
from ogive.study.config.design import TableValue, get_option_column, to_table_value
from ogive.study.config.entries import MAX_VARIANTS
from ogive.study.config.fields import OptionValue
from ogive.study.config.schema import Study
from ogive.study.plugins.loader import Plugin, get_outcome_options


@dataclass(frozen=True)
class OutcomeVariant:
    """An outcome function with one combination of its options."""

    plugin: Plugin[Outcome]
    options: dict[str, OptionValue] = field(default_factory=dict)  # its keyword arguments
    levels: dict[str, TableValue] = field(default_factory=dict)  # factor levels, by column name

    @property
    def label(self) -> str:
        options = (f"{name}={value!r}" for name, value in sorted(self.options.items()))
        return ", ".join([self.plugin.name, *options])


def build_outcome_variants(study: Study, stage: str = "") -> list[OutcomeVariant]:
    """Return the distinct variants that score the methods of `stage`, in the config's order."""
    if stage == "stability":
        return [OutcomeVariant(study.loader.load_outcome(stage))]
    columns, variants = _get_option_columns(study), {}
    for spec in (spec for spec in study.outcomes if spec.name != "stability"):
        plugin = spec.load_with(study.loader.load_outcome)
        defaults = {
            name: to_table_value(parameter.default)
            for name, parameter in get_outcome_options(plugin.value).items()
            if name in columns
        }
        for options in spec.iter_combinations():
            levels = {columns[name]: value for name, value in (defaults | options).items()}
            identity = plugin.name, *levels.items()
            if identity not in variants:
                variants[identity] = OutcomeVariant(plugin, options, levels)
    if len(variants) > MAX_VARIANTS:
        raise UserError(
            f"outcomes: their options give {len(variants):,} variants, above the limit of "
            f"{MAX_VARIANTS}."
        )
    return list(variants.values())


def _get_option_columns(study: Study) -> dict[str, str]:
    """Return the table column of every outcome option that the config names."""
    specs = (*study.generators, *study.methods)
    used_names = {name for spec in specs for name in spec.options}
    return {
        name: f"outcome_{name}" if name in used_names else get_option_column(name, "outcome")
        for spec in study.outcomes
        for name in spec.options
    }
