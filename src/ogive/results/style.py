"""The colors, panel layout and file formats that all figures share."""

import io
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from ogive.results.fonts import DEFAULT_FAMILY, assign_fallback_fonts

# From Okabe & Ito's and Paul Tol's palettes for color-blind readers. Each link has one hue.
COLORS = {
    **{"1PL": "#56B4E9", "2PL": "#0072B2", "1CLL": "#E69F00", "2CLL": "#D55E00"},
    **{"1NLL": "#8FD5BD", "2NLL": "#009E73"},
    **{"IA": "#882255", "TA": "#000000", "MS": "#999933", "KS": "#888888", "EQ": "#CC79A7"},
    "FLEX": "#332288",
}
EXTRA_COLORS = (
    "#117733",
    "#AA4499",
    "#661100",
    "#6699CC",
    "#5566CC",
    "#CC6677",
    "#44AA99",
    "#DDCC77",
)
# Seaborn's "colorblind" palette, for the levels of any factor.
LEVEL_COLORS = (
    *("#0173B2", "#DE8F05", "#029E73", "#D55E00", "#CC78BC"),
    *("#CA9161", "#FBAFE4", "#949494", "#ECE133", "#56B4E9"),
)
MARKERS = {"IA": "o", "TA": "s", "MS": "^", "KS": "D", "EQ": "v", "FLEX": "p"}
NAME_COLUMNS = {"weights": "model", "models": "model", "rmse": "method", "outcomes": "method"}
QUANTILE_LABEL = "Quantile of ability"
PAGE_WIDTH = 7.5  # a journal's full text width, in inches
DPI = 200


def build_palette(tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Return COLORS, extended with a color for every user-defined model and method."""
    names = [
        name
        for table_name, column in NAME_COLUMNS.items()
        if table_name in tables
        for name in tables[table_name][column]
    ]
    custom_names = [name for name in dict.fromkeys(names) if name not in COLORS]
    return COLORS | dict(zip(custom_names, itertools.cycle(EXTRA_COLORS), strict=False))


def format_label(text: object, width: int = 40) -> str:
    """Shorten `text` in the middle to `width` characters, and escape matplotlib's mathtext."""
    label = " ".join(str(text).split())
    if len(label) > width:
        label = f"{label[: width // 2]}…{label[1 - width // 2 :]}"
    return label.replace("$", r"\$")


@cache
def _build_rc_params() -> dict[Any, Any]:
    return {
        # Seaborn's "ticks" style for papers.
        **dict.fromkeys(["figure.facecolor", "axes.facecolor", "patch.edgecolor"], "white"),
        **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "text.color"], ".15"),
        **dict.fromkeys(["xtick.color", "ytick.color"], ".15"),
        **dict.fromkeys(["axes.spines.left", "axes.spines.bottom", "axes.axisbelow"], True),
        **dict.fromkeys(["xtick.bottom", "ytick.left"], True),
        **dict.fromkeys(["xtick.top", "ytick.right", "axes.grid"], False),
        **dict.fromkeys(["xtick.direction", "ytick.direction"], "out"),
        **dict.fromkeys(["xtick.minor.size", "ytick.minor.size"], 3.2),
        **dict.fromkeys(["xtick.minor.width", "ytick.minor.width", "patch.linewidth"], 0.8),
        **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 7.68),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7.04),
        "legend.title_fontsize": 7.68,
        "grid.color": ".8",
        "lines.solid_capstyle": "round",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "axes.titley": 1.0,  # otherwise every draw searches for each title's position
        "xtick.major.size": 2.5,
        "ytick.major.size": 2.5,
        "xtick.major.width": 0.6,
        "ytick.major.width": 0.6,
        "lines.linewidth": 1.1,
        "lines.markersize": 2.6,
        "lines.markeredgewidth": 0,
        "font.family": DEFAULT_FAMILY,
        "figure.labelsize": 8,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "legend.frameon": False,
        "patch.force_edgecolor": False,
        "pdf.fonttype": 42,
        "text.usetex": False,
    }


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply the figures' rcParams in a `with` block or decorated function, then restore them."""
    with mpl.rc_context(_build_rc_params()), warnings.catch_warnings():
        # `assign_fallback_fonts` replaces these per-glyph warnings with one per font.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_png(self, dpi=110)


