"""Metric stability (Feuerstahler, 2023): how far plausible trajectories lie from the estimated one.

A trajectory is the vector of the probabilities of all categories above the lowest, as a function
of ability. `entry_weights` is 1 / (k - 1) for each entry of an item with k categories.
"""

import numpy as np
lazy from scipy.optimize.elementwise import find_minimum

from ogive.arrays import iter_chunks
from ogive.fitting.group_mixture import GroupMixture
from ogive.models.items import Items

DELTA_CUTOFF = 0.02
THETA_GRID = np.linspace(-4, 4, 33)
ABILITY_QUANTILES = np.linspace(0.05, 0.95, 19)
ETA_LIMIT = 12.0
NODE_SPACING = 0.7  # in logits of the steepest item; a trajectory is nearly linear within it
TOLERANCE = 2e-5  # in delta
# Up to this slope, single precision resolves a logit near ETA_LIMIT to within TOLERANCE.
MAX_FLOAT32_STEEPNESS = 20
MAX_ROUNDING_ERROR = 1e-6  # of a distance in single precision


def build_theta_grid(mixture: GroupMixture | None) -> np.ndarray:
    """Return THETA_GRID, extended with the same step to 3 SDs on either side of every group."""
    if mixture is None:
        return THETA_GRID
    lower, upper = np.clip(mixture.compute_range(3), 1 - ETA_LIMIT, ETA_LIMIT - 1)
    lower, upper = min(np.floor(lower), THETA_GRID[0]), max(np.ceil(upper), THETA_GRID[-1])
    step = THETA_GRID[1] - THETA_GRID[0]
    return np.arange(lower, upper + step / 2, step)


def compute_deltas(
    items: Items, eta: np.ndarray, target: np.ndarray, entry_weights: np.ndarray
) -> np.ndarray:
    """Return delta and delta_rms, as (2, draw, point).

    They are the distances from `target` (point, entry) to each draw's trajectory at `eta` (draw,
    point).
    """
    weight_matrix = np.column_stack([entry_weights, np.ones(len(entry_weights))]) / len(
        entry_weights
    )
    squared_distances = [
        (items[draws].compute_category_probabilities(eta[draws]) - target) ** 2 @ weight_matrix
        for draws in iter_chunks(len(items), target.size)
    ]
    return np.sqrt(np.moveaxis(np.concatenate(squared_distances), -1, 0))


