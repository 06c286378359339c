"""CPU time to fit two groups and test all items by likelihood ratio, against R's and PyPI's mirt.

    python benchmarks/dif_speed.py [--r-items 20]

The data are 2,000 people by 20 items under the 2PL, and every other item is an anchor. Each program
keeps its default accuracy. R tests the first `--r-items` items, and its time is scaled to all.
"""

import argparse
import json
import subprocess
import time

import numpy as np
from common import BENCHMARK_DIRECTORY, PEER_BIN_DIRECTORY, SINGLE_THREAD_ENV, call_r

import ogive
from ogive.simulation.generation import DataRequest, generate_data
from ogive.simulation.generators import GENERATORS
from ogive.simulation.population import Population

PERSON_COUNT, ITEM_COUNT = 2000, 20
REPEAT_COUNT = 3  # of the Python programs; the least time counts, which excludes lazy imports


def run_ogive(codes, groups):
    seconds = []
    for _ in range(REPEAT_COUNT):
        start = time.process_time()
        table = ogive.fit(codes, "2PL", "mml", group=groups).test_dif("lrt", anchors="all")
        seconds.append(time.process_time() - start)
    return {"seconds": min(seconds), "statistics": table["statistic"].to_numpy()}


def run_pypi_mirt(payload):
    script = BENCHMARK_DIRECTORY / "peers/dif_lrt.py"
    command = [PEER_BIN_DIRECTORY / "python", script, str(REPEAT_COUNT)]
    environment = SINGLE_THREAD_ENV | {"RAYON_NUM_THREADS": "1"}
    return json.loads(
        subprocess.check_output(command, input=json.dumps(payload), env=environment, text=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--r-items", type=int, default=ITEM_COUNT)
    arguments = parser.parse_args()
    population = Population(focal_share=0.5, impact=0.5, dif_items=2, dif_size=0.5)
    request = DataRequest(PERSON_COUNT, ITEM_COUNT, np.array([0.5]), 1, population=population)
    responses, covariates, _ = generate_data(GENERATORS["2PL"], request)
    payload = {"codes": responses.codes.tolist(), "groups": covariates["group"].tolist()}
    results = {
        "ogive": run_ogive(responses.codes, covariates["group"]),
        "PyPI mirt": run_pypi_mirt(payload),
        "R mirt": call_r("dif_lrt.R", arguments.r_items, payload),
    }
    baseline = results["ogive"]
    for name, result in results.items():
        statistics = np.atleast_1d(result["statistics"])
        difference = np.abs(statistics - baseline["statistics"][: len(statistics)]).max()
        print(
            f"{name:10} {result['seconds']:6.2f} s  {result['seconds'] / baseline['seconds']:5.1f}x"
            f"  largest difference in a statistic: {difference:.3f}"
        )


if __name__ == "__main__":
    main()
