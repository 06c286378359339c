"""One condition's tables of warnings and CPU time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ogive.study.summary.catalog import Catalog
from ogive.study.summary.description import Levels, VariantDescription
from ogive.study.summary.failures import INPUT_STAGES, find_variant
from ogive.study.summary.score_tables import NamedTables


class CallRecord(NamedTuple):
    """One call, whether or not it succeeded. The first four fields are as in `StageError`."""

    replication: int
    stage: str
    label: str
    function: str
    cpu_seconds: float
    warnings: tuple[str, ...] = ()  # their messages


def find_warned_replications(
    variants: Mapping[str, VariantDescription], calls: Sequence[CallRecord]
) -> dict[str, set[int]]:
    """Return the replications in which a method or one of its fits warned, by variant label."""
    by_fit, by_variant = defaultdict(set), defaultdict(set)
    for call in (call for call in calls if call.warnings):
        if call.stage == "fit":
            by_fit[call.label].add(call.replication)
        elif call.stage not in (*INPUT_STAGES, "score"):
            by_variant[call.label].add(call.replication)
    return {
        label: by_variant[label].union(*(by_fit[fit] for fit in variant.fits))
        for label, variant in variants.items()
    }


def build_call_tables(catalog: Catalog, calls: Sequence[CallRecord]) -> NamedTables:
    """Yield the tables `warnings` and `timings`, with a row for each method or shared step."""
    groups: dict[tuple[tuple[str, object], ...], list[CallRecord]] = defaultdict(list)
    for step, step_calls in _group_by_step(calls).items():
        groups[tuple(_get_step_columns(catalog, *step).items())] += step_calls
    warning_rows, timing_rows = [], []
    for columns, group in groups.items():
        timing_rows.append(dict(columns) | _summarize_cpu_time(group))
        warning_rows += [dict(columns) | row for row in _count_warnings(group)]
    yield "warnings", pd.DataFrame(warning_rows)
    yield "timings", pd.DataFrame(timing_rows)


def _group_by_step(calls: Sequence[CallRecord]) -> dict[tuple[str, str, str], list[CallRecord]]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.stage, call.label, call.function].append(call)
    return groups


def _get_step_columns(catalog: Catalog, stage: str, label: str, function: str) -> Levels:
    """Return the columns that identify a step. `method` is empty for a step that methods share."""
    variant = None if stage == "score" else find_variant(catalog.variants, stage, label)
    return {
        "method": variant.name if variant else "",
        **dict.fromkeys(catalog.method_factors) | (variant.levels if variant else {}),
        "stage": "method" if variant else stage,
        "model": label if stage == "fit" and not variant else "",
        "outcome": catalog.get_function_name(function),
    }


def _summarize_cpu_time(calls: list[CallRecord]) -> dict[str, float]:
    total = sum(call.cpu_seconds for call in calls)
    count = len({call.replication for call in calls})
    return {"replications": count, "cpu_seconds": total, "mean_cpu_seconds": total / count}


def _count_warnings(calls: list[CallRecord]) -> list[Levels]:
    """Return each message's replication count and lowest replication, by descending count."""
    by_message = defaultdict(set)
    for call in calls:
        for message in call.warnings:
            by_message[message].add(call.replication)
    return [
        {"message": message, "count": len(replications), "replication": min(replications)}
        for message, replications in sorted(
            by_message.items(), key=lambda entry: (-len(entry[1]), entry[0])
        )
    ]
