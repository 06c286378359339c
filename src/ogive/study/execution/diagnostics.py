"""Capture a call's warnings and its traceback, with bounded size."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

from ogive.bundled import PACKAGE
from ogive.study.plugins.r.session import RError

MAX_WARNING_COUNT = 10  # distinct messages in one call
MAX_WARNING_LENGTH = 300
MAX_TRACEBACK_LENGTH = 4000
OVERFLOW_MESSAGE = f"(over {MAX_WARNING_COUNT} distinct warnings in one call)"


@contextmanager
def collect_warnings(normalize: Callable[[str], str]) -> Iterator[dict[str, None]]:
    """Yield the distinct messages as the keys of a dict. A plug-in's own filters still apply."""
    messages: dict[str, None] = {}

    def add_message(message: Warning | str, *_: object, **__: object) -> None:
        text = " ".join(normalize(str(message)).split())[:MAX_WARNING_LENGTH]
        is_kept = text in messages or len(messages) < MAX_WARNING_COUNT
        messages[(text or type(message).__name__) if is_kept else OVERFLOW_MESSAGE] = None

    with warnings.catch_warnings(action="always", append=True):
        warnings.showwarning = add_message
        yield messages


def find_plugin_traceback(error: BaseException) -> TracebackType | None:
    """Return the traceback from the first frame outside ogive; or all of it, if there is none."""
    entry = error.__traceback__
    while entry and Path(entry.tb_frame.f_code.co_filename).is_relative_to(PACKAGE):
        entry = entry.tb_next
    return entry or error.__traceback__


def is_validation_error(error: BaseException) -> bool:
    """Return True if ogive rejected a plug-in's result or relayed an R error.

    The traceback of such an error has no frame of the plug-in, so only its message is of use.
    """
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    is_internal = all(Path(file).is_relative_to(PACKAGE) for file in files)
    return is_internal and isinstance(error, TypeError | ValueError | RError)


def format_traceback(error: BaseException) -> str:
    text = "".join(traceback.format_exception(type(error), error, find_plugin_traceback(error)))
    if len(text) > MAX_TRACEBACK_LENGTH:
        half = MAX_TRACEBACK_LENGTH // 2
        return f"{text[:half]}\n... (truncated)\n{text[-half:]}"
    return text
