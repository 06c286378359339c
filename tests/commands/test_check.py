"""`ogive check`, run in this process."""

import json
import re
import traceback

import pytest
from click.testing import CliRunner
from engine_helpers import write_files

from ogive.cli import ogive
from ogive.errors import UserError

PLUGIN = """
import time, warnings
import ogive

def count(evidence):
    warnings.warn("rough estimate")
    time.sleep(0.05)
    return ogive.Estimate(theta=evidence.responses.codes.sum(axis=1))

def refuse(evidence):
    raise ogive.EstimationError("flat likelihood")

def divide(evidence):
    denominator = len(evidence.responses.ids) - 20
    return ogive.Estimate(p_values=1 / denominator)

def average(evidence):
    return evidence.average(evidence.weights["item", "bma+"])
"""
CONFIG = {"replications": 1000, "generators": ["2PL", "3PL"], "n_persons": [20, 40], "n_items": 4}


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(names, *arguments, source=PLUGIN, **overrides):
        config = CONFIG | {"methods": [f"mine.py:{name}" for name in names], "outcomes": "theta"}
        write_files(tmp_path, {"mine.py": source, "study.yaml": json.dumps(config | overrides)})
        return CliRunner().invoke(ogive, ["check", "study.yaml", *arguments])

    return run


def test_check_calls_everything_and_writes_nothing(run_check, tmp_path):
    result = run_check(["count", "refuse"])
    assert result.exit_code == 0
    for text in ("generator 3PL", "Warning: rough estimate", "flat likelihood", "theta_rmse"):
        assert text in result.output
    minutes = int(re.search(r"(\d+) min on one core", result.output)[1])
    assert minutes >= 3  # 4 conditions of 1,000 calls that sleep for 0.05 s
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.py", "study.yaml"]


def test_error_has_a_traceback_in_the_original_file(run_check, tmp_path):
    result = run_check(["divide"])
    assert result.exit_code == 1
    assert re.findall(r'File "(.*)"', result.output) == [str(tmp_path / "mine.py")]


def test_only_selects_conditions(run_check):
    assert run_check(["divide"], "--only", "n_persons=40").exit_code == 0


def test_debugger_opens_in_the_failing_frame(run_check, monkeypatch):
    tracebacks = []
    monkeypatch.setattr("pdb.post_mortem", tracebacks.append)
    run_check(["divide"], "--pdb")
    *_, (frame, _) = traceback.walk_tb(*tracebacks)
    assert frame.f_locals["denominator"] == 0


def test_import_error_has_a_traceback(run_check):
    result = run_check(["count"], source="\nraise KeyError('bank')")
    assert isinstance(result.exception, UserError)
    assert "line 2, in <module>" in result.output


def test_bare_function_gets_the_fits_that_it_reads(run_check):
    overrides = {"generators": "2PL", "n_persons": 40, "models": "1PL", "outcomes": "curves"}
    result = run_check(["average"], **overrides)
    assert re.findall(r"^  (\w+ \w+):", result.output, re.MULTILINE) == [
        *("generator 2PL", "model 1PL", "model weights", "method average")
    ]
