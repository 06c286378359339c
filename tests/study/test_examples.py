"""Run the studies in examples/."""

import re

import numpy as np
import pandas as pd
import pytest
from engine_helpers import run_jobs, write_files
from helpers import ROOT, requires_r, run_cli

import ogive


def write_example_config(name, tmp_path, replications):
    example_directory = ROOT / "examples" / name
    text = (example_directory / "study.yaml").read_text()
    text = re.sub(r"replications: \d+", f"replications: {replications}", text)
    (tmp_path / "study.yaml").write_text(f"folder: {example_directory}\n{text}")
    return tmp_path / "study.yaml"


def run_example(name, tmp_path, replications):
    run_cli("run", write_example_config(name, tmp_path, replications), "--out", tmp_path / "out")
    return ogive.load(tmp_path / "out")


def compute_outcomes(name, tmp_path, replications):
    """Run an example in this process, without its report."""
    run_jobs(write_example_config(name, tmp_path, replications), tmp_path / "out")
    return pd.read_csv(tmp_path / "out/outcomes.csv")


@pytest.mark.faults
def test_ability_recovery_under_missing_data(tmp_path):
    results = run_example("missing-data", tmp_path, 6)
    rmse = results.outcomes.query("outcome == 'theta_rmse'").pivot_table(
        "value", "missing", "method"
    )
    assert rmse["2PL"].is_monotonic_increasing
    assert (rmse["2PL"] < rmse["zero_filled"]).all()
    replications = results.replications.query(
        "outcome == 'theta_rmse' and method == '2PL' and missing == 0.4"
    )
    expected = replications.groupby("missing_by")["value"].agg(
        lambda values: (values**2).mean() ** 0.5
    )
    assert expected.mean() == pytest.approx(rmse["2PL"][0.4])
    (figure,) = ogive.plots.outcome(results, "theta_rmse", x="missing", panels="missing_by")
    assert len(figure.axes) == 3
    assert len({ax.get_ylim() for ax in figure.axes}) == 1
    report = (tmp_path / "out/report.html").read_text()
    assert "a ~ N(1.5, 0.5)" in report
    assert "by booklet" in report
    assert "24 replications" in report
    assert "Absolute bias" not in report
    assert r"zero\_filled" in (tmp_path / "out/tables.tex").read_text()


def test_plugin_test_has_nominal_type_i_error(tmp_path):
    (rate,) = run_example("type-i-error", tmp_path, 10_000).outcomes.itertuples()
    assert abs(rate.value - 0.05) < 2.5 * rate.mcse
    assert rate.replications == 10_000
    assert not list(tmp_path.glob("out/_ogive/cache/*/fit"))


@pytest.mark.faults
def test_prior_sensitivity(tmp_path):
    results = run_example("priors", tmp_path, 4)
    item_counts = results.item_bias.query("outcome == 'a_bias'").groupby("priors")["item"].nunique()
    assert item_counts.tolist() == [10, 10, 10]
    pair = results.comparisons.query(
        "outcome == 'a_bias' and priors == 'wide' and versus_priors == 'flat slopes'"
    )
    assert pair["difference"].item() > 2 * pair["mcse"].item()
    first, second = (
        ogive.replay(tmp_path / "out", replication, priors="wide") for replication in (1, 2)
    )
    assert list(first.parameters["a"]) == list(second.parameters["a"])
    assert first.theta[0] != second.theta[0]


@requires_r
@pytest.mark.usefixtures("mirt_installation")
def test_mirt_agrees_with_mml(tmp_path):
    outcomes = compute_outcomes("mirt", tmp_path, 2)
    assert (outcomes["failed"] == 0).all()
    values = outcomes.pivot(index="outcome", columns="method", values="value").dropna()
    assert {"a_rmse", "d_bias", "a_coverage", "theta_rmse"} <= set(values.index)
    estimates = {e.method: e for e in ogive.replay(tmp_path / "out", 1).estimates}
    mirt, mml = estimates["fit_mirt"], estimates["2PL"]
    assert mirt.theta == pytest.approx(mml.theta, abs=0.005)
    for name in ("a", "d"):
        assert mirt.parameters[name] == pytest.approx(mml.parameters[name], abs=0.005)
        assert mirt.standard_errors[name] == pytest.approx(mml.standard_errors[name], rel=0.01)


def test_bic_favors_the_smaller_model_more_than_aic(tmp_path):
    outcomes = compute_outcomes("model-selection", tmp_path, 25).query("outcome == 'correct'")
    rates = outcomes.set_index(["slope_sd", "n_persons", "criterion"])["value"]
    # With 9 more parameters, AIC selects the true Rasch model with P(chi2(9) < 18) = 0.965.
    assert rates[0, :, "aic"].mean() == pytest.approx(0.965, abs=0.08)
    assert rates[0, :, "bic"].mean() == 1
    assert rates[0.3, 500, "aic"] > rates[0.3, 500, "bic"] + 0.3
    assert rates[0.3, 1500, "aic"] > 0.85


def test_linked_forms_agree_with_mirt(tmp_path):
    """The expected values and their Monte Carlo SEs are from mirt 1.46, on 120 data sets."""
    rmse = compute_outcomes("linked-forms", tmp_path, 60).query("outcome == 'b_rmse'")
    rmse = rmse.set_index("n_persons")
    for n_persons, expected, mcse in [(200, 0.2742, 0.0041), (600, 0.1707, 0.0023)]:
        tolerance = 3 * np.hypot(mcse, rmse["mcse"][n_persons])
        assert rmse["value"][n_persons] == pytest.approx(expected, abs=tolerance)
    is_presented = ogive.replay(tmp_path / "out", 1, n_persons=200).responses.codes >= 0
    assert is_presented.sum(axis=0).tolist() == [100] * 12 + [200] * 6 + [100] * 12


@requires_r
def test_the_study_in_the_simdesign_page(tmp_path):
    page = (ROOT / "docs/simdesign.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    config = f"replications: 20\n{blocks['yaml']}"
    write_files(tmp_path, {"study.R": blocks["r"], "study.yaml": config})
    run_jobs(tmp_path / "study.yaml", tmp_path / "out")
    outcomes = pd.read_csv(tmp_path / "out/outcomes.csv")
    assert set(outcomes["outcome"]) == {"rejection_rate", "any_flag"}
    assert (outcomes["failed"] == 0).all()
    rates = outcomes.query("outcome == 'rejection_rate' and impact == 0 and not correct")
    assert rates["value"].item() == pytest.approx(0.05, abs=0.045)
