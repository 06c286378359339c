"""The engine's own cost in CPU time, beside another checkout's: `engine.py [OTHER_CHECKOUT]`.

Every study uses kernel smoothing, which takes under a millisecond, and includes the report.
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import BENCHMARK_DIRECTORY, get_cpu_seconds, save_table

SMALLEST = {"generators": "2PL", "n_persons": 100, "n_items": 10, "replications": 25}
GRID = SMALLEST | {
    "generators": ["2PL", "2MPL", "GLL_la", "GLL_ua", "3PL"],
    "n_persons": [100, 250],
    "n_items": [10, 20],
}
# Each study, its number of timings, and whether the other checkout runs it too.
STUDIES = {
    "1 condition x 25": (SMALLEST, 3, True),
    "20 conditions x 25": (GRID, 1, True),
    "200 conditions x 25": (GRID | {"n_persons": list(range(100, 260, 8))}, 1, False),
    "20 conditions x 250": (GRID | {"replications": 250}, 1, False),
}


def time_study(checkout, config):
    """Return the CPU seconds of a first run, and of a rerun that has nothing to do."""
    environment, seconds = os.environ | {"PYTHONPATH": str(checkout / "src")}, []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "study.yaml").write_text(json.dumps(config | {"methods": "KS"}))
        for _ in range(2):
            command = [sys.executable, "-m", "ogive", "run", "study.yaml", "--cores", "1"]
            start = get_cpu_seconds()
            subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
            seconds.append(get_cpu_seconds() - start)
    return seconds


if __name__ == "__main__":
    checkouts = {"this": BENCHMARK_DIRECTORY.parent}
    if len(sys.argv) > 1:
        checkouts["other"] = Path(sys.argv[1]).resolve()
    for checkout in checkouts.values():
        compileall.compile_dir(checkout / "src", quiet=1)
    rows = []
    for study, (config, timing_count, is_compared) in STUDIES.items():
        names = list(checkouts) if is_compared else ["this"]
        timings = [[time_study(checkouts[n], config) for n in names] for _ in range(timing_count)]
        for name, seconds in zip(names, zip(*timings, strict=True), strict=True):
            run, rerun = map(statistics.median, zip(*seconds, strict=True))
            rows.append({"study": study, "checkout": name, "run": run, "rerun": rerun})
    save_table(table := pd.DataFrame(rows), "engine")
    print(table.round(2).to_string(index=False))
