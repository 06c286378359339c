"""Draw faceted figures for any design: panels wrap into rows, and rows continue on new pages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ogive.results.style import create_panels, format_label, label_figure, paginate
from ogive.study.report.table_transforms import format_level

type Legend = dict[str, Any]  # matplotlib handles by label
type PanelDrawer = Callable[[Axes, pd.DataFrame], Legend]

SIZE_SYMBOLS = {"n_persons": "N", "n_items": "I"}
REFERENCE_VALUES = {"bias": 0.0, "difference": 0.0, "se_ratio": 1.0}  # by performance measure
NOMINAL_COVERAGE = 0.95
NOMINAL_LINE: dict[str, Any] = {"color": "0.35", "linewidth": 0.7, "linestyle": "--", "zorder": 0}
HOLLOW_MARKER: dict[str, Any] = {"mfc": "none", "mew": 0.5, "ms": 4.6, "alpha": 0.55}


class Panel(NamedTuple):
    title: str
    rows: pd.DataFrame


@dataclass(frozen=True)
class FacetLayout:
    x_label: str
    y_label: str
    column_count: int = 4
    rows_per_page: int = 5
    panel_height: float | None = None  # in inches; None chooses it from the number of panels
    share_x: bool = False
    share_y: bool = False
    legend_order: Sequence[str] = ()  # other labels follow in the order of drawing


@dataclass(frozen=True)
class SeriesStyle:
    color: Any
    marker: str = "o"
    line_style: str = "-"
    is_hollow: bool = False


def split_panels(table: pd.DataFrame, factors: Sequence[str]) -> list[Panel]:
    """Return a panel for every combination of `factors` in `table`, in order of appearance."""
    if not factors:
        return [Panel("", table)]
    return [
        Panel(format_title(dict(zip(factors, levels, strict=True))), rows)
        for levels, rows in table.groupby(list(factors), sort=False, dropna=False)
    ]


def format_title(levels: Mapping[str, Any]) -> str:
    """Return a line for every factor that applies, and then one line for N and I."""
    lines, sizes = [], []
    for factor, level in levels.items():
        if pd.isna(level):
            continue
        if factor in SIZE_SYMBOLS:
            sizes.append(f"{SIZE_SYMBOLS[factor]} = {level:,}")
        elif factor in ("generator", "series"):
            lines.append(level)
        else:
            lines.append(f"{factor} = {format_level(level)}")
    return "\n".join(format_label(line, 26) for line in [*lines, ", ".join(sizes)] if line)


def draw_facets(
    panels: Sequence[Panel], draw_panel: PanelDrawer, layout: FacetLayout
) -> list[Figure]:
    """Return a figure for every page of `panels`, with the legend entries of `draw_panel`."""
    figures = []
    for page in paginate(panels, layout.rows_per_page * layout.column_count):
        height = layout.panel_height or (1.75 if len(page) > 2 else 2.6)
        figure, axes = create_panels(
            len(page), layout.column_count, height, sharex=layout.share_x, sharey=layout.share_y
        )
        legend: Legend = {}
        for ax, (title, rows) in zip(axes, page, strict=True):
            ax.set_title(title)
            ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
            legend |= draw_panel(ax, rows)
        legend = {label: legend[label] for label in layout.legend_order if label in legend} | legend
        figures.append(label_figure(figure, layout.x_label, layout.y_label, legend))
    return figures


def draw_series(
    ax: Axes,
    x: ArrayLike,
    y: ArrayLike,
    errors: ArrayLike,
    style: SeriesStyle,
    marker_offset: float = 0,
) -> tuple[Artist, Artist]:
    """Draw a line with markers and bars of ± `errors`, and return its legend handle.

    `marker_offset` shifts the markers and bars along x. The line is not shifted, since shifting a
    sloped line would suggest a difference between series that does not exist.
    """
    x, y, errors = np.asarray(x), np.asarray(y), np.asarray(errors)
    marker_options = HOLLOW_MARKER if style.is_hollow else {}
    (line,) = ax.plot(x, y, ls=style.line_style, lw=0.9, color=style.color)
    (markers,) = ax.plot(
        x + marker_offset, y, ls="none", color=style.color, marker=style.marker, **marker_options
    )
    ax.vlines(x + marker_offset, y - errors, y + errors, colors=[style.color], lw=0.6)
    return line, markers


def compute_dodge_offset(index: int, series_count: int, total_width: float) -> float:
    """Return the x offset that spreads `series_count` series evenly over `total_width`."""
    return total_width * ((index + 0.5) / series_count - 0.5)


def draw_reference_line(ax: Axes, outcome: str) -> Legend:
    """Draw the ideal value of the measure that ends the name `outcome`, if it has such a value."""
    if f"_{outcome}".endswith("_coverage"):
        return {f"nominal, {NOMINAL_COVERAGE}": ax.axhline(NOMINAL_COVERAGE, **NOMINAL_LINE)}
    for measure, value in REFERENCE_VALUES.items():
        if f"_{outcome}".endswith(f"_{measure}"):
            ax.axhline(value, color="0.6", linewidth=0.6, zorder=0)
    return {}
