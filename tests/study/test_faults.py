"""Runs that fail, are signalled or are killed keep their finished work, and resume."""

import contextlib
import os
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest
from engine_helpers import count_records, run_jobs, write_files
from helpers import OGIVE_COMMAND, TABLES_ONLY, read_csv_texts, run_cli, write_config

import ogive
from ogive.study.storage.locking import acquire_lock

FLAKY_GENERATOR = """
import ogive

def flaky(rng, n_items):
    if (chance := rng.random()) < 0.4:
        raise ValueError(f"drew {chance}")
    return ogive.TrueItems(lambda theta: (theta > rng.normal(size=n_items)) * 0.8 + 0.1)
"""
SLOW_METHOD = """
import os, time
import numpy as np
import ogive

def estimate(evidence):
    with open(os.environ["CALL_LOG"], "a") as log:
        log.write("x")
        call_count = log.tell()
    time.sleep(600 if call_count == int(os.environ["HANGING_CALL"]) else 0.001)
    return ogive.Curves(np.full((9, 6), evidence.rng.random()))

slow = ogive.Method(estimate, needs_fits=False)
"""


def start_run(config, root, *arguments, stderr=subprocess.DEVNULL):
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # as in the foreground
    command = [*OGIVE_COMMAND, "run", config, "--out", root, *arguments]
    return subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=restore_sigint,
    )


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def hanging_run(tmp_path, monkeypatch):
    """A run of 500 replications whose method hangs in its 400th call. It prints to stderr.txt."""
    write_files(tmp_path / "study", {"mine.py": SLOW_METHOD, "../calls": ""})
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    monkeypatch.setenv("HANGING_CALL", "400")
    changes = {"methods": "mine.py:slow", "replications": 500, "block_size": 500}
    with (tmp_path / "stderr.txt").open("w") as stderr:
        process = start_run(
            write_config(tmp_path / "study", **changes), tmp_path / "out", stderr=stderr
        )
    wait_until(lambda: (tmp_path / "calls").stat().st_size >= 400, process)
    yield process
    process.kill()
    process.wait()


def test_a_failing_replication_is_recorded_and_stops_no_other(tmp_path):
    write_files(tmp_path, {"mine.py": FLAKY_GENERATOR})
    config = write_config(tmp_path, generators="mine.py:flaky", replications=12, methods="KS")
    output = run_cli("run", config, "--out", tmp_path / "out", *TABLES_ONLY, status=1)
    failures, rmse = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("failures", "rmse"))
    assert 0 < len(failures) < 12
    assert set(rmse["replications"]) == {12 - len(failures)}
    assert f"replications failed, the first with\n    {failures['error'][0]}" in output
    assert failures["seed"].is_unique
    assert f"0 pending, {len(failures)} failed" in run_cli("status", tmp_path / "out")
    with pytest.raises(ValueError, match=failures["error"][0].removeprefix("ValueError: ")):
        ogive.replay(tmp_path / "out", failures["replication"][0])


def test_a_second_run_in_the_same_directory_is_refused(tmp_path):
    lock = acquire_lock(tmp_path / "out")
    with pytest.raises(ogive.UserError, match="Another run is using"):
        run_jobs(write_config(tmp_path, methods="KS"), tmp_path / "out")
    lock.release()


@pytest.mark.parametrize(
    ("send_signal", "number"),
    [
        (os.kill, signal.SIGKILL),
        pytest.param(os.kill, signal.SIGTERM, marks=pytest.mark.faults),
        pytest.param(os.killpg, signal.SIGINT, marks=pytest.mark.faults),
        pytest.param(os.killpg, signal.SIGKILL, marks=pytest.mark.faults),
    ],
)
def test_a_signal_ends_the_workers_and_loses_no_finished_call(
    hanging_run, tmp_path, send_signal, number
):
    workers = psutil.Process(hanging_run.pid).children(recursive=True)
    send_signal(hanging_run.pid, number)
    assert hanging_run.wait(20) != 0
    assert workers
    assert all(worker.status() == "zombie" for worker in psutil.wait_procs(workers, timeout=2)[1])
    # Two of the 399 finished calls repeated another, to check that the method is repeatable.
    assert count_records(tmp_path / "out")["smooth slow"] == 397
    run_jobs(tmp_path / "study/study.yaml", tmp_path / "out")
    assert count_records(tmp_path / "out")["smooth slow"] == 500
    assert set(ogive.load(tmp_path / "out").outcomes["replications"]) == {500}


@pytest.mark.faults
def test_the_progress_bar_names_a_long_call(hanging_run, tmp_path):
    expected = "method slow on replication 398 of generator=2PL,n_persons=60,n_items=6 has run for"
    wait_until(lambda: expected in (tmp_path / "stderr.txt").read_text(), hanging_run, timeout=60)
    assert "/1,498 calls [" in (tmp_path / "stderr.txt").read_text()


