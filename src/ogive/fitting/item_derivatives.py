"""Derivatives of log P(category | theta) with respect to each item's own parameters.

An item's parameters are its intercepts, its slope and its extras, in that order. Only the link is
differentiated numerically, so a user's link needs no derivatives.
"""

from abc import ABC, abstractmethod

import numpy as np

from ogive.fitting.finite_differences import STEP, build_stencil
from ogive.models.items import Items
from ogive.models.links import LOGIT
from ogive.models.model import Model

MIN_LOG_PROBABILITY = -230.0  # 1 / P^2 stays finite
MAX_SCORE = 1e15  # keeps a product of two scores negligible at the floor of a node's posterior mass


class ItemDerivatives(ABC):
    """The derivatives for one draw of `items`, at each of `nodes`."""

    scores: np.ndarray  # (item, parameter, category, node): first derivatives of log P

    def __init__(self, items: Items, nodes: np.ndarray) -> None:
        # (node, category, item). The floor keeps sums over items accurate.
        self.log_p = np.maximum(items.compute_log_probabilities(nodes)[0], -1e4)
        self._p = np.exp(np.maximum(self.log_p.T, MIN_LOG_PROBABILITY, order="C"))
        # (intercept or slope, threshold, node): the derivatives of eta
        threshold_count = len(items.threshold_mask)
        self._design = np.empty((threshold_count + 1, threshold_count, len(nodes)))
        self._design[:-1], self._design[-1] = np.eye(threshold_count)[:, :, None], nodes

    @abstractmethod
    def compute_curvature(self, counts: np.ndarray) -> np.ndarray:
        """Return -sum(counts * P'' / P), as (item, parameter, parameter).

        `counts` is (item, category, node).
        """

    def compute_information(self, counts: np.ndarray) -> np.ndarray:
        """Return the negative Hessian of sum(counts * log P), in the same shape."""
        return self._sum_score_products(counts) + self.compute_curvature(counts)

    def _sum_score_products(self, weights: np.ndarray) -> np.ndarray:
        scores = self.scores.reshape(*self.scores.shape[:2], -1)
        return (scores * weights.reshape(len(scores), 1, -1)) @ scores.mT


class PartialCreditDerivatives(ItemDerivatives):
    """An exponential family: a score is a sufficient statistic minus its expectation."""

    def __init__(self, items: Items, nodes: np.ndarray) -> None:
        super().__init__(items, nodes)
        statistics = np.zeros((len(self._design), *self._p.shape[1:]))
        statistics[:, 1:] = self._design.cumsum(axis=1)
        self.scores = statistics - np.einsum("jcq,icq->ijq", statistics, self._p)[:, :, None]

    def compute_curvature(self, counts: np.ndarray) -> np.ndarray:
        return self.compute_information(counts) - self._sum_score_products(counts)

    def compute_information(self, counts: np.ndarray) -> np.ndarray:
        return self._sum_score_products(counts.sum(axis=1, keepdims=True) * self._p)


class GradedDerivatives(ItemDerivatives):
    """P(c) = F(c) - F(c + 1), where F(c) = P(y >= c) is the link."""

    def __init__(self, items: Items, nodes: np.ndarray) -> None:
        super().__init__(items, nodes)
        first, self._second = _differentiate_link(items, nodes)
        item_count, category_count, node_count = self._p.shape
        linear_count = len(self._design)
        # The derivatives of F, with zeros for the constants F(0) = 1 and F(category_count) = 0.
        padded = np.zeros(
            (item_count, linear_count + len(first) - 1, category_count + 1, node_count)
        )
        padded[:, :linear_count, 1:-1] = first[0, :, None] * self._design
        padded[:, linear_count:, 1:-1] = first[1:].swapaxes(0, 1)
        scores = (padded[:, :, :-1] - padded[:, :, 1:]) / self._p[:, None]
        self.scores = scores.clip(-MAX_SCORE, MAX_SCORE, out=scores)

    def compute_curvature(self, counts: np.ndarray) -> np.ndarray:
        item_count, parameter_count = self.scores.shape[:2]
        curvature = np.zeros((item_count, parameter_count, parameter_count))
        ratios = counts / self._p
        second = self._second * (ratios[:, 1:] - ratios[:, :-1])
        second = second.reshape(*second.shape[:3], -1)  # merge thresholds and nodes
        design = self._design.reshape(len(self._design), -1)
        linear, extra = slice(len(design)), slice(len(design), None)
        curvature[:, linear, linear] -= (second[0, 0, :, None] * design) @ design.T
        if len(second) > 1:
            cross = (second[0, 1:] @ design.T).swapaxes(0, 1)
            curvature[:, extra, linear] -= cross
            curvature[:, linear, extra] -= cross.mT
            curvature[:, extra, extra] -= second[1:, 1:].sum(axis=3).T
        return curvature


def is_exponential_family(model: Model, n_categories: np.ndarray) -> bool:
    """Return True for partial credit items, which binary logistic items also are."""
    return not model.family.ordered or (model.link == LOGIT and n_categories.max() == 2)


def differentiate_items(items: Items, nodes: np.ndarray) -> ItemDerivatives:
    """Return the derivatives under the family of `items.model`."""
    if is_exponential_family(items.model, items.n_categories):
        return PartialCreditDerivatives(items, nodes)
    return GradedDerivatives(items, nodes)


def _differentiate_link(items: Items, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the derivatives of P(y >= c) with respect to the variables (eta, *extras).

    Their shapes are (variable, item, threshold, node) and (variable, variable, item, ...).
    """
    stencil = build_stencil(1 + len(items.model.extra))
    offsets = stencil.offsets.T[:, :, None, None, None]
    eta = items.a[0, :, None, None] * nodes + items.d[0].T[:, :, None]
    extra = items.extra[0, :, :, None, None]
    # A link may be undefined beyond an extra's bounds, so the stencil is shifted to lie within.
    steps, centres = np.full((len(offsets), len(eta), 1, 1), STEP), extra.copy()
    for index, parameter in enumerate(items.model.extra):
        if parameter.transform == "exp":
            steps[1 + index] *= np.where(extra[index] > 0, extra[index], 1)
        else:
            lower, upper = parameter.bounds
            centres[index] = extra[index].clip(lower + STEP, upper - STEP)
    variables = [
        centre + step * offset
        for centre, step, offset in zip([eta, *centres], steps, offsets, strict=True)
    ]
    log_p0, log_p1 = items.model.link.compute_log_probabilities(*variables)
    # The smaller of the two probabilities has the more significant digits.
    is_lower_tail = log_p1[0] < log_p0[0]
    log_tail = np.maximum(np.where(is_lower_tail, log_p1, log_p0), MIN_LOG_PROBABILITY)
    sign = np.where(is_lower_tail, 1.0, -1.0) * items.threshold_mask.T[:, :, None]
    first, second = stencil.differentiate(sign * np.exp(log_tail))
    first /= steps
    second /= steps[:, None] * steps
    if len(extra):
        first += (second[:, 1:] * (extra - centres)).sum(axis=1)
    return first, second
