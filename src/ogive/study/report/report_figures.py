"""Select, name and caption the figures of a study's report."""

import pandas as pd

from ogive.results.results import Figures
from ogive.study.config.design import slugify
from ogive.study.report import figures, link_figure, outcome_figures
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    drop_inapplicable_rows,
    list_outcomes_by_priority,
    select_main_outcomes,
)

ERROR_BAR_CAPTION = "Bars are one Monte Carlo SE either side."
COUNT_CAPTION = "n is the number of replications, where it is below the planned number."
MAX_OUTCOME_FIGURE_COUNT = 16
MAX_CATEGORY_COUNT = 8  # of an outcome that gets a figure, as each category has its own panels


def draw_report_figures(results: StudyTables) -> Figures:
    """Yield the figures for the tables that `results` has."""
    # The paper's figures overlay methods, and cannot distinguish the levels of their options.
    if "rmse" in results.tables and set(results.description.method_factors) <= {"priors"}:
        yield from _draw_curve_figures(results)
    if "outcomes" in results.tables:
        yield from _draw_outcome_figures(results)
    if "weights" in results.tables:
        yield from _draw_weight_figures(results)
    if "stability" in results.tables:
        marks = _describe_marks(results.stability, "estimated")
        caption = f"The 2PL's median Δ against N, averaged over the data sets estimated. {marks}"
        yield "stability", caption, figures.sample_size(results)


def _draw_curve_figures(results: StudyTables) -> Figures:
    methods = set(results.rmse["method"])
    has_differences = "differences_by_quantile" in results.tables
    marks = _describe_marks(results.rmse)
    for n_items in results.rmse["n_items"].unique():
        scope = f"with {n_items} items, on the theoretical scale. {marks}"
        yield f"rmse_i{n_items}", f"RMSE {scope}", figures.rmse(results, n_items)
        if "2PL" in methods and has_differences:
            caption = (
                f"RMSE minus the plain 2PL's, paired by replication, {scope} Below 0 is better."
            )
            yield f"against_2pl_i{n_items}", caption, figures.baseline(results, n_items)
        yield f"bias_i{n_items}", f"Bias {scope}", figures.bias(results, n_items)
        caption = f"Coverage of 95% intervals {scope}"
        yield f"coverage_i{n_items}", caption, figures.coverage(results, n_items)
    averaging_methods = sorted(methods & {"IA", "TA"})
    for method in averaging_methods:
        for n_persons in results.rmse["n_persons"].unique():
            yield (
                f"scales_{method.lower()}_n{n_persons}",
                f"{method} on the empirical and theoretical scales, with {n_persons} people. "
                f"{marks}",
                figures.scales(results, method, n_persons),
            )
    if averaging_methods and has_differences:
        caption = "Where BMA+ beats stacking. SEs are those of the paired differences."
        yield "bma_against_stacking", caption, figures.bma_against_stacking(results)


def _draw_outcome_figures(results: StudyTables) -> Figures:
    """Yield a figure for every outcome with several cells, unless the curve figures cover all."""
    outcomes = select_main_outcomes(results)["outcome"]
    if not results.description.method_factors and outcomes.str.startswith("curves_").all():
        return
    cell_counts = outcomes.value_counts()
    names = [name for name in list_outcomes_by_priority(results) if cell_counts[name] > 1]
    for name in names[:MAX_OUTCOME_FIGURE_COUNT]:
        rows = drop_inapplicable_rows(results.outcomes[results.outcomes["outcome"] == name])
        if (
            "category" in results.outcome_factors
            and rows["category"].nunique() > MAX_CATEGORY_COUNT
        ):
            continue
        caption = f"{name}. {_describe_marks(rows)}"
        yield f"outcome_{slugify(name)}", caption, outcome_figures.outcome(results, name)


def _draw_weight_figures(results: StudyTables) -> Figures:
    caption = "Each model's mean weight, for single items and for the whole test."
    yield "weights", caption, figures.mean_weights(results)
    item_counts = results.elpd_gaps["n_items"].unique() if "elpd_gaps" in results.tables else []
    for n_items in item_counts:
        caption = (
            f"How far each model's elpd falls below the best model's, with {n_items} items. The "
            "area under a curve is the share of replications in which that model is not best."
        )
        yield f"elpd_gaps_i{n_items}", caption, figures.elpd_gaps(results, n_items)
    yield "links", "The shapes of the candidates and generators.", [link_figure.links()]


def _describe_marks(table: pd.DataFrame, count_column: str = "replications") -> str:
    """Return the caption's explanation of the error bars, and of the counts if any is shown."""
    if (table[count_column] < table["planned"]).any():
        return f"{ERROR_BAR_CAPTION} {COUNT_CAPTION}"
    return ERROR_BAR_CAPTION
