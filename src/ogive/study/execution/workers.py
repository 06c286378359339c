"""Worker processes, which confine a crash or a timeout to one call. They are never forked."""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

lazy import psutil

from ogive.errors import UserError
from ogive.study.config.files import parse_study
from ogive.study.config.schema import Study
from ogive.study.execution.calls import CallEvaluator, CallRequest
from ogive.study.plugins.snapshot import Snapshot
from ogive.study.storage.records import Record, Status

MAX_LOG_BYTES = 1_000_000
MAX_CHEAP_SECONDS = 0.5  # a call that is this short is repeated in every job
MAX_REPEATED_SECONDS = 60  # a longer call is never repeated
EXIT_TIMEOUT = 2  # seconds for a plug-in's exit handlers
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL")


class Crash(Exception):
    """The worker process died during a call."""


@dataclass(frozen=True)
class StudySource:
    """All that a worker needs to load a study."""

    values: dict[str, Any]
    config_file: Path
    snapshots: dict[str, Snapshot]
    candidate_readers: tuple[str, ...] = ()  # see trials.py

    def load_study(self) -> Study:
        study = parse_study(self.values, self.config_file, self.snapshots)
        return study.with_candidate_readers(self.candidate_readers)


class Worker:
    """A process that starts on first use, and again after it has died."""

    def __init__(self, source: StudySource, is_cancelled: threading.Event) -> None:
        self.log_file: Path | None = None
        self._source, self._is_cancelled = source, is_cancelled
        self._process: Any = None

    def run_call(self, request: CallRequest, timeout: float | None) -> Record:
        """Return the record of one call. A crash or a timeout gives a failed record."""
        self._start()
        start = time.perf_counter()
        try:
            return self.run_function(CallEvaluator.evaluate, request, timeout=timeout)
        except (Crash, TimeoutError) as error:
            status = Status.FAILED if isinstance(error, Crash) else Status.TIMED_OUT
            header = request.create_header(status, time.perf_counter() - start)
            return Record.encode(header, {}, {}, f"{type(error).__name__}: {error}")

    def is_repeatable(self, request: CallRequest, record: Record) -> bool:
        """Repeat the call that gave `record`. A generator that differs raises UserError."""
        repeated = self.run_call(request, request.step.timeout)
        if repeated.header.status != Status.SUCCEEDED or repeated.has_same_values(record):
            return True
        if request.step.stage == "generate":
            raise UserError(
                f"The {request.step} drew different data from the same seed. It keeps state "
                "between calls or has a random generator of its own. Draw only from `rng`."
            )
        return False

    def run_function(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> Any:
        """Return `function(evaluator, *arguments)`, or raise its error, Crash or TimeoutError."""
        self._start()
        process, deadline = self._process, time.monotonic() + (timeout or math.inf)
        timer = timeout and threading.Timer(timeout, kill_process_tree, [process.pid])
        if timer:
            timer.start()
        try:
            self._send((function, arguments))
            result, error = pickle.load(process.stdout)
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            has_timed_out, code = time.monotonic() >= deadline, self.stop()
            if has_timed_out:
                error = TimeoutError(f"the call ran for over its timeout of {timeout:g} s")
            else:
                cause = signal.Signals(-code).name if code < 0 else f"status {code}"
                error = Crash(f"its process ended with {cause}")
        finally:
            if timer:
                timer.cancel()
        if self._is_cancelled.is_set():
            raise InterruptedError("The run was interrupted.")
        if error:
            raise error
        return result

    def stop(self) -> int:
        """End the process, and return its exit code."""
        process, self._process = self._process, None
        if not process:
            return 0
        with suppress(BrokenPipeError), process.stdout:
            process.stdin.close()
        try:
            return process.wait(EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            kill_process_tree(process.pid)
            return process.wait()

    def _start(self) -> None:
        if self._process and self._process.poll() is None:
            return
        if self._is_cancelled.is_set():
            raise InterruptedError("The run was interrupted.")
        self.stop()
        # One thread and a fixed hash seed make a result independent of the process and its cores.
        environment = os.environ | {f"{name}_NUM_THREADS": "1" for name in THREAD_VARIABLES}
        environment["PYTHONHASHSEED"] = "0"
        environment["PATH"] = os.pathsep.join(
            [str(Path(sys.executable).parent), *os.get_exec_path()]
        )
        command = [sys.executable, "-Pm", f"{__package__}.worker_main", str(os.getpid())]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
        )
        threading.Thread(target=self._copy_output, args=[self._process.stderr], daemon=True).start()
        self._send(self._source)
        self.run_function(bool)  # loads the plug-ins, which no call's timeout should cover

    def _send(self, message: object) -> None:
        self._process.stdin.write(pickle.dumps(message))
        self._process.stdin.flush()

    def _copy_output(self, output: IO[bytes]) -> None:
        with output:
            while chunk := os.read(output.fileno(), 2**16):
                if self.log_file:
                    append_to_log(self.log_file, chunk)


class WorkerPool:
    """Reuses workers from job to job, so that plug-ins are loaded once for each core."""

    def __init__(self, source: StudySource) -> None:
        self.is_cancelled = threading.Event()
        self._source = source
        self._idle_workers: list[Worker] = []

    @contextmanager
    def acquire(self, log_file: Path | None = None) -> Iterator[Worker]:
        try:
            worker = self._idle_workers.pop()
        except IndexError:
            worker = Worker(self._source, self.is_cancelled)
        worker.log_file = log_file
        try:
            yield worker
        finally:
            self._idle_workers.append(worker)

    def close(self) -> None:
        while self._idle_workers:
            self._idle_workers.pop().stop()


def append_to_log(log_file: Path, output: bytes) -> None:
    """Append `output`, up to MAX_LOG_BYTES in the file. A log's own errors fail no job."""
    with suppress(OSError), log_file.open("ab") as log:
        if (remaining_bytes := MAX_LOG_BYTES - log.tell()) > 0:
            log.write(
                output
                if len(output) < remaining_bytes
                else output[:remaining_bytes] + b"\n[log truncated]\n"
            )


def kill_process_tree(pid: int, include_root: bool = True) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), *[root] * include_root]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
