import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from ogive.fitting.sampling import compiler, toolchain
from ogive.installed import ENVIRONMENT_BIN

detect_uncached = toolchain.detect_toolchain.__wrapped__


@pytest.fixture
def threaded_cmdstan(tmp_path, monkeypatch):
    """Point CMDSTAN at links to the installed CmdStan, with STAN_THREADS=true in make/local."""
    installed = toolchain.find_cmdstan_directory()
    directory = tmp_path / "cmdstan"
    (directory / "make").mkdir(parents=True)
    for path in [*installed.iterdir(), *(installed / "make").iterdir()]:
        if path not in (installed / "make", installed / "make/local"):
            (directory / path.relative_to(installed)).symlink_to(path)
    make_local = toolchain.detect_toolchain().make_local
    (directory / "make/local").write_text(f"{make_local}\nSTAN_THREADS=true\n")
    monkeypatch.setenv("CMDSTAN", str(directory))
    return directory


def test_flags_that_the_compiler_rejects_are_not_used(tmp_path, monkeypatch):
    (tmp_path / "cxx").write_text('#!/bin/sh\ncase "$*" in *-muse-unaligned*) exit 1;; esac\n')
    (tmp_path / "cxx").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "cxx"))
    assert "CXXFLAGS_OPTIM" not in detect_uncached().make_variables


@pytest.mark.skipif(not (ENVIRONMENT_BIN / "cmdstan").is_dir(), reason="not a conda environment")
def test_inactive_environment_uses_the_same_toolchain():
    script = "from ogive.fitting.sampling.toolchain import *; print(vars(detect_toolchain()))"
    environment = {"PATH": "/nonexistent", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == str(asdict(toolchain.detect_toolchain()))


def test_make_local_changes_the_compile_cache_path(threaded_cmdstan, monkeypatch):
    monkeypatch.setattr(compiler, "detect_toolchain", detect_uncached)
    threaded_path = compiler._get_cache_path("items", "source")
    (threaded_cmdstan / "make/local").write_text("")
    assert compiler._get_cache_path("items", "source") != threaded_path


def test_make_variables_override_stan_threads(threaded_cmdstan):
    detected = detect_uncached()
    command = [detected.make, "-C", threaded_cmdstan, "print-CXXFLAGS_THREADS"]
    overrides = [f"{name}={value}" for name, value in detected.make_variables.items()]
    assert "-DSTAN_THREADS" in subprocess.check_output(command, text=True)
    assert "-DSTAN_THREADS" not in subprocess.check_output([*command, *overrides], text=True)
