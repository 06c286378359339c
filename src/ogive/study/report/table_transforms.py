"""Transformations of a study's tables that its figures, summary text and report share."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ogive.averaging.weights import format_series_name
from ogive.simulation.monte_carlo import compute_mcse_of_mean
from ogive.simulation.variance_shares import compute_variance_shares
from ogive.study.report.study_tables import StudyTables

SERIES_COLUMNS = ["method", "weights", "scale"]
PAIR_PREFIXES = ("", "versus_")
BASELINES = {"2PL": "the plain 2PL", "EQ": "equal weights"}  # descriptions by method name
COMPARED_METHODS = ("IA", "TA", "MS", "FLEX")  # tabulated against each baseline
BUILT_IN_MEASURES = (
    "rmse",
    "bias",
    "coverage",
    "correlation",
    "empirical_se",
    "model_se",
    "se_ratio",
)
MIN_OUTCOME_VARIANCE = 1e-20  # between cell means; below it an outcome is constant


def format_level(level: object) -> str:
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def list_varying_factors(table: pd.DataFrame, factors: Iterable[str]) -> list[str]:
    """Return the `factors` with several levels in `table`. Not applying counts as a level."""
    return [factor for factor in factors if table[factor].nunique(dropna=False) > 1]


def _format_levels(table: pd.DataFrame, factors: Iterable[str], prefix: str = "") -> pd.Series:
    """Return text such as ", guessing = 0.2" for the factors that apply to each row."""
    text = pd.Series("", table.index, dtype=object)
    for factor in factors:
        if (levels := table.get(prefix + factor)) is not None:
            labels = f", {factor} = " + levels.map(format_level).astype(object)
            text += np.where(levels.isna(), "", labels)
    return text


def _format_method_names(table: pd.DataFrame, prefix: str = "") -> list[str]:
    methods, weights = table[f"{prefix}method"], table[f"{prefix}weights"]
    return list(map(format_series_name, methods, weights, strict=True))


def add_series_labels(results: StudyTables, table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `series`, which names the method, its weights and its factors' levels.

    A table of pairs also gets `versus_series`.
    """
    factors = results.description.method_factors
    labels = {
        f"{prefix}series": _format_method_names(table, prefix)
        + _format_levels(table, factors, prefix)
        for prefix in PAIR_PREFIXES
        if f"{prefix}method" in table
    }
    return table.assign(**labels)


def add_condition_labels(
    results: StudyTables, table: pd.DataFrame, include_method_factors: bool = False
) -> pd.DataFrame:
    """Add the columns `variant` (the generator and option levels) and `condition` (with sizes)."""
    factors = results.description.generator_factors
    if include_method_factors:
        factors = factors + results.description.method_factors
    variant = table["generator"].astype(object) + _format_levels(table, factors)
    size = ", N = " + table["n_persons"].astype(str) + ", I = " + table["n_items"].astype(str)
    return table.assign(variant=variant, condition=variant + size.astype(object))


def add_labels(results: StudyTables, table: pd.DataFrame) -> pd.DataFrame:
    """Add the series labels and the condition labels."""
    return add_condition_labels(results, add_series_labels(results, table))


