"""Plot any outcome of a study against any of its factors."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas.api.types import is_numeric_dtype

from ogive.errors import resolve_choice
from ogive.results.style import LEVEL_COLORS, apply_style, build_palette, format_label
from ogive.simulation.monte_carlo import compute_mcse_of_mean
from ogive.simulation.outcomes import DEFAULT_ALPHA
from ogive.study.report.facets import (
    NOMINAL_LINE,
    FacetLayout,
    Legend,
    SeriesStyle,
    compute_dodge_offset,
    draw_facets,
    draw_reference_line,
    draw_series,
    format_title,
    split_panels,
)
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    add_series_labels,
    drop_inapplicable_rows,
    format_level,
    list_varying_factors,
    select_main_outcomes,
)

AXIS_LABELS = {"n_persons": "People, N", "n_items": "Items, I"}
ERROR_RATES = ("type_i_error", "rejection_rate")
MARKERS = "osD^vp"
# As fractions of the distance between x levels. Markers must stay close to their line.
UNCONNECTED_DODGE_WIDTH = 0.4
CONNECTED_DODGE_WIDTH = 0.14


@apply_style()
def outcome(
    results: StudyTables,
    name: str,
    x: str | None = None,
    hue: str = "series",
    panels: Sequence[str] | None = None,
) -> list[Figure]:
    """Plot one outcome of a study, with bars of one Monte Carlo SE either side.

    A dashed line marks the nominal level of an error rate or of coverage.

    Args:
        results: The results of a study.
        name: An outcome, such as `theta_rmse`.
        x: The factor on the x axis. By default, the numeric factor with the most levels.
        hue: A factor, or `series`, which is the method with its weights and options.
        panels: The factors that define the panels. By default, all other factors that vary at a
            fixed `x`. Panels share their axes, and an unused factor is averaged over. An outcome's
            options and categories always get panels, unless they are `x` or `hue`.

    Returns:
        A list of figures, with up to 24 panels in each.
    """
    description = results.description
    table = select_main_outcomes(results)
    name = resolve_choice("outcome", name, dict.fromkeys(table["outcome"]))
    table = drop_inapplicable_rows(table[table["outcome"] == name])
    condition_factors = description.condition_factors
    factors = [*condition_factors, *description.method_factors, "method", "series"]
    factors += results.outcome_factors
    x_factors = list_varying_factors(table, condition_factors) or description.method_factors
    x = resolve_choice("factor", x or _choose_x_factor(table, x_factors), factors)
    hue = resolve_choice("factor", hue, factors)

    # The series label omits a method factor that the x axis or the colors already show.
    shown_factors = list({x, hue}.intersection(description.method_factors))
    table["series"] = add_series_labels(results, table.drop(columns=shown_factors))["series"]
    other_factors = [
        factor
        for factor in (*condition_factors, "series")
        if factor not in (x, hue) and table[factor].nunique(dropna=False) > 1
    ]
    # A factor that `x` determines goes in the tick labels, as its panels would be mostly empty.
    dependent_factors = [factor for factor in other_factors if _is_function_of(table, factor, x)]
    if isinstance(panels, str):
        panels = [panels]
    panels = panels or [factor for factor in other_factors if factor not in dependent_factors]
    panels = [resolve_choice("factor", factor, factors) for factor in panels]
    levels = list_varying_factors(table, results.outcome_factors)
    panels = [factor for factor in levels if factor not in (x, hue, *panels)] + panels
    if "generator" not in panels:
        numeric_factors = [factor for factor in panels if is_numeric_dtype(table[factor])]
        table = table.sort_values(numeric_factors, kind="stable")

    table = table.assign(x_level=_format_levels(table[x]), hue_level=_format_levels(table[hue]))
    is_numeric = is_numeric_dtype(table[x])
    ticks = _build_tick_labels(table.sort_values(x) if is_numeric else table, dependent_factors)
    styles = _build_styles(results, list(table["hue_level"].unique()), is_numeric)

    has_panel_per_alpha = name in ERROR_RATES and not set(levels).isdisjoint(panels)

    def draw_panel(ax: Axes, rows: pd.DataFrame) -> Legend:
        legend = _draw_means(ax, rows, list(ticks), styles)
        rotation = 0 if is_numeric or len(ticks) < 4 else 45
        ax.set_xticks(range(len(ticks)), list(ticks.values()), rotation=rotation)
        ax.set_xlim(-0.5, len(ticks) - 0.5)
        legend |= _draw_nominal_levels(ax, results, name, rows)
        if has_panel_per_alpha:  # panels with the same alpha still get the same limits
            matching_rows = table.merge(rows[levels].drop_duplicates())
            ax.update_datalim([(0, 0), (0, (matching_rows["value"] + matching_rows["mcse"]).max())])
            ax.margins(y=0.1)
        return legend

    layout = FacetLayout(
        AXIS_LABELS.get(x, format_label(x)),
        format_label(name),
        rows_per_page=6,
        share_x=True,
        share_y=not has_panel_per_alpha,
        legend_order=list(styles),
    )
    return draw_facets(split_panels(table, panels), draw_panel, layout)


def _draw_nominal_levels(ax: Axes, results: StudyTables, name: str, rows: pd.DataFrame) -> Legend:
    """Draw each alpha of an error rate in `rows`, or the ideal value of another measure."""
    if name in ERROR_RATES:
        lines = [ax.axhline(alpha, **NOMINAL_LINE) for alpha in _list_alphas(results, rows)]
        return {"nominal level": lines[0]} if lines else {}
    return draw_reference_line(ax, name)


def _list_alphas(results: StudyTables, rows: pd.DataFrame) -> list[float]:
    """Return the known significance levels of `rows`. A plug-in's is known only as an option."""
    for column in ("outcome_alpha", "alpha"):
        if column in results.outcome_factors and is_numeric_dtype(rows[column]):
            return list(rows[column].dropna().unique())
    design = results.description.design
    names = [outcome.name for outcome in results.description.outcomes.values()]
    return [DEFAULT_ALPHA] if "rejection" in names + (design.outcomes if design else []) else []


