"""Find CmdStan, make and a C++ compiler, and select the flags that they accept."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

from ogive.errors import UserError
from ogive.installed import (
    ENVIRONMENT_BIN,
    INSTALLATION_ADVICE,
    find_cmdstan_directory,
    get_cmdstan_version,
)

# These go on make's command line, which overrides CmdStan's make/local. The programs overwrite
# their data buffers, so they are never built for threads.
BASE_VARIABLES = {
    "PRECOMPILED_HEADERS": "false",
    "CPPFLAGS_OPTIM": "-O3 -DNDEBUG",
    "STAN_THREADS": "",
}
# Native vector instructions. CmdStan's stock main.o is built without them, and frees what
# the model allocates, so both must use plain malloc and assume no alignment. Use all or none.
VECTOR_FLAGS = (
    "-march=native -DEIGEN_MAX_ALIGN_BYTES=16 -DEIGEN_MAX_STATIC_ALIGN_BYTES=16"
    " -DEIGEN_MALLOC_ALREADY_ALIGNED=1 -Wa,-muse-unaligned-vector-move"
)
# Eigen vectorises explicitly, so GCC's higher levels add much compile time and little speed.
# Without -fexpensive-optimizations it omits vzeroupper, which makes libm several times slower.
OPTIMIZATION_FLAGS = "-O1 -fexpensive-optimizations -fstrict-aliasing -fno-tree-vectorize -DNDEBUG"
# These override BASE_VARIABLES if the compiler accepts them, as GCC does on x86-64.
NATIVE_VARIABLES = {
    "CXXFLAGS_OPTIM": VECTOR_FLAGS,
    "CPPFLAGS_OPTIM": OPTIMIZATION_FLAGS,
    # At link time, this only flushes subnormal numbers to 0. They halve the CLL's speed.
    "LDFLAGS_OPTIM": "-ffast-math",
}


@dataclass(frozen=True)
class Toolchain:
    """The build inputs other than the Stan source. They are part of the compile cache key."""

    cmdstan_directory: str
    cmdstan_version: str
    make_local: str  # the text of CmdStan's make/local
    make: str
    make_variables: dict[str, str]
    compiler_macros: list[str]  # these identify the compiler's version and the CPU's instructions


@cache
def detect_toolchain() -> Toolchain:
    """Return the toolchain, or raise UserError with the name of the missing program."""
    cmdstan_directory = find_cmdstan_directory()
    compiler = _find_command("CXX", "*-conda-*-c++", "*-apple-darwin*-clang++", default="c++")
    make = _find_command("MAKE", "make", default="make")
    variables = BASE_VARIABLES | {"CXX": shlex.join(compiler)}
    probe_flags = f"{VECTOR_FLAGS} {OPTIMIZATION_FLAGS} -Werror -c -o {os.devnull}"
    if _compile_empty_file(compiler, probe_flags).returncode == 0:
        variables |= NATIVE_VARIABLES
    macros = _compile_empty_file(compiler, f"{variables.get('CXXFLAGS_OPTIM', '')} -dM -E").stdout
    make_local = cmdstan_directory / "make" / "local"
    return Toolchain(
        cmdstan_directory=str(cmdstan_directory),
        cmdstan_version=get_cmdstan_version(),
        make_local=make_local.read_text("utf-8", "replace") if make_local.is_file() else "",
        make=make[0],
        make_variables=variables,
        compiler_macros=sorted(macros.splitlines()),
    )


def _find_command(variable: str, *patterns: str, default: str) -> list[str]:
    """Resolve the environment `variable`, or a match in ENVIRONMENT_BIN, or else `default`."""
    installed_paths = [str(path) for pattern in patterns for path in ENVIRONMENT_BIN.glob(pattern)]
    program, *arguments = (
        shlex.split(os.environ.get(variable, "")) or installed_paths[:1] or [default]
    )
    if not (path := shutil.which(program)):
        raise UserError(
            f"Stan needs a C++ compiler and make: '{program}' was not found. {INSTALLATION_ADVICE}"
        )
    return [path, *arguments]


def _compile_empty_file(compiler: list[str], flags: str) -> subprocess.CompletedProcess[str]:
    command = [*compiler, *flags.split(), "-x", "c++", os.devnull]
    return subprocess.run(command, capture_output=True, text=True, check=False)
