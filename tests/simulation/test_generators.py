import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit

import ogive
from ogive.simulation.generators import CURVE_DESCRIPTIONS, GENERATORS, compute_stukel_probability
from ogive.simulation.population import Population
from ogive.simulation.simulate import simulate_responses

QUANTILES = np.array([0.1, 0.5, 0.9])


def generate_items(name, n_items=4, **options):
    return GENERATORS[name](np.random.default_rng(1), n_items, **options)


@pytest.mark.parametrize(
    ("eta", "la", "ua", "h"),
    [
        (2, -9, 0.5, (np.e - 1) / 0.5),
        (2, 9, -0.5, np.log(2) / 0.5),
        (-2, 0.5, -9, -(np.e - 1) / 0.5),
        (-2, -0.5, 9, -np.log(2) / 0.5),
        (-2, 0, 0, -2),
    ],
)
def test_stukel_link_matches_closed_form(eta, la, ua, h):
    assert compute_stukel_probability(np.array(eta), la, ua) == pytest.approx(expit(h))


def test_item_parameters_have_the_published_distributions():
    logit_at_0, logit_at_1 = logit(generate_items("2PL", 50_000).curve(np.array([[0], [1]])))
    a, b = logit_at_1 - logit_at_0, -logit_at_0 / (logit_at_1 - logit_at_0)
    assert [a.mean(), a.std(), b.mean(), b.std()] == pytest.approx([1.5, 0.5, 0, 1], abs=0.015)


@pytest.mark.parametrize("name", [name for name in GENERATORS if name != "calibrated"])
def test_responses_follow_the_true_curve(name):
    items = generate_items(name, **({"second_trait": "integrated"} if name == "2MPL" else {}))
    responses, truth = simulate_responses(items, (40_000, 4), QUANTILES, seed=0)
    probabilities = np.atleast_3d(items.curve(truth.theta[:, None]))
    residual = (responses.codes[..., None] > np.arange(probabilities.shape[2])) - probabilities
    for person_mask in (truth.theta < 0, truth.theta > 0):
        assert residual[person_mask].mean(axis=0) == pytest.approx(0, abs=0.012)
    assert truth.curves == pytest.approx(
        items.curve(stats.norm.ppf(QUANTILES)[:, None]).reshape(3, -1)
    )


def test_4pl_asymptotes_match_options():
    asymptotes = generate_items("4PL", 1, guessing=0.25, slipping=0.05).curve(
        np.array([[-50], [50]])
    )
    assert asymptotes.ravel() == pytest.approx([0.25, 0.95])


def test_sample_truth_uses_order_statistics():
    items = generate_items("2PL")
    _, truth = simulate_responses(items, (20, 4), QUANTILES, 0, truth_reference="sample")
    assert truth.curves == pytest.approx(items.curve(np.sort(truth.theta)[[1, 9, 17], None]))


@given(st.floats(-1.5, 1.5))
def test_skewed_abilities_are_standardised(skew):
    theta = Population(skew).compute_abilities(stats.norm.ppf((np.arange(5000) + 0.5) / 5000))
    assert [theta.mean(), theta.std(), stats.skew(theta)] == pytest.approx([0, 1, skew], abs=0.04)
    assert (np.diff(theta) > 0).all()


@pytest.mark.parametrize(
    ("trait", "min_kurtosis", "max_kurtosis"), [("bimodal", -1.2, -0.9), ("heavy", 3, 6)]
)
def test_non_normal_traits_are_standardised(trait, min_kurtosis, max_kurtosis):
    theta = Population(trait=trait).compute_abilities(
        stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000)
    )
    assert [theta.mean(), theta.std()] == pytest.approx([0, 1], abs=0.01)
    assert min_kurtosis < stats.kurtosis(theta) < max_kurtosis


@pytest.mark.parametrize("mechanism", ["random", "ability", "booklet"])
def test_missing_responses_follow_mechanism(mechanism):
    population = Population(missing=0.3, missing_by=mechanism)
    responses, truth = simulate_responses(
        generate_items("GRM", 10), (5000, 10), QUANTILES, 0, population
    )
    missing = ~responses.observed
    assert missing.mean(axis=0) == pytest.approx(0.3, abs=0.025)
    assert (stats.spearmanr(missing[:, 0], truth.theta).statistic < -0.3) == (
        mechanism == "ability"
    )
    assert (len(np.unique(missing, axis=0)) == 10) == (mechanism == "booklet")


@pytest.mark.parametrize("name", ["2PL", "GRM", "GPCM"])
def test_mml_recovers_true_parameters(name):
    responses, truth = simulate_responses(
        generate_items(name, 6, a_sd=0.2, b_sd=0.3), (5000, 6), QUANTILES, 0
    )
    summaries = ogive.fit(responses.codes, name, "mml").summarize_parameters()
    for parameter, (estimate, se, *_) in summaries.items():
        assert (np.abs(estimate - truth.parameters[parameter]) < 4 * se).all()


def test_sample_function_draws_the_responses():
    def draw_codes(theta, rng):
        return np.where(theta > [0, 1], 2, -1)

    responses, truth = simulate_responses(ogive.TrueItems(sample=draw_codes), (50, 2), QUANTILES, 0)
    assert np.array_equal(responses.observed[:, 0], truth.theta > 0)
    assert truth.curves is None


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (ogive.TrueItems(lambda theta: np.full((len(theta), 2), 50)), r"in \[0, 1\] \(got 50\)"),
        (ogive.TrueItems(lambda theta: np.nan * theta * [1, 1]), r"in \[0, 1\] \(got nan\)"),
        (ogive.TrueItems(expit), r"\(50, 2\), not \(50, 1\)"),
        (ogive.TrueItems(sample=lambda theta, rng: np.full((50, 2), 0.5)), r"\(got 0.5\)"),
        (ogive.TrueItems(sample=lambda theta, rng: np.zeros(50)), r"\(50, 2\), not \(50,\)"),
        (ogive.TrueItems(), "needs curve or sample"),
    ],
)
def test_invalid_items_error_names_the_value(items, message):
    with pytest.raises(ValueError, match=message):
        simulate_responses(items, (50, 2), QUANTILES, 0)


def test_every_generator_has_a_curve_description():
    assert CURVE_DESCRIPTIONS.keys() == GENERATORS.keys()
