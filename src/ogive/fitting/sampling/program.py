"""The executable of stan/items.stan for a model, and its data other than the priors."""

from pathlib import Path

import numpy as np

from ogive.fitting.item_derivatives import is_exponential_family
from ogive.fitting.layout import Layout
from ogive.fitting.quadrature import Grid, compute_log_marginal
from ogive.fitting.sampling.compiler import get_executable
from ogive.fitting.sampling.windows import Windows, round_up_to_multiple
from ogive.models.items import Items
from ogive.models.model import Model
from ogive.models.parameters import TRANSFORMS
from ogive.responses.responses import MISSING

SIMD_WIDTH = 8  # doubles per vector register. Matrices are zero-padded to a multiple of this.

CUSTOM_CURVES = "log_below = log_p0(eta, link); log_odds = log_p1(eta, link) - log_below;"
CUSTOM_CURVES_WITH_EXTRAS = """
matrix[K, n_extra] threshold_extras = to_matrix(extra, I, n_extra)[item_index];
log_below = log_p0(eta, threshold_extras); log_odds = log_p1(eta, threshold_extras) - log_below;
"""


def get_stan_includes(model: Model) -> dict[str, str]:
    """Return the source that replaces each included file, which is none for a built-in link."""
    if not model.link.stan:
        return {}
    curves = CUSTOM_CURVES_WITH_EXTRAS if model.extra else CUSTOM_CURVES
    return {"links": model.link.stan, "curves": curves}


def get_model_executable(model: Model) -> Path:
    """Return the executable for `model`, compiling it if necessary."""
    return get_executable("items", **get_stan_includes(model))


def build_model_data(layout: Layout) -> dict[str, object]:
    """Return the Stan data that describe the items and the model."""
    model = layout.model
    is_binary = len(layout.threshold_mask) == 1  # both families are then identical
    return layout.to_stan_data() | {
        "link": model.link.number,
        "graded": int(model.family.ordered or is_binary),
        "free_slopes": int(model.free_slopes),
        "slope_df": model.slope_df,
        "n_extra": len(model.extra),
        "transform": [TRANSFORMS.index(parameter.transform) + 1 for parameter in model.extra],
        "extra_settings": [
            [extra.mean, extra.test_sd, extra.item_sd, int(extra.pooled), extra.top, extra.power]
            for extra in model.extra
        ],
        "extra_mask": layout.extra_mask,
    }


def build_response_data(
    layout: Layout, grid: Grid, windows: Windows, typical_items: Items
) -> dict[str, object]:
    """Return Stan data in which one matrix product gives a batch's log-likelihood at every node.

    A pattern's log-likelihood is the sum of log P(0) over its answered items, plus
    log P(c) - log P(0) for each response c above 0. So its row of the design matrix holds:
    - minus its log-likelihood at `typical_items`, so that exp cannot underflow;
    - a 1 for each response above 0;
    - a 1 for the sum over all items, and a -1 for each missing item.
    """
    patterns, grid = layout.patterns, grid.adapt_to(layout.patterns.mixture)
    threshold, item = layout.stan_order
    is_missing = patterns.codes == MISSING
    incomplete_items = np.flatnonzero(is_missing.any(axis=0))
    columns = [
        -compute_log_marginal(typical_items, patterns, grid)[0].round().clip(min=-30_000)[:, None],
        patterns.indicators[:, threshold + 1, item],
        np.ones((len(is_missing), 1)),
        -1 * is_missing[:, incomplete_items],
    ]
    rows = np.hstack(columns, dtype=np.int16, casting="unsafe")
    batches = [(rows[batch], patterns.counts[batch]) for batch in windows.batches]
    if _has_sufficient_score(layout):
        keys = np.column_stack([patterns.codes.clip(0) @ layout.direction, is_missing])
        batches = [_merge_rows(rows[b], patterns.counts[b], keys[b]) for b in windows.batches]
    n_rows = round_up_to_multiple(max(len(counts) for _, counts in batches), SIMD_WIDTH)
    n_columns = round_up_to_multiple(rows.shape[1], SIMD_WIDTH)
    design = np.zeros((len(batches), n_rows, n_columns), batches[0][0].dtype)
    counts = np.zeros(design.shape[:2], int)
    for index, (batch_rows, batch_counts) in enumerate(batches):
        design[index, : len(batch_rows), : rows.shape[1]] = batch_rows
        counts[index, : len(batch_rows)] = batch_counts
    sum_weights = np.vstack([np.ones(layout.n_items), np.eye(layout.n_items)[incomplete_items]])
    batch_groups = patterns.get_group_indices(np.array([batch[0] for batch in windows.batches]))
    weights = np.exp(grid.get_log_priors(batch_groups)).T
    return {
        "n_batches": len(design),
        "n_rows": n_rows,
        "n_columns": n_columns,
        "design": design,
        "counts": counts,
        "first_node": windows.first_node + 1,
        "last_node": windows.last_node + 1,
        "n_sums": len(sum_weights),
        "sum_weights": sum_weights,
        "n_nodes": len(grid),
        "nodes": grid.nodes,
        "weights": np.broadcast_to(weights, (len(design), len(grid))).copy(),
    }


def _has_sufficient_score(layout: Layout) -> bool:
    """Return True if the sum score is a sufficient statistic for theta, as in the Rasch model."""
    model = layout.model
    return not model.free_slopes and is_exponential_family(model, layout.patterns.n_categories)


def _merge_rows(
    rows: np.ndarray, counts: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and the total count of the `rows` that have each row of `keys`.

    With the same sufficient score and the same items, two patterns' log-likelihoods differ by a
    linear function of the row that is constant over nodes. So merging them changes no total.
    """
    _, indices = np.unique(keys, axis=0, return_inverse=True)
    weights = (np.arange(indices.max() + 1)[:, None] == indices) * counts  # (merged row, row)
    merged_counts = weights.sum(axis=1)
    return weights / merged_counts[:, None] @ rows, merged_counts
