"""Arrange one outcome of a study as a table of factors by factors."""

from collections.abc import Sequence
from typing import Literal, get_args

import pandas as pd

from ogive.errors import UserError, resolve_choice
from ogive.simulation.monte_carlo import compute_mcse_of_mean
from ogive.study.report.number_format import format_estimates, format_numbers
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    add_series_labels,
    drop_inapplicable_rows,
    format_level,
    list_varying_factors,
    select_main_rows,
)

type Factors = str | Sequence[str]
type CellContent = Literal["text", "value", "mcse"]


def tabulate_outcome(
    results: StudyTables,
    outcome: str,
    rows: Factors | None = None,
    columns: Factors = "method",
    cells: str = "text",
    digits: int | None = None,
) -> pd.DataFrame:
    """Implement `StudyResults.tabulate`."""
    content = resolve_choice("cells", cells, get_args(CellContent.__value__))
    table = _select_outcome(results, outcome, "item" in _to_list(rows) + _to_list(columns))
    row_factors, column_factors = _resolve_factors(results, table, rows, columns)
    factors = row_factors + column_factors
    # `method` labels a series, without the method factors that are rows or columns themselves.
    shown_factors = [name for name in results.description.method_factors if name in factors]
    table["method"] = add_series_labels(results, table.drop(columns=shown_factors))["series"]
    if "method" not in factors and table["method"].nunique() > 1:
        column_factors.append("method")
    means = _average_conditions(results, table, row_factors + column_factors)
    shortfalls = means["replications"].where(means["replications"] < means["planned"])
    means["text"] = format_estimates(means["value"], means["mcse"], digits)
    means["text"] = (means["text"] + format_numbers(shortfalls, " [{:.0f}]")).str.strip()
    return _pivot(means, row_factors, column_factors, content)


def _to_list(factors: Factors | None) -> list[str]:
    return [factors] if isinstance(factors, str) else list(factors or ())


def _select_outcome(results: StudyTables, outcome: str, is_by_item: bool) -> pd.DataFrame:
    """Return the rows of `outcome` in `outcomes`, or else or if `is_by_item` in `item_outcomes`."""
    names = ["item_outcomes"] if is_by_item else ["outcomes", "item_outcomes"]
    tables = [results.tables[name] for name in names if name in results.tables]
    if not tables:
        raise UserError(f"These results have no table {names[0]}.")
    choices = dict.fromkeys(name for table in tables for name in table["outcome"].unique() if name)
    outcome = resolve_choice("outcome by item" if is_by_item else "outcome", outcome, choices)
    selections = (table[table["outcome"] == outcome] for table in tables)
    rows = next(rows for rows in selections if not rows.empty)
    main_rows = select_main_rows(results, rows)
    return drop_inapplicable_rows(rows.copy() if main_rows.empty else main_rows)


def _resolve_factors(
    results: StudyTables, table: pd.DataFrame, rows: Factors | None, columns: Factors
) -> tuple[list[str], list[str]]:
    """Validate the factors, and add to the rows those that vary and cannot be averaged over."""
    description = results.description
    estimand_factors = [name for name in (*results.outcome_factors, "item") if name in table]
    choices = [*description.condition_factors, "method", *description.method_factors]
    row_factors, column_factors = (
        [resolve_choice("factor", name, choices + estimand_factors) for name in _to_list(factors)]
        for factors in (rows, columns)
    )
    named = row_factors + column_factors
    if len(set(named)) < len(named):
        raise UserError(f"rows and columns must name each factor once (got {named}).")
    required = (
        estimand_factors if rows is not None else description.condition_factors + estimand_factors
    )
    row_factors += [name for name in list_varying_factors(table, required) if name not in named]
    constant_factors = (
        name for name in choices if name not in named and table[name].nunique() == 1
    )
    return row_factors or [next(constant_factors, "outcome")], column_factors or ["outcome"]


def _average_conditions(
    results: StudyTables, table: pd.DataFrame, factors: list[str]
) -> pd.DataFrame:
    """Average over the conditions that `factors` do not distinguish.

    Cells that differ only in their method use the same conditions: those where all have a value.
    """
    description = results.description
    method_columns = ["method", *description.method_factors]
    keys = ["outcome", *(name for name in factors if name not in ("outcome", *method_columns))]
    condition_keys = list(dict.fromkeys(keys + description.condition_factors))
    series_ids = table.groupby(method_columns, dropna=False).ngroup().where(table["value"].notna())
    by_cell, by_condition = (
        series_ids.groupby([table[name] for name in names], dropna=False).transform("nunique")
        for names in (keys, condition_keys)
    )
    is_common = by_cell == by_condition
    table = table.assign(
        value=table["value"].where(is_common),
        mcse=table["mcse"].where(is_common),
        replications=table["replications"].where(is_common, 0),
    )
    groups = table.groupby(factors, sort=False, dropna=False)
    means = groups.agg(
        value=("value", "mean"), replications=("replications", "sum"), planned=("planned", "sum")
    )
    errors = table.dropna(subset="value").groupby(factors, sort=False, dropna=False)["mcse"]
    mcse = errors.agg(compute_mcse_of_mean).reset_index()
    return means.reset_index().merge(mcse, how="left", on=factors)


def _pivot(
    means: pd.DataFrame, row_factors: list[str], column_factors: list[str], content: str
) -> pd.DataFrame:
    """Pivot with levels in the config's order. A level that does not apply is an empty string."""
    codes, indexes = [], []
    for factors in (row_factors, column_factors):
        levels = means[factors].astype(object).fillna("")
        ranks = levels.apply(lambda column: column.factorize()[0])
        codes.append(ranks.groupby(factors).ngroup())
        unique = levels.groupby(codes[-1]).first().infer_objects()
        if content == "text":  # `to_latex` would print a level of 0.5 as 0.500000
            unique = unique.map(format_level)
        index = pd.MultiIndex.from_frame(unique)
        indexes.append(index if len(factors) > 1 else index.get_level_values(0))
    cells = pd.DataFrame({"row": codes[0], "column": codes[1], "cell": means[content]})
    table = cells.pivot(index="row", columns="column", values="cell")
    table = table.set_axis(indexes[0]).set_axis(indexes[1], axis="columns")
    return table.fillna("") if content == "text" else table
