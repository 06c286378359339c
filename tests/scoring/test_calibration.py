import itertools
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import run_cli, simulate_likert_responses, write_config
from scipy import stats

import ogive

pytestmark = pytest.mark.xdist_group("calibration")


def simulate_mixed_items(n_persons, seed=0, theta=None):
    """Simulate six four-point items and two binary items. Item q0 is reversed."""
    rng = np.random.default_rng(seed)
    theta = rng.standard_normal((n_persons, 1)) if theta is None else theta
    y = np.digitize(
        1.6 * theta + np.linspace(-1, 1, 8) + rng.logistic(size=(n_persons, 8)), [-1.5, 0, 1.5]
    )
    y[:, 0], y[:, 6:] = 3 - y[:, 0], y[:, 6:] > 1
    return pd.DataFrame(y + 1.0).add_prefix("q").mask(rng.random(y.shape) < 0.03)


@pytest.fixture(scope="module")
def analysis_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("calibration")
    sample_path = directory / "sample.csv"
    simulate_mixed_items(300).to_csv(sample_path, index_label="id")
    options = ["--models", "2PL,2CLL,FLEX", "--draws", 500]
    run_cli("analyze", sample_path, *options, "--out", directory / "out")
    return directory


def test_analysis_recovers_curves_of_mixed_items(analysis_directory):
    result = ogive.load(analysis_directory / "out")
    assert (result.models["problems"] == "").all()
    assert "FLEX" not in set(result.weights["model"])
    assert result.curves.groupby("item")["category"].max().tolist() == [3] * 6 + [1] * 2
    curves = result.curves.query(
        "scale == 'theoretical' and weights != 'stacking' and item == 'q3'"
    )
    true_probabilities = stats.logistic.cdf(
        1.6 * stats.norm.ppf(curves["quantile"]) - 1 / 7 + 3 - 1.5 * curves["category"]
    )
    assert (curves["probability"] - true_probabilities).abs().groupby(
        curves["method"]
    ).mean().max() < 0.07
    assert {"FLEX", "IA", "TA", "KS"} <= set(curves["method"])
    assert result.scores["theta"].corr(result.scores["theta_TA"]) > 0.99
    assert result.items.query("item == 'q5'")["location"].to_numpy() == pytest.approx(
        -0.27, abs=0.2
    )


def test_rescoring_the_sample_or_a_subset_reproduces_its_scores(analysis_directory, tmp_path):
    stored = ogive.load(analysis_directory / "out").scores.set_index("id")
    subset = simulate_mixed_items(300).query("q2 != 1").iloc[:40, ::-1]
    for name, data in (("full", simulate_mixed_items(300)), ("subset", subset)):
        data.to_csv(tmp_path / "new.csv", index_label="id")
        run_cli("score", analysis_directory / "out", tmp_path / "new.csv", "--out", tmp_path / name)
        actual = ogive.load(tmp_path / name).scores.set_index("id")
        assert len(actual) == len(data)
        assert "theta_TA" in actual
        pd.testing.assert_frame_equal(actual, stored.loc[actual.index, actual.columns], atol=1e-5)


def test_flex_recovers_the_mean_of_a_shifted_group(analysis_directory):
    theta = np.random.default_rng(7).normal(1, 1, (1000, 1))
    results = ogive.score(analysis_directory / "out", simulate_mixed_items(1000, 8, theta))
    population = results.population.iloc[0]
    assert abs(population["mean"] - 1) < 3 * population["mean_se"]
    assert 1 / np.sqrt(300) < population["mean_se"] < 0.15
    assert results.checks["passed"].all()


def test_intervals_of_new_persons_have_nominal_coverage(analysis_directory):
    theta = np.random.default_rng(5).standard_normal((4000, 1))
    scores = ogive.load(analysis_directory / "out").calibration.score(
        simulate_mixed_items(4000, 6, theta)
    )
    assert 0.93 < ((scores["theta"] - theta[:, 0]).abs() < 1.96 * scores["sd"]).mean() < 0.97


def test_missing_item_warns_and_unknown_code_raises(analysis_directory):
    calibration, new_responses = (
        ogive.load(analysis_directory / "out").calibration,
        simulate_mixed_items(20, 1),
    )
    with pytest.warns(ogive.Caution, match="q4"):
        scores_without_item = calibration.score(new_responses.drop(columns="q4"))
    with pytest.warns(ogive.Caution):
        pd.testing.assert_frame_equal(
            scores_without_item, calibration.score(new_responses.assign(q4=np.nan))
        )
    with pytest.raises(ogive.UserError, match="'q1' has '7'"):
        calibration.score(new_responses.assign(q1=7))


def test_calibration_file_has_no_pickle_or_person_level_array(analysis_directory):
    with np.load(analysis_directory / "out/calibration.npz", allow_pickle=False) as arrays:
        shapes = [arrays[name].shape for name in arrays]
    assert shapes
    assert all(300 not in shape for shape in shapes)


def test_sum_scores_match_pattern_enumeration():
    y = simulate_likert_responses(300, 4, 3)
    y[:, 1] = 2 - y[:, 1]
    fit = pickle.loads(pickle.dumps(ogive.fit(y, "GPCM", "mml")))
    theta, patterns = np.linspace(-7, 7, 701), np.array(list(itertools.product(range(3), repeat=4)))
    p = -np.diff(
        fit.probabilities(theta)[0, 0], axis=1, prepend=1, append=0
    )  # (item, category, theta)
    joint = p[np.arange(4), patterns].prod(axis=1) * stats.norm.pdf(theta)
    by_sum = pd.DataFrame(joint).groupby(patterns @ [1, -1, 1, 1]).sum().to_numpy()
    assert fit.calibration.sum_scores()["theta"].to_numpy() == pytest.approx(
        by_sum @ theta / by_sum.sum(1), abs=1e-3
    )


@pytest.mark.parametrize(
    ("data", "model", "reliability"), [("lsat7", "2PL", 0.452), ("science", "GRM", 0.667)]
)
def test_sum_scores_and_reliability_match_mirt(reference_data_directory, data, model, reliability):
    fit = ogive.fit(reference_data_directory / f"data/{data}.csv", model, estimator="mml")
    expected = pd.read_csv(reference_data_directory / "reference/sum_scores.csv").query(
        "data == @data and model == @model"
    )
    expected["sum_score"] += 4 * (data == "science")  # mirt counts its four items' codes from 0
    columns = ["sum_score", "theta", "sd"]
    assert fit.calibration.sum_scores()[columns].to_numpy() == pytest.approx(
        expected[columns].to_numpy(), abs=0.005
    )
    assert fit.checks.set_index("check")["value"]["reliability"] == pytest.approx(
        reliability, abs=0.005
    )


def test_calibrated_study_reruns_from_its_moved_results(analysis_directory, tmp_path):
    generator = {"name": "calibrated", "options": {"path": "out"}}
    design = {"n_persons": 4000, "n_items": 8, "replications": 1, "methods": ["KS"]}
    run_cli(
        "run",
        write_config(analysis_directory, generators=[generator], **design),
        "--out",
        tmp_path / "study",
    )
    codes = ogive.replay(tmp_path / "study", 1).responses.codes
    assert codes.mean(axis=0) == pytest.approx(
        simulate_mixed_items(300).mean().to_numpy() - 1, abs=0.08
    )
    moved_directory = shutil.move(tmp_path / "study", tmp_path / "moved")
    assert "Nothing to be done" in run_cli(
        "run", moved_directory / "resolved.yaml", "--out", moved_directory
    )
