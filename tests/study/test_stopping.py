"""target_mcse, and the early stop of a method that always fails."""

import json
import math
from itertools import count

import numpy as np
import pandas as pd
import pytest
from engine_helpers import count_records, plan_jobs, run_jobs, write_files
from helpers import run_cli
from hypothesis import given
from hypothesis import strategies as st

from ogive.atomic import write_atomically
from ogive.errors import UserError
from ogive.study.config.files import load_study
from ogive.study.execution.early_stopping import _get_marker_directory, describe_stopped_methods
from ogive.study.planning.target import OutcomeSummary, compute_next_count
from ogive.study.storage.cleaning import clean_study

METHODS = """
import ogive

def reject(evidence):
    rate = 0.3 if len(evidence.responses.ids) == 10 else 0.0
    return ogive.Estimate(p_values=float(evidence.rng.random() >= rate))

def divide(evidence):
    return ogive.Estimate(p_values=1 / (len(evidence.responses.ids) - 10))

def rarely_succeed(evidence):
    assert evidence.rng.random() < 0.4
    return ogive.Estimate(p_values=0.5)

test, broken, flaky = (ogive.Method(f, needs_fits=False) for f in (reject, divide, rarely_succeed))
"""
CONFIG = {
    "replications": 20,
    "generators": "2PL",
    "n_persons": [10, 11],
    "n_items": 2,
    "methods": "methods.py:test",
    "outcomes": "rejection",
}
TARGET = {"target_mcse": {"rejection_rate": 0.04}}


def write_study(directory, **overrides):
    write_files(directory, {"methods.py": METHODS, "study.yaml": json.dumps(CONFIG | overrides)})
    return directory / "study.yaml"


def find_stopping_count(values, limit=0.005, minimum=200):
    target, size = {"mcse": {"rate": limit}, "max_replications": len(values)}, minimum
    while True:
        sample = values[:size]
        summary = OutcomeSummary("rate", sample.mean(), sample.std(ddof=1) / size**0.5, size)
        if size == (size := compute_next_count(size, [summary], target)):
            return size


@pytest.mark.parametrize("minimum", [10, 200, 1000])
def test_five_percent_rate_stops_near_its_theoretical_count(minimum):
    """The exact requirement is 0.05 * 0.95 / 0.005² = 1,900 replications."""
    samples = np.random.default_rng(0).random((500, 10_000)) < 0.05
    counts = np.array([find_stopping_count(values, minimum=minimum) for values in samples])
    assert np.mean((counts >= 1500) & (counts <= 3000)) >= 0.99


@pytest.mark.parametrize("rate", [0, 1])
def test_extreme_rate_continues_until_the_rule_of_three_meets_the_target(rate):
    assert 3**0.5 / 0.005 <= find_stopping_count(np.full(10_000, rate), minimum=10) <= 400


def test_precise_continuous_outcome_stops_at_the_minimum():
    assert find_stopping_count(np.random.default_rng(0).normal(0.3, 0.01, 10_000)) == 200


@given(st.floats(0, 1), st.floats(0.003, 0.2), st.integers(2, 500))
def test_stopping_count_meets_the_target_or_is_the_maximum(rate, limit, minimum):
    values = np.random.default_rng(minimum).random(5000) < rate
    size = find_stopping_count(values, limit, minimum)
    assert minimum <= size <= 5000
    assert size == 5000 or values[:size].std(ddof=1) / size**0.5 <= limit


def test_outcome_without_values_does_not_extend_a_condition():
    target = {"mcse": {"power": 0.01, "absent": 0.01}, "max_replications": 1000}
    assert compute_next_count(50, [OutcomeSummary("power", math.nan, math.nan, 0)], target) == 50


@pytest.mark.parametrize("overrides", [{"max_replications": 50}, TARGET | {"max_replications": 5}])
def test_inconsistent_max_replications_is_refused(tmp_path, overrides):
    with pytest.raises(UserError, match="max_replications"):
        load_study(write_study(tmp_path, **overrides))


@pytest.fixture(scope="module")
def target_root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("target")
    run_cli(
        "run", write_study(directory / "study", **TARGET), "--out", directory / "out", "--cores=1"
    )
    return directory / "out"


def test_one_command_replicates_each_condition_to_its_target(target_root):
    table = pd.read_csv(target_root / "outcomes.csv").set_index("n_persons")
    assert (table.mcse <= 0.04).all()
    assert table.planned.tolist() == table.replications.tolist()
    assert 100 <= table.planned[10] <= 200  # 0.3 * 0.7 / 0.04² = 131
    assert 44 <= table.planned[11] <= 80  # a rate of 0: 3 ** 0.5 / 0.04 = 43.3
    assert plan_jobs(target_root.parent / "study/study.yaml", target_root) == {}


def test_counts_are_independent_of_block_size_and_interruptions(target_root, tmp_path):
    config, root = write_study(tmp_path / "study", block_size=17, **TARGET), tmp_path / "out"
    job_numbers = count()
    run_jobs(config, root, lambda _: next(job_numbers) < 8)
    assert count_records(root)["smooth test"] > 40  # interrupted in the second round
    run_jobs(config, root)
    assert (root / "outcomes.csv").read_text() == (target_root / "outcomes.csv").read_text()

    run_jobs(config, root, lambda _: False, force=True)  # its plan has the minimum counts
    clean_study(root)
    assert not any(job.blocks for job in plan_jobs(config, root).values())


def test_unknown_target_is_named_and_ends_the_run(tmp_path, capsys):
    config = write_study(tmp_path, methods="KS", outcomes="curves", target_mcse={"powr": 0.01})
    run_jobs(config, tmp_path / "out")
    assert "no method gave powr" in capsys.readouterr().err
    assert count_records(tmp_path / "out")["smooth KS"] == 40


@pytest.mark.parametrize("block_size", [3, 100])
def test_method_is_stopped_where_its_first_calls_fail(tmp_path, block_size):
    methods, root = ["methods.py:broken", "methods.py:flaky"], tmp_path / "out"
    config = write_study(
        tmp_path / "study", methods=methods, replications=60, block_size=block_size
    )
    schedule = run_jobs(config, root)
    table = pd.read_csv(root / "outcomes.csv").set_index(["method", "n_persons"])
    counts = table[["replications", "failed", "pending"]]
    assert counts.loc["broken"].to_numpy().tolist() == [[0, 20, 40], [60, 0, 0]]
    assert counts.loc["flaky"].pending.tolist() == [0, 0]
    message, _hint = describe_stopped_methods(root, schedule.run_id)
    assert 'File "./methods.py", line 9, in divide' in message


def test_partial_marker_gives_no_message(tmp_path):
    with write_atomically(_get_marker_directory(tmp_path, "run") / "step/condition") as path:
        path.write_text("The method was sto")
        assert describe_stopped_methods(tmp_path, "run") == []
