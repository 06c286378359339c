"""Leave-one-response-out cross-validation, by importance sampling with ability integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
lazy from arviz_stats.base import array_stats

from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, iter_posteriors
from ogive.models.items import Items
from ogive.responses.responses import MISSING

# If no draw has this fraction of a response's importance weight, smoothing has no effect, and
# Pareto k, which is scale-invariant, would describe a negligible tail.
MIN_INFLUENTIAL_WEIGHT = 0.01
RESPONSES_PER_LEFT_OUT = 5000  # a refit leaves out at most one response in this many


@dataclass(frozen=True, eq=False)
class Loo:
    """The expected log predictive density of left-out responses: total, SE and pointwise."""

    elpd_loo: float
    se: float
    pointwise: np.ndarray = field(repr=False)  # (person, item); NaN for a missing cell

    @classmethod
    def from_pointwise(cls, pointwise: np.ndarray) -> Loo:
        values = pointwise[~np.isnan(pointwise)]
        return cls(float(values.sum()), float(np.sqrt(len(values)) * values.std(ddof=1)), pointwise)


def _iter_importance_ratios(items: Items, patterns: Patterns, grid: Grid) -> Iterator[np.ndarray]:
    """Yield 1 / p(response | the person's other responses, draw) for every chunk of draws.

    That equals the mean of 1 / p(response | ability) under the posterior given all the person's
    responses. The shape is (draw, category x item, pattern); only observed categories are valid.
    """
    for log_p, posterior in iter_posteriors(items, patterns, grid):
        yield np.exp(-log_p).reshape(*log_p.shape[:2], -1).swapaxes(1, 2) @ posterior


def compute_response_ratios(
    items: Items, patterns: Patterns, grid: Grid, pattern: np.ndarray, item: np.ndarray
) -> np.ndarray:
    """Return the importance ratios at the indices `pattern` and `item`, as (response, draw)."""
    unique_patterns, row = np.unique(pattern, return_inverse=True)
    column = patterns.codes[pattern, item].astype(int) * patterns.codes.shape[1] + item
    chunks = _iter_importance_ratios(items, patterns.take(unique_patterns), grid)
    return np.concatenate([chunk[:, column, row] for chunk in chunks], dtype=float).T


def compute_pointwise_elpd(
    items: Items, patterns: Patterns, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Return elpd and Pareto k, both as (pattern, item). k is 0 where no draw is influential."""
    batches = [_reduce_ratios(items, patterns.take(rows), grid) for rows in patterns.iter_batches()]
    ratio_sum, ratio_max = np.concatenate(batches, axis=1)
    elpd, pareto_k = -np.log(ratio_sum / len(items)), np.zeros(ratio_sum.shape)
    pattern, item = np.nonzero(ratio_max > MIN_INFLUENTIAL_WEIGHT * ratio_sum)
    if len(pattern):
        ratios = compute_response_ratios(items, patterns, grid, pattern, item)
        elpd[pattern, item], pareto_k[pattern, item] = _compute_smoothed_elpd(ratios)
    return elpd, pareto_k


def _reduce_ratios(items: Items, patterns: Patterns, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum and the maximum of the importance ratios over draws, as (pattern, item)."""
    shape = patterns.indicators[0].size, len(patterns.counts)
    ratio_sum, ratio_max = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for chunk in _iter_importance_ratios(items, patterns, grid):
        for ratios in chunk:
            ratio_sum += ratios
            np.maximum(ratio_max, ratios, out=ratio_max)
    return _select_observed(ratio_sum, patterns), _select_observed(ratio_max, patterns)


def _select_observed(values: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Select the observed categories of (category x item, pattern), as (pattern, item)."""
    by_category = values.T.reshape(patterns.indicators.shape)
    observed = np.take_along_axis(by_category, patterns.codes[:, None].clip(0), axis=1)[:, 0]
    return np.where(patterns.codes == MISSING, np.nan, observed.astype(float))


def _compute_smoothed_elpd(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Pareto-smoothed elpd and k as (response,), from `ratios` as (response, draw)."""
    log_weights, pareto_k = array_stats.psislw(-np.log(ratios))  # psislw takes the log-likelihood
    return np.log((np.exp(log_weights) / ratios).sum(axis=1)), pareto_k


def split_into_folds(cells: np.ndarray, response_count: int) -> list[np.ndarray]:
    """Split `cells`, whose rows are (pattern, item), into folds that one refit can leave out.

    No two cells in a fold share a pattern or an item. They then interact only through the ability
    scale and the hyperparameters, on which so small a fraction of the data has a negligible effect.
    """
    max_fold_size = max(response_count // RESPONSES_PER_LEFT_OUT, 1)
    folds: list[list[np.ndarray]] = []
    for cell in cells:
        for fold in folds:
            if len(fold) < max_fold_size and (cell != fold).all():
                fold.append(cell)
                break
        else:
            folds.append([cell])
    return [np.array(fold) for fold in folds]


def compute_elpd_gaps(elpd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best model's elpd minus each model's, and its SE, from (person, item, model)."""
    rows = elpd[~np.isnan(elpd[..., 0])]
    gaps = rows[:, [rows.sum(axis=0).argmax()]] - rows
    return gaps.sum(axis=0), np.sqrt(len(rows)) * gaps.std(axis=0, ddof=1)
