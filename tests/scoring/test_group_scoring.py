"""Likelihoods, scores, checks and `analyze` under each group's own distribution of ability."""

import numpy as np
import pandas as pd
import pytest
from helpers import build_items
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm

import ogive
from ogive.fitting.group_mixture import GroupMixture, compute_ability_quantiles
from ogive.fitting.loo import compute_pointwise_elpd
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, compute_log_marginal
from ogive.fitting.summaries import unstandardize_draws
from ogive.methods.kernel_smoothing import estimate_grouped_kernel_curves
from ogive.results.pages import render_template
from ogive.scoring.information import compute_exposure

THETA = np.linspace(-15, 15, 6001)
SLOPES, LOCATIONS = np.resize([1.2, 1.6, 1.4], 12), np.linspace(-1, 2.5, 12)
LABELS = np.repeat(["01", "02"], [400, 300])
TRUE_THETA = np.random.default_rng(0).normal(1.5 * (LABELS == "02"), 1)


def simulate_table(dif_size=0.0):
    """Group 01 takes the first 10 items and 02 the last 10. q5 is harder for 02 by `dif_size`."""
    is_focal = (LABELS == "02")[:, None]
    locations = LOCATIONS + dif_size * is_focal * (np.arange(12) == 5)
    p = expit(SLOPES * (TRUE_THETA[:, None] - locations))
    codes = (np.random.default_rng(1).random(p.shape) < p).astype(float)
    codes[np.where(is_focal, np.arange(12) < 2, np.arange(12) >= 10)] = np.nan
    return pd.DataFrame(codes).add_prefix("q").assign(year=LABELS)


def compute_likelihood(codes, a, d):
    """Return the 2PL likelihood of each row of `codes` at THETA, as (row, point)."""
    p = expit(a * THETA[:, None] + d)
    return np.where(codes[:, None] < 0, 1, np.where(codes[:, None] == 1, p, 1 - p)).prod(axis=2)


@pytest.fixture(scope="module")
def map_fit():
    return ogive.fit(simulate_table(), "2PL", "map", group="year")


@pytest.fixture(scope="module")
def analysis_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("groups")
    with pytest.warns(ogive.Caution, match="Flagged dif: q5"):
        ogive.analyze(simulate_table(1.2), "2PL", group="year", cores=1).write(directory)
    return directory


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(-3, 3), st.floats(0.5, 2), st.integers(0, 99))
def test_marginal_likelihood_and_loo_match_direct_integration(mean, sd, seed):
    rng = np.random.default_rng(seed)
    a, d = rng.uniform(0.5, 2, 4), rng.normal(0, 1, 4)
    codes, groups = rng.integers(0, 2, (30, 4), dtype=np.int8), rng.integers(0, 2, 30)
    mixture = GroupMixture(np.array([0, mean]), np.array([1, sd]), np.array([0.5, 0.5]))
    patterns = Patterns.from_codes(codes, np.full(4, 2)).split_by_group(mixture, groups)
    items, grid = build_items("2PL", np.full(4, 2), a, d), Grid.from_size(120)
    prior = 0.005 * norm.pdf(THETA, mixture.means[groups, None], mixture.sds[groups, None])
    expected = np.log((compute_likelihood(codes, a, d) * prior).sum(axis=1))
    log_marginal = compute_log_marginal(items, patterns, grid)[0, patterns.pattern_indices]
    np.testing.assert_allclose(log_marginal, expected, atol=1e-5)

    without_first = np.log((compute_likelihood(codes[:, 1:], a[1:], d[1:]) * prior).sum(axis=1))
    elpd, _ = compute_pointwise_elpd(items[np.zeros(200, int)], patterns, grid)
    np.testing.assert_allclose(
        elpd[patterns.pattern_indices, 0], expected - without_first, atol=1e-4
    )


def test_quantiles_are_those_of_the_whole_sample():
    mixture = GroupMixture(np.array([0, 3.0]), np.array([1, 0.5]), np.array([0.7, 0.3]))
    theta = compute_ability_quantiles(mixture, np.array([0.1, 0.5, 0.9]))
    shares = 0.7 * norm.cdf(theta) + 0.3 * norm.cdf(theta, 3, 0.5)
    np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=1e-4)


