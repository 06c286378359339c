"""What `ogive check` prints for common mistakes in plug-ins and configs."""

import json

import pytest

from ogive import UserError
from ogive.study.execution.check import check_study

PLUGIN = """
import ogive

def generate_without_rng(n_persons, n_items):
    pass

def estimate_theta(evidence):
    return ogive.Estimate(theta=evidence.responses.codes.mean(axis=1))

def estimate_p_value(evidence):
    return ogive.Estimate(p_values=0.5)

def raise_estimation_error(evidence):
    raise ogive.EstimationError("no estimate")

def return_dict(evidence):
    return {}

def raise_value_error(evidence):
    raise ValueError("from the plug-in")
"""


@pytest.fixture
def run_check(tmp_path, capsys):
    (tmp_path / "plugin.py").write_text(PLUGIN)

    def run(methods=("estimate_theta",), **changes):
        config = {"generators": ["2PL"], "n_persons": 20, "n_items": 4, "outcomes": ["theta"]}
        config["methods"] = [f"plugin.py:{method}" for method in methods]
        (tmp_path / "study.yaml").write_text(json.dumps(config | changes))
        check_study(str(tmp_path / "study.yaml"))
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"outcomes": ["theta", "rejection"]}, "the outcome rejection scored no method"),
        (
            {"methods": ["estimate_theta", "estimate_p_value"]},
            "no outcome scored the method estimate_p_value",
        ),
        ({"target_mcse": {"rmse": 0.1}}, "target_mcse names rmse, which no outcome gave"),
    ],
)
def test_missing_score_gives_one_warning(run_check, changes, expected):
    lines = run_check(**changes).splitlines()
    verdicts = [line for line in lines if line.startswith(("Warning", "No errors"))]
    assert verdicts == [f"Warning: {expected}."]


def test_outcomes_of_different_methods_give_no_warning(run_check):
    methods = ["estimate_theta", "estimate_p_value", "raise_estimation_error"]
    output = run_check(methods, outcomes=["theta", "rejection"], target_mcse={"theta_rmse": 0.1})
    assert "No errors." in output


def test_invalid_result_prints_message_without_traceback(run_check):
    output = run_check(["return_dict"])
    assert "must return ogive.Estimate" in output
    assert "Traceback" not in output


def test_plugin_error_prints_traceback(run_check):
    assert "in raise_value_error" in run_check(["raise_value_error"])


def test_generator_without_rng_is_rejected(run_check):
    with pytest.raises(UserError, match="must take rng as its first argument"):
        run_check(generators=["plugin.py:generate_without_rng"])
