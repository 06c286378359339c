"""Decompose the variance of a design's cell means into the main effects of its factors."""

from collections.abc import Mapping
from functools import cache

import numpy as np

RANK_TOLERANCE = 1e-11  # for singular values of the Gram matrix, relative to the largest


def compute_variance_shares(
    values: np.ndarray, levels: Mapping[str, np.ndarray], parents: Mapping[str, str]
) -> dict[str, float]:
    """Return each factor's sequential sum of squares, as a share of the total.

    Factors leave the additive model one at a time, the smallest loss first, and a factor's share
    is its loss. The shares therefore sum to R², a factor with no effect gets 0 in an unbalanced
    design too, and a balanced design gives the usual eta squared. A factor that adds no degree of
    freedom is omitted; of two aliased factors, that is the later one.

    Args:
        values: The cell means. They must be finite and not all equal.
        levels: For each factor, the integer code of its level in each cell.
        parents: For each nested factor, its parent. The parent leaves the model after it, so the
            nested factor explains only variance within the parent's levels.
    """
    indicators = [codes[:, None] == np.unique(codes) for codes in levels.values()]
    column_factors = np.repeat(list(levels), [block.shape[1] for block in indicators])
    design = np.hstack(indicators, dtype=float)
    design -= design.mean(axis=0)
    deviations = values - values.mean()
    gram, moments = design.T @ design, design.T @ deviations / np.linalg.norm(deviations)

    @cache
    def fit_model(factors: frozenset[str]) -> tuple[float, int]:
        """Return the R² and the rank of the additive model of `factors`."""
        columns = np.isin(column_factors, list(factors))
        coefficients, _, rank, _ = np.linalg.lstsq(
            gram[np.ix_(columns, columns)], moments[columns], rcond=RANK_TOLERANCE
        )
        return float(coefficients @ moments[columns]), rank

    shares, remaining = {}, frozenset(levels)
    while remaining:
        removable = remaining - {parents.get(factor) for factor in remaining}
        reduced = {
            name: fit_model(remaining - {name})
            for name in reversed(list(levels))
            if name in removable
        }
        factor = max(reduced, key=lambda name: round(reduced[name][0], 10))
        (r_squared, rank), (reduced_r_squared, reduced_rank) = fit_model(remaining), reduced[factor]
        if rank > reduced_rank:
            shares[factor] = max(r_squared - reduced_r_squared, 0.0)
        remaining -= {factor}
    return {factor: shares[factor] for factor in levels if factor in shares}
