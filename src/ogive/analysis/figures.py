"""The figures of `ogive analyze`."""

from collections.abc import Callable, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ogive.averaging.weights import WEIGHT_LABELS, format_series_name
from ogive.errors import resolve_choice
from ogive.results import style
from ogive.results.results import Results
from ogive.results.style import COLORS, apply_style, format_label, label_figure

WEIGHT_LINE_STYLES = {"": "-", "bma+": "--", "stacking": ":"}

type ItemSeries = dict[tuple[str, str], pd.DataFrame]  # one item's rows, by method and weights


def _draw_item_panels(
    results: Results,
    items: Sequence[str] | None,
    draw_panel: Callable[[Axes, ItemSeries], dict[str, Artist]],
    y_label: str,
) -> list[Figure]:
    """Return pages with one panel for each of `items` (by default, all).

    `draw_panel` draws one item and returns its legend handles by label.
    """
    table = results.curves.query("scale == 'theoretical'")
    groups = dict(list(table.groupby("item", sort=False)))
    requested_items = [items] if isinstance(items, str) else [] if items is None else list(items)
    item_names = [resolve_choice("item", name, groups) for name in requested_items or groups]
    figures = []
    for page in style.paginate(item_names, 40):
        has_large_panels = len(page) <= 2
        figure, axes = style.create_panels(
            len(page), 4 if len(page) <= 16 else 5, 2.8 if has_large_panels else 1.15
        )
        for ax, item in zip(axes, page, strict=True):
            legend = draw_panel(
                ax, dict(list(groups[item].groupby(["method", "weights"], sort=False)))
            )
            ax.set_title(format_label(item, 40 if has_large_panels else 19), pad=3)
            style.format_quantile_axis(ax)
        _share_axes(axes)
        figures.append(
            label_figure(figure, style.QUANTILE_LABEL, y_label, legend, max_column_count=5)
        )
    return figures


def _share_axes(axes: list[Axes]) -> None:
    """Give `axes` common y limits and ticks, and label only the outer panels.

    Matplotlib's `sharey` takes time quadratic in the number of panels.
    """
    y_min = min(ax.get_ylim()[0] for ax in axes)
    y_max = max(ax.get_ylim()[1] for ax in axes)
    ticks = MaxNLocator(4 if len(axes) > 2 else 8, steps=[1, 2, 5, 10]).tick_values(y_min, y_max)
    for ax in axes:
        ax.set(yticks=ticks, ylim=(y_min, y_max))
        if spec := ax.get_subplotspec():
            is_bottom = spec.num1 + spec.get_geometry()[1] >= len(axes)
            ax.tick_params(labelleft=spec.is_first_col(), labelbottom=is_bottom)


@apply_style()
def curves(results: Results, items: Sequence[str] | None = None) -> list[Figure]:
    """Plot each item's curves and their 95% band against its kernel-smoothed curves.

    The curves are those of FLEX if it was fitted, and otherwise the item-level average.
    """
    weight_kind = results.metadata["settings"]["weights"]
    primary_key = ("FLEX", "") if "FLEX" in set(results.models["model"]) else ("IA", weight_kind)
    label = "FLEX" if primary_key[0] == "FLEX" else f"Item average, {WEIGHT_LABELS[weight_kind]}"

    def draw_panel(ax: Axes, series: ItemSeries) -> dict[str, Artist]:
        color = COLORS[primary_key[0]]
        ax.set_ylim(-0.02, 1.02)
        for _, rows in series[primary_key].groupby("category"):
            band = ax.fill_between(
                rows["quantile"], rows["lower"], rows["upper"], fc=color, alpha=0.18
            )
        return {
            label: _draw_category_lines(ax, series[primary_key], color=color),
            "95% band": band,
            "Kernel smoothing": _draw_category_lines(
                ax, series["KS", ""], linestyle="--", color=COLORS["KS"]
            ),
        }

    return _draw_item_panels(results, items, draw_panel, _get_probability_label(results))


def _draw_category_lines(
    ax: Axes, rows: pd.DataFrame, baseline: np.ndarray | float = 0.0, **line_style: Any
) -> Line2D:
    """Draw `probability` minus `baseline` for each category, and return one legend handle."""
    quantiles, categories = rows["quantile"].to_numpy(), rows["category"].to_numpy()
    values = rows["probability"].to_numpy() - baseline
    for category in np.unique(categories):
        is_selected = categories == category
        (line,) = ax.plot(quantiles[is_selected], values[is_selected], **line_style)
    return line


