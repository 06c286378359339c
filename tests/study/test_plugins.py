"""A plug-in that fails, hangs, prints or keeps state harms no other, and is reported."""

from pathlib import Path

import pandas as pd
import pytest
from engine_helpers import count_records, run_jobs, write_files
from helpers import write_config

import ogive
from ogive.study.execution.workers import MAX_LOG_BYTES
from ogive.study.plugins.loader import PluginLoader
from ogive.study.storage.formats import open_study

PLUGINS = """
import os, signal, time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
import numpy as np
import ogive

without_fits = partial(ogive.Method, needs_fits=False)
MODULE_RNG = np.random.default_rng(1)
POOL = ThreadPoolExecutor(1)  # as in Polars, a forked copy of a used pool would deadlock
POOL.submit(int).result()

def create_curves(probability=0.5):
    return ogive.Curves(np.full((9, 6), probability))

def is_unlucky(evidence):
    return evidence.rng.random() < 0.5

@without_fits
def mutate_codes(evidence):
    evidence.responses.codes[...] = 0

def mutate_weights(evidence):
    weights = evidence.weights["item", "bma+"]
    weights **= 0.1

@without_fits
def flaky(evidence, mode: str):
    if is_unlucky(evidence) and "IS_FIXED" not in os.environ:
        if mode == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        raise {"file": FileNotFoundError, "memory": MemoryError, "exit": SystemExit}[mode]("failed")
    return create_curves()

@without_fits
def hanging(evidence):
    time.sleep(600 * is_unlucky(evidence))
    return create_curves()

@without_fits
def verbose(evidence):
    print("x" * 3_000_000)
    raise ValueError("y" * 1_000_000)

percent = without_fits(lambda evidence: create_curves(50))
threaded = without_fits(lambda evidence: POOL.submit(create_curves).result())
stateful = without_fits(lambda evidence: create_curves(MODULE_RNG.random()))
global_rng = without_fits(lambda evidence: create_curves(np.random.rand()))

def draw_statefully(rng, n_items):
    b = MODULE_RNG.normal(size=n_items)
    return ogive.TrueItems(lambda theta: 1 / (1 + np.exp(b - theta)))

def draw_constant(rng, n_items, code=""):
    return ogive.TrueItems(lambda theta: 0 * theta + [0.5] * n_items)

def get_x(estimate, truth):
    return {"x": estimate.values["x"]}
"""


@pytest.fixture
def run_study(tmp_path):
    write_files(tmp_path, {"mine.py": PLUGINS})

    def run(**changes):
        config = write_config(tmp_path, **{"replications": 4, "block_size": None} | changes)
        run_jobs(config, tmp_path / "out")
        return ogive.load(tmp_path / "out")

    return run


def test_a_failure_costs_one_method_one_replication(run_study, tmp_path, monkeypatch):
    flaky = {"name": "mine.py:flaky", "options": {"mode": ["crash", "file", "memory", "exit"]}}
    results = run_study(methods=["mine.py:mutate_codes", "mine.py:percent", flaky, "KS"])
    failure_counts = results.failures.groupby("method").size().to_dict()
    lost_count = failure_counts["flaky"] // 4
    assert 0 < lost_count < 4
    assert failure_counts == {"flaky": 4 * lost_count, "percent": 4, "mutate_codes": 4}
    assert set(results.failures["stage"]) == {"user_method"}
    for text in ("SIGSEGV", "MemoryError", "read-only", "[0, 1]"):
        assert text in " ".join(results.failures["error"])
    counts = results.outcomes.groupby("method")[["replications", "failed"]].max()
    expected_counts = [[4, 0], [4 - lost_count, lost_count], [0, 4]]
    assert counts.loc[["KS", "flaky", "mutate_codes"]].to_numpy().tolist() == expected_counts
    reader = open_study(tmp_path / "out")
    assert reader.count_replications(reader.plan.conditions[0]) == (0, 4, 0)

    monkeypatch.setenv("IS_FIXED", "1")
    fixed = run_study(methods=[flaky, "KS"])
    assert "failures" not in fixed.tables
    assert set(fixed.outcomes["replications"]) == {4}
    assert count_records(tmp_path / "out")["smooth flaky, mode='crash'"] == 4 + lost_count