def _choose_x_factor(table: pd.DataFrame, factors: list[str]) -> str:
    """Return the factor with the most levels, preferring numeric factors and then `n_persons`."""
    varying_factors = [
        factor
        for factor in reversed(factors)
        if table[factor].nunique() > 1 and table[factor].notna().all()
    ]
    numeric_factors = [factor for factor in varying_factors if is_numeric_dtype(table[factor])]
    return max(
        numeric_factors or varying_factors or ["n_persons"],
        key=lambda factor: (table[factor].nunique(), factor == "n_persons"),
    )


def _is_function_of(table: pd.DataFrame, factor: str, other_factor: str) -> bool:
    """Return True if `factor` has a single level at every level of `other_factor`."""
    return table.groupby(other_factor, dropna=False)[factor].nunique(dropna=False).max() == 1


def _format_levels(levels: pd.Series) -> list[str]:
    return ["" if pd.isna(level) else format_level(level) for level in levels]


def _build_tick_labels(table: pd.DataFrame, dependent_factors: list[str]) -> dict[str, str]:
    """Return the tick label of every `x_level`, in order of appearance."""
    labels = {}
    for row in table.drop_duplicates("x_level").to_dict("records"):
        subtitle = format_title({factor: row[factor] for factor in dependent_factors})
        labels[row["x_level"]] = f"{format_label(row['x_level'], 16)}\n{subtitle}".strip()
    return labels


def _build_styles(
    results: StudyTables, hue_levels: list[str], is_connected: bool
) -> dict[str, SeriesStyle]:
    """Use the methods' standard colors, unless a level has none or over two would share one."""
    palette = build_palette(results.tables)
    colors: Any = [palette.get(level.partition(" (")[0]) for level in hue_levels]
    if None in colors or max(map(colors.count, colors)) > 2:
        colors = itertools.cycle(LEVEL_COLORS)
    return {
        level: SeriesStyle(color, marker, "-" if is_connected else "none")
        for level, color, marker in zip(hue_levels, colors, itertools.cycle(MARKERS), strict=False)
    }


def _draw_means(
    ax: Axes, rows: pd.DataFrame, x_levels: list[str], styles: dict[str, SeriesStyle]
) -> Legend:
    """Draw the mean of `rows` at every `x_level` and `hue_level`."""
    shortfalls = rows["replications"].where(rows["replications"] < rows["planned"])
    rows = rows.assign(x_index=rows["x_level"].map(x_levels.index), replications=shortfalls)
    means = rows.groupby(["hue_level", "x_index"], as_index=False).agg(
        value=("value", partial(pd.Series.mean, skipna=False)),
        mcse=("mcse", compute_mcse_of_mean),
        replications=("replications", "min"),
    )
    legend: Legend = {}
    for index, (level, style) in enumerate(styles.items()):
        points = means[means["hue_level"] == level]
        if points.empty:
            continue
        width = UNCONNECTED_DODGE_WIDTH if style.line_style == "none" else CONNECTED_DODGE_WIDTH
        offset = compute_dodge_offset(index, len(styles), width)
        legend[level] = draw_series(
            ax, points["x_index"], points["value"], points["mcse"], style, offset
        )
        points["x"] = points["x_index"] + offset
        _annotate_points(ax, points.dropna(subset="replications"), style.color)
    return legend


def _annotate_points(ax: Axes, points: pd.DataFrame, color: Any) -> None:
    """Label `points` with their replication counts. A point with no value is on the x axis."""
    for point in points.itertuples():
        ax.set_ymargin(0.2)
        has_value = np.isfinite(point.value)
        ax.annotate(
            f"n = {point.replications:,.0f}",
            (point.x, point.value if has_value else 0),
            xycoords=("data", "data" if has_value else "axes fraction"),
            xytext=(1.5, 4),
            textcoords="offset points",
            rotation=90,  # horizontal labels of adjacent series would overlap
            color=color,
            fontsize=5.5,
            in_layout=False,
        )
