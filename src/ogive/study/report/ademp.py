"""Describe a study in the ADEMP structure of Morris, White and Crowther (2019): aims, data,
estimands, methods and performance measures."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from ogive.errors import format_list
from ogive.simulation.population import Population
from ogive.study.report.number_format import format_numbers
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    format_level,
    list_varying_factors,
    select_main_outcomes,
)
from ogive.study.report.text_table import TextTable
from ogive.study.summary.description import (
    DesignDescription,
    GeneratorDescription,
    PriorDescription,
    StudyDescription,
    VariantDescription,
)

ITEM_OPTIONS = {"a_mean", "a_sd", "b_mean", "b_sd"}
GROUP_OPTIONS = {"focal_share", "impact", "dif_items", "dif_size"}
POPULATION_DEFAULTS = asdict(Population())
TRAIT_DESCRIPTIONS = {
    "normal": "standard normal",
    "bimodal": "bimodal",
    "heavy": "t with 5 degrees of freedom",
}
MISSINGNESS_DESCRIPTIONS = {
    "random": "completely at random",
    "ability": "more often at low ability",
    "booklet": "by booklet",
}
METHOD_DESCRIPTIONS = {
    "IA": "the candidates averaged with each item's weights",
    "TA": "the candidates averaged with the test's weights",
    "MS": "the candidate of the largest test weight",
    "EQ": "the candidates averaged with equal weights",
    "KS": "kernel smoothing",
    "MH": "the Mantel-Haenszel test",
    "DIF": "a model-based test of each item",
    "candidates": "each one alone",
}


def describe_study(results: StudyTables) -> dict[str, list[str]]:
    """Return the points of every ADEMP section, by heading. With no design, return only "Data"."""
    description, design = results.description, results.description.design
    data = [_describe_replications(description)]
    if design is None:
        return {"Data": data}
    methods = dict.fromkeys(variant.name for variant in description.variants.values())
    outcomes = dict.fromkeys(
        [*design.outcomes, "stability"] if design.stability else design.outcomes
    )
    return {
        "Aims": [f"To compare {format_list(methods)} on {format_list(outcomes)}."],
        "Data": [*data, _describe_sampling(design), *map(_describe_generator, design.generators)],
        "Estimands": [_describe_estimands(design)],
        "Methods": _describe_methods(description, design),
        "Performance measures": [_describe_measures(results)],
    }


def build_factor_table(description: StudyDescription) -> TextTable:
    """List the levels of every factor of the data, the methods and the outcomes."""
    all_levels = {
        "data": [
            condition.model_dump(exclude={"shown"}) | condition.shown
            for condition in description.conditions
        ],
        "methods": [
            {"method": variant.name, **variant.levels} for variant in description.variants.values()
        ],
        "outcomes": [outcome.levels for outcome in description.outcomes.values()],
    }
    rows = []
    for kind, records in all_levels.items():
        for factor in dict.fromkeys(name for record in records for name in record):
            levels = (record.get(factor) for record in records)
            texts = dict.fromkeys(format_level(level) for level in levels if level is not None)
            rows.append((factor, kind, format_list(texts, max_count=30)))
    return TextTable("", pd.DataFrame(rows, columns=["Factor", "Applies to", "Levels"]), 3)


def build_count_table(results: StudyTables) -> TextTable | None:
    """List each condition's replications and largest targeted MCSEs, or None with no target."""
    description, table = results.description, results.outcomes
    if description.target is None or table.empty:
        return None
    factors = list_varying_factors(table, description.condition_factors) or ["generator"]
    keys = [table[factor].astype(object).fillna("") for factor in factors]
    columns = {"Replications": table["planned"].groupby(keys, sort=False).max().map("{:,}".format)}
    for outcome in description.target.mcse:
        errors = table["mcse"].where(table["outcome"] == outcome).groupby(keys, sort=False).max()
        columns[f"Largest SE of {outcome}"] = format_numbers(errors, "{:#.3g}")
    return TextTable.from_indexed("The replications of each condition.", pd.DataFrame(columns))


def describe_precision(results: StudyTables) -> str:
    """Return the first outcome's median Monte Carlo SE, and the replications that halve it."""
    table = select_main_outcomes(results).dropna(subset="mcse")
    if table.empty or results.description.target:
        return ""
    outcome, planned_count = table["outcome"].iloc[0], results.description.replications
    median_mcse = table.loc[table["outcome"] == outcome, "mcse"].median()
    return (
        f"The median Monte Carlo SE of {outcome} is {median_mcse:.2g}. Halving every such error "
        f"would take {4 * planned_count:,} replications, which is {3 * planned_count:,} more."
    )


def _describe_replications(description: StudyDescription) -> str:
    count, target = len(description.conditions), description.target
    conditions = f"{count:,} conditions" if count > 1 else "One condition"
    if target is None:
        return f"{conditions} of {description.replications:,} replications."
    limits = " and ".join(f"{limit:g} for {outcome}" for outcome, limit in target.mcse.items())
    return (
        f"{conditions} of {description.replications:,} to {target.max_replications:,} "
        "replications. A condition is replicated until every method's Monte Carlo SE is at most "
        f"{limits}."
    )


def _describe_sampling(design: DesignDescription) -> str:
    """State what is redrawn. Of a plug-in, only the random streams that it is given are known."""
    if all(generator.is_builtin for generator in design.generators):
        subject = "Items are fixed, and people" if design.fixed_items else "Items and people"
        return (
            f"{subject} are drawn afresh in each replication, and no data set is redrawn for being "
            "hard."
        )
    if design.fixed_items:
        return "Each replication has its own seed, and the seed of the items is fixed."
    return "Each replication has its own seed."


