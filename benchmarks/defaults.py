"""The default priors, flags and checks, on many data sets with a known truth unlike the papers'.

Usage: python benchmarks/defaults.py [TRIAL ...]
"""

import argparse
import itertools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import sample_graded_codes, save_table
from scipy.special import expit

import ogive
from ogive.responses.screening import Screening
from ogive.seeds import create_rng

FLOOR_INTERCEPTS = np.array([[-0.75], [-2.5], [-4.25], [-6]])  # (threshold, 1): most codes are 0


def simulate_codes(rng, a, d, theta):
    """Return graded codes. `d` is (threshold, item); `theta` is (person, 1) or (person, item)."""
    return sample_graded_codes(rng, expit((a * theta)[:, None] + d))


def sample_theta(rng, person_count):
    return rng.standard_normal((person_count, 1))


def sample_items(rng, item_count, category_count=2):
    """Return a as (item,) and d as (threshold, item), for items of moderate difficulty."""
    a, b = rng.uniform(1, 2, item_count), rng.uniform(-1.5, 1.5, item_count)
    return a, np.linspace(1.5, -1.5, category_count - 1)[:, None] * (category_count > 2) - a * b


def measure_parameter_coverage(rng, item_count, side):
    """Fit symptom items with a floor; or their mirror image, if `side` is "ceiling"."""
    a = rng.uniform(2, 3, item_count)
    d = rng.normal(0, 0.3, item_count) + FLOOR_INTERCEPTS
    d = d if side == "floor" else -d[::-1]
    codes = simulate_codes(rng, a, d, sample_theta(rng, 300))
    # An unused category is dropped, so that item's intercepts do not correspond to `d`.
    is_complete = [len(set(column)) == 5 for column in codes.T]
    summary = ogive.fit(codes, "GRM", "map").summarize_parameters()
    a_lower, a_upper = summary["a"][2:]
    d_lower, d_upper = np.stack([summary[f"d{c}"][2:] for c in (1, 2, 3, 4)], axis=1)
    return {
        "slopes covered": ((a_lower <= a) & (a <= a_upper)).mean(),
        "intercepts covered": ((d_lower <= d) & (d <= d_upper))[:, is_complete].mean(),
    }


def measure_curve_coverage(rng):
    a, d = np.full(10, 2.5), np.tile(FLOOR_INTERCEPTS, 10)
    while (codes := simulate_codes(rng, a, d, sample_theta(rng, 300))).max(axis=0).min() < 4:
        pass  # until every item has the highest category
    curves = ogive.analyze(codes, cores=1).curves.query("scale == 'theoretical' and method != 'KS'")
    theta = curves["quantile"].map(NormalDist().inv_cdf)
    truth = expit(2.5 * theta + d[curves["category"] - 1, 0])
    is_covered = (curves["lower"] <= truth) & (truth <= curves["upper"])
    coverage = is_covered.groupby(curves["method"]).mean()
    return coverage[["IA", "TA", "FLEX"]].add_suffix(" covered").to_dict()


def measure_false_change(rng):
    """Test for a change in rare symptoms between two times with the same trait distribution."""
    theta = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200)
    specific_factors, d = rng.standard_normal((200, 8)), rng.normal(-2, 0.5, 8)
    eta = np.vstack([2 * theta[:, [time]] + 0.7 * specific_factors + d for time in (0, 1)])
    table = pd.DataFrame(rng.random(eta.shape) < expit(eta), dtype=int).add_prefix("q")
    table = table.assign(id=np.tile(range(200), 2), time=np.repeat([1, 2], 200))
    parameters = ogive.stability(table, "two-tier", id="id", time="time", cores=1).parameters
    z = parameters.query("parameter == 'mean_2'").eval("estimate / se").item()
    return {"z": z, "significant": abs(z) > 1.96}


def measure_small_sample_success(rng):
    codes = simulate_codes(rng, *sample_items(rng, 5), sample_theta(rng, 60))
    try:
        slopes = ogive.fit(codes, "2PL", "map").summarize_parameters()["a"]
    except ogive.UserError:
        return {"estimated": False}
    return {"estimated": np.isfinite(slopes).all()}


def screen_codes(codes):
    return Screening(ogive.read(codes))


def measure_reversal_detection(rng, category_count):
    a, d = sample_items(rng, 10, category_count)
    is_reversed = rng.permutation(10) < 3
    codes = simulate_codes(rng, np.where(is_reversed, -a, a), d, sample_theta(rng, 200))
    is_flagged = screen_codes(codes).compute_item_flags()["reversed"]
    return {"exact match": (is_flagged == is_reversed).all()}


def measure_noise_detection(rng, category_count):
    codes = rng.integers(category_count, size=(150, 12))
    return {"fails signal": not screen_codes(codes).has_signal}


def measure_weak_item_detection(rng):
    a, d = sample_items(rng, 20)
    a[0] = d[0, 0] = 0
    codes = simulate_codes(rng, a, d, sample_theta(rng, 150))
    is_weak = screen_codes(codes).compute_item_flags()["weak"]
    return {"flagged": is_weak[0], "others flagged": is_weak[1:].mean()}


