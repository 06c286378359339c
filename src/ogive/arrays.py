"""Small helpers for arrays of draws."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist

import numpy as np

CHUNK_SIZE = 2**17  # elements per working array, so that it stays in the CPU's cache


def compute_normal_quantiles(probabilities: Iterable[float]) -> np.ndarray:
    """Return standard normal quantiles without SciPy, whose import takes as long as a fit."""
    return np.array([NormalDist().inv_cdf(p) for p in probabilities])


def compute_quantiles(draws: np.ndarray, probabilities: Sequence[float]) -> np.ndarray:
    """Return `np.quantile` over axis 0. A vectorised sort is 3 times as fast as its partition."""
    ordered = np.sort(draws, axis=0)  # NaN sorts last
    quantiles = []
    for probability in probabilities:
        index, fraction = divmod((len(ordered) - 1) * probability, 1)
        lower, upper = ordered[int(index)], ordered[int(index) + (fraction > 0)]
        step = upper - lower  # from the nearer value, as in NumPy
        quantiles.append(
            lower + step * fraction if fraction < 0.5 else upper - step * (1 - fraction)
        )
    return np.where(np.isnan(ordered[-1]), np.nan, quantiles)


def iter_chunks(length: int, row_size: int) -> Iterator[slice]:
    """Split `length` rows of `row_size` elements into slices of about `CHUNK_SIZE` elements."""
    step = max(1, CHUNK_SIZE // row_size)
    return (slice(start, start + step) for start in range(0, length, step))


def get_evenly_spaced_indices(length: int, max_count: int) -> slice:
    """Return a slice of at most `max_count` evenly spaced indices of range(length)."""
    return slice(None, None, math.ceil(length / max_count))


def get_midpoint_indices(length: int, count: int) -> np.ndarray:
    """Return the midpoints of `count` equal strata of `range(length)`."""
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


def count_indices(indices: np.ndarray, size: int) -> dict[int, int]:
    """Return the count of each index in range(size) that occurs in `indices`, in sorted order."""
    if size <= 64:  # a sort would cost several times as much
        counts = np.bincount(indices.ravel(order="K")).tolist()
        return {index: count for index, count in enumerate(counts) if count}
    distinct, counts = np.unique(indices, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def compute_matrix_square_root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric square root of `covariance`, with negative eigenvalues taken as 0."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(0))) @ axes.T


def as_read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view
