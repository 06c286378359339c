"""Plot results. A function that may need several pages returns a list of matplotlib figures."""

from ogive.analysis.figures import curves, departures, dif_curves, item_weights, precision
from ogive.metric_stability.figures import by_time, of_candidates, with_standard_error
from ogive.study.report.figures import (
    baseline,
    bias,
    bma_against_stacking,
    coverage,
    elpd_gaps,
    mean_weights,
    rmse,
    sample_size,
    scales,
)
from ogive.study.report.link_figure import links
from ogive.study.report.outcome_figures import outcome

__all__ = [
    "baseline",
    "bias",
    "bma_against_stacking",
    "by_time",
    "coverage",
    "curves",
    "departures",
    "dif_curves",
    "elpd_gaps",
    "item_weights",
    "links",
    "mean_weights",
    "of_candidates",
    "outcome",
    "precision",
    "rmse",
    "sample_size",
    "scales",
    "with_standard_error",
]
