import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses, simulate_likert_responses

import ogive

DATASET_BY_MODEL = {"2PL": "lsat7", "GRM": "science", "GPCM": "science"}


def simulate_incomplete_responses(n_persons, seed=0):
    """Simulate items of 4, 2, 3 and 4 categories, with 10% of the cells missing."""
    rng = np.random.default_rng(seed)
    latent = 1.4 * rng.standard_normal((n_persons, 1)) + rng.logistic(size=(n_persons, 4))
    thresholds = [[-1.5, 0, 1.5], [0.3], [-1, 1], [-2, -0.5, 1]]
    y = np.column_stack([np.digitize(latent[:, k], thresholds[k]) for k in range(4)])
    return np.where(rng.random(y.shape) < 0.1, np.nan, y)


@pytest.mark.parametrize("estimator", ["mml", "map"])
@pytest.mark.parametrize("model", DATASET_BY_MODEL)
def test_estimates_and_deltas_match_mirt(reference_data_directory, model, estimator):
    result = ogive.stability(
        reference_data_directory / f"data/{DATASET_BY_MODEL[model]}.csv",
        model,
        estimator,
        priors="paper",
    )
    estimates, deltas = (
        pd.read_csv(reference_data_directory / f"reference/{name}.csv")
        for name in ("mirt_estimates", "stability")
    )
    merged = estimates.merge(result.parameters, on=["model", "estimator", "item", "parameter"])
    assert len(merged) == len(result.parameters)
    assert merged.eval("abs(estimate_x - estimate_y)").max() <= 0.005
    assert merged.eval("abs(se_y / se_x - 1)").max() <= {"mml": 0.01, "map": 0.06}[estimator]
    assert result.fits["log_lik"].item() == pytest.approx(merged["log_lik"][0], abs=0.01)
    merged = deltas.merge(result.stability, on=["model", "estimator", "theta"])
    assert len(merged) == 33
    assert merged.eval("abs(delta_y / delta_x - 1)").max() <= 0.1


def test_for_binary_items_both_polytomous_models_are_the_2pl():
    result = ogive.stability(
        simulate_binary_responses(300, 5, missing=0.1), "2PL,GRM,GPCM", "mml,map"
    )
    for name in ("estimate", "se"):
        first, *others = result.parameters[name].to_numpy().reshape(3, -1)
        assert np.array(others) == pytest.approx(np.array([first, first]), abs=1e-4)


def test_delta_shrinks_as_one_over_root_n():
    y = simulate_incomplete_responses(500)
    small_sample, large_sample = (
        ogive.stability(np.tile(y, (k, 1)), "GRM", "mml").stability for k in (1, 16)
    )
    ratios = (small_sample["delta"] / large_sample["delta"])[small_sample["theta"].abs() <= 2]
    assert ratios.to_numpy() == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("model", ["GRM", "GPCM"])
def test_in_a_large_sample_the_estimators_and_strategies_agree(model):
    result = ogive.stability(simulate_incomplete_responses(3000), model, ["map", "mcmc"])
    mode, posterior = (rows.reset_index() for _, rows in result.parameters.groupby("estimator"))
    assert ((mode["estimate"] - posterior["estimate"]).abs() < 0.2 * mode["se"]).all()
    assert posterior["se"].to_numpy() == pytest.approx(mode["se"], rel=0.08)
    central_deltas = result.stability.query("abs(theta) < 1e-9").set_index("strategy")["delta"]
    assert central_deltas["optimization"] == pytest.approx(central_deltas["imputation"], rel=0.1)
    assert (
        central_deltas["optimization"]
        < central_deltas["quantile"]
        < 1.5 * central_deltas["optimization"]
    )


def test_divergent_slope_is_reported_without_an_estimate():
    y = simulate_binary_responses(120, 5)
    y[:, 1] = y[:, 2]
    with pytest.raises(ogive.UserError, match=r"slope diverges .* 2, 3 .*map or mcmc"):
        ogive.stability(y, "2PL", "mml")
    batch = ogive.stability(y, "2PL", ["mml", "map"])
    assert set(batch.stability["estimator"]) == {"map"}
    assert "diverges" in batch.fits["message"][0]


def test_singular_covariance_raises():
    with pytest.raises(ogive.UserError, match=r"not positive definite.*map or mcmc"):
        ogive.stability(
            simulate_binary_responses(400, 2), "2PL", "mml"
        )  # four parameters, three cells


def test_mml_allows_a_negative_slope():
    y = simulate_binary_responses(500, 5)
    y[:, 2] = 1 - y[:, 2]
    slopes = ogive.stability(y, "2PL", "mml").parameters.query("parameter == 'a'")["estimate"]
    assert list(np.sign(slopes)) == [1, 1, -1, 1, 1]


def test_defaults_and_dropped_categories_are_reported():
    y = simulate_incomplete_responses(200)
    y[:, 2] = np.where(y[:, 2] == 2, 3, y[:, 2])
    y[np.flatnonzero(y[:, 0] == 2)[1:], 0] = 1  # one person is left in that category
    result = ogive.stability(y)
    notes = " ".join(result.metadata["read"])
    assert "Model: GRM" in notes
    assert "Estimator: map" in notes
    assert "0 → 0; 1 → 1; 3 → 2" in list(result.items["codes"])
    assert result.fits["redrawn"].item() > 0
    assert result.items["mean"].to_numpy() == pytest.approx(np.nanmean(y, axis=0))


def test_item_that_only_the_binary_models_leave_out_is_reported():
    codes = np.random.default_rng(0).integers(1, 4, (60, 4))
    codes[:, 3] = codes[:, 3].clip(2)
    notes = ogive.stability(codes, ["2PL", "GRM"], dichotomize=2).metadata["read"]
    assert "For the binary models: Left out where they are constant: 4." in notes


def test_dichotomize_applies_only_to_binary_models():
    parameter_names = ogive.stability(
        simulate_likert_responses(200, 5, 3), "3PL,GRM", dichotomize=1
    ).parameters
    parameter_names = parameter_names.groupby("model")["parameter"].agg(set)
    assert parameter_names.to_dict() == {"3PL": {"a", "d", "guessing"}, "GRM": {"a", "d1", "d2"}}


def test_item_means_use_the_points_of_the_file():
    y = simulate_likert_responses(200, 4, 4) / 2
    actual = ogive.stability(y, categories="0,0.5,1,1.5").items["mean"]
    assert actual.to_numpy() == pytest.approx(np.nanmean(y, axis=0))
