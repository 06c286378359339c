import numpy as np
import pytest
from helpers import as_codes, build_items, simulate_binary_responses
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import (
    Grid,
    build_product_grid,
    compute_grid_error,
    compute_log_marginal,
    select_grid,
)
from ogive.models.links import CLL, LOGIT, MIXTURE, NLL, compute_mixture_weights
from ogive.scoring.abilities import get_order_statistic_indices, sample_abilities

DISTRIBUTIONS = {LOGIT: stats.logistic, CLL: stats.gumbel_l, NLL: stats.gumbel_r}
A, B = np.array([[0.7, 1.5, 2.5]]), np.array([[-1.0, 0.2, 0.8]])
NAMES = {LOGIT: "2PL", CLL: "2CLL", NLL: "2NLL"}


def build_binary_patterns(codes):
    return Patterns.from_codes(codes, np.full(codes.shape[1], 2))


def integrate_moment(link, codes, power=0):
    def compute_integrand(theta):
        p = DISTRIBUTIONS[link].cdf(A[0] * (theta - B[0]))
        likelihood = np.where(codes == 1, p, 1 - p)[codes >= 0].prod()
        return theta**power * likelihood * stats.norm.pdf(theta)

    return integrate.quad(compute_integrand, -10, 10)[0]


@pytest.mark.parametrize("link", DISTRIBUTIONS, ids=lambda link: link.name)
class TestBuiltInLinks:
    @given(eta=st.floats(-60, 60))
    def test_log_probabilities_match_scipy(self, link, eta):
        expected = DISTRIBUTIONS[link].logsf(eta), DISTRIBUTIONS[link].logcdf(eta)
        result = link.compute_log_probabilities(np.array(eta))
        assert result == pytest.approx(expected, rel=1e-9, abs=1e-15)

    @given(eta=st.floats(-60, 60))
    def test_probability_matches_scipy(self, link, eta):
        expected = DISTRIBUTIONS[link].cdf(eta)
        assert link.compute_probability(np.array(eta)) == pytest.approx(expected, 1e-9, 1e-300)

    def test_marginal_likelihood_and_moments_match_numerical_integration(self, link):
        codes = np.array([[1, 0, 0], [1, -1, 1], [-1, -1, -1], [0, 0, 0]])
        patterns, items = build_binary_patterns(codes), build_items(NAMES[link], [2] * 3, A, -A * B)
        expected = np.array([[integrate_moment(link, row, k) for row in codes] for k in range(3)])
        result = compute_log_marginal(items, patterns, Grid.from_size(100))[
            0, patterns.pattern_indices
        ]
        assert result == pytest.approx(np.log(expected[0]), abs=1e-6)
        moments = sample_abilities(
            items, patterns, Grid.from_size(40), np.ones(1), np.random.default_rng(0)
        ).moments
        assert moments == pytest.approx(expected[1:] / expected[0], abs=1e-4)


@given(eta=st.floats(-200, 200), asymmetry=st.floats(-0.99, 0.99))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mixture_link_matches_scipy(dtype, eta, asymmetry):
    components = (
        stats.gumbel_l.cdf(min(0.707 * eta - 0.45, 10)),
        stats.logistic.cdf(eta),
        stats.gumbel_r.cdf(max(0.707 * eta + 0.45, -10)),
    )
    expected = 0.2 + 0.7 * np.dot(compute_mixture_weights(asymmetry), components)
    arguments = np.array([[eta], [0.2], [0.1], [asymmetry]], dtype)
    probabilities = np.exp(MIXTURE.compute_log_probabilities(*arguments)).ravel()
    assert probabilities == pytest.approx([1 - expected, expected], abs=1e-6)
    assert MIXTURE.compute_probability(*arguments) == pytest.approx(expected, abs=1e-6)


def test_steeper_items_select_a_finer_grid():
    patterns = build_binary_patterns(as_codes(simulate_binary_responses(200, 20)))
    sizes = []
    for slope in (1, 4):
        items = build_items("2PL", [2] * 20, np.full(20, slope), slope * np.linspace(1, -1, 20))
        grid = select_grid(items, patterns, 0.01)
        assert compute_grid_error(items, patterns, grid) <= 0.01
        sizes.append(len(grid))
    assert sizes[0] < sizes[1]


def test_product_grid_has_standard_normal_moments():
    nodes, weights = build_product_grid(np.array([[4.0, 2, 1], [2, 3, 1], [1, 1, 2]]), 1.2)
    assert (nodes.T * weights) @ nodes == pytest.approx(np.eye(3), abs=1e-3)


def test_ability_quantiles_are_order_statistics_of_the_posterior():
    """With zero slopes the posterior is the prior, whose order statistics are known."""
    quantiles, patterns = (
        np.array([0.1, 0.5, 0.9]),
        build_binary_patterns(as_codes(simulate_binary_responses(50, 2))),
    )
    items = build_items("2PL", [2, 2], np.zeros((8000, 2)), np.zeros((8000, 2)))
    result = sample_abilities(
        items, patterns, Grid.from_size(16), quantiles, np.random.default_rng(0)
    ).quantiles
    expected = [stats.beta(k, 51 - k).expect(stats.norm.ppf) for k in (5, 25, 45)]
    assert result.mean(axis=0) == pytest.approx(expected, abs=0.012)
    expected_sds = [
        stats.norm.ppf(stats.beta(k, 51 - k).ppf(np.arange(1, 999) / 999)).std()
        for k in (5, 25, 45)
    ]
    assert result.std(axis=0) == pytest.approx(expected_sds, rel=0.06)
    assert get_order_statistic_indices(3, np.array([0.1])) == [0]