def create_panels(
    panel_count: int, max_column_count: int, panel_height: float, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a grid of panels, each `panel_height` inches high.

    A figure of one or two columns is narrower than PAGE_WIDTH.
    """
    column_count = min(max_column_count, panel_count)
    row_count = math.ceil(panel_count / column_count)
    size = min(PAGE_WIDTH, 2.6 + 2.2 * column_count), 0.75 + panel_height * row_count
    figure = NotebookFigure(size, layout=ConstrainedLayoutEngine(wspace=0.04))
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused_ax in axes[panel_count:]:
        unused_ax.remove()
    for bottom_ax in axes[panel_count - column_count : panel_count]:
        bottom_ax.xaxis.set_tick_params(labelbottom=True)
    return figure, axes[:panel_count]


def label_figure(
    figure: Figure, x_label: str, y_label: str, legend: Mapping[str, Any], max_column_count: int = 6
) -> Figure:
    """Label the axes of the whole figure, and add `legend` (handles by label) above it."""
    figure.supxlabel(x_label)
    if y_label:
        figure.supylabel(y_label)
    if labels := [format_label(label, 60) for label in legend]:
        entry_width = 0.5 + 0.055 * max(map(len, labels))  # in inches
        max_column_count = max(min(max_column_count, int(figure.get_figwidth() / entry_width)), 1)
        row_count = math.ceil(len(labels) / max_column_count)
        column_count = math.ceil(len(labels) / row_count)  # balances the rows' lengths
        handles = list(legend.values())
        figure.legend(handles, labels, loc="outside upper center", ncols=column_count)
    assign_fallback_fonts(figure)
    return figure


def draw_stacked_bars(ax: Axes, shares: pd.DataFrame, palette: Mapping[str, str]) -> dict[str, Any]:
    """Draw a bar for every row of `shares` (row, model), and return the handles by model."""
    right_edges, handles = shares.fillna(0).cumsum(axis=1), {}
    y = np.arange(len(shares))[:, None] + [-0.4, -0.4, 0.4, 0.4]
    for model in shares:  # `barh` would create an artist for every bar, at a millisecond each
        right = right_edges[model]
        left = right - shares[model].fillna(0)
        corners = np.dstack([np.column_stack([left, right, right, left]), y])
        bars = PolyCollection(list(corners), facecolor=palette[model], linewidth=0)
        handles[model] = ax.add_collection(bars, autolim=False)
    label_rows(ax, list(shares.index))
    return handles


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Format `ax` for horizontal bars of proportions, with `labels` from top to bottom."""
    ax.set_yticks(range(len(labels)), [format_label(label, 54) for label in labels])
    ax.set(xlim=(0, 1), ylim=(len(labels) - 0.4, -0.6))
    ax.set_xticks([0, 0.5, 1], ["0", ".5", "1"])


def format_quantile_axis(ax: Axes) -> None:
    ax.set_xticks([0.1, 0.5, 0.9], [".1", ".5", ".9"])


def paginate[T](values: Iterable[T], page_size: int) -> list[list[T]]:
    """Split `values` into lists of `page_size`. The last list may be shorter."""
    return [list(page) for page in itertools.batched(values, page_size, strict=False)]


@apply_style()
def render_png(figure: Figure, dpi: int = DPI) -> bytes:
    figure.set_dpi(dpi)
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()
    # Keep the computed layout. With the engine "none", savefig would still draw twice.
    figure.set_layout_engine(None)
    # An indexed palette reduces the file size of line art to a third.
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize().save(file, "png", dpi=(dpi, dpi))
    return file.getvalue()


@apply_style()
def render_pdf(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()
