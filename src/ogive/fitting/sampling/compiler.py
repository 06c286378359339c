"""Compile Stan programs into a per-user cache, once for each toolchain and type of CPU."""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import asdict
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
lazy import cmdstanpy

from ogive import bundled
from ogive.atomic import write_atomically, write_text
from ogive.digests import hash_file, hash_values
from ogive.errors import UserError
from ogive.fitting.sampling.toolchain import detect_toolchain


def read_stan_source(program: str, **include_sources: str) -> str:
    """Return the source of a bundled `program`, with its includes resolved and comments removed.

    `include_sources` overrides included files by name.
    """

    def resolve_include(match: re.Match[str]) -> str:
        return include_sources.get(match[1]) or read_stan_source(match[1])

    text = (bundled.STAN / f"{program}.stan").read_text(encoding="utf-8")
    text = re.sub(r"#include (\w+)\.stan", resolve_include, text)
    lines = re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL).splitlines()
    return "\n".join(line.strip() for line in lines if line.strip())


@cache
def get_executable(program: str, **include_sources: str) -> Path:
    """Return the cached executable. A lock ensures that only one of concurrent jobs compiles it."""
    source = read_stan_source(program, **include_sources)
    path = _get_cache_path(program, source)
    if not _is_valid_executable(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_valid_executable(path):
                _compile_program(program, source, path)
    return path.absolute()


def is_compiled(program: str) -> bool:
    return _is_valid_executable(_get_cache_path(program, read_stan_source(program)))


def _get_cache_path(program: str, source: str) -> Path:
    directory = Path(os.environ.get("OGIVE_CACHE") or user_cache_path("ogive"))
    return directory / f"{program}-{hash_values(source, asdict(detect_toolchain()))}"


def _is_valid_executable(path: Path) -> bool:
    checksum_path = path.with_suffix(".sha256")
    is_executable = checksum_path.is_file() and os.access(path, os.X_OK)
    return is_executable and checksum_path.read_bytes() == hash_file(path).encode()


def _compile_program(program: str, source: str, path: Path) -> None:
    toolchain = detect_toolchain()
    cmdstanpy.set_make_env(toolchain.make)
    print(f"Compiling {program}.stan, once. This takes a minute or two.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="ogive-") as directory, cmdstanpy.disable_logging():
        source_path = Path(directory, f"{program}.stan")
        source_path.write_text(source, encoding="utf-8")
        try:
            executable = cmdstanpy.compile_stan_file(
                source_path, stanc_options={"O1": True}, cpp_options=toolchain.make_variables
            )
        except ValueError as error:
            raise UserError(f"{program}.stan did not compile.\n{str(error)[-3000:]}") from None
        with write_atomically(path) as temporary_path:
            shutil.copy(executable, temporary_path)
        write_text(path.with_suffix(".sha256"), hash_file(path))
