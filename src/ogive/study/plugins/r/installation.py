"""Locate R, and report the versions of R and its packages."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ogive.errors import UserError

# Of a package in several libraries, the first is the one that R loads.
VERSIONS_SCRIPT = """
versions <- utils::installed.packages()[, "Version"]
versions <- versions[!duplicated(names(versions))]
writeLines(c("", paste0("R=", getRversion()), paste0("R:", names(versions), "=", versions)))
"""


def is_r_file(file: str | Path) -> bool:
    return Path(file).suffix.lower() == ".r"


def configure_r() -> str:
    """Set R's environment variables for this process and its children, and return R_HOME."""
    home = os.environ.get("R_HOME")
    if not home:
        if not (rscript := shutil.which("Rscript")):
            raise UserError("A plug-in in R needs R. Put Rscript on PATH, or set R_HOME.")
        home = os.environ["R_HOME"] = _run_script(rscript, "cat(R.home())", "--vanilla")
    elif not shutil.which("Rscript", path=Path(home, "bin")):
        raise UserError(f"R_HOME is {home}, which has no bin/Rscript. Correct it or unset it.")
    # R would prefer these files in the working directory, which differs between processes.
    os.environ.setdefault("R_PROFILE_USER", "~/.Rprofile")
    os.environ.setdefault("R_ENVIRON_USER", "~/.Renviron")
    return home


@cache
def get_r_versions() -> dict[str, str]:
    """Return the versions of R, as `R`, and of every installed package, as in `R:mirt`."""
    output = _run_script(Path(configure_r(), "bin", "Rscript"), VERSIONS_SCRIPT)
    return dict(sorted(re.findall(r"^(R|R:\S+)=(\S+)$", output, re.MULTILINE)))


def _run_script(rscript: str | Path, script: str, *options: str) -> str:
    command = [str(rscript), *options, "--default-packages=utils", "-"]
    process = subprocess.run(command, input=script, capture_output=True, text=True)
    if process.returncode:
        raise UserError(f"{rscript} failed: {process.stderr.strip()}")
    return process.stdout
