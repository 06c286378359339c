"""A run's progress bar. Jobs report through files, so it works with any executor."""

import json
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

lazy from tqdm import tqdm

from ogive.atomic import write_text
from ogive.study.config.design import Condition
from ogive.study.planning.jobs import Job
from ogive.study.planning.plan import Step
from ogive.study.planning.resources import format_duration

REPORT_INTERVAL = 1.0  # seconds
LOG_REFRESH_INTERVAL = 15.0  # when the bar is not on a terminal
LONG_CALL_SECONDS = 10.0
BAR_FORMAT = "{percentage:3.0f}%|{bar:20}| {desc} [{elapsed}<{remaining}]{postfix}"
INITIAL_BAR_FORMAT = BAR_FORMAT.replace("<{remaining}", "")
MIN_SHARE_FOR_REMAINING_TIME = 0.02  # before it, start-up time dominates the extrapolation


class JobProgress(NamedTuple):
    call_count: int = 0  # of finished calls
    current_call: str = ""
    current_seconds: float = 0.0


class _PeriodicThread(threading.Thread):
    """Calls `tick` every `interval` seconds, within a `with` block."""

    def __init__(self, interval: float) -> None:
        super().__init__(daemon=True)
        self._interval, self._is_stopped = interval, threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped.set()
        self.join()

    def run(self) -> None:
        while not self._is_stopped.wait(self._interval):
            self.tick()

    def tick(self) -> None:
        raise NotImplementedError


class ProgressWriter(_PeriodicThread):
    """Writes one job's progress to `file`, while the job runs."""

    def __init__(self, file: Path) -> None:
        super().__init__(REPORT_INTERVAL)
        self._file, self._started_count = file, 0
        self._current: tuple[Step, Condition, int, float] | None = None

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._file.unlink(missing_ok=True)

    def start_call(self, step: Step, condition: Condition, replication: int) -> None:
        self._started_count += 1
        self._current = step, condition, replication, time.monotonic()

    def tick(self) -> None:
        if self._current:
            step, condition, replication, start = self._current
            call = f"{step} on replication {replication} of {condition}"
            progress = JobProgress(self._started_count - 1, call, time.monotonic() - start)
            with suppress(OSError):
                write_text(self._file, json.dumps(progress))


class ProgressBar(_PeriodicThread):
    """Shows the finished share of the jobs' expected time, and the longest current call."""

    def __init__(
        self, jobs: Mapping[str, Job], output_directory: Path, progress_directory: Path
    ) -> None:
        super().__init__(REPORT_INTERVAL if sys.stderr.isatty() else LOG_REFRESH_INTERVAL)
        self._jobs = jobs
        self._output_directory, self._progress_directory = output_directory, progress_directory
        total_seconds = sum(job.seconds for job in jobs.values())
        tqdm.set_lock(threading.RLock())  # its default lock would start a helper process
        self._bar = tqdm(total=total_seconds, smoothing=0, bar_format=BAR_FORMAT, delay=0.5)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._bar.n:
            self.tick()
        self._bar.close()

    def tick(self) -> None:
        shares = {file.stem: 1.0 for file in self._output_directory.glob("*.json")}
        running = {}
        for file in self._progress_directory.glob("*.json"):
            with suppress(OSError, ValueError):
                running[file.stem] = progress = JobProgress(*json.loads(file.read_bytes()))
                share = progress.call_count / max(self._jobs[file.stem].call_count, 1)
                shares.setdefault(file.stem, min(share, 1))
        jobs = [(job, shares.get(job_id, 0.0)) for job_id, job in self._jobs.items()]
        done_count = round(sum(job.call_count * share for job, share in jobs))
        total_count = sum(job.call_count for job, _ in jobs)
        longest = max(running.values(), key=lambda p: p.current_seconds, default=JobProgress())
        note = f"{longest.current_call} has run for {format_duration(longest.current_seconds)}"
        self._bar.set_description_str(f"{done_count:,}/{total_count:,} calls", refresh=False)
        self._bar.set_postfix_str(note * (longest.current_seconds > LONG_CALL_SECONDS), False)
        self._bar.miniters = 0
        done_seconds = sum(job.seconds * share for job, share in jobs)
        is_initial = done_seconds < MIN_SHARE_FOR_REMAINING_TIME * self._bar.total
        self._bar.bar_format = INITIAL_BAR_FORMAT if is_initial else BAR_FORMAT
        self._bar.update(done_seconds - self._bar.n)