def select_series(table: pd.DataFrame, series: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Return the rows of every (method, weights) in `series`, in that order."""
    return pd.concat(
        table[(table["method"] == method) & (table["weights"] == weights)]
        for method, weights in series
    )


def add_reversed_pairs(differences: pd.DataFrame) -> pd.DataFrame:
    """Add (B, A) after every pair (A, B), since the stored tables list a pair only once."""
    new_names: dict[str, str] = {}
    for column in differences:
        if column.startswith("versus_"):
            base_column = column.removeprefix("versus_")
            new_names |= {column: base_column, base_column: column}
    reversed_pairs = differences.rename(columns=new_names)
    reversed_pairs["difference"] = -differences["difference"]
    table = pd.concat([differences, reversed_pairs])
    return table.sort_index(kind="stable").reset_index(drop=True)


def select_matched_pairs(results: StudyTables, differences: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs whose levels agree in every method factor that applies to both.

    A method with no `estimator` level, such as a model average, is treated as mcmc.
    """
    for factor in results.description.method_factors:
        first, second = differences[factor], differences[f"versus_{factor}"]
        if factor == "estimator":
            first, second = first.fillna("mcmc"), second.fillna("mcmc")
        differences = differences[(first == second) | first.isna() | second.isna()]
    return differences


def select_baseline_pairs(
    results: StudyTables, differences: pd.DataFrame, baseline: str
) -> pd.DataFrame:
    """Return every series against the unweighted method `baseline`, on the theoretical scale."""
    table = add_reversed_pairs(select_matched_pairs(results, differences))
    table = table.query("scale == 'theoretical' and versus_scale == scale")
    return table[(table["versus_method"] == baseline) & (table["versus_weights"] == "")]


def pool_differences(results: StudyTables, differences: pd.DataFrame) -> pd.DataFrame:
    """Average every pair's difference over the conditions, which are independent.

    The columns `lower` and `higher` count the conditions with a difference of over two SEs.
    """
    differences = differences.dropna(subset="difference")  # pairs with no common replication
    table = add_series_labels(results, differences).assign(
        lower=differences["difference"] < -2 * differences["mcse"],
        higher=differences["difference"] > 2 * differences["mcse"],
    )
    keys = [prefix + column for prefix in PAIR_PREFIXES for column in ("series", *SERIES_COLUMNS)]
    return table.groupby(keys, sort=False, as_index=False).agg(
        difference=("difference", "mean"),
        mcse=("mcse", compute_mcse_of_mean),
        lower=("lower", "sum"),
        higher=("higher", "sum"),
        conditions=("difference", "size"),
    )


def select_main_rows(results: StudyTables, table: pd.DataFrame) -> pd.DataFrame:
    """Return the labeled rows on the theoretical scale, without those of stability."""
    return add_labels(results, table.query("scale == 'theoretical' and method != 'stability'"))


def select_main_outcomes(results: StudyTables) -> pd.DataFrame:
    return select_main_rows(results, results.outcomes)


def drop_inapplicable_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Drop rows such as power with no effect, unless that would drop all of them."""
    is_applicable = (table["replications"] > 0) | (table.get("not_applicable", 0) == 0)
    return table[is_applicable] if is_applicable.any() else table


def split_by_outcome_levels(results: StudyTables, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split `table` by outcome and its varying factors, under labels like "power, alpha = 0.05"."""
    parts: dict[str, pd.DataFrame] = {}
    for outcome, rows in table.groupby("outcome", sort=False):
        suffixes = _format_levels(rows, list_varying_factors(rows, results.outcome_factors))
        parts |= {f"{outcome}{suffix}": part for suffix, part in rows.groupby(suffixes, sort=False)}
    return parts


def list_outcomes_by_priority(results: StudyTables) -> list[str]:
    """Order the outcomes: user-defined, other measures, item parameters, then single traits."""
    outcomes = dict.fromkeys(select_main_outcomes(results)["outcome"])

    def get_priority(outcome: str) -> int:
        if not outcome.endswith(tuple(f"_{measure}" for measure in BUILT_IN_MEASURES)):
            return 0
        pooled_outcome = re.sub(r"_\d+(_\D+)$", r"\1", outcome)  # theta_1_rmse to theta_rmse
        if pooled_outcome != outcome and pooled_outcome in outcomes:
            return 3
        return 2 if re.match(r"(a|b|d\d*)_", outcome) else 1

    return sorted(outcomes, key=get_priority)


def select_comparable_rows(table: pd.DataFrame, common_column: str) -> pd.DataFrame:
    """Return the conditions of one labeled outcome in which every series has `common_column`.

    A ranking on other rows would favour a series for every difficult data set that it lacks.
    """
    table = table[table["replications"] > 0]
    series_count = table["series"].nunique()
    table = table.dropna(subset=common_column)
    return table[table.groupby("condition")["series"].transform("nunique") == series_count]


def build_variance_shares_table(results: StudyTables) -> pd.DataFrame:
    """Return every factor's share of the variance between cell means, indexed by outcome."""
    description = results.description
    table = select_main_outcomes(results).dropna(subset="common_value")
    table["method"] = _format_method_names(table)
    factors = [*description.condition_factors, "method", *description.method_factors]
    parents = dict.fromkeys(description.generator_factors, "generator")
    parents |= dict.fromkeys(description.method_factors, "method")
    shares = {}
    for outcome, cells in split_by_outcome_levels(results, table).items():
        means = cells["common_value"].to_numpy()
        if means.var() > MIN_OUTCOME_VARIANCE:
            levels = {name: cells[name].factorize(use_na_sentinel=False)[0] for name in factors}
            shares[outcome] = compute_variance_shares(means, levels, parents)
    return pd.DataFrame(shares).T.rename_axis("outcome")
