"""Allow one run, or one `ogive clean`, in a results directory at a time."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ogive.errors import UserError
from ogive.study.storage.layout import LOCK_FILE


def acquire_lock(root: Path) -> BaseFileLock:
    """Return the acquired lock. The operating system releases it if this process dies."""
    lock = FileLock(root / LOCK_FILE, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another run is using {root}. Wait for it, or choose another directory. If no run is "
            f"active, as after a crash on another host, delete {root / LOCK_FILE}."
        ) from None
    return lock
