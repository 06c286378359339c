"""The tables that a study's report and tables.tex show."""

import pandas as pd

from ogive.study.report.latex import format_latex_table
from ogive.study.report.number_format import format_numbers
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    BASELINES,
    COMPARED_METHODS,
    add_labels,
    build_variance_shares_table,
    drop_inapplicable_rows,
    format_level,
    select_baseline_pairs,
    select_comparable_rows,
    select_main_outcomes,
)
from ogive.study.report.tabulation import tabulate_outcome
from ogive.study.report.text_table import TextTable


def format_outcome_tables(results: StudyTables) -> dict[str, TextTable]:
    """Return a table for every outcome, with a column for each varying factor and each series."""
    factors = results.description.condition_factors + results.outcome_factors
    tables = {}
    for outcome, all_rows in select_main_outcomes(results).groupby("outcome", sort=False):
        rows, table = drop_inapplicable_rows(all_rows), tabulate_outcome(results, outcome)
        constants = [
            f"{factor} = {format_level(level)}"
            for factor in factors
            if factor not in table.index.names and pd.notna(level := rows[factor].iloc[0])
        ]
        caption = f"{outcome} (Monte Carlo SE)"
        caption += f", at {', '.join(constants)}." if constants else "."
        if (rows["replications"] < rows["planned"]).any():
            caption += " Brackets count replications, where they are fewer than planned."
        tables[outcome] = TextTable.from_indexed(caption, table)
    return tables


def format_latex_tables(results: StudyTables, outcome_tables: dict[str, TextTable]) -> str:
    """Return `outcome_tables` and the variance shares, for a document that uses booktabs."""
    tables = list(outcome_tables.values())
    shares = build_variance_shares_table(results)
    if not shares.empty:
        caption = "The share of variance that each factor explains."
        tables.append(
            TextTable.from_indexed(caption, shares.apply(format_numbers, args=("{:.2f}",)))
        )
    return "\n".join(map(format_latex_table, tables))


def build_accuracy_table(results: StudyTables) -> pd.DataFrame:
    """Average the curves' RMSE, bias and coverage over quantiles and comparable conditions.

    `absolute_bias` needs fixed items, since opposite biases cancel when items are redrawn.
    """
    keys = ["series", "scale"]
    rows = select_comparable_rows(add_labels(results, results.rmse), "common_rmse")
    new_names = {f"common_{measure}": measure for measure in ("rmse", "bias", "coverage")}
    table = rows.groupby(keys, sort=False)[list(new_names)].mean(skipna=False)
    table = table.rename(columns=new_names)
    conditions = rows.drop_duplicates([*keys, "condition"])
    table["replications"] = conditions.groupby(keys)["common_replications"].sum()
    if "item_bias" in results.tables:
        biases = add_labels(results, results.item_bias.query("outcome == 'curves_bias'"))
        biases = biases[biases["condition"].isin(rows["condition"])]
        biases["absolute_bias"] = biases["common_value"].abs()
        table["absolute_bias"] = biases.groupby(keys)["absolute_bias"].mean()
    return table.reset_index().sort_values(["scale", "rmse"], ascending=[False, True])


def build_baseline_tables(results: StudyTables) -> dict[str, pd.DataFrame]:
    """Return the differences of COMPARED_METHODS from every baseline, by its description."""
    tables = {}
    for baseline, description in BASELINES.items():
        rows = select_baseline_pairs(results, results.differences, baseline)
        rows = rows[rows["method"].isin(COMPARED_METHODS)]
        if not rows.empty:
            tables[description] = add_labels(results, rows)
    return tables


def build_convergence_table(results: StudyTables) -> pd.DataFrame:
    """Aggregate every model's diagnostics over the conditions."""
    aggregations = dict.fromkeys(["fits", "passed", "retried", "loo_refits"], "sum")
    aggregations |= {"min_ess": "min", "max_rhat": "max"}
    return results.diagnostics.groupby("model", sort=False, as_index=False).agg(aggregations)
