"""Studies with plug-ins in R: keys, failures, and the errors for a missing installation."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from engine_helpers import plan_jobs, run_jobs, write_files
from helpers import ROOT, requires_r, write_config

from ogive import UserError
from ogive.study.config.files import load_study
from ogive.study.planning import builder
from ogive.study.plugins.r import installation, session
from ogive.study.plugins.snapshot import create_snapshots

METHOD = """source("helpers.R")
scale <- read.csv("scale.csv")$value
f <- function(evidence, max.iter = 1) list(values = c(x = shift(scale * max.iter)))
"""
OUTCOME = "g <- function(estimate, truth) c(x = estimate$values$x)"


def write_study(directory, files, **overrides):
    write_files(directory, {"outcome.R": OUTCOME} | files)
    settings = {"methods": ["method.R:f"], "outcomes": ["outcome.R:g"]}
    return write_config(directory, **settings | overrides)


@requires_r
def test_sourced_files_data_and_versions_are_in_the_key(tmp_path, monkeypatch):
    files = {
        "method.R": METHOD,
        "helpers.R": "shift <- function(x) x + 1",
        "scale.csv": "value\n10\n",
    }
    methods = [{"name": "method.R:f", "options": {"max.iter": [2, 3]}}]
    config_file, root = write_study(tmp_path, files, methods=methods), tmp_path / "out"

    def run_study():
        run_jobs(config_file, root)
        return pd.read_csv(root / "outcomes.csv").set_index("max.iter")["value"].to_dict()

    def has_pending_calls():
        return any(job.blocks for job in plan_jobs(config_file, root).values())

    assert run_study() == {2: 21, 3: 31}
    assert json.loads((root / "run.json").read_text())["packages"].keys() >= {"R", "R:stats"}
    write_files(tmp_path, {"unused.R": "h <- function(evidence) NULL"})
    assert not has_pending_calls()
    write_files(tmp_path, {"scale.csv": "value\n100\n"})
    assert has_pending_calls()
    write_files(tmp_path, files | {"helpers.R": "shift <- function(x) x + 2"})
    assert run_study() == {2: 22, 3: 32}
    versions = installation.get_r_versions() | {"R:stats": "0"}
    monkeypatch.setattr(builder, "get_r_versions", lambda: versions)
    assert has_pending_calls()


@requires_r
def test_each_kind_of_failure_costs_only_its_own_calls(tmp_path):
    method = """f <- function(evidence, mode) {
      switch(mode, error = undefined, none = stop_estimation("flat"),
             crash = base::quit(status = 3), hang = repeat {})
      warning("slow")
      list(values = c(x = 1))
    }"""
    modes = ["error", "none", "crash", "hang", "ok"]
    methods = [{"name": "method.R:f", "options": {"mode": modes}, "timeout": 1}]
    config_file = write_study(tmp_path, {"method.R": method}, methods=methods, replications=1)
    run_jobs(config_file, tmp_path / "out")
    failures = pd.read_csv(tmp_path / "out/failures.csv")
    assert failures.set_index("mode")["error"].to_dict() == {
        "error": "RError: in f(evidence, mode = \"error\"): object 'undefined' not found",
        "none": "EstimationError: flat",
        "crash": "Crash: its process ended with status 3",
        "hang": "TimeoutError: the call ran for over its timeout of 1 s",
    }
    assert pd.read_csv(tmp_path / "out/warnings.csv")["message"].tolist() == ["slow"]
    outcomes = pd.read_csv(tmp_path / "out/outcomes.csv")
    assert outcomes.set_index("mode")["value"].dropna().to_dict() == {"ok": 1}


def test_a_computed_name_includes_every_r_file(tmp_path):
    files = {"method.R": 'lapply(list.files("R"), source)', "R/fit.R": "h <- function(evidence) 1"}
    write_files(tmp_path, files)
    config = {"methods": ["method.R:f"]}
    snapshots = create_snapshots(config, tmp_path / "s.yaml", tmp_path, tmp_path / "copy")
    assert list(snapshots["method.R"].digests) == ["R/fit.R", "method.R"]


@requires_r
@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("f <- function(evidence) {", {}, "method.R:2:0: unexpected end of input"),
        ("library(absent)", {}, "there is no package called .absent."),
        ("quit()", {}, "must not end the R session"),
        ("h <- function(evidence) 1", {}, "method.R defines no 'f'"),
        ("f <- function(evidence, size) 1", {}, "option size has no default"),
        ("f <- function(evidence) 1", {"models": ["method.R:f"]}, "must be written in Python"),
        ("", {"methods": ["absent.R:f"]}, "There is no R file"),
    ],
)
def test_a_config_error_names_its_cause(tmp_path, source, overrides, message):
    with pytest.raises(UserError, match=message):
        load_study(write_study(tmp_path, {"method.R": source}, **overrides))


@pytest.mark.parametrize(
    ("home", "message"),
    [("", "Put Rscript on PATH, or set R_HOME"), ("absent", "absent, which has no bin/Rscript")],
)
def test_missing_r_gives_advice(tmp_path, monkeypatch, home, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("R_HOME", home)
    with pytest.raises(UserError, match=message):
        session.start_session.__wrapped__()


@requires_r
def test_missing_rpy2_gives_advice(monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    with pytest.raises(UserError, match="pip install rpy2"):
        session.start_session.__wrapped__()


def test_a_study_without_r_does_not_import_rpy2(tmp_path):
    script = """
import pathlib, sys
from ogive.study.config.files import load_study
from ogive.study.planning.builder import build_plan, get_installed_versions
assert "R" not in get_installed_versions(build_plan(load_study(pathlib.Path(sys.argv[1]))))
assert "rpy2" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script, ROOT / "examples/type-i-error/study.yaml"], check=True
    )
