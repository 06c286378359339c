"""Summarize a study's results as tidy tables, one condition at a time to limit memory use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import pandas as pd

from ogive.errors import UserError
from ogive.results.record import REPLICATIONS_FILE, TABLES, write_record
from ogive.results.tables import write_tables
from ogive.study.config.design import Condition
from ogive.study.planning.plan import STAGES, Plan
from ogive.study.storage.reader import StudyReader
from ogive.study.storage.records import Row
from ogive.study.storage.serialization import deserialize_evaluation
from ogive.study.summary.call_tables import CallRecord, build_call_tables, find_warned_replications
from ogive.study.summary.catalog import Catalog, Evaluation, build_catalog
from ogive.study.summary.description import FitDescription, OutcomeDescription, VariantDescription
from ogive.study.summary.failures import (
    StageError,
    attribute_errors,
    build_failures_table,
    find_input_failures,
    get_priors_name,
)
from ogive.study.summary.fit_tables import build_diagnostics_tables, build_weights_tables
from ogive.study.summary.replications_table import open_replications_writer, write_scores
from ogive.study.summary.score_collection import (
    ALL_FUNCTIONS,
    ConditionScores,
    collect_scores,
)
from ogive.study.summary.score_tables import NamedTables, build_score_tables, get_columns


def summarize_study(reader: StudyReader, output_directory: Path) -> None:
    """Write the tables and run.json. Every row states how many replications it summarizes."""
    plan, record = reader.plan, reader.record
    if not any(any(reader.read_rows(condition, "generate")) for condition in plan.conditions):
        raise UserError(f"No replication of {reader.root} is finished yet.")
    catalog, unrepeatable = _read_catalog(reader), set()
    condition_tables = defaultdict(list)
    skipped_functions: dict[str, list[str]] = {}
    with open_replications_writer(
        output_directory / REPLICATIONS_FILE, plan.conditions, catalog
    ) as writer:
        for condition in plan.conditions:
            errors = _read_errors(reader, condition)
            calls = list(_read_calls(reader, condition))
            scores = _read_scores(reader, condition, catalog, errors, calls)
            unrepeatable |= reader.find_unrepeatable_steps(condition)
            write_scores(writer, condition, scores)
            for function, missing_fields in scores.skipped_functions.items():
                skipped_functions[function] = sorted(missing_fields)
            for name, table in (
                *build_score_tables(scores),
                *_build_fit_tables(reader, condition, catalog, errors),
                *build_call_tables(catalog, calls),
                ("failures", build_failures_table(scores, errors, condition, record["seed"])),
            ):
                if not table.empty:
                    columns = [*condition.factors, *table.columns]
                    condition_tables[name].append(table.assign(**condition.factors)[columns])
    tables = _concatenate_tables(plan, catalog, condition_tables)
    write_tables(output_directory, tables)
    metadata = {name: record[name] for name in record if name not in ("format", "command", "run")}
    metadata |= {"plan": asdict(plan), "tables": list(tables), "skipped": skipped_functions}
    write_record(output_directory, "run", metadata | {"unrepeatable": sorted(unrepeatable)})


def _concatenate_tables(
    plan: Plan, catalog: Catalog, condition_tables: Mapping[str, list[pd.DataFrame]]
) -> dict[str, pd.DataFrame]:
    """Return the tables that have rows, and always `outcomes`."""
    tables = {
        name: pd.concat(condition_tables[name])
        for name in TABLES["run"]
        if name in condition_tables
    }
    outcome_columns = [*plan.conditions[0].factors, *get_columns("outcomes", catalog)]
    tables.setdefault("outcomes", pd.DataFrame(columns=outcome_columns))
    return tables


def _read_successful_rows(reader: StudyReader, condition: Condition, stage: str) -> Iterator[Row]:
    return (row for row in reader.read_rows(condition, stage) if not row.error)


def _read_evaluations(reader: StudyReader, condition: Condition) -> Iterator[Evaluation]:
    return map(deserialize_evaluation, _read_successful_rows(reader, condition, "score"))


def _read_errors(reader: StudyReader, condition: Condition) -> list[StageError]:
    return [
        StageError(
            row.replication,
            "user_method" if reader.plan.is_user_method(stage, row.name) else stage,
            row.name,
            row.outcome or ALL_FUNCTIONS,
            row.error,
        )
        for stage in STAGES
        for row in reader.read_rows(condition, stage, only_failed=True)
    ]


def _read_calls(reader: StudyReader, condition: Condition) -> Iterator[CallRecord]:
    for step, header in reader.read_headers(condition):
        stage = "user_method" if step.is_user_method else step.stage
        function = step.outcome or ALL_FUNCTIONS
        yield CallRecord(
            header.replication, stage, step.name, function, header.cpu_seconds, header.warnings
        )


def _read_catalog(reader: StudyReader) -> Catalog:
    evaluations = (_read_evaluations(reader, condition) for condition in reader.plan.conditions)
    return build_plan_catalog(reader.plan, chain.from_iterable(evaluations))


def build_plan_catalog(plan: Plan, evaluations: Iterable[Evaluation]) -> Catalog:
    variants = {
        label: VariantDescription.model_validate(variant)
        for label, variant in plan.variants.items()
    }
    outcomes = {
        label: OutcomeDescription.model_validate(outcome)
        for label, outcome in plan.outcomes.items()
    }
    return build_catalog(variants, plan.method_factors, evaluations, outcomes)


def _read_scores(
    reader: StudyReader,
    condition: Condition,
    catalog: Catalog,
    errors: list[StageError],
    calls: list[CallRecord],
) -> ConditionScores:
    variants = {label: catalog.variants[label] for label in reader.plan.get_variants(condition)}
    return collect_scores(
        catalog,
        variants,
        _read_evaluations(reader, condition),
        attribute_errors(variants, errors),
        len(reader.plan.get_replications(condition)),
        condition.n_items,
        find_warned_replications(variants, calls),
    )


def _build_fit_tables(
    reader: StudyReader, condition: Condition, catalog: Catalog, errors: list[StageError]
) -> NamedTables:
    plan = reader.plan
    failed_counts = {
        get_priors_name(variant): len(find_input_failures(variant, errors))
        for variant in catalog.variants.values()
        if variant.stage == "average"
    }
    weight_rows = list(_read_successful_rows(reader, condition, "weigh"))
    yield from build_weights_tables(
        weight_rows, failed_counts, len(plan.get_replications(condition))
    )
    fits = {label: FitDescription.model_validate(fit) for label, fit in plan.fits.items()}
    yield from build_diagnostics_tables(_read_successful_rows(reader, condition, "fit"), fits)