def _format_alternatives(
    levels: list[object], descriptions: Mapping[str, str] | None = None
) -> str:
    """Join `levels` with "or", replacing those that have an entry in `descriptions`."""
    texts = map(format_level, levels)
    return " or ".join((descriptions or {}).get(text, text) for text in texts)


def _describe_generator(generator: GeneratorDescription) -> str:
    return (_describe_builtin if generator.is_builtin else _describe_plugin)(generator)


def _describe_plugin(generator: GeneratorDescription) -> str:
    """List the options without interpreting them, since the plug-in may draw everything itself."""
    clauses = [
        f"{name} = {_format_alternatives(levels)}"
        for name, levels in generator.options.items()
        if levels != [POPULATION_DEFAULTS.get(name)]
    ]
    return f"{generator.name}: {'; '.join([generator.curve, *clauses])}."


def _describe_builtin(generator: GeneratorDescription) -> str:
    options, clauses = generator.options, [generator.curve]
    levels = {name: _format_alternatives(values) for name, values in options.items()}
    described_options = POPULATION_DEFAULTS.keys() | GROUP_OPTIONS
    if options.keys() >= ITEM_OPTIONS:
        clauses.append("a ~ N({a_mean}, {a_sd}) and b ~ N({b_mean}, {b_sd})".format_map(levels))
        described_options |= ITEM_OPTIONS
    clauses += [f"{name} = {levels[name]}" for name in levels if name not in described_options]
    if any(options["skew"]):
        clauses.append(f"ability is a standardised gamma of skewness {levels['skew']}")
    else:
        clauses.append(f"ability is {_format_alternatives(options['trait'], TRAIT_DESCRIPTIONS)}")
    if any(options.get("focal_share", ())):
        clauses.append(
            "a share of {focal_share} of people is a focal group, whose mean is lower by {impact} "
            "and for whom b is higher by {dif_size} in the last {dif_items} items".format_map(
                levels
            )
        )
    if any(options["missing"]):
        mechanisms = _format_alternatives(options["missing_by"], MISSINGNESS_DESCRIPTIONS)
        clauses.append(f"a share of {levels['missing']} of responses is missing, {mechanisms}")
    return f"{generator.name}: {'; '.join(clauses)}."


def _describe_estimands(design: DesignDescription) -> str:
    quantiles = format_list(design.quantiles)
    descriptions = {
        "curves": f"each item's curves at the {design.truth}'s ability quantiles {quantiles}",
        "theta": "each person's ability",
        "parameters": "the generator's parameters",
        "rejection": "the null hypotheses that the methods test",
    }
    estimands = [
        descriptions.get(name, f"those of the outcome {name}")
        for name in dict.fromkeys(design.outcomes)
    ]
    if design.stability:
        estimands.append("the stability of the metric")
    return f"They are {'; '.join(estimands)}."


def _describe_methods(description: StudyDescription, design: DesignDescription) -> list[str]:
    variants = description.variants
    clauses = [_describe_variant(label, variant, design) for label, variant in variants.items()]
    sentences = [f"{'; '.join(clauses)}."]
    if any(variant.stage == "average" for variant in variants.values()):
        sentences.append(f"The candidates are {format_list(design.candidates)}.")
    estimators = {
        fit.estimator for label, fit in description.fits.items() if label != "metric-stability"
    }
    if "mcmc" in estimators:
        priors, sampler = "; or ".join(map(_describe_priors, design.priors)), design.sampler
        sentences += [
            f"Under mcmc, b ~ N(μ_b, s_b) and log a has mean μ_a and SD s_a, with {priors}.",
            f"Each fit has {sampler.chains} chains of at least {sampler.draws} draws.",
        ]
    if "mml" in estimators:
        sentences.append("mml has no priors.")
    if "map" in estimators:
        sentences.append("map has weak priors.")
    return sentences


def _describe_variant(label: str, variant: VariantDescription, design: DesignDescription) -> str:
    if variant.stage == "stability" and (stability := design.stability):
        detail = f"the graded 2PL by {stability.estimator}, with the {stability.priors} priors"
    elif variant.stage == "estimate":
        detail = f"alone, by {variant.levels.get('estimator', 'mcmc')}"
    else:
        detail = METHOD_DESCRIPTIONS.get(variant.name, "")
    label = label.replace("'", "")
    return f"{label} ({detail})" if detail else label


def _describe_priors(priors: PriorDescription) -> str:
    text = (
        f"μ_b ~ N({priors.mu_b[0]:g}, {priors.mu_b[1]:g}), "
        f"s_b ~ Lognormal({priors.s_b[0]:g}, {priors.s_b[1]:g}), "
        f"μ_a ~ N({priors.mu_a[0]:g}, {priors.mu_a[1]:g}) and s_a ~ Exponential({priors.s_a:g})"
    )
    return f"{text} ({priors.name})" if priors.name else text


def _describe_measures(results: StudyTables) -> str:
    names = results.outcomes["outcome"].unique() if "outcomes" in results.tables else []
    sentences = [
        f"{format_list(filter(None, names), max_count=40)}. Each has its Monte Carlo SE, "
        "and methods are compared on the replications that both have."
    ]
    if any(name.endswith("rmse") for name in names):
        sentences.append("An RMSE takes its root last.")
    if any(name.endswith("bias") for name in names):
        sentences.append("Bias is signed and pooled, so opposite biases cancel.")
    if "item_outcomes" in results.tables:
        sentences.append("item_outcomes.csv has the measures of each item.")
    elif "item_bias" in results.tables:
        sentences.append("item_bias.csv has the bias of each item.")
    return " ".join(sentences)
