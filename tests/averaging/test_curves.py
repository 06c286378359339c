import numpy as np
import pytest
from helpers import as_codes, simulate_binary_responses
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from ogive.averaging.mixture import Mixture
from ogive.fitting.fit import Fit
from ogive.fitting.sampling.sampler import Diagnostics
from ogive.methods.builtin import METHODS
from ogive.methods.estimate import Curves
from ogive.methods.evidence import Evidence, PosteriorCache
from ogive.methods.kernel_smoothing import estimate_kernel_curves
from ogive.methods.method import Method, apply_method
from ogive.models.catalogue import MODELS
from ogive.responses.responses import Responses

THETA = np.array([-1.0, 0.0, 1.3])


def test_kernel_curve_is_nadaraya_watson_mean_of_observed_responses():
    responses = simulate_binary_responses(40, 5, missing=0.1)
    ability = stats.norm.ppf(stats.rankdata(np.nanmean(responses, axis=1), "ordinal") / 41)
    kernel = stats.norm.pdf(THETA[:, None], ability, 1.06 * 40**-0.2)
    expected = kernel @ np.nan_to_num(responses) / (kernel @ ~np.isnan(responses))
    actual = estimate_kernel_curves(Responses.from_codes(as_codes(responses)), THETA, "row-order")
    assert actual == pytest.approx(expected)


@given(st.permutations(range(30)))
def test_kernel_curves_are_invariant_to_row_order(order):
    codes = as_codes(simulate_binary_responses(30, 4, missing=0.1))
    expected = estimate_kernel_curves(Responses.from_codes(codes), THETA)
    actual = estimate_kernel_curves(Responses.from_codes(codes[order]), THETA)
    np.testing.assert_array_equal(actual, expected)


@given(st.floats(0, 1))
def test_mixture_interval_matches_exact_quantiles(weight):
    components = stats.norm(0.4, 0.05), stats.norm(0.5, 0.1)
    draws = [
        component.ppf((np.arange(count) + 0.5) / count)[:, None, None]
        for component, count in zip(components, (1100, 4000), strict=True)
    ]
    mean, lower, upper = Mixture(draws).summarize(np.array([weight, 1 - weight]))

    def compute_cdf_error(x, level):
        return weight * components[0].cdf(x) + (1 - weight) * components[1].cdf(x) - level

    expected_bounds = [
        optimize.brentq(compute_cdf_error, 0, 1, args=level) for level in (0.025, 0.975)
    ]
    assert [lower.item(), upper.item()] == pytest.approx(expected_bounds, abs=0.004)
    assert mean.item() == pytest.approx(0.4 * weight + 0.5 * (1 - weight))


@pytest.fixture
def evidence():
    responses, fits = Responses.from_codes(as_codes(simulate_binary_responses(20, 2))), {}
    for name, probability in (("low", 0.2), ("high", 0.6)):
        draws = {
            "a": np.ones((1, 10, 2)),
            "d": np.full((1, 10, 2), np.log(probability / (1 - probability))),
        }
        fits[name] = Fit(
            MODELS["2PL"], responses, draws, 20, diagnostics=Diagnostics(0, 0, 0, 0, 0, 0)
        )
    by_level = {"test": np.array([[0.25, 0.75]] * 2), "item": np.array([[1, 0], [0.5, 0.5]])}
    weights = {
        (level, kind): values for level, values in by_level.items() for kind in ("bma+", "stacking")
    }
    return Evidence.from_cache(
        responses, PosteriorCache(fits, np.array([0.5]), 1), weights, "average"
    )


def test_builtin_methods_apply_their_weights(evidence):
    estimates = [
        estimate for name in METHODS for estimate in apply_method(name, METHODS[name], evidence)
    ]
    actual = {
        estimate.method: estimate.curves.probability[0]
        for estimate in estimates
        if estimate.curves.scale == "theoretical"
    }
    expected = {"IA": [0.2, 0.4], "TA": 0.5, "MS": 0.6, "EQ": 0.4, "low": 0.2, "high": 0.6}
    for method, probabilities in expected.items():
        assert actual[method] == pytest.approx(probabilities)


def test_wrong_shape_error_names_method_and_shapes(evidence):
    with pytest.raises(
        ValueError, match=r"custom must give probability .* \(1, 2\). Its shape was \(3,\)"
    ):
        apply_method("custom", Method(lambda _: [Curves(np.zeros(3))]), evidence)
