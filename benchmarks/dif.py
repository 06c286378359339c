"""Error rates of the default DIF test under FLEX and the 2PL, and of Mantel-Haenszel's.

    python benchmarks/dif.py [--seed 1] [--replications 25] [--conditions null dif small]

Every data set has 20 items, two groups of one size, and an impact of 1. A rate is the share of
items with p < 0.05. Its SE treats data sets as independent, since the items within one are not.
"""

import argparse
import itertools
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ogive.errors import EstimationError
from ogive.methods.dif import run_mantel_haenszel_tests, run_model_tests
from ogive.methods.evidence import Evidence
from ogive.seeds import derive_seed
from ogive.simulation.generation import DataRequest, generate_data
from ogive.simulation.generators import GENERATORS
from ogive.simulation.population import Population

ITEM_COUNT, ALPHA = 20, 0.05
SHAPES = ["2PL", "CLL", "NLL", "LPE", "3PL"]
QUANTILES = np.array([0.5])
NO_DIF = Population(focal_share=0.5, impact=1, dif_items=4)


@dataclass(frozen=True)
class Condition:
    group_size: int
    dif_size: float


CONDITIONS = {
    "null": Condition(1500, 0),
    "dif": Condition(1500, 0.5),
    "small": Condition(250, 0),
    "small_dif": Condition(250, 0.5),
}


def compute_p_values(method: str, evidence: Evidence, test: str) -> np.ndarray:
    try:
        if method == "MH":
            return run_mantel_haenszel_tests(evidence).p_values
        return run_model_tests(evidence, method, test).p_values
    except EstimationError:
        return np.full(ITEM_COUNT, np.nan)


def run_replication(
    shape: str, condition: Condition, seed: int, methods: list[str], test: str
) -> list[dict[str, object]]:
    population = replace(NO_DIF, dif_size=condition.dif_size)
    request = DataRequest(
        2 * condition.group_size, ITEM_COUNT, QUANTILES, seed, population=population
    )
    responses, covariates, truth = generate_data(GENERATORS[shape], request)
    evidence, rows = Evidence(responses, QUANTILES, covariates=covariates), []
    for method in methods:
        start = time.process_time()
        p_values = pd.Series(compute_p_values(method, evidence, test))
        is_rejected, has_dif = (p_values.dropna() < ALPHA), truth.parameters["has_dif"]
        rates = is_rejected.groupby(has_dif[is_rejected.index]).mean()
        rows.append(
            {
                "method": method,
                "type_i_error": rates.get(False, np.nan),
                "power": rates.get(True, np.nan),
                "untested": p_values.isna().mean(),
                "cpu_seconds": time.process_time() - start,
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replications", type=int, default=25)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--shapes", nargs="+", choices=GENERATORS, default=SHAPES)
    parser.add_argument("--methods", nargs="+", default=["FLEX", "2PL", "MH"])
    parser.add_argument("--test", choices=["score", "lrt"], default="score")
    arguments = parser.parse_args()
    print("condition shape method  type I (SE)    power (SE)    untested  CPU s")
    for name, shape in itertools.product(arguments.conditions, arguments.shapes):
        seeds = (
            derive_seed(arguments.seed, name, shape, index)
            for index in range(arguments.replications)
        )
        rows = [
            row
            for seed in seeds
            for row in run_replication(
                shape, CONDITIONS[name], seed, arguments.methods, arguments.test
            )
        ]
        for method, table in pd.DataFrame(rows).groupby("method", sort=False):
            mean, se = table.mean(numeric_only=True), table.sem(numeric_only=True)
            print(
                f"{name:9} {shape:5} {method:6}  {mean.type_i_error:.3f} ({se.type_i_error:.3f})  "
                f"{mean.power:5.3f} ({se.power:5.3f}) {mean.untested:8.3f} {mean.cpu_seconds:6.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
