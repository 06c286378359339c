import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import as_codes, simulate_binary_responses, simulate_likert_responses
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import ogive
from ogive.fitting import estimators
from ogive.fitting.layout import Layout
from ogive.fitting.loo import Loo, split_into_folds
from ogive.fitting.one_trait import HierarchicalPosterior
from ogive.fitting.patterns import Patterns
from ogive.fitting.sampling.coordinates import approximate_posterior
from ogive.fitting.sampling.sampler import Sampler
from ogive.fitting.sampling.windows import Windows
from ogive.models.catalogue import MODELS
from ogive.models.priors import Priors
from ogive.responses.responses import Responses


@pytest.mark.parametrize(
    ("name", "n_categories"), [("2PL", 2), ("1CLL", 2), ("2NLL", 3), ("GPCM", 3)]
)
def test_loo_agrees_with_refits(name, n_categories):
    codes = simulate_likert_responses(50, 4, n_categories).astype(float)
    codes[[3, 9], [0, 2]] = np.nan
    loo = ogive.fit(codes, name, draws=2000).loo().pointwise
    assert np.array_equal(np.isnan(loo), np.isnan(codes))
    theta = np.linspace(-6, 6, 121)
    cell_indices = np.argsort(np.nan_to_num(loo).ravel())[[0, 1, 20, 90]]
    for person, item in zip(*np.unravel_index(cell_indices, codes.shape), strict=True):
        held_out_codes = codes.copy()
        held_out_codes[person, item] = np.nan
        at_least = ogive.fit(held_out_codes, name, draws=2000).probabilities(theta)
        p = -np.diff(at_least.reshape(-1, 4, n_categories - 1, 121), axis=2, prepend=1, append=0)
        response_probabilities = p[
            :, range(4), np.nan_to_num(codes[person]).astype(int)
        ]  # (draw, item, theta)
        posterior = response_probabilities[:, ~np.isnan(held_out_codes[person])].prod(
            axis=1
        ) * norm.pdf(theta)
        predictive = (posterior * response_probabilities[:, item]).sum(axis=1) / posterior.sum(
            axis=1
        )
        assert loo[person, item] == pytest.approx(np.log(predictive.mean()), abs=0.06)


@pytest.mark.parametrize(("shape", "n_refits"), [((40, 4), 3), ((1000, 10), 2)])
def test_high_pareto_k_triggers_exact_refits(monkeypatch, shape, n_refits):
    responses = Responses.from_codes(as_codes(simulate_binary_responses(*shape)))
    reference_fit = estimators.fit_model(responses, MODELS["1PL"], estimators.FitSettings(), 1)
    compute_elpd = estimators.compute_pointwise_elpd

    def compute_corrupted_elpd(*arguments):
        elpd, pareto_k = compute_elpd(*arguments)
        unreliable_cells = [0, 5, 7], [0, 0, 3]
        elpd[unreliable_cells], pareto_k[unreliable_cells] = -99, 1.2
        return elpd, pareto_k

    monkeypatch.setattr(estimators, "compute_pointwise_elpd", compute_corrupted_elpd)
    refitted = estimators.fit_model(responses, MODELS["1PL"], estimators.FitSettings(), 1)
    assert (refitted.diagnostics.loo_refits, refitted.diagnostics.problems) == (n_refits, "")
    assert refitted.elpd == pytest.approx(reference_fit.elpd, abs=0.05)


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 5))), st.integers(1, 30_000))
def test_folds_are_small_and_share_no_pattern_or_item(unreliable_cells, response_count):
    folds = split_into_folds(np.array(sorted(unreliable_cells)), response_count)
    assert sorted(tuple(cell) for fold in folds for cell in fold) == sorted(unreliable_cells)
    for pattern, item in (fold.T for fold in folds):
        assert len(set(pattern)) == len(pattern)
        assert len(set(item)) == len(item)
        assert len(item) <= max(response_count / 5000, 1)


