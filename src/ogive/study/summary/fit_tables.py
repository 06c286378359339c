"""One condition's tables of model weights and sampler diagnostics."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ogive.averaging.weights import WEIGHT_KINDS
from ogive.study.storage.records import Row
from ogive.study.summary.description import FitDescription
from ogive.study.summary.score_tables import NamedTables

GAP_BIN_WIDTH = 0.2  # of the histogram of elpd gaps, in SEs


def build_weights_tables(
    rows: list[Row], failed_counts: Mapping[str, int], planned_count: int
) -> NamedTables:
    """Yield the tables `weights` and `elpd_gaps`, unless `rows` is empty.

    Args:
        rows: The successful rows of the weigh stage. A row's name is that of its priors.
        failed_counts: The number of replications that have no weights, by priors.
        planned_count: The number of planned replications.
    """
    if rows:
        yield "weights", _summarize_weights(rows, failed_counts, planned_count)
        yield "elpd_gaps", _bin_elpd_gaps(rows)


def build_diagnostics_tables(
    rows: Iterable[Row], fits: Mapping[str, FitDescription]
) -> NamedTables:
    """Yield the tables `diagnostics` and `shortfalls` of the mcmc fits among `rows`.

    Other estimators have no diagnostics: their optimization either converges or is a failure.
    """
    table = pd.DataFrame(
        {
            "replication": row.replication,
            "model": fits[row.name].stem,
            "priors": fits[row.name].priors,
            **row.metadata["diagnostics"],
        }
        for row in rows
        if row.metadata["diagnostics"]
    )
    if table.empty:
        return
    keys = _get_group_keys(table, "model")
    flagged = table.assign(passed=table["problems"] == "", retried=table["attempts"] > 1)
    diagnostics = flagged.groupby(keys, sort=False, as_index=False).agg(
        fits=("passed", "size"),
        passed=("passed", "sum"),
        retried=("retried", "sum"),
        loo_refits=("loo_refits", "sum"),
        min_ess=("ess", "min"),
        median_ess=("ess", "median"),
        max_rhat=("rhat", "max"),
        max_divergent=("divergent", "max"),
        max_grid_error=("grid_error", "max"),
        max_pareto_k=("pareto_k", "max"),
    )
    yield "diagnostics", diagnostics
    shortfalls = table[~flagged["passed"]]
    yield "shortfalls", shortfalls if "priors" in keys else shortfalls.drop(columns="priors")


def _get_group_keys(table: pd.DataFrame, *columns: str) -> list[str]:
    """Return `columns`, preceded by `priors` if the priors are a factor."""
    return ["priors", *columns] if (table["priors"] != "").any() else list(columns)


def _summarize_weights(
    rows: list[Row], failed_counts: Mapping[str, int], planned_count: int
) -> pd.DataFrame:
    weights = pd.DataFrame(
        {"priors": row.name, "level": level, "weights": kind, "model": model, "weight": weight}
        for level, kind in itertools.product(("item", "test"), WEIGHT_KINDS)
        for row in rows
        for model, weight in zip(
            row.metadata["models"], row.arrays[f"{level}/{kind}"].mean(axis=0), strict=True
        )
    )
    by_model = weights.groupby(_get_group_keys(weights, "level", "weights", "model"), sort=False)
    table = by_model["weight"].agg(mean_weight="mean", mcse="sem", replications="size")
    table["failed"] = by_model["priors"].first().map(failed_counts)
    table["not_applicable"] = 0
    table["pending"] = planned_count - table["replications"] - table["failed"]
    return table.assign(planned=planned_count).reset_index()


def _bin_elpd_gaps(rows: list[Row]) -> pd.DataFrame:
    """Count replications by bin midpoint. A replication's best model is counted at exactly 0."""
    gaps = pd.DataFrame(
        {"priors": row.name, "model": model, "gap": gap, "se": se}
        for row in rows
        for model, gap, se in zip(
            row.metadata["models"], row.arrays["elpd_gap"], row.arrays["elpd_gap_se"], strict=True
        )
    )
    bin_indices = np.ceil((gaps["gap"] / gaps["se"]).fillna(0) / GAP_BIN_WIDTH)
    gaps["gap_over_se"] = ((bin_indices - 0.5) * GAP_BIN_WIDTH).clip(0)
    keys = _get_group_keys(gaps, "model", "gap_over_se")
    return gaps.groupby(keys).size().reset_index(name="replications")
