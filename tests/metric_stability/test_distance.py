import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import build_items
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from ogive.metric_stability.distance import (
    THETA_GRID,
    compute_deltas,
    find_nearest_abilities,
    find_true_ranges,
)
from ogive.models.items import Items
from ogive.responses.responses import Responses
from ogive.scoring.information import compute_expected_se

THRESHOLD_COUNTS = np.array([3, 1, 2])
ENTRY_WEIGHTS = np.repeat(1 / THRESHOLD_COUNTS, THRESHOLD_COUNTS)


def create_items(is_graded, seed, n_draws=1, spread=0.0):
    rng = np.random.default_rng(seed)
    a = np.array([1.0, 2.0, 0.7]) + spread * rng.standard_normal((n_draws, 3))
    shift = np.repeat(spread * rng.standard_normal((n_draws, 3)), THRESHOLD_COUNTS, axis=1)
    return build_items(
        "GRM" if is_graded else "GPCM",
        THRESHOLD_COUNTS + 1,
        a,
        np.array([2, 0.3, -1.5, 0.5, 1, -1]) + shift,
    )


def compute_min_deltas(draws, target, entry_weights=ENTRY_WEIGHTS):
    return compute_deltas(
        draws, find_nearest_abilities(draws, target, entry_weights), target, entry_weights
    )


@pytest.mark.parametrize("is_graded", [True, False], ids=["GRM", "GPCM"])
class TestPolytomousModels:
    def test_probabilities_follow_the_definition(self, is_graded):
        items, theta, d = create_items(is_graded, 0), 0.4, np.array([2, 0.3, -1.5])
        expected = -np.diff([1, *expit(theta + d), 0])
        if not is_graded:
            expected = softmax(np.arange(4) * theta + [0, *d])
        assert items.compute_category_probabilities(np.array([theta]))[0, 0, :3] == pytest.approx(
            expected[1:]
        )
        p = np.exp(items.compute_log_probabilities(np.array([theta])))[0, 0]
        assert p[:, 0] == pytest.approx(expected)
        assert p.sum(axis=0) == pytest.approx(1)
        assert p[1, 1] == pytest.approx(expit(2 * theta + 0.5))  # a binary item is the 2PL

    @given(scale=st.floats(0.5, 2), shift=st.floats(-2, 2))
    def test_linear_rescaling_is_at_distance_zero(self, is_graded, scale, shift):
        items = create_items(is_graded, 0)
        rescaled = replace(items, a=items.a * scale, d=items.d + items.a[:, None] * shift)
        assert (
            compute_min_deltas(rescaled, items.compute_category_probabilities(THETA_GRID)[0]).max()
            < 1e-4
        )

    @settings(max_examples=15)
    @given(seed=st.integers(0, 1000), spread=st.sampled_from([0.1, 0.5, 2, 5, 40]))
    def test_search_finds_the_global_minimum(self, is_graded, seed, spread):
        """A large `spread` gives negative and steep slopes, and so several local minima."""
        target, draws = (
            create_items(is_graded, 0).compute_category_probabilities(THETA_GRID)[0],
            create_items(is_graded, seed, 3, spread),
        )
        dense = draws.compute_category_probabilities(np.linspace(-12, 12, 100_001))
        expected = [np.sqrt(((dense - row) ** 2 @ ENTRY_WEIGHTS).min(axis=1) / 6) for row in target]
        assert (compute_min_deltas(draws, target)[0] - np.transpose(expected)).max() < 1e-4


def test_monotone_rescaling_is_at_distance_zero():
    @dataclass(frozen=True, eq=False)
    class RescaledItems(Items):
        def compute_category_probabilities(self, theta):
            return super().compute_category_probabilities(2 * np.arcsinh(theta) + 0.1 * theta + 0.5)

    items = create_items(True, 0)
    assert (
        compute_min_deltas(
            RescaledItems(**vars(items)), items.compute_category_probabilities(THETA_GRID)[0]
        ).max()
        < 1e-4
    )


def test_deltas_match_a_hand_calculation():
    """Two items at (.5, .5), against slopes 1 and intercepts +-0.6: by symmetry, eta is 0."""
    draw = build_items("2PL", [2, 2], np.ones((1, 2)), np.array([[0.6, -0.6]]))
    delta, rms = compute_min_deltas(draw, np.array([[0.5, 0.5]]), np.full(2, 0.25))
    assert [delta.item(), rms.item()] == pytest.approx([0.145656 / 2, 0.145656], abs=1e-5)


def test_expected_se_matches_the_2pl_formula():
    items = build_items("2PL", [2, 2], np.array([[1.0, 2]]), np.array([[0.0, 1]]))
    p = expit(THETA_GRID[:, None] * [1, 2] + [0, 1])
    actual = compute_expected_se(
        lambda theta: np.exp(items.compute_log_probabilities(theta)[0]), THETA_GRID
    )
    assert actual == pytest.approx((p * (1 - p) @ [1, 4]) ** -0.5, rel=1e-5)


def test_true_ranges_are_the_runs_of_the_mask():
    delta = np.array([0.01, 0.02, 0.03, 0.01, 0.05])
    assert find_true_ranges(np.arange(5), delta <= 0.02) == [(0, 1), (3, 3)]


def test_dropping_unused_categories_preserves_order_and_missing_cells():
    assert Responses.from_codes(
        np.array([[0, 3], [2, -1], [3, 1]])
    ).drop_unused_categories().codes.tolist() == [
        [0, 1],
        [1, -1],
        [2, 0],
    ]


def test_search_memory_is_bounded_for_steep_items():
    rng = np.random.default_rng(0)
    a = rng.lognormal(6, 1, (300, 6))
    draws = build_items("2PL", [2] * 6, a, a * np.linspace(-1, 1, 6))
    tracemalloc.start()
    find_nearest_abilities(
        draws, draws.mean().compute_category_probabilities(THETA_GRID)[0], np.ones(6)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
