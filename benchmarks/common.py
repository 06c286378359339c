"""Shared by the benchmarks: simulated data, a CPU clock, the peer programs and result files."""

import json
import os
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from ogive.errors import Caution
from ogive.seeds import create_rng, derive_seed
from ogive.simulation.generators import GENERATORS
from ogive.simulation.simulate import simulate_responses

BENCHMARK_DIRECTORY = Path(__file__).parent
PROJECT_ROOT = BENCHMARK_DIRECTORY.parent
PEER_BIN_DIRECTORY = Path(os.environ.get("OGIVE_PEERS", PROJECT_ROOT / ".conda-peers")) / "bin"
SINGLE_THREAD_ENV = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

warnings.simplefilter("ignore", Caution)  # simulated items are often weak


def get_cpu_seconds():
    """Return the CPU time of this process and its terminated children."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def generate_codes(generator, person_count, item_count, seed):
    """Return (person, item) codes from the built-in generator named `generator`."""
    seed = derive_seed("benchmark", seed, generator, person_count, item_count)
    items = GENERATORS[generator](create_rng(seed), item_count)
    return simulate_responses(items, (person_count, item_count), np.array([0.5]), seed)[0].codes


def sample_graded_codes(rng, cumulative_probabilities):
    """Sample (person, item) codes from P(y >= c), given as (person, threshold, item)."""
    person_count, _, item_count = cumulative_probabilities.shape
    return (rng.random((person_count, 1, item_count)) < cumulative_probabilities).sum(axis=1)


def run_study(directory, *arguments, **config):
    """Run the study `config` into `directory`/out, and return its wall and CPU seconds."""
    (directory / "study.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "ogive", "run", "study.yaml", "--out", "out", *arguments]
    wall_start, cpu_start = time.perf_counter(), get_cpu_seconds()
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - wall_start, get_cpu_seconds() - cpu_start


def call_r(script, argument, payload):
    """Run peers/`script` with `payload` as JSON on stdin, and parse its JSON output."""
    command = [
        PEER_BIN_DIRECTORY / "Rscript",
        BENCHMARK_DIRECTORY / "peers" / script,
        str(argument),
    ]
    request = json.dumps(payload)
    return json.loads(
        subprocess.check_output(command, input=request, env=SINGLE_THREAD_ENV, text=True)
    )


def save_table(table, name):
    directory = BENCHMARK_DIRECTORY / "results"
    directory.mkdir(exist_ok=True)
    table.to_csv(directory / f"{name}.csv", index=False, float_format="%.6g")
