"""Detect codes at either end of a scale that do not continue its order, such as "Don't know"."""

from functools import partial

import numpy as np

from ogive.responses.first_factor import FirstFactor
from ogive.responses.limits import MAX_CATEGORY_COUNT
from ogive.responses.responses import MISSING

CRITICAL_Z = -2.0  # few false alarms, since an ordered scale has a positive z
CONFIRMATION_Z = -1.5  # less strict, since merging two codes loses information
MAX_TAIL_SHARE, RARE_TAIL_SHARE = 1 / 3, 0.1  # of all responses


def find_disordered_tail(ranks: np.ndarray) -> list[int]:
    """Return the ranks at one end that seem not to be responses. `ranks` is (person, item)."""
    counts = np.bincount(ranks[ranks != MISSING])
    observed, factor = np.flatnonzero(counts).tolist(), FirstFactor.from_codes(ranks)
    z_scores: dict[tuple[int, ...], float] = {(): CRITICAL_Z}
    for order, sign in ((observed, -1), (observed[::-1], 1)):
        for width in range(1, min(len(observed) - 1, MAX_CATEGORY_COUNT)):
            tail = tuple(sorted(order[:width]))
            if (share := counts[list(tail)].sum() / counts.sum()) > MAX_TAIL_SHARE:
                break
            in_tail, is_adjacent = np.isin(ranks, tail), ranks == order[width]
            if _is_segregated(ranks, in_tail, is_adjacent):
                z_scores[tail] = -np.inf
            elif factor.has_signal:
                # People repeat a no-answer code, so a rare one is masked; but not in rows that
                # repeat the other end too, or an extreme response style would look disordered.
                is_masked = (share < RARE_TAIL_SHARE) & ((ranks == order[-1]).sum(axis=1) < 2)
                masked = np.where(in_tail & is_masked[:, None], MISSING, ranks)
                # Nor may the reversal rest on the choice between the other end's two codes.
                merged = np.where(masked == order[-1], order[-2], masked)
                compare = partial(_compare_rest_scores, factor.loadings, sign, in_tail, is_adjacent)
                z, is_large = compare(masked)
                if is_large and compare(merged)[0] < CONFIRMATION_Z:
                    z_scores[tail] = z
    return list(min(z_scores, key=lambda tail: (z_scores[tail], -len(tail))))


def _compute_rest_scores(ranks: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Predict each standardized cell from the person's other answers; NaN if there are none."""
    factor = FirstFactor.from_codes(ranks)
    terms = factor.scores * loadings, factor.observed * loadings**2
    total, weight = (term.sum(axis=1, keepdims=True) - term for term in terms)
    return np.where(weight > 1e-9, loadings * total / (weight + np.mean(loadings**2)), np.nan)


def _compare_rest_scores(
    loadings: np.ndarray, sign: int, in_tail: np.ndarray, is_adjacent: np.ndarray, ranks: np.ndarray
) -> tuple[float, bool]:
    """Return z for the tail minus the adjacent code, within items, and if the reversal is large."""
    scores = sign * _compute_rest_scores(ranks, loadings)
    compared = (in_tail | is_adjacent) & ~np.isnan(scores)
    scores, cell_count = np.where(compared, scores, 0), compared.sum(axis=0).clip(1)
    contrast = (in_tail - (in_tail & compared).sum(axis=0) / cell_count) * compared
    residuals = (scores - scores.sum(axis=0) / cell_count) * compared
    item_sd = np.sqrt((residuals**2).sum(axis=0) / (cell_count - 1).clip(1))
    # A large sample makes any reversal significant, so it must also go halfway back to the mean.
    is_large = (contrast * scores * (1 + in_tail)).sum() < 0
    standard_error = max(np.linalg.norm(contrast @ item_sd), 1e-9)  # clustered by row
    return (contrast * scores).sum() / standard_error, is_large


def _is_segregated(ranks: np.ndarray, in_tail: np.ndarray, is_adjacent: np.ndarray) -> bool:
    """Return True if all the tail's users use it often, and others as near that end never do."""
    answer_count, use_count = (ranks != MISSING).sum(axis=1), in_tail.sum(axis=1)
    is_user = use_count > 0
    if use_count.sum() < 10 or (use_count < np.maximum(3, answer_count / 4))[is_user].any():
        return False
    end_share = (in_tail | is_adjacent).sum(axis=1) / answer_count.clip(1)
    return bool((end_share[~is_user] >= end_share[is_user].min()).any())
