"""Locate CmdStan, and report the versions of installed software."""

import os
import platform
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

lazy import cmdstanpy

from ogive.errors import UserError

INSTALLATION_ADVICE = (
    "In an active conda environment, `conda install -c conda-forge cmdstan` installs CmdStan and "
    "its compiler. In a clone, `make env` does. For another installation, set CMDSTAN. The "
    "estimators mml and map need neither, except for the two-tier model."
)
MAIN_PACKAGES = (
    "ogive",
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
    "arviz-stats",
    "cmdstanpy",
    "snakemake",
)
# conda-forge installs CmdStan, make and the compiler here. It need not be on PATH.
ENVIRONMENT_BIN = Path(sys.prefix, "bin")


def find_cmdstan_directory() -> Path:
    """Return $CMDSTAN, or else the CmdStan of this Python's environment, or else cmdstanpy's."""
    directory = Path(os.environ.get("CMDSTAN") or ENVIRONMENT_BIN / "cmdstan")
    if (directory / "makefile").is_file():  # importing cmdstanpy would slow every command
        os.environ["CMDSTAN"] = str(directory)  # where cmdstanpy looks when it compiles
        return directory
    try:
        return Path(cmdstanpy.cmdstan_path())
    except ValueError:
        raise UserError(f"CmdStan was not found. {INSTALLATION_ADVICE}") from None


def get_cmdstan_version() -> str:
    makefile = (find_cmdstan_directory() / "makefile").read_text(encoding="utf-8")
    return re.findall(r"CMDSTAN_VERSION := (\S+)", makefile)[0]


def find_cmdstan_version() -> str | None:
    """Return the version of CmdStan, or None if it is not installed."""
    with suppress(UserError):
        return get_cmdstan_version()
    return None


@cache
def get_main_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    if cmdstan_version := find_cmdstan_version():
        versions["cmdstan"] = cmdstan_version
    return versions | {package: metadata.version(package) for package in MAIN_PACKAGES}


@cache
def get_package_versions() -> dict[str, str]:
    """Return the version of every installed package. Of duplicates, the first on sys.path wins."""
    headers = [distribution.metadata for distribution in metadata.distributions()]
    versions = {
        header["Name"]: header["Version"]
        for header in reversed(headers)
        if header and "Name" in header
    }
    return dict(sorted(versions.items()))