def test_a_method_cannot_change_the_weights_of_another(copied_results_directory):
    write_files(copied_results_directory.parent, {"mine.py": PLUGINS})
    expected = ogive.load(copied_results_directory).rmse.query("method == 'IA'")["rmse"].tolist()
    run_jobs(
        write_config(copied_results_directory.parent, methods=["mine.py:mutate_weights", "IA"]),
        copied_results_directory,
    )
    results = ogive.load(copied_results_directory)
    assert results.failures["error"].str.contains("read-only").tolist() == [True] * 3
    assert results.rmse["rmse"].tolist() == expected


def test_a_timeout_costs_the_replications_that_exceed_it(run_study):
    results = run_study(methods=[{"name": "mine.py:hanging", "timeout": 0.3}])
    assert set(results.failures["error"]) == {
        "TimeoutError: the call ran for over its timeout of 0.3 s"
    }
    assert 0 < len(results.failures) < 4
    assert set(results.outcomes["replications"]) == {4 - len(results.failures)}


def test_logs_and_messages_are_capped(run_study, tmp_path):
    results = run_study(methods="mine.py:verbose")
    assert results.failures["error"].str.len().max() < 1100
    (log,) = tmp_path.glob("out/_ogive/runs/*/logs/user_method-1.log")
    assert MAX_LOG_BYTES <= log.stat().st_size < MAX_LOG_BYTES + 100


def test_only_a_method_with_its_own_random_generator_is_named(run_study, tmp_path):
    methods = ["mine.py:stateful", "mine.py:global_rng", "mine.py:threaded"]
    results = run_study(methods=methods)
    assert results.metadata["unrepeatable"] == ["method stateful"]
    assert "The method stateful gave different results in two identical calls" in repr(results)
    assert set(results.outcomes["replications"]) == {4}
    record_counts = count_records(tmp_path / "out")
    run_study(methods=methods)
    assert count_records(tmp_path / "out") == record_counts


def test_a_generator_with_its_own_random_generator_stops_the_run(run_study):
    with pytest.raises(ogive.UserError, match="generator draw_statefully drew different data"):
        run_study(generators="mine.py:draw_statefully", methods="KS")


def test_replay_skips_a_failed_method_and_uses_its_fixed_source(run_study, tmp_path):
    run_study(methods=["mine.py:percent", "KS"], replications=1)
    with pytest.warns(ogive.Caution, match="percent failed with ValueError"):
        assert [estimate.method for estimate in ogive.replay(tmp_path / "out", 1).estimates] == [
            "KS"
        ]
    with pytest.raises(ValueError, match="percent must give"):
        ogive.replay(tmp_path / "out", 1).run_method("percent")
    write_files(tmp_path, {"mine.py": PLUGINS.replace("create_curves(50)", "create_curves(0.25)")})
    assert ogive.replay(tmp_path / "out", 1).curves[0].probability == pytest.approx(0.25)


def test_a_lazy_import_is_resolved_when_the_plugin_loads(tmp_path):
    source = "lazy from lazy_helper import score\nlazy from absent import other"
    write_files(tmp_path, {"mine.py": source, "lazy_helper.py": "def score(e, t): return 22"})
    loader = PluginLoader(Path(tmp_path))
    assert loader.load_outcome("mine.py:score").value(None, None) == 22
    with pytest.raises(ogive.UserError, match=r"mine\.py failed to load: .*absent"):
        loader.load_outcome("mine.py:other")


def test_an_outcome_that_scores_no_method_is_named(run_study):
    summary = repr(run_study(methods="KS", outcomes=["curves", "mine.py:get_x"]))
    assert "outcome get_x scored no method, as the estimates or the truth lack 'x'" in summary


def test_levels_that_look_like_numbers_stay_distinct(run_study):
    generator = {"name": "mine.py:draw_constant", "options": {"code": ["01", "1", "1.0"]}}
    results = run_study(generators=[generator], methods="KS", replications=1)
    for table in (results.rmse, results.replications):
        assert list(pd.unique(table["code"])) == ["01", "1", "1.0"]
