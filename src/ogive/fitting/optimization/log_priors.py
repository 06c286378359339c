"""The fixed priors of stan/items.stan, less constants and with no Jacobian.

Each is normal in the item parameters, or normal in the optimizer's coordinates.
"""

from dataclasses import dataclass

import numpy as np

from ogive.fitting.layout import Layout
from ogive.fitting.likelihood import Quadratic
from ogive.fitting.optimization.parameterization import Parameterization

PAPER_SLOPE_SD = 0.5  # of log(a)


@dataclass(frozen=True, eq=False)
class NormalPrior:
    """The log density -(x - mean)' precision (x - mean) / 2 + offset."""

    mean: np.ndarray
    precision: np.ndarray
    offset: float = 0.0

    def expand(self, x: np.ndarray) -> Quadratic:
        gradient = self.precision @ (self.mean - x)
        return Quadratic(gradient, self.precision, self.offset + gradient @ (x - self.mean) / 2)


def build_intercept_prior(parameterization: Parameterization) -> NormalPrior:
    """Return the prior of the intercepts, over the item parameters and the groups' values."""
    layout = parameterization.layout
    size = int(layout.coordinate_mask.sum()) + 2 * (parameterization.group_count - 1)
    precision, count = np.zeros((size, size)), layout.n_thresholds
    if parameterization.priors == "weak":  # of each item's mean intercept
        item = np.nonzero(layout.threshold_mask)[1]
        shares = 1 / (layout.patterns.n_categories[item] - 1)
        by_item = _build_exchangeable_precision(layout.n_items, within_sd=3, mean_sd=5)
        precision[:count, :count] = by_item[np.ix_(item, item)] * np.outer(shares, shares)
    else:
        precision[:count, :count] = _build_paper_intercept_precision(layout)
    return NormalPrior(np.zeros(size), precision)


def build_coordinate_prior(parameterization: Parameterization) -> NormalPrior:
    """Return the prior of the slopes, the gaps and the extras, over a point."""
    layout, indices, size = parameterization.layout, parameterization.indices, parameterization.size
    mean, precision, offset = np.zeros(size), np.zeros((size, size)), 0.0

    def set_block(rows: np.ndarray, centre: float, within_sd: float, mean_sd: float) -> None:
        if len(rows):
            mean[rows] = centre
            precision[np.ix_(rows, rows)] = _build_exchangeable_precision(
                len(rows), within_sd, mean_sd
            )

    slopes = np.unique(indices[layout.slope_row])
    if parameterization.priors == "weak":
        set_block(slopes, 1, 0.5, 1)
        gap_sd = 1 if layout.model.family.ordered else 2
        set_block(indices[1 : layout.slope_row][layout.threshold_mask[1:]], 0, gap_sd, gap_sd)
    else:  # a lognormal's log density is that of a normal in log(a), with a lower mean
        set_block(slopes, -(PAPER_SLOPE_SD**2), PAPER_SLOPE_SD, PAPER_SLOPE_SD / len(slopes) ** 0.5)
        offset = len(slopes) * PAPER_SLOPE_SD**2 / 2
    for parameter, row in zip(layout.model.extra, indices[layout.slope_row + 1 :], strict=True):
        # Maximising over the test's shared normal leaves the items' scores exchangeable.
        scores = np.unique(row[row < size])
        mean_sd = np.sqrt(parameter.test_sd**2 + parameter.item_sd**2 / max(len(scores), 1))
        set_block(scores, parameter.mean, parameter.item_sd, mean_sd)
    return NormalPrior(mean, precision, offset)


def _build_exchangeable_precision(count: int, within_sd: float, mean_sd: float) -> np.ndarray:
    """Values lie about their own mean with `within_sd`, and that mean has `mean_sd`."""
    return (np.eye(count) - 1 / count) / within_sd**2 + 1 / (count * mean_sd) ** 2


def _build_paper_intercept_precision(layout: Layout) -> np.ndarray:
    """Each reported intercept is standard normal. The partial credit family's are cumulative."""
    if layout.model.family.ordered:
        return np.eye(layout.n_thresholds)
    threshold, item = np.nonzero(layout.threshold_mask)
    cumulative = 1.0 * ((item[:, None] == item) & (threshold[:, None] >= threshold))
    return cumulative.T @ cumulative
