"""A recovery study beside SimDesign + mirt and a loop over PyPI mirt; and a study with no fits."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from common import (
    BENCHMARK_DIRECTORY,
    PEER_BIN_DIRECTORY,
    PROJECT_ROOT,
    SINGLE_THREAD_ENV,
    call_r,
    get_cpu_seconds,
    run_study,
)

import ogive

DESIGN = {"n_persons": [100, 250, 500, 1000], "n_items": [10, 15, 20]}
REPLICATIONS = 200


def time_ogive(directory):
    """Return the CPU seconds of the whole study, with its tables and report, and theta's RMSE."""
    _, seconds = run_study(
        directory,
        "--cores=1",
        **DESIGN,
        generators="2PL",
        replications=REPLICATIONS,
        methods=[{"name": "2PL", "options": {"estimator": "mml"}}],
        outcomes=["theta", "parameters"],
    )
    rows = ogive.load(directory / "out").outcomes.query("outcome == 'theta_rmse'")
    print(f"ogive has no estimate in {rows['failed'].sum()} replications")
    return seconds, rows["value"].mean()


def time_pypi_mirt():
    script = BENCHMARK_DIRECTORY / "peers/mirt_loop.py"
    start = get_cpu_seconds()
    output = subprocess.check_output(
        [PEER_BIN_DIRECTORY / "python", script, str(REPLICATIONS)],
        input=json.dumps(DESIGN),
        env=SINGLE_THREAD_ENV | {"RAYON_NUM_THREADS": "1"},
        text=True,
    )
    return get_cpu_seconds() - start, json.loads(output)["theta_rmse"]


def time_simdesign(replications):
    """Run `replications`, and scale the time without R's start to `REPLICATIONS`."""
    result = call_r("simdesign.R", replications, DESIGN)
    return result["seconds"] * REPLICATIONS / replications, result["theta_rmse"]


def compare_recovery(directory, simdesign_replications):
    results = {
        "ogive": time_ogive(directory),
        "A loop over PyPI mirt": time_pypi_mirt(),
        "SimDesign + mirt": time_simdesign(simdesign_replications),
    }
    for name, (seconds, rmse) in results.items():
        ratio = seconds / results["ogive"][0]
        print(f"{name}: {seconds:.1f} CPU-seconds ({ratio:.2f} times); RMSE of theta {rmse:.3f}")


def time_study_without_fits(directory):
    shutil.copy(PROJECT_ROOT / "examples/type-i-error/mine.py", directory)
    design = {"generators": "mine.py:twins", "n_persons": 300, "n_items": 5, "replications": 10_000}
    wall_seconds, cpu_seconds = run_study(
        directory, **design, methods="mine.py:mcnemar", outcomes="mine.py:rejects"
    )
    rate = ogive.load(directory / "out").outcomes.iloc[0]
    print(f"10,000 replications of a plug-in: {wall_seconds:.0f} s, {cpu_seconds:.0f} CPU-seconds")
    print(f"Its Type I error is {rate['value']:.4f} (SE {rate['mcse']:.4f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simdesign-replications", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare_recovery(Path(name), arguments.simdesign_replications)
    with tempfile.TemporaryDirectory() as name:
        time_study_without_fits(Path(name))
