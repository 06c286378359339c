"""The figures of the model-averaging and stability papers, as cases of `draw_facets`."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnchoredText
lazy from scipy.stats import norm

from ogive.averaging.weights import WEIGHT_LABELS, format_series_name
from ogive.errors import resolve_choice
from ogive.methods.builtin import METHODS
from ogive.metric_stability.distance import DELTA_CUTOFF
from ogive.models.catalogue import CANDIDATES, FLEX
from ogive.results import style
from ogive.results.style import apply_style, format_label
from ogive.study.report.facets import (
    SIZE_SYMBOLS,
    FacetLayout,
    Legend,
    Panel,
    PanelDrawer,
    SeriesStyle,
    compute_dodge_offset,
    draw_facets,
    draw_reference_line,
    draw_series,
    split_panels,
)
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    SERIES_COLUMNS,
    add_condition_labels,
    select_baseline_pairs,
    select_matched_pairs,
    select_series,
)

PUBLISHED_SERIES = [("KS", ""), ("IA", "bma+"), ("TA", "stacking"), ("MS", "stacking")]
QUANTILE_DODGE_WIDTH = 0.028  # in quantile units
KERNEL_BANDWIDTH = 0.3  # of the density of elpd gaps, in SEs
BARS_PER_PAGE = 48
THETA_COLORS = {0: style.EXTRA_COLORS[4], 1: style.EXTRA_COLORS[5], 2: style.EXTRA_COLORS[0]}
THRESHOLD_LINE: dict[str, Any] = {"color": "0.3", "linestyle": ":", "linewidth": 0.8}


@apply_style()
def rmse(results: StudyTables, n_items: int | None = None) -> list[Figure]:
    """Plot the curves' RMSE by quantile on the theoretical scale."""
    table = _select_main_series(results, results.rmse)
    return _draw_by_quantile(
        results, _select_level(results, table, "n_items", n_items), "rmse", "RMSE"
    )


@apply_style()
def bias(results: StudyTables, n_items: int | None = None) -> list[Figure]:
    """Plot the curves' mean error by quantile."""
    table = _select_main_series(results, results.rmse, ["2PL"])
    return _draw_by_quantile(
        results, _select_level(results, table, "n_items", n_items), "bias", "Bias"
    )


@apply_style()
def coverage(results: StudyTables, n_items: int | None = None) -> list[Figure]:
    """Plot the share of 95% intervals that contain the true curve, by quantile."""
    table = _select_main_series(results, results.rmse, ["2PL"]).dropna(subset="coverage")
    table = _select_level(results, table, "n_items", n_items)
    return _draw_by_quantile(results, table, "coverage", "Coverage of 95% intervals")


@apply_style()
def baseline(
    results: StudyTables, n_items: int | None = None, against: str = "2PL"
) -> list[Figure]:
    """Plot every method's RMSE minus that of the method `against`, paired by replication."""
    table = select_baseline_pairs(results, results.differences_by_quantile, against)
    table = _select_main_series(results, table, ["EQ"]).query("method != 'KS'")
    table = _select_level(results, table, "n_items", n_items)
    y_label = f"RMSE minus that of {format_label(against)}"
    return _draw_by_quantile(results, table, "difference", y_label)


@apply_style()
def scales(results: StudyTables, method: str = "IA", n_persons: int | None = None) -> list[Figure]:
    """Plot the RMSE of `method` on both the empirical and the theoretical scale."""
    weight_kinds = ["bma+"] if method == "IA" else WEIGHT_LABELS
    table = select_series(results.rmse, [(method, kind) for kind in weight_kinds])
    return _draw_by_quantile(
        results, _select_level(results, table, "n_persons", n_persons), "rmse", "RMSE"
    )


@apply_style()
def elpd_gaps(results: StudyTables, n_items: int | None = None) -> list[Figure]:
    """Plot the density of every model's elpd difference from the best model, in SEs."""
    palette = style.build_palette(results.tables)

    def draw_panel(ax: Axes, table: pd.DataFrame) -> Legend:
        x = np.linspace(0, max(table["gap_over_se"].max() + 0.5, 3), 120)
        legend: Legend = {}
        for model in results.weights["model"].unique():
            if (rows := table[table["model"] == model]).empty:
                continue
            gaps = rows["gap_over_se"].to_numpy()[:, None]
            # The kernels (bin, x) are reflected at 0.
            kernels = norm.pdf(x, gaps, KERNEL_BANDWIDTH) + norm.pdf(x, -gaps, KERNEL_BANDWIDTH)
            density = np.average(kernels * (gaps > 0), axis=0, weights=rows["replications"])
            (legend[model],) = ax.plot(x, density, color=palette[model])
        legend["2 SEs"] = ax.axvline(2, **THRESHOLD_LINE)
        ax.set(xlim=(0, None), ylim=(0, None))
        return legend

    table = _select_level(results, results.elpd_gaps, "n_items", n_items)
    x_label = "elpd below the best model's, over its SE"
    return draw_by_condition(results, table, draw_panel, x_label, "Density")


