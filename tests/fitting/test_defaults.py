"""Defaults on data with known parameters, unlike the data of the papers."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses, simulate_graded_responses, simulate_likert_responses

import ogive

FLOOR_INTERCEPTS = np.array([-0.75, -2.5, -4.25, -6])[:, None]


@pytest.mark.parametrize("estimator", ["map", "mcmc"])
@pytest.mark.parametrize("d", [FLOOR_INTERCEPTS, -FLOOR_INTERCEPTS[::-1]], ids=["floor", "ceiling"])
def test_intervals_cover_extreme_intercepts_with_many_items(d, estimator):
    responses = simulate_graded_responses(np.full(24, 2.5), d, 300, seed=0)
    estimates = ogive.fit(responses, "GRM", estimator, priors="weak").parameters
    true_values = estimates["parameter"].map(
        {"a": 2.5} | {f"d{c + 1}": value for c, value in enumerate(d[:, 0])}
    )
    is_covered = (estimates["lower"] < true_values) & (true_values < estimates["upper"])
    assert is_covered.groupby(estimates["parameter"] == "a").mean().min() >= 0.85


def test_paper_priors_undercover_extreme_intercepts():
    responses = simulate_graded_responses(np.full(10, 2.5), FLOOR_INTERCEPTS, 300, seed=0)
    highest_intercepts = ogive.stability(responses, priors="paper").parameters.query(
        "parameter == 'd4'"
    )
    assert len(highest_intercepts) == 10
    assert (highest_intercepts["lower"] > -6).all()


def test_two_tier_mean_change_is_unbiased_under_a_floor_effect():
    z_scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        theta = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200).reshape(-1, 1)
        responses = simulate_graded_responses(
            np.full(8, 2.0), np.full((1, 8), -2.0), 400, seed, theta
        )
        frame = (
            pd.DataFrame(responses)
            .add_prefix("q")
            .assign(id=np.arange(400) // 2, time=["pre", "post"] * 200)
        )
        estimates = ogive.stability(frame, "two-tier", time="time").parameters
        z_scores.append(estimates.query("parameter == 'mean_post'").eval("estimate / se").item())
    assert abs(np.mean(z_scores)) < 1


@pytest.mark.parametrize("model", ["2PL", "1CLL", "3PL", "FLEX"])
def test_reversed_items_have_decreasing_curves(model):
    responses = simulate_binary_responses(250, 9)
    responses[:, [0, 4, 5]] = 1 - responses[:, [0, 4, 5]]
    with pytest.warns(ogive.Caution, match="reversed: 1, 5, 6"):
        fit = ogive.fit(responses, model)
    p_low, p_high = fit.probabilities([-1, 1]).mean(axis=(0, 1)).T
    assert list(np.flatnonzero(p_high < p_low - 0.2)) == [0, 4, 5]
    assert not fit.diagnostics.problems


def test_map_slopes_match_mml_for_reversed_items():
    responses = simulate_likert_responses(300, 5, 6)
    responses[:, :2] = 5 - responses[:, :2]
    result = ogive.stability(responses, estimator="mml,map")
    mml_slopes, map_slopes = (
        result.parameters.query("parameter == 'a'")["estimate"].to_numpy().reshape(2, -1)
    )
    assert map_slopes == pytest.approx(mml_slopes, abs=0.1)
    assert (map_slopes[:2] < -1).all()
    assert list(result.items["flag"]) == ["reversed"] * 2 + [""] * 3
    assert not ogive.stability(responses, reverse="1:2").items["flag"].any()