def find_nearest_abilities(
    items: Items, target: np.ndarray, entry_weights: np.ndarray
) -> np.ndarray:
    """Return the ability that minimises delta for each draw and `target` point: (draw, point).

    A grid search brackets every local minimum, and those that could be global are refined.
    """
    steepness_order = np.argsort(items.compute_steepness())
    eta = np.empty((len(items), len(target)))
    for chunk in iter_chunks(len(items), 1 + target.size // 4):
        draws = steepness_order[chunk]
        eta[draws] = _minimize_distances(items[draws], target, entry_weights / len(entry_weights))
    return eta


def _build_search_nodes(items: Items) -> np.ndarray:
    """Return abilities between which every trajectory is nearly linear, as (draw, node).

    Steep items would need too many uniform nodes, so they get nodes near their thresholds instead.
    """
    uniform_node_count = int(2 * ETA_LIMIT * max(items.compute_steepness().max(), 1) / NODE_SPACING)
    logits = np.arange(-9, 9, NODE_SPACING / 2)
    if uniform_node_count > len(logits) * items.threshold_mask.sum() + 100:
        threshold_nodes = items.flatten_entries(
            (logits[:, None, None] - items.d[:, None]) / items.a[:, None, None]
        )
        coarse_nodes = np.tile(np.linspace(-ETA_LIMIT, ETA_LIMIT, 100), (len(items), 1))
        inner_nodes = np.sort(
            np.hstack([coarse_nodes, threshold_nodes.reshape(len(items), -1)]), axis=1
        )
    else:
        inner_nodes = np.linspace(-ETA_LIMIT, ETA_LIMIT, uniform_node_count)[None]
    # Nodes just inside the ends bracket a minimum within the first or last step.
    inner_nodes = inner_nodes.clip(TOLERANCE - ETA_LIMIT, ETA_LIMIT - TOLERANCE)
    return np.pad(inner_nodes, ((0, 0), (1, 1)), constant_values=(-ETA_LIMIT, ETA_LIMIT))


def _minimize_distances(items: Items, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Run `find_nearest_abilities` on one chunk of draws, with normalised `weights`."""
    nodes, steepness = _build_search_nodes(items), max(items.compute_steepness().max(), 1)
    if steepness <= MAX_FLOAT32_STEEPNESS:
        items, nodes = items.as_float32(), nodes.astype(np.float32)
    nodes = np.broadcast_to(nodes, (len(items), nodes.shape[1]))
    eta, min_distances = np.empty((2, len(items), len(target)))
    bracket_chunks = []
    for draws in iter_chunks(len(items), nodes.shape[1] * max(target.shape)):
        trajectories = items[draws].compute_category_probabilities(nodes[draws])
        nearest_indices, min_distances[draws], brackets = _scan_nodes(
            trajectories.astype(float), target, weights
        )
        eta[draws] = np.take_along_axis(nodes[draws], nearest_indices, axis=1)
        brackets[:, 0] += draws.start
        bracket_chunks.append(brackets)

    target, weights = target.astype(nodes.dtype), weights.astype(nodes.dtype)

    def compute_squared_distances(
        theta: np.ndarray, draw: np.ndarray, point: np.ndarray
    ) -> np.ndarray:
        result = np.empty_like(theta)
        # The factor 4 allows for the link function's temporary arrays.
        for chunk in iter_chunks(len(theta), 4 * len(weights)):
            p = items[draw[chunk]].compute_category_probabilities(theta[chunk, None])[:, 0]
            result[chunk] = (p - target.take(point[chunk], axis=0)) ** 2 @ weights
        return result

    draw, point, left, middle, right = np.concatenate(bracket_chunks).T
    bracket = nodes[draw, left], nodes[draw, middle], nodes[draw, right]
    tolerances = {"xatol": 2 * TOLERANCE / steepness, "xrtol": 0, "frtol": TOLERANCE}
    with np.errstate(invalid="ignore"):  # parabolic interpolation of three equal values
        refined = find_minimum(
            compute_squared_distances, bracket, args=(draw, point), tolerances=tolerances
        )
    # Assign in descending order of distance, so that the smallest minimum is written last.
    order = np.argsort(-refined.f_x)
    order = order[(refined.f_x < min_distances[draw, point] ** 2)[order]]
    eta[draw[order], point[order]] = refined.x[order]
    return eta


def _scan_nodes(
    trajectories: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Search the nodes of `trajectories` (draw, node, entry) for each point of `target`.

    Returns:
        The nearest node's index and its distance, each as (draw, point); and a row for each local
        minimum that could be global, with columns (draw, point, left, middle, right node).
    """
    squared = (-2 * target * weights) @ trajectories.swapaxes(1, 2)
    squared += (trajectories**2 @ weights)[:, None]
    squared += (target**2 @ weights)[:, None]
    nearest_indices = squared.argmin(axis=2)

    def get_distances(draw: np.ndarray, point: np.ndarray, node: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(squared[draw, point, node]))

    draw, point = np.indices(nearest_indices.shape)
    min_distances = get_distances(draw, point, nearest_indices)
    is_decreasing = squared[..., 1:] < squared[..., :-1]
    is_local_minimum = is_decreasing[..., :-1] & ~is_decreasing[..., 1:]
    draw, point, left = np.unravel_index(np.flatnonzero(is_local_minimum), is_local_minimum.shape)
    middle, right = left + 1, left + 2
    distances = get_distances(draw, point, middle)
    # Between nodes, the distance can fall by no more than the trajectory moves.
    step_lengths = np.sqrt(np.diff(trajectories, axis=1) ** 2 @ weights)
    max_decrease = np.maximum(step_lengths[draw, left], step_lengths[draw, middle])
    # Where every curve is flat, rounding errors create spurious local minima.
    is_candidate = (distances - max_decrease < min_distances[draw, point]) & (
        max_decrease > TOLERANCE
    )
    # Widen the bracket where a neighbour equals the middle node to within rounding error.
    left = left - (get_distances(draw, point, left) - distances < MAX_ROUNDING_ERROR)
    right = right + (get_distances(draw, point, right) - distances < MAX_ROUNDING_ERROR)
    brackets = draw, point, left.clip(0), middle, right.clip(max=squared.shape[2] - 1)
    return nearest_indices, min_distances, np.column_stack(brackets)[is_candidate]


def find_true_ranges(theta: np.ndarray, mask: np.ndarray) -> list[tuple[float, float]]:
    """Return the first and last `theta` of each run of True values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(float(theta[start]), float(theta[stop - 1])) for start, stop in edges.reshape(-1, 2)]