def test_unconverged_fit_is_retried_and_reported():
    settings = estimators.FitSettings(sampler=Sampler(draws=100, min_ess=10**6, retries=1))
    fit = estimators.fit_model(
        Responses.from_codes(simulate_likert_responses(50, 4, 2)), MODELS["1PL"], settings, 1
    )
    assert fit.diagnostics.attempts == 2
    assert "falls short on ess" in repr(fit)


def test_low_ess_extends_the_existing_chains():
    responses = Responses.from_codes(simulate_likert_responses(50, 4, 2))
    short_fit, extended_fit = (
        estimators.fit_model(responses, MODELS["2PL"], estimators.FitSettings(sampler=sampler), 1)
        for sampler in (Sampler(retries=0), Sampler(min_ess=2500))
    )
    assert extended_fit.diagnostics.attempts == 1
    assert extended_fit.diagnostics.ess >= 2500
    assert np.array_equal(extended_fit.draws["a"][:, : Sampler.draws], short_fit.draws["a"])


@pytest.mark.parametrize(("n_steep", "expected_too_steep"), [(10, False), (100, True)])
def test_too_steep_depends_on_the_median_draw(n_steep, expected_too_steep):
    patterns = Patterns.from_codes(as_codes(simulate_binary_responses(100, 10)), np.full(10, 2))
    layout = Layout(MODELS["2PL"], patterns, np.ones(10))
    posterior = HierarchicalPosterior(layout, Priors(), np.random.default_rng(0))
    a = np.ones((100, 10))
    a[:n_steep, 0] = 500
    values = {"a": a, "d": a * np.linspace(-1, 1, 100)[:, None]}
    posterior.adapt_grid(values, refine=True)
    assert posterior.n_nodes >= posterior.max_nodes
    assert posterior.is_too_steep == expected_too_steep
    posterior.adapt_grid(values, refine=True)  # the finest grid has failed too
    assert posterior.is_too_steep


def test_duplicated_item_needs_at_most_two_attempts():
    codes = simulate_binary_responses(100, 6)
    fit = ogive.fit(np.column_stack([codes, codes[:, 2]]), "2PL")
    assert fit.diagnostics.attempts <= 2
    assert fit.diagnostics.n_draws == 800
    assert np.median(fit.draws["a"][..., [2, 6]]) > 10


def test_duplicated_item_detected_before_sampling_gets_one_attempt():
    codes = simulate_binary_responses(300, 6)
    fit = ogive.fit(np.column_stack([codes, codes[:, 2]]), "2PL")
    assert fit.diagnostics.attempts == 1
    assert np.median(fit.draws["a"][..., [2, 6]]) > 10
    assert fit.draws["a"].mean(axis=(0, 1))[[0, 1, 3, 4, 5]].max() < 2


