"""Datasets, shared fits, outcome options and warnings, through the config, cache and tables."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from engine_helpers import count_records, plan_jobs, run_jobs, write_files

import ogive
from ogive.errors import UserError
from ogive.methods import model_fitting
from ogive.responses.responses import Responses
from ogive.study.config.files import load_study
from ogive.study.config.variants import build_variants
from ogive.study.execution.diagnostics import collect_warnings
from ogive.study.execution.replication import Replication
from ogive.study.planning.builder import build_plan

REPLICATION_COUNT = 8
GENERATOR = """
import numpy as np
import ogive

def generate(rng, n_persons, n_items, item_rng, skew: float = 0.0):
    b, theta = item_rng.uniform(-1, 1, n_items), rng.normal(size=(n_persons, 2))
    codes = rng.logistic(size=(n_persons, n_items)) < 1.5 * theta[:, :1] - b
    covariates = {"site": np.repeat(["north", "south"], n_persons // 2), "form": 3}
    parameters = {"b": b, "has_dif": np.arange(n_items) < 2, "model": "2PL"}
    return ogive.Dataset(codes, covariates=covariates, theta=theta, parameters=parameters)
"""
METHODS = """
import subprocess, sys, warnings
import numpy as np
import ogive

def estimate(evidence):
    total = evidence.responses.codes.sum()
    if total % 3 == 0:
        warnings.warn("slow convergence")
        warnings.warn("slow convergence")
    fit = evidence.fit("1PL", estimator="map")
    return ogive.Estimate(
        theta=np.c_[fit.scores.theta, fit.scores.sd],
        parameters={"b": evidence.rng.normal(size=5)},
        standard_errors={"b": np.ones(5)},
        p_values=[0.001, 0.03, 0.03, 0.5, 0.5],
        converged=total % 2 == 0,
        values={"selected": "2PL" if total % 2 else "1PL", "site": evidence.covariates["site"][-1]},
    )

def refuse(evidence):
    subprocess.run([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.05: pass"])
    raise ogive.EstimationError("maximum not found")

def describe(estimate, truth, alpha: str = ""):
    is_correct = estimate.values["selected"] == truth.parameters["model"]
    return {"site": estimate.values["site"] + alpha, "correct": is_correct}
"""
BARE_FUNCTIONS = """
import ogive

def average(evidence):
    try:
        return evidence.average(evidence.weights["item", "bma+"])
    except Exception:
        return []

def count(evidence):
    return ogive.Estimate(theta=evidence.responses.codes.sum(axis=1))

"""
CONFIG = {
    "replications": REPLICATION_COUNT,
    "generators": [{"name": "generator.py:generate", "options": {"skew": 1}}],
    "n_persons": 60,
    "n_items": 5,
    "fixed_items": True,
    "methods": ["methods.py:estimate", "methods.py:refuse"],
    "outcomes": [
        "theta",
        "parameters",
        {"name": "rejection", "options": {"alpha": [0.01, 0.05], "non_null": "has_dif"}},
        "methods.py:describe",
    ],
}


def write_study(directory, **overrides):
    files = {"generator.py": GENERATOR, "methods.py": METHODS, "bare.py": BARE_FUNCTIONS}
    write_files(directory, files | {"study.yaml": json.dumps(CONFIG | overrides)})
    return directory / "study.yaml"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("contracts")
    schedule = run_jobs(write_study(directory / "study"), directory / "out")
    assert schedule.find_first_error() == ""
    return directory / "out"


@pytest.fixture(scope="module")
def replays(root):
    return [ogive.replay(root, number) for number in range(1, REPLICATION_COUNT + 1)]


@pytest.fixture(scope="module")
def totals(replays):
    return np.array([replay.responses.codes.sum() for replay in replays])


def read_outcome(root, name, table="outcomes"):
    rows = pd.read_csv(root / f"{table}.csv")
    return rows[(rows.method == "estimate") & (rows.outcome == name)]


def test_covariates_and_truth_keep_their_types(replays):
    assert replays[0].evidence.covariates["site"].tolist() == ["north"] * 30 + ["south"] * 30
    assert replays[0].covariates["form"].dtype.kind == "i"
    assert replays[0].parameters["has_dif"].dtype == bool
    assert replays[0].theta.shape == (60, 2)


def test_stored_estimate_equals_a_new_call(replays):
    with pytest.warns(ogive.errors.Caution, match="maximum not found"):
        (stored,) = replays[0].estimates
    with collect_warnings(str):
        (computed,) = replays[0].run_method("estimate")
    np.testing.assert_equal(vars(stored), vars(computed))


def test_outcome_options_are_crossed_and_get_columns(root):
    errors, powers = read_outcome(root, "type_i_error"), read_outcome(root, "power")
    assert dict(zip(errors.alpha, errors.value, strict=True)) == pytest.approx(
        {0.01: 0, 0.05: 1 / 3}
    )
    assert dict(zip(powers.alpha, powers.value, strict=True)) == {0.01: 0.5, 0.05: 1}


def test_string_and_item_scores_are_tabulated(root, totals):
    assert read_outcome(root, "site")[["category", "value"]].to_numpy().tolist() == [["south", 1]]
    assert read_outcome(root, "correct").value.item() == pytest.approx(np.mean(totals % 2))
    assert read_outcome(root, "b_se_ratio", "item_outcomes").item.tolist() == [1, 2, 3, 4, 5]


def test_warnings_and_nonconvergence_are_counted_by_replication(root, totals):
    row, table = read_outcome(root, "theta_rmse"), pd.read_csv(root / "warnings.csv")
    assert row.nonconverged.item() == np.sum(totals % 2)
    assert row.warned.item() == np.sum(totals % 3 == 0)
    assert dict(zip(table.message, table["count"], strict=True)) == {
        "slow convergence": np.sum(totals % 3 == 0)
    }


def test_estimation_error_is_final(root):
    failures = pd.read_csv(root / "failures.csv")
    assert failures.error.tolist() == ["EstimationError: maximum not found"] * REPLICATION_COUNT
    assert list(plan_jobs(root.parent / "study/study.yaml", root)) == ["report"]


def test_cpu_time_includes_child_processes(root):
    timings = pd.read_csv(root / "timings.csv").set_index("method")
    assert timings.mean_cpu_seconds["refuse"] > 0.035


def test_changed_covariate_reruns_methods_but_changed_truth_does_not(tmp_path):
    config = write_study(tmp_path / "study", methods="bare.py:count", replications=2)
    counts = []
    for old, new in (("", ""), ('"2PL"', '"1PL"'), ('"form": 3', '"form": [3]')):
        write_files(config.parent, {"generator.py": GENERATOR.replace(old, new)})
        run_jobs(config, tmp_path / "out", lambda job: job.blocks)
        counts.append(count_records(tmp_path / "out")["smooth count"])
    assert counts == [2, 2, 4]


@pytest.mark.parametrize("options", [{"trait": "heavy"}, {"dif_size": 0.5}, {"impact": 1}])
def test_population_option_is_rejected_for_a_dataset_before_the_run(tmp_path, options):
    generators = [{"name": "generator.py:generate", "options": options}]
    with pytest.raises(UserError, match=r"is not an option\. Valid options: .*missing_by$"):
        load_study(write_study(tmp_path, generators=generators))


def test_outcome_option_with_the_name_of_a_generator_option_gets_a_prefix(tmp_path):
    generators = [{"name": "2PL", "options": {"a_sd": 0.1}}]
    outcomes = [{"name": "outcome.py:score", "options": {"a_sd": 2}}, "outcome.py:score"]
    write_files(tmp_path, {"outcome.py": "def score(estimate, truth, a_sd=1): ..."})
    plan = build_plan(load_study(write_study(tmp_path, generators=generators, outcomes=outcomes)))
    levels = [outcome["levels"] for outcome in plan.outcomes.values()]
    assert levels == [{"outcome_a_sd": 2}, {"outcome_a_sd": 1}]


def test_warnings_of_one_call_are_bounded():
    with collect_warnings(str) as messages:
        for index in range(1000):
            warnings.warn(f"{index} " + "x" * 10_000, stacklevel=1)
    assert len(messages) == 11
    assert max(map(len, messages)) == 300


@pytest.mark.parametrize(("name", "has_fits"), [("average", True), ("count", False)])
def test_bare_function_gets_planned_fits_only_if_it_reads_them(tmp_path, name, has_fits):
    config = write_study(tmp_path / "study", methods=f"bare.py:{name}")
    jobs = plan_jobs(config, tmp_path / "out").values()
    assert any(job.uses_stan for job in jobs) == has_fits


@pytest.mark.parametrize(
    "change", [{"models": "2PL"}, {"priors": {"s_a": 1}}, {"sampler": {"draws": 500}}]
)
def test_key_of_a_bare_function_covers_its_fits_on_demand(tmp_path, change):
    def get_key(**overrides):
        plan = build_plan(load_study(write_study(tmp_path, methods="bare.py:count", **overrides)))
        return next(step.key for step in plan.steps if step.is_user_method)

    assert get_key(**change) != get_key()


def test_fits_on_demand_equal_planned_fits(tmp_path):
    overrides = {"methods": "bare.py:average", "models": ["1PL", "2PL"], "replications": 1}
    config = write_study(tmp_path / "study", **overrides)
    run_jobs(config, tmp_path / "out", lambda job: job.blocks)
    replay, study = ogive.replay(tmp_path / "out", 1), load_study(config)
    replication = Replication(study, build_plan(study).conditions[0], 1)
    evidence = ogive.Evidence(replay.responses, replication.quantiles)
    with pytest.warns(ogive.errors.Caution, match="needs_fits=True"):
        estimates = replication.apply_method(build_variants(study)[0], evidence)
    for estimate, expected in zip(estimates, replay.estimates, strict=True):
        np.testing.assert_allclose(estimate.curves.probability, expected.curves.probability, 1e-6)


@pytest.fixture
def fitted_models(monkeypatch):
    """The names of the models that are really fitted."""
    names, fit_model = [], model_fitting.fit_model

    def record_fit(responses, model, *arguments, **options):
        names.append(model.name)
        return fit_model(responses, model, *arguments, **options)

    monkeypatch.setattr(model_fitting, "fit_model", record_fit)
    return names


def test_methods_share_a_fit_and_cannot_alter_it(replays, fitted_models):
    evidence = ogive.Evidence(replays[0].responses, np.array([0.5]))
    first, second = (evidence.copy_for_method(np.random.default_rng()) for _ in range(2))
    fit = first.fit("2PL", estimator="map")
    fit.scores["theta"] = 0.0
    for array in (fit.draws["a"], fit.covariance):
        with pytest.raises(ValueError, match="read-only"):
            array *= 0
    scores = second.fit("2pl", "map").scores
    assert fitted_models == ["2PL"]
    pd.testing.assert_frame_equal(scores, ogive.fit(evidence.responses, "2PL", "map").scores)


def test_each_call_is_charged_once_for_a_shared_fit(replays):
    shared_fits, reused_cpu_seconds = model_fitting.SharedFits(), []
    for request_count in (2, 1, 3):
        shared_fits.start_call()
        for _ in range(request_count):
            shared_fits.get_fit(replays[0].responses, "2PL", "map", {})
        reused_cpu_seconds.append(shared_fits.reused_cpu_seconds)
    assert reused_cpu_seconds[0] == 0  # the first call's own CPU time includes the fit
    assert reused_cpu_seconds[1] == reused_cpu_seconds[2]
    assert reused_cpu_seconds[1] > 0


def test_failed_fit_is_shared(fitted_models):
    evidence = ogive.Evidence(Responses.from_codes(np.tri(12, 3, 1)), np.array([0.5]))
    for _ in range(2):
        with pytest.raises(ogive.EstimationError):
            evidence.fit("2PL", "mml")
    assert fitted_models == ["2PL"]


def test_group_names_a_covariate(replays):
    fit = replays[0].evidence.fit("1PL", "map", group="site")
    assert fit.responses.group_labels == ("north", "south")
