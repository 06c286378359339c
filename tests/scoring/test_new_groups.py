"""A new group's mean and SD, and the checks of its responses against a calibration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_graded_responses
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

import ogive
from ogive.scoring.component import Component

pytestmark = pytest.mark.xdist_group("new_groups")

BINARY_INTERCEPTS = np.tile(np.linspace(1.5, -1.5, 6), 2)[None]
GRADED_INTERCEPTS = np.linspace(1, -4, 4)[:, None] + np.linspace(-0.5, 0.5, 7)


def simulate_group(intercepts, person_count, mean=0.0, sd=1.0, seed=0):
    theta = np.random.default_rng([seed, 7]).normal(mean, sd, (person_count, 1))
    codes = simulate_graded_responses(
        np.full(intercepts.shape[1], 1.5), intercepts, person_count, seed, theta
    )
    return pd.DataFrame(codes).add_prefix("q")


def get_flags(results):
    return dict(results.items.query("flag != ''")[["item", "flag"]].to_numpy())


@pytest.fixture(scope="module")
def binary_fit():
    return ogive.fit(simulate_group(BINARY_INTERCEPTS, 800), "2PL", "mml")


@pytest.fixture(scope="module")
def graded_calibration():
    return ogive.fit(simulate_group(GRADED_INTERCEPTS, 400), "GRM", "map").calibration


def test_population_matches_gauss_hermite_maximum_likelihood(binary_fit):
    responses = simulate_group(BINARY_INTERCEPTS, 6000, 1.2, 0.8, seed=1)
    y, (nodes, weights) = responses.to_numpy(), np.polynomial.hermite_e.hermegauss(41)

    def compute_deviance(parameters):
        theta = parameters[0] + parameters[1] * nodes[:, None]
        p = expit(binary_fit.draws["a"][0] * theta + binary_fit.draws["d"][0])
        return -np.log(np.exp(y @ np.log(p).T + (1 - y) @ np.log1p(-p).T) @ weights).sum()

    population = ogive.score(binary_fit.calibration, responses).population
    expected = minimize(compute_deviance, [1, 1], method="Nelder-Mead").x
    assert population[["mean", "sd"]].to_numpy()[0] == pytest.approx(expected, abs=0.003)


def test_mean_se_of_a_huge_group_is_that_of_the_calibration_sample(binary_fit):
    population = ogive.score(
        binary_fit.calibration, simulate_group(BINARY_INTERCEPTS, 40_000)
    ).population
    reliability = 0.78
    assert population["mean_se"][0] == pytest.approx(1 / np.sqrt(800 * reliability), rel=0.2)


def test_stored_tables_and_mixtures_give_the_estimate_of_their_draws(binary_fit):
    draws = Component(binary_fit.sample_item_parameters(100, np.random.default_rng(0))[0], 40)
    table = Component(draws.table, 40)
    mixture = [replace(draws, weight=0.3), replace(table, weight=0.7)]
    responses = simulate_group(BINARY_INTERCEPTS, 500, 1.5, seed=2)
    expected, *others = (
        ogive.score(replace(binary_fit.calibration, scorers={"": components}), responses).population
        for components in ([draws], [table], mixture)
    )
    assert np.vstack(others) == pytest.approx(np.vstack([expected] * 2), abs=0.01)


@settings(max_examples=5)
@given(st.integers(1, 200), st.integers(0, 1000))
def test_empty_rows_and_row_order_change_no_group_table(binary_fit, empty_count, seed):
    responses = simulate_group(BINARY_INTERCEPTS, 60, 1.0, seed=seed)
    padded = responses.reindex(range(60 + empty_count)).sample(frac=1, random_state=seed)
    expected = ogive.score(binary_fit.calibration, responses)
    actual = ogive.score(binary_fit.calibration, padded.reset_index(drop=True))
    for name in ("population", "checks", "items"):
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name])


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        (simulate_group(BINARY_INTERCEPTS, 1), "fewer than two people"),
        (simulate_group(BINARY_INTERCEPTS, 30) * 0 + 1, "end of the scale"),
        (pd.DataFrame(1 - np.eye(900, 12, 11, int)).add_prefix("q"), "end of the scale"),
    ],
)
def test_inestimable_group_has_nan_mean(binary_fit, responses, cause):
    results = ogive.score(binary_fit.calibration, responses)
    assert results.population[["mean", "mean_se", "sd"]].isna().all(axis=None)
    assert cause in repr(results)


def test_tiny_group_has_a_wide_interval_and_no_checks(binary_fit):
    results = ogive.score(binary_fit.calibration, simulate_group(BINARY_INTERCEPTS, 3, seed=3))
    assert results.population["mean_se"][0] > 0.4
    assert results.checks["passed"].isna().all()


def test_each_time_is_a_group_and_is_saved(binary_fit, tmp_path):
    means_by_time = {"pre": -1.0, "post": 1.0}
    responses = pd.concat(
        simulate_group(BINARY_INTERCEPTS, 300, mean, seed=4).assign(id=range(300), time=time)
        for time, mean in means_by_time.items()
    )
    ogive.score(binary_fit.calibration, responses, id="id", time="time").save(tmp_path)
    means = ogive.load(tmp_path).population.set_index("time")["mean"]
    assert means.to_dict() == pytest.approx(means_by_time, abs=0.25)


@pytest.mark.parametrize("mean", [-1.5, 1.5])
def test_shifted_group_passes(graded_calibration, mean):
    results = ogive.score(graded_calibration, simulate_group(GRADED_INTERCEPTS, 1000, mean, seed=5))
    assert results.checks["passed"].tolist() == [True, True]


def test_routing_by_earlier_answers_passes_and_keeps_the_mean(binary_fit):
    responses = simulate_group(BINARY_INTERCEPTS, 4000, 0.5, seed=6).astype(float)
    is_high = responses.iloc[:, :6].sum(axis=1) > 3
    responses.loc[is_high, ["q6", "q7", "q8"]] = np.nan
    responses.loc[~is_high, ["q9", "q10", "q11"]] = np.nan
    results = ogive.score(binary_fit.calibration, responses)
    assert results.get_cautions() == []
    assert results.population["mean"][0] == pytest.approx(0.5, abs=0.12)


def test_shifted_codes_fail_with_a_warning(graded_calibration):
    responses = (simulate_group(GRADED_INTERCEPTS, 40, seed=7) + 1).clip(upper=4)
    with pytest.warns(ogive.Caution, match="code 0 is less frequent"):
        graded_calibration.score(responses)


def test_reversed_and_replaced_items_are_named(binary_fit):
    responses = simulate_group(BINARY_INTERCEPTS, 500, 0.5, seed=8)
    responses["q2"] = 1 - responses["q2"]
    responses["q9"] = np.random.default_rng(8).permutation(responses["q9"])
    results = ogive.score(binary_fit.calibration, responses)
    assert get_flags(results) == {"q2": "reversed", "q9": "misfit"}
    assert "q2" in results.get_summary()[0]


def test_unseen_code_warns_and_keeps_its_points():
    sample = simulate_group(GRADED_INTERCEPTS, 300)
    sample["q0"] = sample["q0"].clip(upper=2)
    calibration = ogive.fit(sample, "GRM", "map", reverse="q1").calibration
    responses = simulate_group(GRADED_INTERCEPTS, 50, 2.0, seed=9)
    with pytest.warns(ogive.Caution, match=r"q0 \(3 as 2\), q0 \(4 as 2\)"):
        scores = calibration.score(responses)
    expected = responses.assign(q1=4 - responses["q1"]).sum(axis=1)
    assert scores["n_correct"].tolist() == expected.tolist()
    assert scores["theta"].equals(calibration.score(responses.clip(upper=[2] + [4] * 6))["theta"])
