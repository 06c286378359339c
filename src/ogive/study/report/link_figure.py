"""The figure that illustrates the link functions and model averaging."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ogive.models.catalogue import MODELS
from ogive.results.style import COLORS, EXTRA_COLORS, apply_style, create_panels
from ogive.simulation.generators import compute_stukel_probability

ETA = np.linspace(-4, 4, 161)  # the linear predictor, a (theta - b)


@apply_style()
def links() -> Figure:
    """Plot the three links, the generalised logistic shapes, and an average of two curves."""
    figure, axes = create_panels(3, 3, 2.0, sharey=True)
    _draw_links(axes[0])
    _draw_stukel_shapes(axes[1])
    _draw_average(axes[2])
    for ax in axes:
        ax.set_xlabel("a (θ − b)")
        ax.legend(loc="upper left", handlelength=1.6, borderaxespad=0.1)
    axes[0].set_ylabel("P(y = 1)")
    return figure


def _draw_curve(ax: Axes, model: str, label: str) -> np.ndarray:
    """Draw the link of `model` at ETA, and return its probabilities."""
    probabilities = MODELS[model].link.compute_probability(ETA)
    ax.plot(ETA, probabilities, color=COLORS[model], label=label)
    return probabilities


def _draw_links(ax: Axes) -> None:
    ax.set_title("The three links")
    for model in ("2CLL", "2PL", "2NLL"):
        _draw_curve(ax, model, MODELS[model].link.name)


def _draw_stukel_shapes(ax: Axes) -> None:
    ax.set_title("Generalised logistic shapes")
    _draw_curve(ax, "2PL", "both 0")
    tails = ("la", EXTRA_COLORS[0], ETA[ETA <= 0]), ("ua", EXTRA_COLORS[5], ETA[ETA >= 0])
    for parameter, color, eta in tails:
        for alpha, line_style in ((0.5, "--"), (-0.5, ":")):
            label = f"{parameter} = {alpha}".replace("-", "−")
            probabilities = compute_stukel_probability(eta, alpha, alpha)
            ax.plot(eta, probabilities, line_style, color=color, label=label)


def _draw_average(ax: Axes) -> None:
    ax.set_title("Averaging two curves")
    curves = _draw_curve(ax, "2CLL", "CLL"), _draw_curve(ax, "2NLL", "NLL")
    ax.plot(ETA, np.mean(curves, axis=0), "--", color=COLORS["TA"], label="their mean")