def test_unstandardized_draws_give_the_same_curves():
    draws = {"a": np.array([[[1.0, -2.0]]]), "d": np.array([[[1.0, 0.0, 0.5]]])}
    converted = unstandardize_draws(draws, np.array([3, 2]), mean=1.5, sd=2.0)
    eta = converted["a"][0, 0, [0, 0, 1]] * (1.5 + 2.0 * 0.7) + converted["d"][0, 0]
    np.testing.assert_allclose(eta, [1.7, 0.7, -0.9])


@pytest.mark.parametrize("has_labels", [True, False])
def test_new_people_get_their_groups_prior_or_the_whole_samples(map_fit, has_labels):
    rows = [0, 1, -2, -1]
    table, groups = simulate_table().iloc[rows], map_fit.groups
    scores = map_fit.calibration.score(table if has_labels else table.drop(columns="year"))
    priors = norm.pdf(THETA, groups[["mean"]], groups[["sd"]])
    prior = priors[[0, 0, 1, 1]] if has_labels else np.array([400, 300]) @ priors
    a, d = map_fit.draws["a"][0, 0], map_fit.draws["d"][0, 0]
    posterior = compute_likelihood(map_fit.responses.codes[rows], a, d) * prior
    np.testing.assert_allclose(scores["theta"], posterior @ THETA / posterior.sum(1), atol=1e-3)


def test_unknown_group_warns(map_fit):
    with pytest.warns(ogive.Caution, match="no group '03'"):
        map_fit.calibration.score(simulate_table().assign(year="03"))


def test_exposure_weights_groups_by_their_density(map_fit):
    theta, groups = np.array([-1.0, 0.7, 2.5]), map_fit.groups
    densities = groups[["n_persons"]].to_numpy() * norm.pdf(theta, groups[["mean"]], groups[["sd"]])
    exposure = compute_exposure(map_fit.items, map_fit.patterns, theta)
    np.testing.assert_allclose(exposure[:, 0], densities[0] / densities.sum(axis=0), atol=0.02)


def test_kernel_curves_recover_the_truth_where_people_answered(map_fit):
    theta = np.array([0.0, 1.0, -3.0])
    curves = estimate_grouped_kernel_curves(map_fit.responses, map_fit.mixture, theta, "average")
    errors = curves[:2] - expit(SLOPES * (theta[:2, None] - LOCATIONS))
    assert np.abs(errors).mean() < 0.05
    assert np.isnan(curves[2, -1])


def test_checks_pass_under_groups(map_fit):
    assert map_fit.checks["passed"].all()


def test_stability_covers_every_group(map_fit):
    results = ogive.stability(map_fit)
    table = results.stability
    assert table["theta"].max() >= 4.5
    assert table["share"] @ table["theta"] == pytest.approx(TRUE_THETA.mean(), abs=0.15)
    assert results.groups["group"].tolist() == ["01", "02"]


@pytest.mark.parametrize("priors", [None, "weak"])
def test_mcmc_agrees_with_map_and_covers_abilities(map_fit, priors):
    fit = ogive.fit(simulate_table(), "2PL", group="year", priors=priors)
    assert fit.diagnostics.problems == ""
    assert np.abs(fit.scores["theta"] - map_fit.scores["theta"]).mean() < 0.05
    is_covered = np.abs(fit.scores["theta"] - TRUE_THETA) < 1.96 * fit.scores["sd"]
    assert 0.92 < is_covered.mean() < 0.98


def test_analysis_reports_the_unfair_item(analysis_directory):
    results = ogive.load(analysis_directory)
    assert results.dif.query("flag != ''")["item"].tolist() == ["q5"]
    assert results.get_summary()[0].startswith("These items are unfair")
    assert results.dif_curves["group"].unique().tolist() == ["01", "02"]
    (figure,) = ogive.plots.dif_curves(results)
    assert len(figure.axes[0].lines) == 2
    assert "Groups and fairness" in render_template("analyze.html", results)


def test_saved_calibration_reproduces_the_scores(analysis_directory):
    rescored = ogive.score(analysis_directory, simulate_table(1.2)).scores
    expected = ogive.load(analysis_directory).scores
    np.testing.assert_allclose(rescored[["theta", "sd"]], expected[["theta", "sd"]], atol=1e-5)
