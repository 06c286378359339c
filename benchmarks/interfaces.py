"""CPU time and peak memory of every command and Python call, on small and tenfold inputs."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from common import PROJECT_ROOT, generate_codes, save_table

from ogive.models.catalogue import CANDIDATES

SIZES = [(100, 15), (1000, 15), (10000, 15), (100, 150), (500, 200)]
SIZES += [(300, 40), (10000, 40), (100000, 40)]
STUDY_NAMES = ["study5", "study50", "recovery100", "recovery1000"]
TIMING_SCRIPT = """\
import os, ogive
ogive.read('100x15.csv'), ogive.plots  # triggers the lazy imports
{setup}
start = sum(os.times()[:4])
{statement}
print(sum(os.times()[:4]) - start)
"""


class PythonCall(NamedTuple):
    statement: str
    setup: str = ""  # not timed


# Later commands read the results of earlier ones.
COMMANDS = [
    "--help",
    "init starter",
    "analyze blot --out blot",
    *(f"analyze {name}.csv --out {name}" for name in ("100x15", "1000x15", "likert")),
    *(f"analyze groups{count}.csv --group group --out groups{count}" for count in (200, 2000)),
    "analyze 300x40.csv --models 2PL,2CLL --out 300x40",
    *(f"score 300x40 {count}x40.csv --out scores{count}" for count in (10000, 100000)),
    *(
        f"stability graded{count}.csv --estimator {estimator} --out {estimator}{count}"
        for estimator in ("map", "mcmc")
        for count in (400, 4000)
    ),
    *(
        # The reversed responses of sai10 would make its rare top code resemble an end code.
        f"stability {source} --time time --model two-tier --categories 1,2,3,4 --dichotomize 2"
        f" --out two-{source}"
        for source in ("sai", "sai10.csv")
    ),
    *(f"check {name}.yaml" for name in ("study5", "recovery100")),
    *(f"run {name}.yaml --out {name}" for name in STUDY_NAMES),
    *(
        f"{verb} {name}"
        for verb in ("status", "summarize", "plot", "clean")
        for name in STUDY_NAMES
    ),
    *(f"run {name}.yaml --dry-run" for name in ("paper", "largest")),
    "run million.yaml --out million",
    "summarize million",
]
PYTHON_CALLS = [
    *(PythonCall(f"ogive.read('{size}.csv')") for size in ("10000x40", "100000x40")),
    *(
        PythonCall(f"ogive.fit('{size}.csv', '2PL')", "ogive.fit('100x15.csv')")
        for size in ("100x15", "1000x15", "10000x15", "100x150")
    ),
    *(
        PythonCall(f"fit.loo(), fit.probabilities([0])  # {size}", f"fit = ogive.fit('{size}.csv')")
        for size in ("100x15", "1000x15")
    ),
    *(
        PythonCall(f"ogive.fit('{size}.csv', '2PL', 'mml').scores")
        for size in ("10000x40", "100000x40")
    ),
    *(
        PythonCall(f"ogive.fit('groups{count}.csv', '2PL', 'mml', group='group').test_dif()")
        for count in (200, 2000)
    ),
    *(PythonCall(f"ogive.score('300x40', '{size}.csv')") for size in ("10000x40", "100000x40")),
    *(PythonCall(f"ogive.analyze('{size}.csv')") for size in ("100x15", "1000x15")),
    *(PythonCall(f"ogive.stability('graded{count}.csv')") for count in (400, 4000)),
    *(
        PythonCall(f"ogive.load('{name}'), ogive.replay('{name}', 1).curves")
        for name in ("study5", "study50")
    ),
]
LARGE_COMMANDS = [
    f"analyze {size}.csv --out {size}{models}"
    for size in ("500x200-2PL", "500x200", "10000x40")
    for models in (f" --models {','.join(CANDIDATES)}", "")
]


def create_response_tables():
    """Return the input tables by file stem."""
    codes = {"{}x{}".format(*size): generate_codes("mixed", *size, seed=1) for size in SIZES}
    codes["500x200-2PL"] = generate_codes("2PL", 500, 200, seed=1)
    codes["likert"] = generate_codes("GRM", 300, 10, seed=1)
    for count in (400, 4000):
        binary_codes = generate_codes("2PL", count, 12, seed=1)
        codes[f"graded{count}"] = binary_codes.reshape(count, 4, 3).sum(axis=2)
    tables = {name: pd.DataFrame(values).add_prefix("q") for name, values in codes.items()}
    for count in (200, 2000):
        table = pd.DataFrame(generate_codes("2PL", count, 12, seed=1)).add_prefix("q")
        tables[f"groups{count}"] = table.assign(group=np.resize(["a", "b"], count))
    return tables | {"sai10": replicate_sai(10)}


def replicate_sai(copy_count):
    """Concatenate copies of the sai example, with 5% of the responses reversed to vary them."""
    sai = pd.read_csv(PROJECT_ROOT / "src/ogive/examples/sai.csv")
    copies = pd.concat(sai.assign(id=sai["id"] + 1000 * index) for index in range(copy_count))
    codes = copies.iloc[:, 2:]
    copies.iloc[:, 2:] = codes.mask(np.random.default_rng(1).random(codes.shape) < 0.05, 5 - codes)
    return copies


def create_study_configs():
    """Return the study configs by file stem."""
    small = {"generators": "2PL", "n_persons": 100, "n_items": 10}
    quantiles = [percent / 100 for percent in range(1, 100)]
    mml = [{"name": "2PL", "options": {"estimator": "mml"}}]
    recovery = small | {"n_persons": 1000, "methods": mml, "outcomes": ["parameters", "theta"]}
    return {
        **{f"study{count}": small | {"replications": count} for count in (5, 50)},
        **{f"recovery{count}": recovery | {"replications": count} for count in (100, 1000)},
        "paper": {},
        "largest": {"replications": 3325},  # nearly 15,000 jobs
        # 99 quantiles of two outcomes in 5,100 replications are a million rows.
        "million": small | {"methods": "KS", "quantiles": quantiles, "replications": 5100},
    }


def write_inputs(directory):
    for name, table in create_response_tables().items():
        table.to_csv(directory / f"{name}.csv", index=False)
    for name, config in create_study_configs().items():
        (directory / f"{name}.yaml").write_text(json.dumps(config))


def get_resident_megabytes(process):
    """Return the total resident set size of `process` and its descendants."""
    try:
        members = [process, *process.children(recursive=True)]
        return sum(member.memory_info().rss for member in members) / 1e6
    except psutil.Error:  # a process exited during the scan
        return 0


def run_python(arguments, directory):
    """Return the wait status, the CPU seconds, the peak megabytes and the output."""
    start, peak_megabytes = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *arguments], cwd=directory, stdout=log, stderr=log)
        while True:
            exited_pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if exited_pid:
                log.seek(0)
                return status, usage.ru_utime + usage.ru_stime, peak_megabytes, log.read()
            peak_megabytes = max(peak_megabytes, get_resident_megabytes(process))
            time.sleep(min(0.25, (time.perf_counter() - start) / 20))


def measure_case(case, directory):
    """Run `case`, a PythonCall or the arguments of a command, and return its row of results."""
    if isinstance(case, PythonCall):
        name, arguments = case.statement, ["-c", TIMING_SCRIPT.format(**case._asdict())]
    else:
        name, arguments = f"ogive {case}", ["-m", "ogive", *case.split()]
    status, seconds, megabytes, output = run_python(arguments, directory)
    if isinstance(case, PythonCall) and status == 0:
        seconds = float(output.split()[-1])
    note = f"failed: {output[-300:]}" if status else "falls short" * ("falls short" in output)
    print(f"{name:<80}{seconds:8.2f} s {megabytes:6.0f} MB {note}", flush=True)
    return {"case": name, "seconds": seconds, "mb": megabytes, "note": note}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="run only the cases that contain one of these")
    parser.add_argument("--large", action="store_true", help="run the large files; takes an hour")
    arguments = parser.parse_args()
    cases = LARGE_COMMANDS if arguments.large else [*COMMANDS, *PYTHON_CALLS]
    if arguments.filters:
        cases = [case for case in cases if any(text in str(case) for text in arguments.filters)]
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory))
        rows = [measure_case(case, directory) for case in cases]
    if not (arguments.large or arguments.filters):
        save_table(pd.DataFrame(rows), "interfaces")


if __name__ == "__main__":
    main()
