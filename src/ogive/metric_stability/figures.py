"""The figures of a metric stability analysis."""

from dataclasses import dataclass

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MultipleLocator

from ogive.metric_stability.distance import DELTA_CUTOFF
from ogive.results import style
from ogive.results.results import Results
from ogive.results.style import EXTRA_COLORS, apply_style, format_label, label_figure


@dataclass(frozen=True)
class LineStyle:
    color: str
    dashes: str | tuple[int, tuple[int, int]]  # a matplotlib linestyle


TIME_COLORS = [EXTRA_COLORS[index] for index in (0, 5, 4, 1, 3, 2)]
MODEL_DASHES = ("-", "--", ":", "-.")
DELTA_CAPTION = "Lower is more stable; the grey line is the cutoff."
LINE_STYLES = {
    ("mml", "imputation"): LineStyle(EXTRA_COLORS[5], "-."),
    ("map", "imputation"): LineStyle(EXTRA_COLORS[0], "-"),
    ("mcmc", "optimization"): LineStyle(EXTRA_COLORS[4], "--"),
    ("mcmc", "quantile"): LineStyle(EXTRA_COLORS[1], (0, (1, 1))),
}


def _draw_cutoff(ax: Axes) -> dict[str, Line2D]:
    """Draw DELTA_CUTOFF as a horizontal line, and return its legend entry."""
    line = ax.axhline(DELTA_CUTOFF, color="0.45", linewidth=0.7, zorder=0)
    return {f"cutoff, {DELTA_CUTOFF}": line}


def _format_model_label(model: str, time: str) -> str:
    return f"{model}, time {time}" if time else model


def _draw_line(ax: Axes, rows: pd.DataFrame, column: str, line_style: LineStyle) -> Line2D:
    """Draw `column` of `rows` against theta."""
    ax.update_datalim([(-4, 0), (4, 0)], updatey=False)
    ax.xaxis.set_major_locator(MultipleLocator(2))
    return ax.plot(
        rows["theta"], rows[column], color=line_style.color, linestyle=line_style.dashes
    )[0]


def _share_y_limits(axes: list[Axes]) -> None:
    """Give `axes` common y limits that start at 0."""
    y_max = max(ax.get_ylim()[1] for ax in axes)
    for ax in axes:
        ax.set_ylim(0, 1.03 * y_max)


@apply_style()
def by_time(results: Results) -> list[Figure]:
    """Plot the median delta of each estimator and strategy, with a panel per model and time."""
    groups = list(results.fits.groupby(["model", "time"], sort=False))
    time_count = results.fits["time"].nunique()
    column_count, figures = time_count if 1 < time_count <= 4 else 3, []
    for page in style.paginate(groups, 5 * column_count):
        figure, axes = style.create_panels(len(page), column_count, 1.7 if len(page) > 2 else 2.6)
        legend = {}
        for ax, ((model, time), fits) in zip(axes, page, strict=True):
            table = results.stability.merge(fits[["model", "estimator", "time"]])
            for key, rows in table.groupby(["estimator", "strategy"], sort=False):
                legend[", ".join(key)] = _draw_line(ax, rows, "delta", LINE_STYLES[key])
            failed_estimators = ", ".join(fits["estimator"][fits["log_lik"].isna()])
            title = format_label(_format_model_label(model, time), 28)
            ax.set_title(
                f"{title}\n(no estimate by {failed_estimators})" if failed_estimators else title
            )
            cutoff_legend = _draw_cutoff(ax)
        _share_y_limits(axes)
        figures.append(
            label_figure(figure, "θ", "Median Δ", legend | cutoff_legend, max_column_count=5)
        )
    return figures


@apply_style()
def with_standard_error(results: Results) -> Figure:
    """Plot the median delta beside the expected standard error, for each model and time.

    After a two-tier analysis, it compares the first one, two and more times.
    """
    table = results.stability.query("strategy != 'quantile'")
    is_two_tier = table["model"] == "two-tier"
    if is_two_tier.any():
        baseline_rows = table[table["model"] == "2PL"]
        table = pd.concat(
            [
                baseline_rows[baseline_rows["time"] == baseline_rows["time"].head(1).max()],
                table[is_two_tier],
            ]
        )
    estimators = list(table["estimator"].unique())
    estimator = "map" if "map" in estimators else estimators[0]
    groups = table[table["estimator"] == estimator].groupby(["model", "time"], sort=False)
    models, times = (list(table[name].unique()) for name in ("model", "time"))

    figure, (delta_ax, se_ax) = style.create_panels(2, 2, 2.5)
    legend = {}
    for (model, time), rows in groups:
        line_style = LineStyle(
            TIME_COLORS[times.index(time) % len(TIME_COLORS)],
            MODEL_DASHES[models.index(model) % len(MODEL_DASHES)],
        )
        legend[_format_model_label(model, time)] = _draw_line(delta_ax, rows, "delta", line_style)
        _draw_line(se_ax, rows, "expected_se", line_style)
    legend |= _draw_cutoff(delta_ax)
    delta_ax.set(ylabel=f"Median Δ, by {estimator}", ylim=(0, None))
    _format_standard_error_axis(se_ax)
    return label_figure(figure, "θ", "", legend, max_column_count=4)


@apply_style()
def of_candidates(results: Results) -> Figure:
    """Plot the stability of each model, and of the candidates' test-level average."""
    figure, axes = style.create_panels(3, 3, 2.2)
    legend = {}
    for (model, strategy), rows in results.stability.groupby(["model", "strategy"], sort=False):
        line_style = LineStyle(
            style.build_palette(results.tables)[model], "--" if model == "TA" else "-"
        )
        legend[model] = _draw_line(axes[int(strategy == "quantile")], rows, "delta", line_style)
        if strategy != "quantile":
            _draw_line(axes[2], rows, "expected_se", line_style)
    for ax, strategy in zip(axes, ("Optimization", "Quantile"), strict=False):
        legend |= _draw_cutoff(ax)
        ax.set(title=f"{strategy} strategy", ylabel="Median Δ", xlim=axes[0].get_xlim())
    _share_y_limits(axes[:2])
    _format_standard_error_axis(axes[2])
    return label_figure(figure, "θ", "", legend, max_column_count=8)


def _format_standard_error_axis(ax: Axes) -> None:
    """Use a log scale, capped at 300 times the minimum, as the SE diverges in the tails."""
    ax.set(ylabel="Expected standard error", yscale="log")
    y_min, y_max = ax.dataLim.ymin, min(ax.dataLim.ymax, 300 * ax.dataLim.ymin)
    ax.set_ylim(y_min / 1.15, y_max * 1.15)
    is_narrow = y_max < 100 * y_min
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
