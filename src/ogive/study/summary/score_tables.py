"""One condition's tables of scores. The paper's tables are selections of the general summary."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ogive.study.summary.catalog import Catalog
from ogive.study.summary.score_collection import (
    AXES,
    ConditionScores,
    ReplicationCounts,
    ScoreSample,
)
from ogive.study.summary.score_statistics import compare_samples, summarize_samples

type NamedTables = Iterator[tuple[str, pd.DataFrame]]

_SERIES = ("method", "weights", "scale")
_PAIR = (*_SERIES, *(f"versus_{name}" for name in _SERIES))
_COUNTS = ReplicationCounts._fields
_COMMON = ("common_value", "common_replications")

# The columns after the condition's. `get_columns` inserts the method and outcome factors.
COLUMNS = {
    "outcomes": (
        *(*_SERIES, "outcome", "value", "mcse", *_COUNTS, "failure_rate", "warned", "nonconverged"),
        *(*_COMMON, "common_mcse"),
    ),
    "item_outcomes": (
        *(*_SERIES, "outcome", "item", "true_value", "value", "mcse", *_COUNTS, *_COMMON),
    ),
    "comparisons": (*_PAIR, "outcome", "difference", "mcse", *_COUNTS),
    "item_bias": (*_SERIES, "outcome", *AXES, "value", "mcse", *_COUNTS, *_COMMON),
    "rmse": (
        *(*_SERIES, "quantile", "rmse", "mcse", "bias", "bias_mcse", "coverage", "coverage_mcse"),
        *(*_COUNTS, "coverage_replications"),
        *("common_rmse", "common_replications", "common_bias", "common_coverage"),
    ),
    "differences": (*_PAIR, "difference", "mcse", *_COUNTS),
    "differences_by_quantile": (*_PAIR, "quantile", "difference", "mcse", *_COUNTS),
    "stability": (
        *("theta", "delta", "mcse", "share_stable", "share_stable_mcse", "estimated", "passed"),
        *_COUNTS,
    ),
}


def get_columns(table_name: str, catalog: Catalog) -> list[str]:
    """Return the columns of a table of scores, without those of the condition."""
    columns = []
    for column in COLUMNS[table_name]:
        columns.append(column)
        if column in ("method", "versus_method"):
            columns += [column.removesuffix("method") + factor for factor in catalog.method_factors]
        elif column == "outcome" and table_name != "item_bias":
            columns += catalog.outcome_factors
    return columns


def build_score_tables(scores: ConditionScores) -> NamedTables:
    """Yield every table of `scores` that has rows. An axis that no score has gets no column."""
    catalog, samples = scores.catalog, scores.samples
    item_samples = [sample for sample in samples if list(sample.ticks) == ["item"]]
    bias_samples = [
        sample
        for sample in samples
        if "item" in sample.ticks and sample.function in ("curves", "parameters")
    ]
    rmse_samples = _select_curve_samples(samples, "rmse")
    tables = {
        "outcomes": summarize_samples(catalog, samples),
        "comparisons": compare_samples(catalog, samples),
        "item_outcomes": summarize_samples(catalog, item_samples, axis_count=None),
        "item_bias": summarize_samples(catalog, bias_samples, None, include_measures=False),
        "rmse": _build_rmse_table(catalog, samples),
        "differences": compare_samples(catalog, rmse_samples, 1, average_differences=True),
        "differences_by_quantile": compare_samples(catalog, rmse_samples, 1),
        "stability": _build_stability_table(catalog, samples),
    }
    for name, table in tables.items():
        if not table.empty:
            columns = get_columns(name, catalog)
            absent_axes = set(AXES).difference(table.columns)
            yield name, table[[column for column in columns if column not in absent_axes]]


def _select_curve_samples(samples: list[ScoreSample], measure: str) -> list[ScoreSample]:
    outcome = f"curves_{measure}"
    return [
        sample for sample in samples if sample.outcome == outcome and "quantile" in sample.ticks
    ]


def _build_rmse_table(catalog: Catalog, samples: list[ScoreSample]) -> pd.DataFrame:
    """Join the curves' RMSE, bias and coverage by quantile.

    The count columns are those of the RMSE and bias. Coverage has a separate count.
    """
    table = summarize_samples(catalog, _select_curve_samples(samples, "rmse"), 1)
    if table.empty:
        return table
    keys = ["series", "quantile"]
    table = table.rename(columns={"value": "rmse", "common_value": "common_rmse"})
    for measure in ("bias", "coverage"):
        new_names = {
            "value": measure,
            "mcse": f"{measure}_mcse",
            "replications": f"{measure}_replications",
            "common_value": f"common_{measure}",
        }
        summary = summarize_samples(catalog, _select_curve_samples(samples, measure), 1)
        summary = summary.reindex(columns=[*keys, *new_names]).rename(columns=new_names)
        table = table.merge(summary, how="left", on=keys)
    return table.assign(coverage_replications=table["coverage_replications"].fillna(0).astype(int))


def _build_stability_table(catalog: Catalog, samples: list[ScoreSample]) -> pd.DataFrame:
    """Join the stability outcomes by theta. The count columns are those of `share_stable`."""
    summaries = {
        sample.outcome: summarize_samples(catalog, [sample], axis_count=None)
        for sample in samples
        if sample.series.variant == "stability"
    }
    if "stability_delta" not in summaries:  # no replication of the study has a result yet
        return pd.DataFrame()
    delta, met, passed = (summaries[f"stability_{name}"] for name in ("delta", "met", "passed"))
    return met.assign(
        share_stable=met["value"],
        share_stable_mcse=met["mcse"],
        delta=delta["value"],
        mcse=delta["mcse"],
        estimated=delta["replications"],
        passed=round(np.nansum(passed["value"] * passed["replications"])),
    )
