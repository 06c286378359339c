"""Estimate the order of text labels. The result is only suggested, never applied."""

import re

import numpy as np

from ogive.reader.columns import SAMPLE_ROW_COUNT, Columns
from ogive.responses.limits import MAX_CATEGORY_COUNT

LOW_LABEL = re.compile(r"\b(dis|un|never|no\b|not\b|none|low|poor|worse|rarely)")


def estimate_label_order(columns: Columns, sources: list[int], labels: list[str]) -> list[str]:
    """Return `labels` from low to high; or [] for single letters, which probably need a key."""
    if not 2 <= len(labels) <= MAX_CATEGORY_COUNT or all(len(label) == 1 for label in labels):
        return []
    matches = [re.search(r"-?\d+", label) for label in labels]
    if len(numbered := {int(match[0]): match.string for match in matches if match}) == len(labels):
        return [numbered[number] for number in sorted(numbered)]
    values = columns.table.values[columns.table.text_ids[:SAMPLE_ROW_COUNT, sources]]
    counts = np.stack([(values == label).sum(axis=1) for label in labels], axis=1)
    order = [labels[index] for index in np.argsort(_compute_first_axis(counts))]
    low_ranks = [rank for rank, label in enumerate(order) if LOW_LABEL.search(label)]
    return order[::-1] if low_ranks and np.mean(low_ranks) > (len(order) - 1) / 2 else order


def _compute_first_axis(counts: np.ndarray) -> np.ndarray:
    """Return the labels' first correspondence analysis coordinates. `counts` is (person, label)."""
    row_norms, label_norms = (np.sqrt(np.maximum(counts.sum(axis=axis), 1)) for axis in (1, 0))
    axes = np.linalg.svd(counts / np.outer(row_norms, label_norms), full_matrices=False).Vh
    return axes[min(1, len(axes) - 1)] / label_norms
