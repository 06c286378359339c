import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # tests run in parallel

import shutil

import pytest
from filelock import FileLock
from helpers import ROOT, run_cli, write_config
from hypothesis import settings

from ogive.study.plugins.r.installation import get_r_versions

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Path fragments, in running order. Tests that need no Stan run while it compiles, and the slowest
# tests follow them, so that they do not delay the end of a parallel run.
TEST_ORDER = ("reader/", "simulation/", "_config", "_distance", "_examples", "_cluster", "study/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [fragment not in item.location[0] for fragment in TEST_ORDER])


@pytest.fixture(scope="session")
def reference_data_directory():
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip(f"the reference data directory {directory} does not exist")
    return directory


@pytest.fixture
def mirt_installation():
    if "R:mirt" not in get_r_versions():
        pytest.skip("the R package mirt is not installed; `make test` installs it")


@pytest.fixture(scope="session")
def completed_study_directory(tmp_path_factory, worker_id):
    """A directory with study.yaml and its results in out/. Tests must not modify it."""
    worker_directory = tmp_path_factory.getbasetemp()
    session_directory = worker_directory if worker_id == "master" else worker_directory.parent
    directory = session_directory / "completed_study"
    with FileLock(directory / "lock"):
        if not (directory / "out/report.html").exists():
            run_cli("run", write_config(directory), "--out", directory / "out")
    return directory


@pytest.fixture
def copied_results_directory(completed_study_directory, tmp_path):
    """A copy of the completed results without .snakemake/, as if fetched from a cluster."""
    return shutil.copytree(
        completed_study_directory / "out",
        tmp_path / "moved out",
        ignore=shutil.ignore_patterns(".snakemake"),
    )