@apply_style()
def mean_weights(results: StudyTables) -> list[Figure]:
    """Plot every model's mean weight, by condition."""
    palette = style.build_palette(results.tables)

    def draw_panel(ax: Axes, rows: pd.DataFrame, conditions: list[str]) -> Legend:
        shares = rows.pivot(index="condition", columns="model", values="mean_weight")
        shares = shares.reindex(index=conditions, columns=rows["model"].unique()).fillna(0)
        return style.draw_stacked_bars(ax, shares, palette)

    table = _label_conditions(results, results.weights)
    panels = [
        Panel(f"{level.capitalize()}, {WEIGHT_LABELS[kind]}", rows)
        for (level, kind), rows in table.groupby(["level", "weights"], sort=False)
    ]
    x_label = "Mean weight"
    if (max_mcse := table["mcse"].max()) > 0:
        x_label += f" (Monte Carlo SEs up to {max_mcse:.3f})"
    return _draw_bar_pages(table["condition"].unique(), panels, draw_panel, x_label)


@apply_style()
def bma_against_stacking(results: StudyTables) -> list[Figure]:
    """Plot the share of quantiles at which BMA+ has a lower RMSE than stacking."""

    def draw_panel(ax: Axes, rows: pd.DataFrame, conditions: list[str]) -> Legend:
        method = rows["method"].iloc[0]
        legend: Legend = {}
        for label, threshold, alpha in (("lower", 0, 0.3), ("by over 2 SEs", -2 * rows["mcse"], 1)):
            shares = (rows["difference"] < threshold).groupby(rows["condition"]).mean()
            shares = shares.reindex(conditions)
            legend[f"{method}: {label}"] = ax.barh(
                range(len(conditions)), shares, color=style.COLORS[method], alpha=alpha
            )
        style.label_rows(ax, conditions)
        return {"half": ax.axvline(0.5, **THRESHOLD_LINE)} | legend

    table = select_matched_pairs(results, results.differences_by_quantile).query(
        "method in ['IA', 'TA'] and method == versus_method "
        "and weights == 'bma+' and versus_weights == 'stacking'"
    )
    table = _label_conditions(results, table.dropna(subset="difference"))
    panels = [
        Panel(f"{method}, {scale}", rows)
        for (method, scale), rows in table.groupby(["method", "scale"], sort=False)
    ]
    x_label = "Share of quantiles where BMA+ has lower RMSE than stacking"
    return _draw_bar_pages(table["condition"].unique(), panels, draw_panel, x_label)


@apply_style()
def sample_size(results: StudyTables) -> list[Figure]:
    """Plot the median delta against the number of people, at five abilities."""

    def draw_panel(ax: Axes, table: pd.DataFrame) -> Legend:
        legend: Legend = {}
        for theta, rows in table.sort_values("n_persons").groupby("theta"):
            line_style = "--" if theta < 0 else "-"
            series_style = SeriesStyle(THETA_COLORS[abs(theta)], line_style=line_style)
            legend[f"θ = {theta:g}".replace("-", "−")] = draw_series(
                ax, rows["n_persons"], rows["delta"], rows["mcse"], series_style
            )
        legend[f"cutoff, {DELTA_CUTOFF}"] = ax.axhline(DELTA_CUTOFF, **THRESHOLD_LINE)
        counts = table.groupby("n_persons")["estimated"].min()
        labeled_counts = {f"N = {size:,}": count for size, count in counts.items()}
        _annotate_counts(ax, labeled_counts, table["planned"].min())
        ticks = counts.index[:: math.ceil(len(counts) / 5)]
        ax.set(xscale="log", ylim=(0, None))
        ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
        ax.minorticks_off()
        return legend

    table = results.stability.query("theta in [-2, -1, 0, 1, 2]")
    return draw_by_condition(results, table, draw_panel, "People, N", "Median Δ", ["n_items"])


def draw_by_condition(
    results: StudyTables,
    table: pd.DataFrame,
    draw_panel: PanelDrawer,
    x_label: str,
    y_label: str,
    size_factors: Iterable[str] = SIZE_SYMBOLS,
) -> list[Figure]:
    """Draw a panel for every condition, with generators in columns and `size_factors` in rows."""
    description, size_factors = results.description, list(size_factors)
    method_factors = [factor for factor in description.method_factors if factor in table]
    column_factors = ["generator", *description.generator_factors, *method_factors]
    column_count = len(table.drop_duplicates(column_factors))
    panels = split_panels(
        table.sort_values(size_factors, kind="stable"), column_factors + size_factors
    )
    layout = FacetLayout(x_label, y_label, column_count if 1 < column_count <= 5 else 4)
    return draw_facets(panels, draw_panel, layout)


