"""The R session that is embedded in this process, and the calls into it."""

import importlib.util
import os
import signal
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any

lazy import rpy2.rinterface as rinterface

from ogive.errors import EstimationError, UserError
from ogive.study.plugins.r.conversion import convert_from_r, convert_to_r
from ogive.study.plugins.r.installation import configure_r

SOURCE_FILES = sorted(Path(__file__).parent.glob("*.R"))
MAX_SEED = 2**31 - 1
MAX_TRACEBACK_DEPTH = 30
R_OPTIONS = ("ogive", "--quiet", "--no-save", "--no-restore")


class RError(Exception):
    """An error in R code. Its note holds R's call stack."""


class RWarning(UserWarning):
    """A warning from R code."""


@cache
def start_session() -> Any:
    """Start R, and return the environment in which SOURCE_FILES were evaluated."""
    home = configure_r()
    if not importlib.util.find_spec("rpy2"):
        raise UserError("A plug-in in R needs rpy2. Install it with `pip install rpy2`.")
    # rpy2's other mode is compiled against one installation of R, which need not be this one.
    os.environ["RPY2_CFFI_MODE"] = "ABI"
    try:
        _initialize_r()
    except OSError as error:
        raise UserError(
            f"rpy2 cannot load the R in {home}, which must be built with --enable-R-shlib: {error}"
        ) from None
    # Its parent is the stats namespace, so that no package which a plug-in attaches masks a name.
    environment = rinterface.evalr('new.env(parent = asNamespace("stats"))')
    for file in SOURCE_FILES:
        rinterface.baseenv["sys.source"](str(file), environment)
    return environment


def _initialize_r() -> None:
    from rpy2.rinterface_lib import callbacks, embedded  # importing them loads R's library

    interrupt_handler = signal.getsignal(signal.SIGINT)
    library_path = os.environ.get("LD_LIBRARY_PATH")
    callbacks.consolewrite_warnerror = lambda text: print(text, end="", file=sys.stderr)
    if not embedded.isinitialized():  # a plug-in in Python may have used rpy2 already
        embedded.set_initoptions(R_OPTIONS)
        rinterface.initr(interactive=False)
    # rpy2 replaces both settings. R's library path would also apply to workers and to CmdStan.
    if os.environ.pop("LD_LIBRARY_PATH", None) and library_path:
        os.environ["LD_LIBRARY_PATH"] = library_path
    if signal.getsignal(signal.SIGINT) is not interrupt_handler:
        signal.signal(signal.SIGINT, interrupt_handler)


def call_r(function_name: str, *arguments: Any, seed: int = 0) -> Any:
    """Call a function of SOURCE_FILES from `seed`, and repeat its warnings as `RWarning`.

    Raises:
        EstimationError: If R code called `stop_estimation`.
        RError: For any other error in R.
    """
    session = start_session()
    result = convert_from_r(
        session["capture_conditions"](
            session[function_name], seed % MAX_SEED, *map(convert_to_r, arguments)
        )
    )
    for message in result["warnings"]:
        warnings.warn(message, RWarning, stacklevel=2)
    if "error" in result:
        raise _create_error(**result["error"])
    return result["value"]


def _create_error(
    message: str, call: str | None, is_estimation_error: bool, traceback: list[str]
) -> Exception:
    if is_estimation_error:
        return EstimationError(message)
    error = RError(f"in {call}: {message}" if call else message)
    if traceback:
        lines = ["R traceback (most recent call last):", *traceback[-MAX_TRACEBACK_DEPTH:]]
        error.add_note("\n  ".join(lines))
    return error
