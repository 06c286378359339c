import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from ogive.fitting.sampling.convergence import compute_bulk_ess, compute_rhat
from ogive.fitting.sampling.sampler import Diagnostics, Sampler


@pytest.mark.parametrize("bound", [np.inf, 3, 1])  # clipping ties none, some or half of the draws
@given(st.floats(-0.5, 0.9), st.floats(0, 0.5), st.integers(2, 4), st.integers(200, 601))
def test_ess_and_rhat_match_arviz(bound, correlation, offset, chains, length):
    noise = np.random.default_rng(length).standard_normal((3, chains, length))
    draws = np.exp(lfilter([1], [1, -correlation], noise) + offset * np.arange(chains)[:, None])
    draws = draws.clip(max=bound)
    assert compute_bulk_ess(draws) == pytest.approx(array_stats.ess(draws, method="bulk"), rel=0.02)
    assert compute_rhat(draws) == pytest.approx(array_stats.rhat(draws), abs=1e-3)


@pytest.mark.parametrize(
    ("draw_count", "pareto_k", "expected_problems"),
    [(800, 0.65, ""), (800, 0.66, "pareto_k"), (2400, 0.69, ""), (100_000, 0.71, "pareto_k")],
)
def test_pareto_k_threshold_depends_on_draw_count(draw_count, pareto_k, expected_problems):
    diagnostics = Diagnostics(500, 1.0, 0, 0, n_nodes=20, n_draws=draw_count, pareto_k=pareto_k)
    assert diagnostics.apply_thresholds(Sampler()).problems == expected_problems


@pytest.mark.parametrize("min_ess", [-1, np.nan, np.inf])
def test_sampler_rejects_invalid_min_ess(min_ess):
    with pytest.raises(ValueError, match="min_ess must be finite"):
        Sampler(min_ess=min_ess)
