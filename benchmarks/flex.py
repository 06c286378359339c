"""The statistics in docs/flex.md, from the results of a study of FLEX, IA, TA and the 2PL.

Usage: python benchmarks/flex.py [RESULTS_DIRECTORY]
"""

import sys

import numpy as np
import pandas as pd
from common import PROJECT_ROOT

import ogive

SIZE_FACTORS = ["n_persons", "n_items"]
BASELINES = ["IA", "TA", "2PL"]
ROW_FILTER = "scale == 'theoretical' and weights != 'stacking'"


def print_outcome_means(outcomes):
    for name in outcomes.index.intersection(["curves_rmse", "curves_coverage", "theta_rmse"]):
        means = outcomes.loc[name].pivot_table("value", SIZE_FACTORS, "method")
        print(f"{name} x 1,000\n{(1000 * means).round(1)}\n")


def print_rmse_reductions(outcomes, comparisons):
    """Print the paired differences in curve RMSE between each baseline and FLEX."""
    rmse = outcomes.loc["curves_rmse"].pivot_table("value", [*SIZE_FACTORS, "generator"], "method")
    pairs = comparisons.query(
        f"{ROW_FILTER} and outcome == 'curves_rmse' and versus_method == 'FLEX'"
        f" and method in {BASELINES} and versus_scale == scale"
    ).set_index([*SIZE_FACTORS, "generator", "method"])
    best = [(*condition, method) for condition, method in rmse[BASELINES].idxmin(axis=1).items()]
    best_rmse = rmse[BASELINES].min(axis=1).to_numpy()
    percentages = 100 * pairs.loc[best, ["difference", "mcse"]].div(best_rmse, axis=0)
    print(f"RMSE reduction of FLEX from the best baseline, in percent\n{percentages.round(1)}\n")
    by_baseline = pairs.groupby("method")
    standard_errors = by_baseline["mcse"].agg(lambda mcse: np.linalg.norm(mcse) / len(mcse))
    pooled = pd.DataFrame({"reduction": by_baseline["difference"].mean(), "se": standard_errors})
    print(f"Over all conditions, in percent\n{(100 * pooled / rmse['FLEX'].mean()).round(2)}\n")


def main(directory=PROJECT_ROOT / "results/shapes"):
    results = ogive.load(directory)
    outcomes = results.outcomes.query(ROW_FILTER).set_index("outcome")
    print_outcome_means(outcomes)
    print_rmse_reductions(outcomes, results.comparisons)
    print(results.diagnostics.groupby("model")[["fits", "passed", "retried"]].sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
