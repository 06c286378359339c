"""Compare examples/mirt with a bare R loop in CPU time, and its two methods in their estimates."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import PEER_BIN_DIRECTORY, PROJECT_ROOT, call_r, get_cpu_seconds, run_study, save_table

import ogive
from ogive.study.config.yaml_reader import read_yaml

EXAMPLE_DIRECTORY = PROJECT_ROOT / "examples/mirt"


def compute_differences(replay, loop_result):
    """Return the largest absolute differences from the R method's estimates in one replication."""
    estimates = {estimate.method: estimate for estimate in replay.estimates}
    if estimates.keys() != {"fit_mirt", "2PL"}:
        return {}  # a method has no estimate, which the failures table shows
    mirt, mml = estimates["fit_mirt"], estimates["2PL"]
    differences = {"mml theta": mml.theta - mirt.theta}
    for name, values in mirt.parameters.items():
        differences[f"mml {name}"] = mml.parameters[name] - values
        differences[f"loop {name}"] = loop_result["parameters"][name] - values
    return {name: np.abs(values).max() for name, values in differences.items()}


def main(directory):
    os.environ["R_HOME"] = str(PEER_BIN_DIRECTORY.parent / "lib/R")
    config = dict(read_yaml(EXAMPLE_DIRECTORY / "study.yaml"), folder=str(EXAMPLE_DIRECTORY))
    _, study_seconds = run_study(directory, "--cores", "1", **config)
    replays = [ogive.replay(directory / "out", n + 1) for n in range(config["replications"])]
    codes = [replay.responses.codes.tolist() for replay in replays]
    start = get_cpu_seconds()
    loop_results = call_r("mirt_loop.R", EXAMPLE_DIRECTORY / "fit.R", codes)
    loop_seconds = get_cpu_seconds() - start

    times = pd.DataFrame({"study_cpu_seconds": [study_seconds], "loop_cpu_seconds": loop_seconds})
    times["ratio"] = study_seconds / loop_seconds
    results = ogive.load(directory / "out")
    print(times, results.timings.to_string(), results.failures.to_string(), sep="\n\n", flush=True)
    differences = pd.DataFrame(map(compute_differences, replays, loop_results, strict=True))
    summary = differences.quantile([0.5, 0.95, 1]).rename_axis("quantile").reset_index()
    is_past = differences.max(axis=1) > 0.005
    differences["mirt converged"] = [result["converged"] == [True] for result in loop_results]
    print(summary, "Replications past 0.005:", differences[is_past].to_string(), sep="\n\n")
    save_table(times, "r_overhead")
    save_table(summary, "r_agreement")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
