"""CPU time of the two-tier model by mml, at two times of the sai example: ogive and R mirt."""

import numpy as np
import pandas as pd
from common import call_r, get_cpu_seconds, save_table

import ogive
from ogive.fitting.estimators import FitSettings
from ogive.metric_stability.longitudinal import fit_two_tier


def measure_ogive(responses):
    start = get_cpu_seconds()
    log_lik = fit_two_tier(responses, FitSettings("mml"), 1, 1).log_lik
    return {"program": "ogive, with SEs", "seconds": get_cpu_seconds() - start, "log_lik": log_lik}


def measure_mirt(responses, point_count):
    times = np.array(responses.times)
    codes = np.hstack([responses.codes[times == time] for time in responses.occasions])
    result = call_r("bfactor.R", point_count, np.where(codes < 0, None, codes).tolist())
    return {"program": f"mirt, {point_count} points", **result}


def main():
    responses = ogive.read("sai", dichotomize=2, times="1,2")
    measure_ogive(responses)  # excludes compilation from the timing
    rows = [measure_ogive(responses), *(measure_mirt(responses, count) for count in (11, 15, 21))]
    table = pd.DataFrame(rows)
    table["ratio_to_ogive"] = table["seconds"] / table["seconds"][0]
    save_table(table, "two_tier")
    print(table.round(3))


if __name__ == "__main__":
    main()
