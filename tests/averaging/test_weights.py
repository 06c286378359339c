import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from ogive.averaging.weights import (
    compute_bma_plus_weights,
    compute_stacking_weights,
    compute_weights,
)
from ogive.fitting.loo import compute_elpd_gaps


def compute_log_score(elpd, weights):
    return logsumexp(elpd, b=weights, axis=1).sum()


def simulate_elpd(seed, *shape, spread=0.3):
    return -np.exp(spread * np.random.default_rng(seed).standard_normal(shape))


@given(st.integers(0, 1000), st.integers(2, 200), st.integers(1, 6), st.floats(0, 2))
def test_stacking_log_score_is_at_least_that_of_bfgs(seed, response_count, model_count, spread):
    elpd = simulate_elpd(seed, response_count, model_count, spread=spread)
    weights = compute_stacking_weights(elpd)
    bfgs_result = minimize(lambda x: -compute_log_score(elpd, softmax(x)), np.zeros(model_count))
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert compute_log_score(elpd, weights) >= -bfgs_result.fun - 1e-6


def test_bma_plus_matches_dirichlet_definition():
    groups, rng = [simulate_elpd(1, 30, 3), simulate_elpd(2, 50, 3)], np.random.default_rng(0)
    group_weights, pooled_weights = compute_bma_plus_weights(groups, rng, 40_000)
    for rows, actual in zip(
        [*groups, np.vstack(groups)], [*group_weights, pooled_weights], strict=True
    ):
        totals = len(rows) * rng.dirichlet(np.ones(len(rows)), 40_000) @ rows
        assert actual == pytest.approx(softmax(totals, axis=1).mean(axis=0), abs=0.01)


def test_weights_skip_missing_cells_and_ignore_row_order():
    elpd = simulate_elpd(3, 40, 4, 3)
    padded = np.concatenate([elpd[::-1], np.full((5, 4, 3), np.nan)])
    first, second = (compute_weights(values, np.random.default_rng(0)) for values in (elpd, padded))
    for key in first:
        assert first[key] == pytest.approx(second[key])


def test_elpd_gaps_are_paired():
    gaps, errors = compute_elpd_gaps(np.array([[[-1.0, -2], [-1, -4], [np.nan, np.nan]]]))
    assert gaps == pytest.approx([0, 4])
    assert errors == pytest.approx([0, 2])


def test_weights_of_reference_elpd_match_r_loo(reference_data_directory):
    elpd = pd.read_csv(reference_data_directory / "reference/blot_elpd.csv")
    reference = pd.read_csv(reference_data_directory / "reference/blot_weights.csv").fillna(
        {"item": ""}
    )
    groups = {item: rows.iloc[:, 2:].to_numpy() for item, rows in elpd.groupby("item")}
    group_weights, pooled_weights = compute_bma_plus_weights(
        list(groups.values()), np.random.default_rng(0), 50_000
    )
    actual = dict(zip(groups, group_weights, strict=True)) | {"": pooled_weights}
    for item, rows in reference.groupby("item"):
        matrix = groups.get(item, elpd.iloc[:, 2:].to_numpy())
        assert list(rows["model"]) == list(elpd.columns[2:])
        assert actual[item] == pytest.approx(rows["bma_plus"], abs=0.02)
        assert (
            compute_log_score(matrix, compute_stacking_weights(matrix))
            >= rows["stacking_log_score"].iloc[0] - 1e-5
        )
