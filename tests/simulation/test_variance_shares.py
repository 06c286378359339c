import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ogive.simulation.variance_shares import compute_variance_shares

SEEDS = st.integers(0, 10_000)
GRID = dict(zip("abc", np.array(list(itertools.product(*map(range, (2, 3, 4))))).T, strict=True))


@given(SEEDS)
def test_balanced_design_gives_eta_squared(seed):
    cells = np.random.default_rng(seed).normal(size=(2, 3, 4))
    margins = {"a": cells.mean(axis=(1, 2)), "b": cells.mean(axis=(0, 2)), "c": cells.mean((0, 1))}
    expected = {factor: means.var() / cells.var() for factor, means in margins.items()}
    assert compute_variance_shares(cells.ravel(), GRID, {}) == pytest.approx(expected)


@given(SEEDS)
def test_nested_factor_explains_only_variance_within_its_parent(seed):
    cells = np.random.default_rng(seed).normal(size=(4, 3)) + np.array([[0], [5], [9], [9]])
    variant, size = np.indices(cells.shape).reshape(2, -1)
    levels = {"size": size, "method": variant.clip(max=2), "option": variant.clip(min=1)}
    means = cells.mean(axis=1)
    expected = {
        "size": cells.mean(axis=0).var(),
        "method": np.var([*means[:2], *[means[2:].mean()] * 2]),
        "option": means[2:].var() / 2,
    }
    shares = compute_variance_shares(cells.ravel(), levels, {"option": "method"})
    assert shares == pytest.approx({name: value / cells.var() for name, value in expected.items()})


@given(SEEDS)
def test_factor_with_no_effect_gets_no_share_in_an_unbalanced_design(seed):
    rng = np.random.default_rng(seed)
    cell_indices = rng.permutation(24)[:18]
    levels = {factor: codes[cell_indices] for factor, codes in GRID.items()}
    values = rng.normal(size=3)[levels["b"]] + rng.normal(size=4)[levels["c"]]
    shares = compute_variance_shares(values, levels, {})
    assert shares["a"] == pytest.approx(0, abs=1e-9)
    assert sum(shares.values()) == pytest.approx(1)


def test_correlated_factors_match_their_correlations():
    a, b = np.array([0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 1, 0, 1, 1, 1])
    values = np.array([0.0, 1, 2, 5, 7, 6, 9])
    (_, r_a, r_b), (_, _, r_ab), _ = np.corrcoef([values, a, b])
    expected = {"a": r_a**2, "b": (r_b - r_a * r_ab) ** 2 / (1 - r_ab**2)}
    assert compute_variance_shares(values, {"b": b, "a": a}, {}) == pytest.approx(expected)


def test_constant_and_aliased_factors_are_omitted():
    levels = {"constant": np.zeros(2, int), "first": np.arange(2), "alias": np.arange(2)}
    assert compute_variance_shares(np.arange(2.0), levels, {}) == pytest.approx({"first": 1})
