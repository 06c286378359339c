"""Detect forms, the sets of items that people were presented, from the missing responses."""

import numpy as np

MIN_BLOCK_CORRELATION = 0.6  # of the missingness of two items that are presented together
MIN_BLOCK_SIZE = 2  # a single missing item cannot be distinguished from an omission
MIN_FORM_SIZE = 10
MIN_SPLIT_SHARE = 0.05  # of the rows being split, on the smaller side


def detect_forms(observed: np.ndarray) -> np.ndarray:
    """Return each row's form index, from the (person, item) mask `observed`.

    Rows are split recursively by whether they answer any item of a block, so that sporadic
    omissions create no forms. Forms are ordered by their first items. Empty rows are in form 0.
    """
    forms, pending = [], [np.flatnonzero(observed.any(axis=1))]
    while pending:
        rows = pending.pop()
        if (has_block := _find_block_split(observed[rows])) is None:
            forms.append(rows)
        else:
            pending += [rows[has_block], rows[~has_block]]
    forms.sort(key=lambda rows: (~observed[rows].any(axis=0)).tolist())
    form_indices = np.zeros(len(observed), int)
    for index, rows in enumerate(forms):
        form_indices[rows] = index
    return form_indices


def _find_block_split(observed: np.ndarray) -> np.ndarray | None:
    """Return a mask of the rows that answer the largest block that splits them, if any does."""
    row_count = len(observed)
    min_size = max(MIN_FORM_SIZE, MIN_SPLIT_SHARE * row_count)
    missing_counts = row_count - observed.sum(axis=0)
    observed = observed[:, (missing_counts >= min_size) & (missing_counts < row_count)]
    if observed.shape[1] < MIN_BLOCK_SIZE:
        return None
    correlations = np.corrcoef(observed, rowvar=False, dtype=np.float32)
    blocks = np.unique(correlations > MIN_BLOCK_CORRELATION, axis=0)  # (block, item)
    for block in sorted(blocks[blocks.sum(axis=1) >= MIN_BLOCK_SIZE], key=np.sum, reverse=True):
        has_block = observed[:, block].any(axis=1)
        if min_size <= has_block.sum() <= row_count - min_size:
            return has_block
    return None