def draw_quantile_panel(
    results: StudyTables, measure: str, ax: Axes, table: pd.DataFrame
) -> Legend:
    """Draw the column `measure` of every series against the quantile, with bars of ± one SE."""
    palette = style.build_palette(results.tables)
    mcse_column = f"{measure}_mcse" if measure in ("bias", "coverage") else "mcse"
    count_column = "coverage_replications" if measure == "coverage" else "replications"
    has_both_scales = table["scale"].nunique() > 1
    has_both_weights = table.groupby("method")["weights"].nunique() > 1
    groups = table.groupby(SERIES_COLUMNS, sort=False)
    legend: Legend = {}
    counts = {}
    for index, ((method, weights, scale), rows) in enumerate(groups):
        label = format_series_name(method, weights) + (f", {scale}" if has_both_scales else "")
        series_style = SeriesStyle(
            palette[method],
            style.MARKERS.get(method, "P"),
            "--" if scale == "empirical" else "-",
            is_hollow=has_both_weights[method] and weights == "stacking",
        )
        offset = compute_dodge_offset(index, len(groups), QUANTILE_DODGE_WIDTH)
        legend[label] = draw_series(
            ax, rows["quantile"], rows[measure], rows[mcse_column], series_style, offset
        )
        counts[label] = rows[count_column].min()
    _annotate_counts(ax, counts, table["planned"].max())
    legend |= draw_reference_line(ax, measure)
    style.format_quantile_axis(ax)
    return legend


def _draw_by_quantile(
    results: StudyTables, table: pd.DataFrame, measure: str, y_label: str
) -> list[Figure]:
    draw_panel = partial(draw_quantile_panel, results, measure)
    return draw_by_condition(results, table, draw_panel, style.QUANTILE_LABEL, y_label)


def _draw_bar_pages(
    conditions: Iterable[str], panels: list[Panel], draw_panel: Callable[..., Legend], x_label: str
) -> list[Figure]:
    """Draw `panels` with a bar for every condition. `draw_panel` gets its page's `conditions`."""
    figures = []
    for page in style.paginate(conditions, BARS_PER_PAGE):
        layout = FacetLayout(x_label, "", panel_height=0.4 + 0.17 * len(page), share_y=True)
        figures += draw_facets(panels, partial(draw_panel, conditions=page), layout)
    return figures


def _label_conditions(results: StudyTables, table: pd.DataFrame) -> pd.DataFrame:
    """Add `condition` labels, with the replication count where it is below the planned count."""
    table = add_condition_labels(results, table, include_method_factors=True)
    counts = table.groupby("condition")["replications"].transform("min")
    labels = [
        f"{condition} (n = {count:,})" if count < results.description.replications else condition
        for condition, count in zip(table["condition"], counts, strict=True)
    ]
    return table.assign(condition=labels)


def _annotate_counts(ax: Axes, counts: dict[str, int], planned_count: int) -> None:
    """List the `counts` (by label) that are below `planned_count` in a corner of `ax`."""
    lines = [
        f"{format_label(label, 24)}: n = {count:,}"
        for label, count in counts.items()
        if count < planned_count
    ]
    if lines:
        ax.set_ymargin(0.1 + 0.1 * len(lines))
        text = AnchoredText(
            "\n".join(lines), "upper right", prop={"size": 5}, frameon=False, pad=0, borderpad=0.2
        )
        ax.add_artist(text)


def _select_level(
    results: StudyTables, table: pd.DataFrame, factor: str, level: int | None
) -> pd.DataFrame:
    """Return the rows at `level` of the size `factor`, or all rows if `level` is None."""
    if level is None:
        return table
    levels = {str(getattr(condition, factor)): None for condition in results.description.conditions}
    return table[table[factor] == int(resolve_choice(factor, str(level), levels))]


def _select_main_series(
    results: StudyTables, table: pd.DataFrame, extra_methods: Iterable[str] = ()
) -> pd.DataFrame:
    """Return the theoretical scale's rows of the published series and of user-selected methods.

    Those are plug-ins, single models and `extra_methods`. If no row matches, return all series.
    """
    table = table.query("scale == 'theoretical'")
    variants = results.description.variants.values()
    single_models = [variant.name for variant in variants if variant.stage == "estimate"]
    built_in_methods = {*METHODS, *CANDIDATES, FLEX.name}.difference(extra_methods, single_models)
    other_rows = table[~table["method"].isin(built_in_methods)]
    selected_rows = pd.concat([select_series(table, PUBLISHED_SERIES), other_rows])
    return table if selected_rows.empty else selected_rows