def test_node_windows_preserve_the_log_density():
    responses = Responses.from_codes(simulate_likert_responses(600, 60, 2))
    patterns = Patterns.from_codes(responses.codes, responses.n_categories)
    rng = np.random.default_rng(0)
    posterior = HierarchicalPosterior(Layout(MODELS["2CLL"], patterns, np.ones(60)), Priors(), rng)
    points, windows = rng.standard_normal((5, posterior.dimension)), posterior.windows
    assert (windows.last_node - windows.first_node).mean() < 0.7 * posterior.n_nodes
    windowed_log_density = posterior.build_program().compute_log_density(points)[0]
    posterior.windows = Windows.from_full_grid(patterns, posterior.grid)
    assert windowed_log_density == pytest.approx(
        posterior.build_program().compute_log_density(points)[0], abs=0.005
    )
    truncated_windows = replace(windows, last_node=(windows.first_node + windows.last_node) // 2)
    assert (
        truncated_windows.compute_truncation_error(
            posterior.typical_items, patterns, posterior.grid
        )
        > 10
    )


@pytest.mark.parametrize("shape", [(25, 40), pytest.param((60, 120), marks=pytest.mark.faults)])
def test_approximation_is_accurate_with_more_items_than_persons(shape):
    codes, model = simulate_binary_responses(*shape), MODELS["2CLL"]
    fit = ogive.fit(codes, model)
    mode = approximate_posterior(
        Layout(model, fit.patterns, np.ones(shape[1])), Priors()
    ).compute_central_point(np.zeros(0))
    mean_log_a = np.log(fit.items.a).mean(axis=1)
    assert abs(mode[shape[1] : -2].mean() - mean_log_a.mean()) < 2 * mean_log_a.std()
    assert not fit.diagnostics.problems


def test_flex_approximation_covers_a_near_zero_slope():
    codes = simulate_binary_responses(500, 30)
    codes[np.argsort(codes[:, 1:].sum(axis=1)), 0] = (
        np.arange(500) % 2
    )  # uncorrelated with the other items
    fit = ogive.fit(codes, "FLEX")
    layout = Layout(MODELS["FLEX"], fit.patterns, np.ones(30))
    expected = (
        approximate_posterior(layout, Priors()).sample_items(200, np.random.default_rng(0)).a[:, 0]
    )
    lower, upper = np.quantile(np.abs(fit.items.a[:, 0]), [0.1, 0.9])
    assert lower < np.median(expected) < upper
    assert upper < 0.3
    assert fit.diagnostics.attempts == 1
    assert not fit.diagnostics.problems


def test_loo_total_and_se_ignore_missing_cells():
    loo = Loo.from_pointwise(np.array([[-1.0, np.nan], [-2.0, -3.0]]))
    assert loo.elpd_loo == -6
    assert loo.se == pytest.approx(np.sqrt(3))


def test_fit_api_outputs_and_reproducibility():
    codes = simulate_binary_responses(80, 5)
    codes[:, 0] = 1  # a constant item
    fit = ogive.fit(codes, "2cll", seed=3)
    assert fit.probabilities([-1.0, 0.0, 1.0]).shape == (*fit.draws["a"].shape[:2], 5, 3)
    assert fit.probabilities([0])[:, :, 0].mean() > 0.95
    assert fit.loo().elpd_loo > codes[:, 1:].size * np.log(0.5)  # better than coin flips
    assert fit.to_arviz().posterior["a"].dims == ("chain", "draw", "item")
    assert "the computation converged" in repr(fit)
    assert "Flagged constant: 1." in repr(fit)
    assert np.array_equal(
        pickle.loads(pickle.dumps(fit)).probabilities([0]), fit.probabilities([0])
    )
    assert np.array_equal(ogive.fit(codes[::-1], "2CLL", seed=3).draws["b"], fit.draws["b"])
    assert not np.array_equal(ogive.fit(codes, "2CLL", seed=4).draws["b"], fit.draws["b"])


@pytest.mark.parametrize("name", ["1PL", "2CLL", "GPCM", "3PL", "FLEX"])
def test_estimators_agree_in_a_large_sample(name):
    codes = np.column_stack(
        [simulate_likert_responses(2000, 7, n)[:, k] for k, n in enumerate([2, 2, 2, 2, 3, 4, 4])]
    )
    estimator_names = ["mcmc", "map"] if name == "FLEX" else ["mcmc", "map", "mml"]
    fits = [ogive.fit(codes, name, estimator) for estimator in estimator_names]
    mcmc_curves, *mode_curves = (fit.probabilities([-1, 0, 1]).mean(axis=(0, 1)) for fit in fits)
    assert mcmc_curves.shape == (7, 3, 3)
    assert np.abs(np.array(mode_curves) - mcmc_curves).max() < 0.03
    assert ogive.stability(fits[1]).stability.query("theta == 0")["delta"].item() < 0.02


def test_flex_recovers_guessing_and_asymmetry():
    rng = np.random.default_rng(0)
    eta = 1.8 * (rng.standard_normal((1500, 1)) - np.linspace(-1, 1.2, 12))
    curves = {"guessing": 0.25 + 0.75 / (1 + np.exp(-eta)), "asymmetry": 1 - np.exp(-np.exp(eta))}
    draws = {name: ogive.fit(rng.random(eta.shape) < p, "FLEX").draws for name, p in curves.items()}
    assert draws["guessing"]["guessing"].mean() == pytest.approx(0.25, abs=0.06)
    assert draws["asymmetry"]["guessing"].mean() < 0.03
    assert draws["asymmetry"]["asymmetry"].mean() > 0.7
