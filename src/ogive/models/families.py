"""Families: the rules that combine an item's thresholds into category probabilities.

Every rule takes a link; `eta` as (..., threshold, item); one array for each extra parameter; and
`threshold_mask` as (threshold, item), which is False where an item has no such threshold. The two
families are identical for a binary item.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.models.links import Link

ABSENT_LOG_PROBABILITY = -1e4  # the log probability of a category that an item lacks

type ProbabilityRule = Callable[[Link, np.ndarray, list[np.ndarray], np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Family:
    """A response family for items with ordered categories."""

    name: str
    ordered: bool  # whether an item's intercepts must decrease
    compute_log_probabilities: ProbabilityRule  # log P(y = c), as (..., category, item)
    compute_curves: ProbabilityRule  # P(y >= c), as (..., threshold, item)


def _compute_graded_log_probabilities(
    link: Link, eta: np.ndarray, extra: list[np.ndarray], threshold_mask: np.ndarray
) -> np.ndarray:
    log_below, log_at_least = link.compute_log_probabilities(eta, *extra)
    if not threshold_mask.all():
        log_below = np.where(threshold_mask, log_below, 0)
        log_at_least = np.where(threshold_mask, log_at_least, ABSENT_LOG_PROBABILITY)
    if len(threshold_mask) > 1:
        # P(c) = P(y >= c) P(y < c + 1) (1 - the odds ratio), which is accurate in both tails.
        log_odds_ratio = np.diff(log_at_least - log_below, axis=-2)
        log_gap = np.log(-np.expm1(np.minimum(log_odds_ratio, -1e-15)))
        log_at_least[..., :-1, :] += log_below[..., 1:, :] + log_gap
    return np.concatenate([log_below[..., :1, :], log_at_least], axis=-2)


def _compute_graded_curves(
    link: Link, eta: np.ndarray, extra: list[np.ndarray], threshold_mask: np.ndarray
) -> np.ndarray:
    curves = link.compute_probability(eta, *extra)
    return curves if threshold_mask.all() else curves * threshold_mask


def _compute_partial_credit_log_probabilities(
    _link: Link, eta: np.ndarray, _extra: list[np.ndarray], threshold_mask: np.ndarray
) -> np.ndarray:
    logits = np.where(threshold_mask, eta.cumsum(axis=-2), ABSENT_LOG_PROBABILITY)
    logits = np.concatenate([0 * logits[..., :1, :], logits], axis=-2)
    logits -= logits.max(axis=-2, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-2, keepdims=True))


def _compute_partial_credit_curves(
    link: Link, eta: np.ndarray, extra: list[np.ndarray], threshold_mask: np.ndarray
) -> np.ndarray:
    log_p = _compute_partial_credit_log_probabilities(link, eta, extra, threshold_mask)
    descending_p = np.exp(log_p)[..., :0:-1, :]  # from the highest category down to category 1
    return descending_p.cumsum(axis=-2)[..., ::-1, :]


# P(y >= c) = link(eta_c)
GRADED = Family("graded", True, _compute_graded_log_probabilities, _compute_graded_curves)
# log(P(c) / P(c - 1)) = eta_c
PARTIAL_CREDIT = Family(
    "partial credit",
    False,
    _compute_partial_credit_log_probabilities,
    _compute_partial_credit_curves,
)
