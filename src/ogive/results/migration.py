"""Upgrade results stored in earlier formats at load, so that other modules see one format."""

from collections.abc import Callable
from typing import Any

import pandas as pd

type Metadata = dict[str, Any]  # the content of run.json, with its version under "format"
type Tables = dict[str, pd.DataFrame]


def has_calibration(metadata: Metadata) -> bool:
    """Return True if an analysis with this `metadata` stored a calibration. Format 1 did not."""
    return bool(metadata["format"] > 1)


def upgrade_calibration(metadata: Metadata) -> None:
    """Add the fields that the JSON in a format 2 calibration.npz lacks, in place."""
    metadata.setdefault("group_labels", [])
    metadata.setdefault("median_answered_count", float("inf"))


def _upgrade_analysis(metadata: Metadata, tables: Tables) -> None:
    """Add the fields that format 1 of `ogive analyze` lacks."""
    if metadata["format"] == 1:
        tables["curves"]["category"] = 1  # all items were binary
        models = tables["models"]
        metadata["lead"] = models["model"][models["elpd_loo"].idxmax()]


def _upgrade_stability(metadata: Metadata, tables: Tables) -> None:
    """Add the fields that formats 1 and 2 of `ogive stability` lack."""
    if metadata["format"] == 1:
        tables["items"]["flag"] = ""
        metadata["settings"]["priors"] = "paper"
    if metadata["format"] <= 2:
        metadata["settings"]["two_tier_times"] = {
            label: label.split("+")
            for model, label in metadata["settings"]["analyses"]
            if model == "two-tier"
        }


def _upgrade_study(metadata: Metadata, tables: Tables) -> None:
    """Add the columns that formats 1 and 2 of `ogive run` lack, as far as they are derivable."""
    if metadata["format"] > 2:
        return
    plan = metadata["plan"]
    condition_columns = ["generator", "n_persons", "n_items", *plan["conditions"][0]["shown"]]
    for name in {"outcomes", "rmse", "stability"}.intersection(tables):
        _add_pending_counts(tables[name], condition_columns, plan["replications"])
    for table in tables.values():
        if "mcse" in table:
            table["planned"] = plan["replications"]
    if (outcomes := tables.get("outcomes")) is not None:
        outcomes[["warned", "nonconverged"]] = float("nan")  # they were not recorded
    for name in {"outcomes", "item_bias", "rmse"}.intersection(tables):
        _add_common_values(tables[name], condition_columns, plan["replications"])
    if (rmse := tables.get("rmse")) is not None:
        rmse["coverage_replications"] = rmse["replications"].where(rmse["coverage"].notna(), 0)


def _add_pending_counts(
    table: pd.DataFrame, condition_columns: list[str], planned_count: int
) -> None:
    """Derive `pending` from the largest number of attempted replications in the condition."""
    attempted = table.assign(attempted=table["replications"] + table.get("failed", 0))
    by_condition = attempted.groupby(condition_columns, dropna=False)
    table["pending"] = (planned_count - by_condition["attempted"].transform("max")).clip(0)


def _add_common_values(
    table: pd.DataFrame, condition_columns: list[str], planned_count: int
) -> None:
    """Add the `common_` columns, which are known only where no series lacks a replication."""
    keys = [*condition_columns, *table.columns.intersection(["scale", "outcome"])]
    counts = table.assign(count=table["replications"].where(table["replications"] > 0))
    is_complete = counts.groupby(keys, dropna=False)["count"].transform("min") == planned_count
    for column in table.columns.intersection(["value", "mcse", "rmse", "bias", "coverage"]):
        table[f"common_{column}"] = table[column].where(is_complete)
    table["common_replications"] = table["replications"].where(is_complete, 0)


# The upgrade function of each command that has one. It modifies its arguments in place.
UPGRADES: dict[str, Callable[[Metadata, Tables], None]] = {
    "analyze": _upgrade_analysis,
    "stability": _upgrade_stability,
    "run": _upgrade_study,
}


def upgrade_metadata(command: str, metadata: Metadata) -> None:
    """Add the fields that are needed to parse the tables, in place.

    `ogive summarize` stores a format 1 plan under the current version number, so this checks for
    the fields and not for the version.
    """
    if command != "run":
        return
    plan = metadata["plan"]
    metadata.setdefault("skipped", {})
    plan.setdefault("variants", {})
    metadata.setdefault("unrepeatable", [])
    for fit in plan.setdefault("fits", {}).values():
        fit.setdefault("estimator", fit.get("causes", {}).get("the estimator", "mcmc"))
    if "generators" not in (plan.get("design") or {}):
        plan["design"] = None
        return
    for generator in plan["design"]["generators"]:
        # Format 2 marked a plug-in only by this text.
        is_plugin = generator["curve"].endswith(f":{generator['name']} defines it")
        generator.setdefault("is_builtin", not is_plugin)


def upgrade_results(command: str, metadata: Metadata, tables: Tables) -> None:
    """Convert `metadata` and `tables`, as read from disk, to the current format in place."""
    if upgrade := UPGRADES.get(command):
        upgrade(metadata, tables)
