"""Model weights from pointwise elpd (Yao, Vehtari, Simpson & Gelman, 2018)."""

import numpy as np
lazy from scipy.optimize import nnls

from ogive.arrays import iter_chunks

type Weights = dict[tuple[str, str], np.ndarray]  # (item, model) arrays, by (level, kind)

WEIGHT_LABELS = {"bma+": "BMA+", "stacking": "stacking"}
WEIGHT_KINDS = tuple(WEIGHT_LABELS)
BOOTSTRAP_DRAWS = 2000
STACKING_TOLERANCE = 1e-7  # in units of the log score
MAX_STACKING_ITERATIONS = 200


def format_series_name(method: str, weights: str) -> str:
    return f"{method} ({WEIGHT_LABELS.get(weights, weights)})" if weights else method


def compute_weights(elpd: np.ndarray, rng: np.random.Generator) -> Weights:
    """Compute BMA+ and stacking weights at the item and test levels.

    `elpd` has shape (person, item, model), with NaN for missing responses. Test-level weights are
    repeated for every item, so that both levels have shape (item, model).
    """
    # Sorting makes the bootstrap independent of the order of people.
    elpd_by_item = [rows[~np.isnan(rows[:, 0])] for rows in elpd.swapaxes(0, 1)]
    elpd_by_item = [rows[np.argsort(rows.sum(axis=1))] for rows in elpd_by_item]
    item_bma, test_bma = compute_bma_plus_weights(elpd_by_item, rng, BOOTSTRAP_DRAWS)
    repetitions = (len(elpd_by_item), 1)
    return {
        ("test", "bma+"): np.tile(test_bma, repetitions),
        ("test", "stacking"): np.tile(
            compute_stacking_weights(np.concatenate(elpd_by_item)), repetitions
        ),
        ("item", "bma+"): item_bma,
        ("item", "stacking"): np.array([compute_stacking_weights(rows) for rows in elpd_by_item]),
    }


def compute_bma_plus_weights(
    groups: list[np.ndarray], rng: np.random.Generator, draw_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Bayesian-bootstrap weights per group (group, model), and pooled (model,).

    Every element of `groups` is an elpd matrix with shape (response, model). Dirichlet(1) draws are
    normalised exponentials, so one set of exponentials serves both results.
    """
    sums = np.array([_draw_bootstrap_sums(rows, rng, draw_count) for rows in groups])
    sizes = [len(rows) for rows in groups]
    group_weights = [
        _compute_mean_softmax(group_sums, size)
        for group_sums, size in zip(sums, sizes, strict=True)
    ]
    return np.array(group_weights), _compute_mean_softmax(sums.sum(axis=0), sum(sizes))


def _draw_bootstrap_sums(elpd: np.ndarray, rng: np.random.Generator, draw_count: int) -> np.ndarray:
    """Return (draw, 1 + model): the sum of the exponentials, then the weighted sums of `elpd`."""
    terms = np.column_stack([np.ones(len(elpd)), elpd - elpd[:, :1]])
    sums = np.zeros((draw_count, terms.shape[1]))
    for rows in iter_chunks(len(terms), draw_count):
        sums += rng.standard_exponential((draw_count, len(terms[rows]))) @ terms[rows]
    return sums


def _compute_mean_softmax(sums: np.ndarray, response_count: int) -> np.ndarray:
    totals = response_count * sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)
    odds = np.exp(totals - totals.max(axis=1, keepdims=True))
    return (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)


def compute_stacking_weights(elpd: np.ndarray) -> np.ndarray:
    """Maximise the log score of `elpd` (response, model) by constrained Newton (Wang, 2007).

    The score is concave, so its gradient bounds how far it is below the maximum. Iteration stops
    when that bound is within `STACKING_TOLERANCE`, or within rounding error for a very long matrix.
    """
    response_count, model_count = elpd.shape
    if not response_count:
        return np.full(model_count, 1 / model_count)
    density = np.exp(np.maximum(elpd - elpd.max(axis=1, keepdims=True), -300))
    weights = np.full(model_count, 1 / model_count)
    for _ in range(MAX_STACKING_ITERATIONS):
        ratios = density / (density @ weights)[:, None]
        if ratios.sum(axis=0).max() - response_count <= max(
            STACKING_TOLERANCE, 1e-11 * response_count
        ):
            return weights
        # The score's quadratic expansion on the simplex is a non-negative least squares problem.
        system = np.vstack([(ratios - 2) / np.sqrt(response_count), np.ones(model_count)])
        target = nnls(system, np.append(np.zeros(response_count), 1))[0]
        direction = target / target.sum() - weights
        weights = weights + _find_step_length(ratios @ direction) * direction
    raise ArithmeticError(
        f"The stacking weights did not converge in {MAX_STACKING_ITERATIONS} iterations."
    )


def _find_step_length(change: np.ndarray) -> float:
    """Halve the step until the score does not fall, given the densities' relative `change`."""
    length = 1.0
    while (length * change).min() < -0.9 or np.log1p(length * change).mean() < -1e-15:
        length /= 2
    return length
