"""Results that a released version stored open whole.

formats/1.zip was made by d89e961, and formats/2.zip by 8e7fa7c. Neither holds images or reports.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TABLES_ONLY, run_cli

import ogive
from ogive.results.record import FORMAT_VERSION

STORED_RESULTS = [
    *((version, name) for version in (1, 2) for name in ("study", "analyze", "stability")),
    (2, "score"),
]


@pytest.fixture
def stored_directory(version, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/formats/{version}.zip", tmp_path)
    return tmp_path


def read_stored_tables(directory):
    return {path.stem: pd.read_csv(path) for path in directory.glob("*.csv")}


@pytest.mark.parametrize(("version", "name"), STORED_RESULTS)
def test_load_returns_every_stored_table(stored_directory, name):
    results = ogive.load(stored_directory / name)
    stored_tables = read_stored_tables(stored_directory / name)
    assert set(results.tables) == set(stored_tables)
    for table_name, table in stored_tables.items():
        expected = table.select_dtypes(float).dropna(axis=1, how="all")
        pd.testing.assert_frame_equal(results.tables[table_name][expected.columns], expected)
    assert ("scored" if name == "score" else "cutoff") in repr(results)


@pytest.mark.parametrize(("version", "name"), STORED_RESULTS)
def test_plot_redraws_every_figure(stored_directory, name):
    directory = stored_directory / name
    captions = json.loads((directory / "figures/captions.json").read_text())
    run_cli("plot", directory)
    assert {path.stem for path in directory.glob("figures/*.png")} == set(captions)
    assert (directory / "report.html").read_text().count("<figure") == len(captions)


@pytest.mark.parametrize(("version", "done_count"), [(1, 2), (2, 3)])
def test_status_and_summarize_reproduce_the_stored_tables(stored_directory, done_count):
    directory = stored_directory / "study"
    stored_tables = read_stored_tables(directory)
    assert f"{done_count} done, 0 pending, 0 failed" in run_cli("status", directory)
    run_cli("summarize", directory)
    for name, expected in stored_tables.items():
        actual = pd.read_csv(directory / f"{name}.csv")[expected.columns]
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_replay_returns_the_stored_replication(stored_directory):
    replay = ogive.replay(stored_directory / "study", 2)
    expected = np.load(stored_directory / "replay.npz")
    np.testing.assert_array_equal(replay.responses.codes, expected["codes"])
    np.testing.assert_array_equal(replay.theta, expected["theta"])
    np.testing.assert_array_equal(replay.truth, expected["truth"])
    assert replay.fits["2PL"].draws["a"].mean(axis=(0, 1)) == pytest.approx(expected["a"])
    assert replay.curves[0].probability == pytest.approx(expected["curves"], abs=1e-5)


@pytest.mark.parametrize("version", [2])
def test_replay_returns_a_plugins_stored_estimates(stored_directory):
    (stored_directory / "plugin.py").unlink()
    estimates = ogive.replay(stored_directory / "study", 2).estimates
    expected = np.load(stored_directory / "replay.npz")
    assert len(estimates) == expected["estimate_count"]
    np.testing.assert_array_equal(estimates[-1].theta, expected["last_theta"])


@pytest.mark.parametrize("version", [1, 2])
def test_rerun_announces_refits_and_draws_the_same_data(stored_directory, version):
    directory = stored_directory / "study"
    output = run_cli("run", stored_directory / "study.yaml", "--out", directory, *TABLES_ONLY)
    assert f"will be computed again, because they are stored in format {version}" in output
    expected_codes = np.load(stored_directory / "replay.npz")["codes"]
    np.testing.assert_array_equal(ogive.replay(directory, 2).responses.codes, expected_codes)
    assert json.loads((directory / "run.json").read_text())["format"] == FORMAT_VERSION


@pytest.mark.parametrize("version", [2])
def test_stored_calibration_reproduces_the_stored_scores(stored_directory):
    arguments = stored_directory / "analyze", stored_directory / "new.csv"
    run_cli("score", *arguments, "--out", stored_directory / "rescored")
    expected = pd.read_csv(stored_directory / "score/scores.csv")
    actual = pd.read_csv(stored_directory / "rescored/scores.csv")[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("version", [1])
def test_format_1_reports_that_it_has_no_calibration(stored_directory):
    directory = stored_directory / "analyze"
    output = run_cli("score", directory, "blot", "--out", stored_directory / "new", status=2)
    assert "format 1" in output
    with pytest.raises(ogive.UserError, match="format 1"):
        ogive.load(directory).calibration.sum_scores()
