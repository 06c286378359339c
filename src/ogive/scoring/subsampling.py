"""Systematic samples of people, which bound the cost of repeated computations."""

from dataclasses import replace

import numpy as np

from ogive.arrays import get_evenly_spaced_indices
from ogive.fitting.patterns import Patterns
from ogive.responses.responses import MISSING


def sample_pattern_indices(patterns: Patterns, max_row_count: int) -> np.ndarray:
    """Return the patterns of at most `max_row_count` respondents, independent of the row order."""
    counts = patterns.counts * (patterns.codes != MISSING).any(axis=1)
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices[get_evenly_spaced_indices(max(len(indices), 1), max_row_count)]


def sample_patterns(patterns: Patterns, max_row_count: int) -> Patterns:
    """Return the distinct patterns, with their groups, of the people that are sampled."""
    indices, counts = np.unique(sample_pattern_indices(patterns, max_row_count), return_counts=True)
    pattern_indices = np.repeat(np.arange(len(counts)), counts)
    return replace(patterns.take(indices), counts=counts, pattern_indices=pattern_indices)
