"""A worker process: `python -m ogive.study.execution.worker_main PARENT_PID`.

It reads a pickled `StudySource`, and then pickled requests, from its standard input. A request is
a function, which is called with a `CallEvaluator`, and that function's other arguments.
"""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import BinaryIO

from ogive.errors import UserError
from ogive.study.execution.calls import CallEvaluator
from ogive.study.execution.replication import seed_global_generators
from ogive.study.execution.workers import kill_process_tree


def serve_requests(requests: BinaryIO, responses: BinaryIO) -> None:
    source = pickle.load(requests)
    seed_global_generators(0)  # for plug-ins that draw from them on import
    evaluator = None
    while True:
        function, arguments = pickle.load(requests)
        response: tuple[object, Exception | None]
        try:
            evaluator = evaluator or CallEvaluator(source.load_study())
            response = function(evaluator, *arguments), None
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            response = None, error
        sys.stdout.flush()
        responses.write(pickle.dumps(response))
        responses.flush()


def open_private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Take over standard input and output, so that what plug-ins print goes to standard error."""
    descriptors = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # a plug-in's forked child must not hold the pipe open
        os.register_at_fork(after_in_child=lambda: os.dup2(null, descriptors[1]))
    return os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")


def exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    kill_process_tree(os.getpid())


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=exit_with_parent, args=(int(sys.argv[1]),), daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        serve_requests(*open_private_streams())
