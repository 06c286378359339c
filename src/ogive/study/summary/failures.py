"""Attribute one condition's errors to methods, and build its failures table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from ogive.study.config.design import Condition
from ogive.study.summary.catalog import Catalog
from ogive.study.summary.description import Levels, VariantDescription
from ogive.study.summary.score_collection import (
    ALL_FUNCTIONS,
    ConditionScores,
    FailedReplications,
    ScoreFailure,
)

INPUT_STAGES = ("generate", "fit", "weigh")  # their errors affect every method that reads them


class StageError(NamedTuple):
    """An exception that a stage recorded for one replication."""

    replication: int
    stage: str
    label: str  # of the generator, fit, priors or variant that the stage was processing
    function: str  # the outcome function that raised, or ALL_FUNCTIONS
    message: str


class _FailureRow(NamedTuple):
    replication: int
    method: str
    levels: Levels
    outcome: str
    stage: str
    error: str
    non_finite: int | None = None


def get_priors_name(variant: VariantDescription) -> str:
    """Return the level of the `priors` factor, or an empty string if it is not a factor."""
    return str(variant.levels.get("priors", ""))


def find_input_failures(variant: VariantDescription, errors: list[StageError]) -> set[int]:
    """Return the replications in which the data, fits or weights of `variant` failed."""
    inputs = {("fit", fit) for fit in variant.fits}
    if variant.stage == "average":
        inputs.add(("weigh", get_priors_name(variant)))
    return {
        error.replication
        for error in errors
        if error.stage == "generate" or (error.stage, error.label) in inputs
    }


def attribute_errors(
    variants: Mapping[str, VariantDescription], errors: list[StageError]
) -> FailedReplications:
    """Return the replications that `errors` invalidate, by variant label and outcome function."""
    failed_replications = defaultdict(set)
    for label, variant in variants.items():
        failed_replications[label, ALL_FUNCTIONS] = find_input_failures(variant, errors)
    for error in errors:
        if error.stage not in INPUT_STAGES:
            failed_replications[error.label, error.function].add(error.replication)
    return failed_replications


def build_failures_table(
    scores: ConditionScores, errors: Iterable[StageError], condition: Condition, study_seed: int
) -> pd.DataFrame:
    """List the exceptions and invalid results by replication, with the seed of its data."""
    catalog = scores.catalog
    rows = [_describe_error(catalog, error) for error in errors]
    rows += [_describe_score_failure(catalog, failure) for failure in scores.failures]
    return pd.DataFrame(
        {
            "replication": row.replication,
            "method": row.method,
            **dict.fromkeys(catalog.method_factors) | row.levels,
            "outcome": row.outcome,
            "stage": row.stage,
            "seed": condition.derive_seed(study_seed, row.replication, "generate"),
            "error": row.error,
            "non_finite": row.non_finite,
        }
        for row in sorted(rows, key=lambda row: row.replication)
    )


def _describe_error(catalog: Catalog, error: StageError) -> _FailureRow:
    if variant := find_variant(catalog.variants, error.stage, error.label):
        method, levels = variant.name, variant.levels
    else:
        method, levels = (error.label if error.stage == "fit" else ""), {}
    return _FailureRow(
        error.replication, method, levels, error.function, error.stage, error.message
    )


def find_variant(
    variants: Mapping[str, VariantDescription], stage: str, label: str
) -> VariantDescription | None:
    """Return the variant of a step, or None. A fit belongs to the method that is its model."""
    if stage == "fit":
        single_models = (variant for variant in variants.values() if variant.stage == "estimate")
        return next((variant for variant in single_models if variant.fits == [label]), None)
    return None if stage in INPUT_STAGES else variants.get(label)


def _describe_score_failure(catalog: Catalog, failure: ScoreFailure) -> _FailureRow:
    return _FailureRow(
        failure.replication,
        catalog.get_method_name(failure.series),
        catalog.variants[failure.series.variant].levels,
        failure.function,
        "score",
        failure.message,
        failure.non_finite_count,
    )
