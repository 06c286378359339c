"""Kernel-smoothed response curves (Ramsay, 1991)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ogive.arrays import compute_normal_quantiles
from ogive.fitting.group_mixture import GroupMixture
from ogive.models.items import get_entry_indices
from ogive.responses.first_factor import detect_item_directions
from ogive.responses.responses import MISSING, Responses

type Ties = Literal["average", "row-order"]

MIN_KERNEL_WEIGHT = 5  # in people at the centre of the kernel


def estimate_kernel_curves(
    responses: Responses, theta: np.ndarray, ties: Ties = "average"
) -> np.ndarray:
    """Return the Nadaraya-Watson estimate of P(y >= category), with shape (theta, entry).

    People are ranked by their proportion of the maximum score on the items that they answered,
    with reversed items recoded. Under `ties="average"` tied people share the mean kernel weight of
    their ranks. Under `"row-order"` they are ranked by row, as in KernSmoothIRT.
    """
    directions = detect_item_directions(responses.codes[responses.observed.any(axis=1)])
    correct_weights, answer_weights = _sum_kernel_weights(responses, directions, theta, ties)
    return correct_weights / np.maximum(answer_weights, 1e-305)


def estimate_grouped_kernel_curves(
    responses: Responses, mixture: GroupMixture, theta: np.ndarray, ties: Ties
) -> np.ndarray:
    """Return `estimate_kernel_curves` with each person ranked within their group of `mixture`.

    Groups may take different items, so their scores are not comparable. A curve is NaN where
    almost nobody who answered the item is near `theta`.
    """
    directions = detect_item_directions(responses.codes)
    points = tuple(tuple(range(count)) for count in responses.n_categories)
    responses, sums = replace(responses, points=points), []  # a group may not use every category
    for group, (mean, sd) in enumerate(zip(mixture.means, mixture.sds, strict=True)):
        members = responses.take(responses.group_indices == group)
        sums.append(_sum_kernel_weights(members, directions, (theta - mean) / sd, ties))
    correct_weights, answer_weights = np.sum(sums, axis=0)
    return correct_weights / np.where(answer_weights < MIN_KERNEL_WEIGHT, np.nan, answer_weights)


def _sum_kernel_weights(
    responses: Responses, directions: np.ndarray, theta: np.ndarray, ties: Ties
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of those who reach each entry, and of all who answered: (theta, entry)."""
    codes, max_codes = responses.codes[responses.observed.any(axis=1)], responses.n_categories - 1
    observed = codes != MISSING
    item_scores = np.where(directions > 0, codes, max_codes - codes)
    scores = item_scores.sum(axis=1, where=observed) / (observed @ max_codes)
    order = np.argsort(scores, kind="stable")

    person_count = len(codes)
    ranked_abilities = compute_normal_quantiles(np.arange(1, person_count + 1) / (person_count + 1))
    bandwidth = 1.06 * person_count**-0.2
    # Capping the exponent prevents 0 / 0 for an item that nobody near theta answered.
    kernel = np.exp(-np.minimum(((theta[:, None] - ranked_abilities) / bandwidth) ** 2 / 2, 700))

    tie_groups = scores[order] if ties == "average" else np.arange(person_count)
    _, starts, sizes = np.unique(tie_groups, return_index=True, return_counts=True)
    group_weights = np.add.reduceat(kernel, starts, axis=1) / sizes  # (theta, group)
    item_indices, categories = get_entry_indices(responses.n_categories)
    correct_counts, answer_counts = (
        np.add.reduceat(mask[order], starts, dtype=float)  # (group, entry)
        for mask in (codes[:, item_indices] >= categories, observed[:, item_indices])
    )
    return group_weights @ correct_counts, group_weights @ answer_counts