def _get_probability_label(results: Results) -> str:
    return "P(y = 1)" if results.curves["category"].max() == 1 else "P(y ≥ category)"


@apply_style()
def precision(results: Results) -> Figure:
    """Plot the standard error of a score against theta, over a histogram of the scores."""
    table = results.information
    figure, (ax,) = style.create_panels(1, 1, 2.2)
    histogram_ax = ax.twinx()
    bars = histogram_ax.bar(table["theta"], table["people"], 0.23, color="0.85")
    histogram_ax.set(ylabel="People", ylim=(0, 1.6 * table["people"].max()))
    histogram_ax.spines["right"].set_visible(True)
    ax.set_zorder(1)
    ax.patch.set_visible(False)
    (line,) = ax.plot(table["theta"], table["se"], color=COLORS["FLEX"])
    ax.set(
        ylabel="Standard error",
        ylim=(0, min(table["se"].max() * 1.05, max(1.5, 2 * table["se"].min()))),
    )
    return label_figure(
        figure, "θ", "", {"Standard error of a score": line, "People's scores": bars}
    )


@apply_style()
def dif_curves(results: Results) -> list[Figure]:
    """Plot the expected score in each group, for each item that is flagged for DIF."""
    if "dif_curves" not in results.tables:
        return []
    table, figures = results.dif_curves, []
    line_styles = product(["-", "--", ":"], style.EXTRA_COLORS)
    group_styles = dict(zip(results.groups["group"], cycle(line_styles)))
    for page in style.paginate(table.groupby("item", sort=False), 20):
        figure, axes = style.create_panels(len(page), 4, 1.6)
        legend = {}
        for ax, (item, item_rows) in zip(axes, page, strict=True):
            for group, rows in item_rows.groupby("group", sort=False):
                dashes, color = group_styles[group]
                (legend[f"Group {group}"],) = ax.plot(
                    rows["theta"], rows["expected_score"], linestyle=dashes, color=color
                )
            ax.set_ylim(-0.02, 1.02)
            ax.set_title(format_label(item, 19), pad=3)
        _share_axes(axes)
        for ax in axes:
            ax.set_xlim(table["theta"].min(), table["theta"].max())
        figures.append(label_figure(figure, "θ", "Expected score, as a share", legend))
    return figures


def get_best_model(results: Results) -> str:
    """Return the name of the model with the highest elpd."""
    return results.models["model"][results.models["elpd_loo"].idxmax()]


@apply_style()
def departures(
    results: Results, items: Sequence[str] | None = None, reference: str | None = None
) -> list[Figure]:
    """Plot the difference of each model's and each average's curves from those of `reference`.

    By default, `reference` is the model with the highest elpd.
    """
    models = list(results.models["model"])
    reference_name = resolve_choice("model", reference or get_best_model(results), models)
    palette = style.build_palette(results.tables)

    def draw_panel(ax: Axes, series: ItemSeries) -> dict[str, Artist]:
        baseline = series[reference_name, ""]["probability"].to_numpy()
        keys = [*product(models, [""]), *product(("IA", "TA"), WEIGHT_LABELS)]
        return {
            format_series_name(method, kind): _draw_category_lines(
                ax,
                series[method, kind],
                baseline,
                color=palette[method],
                linestyle=WEIGHT_LINE_STYLES[kind],
                linewidth=0.9,
            )
            for method, kind in keys
            if (method, kind) in series
        }

    return _draw_item_panels(
        results,
        items,
        draw_panel,
        f"{_get_probability_label(results)} minus that of {format_label(reference_name)}",
    )


@apply_style()
def item_weights(results: Results) -> list[Figure]:
    """Plot each model's weight for the whole test and for each item."""
    table, figures = results.weights, []
    for page in style.paginate(list(table["item"].unique()), 51):
        figure, axes = style.create_panels(2, 2, 0.4 + 0.135 * len(page), sharey=True)
        for ax, (kind, rows) in zip(axes, table.groupby("weights"), strict=True):
            weights = rows.pivot(index="item", columns="model", values="weight")
            weights = weights.loc[page, table["model"].unique()].rename({"": "Whole test"})
            legend = style.draw_stacked_bars(ax, weights, style.build_palette(results.tables))
            ax.set_title(WEIGHT_LABELS[kind])
        figures.append(label_figure(figure, "Weight", "", legend))
    return figures
