"""The small tables at the top of a study's report, which the summary states as sentences."""

import pandas as pd

from ogive.simulation.monte_carlo import compute_mcse_of_mean
from ogive.study.report.number_format import choose_decimal_count, format_estimates, format_numbers
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.summary_text import (
    list_rankings,
    pool_baseline_differences,
)
from ogive.study.report.text_table import TextTable

MAX_SERIES_COUNT = 12


def build_headline_tables(results: StudyTables) -> list[TextTable]:
    tables = _build_baseline_table(results), _build_ranking_table(results)
    return [table for table in tables if not table.cells.empty]


def _build_baseline_table(results: StudyTables) -> TextTable:
    caption = (
        "The curves' RMSE minus a baseline's, averaged over conditions (Monte Carlo SE). Better "
        "and worse count the conditions in which they differ by over two SEs."
    )
    pairs = pool_baseline_differences(results)
    if pairs.empty:
        return TextTable(caption, pairs, 0)
    cells = {
        "Method": pairs["series"],
        "Baseline": pairs["baseline"],
        "Difference": format_estimates(pairs["difference"], pairs["mcse"]),
        "Better": pairs["lower"],
        "Worse": pairs["higher"],
        "Conditions": pairs["conditions"],
    }
    return TextTable(caption, pd.DataFrame(cells).astype(str), 2)


def _build_ranking_table(results: StudyTables) -> TextTable:
    """Tabulate series by outcome on common replications, with the more numerous in the rows."""
    rankings = {label: rows for label, rows in list_rankings(results).items() if not rows.empty}
    caption = "Means (Monte Carlo SE), over the conditions and replications that all methods have."
    if not rankings:
        return TextTable(caption, pd.DataFrame(), 0)
    series = list(pd.concat(rankings.values())["series"].unique())
    if len(series) > MAX_SERIES_COUNT:
        caption += f" These are the first {MAX_SERIES_COUNT} of {len(series)} methods."
    means = pd.DataFrame({label: _format_means(rows) for label, rows in rankings.items()})
    scopes = pd.DataFrame({label: _format_scope(rows) for label, rows in rankings.items()})
    cells = pd.concat([means.reindex(series[:MAX_SERIES_COUNT]).fillna(""), scopes])
    if len(series) <= len(rankings):
        return TextTable.from_indexed(caption, cells.T.rename_axis("Outcome"))
    return TextTable.from_indexed(caption, cells.rename_axis("Method"))


def _format_means(rows: pd.DataFrame) -> pd.Series:
    """Format each series' mean. For Type I error, append the maximum over conditions."""
    means = rows.groupby("series", sort=False).agg(
        value=("common_value", "mean"),
        mcse=("common_mcse", compute_mcse_of_mean),
        maximum=("common_value", "max"),
    )
    decimal_count = choose_decimal_count(means["value"], means["mcse"])
    texts = format_estimates(means["value"], means["mcse"], decimal_count)
    if rows["outcome"].iloc[0] == "type_i_error" and rows["condition"].nunique() > 1:
        texts += format_numbers(means["maximum"], f", up to {{:.{decimal_count}f}}")
    return texts


def _format_scope(rows: pd.DataFrame) -> dict[str, str]:
    counts = rows.groupby("condition")["common_replications"].first()
    return {"(conditions)": f"{len(counts):,}", "(replications)": f"{counts.sum():,}"}
