"""mml and map through `ogive.fit`: estimates, AIC and BIC, scores, intervals and errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses, simulate_likert_responses
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, log_ndtr, ndtr

import ogive
from ogive import installed
from ogive.errors import EstimationError
from ogive.fitting.quadrature import compute_grid_error
from ogive.fitting.summaries import compute_interval
from ogive.methods.builtin import build_single_model_evidence, estimate_single_model
from ogive.responses.responses import Responses

THETA = np.linspace(-8, 8, 161)
WEIGHTS = stats.norm.pdf(THETA) / stats.norm.pdf(THETA).sum()
PROBIT = ogive.Model("probit", ogive.Link("probit", lambda eta: log_ndtr(-eta), log_ndtr))


def compute_joint(y, p):
    """Return p(responses, theta) as (person, node), for `p` as (node, item)."""
    p = p.clip(1e-15, 1 - 1e-15)
    return np.exp((y == 1) @ np.log(p).T + (y == 0) @ np.log1p(-p).T) * WEIGHTS


def compute_log_lik(y, p):
    return np.log(compute_joint(y, p).sum(axis=1)).sum()


def get_estimates(fit, parameter, column="estimate"):
    return fit.parameters.loc[fit.parameters["parameter"] == parameter, column].to_numpy()


def simulate_guessing(guessing, seed, n_persons=2000):
    rng = np.random.default_rng(seed)
    p = expit(1.7 * (rng.standard_normal((n_persons, 1)) - np.linspace(-1, 1.5, 10)))
    return rng.random(p.shape) < guessing + (1 - guessing) * p


def simulate_rasch(n_persons, sd):
    rng = np.random.default_rng(0)
    p = expit(rng.normal(0, sd, (n_persons, 1)) + np.linspace(-2, 2, 12))
    return 1.0 * (rng.random(p.shape) < p)


def test_a_link_with_no_stan_source_matches_a_general_optimizer():
    y = simulate_binary_responses(400, 4, missing=0.1)
    fit = ogive.fit(y, PROBIT, "mml")
    expected = optimize.minimize(
        lambda x: -compute_log_lik(y, ndtr(THETA[:, None] * x[:4] + x[4:])), np.repeat([1.0, 0], 4)
    )
    assert fit.parameters["estimate"].to_numpy() == pytest.approx(expected.x, abs=0.002)
    assert fit.log_lik == pytest.approx(-expected.fun, abs=0.002)


def test_mcmc_requires_the_stan_source_of_a_link():
    with pytest.raises(ogive.UserError, match="needs its Stan source"):
        ogive.fit(simulate_binary_responses(50, 4), PROBIT)


@pytest.mark.parametrize("estimator", ["mml", "map"])
def test_fits_stability_and_scores_start_no_process(estimator, monkeypatch):
    def fail(*arguments, **_):
        pytest.fail(f"CmdStan or a compiler was needed: {arguments}")

    monkeypatch.setattr("subprocess.Popen.__init__", fail)
    monkeypatch.setattr("cmdstanpy.cmdstan_path", fail)
    y = simulate_likert_responses(300, 5, 3)
    assert len(ogive.fit(y, "GRM", estimator).calibration.score(y)) == 300
    assert set(ogive.stability(y, estimator=estimator).stability["estimator"]) == {estimator}


def test_stability_saves_its_report_without_cmdstan(tmp_path, monkeypatch):
    def fail():
        raise ogive.UserError("CmdStan was not found.")

    monkeypatch.setattr(installed, "find_cmdstan_directory", fail)
    installed.get_main_versions.cache_clear()
    try:
        ogive.stability(simulate_binary_responses(200, 4)).save(tmp_path / "out")
    finally:
        installed.get_main_versions.cache_clear()
    assert "cmdstan " not in (tmp_path / "out/report.html").read_text().lower()


def test_guessing_at_its_bound_matches_a_general_optimizer():
    y = simulate_guessing(0.02, seed=0, n_persons=600)[:, 3:9]
    fit = ogive.fit(y, "3PL", "mml")

    def compute_loss(x):
        a, d, c = x.reshape(3, -1)
        return -compute_log_lik(y, c + (1 - c) * expit(THETA[:, None] * a + d))

    estimates, bounds = fit.parameters["estimate"].to_numpy(), [(None, None)] * 12 + [(0, 0.6)] * 6
    assert get_estimates(fit, "guessing").min() == 0
    assert fit.log_lik == pytest.approx(-compute_loss(estimates), abs=0.002)
    assert optimize.minimize(compute_loss, estimates, bounds=bounds).fun > -fit.log_lik - 0.002


@pytest.mark.parametrize("estimator", ["mml", "map"])
@pytest.mark.parametrize("guessing", [0.02, 0.2])
def test_intervals_for_guessing_stay_in_range_and_cover(guessing, estimator):
    fits = [ogive.fit(simulate_guessing(guessing, seed), "3PL", estimator) for seed in range(8)]
    lower, upper = (
        np.array([get_estimates(fit, "guessing", limit) for fit in fits])
        for limit in ("lower", "upper")
    )
    assert lower.min() >= 0
    assert upper.max() <= 0.6
    assert (upper - lower).min() > 0.005
    assert ((lower <= guessing) & (guessing <= upper)).mean() >= 0.9


@given(st.sampled_from(["share", "asymmetry", "exp"]), st.floats(-4, 4), st.floats(0, 50))
def test_an_interval_contains_its_estimate_within_bounds(transform, score, se):
    parameter = ogive.Parameter("x", transform, top=0.6)
    estimate = parameter.transform_score(np.array([score]))
    lower, upper = compute_interval(estimate, np.array([se]), parameter)
    limits = [parameter.bounds[0], *lower, *estimate, *upper, parameter.bounds[1]]
    assert np.diff(limits).min() >= -1e-12


def test_scores_are_the_posterior_means_and_sds():
    y = simulate_binary_responses(300, 6, missing=0.2)
    y[0] = np.nan
    fit = ogive.fit(y, "2PL", "mml")
    posterior = compute_joint(
        y, expit(THETA[:, None] * get_estimates(fit, "a") + get_estimates(fit, "d"))
    )
    posterior /= posterior.sum(axis=1, keepdims=True)
    mean = posterior @ THETA
    assert list(fit.scores) == ["id", "theta", "sd"]
    assert fit.scores["theta"].to_numpy() == pytest.approx(mean, abs=1e-3)
    assert fit.scores["sd"].to_numpy() == pytest.approx(
        np.sqrt(posterior @ THETA**2 - mean**2), abs=1e-3
    )


@pytest.mark.parametrize(
    ("model", "expected"), [("Rasch", 8), ("1CLL", 8), ("GRM", 12), ("GPCM", 12), ("4PL", 18)]
)
def test_information_criteria_count_parameters_and_people_who_answered(model, expected):
    y = np.hstack([simulate_likert_responses(200, 3, 2), simulate_likert_responses(200, 2, 3)])
    fit = ogive.fit(np.vstack([y, np.full((50, 5), np.nan)]), model, "map")
    assert fit.n_parameters == expected
    assert fit.aic == pytest.approx(2 * expected - 2 * fit.log_lik)
    assert fit.bic == pytest.approx(np.log(200) * expected - 2 * fit.log_lik)


@pytest.mark.parametrize("seed", [109, 122, 146])  # on these, Newton's method reflects theta
def test_weak_trait_is_oriented_to_positive_slopes(seed):
    rng = np.random.default_rng(seed)
    y = rng.logistic(size=(150, 8)) < [0.15, 0.4][seed % 2] * rng.normal(size=(150, 1))
    assert np.arcsinh(ogive.fit(Responses.from_codes(y), "2PL", "mml").draws["a"]).sum() > 0


def test_a_read_only_fit_protects_its_covariance():
    fit = ogive.fit(simulate_binary_responses(100, 4), "2PL", "map").as_read_only()
    with pytest.raises(ValueError, match="read-only"):
        fit.covariance[0, 0] = 0


def test_rasch_matches_mirt(reference_data_directory):
    table = pd.read_csv(reference_data_directory / "data/verbagg.csv")
    fit = ogive.fit(table.pivot(index="id", columns="item", values="r2"), "Rasch", "mml")
    assert fit.log_lik == pytest.approx(-4036.909, abs=0.02)
    assert get_estimates(fit, "variance") == pytest.approx([1.918], abs=0.005)
    assert [fit.aic, fit.bic] == pytest.approx([8123.82, 8217.71], abs=0.05)


@pytest.mark.parametrize("estimator", ["mml", "map", "mcmc"])
def test_rasch_reports_everything_on_the_logit_scale(estimator):
    y = simulate_rasch(600, sd=1.8)
    fit = ogive.fit(y, "Rasch", estimator)
    (variance,), d = get_estimates(fit, "variance"), get_estimates(fit, "d")
    assert list(get_estimates(fit, "a")) == [1] * 12
    assert variance == pytest.approx(1.8**2, abs=3 * get_estimates(fit, "variance", "se")[0])
    assert fit.probabilities([1.5]).mean(axis=(0, 1))[:, 0] == pytest.approx(
        expit(1.5 + d), abs=0.005
    )
    theta, sd = fit.scores["theta"], fit.scores["sd"]
    assert np.mean(theta**2 + sd**2) == pytest.approx(variance, rel=0.02)
    assert fit.calibration.score(y)["theta"].to_numpy() == pytest.approx(theta, abs=1e-4)
    by_sum = fit.calibration.sum_scores()["theta"].to_numpy()
    assert by_sum[y.sum(axis=1).astype(int)] == pytest.approx(theta, abs=0.01)


def test_rasch_as_a_method_estimates_abilities_and_locations_on_the_logit_scale():
    fit = ogive.fit(simulate_rasch(600, sd=1.8), "Rasch", "mml")
    (estimate,) = estimate_single_model(build_single_model_evidence(fit, np.array([0.5]), seed=1))
    assert estimate.theta == pytest.approx(fit.scores["theta"].to_numpy(), abs=0.02)
    assert estimate.parameters["b"] == pytest.approx(-get_estimates(fit, "d"))


def test_a_divergent_slope_reports_the_log_likelihood_reached():
    y = simulate_binary_responses(120, 5)
    y[:, 1] = y[:, 2]
    with pytest.raises(EstimationError, match="slope diverges") as caught:
        ogive.fit(y, "2PL", "mml")
    start = np.array([1, 20, 20, 1, 1, 0, 0, 0, 0, 0.0])
    expected = optimize.minimize(
        lambda x: -compute_log_lik(y, expit(THETA[:, None] * x[:5] + x[5:])),
        start,
        bounds=[(-20, 20)] * 10,
    )
    assert caught.value.log_lik == pytest.approx(-expected.fun, abs=0.05)
    assert pickle.loads(pickle.dumps(caught.value)).log_lik == caught.value.log_lik


def test_an_unidentified_model_reports_the_saturated_log_likelihood():
    y = simulate_binary_responses(400, 2)
    counts = np.unique(y, axis=0, return_counts=True)[1]
    with pytest.raises(EstimationError, match="not positive definite") as caught:
        ogive.fit(y, "2PL", "mml")
    assert caught.value.log_lik == pytest.approx(counts @ np.log(counts / 400), abs=0.01)


def test_a_long_test_meets_the_grid_tolerance():
    fit = ogive.fit(simulate_likert_responses(300, 40), "GPCM", "mml")
    assert compute_grid_error(fit.items, fit.patterns, fit.grid) < 0.001


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from(["Rasch", "2PL", "2CLL", "GPCM", "FLEX"]))
def test_map_estimates_any_responses_whatever_their_row_order(seed, model):
    rng = np.random.default_rng(seed)
    n_persons, n_items = rng.integers(2, 40), rng.integers(2, 6)
    shares = rng.dirichlet(np.full(5, 0.4), n_items)  # of missing cells, and of four categories
    codes = np.column_stack([rng.choice(5, n_persons, p=p) - 1 for p in shares])
    first, second = (
        ogive.fit(Responses.from_codes(rows), model, "map") for rows in (codes, codes[::-1])
    )
    assert np.isfinite(first.parameters[["estimate", "se", "lower", "upper"]]).all(axis=None)
    assert first.draws["d"] == pytest.approx(second.draws["d"])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["mean", "test_sd", "item_sd", "top", "power"])
def test_parameter_rejects_non_finite_settings(name, value):
    with pytest.raises(ValueError, match=f"{name} must be finite"):
        ogive.Parameter("x", **{name: value})