def measure_check_failures(rng, category_count, truth, model="GRM", estimator="map"):
    theta = sample_theta(rng, 250)
    if truth == "two traits":
        second_theta = 0.3 * theta + np.sqrt(1 - 0.3**2) * sample_theta(rng, 250)
        theta = np.where(np.arange(12) < 6, theta, second_theta)
    codes = simulate_codes(rng, *sample_items(rng, 12, category_count), theta)
    if truth == "near copy":
        codes[:, 1] = np.where(rng.random(250) < 0.8, codes[:, 0], codes[:, 1])
    checks = ogive.fit(codes, model, estimator).checks.set_index("check")
    if truth == "near copy":
        return {"pair named": ": 1 and 2" in checks["message"]["local_independence"]}
    names = ["unidimensional"] if truth == "two traits" else checks.index
    return {f"fails {name}": not checks["passed"][name] for name in names}


def compute_true_reliability(rng, a, d):
    """Return the empirical reliability of 5,000 people's scores under the true parameters."""
    nodes = np.linspace(-5, 5, 101)
    cumulative = np.pad(expit(np.outer(nodes, a)[:, None] + d), ((0, 0), (1, 1), (0, 0)))
    cumulative[:, 0] = 1  # P(y >= category), as (node, category, item)
    codes = simulate_codes(rng, a, d, sample_theta(rng, 5000))
    likelihood = (-np.diff(cumulative, axis=1))[:, codes, range(len(a))].prod(axis=2)
    posterior = likelihood.T * np.exp(-(nodes**2) / 2)
    mean, mean_square = (posterior @ nodes**power / posterior.sum(axis=1) for power in (1, 2))
    return mean.var() / (mean.var() + (mean_square - mean**2).mean())


def measure_reliability_coverage(rng, category_count):
    a, d = sample_items(rng, 12, category_count)
    truth = compute_true_reliability(rng, a, d)
    checks = ogive.fit(simulate_codes(rng, a, d, sample_theta(rng, 250)), "GRM", "map").checks
    lower, upper = checks.set_index("check").loc["reliability", ["lower", "upper"]]
    return {"covered": lower <= truth <= upper, "width": upper - lower}


def measure_score_coverage(rng):
    a, d = sample_items(rng, 15)
    calibration = ogive.fit(simulate_codes(rng, a, d, sample_theta(rng, 250)), "FLEX").calibration
    theta = sample_theta(rng, 2000)
    scores = calibration.score(simulate_codes(rng, a, d, theta))
    return {"covered": (abs(scores["theta"] - theta[:, 0]) < 1.96 * scores["sd"]).mean()}


class Trial(NamedTuple):
    """`measure(rng, *arguments)` returns the outcomes of one data set."""

    name: str  # part of the seed
    measure: Callable
    dataset_count: int
    cases: tuple[tuple, ...] = ((),)  # the arguments of each case


def combine_arguments(*levels):
    return tuple(itertools.product(*levels))


BINARY_AND_GRADED = combine_arguments([2, 5])
TRIALS = [
    Trial(
        "floor", measure_parameter_coverage, 20, combine_arguments([10, 30], ["floor", "ceiling"])
    ),
    Trial("floor_curves", measure_curve_coverage, 3),
    Trial("no_change", measure_false_change, 40),
    Trial("small_sample", measure_small_sample_success, 100),
    Trial("reversed_items", measure_reversal_detection, 200, BINARY_AND_GRADED),
    Trial("noise", measure_noise_detection, 200, BINARY_AND_GRADED),
    Trial("random_item", measure_weak_item_detection, 200),
    Trial(
        "checks",
        measure_check_failures,
        100,
        combine_arguments([2, 5], ["one trait", "two traits"]),
    ),
    Trial("checks", measure_check_failures, 20, combine_arguments([2, 5], ["near copy"])),
    Trial("checks", measure_check_failures, 20, ((2, "one trait", "FLEX", "mcmc"),)),
    Trial("reliability", measure_reliability_coverage, 40, BINARY_AND_GRADED),
    Trial("new_people", measure_score_coverage, 10),
]


def run_replication(trial, case, seed):
    return trial.measure(create_rng("defaults", trial.name, *case, seed), *case)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", choices=sorted({trial.name for trial in TRIALS}))
    names = parser.parse_args().trials
    selected = [trial for trial in TRIALS if trial.name in names or not names]
    tasks, rows = [(trial, case) for trial in selected for case in trial.cases], []
    with ProcessPoolExecutor() as pool:
        for trial, case in tasks:
            outcomes = pool.map(partial(run_replication, trial, case), range(trial.dataset_count))
            means = pd.DataFrame(outcomes).mean()
            label = (trial.name, case, trial.dataset_count)
            print(*label, means.round(3).to_dict(), flush=True)
            rows += [(*label, measure, mean) for measure, mean in means.items()]
    columns = ["trial", "case", "data_sets", "measure", "mean"]
    save_table(pd.DataFrame(rows, columns=columns), "defaults")


if __name__ == "__main__":
    main()