EDITED_PLUGINS = """
import subprocess
from pathlib import Path
import numpy as np
import ogive
import helper

def draw(rng, n_items):
    b = rng.choice(np.loadtxt("bank" + ".csv"), n_items) + helper.SHIFT
    return ogive.TrueItems(lambda theta: 1 / (1 + np.exp(1.5 * (b - theta))))

def estimate(evidence):
    is_rare = evidence.rng.random() < 0.4
    level = float(subprocess.check_output("sh *.sh", shell=True)) if is_rare else 0.5
    return ogive.Curves(np.tile(level * evidence.responses.codes.mean(axis=0), (9, 1)))

external = ogive.Method(estimate, needs_fits=False)

def mixed(evidence):
    share = float(next(Path(__file__).parent.glob("*.txt")).read_text())
    return evidence.average([share, 1 - share])
"""
EDITS = {
    "helper.py": ["SHIFT = 0", "SHIFT = 1", "SHIFT = 0  # a comment"],
    "bank.csv": ["-1\n0\n1\n" * 20 + value for value in "23"],
    "level.sh": ["echo 0.9", "echo 0.1"],
    "share.txt": ["0.2", "0.7"],
    "replications": [4, 6],
    "block_size": [1, 3, None],
    "seed": [1, 2],
    "outcomes": [["curves"], ["curves", "theta"]],
}


class EditedStudy:
    """A study whose files and config keys take random values from EDITS."""

    def __init__(self, directory, rng, methods):
        self.directory, self.rng, self.methods = directory, rng, methods
        self.state = {name: values[0] for name, values in EDITS.items()}

    def edit(self):
        for name in self.rng.choice(list(EDITS), 2):
            self.state[name] = EDITS[name][self.rng.integers(len(EDITS[name]))]
        files = {name: text for name, text in self.state.items() if "." in name}
        write_files(self.directory, files | {"mine.py": EDITED_PLUGINS})
        keys = {name: value for name, value in self.state.items() if name not in files}
        return write_config(self.directory, generators="mine.py:draw", methods=self.methods, **keys)


def test_any_history_of_edits_and_partial_runs_equals_a_fresh_run(tmp_path):
    rng = np.random.default_rng(0)
    study = EditedStudy(tmp_path / "study", rng, ["KS", "mine.py:external"])

    def edit_and_choose(job):
        study.edit()
        return job.rule != "aggregate" and rng.random() < 0.8

    for step in range(3):
        run_jobs(study.edit(), tmp_path / "out", edit_and_choose)
        config = study.edit()
        for name in ("out", f"fresh{step}"):
            run_jobs(config, tmp_path / name)
        assert read_csv_texts(tmp_path / "out") == read_csv_texts(tmp_path / f"fresh{step}")


@pytest.mark.faults
@pytest.mark.parametrize("seed", [1, 2])
def test_any_history_of_edits_and_kills_equals_a_fresh_run(tmp_path, seed):
    rng = np.random.default_rng(seed)
    study = EditedStudy(tmp_path / "study", rng, ["TA", "mine.py:external", "mine.py:mixed"])
    for step in range(1, 7):
        process = start_run(study.edit(), tmp_path / "out", *["--force"] * (rng.random() < 0.3))
        for _ in range(2):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(1, 4))
            config = study.edit()  # during the run
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if step % 2 == 0:
            run_cli("run", config, "--out", tmp_path / "out", *TABLES_ONLY)
            run_jobs(config, tmp_path / f"fresh{step}")
            assert read_csv_texts(tmp_path / "out") == read_csv_texts(tmp_path / f"fresh{step}")


@pytest.mark.faults
def test_ten_kills_at_random_times_change_no_table(tmp_path):
    config = write_config(tmp_path, replications=30, block_size=7, n_persons=100, n_items=10)
    root, rng = tmp_path / "out", np.random.default_rng(0)
    for index, count in enumerate(np.sort(rng.integers(0, 20, 10))):
        process = start_run(config, root)
        wait_until(lambda count=count: count_records(root)["fit 1PL"] >= count, process)
        time.sleep(rng.uniform(0, 1.5))
        assert process.poll() is None
        (os.kill if index % 2 else os.killpg)(process.pid, signal.SIGKILL)
        process.wait()
    run_cli("run", config, "--out", root)
    assert set(count_records(root).values()) == {30}
    run_jobs(config, tmp_path / "fresh")
    assert read_csv_texts(root) == read_csv_texts(tmp_path / "fresh")


@pytest.mark.faults
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_run_resumes_after_a_full_disk(completed_study_directory, tmp_path):
    script = 'mount -t tmpfs -o size=300k small disk && ! "$@" && mount -o remount,size=50m disk'
    script += ' && "$@" && cp disk/out/*.csv .'
    (tmp_path / "disk").mkdir()
    prefix = ["unshare", "--mount", "bash", "-c", script, "-"]
    output = run_cli(
        "run", write_config(tmp_path), "--out", "disk/out", prefix=prefix, cwd=tmp_path
    )
    assert "No space left" in output
    assert read_csv_texts(tmp_path) == read_csv_texts(completed_study_directory / "out")
