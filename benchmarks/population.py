"""Coverage of a new group's mean, and the error rates of the checks of `ogive score`.

Usage: python benchmarks/population.py [--seed N] [--calibrations N]

Each calibration has fresh items and 300 people, and scores one new group at each mean. The group
is scored as it is, with one item reversed, with one replaced by noise, and with shifted codes.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import get_cpu_seconds, sample_graded_codes, save_table
from scipy.special import expit

import ogive
from ogive.analysis.score import run_scoring
from ogive.seeds import create_rng

MEANS = (-1.5, -0.75, 0.0, 0.75, 1.5)
GROUP_SIZES = (50, 200, 1000)
CALIBRATION_SIZE = 300


class Design(NamedTuple):
    model: str
    estimator: str
    item_count: int
    category_count: int = 2
    guessing: float = 0.0
    is_routed: bool = False


DESIGNS = {
    "2PL, mcmc": Design("2PL", "mcmc", 10),
    "2PL, mml": Design("2PL", "mml", 10),
    "3PL, map": Design("3PL", "map", 15, guessing=0.2),
    "GRM, map": Design("GRM", "map", 7, category_count=5),
    "two-stage, map": Design("2PL", "map", 18, is_routed=True),
}


def sample_items(design, rng):
    """Return slopes, and thresholds as (threshold, item).

    A routed test has six items of medium difficulty, then an easy module, then a hard one.
    """
    locations = np.linspace(-1.5, 1.5, design.item_count)
    if design.is_routed:
        locations = np.concatenate([locations[6:12], locations[:6], locations[12:]])
    steps = np.zeros(1)
    if design.category_count > 2:
        locations, steps = locations / 3, np.linspace(-1, 2, design.category_count - 1)
    return rng.uniform(0.9, 1.9, design.item_count), steps[:, None] + locations


def simulate_responses(design, items, theta, rng):
    slopes, thresholds = items
    p = expit(slopes * (theta[:, None, None] - thresholds))
    p = design.guessing + (1 - design.guessing) * p
    codes = sample_graded_codes(rng, p).astype(float)
    if design.is_routed:
        is_high = codes[:, :6].sum(axis=1) > 3
        codes[is_high, 6:12] = codes[~is_high, 12:] = np.nan
    return pd.DataFrame(codes).add_prefix("q")


def evaluate_group(design, calibration, responses, mean, rng):
    results = run_scoring(calibration, responses)
    population, max_code = results.population.iloc[0], design.category_count - 1
    item = rng.choice(responses.columns[:6] if design.is_routed else responses.columns)

    def get_flagged_items(values):
        changed = run_scoring(calibration, responses.assign(**{item: values}))
        return set(changed.items.query("flag != ''")["item"])

    flagged = get_flagged_items(max_code - responses[item])
    row = {
        "bias": population["mean"] - mean,
        "coverage": abs(population["mean"] - mean) <= 1.96 * population["mean_se"],
        "false_alarm": False in set(results.checks["passed"]),
        "reversed_named": item in flagged,
        "other_named": bool(flagged - {item}),
        "noise_named": item in get_flagged_items(rng.permutation(responses[item])),
    }
    if design.category_count > 2:
        shifted = run_scoring(calibration, (responses + 1).clip(upper=max_code))
        row["shift_failed"] = False in set(shifted.checks["passed"])
    return row


def run_design(name, index, seed):
    design, rng = DESIGNS[name], create_rng("population", seed, name, index)
    items = sample_items(design, rng)
    sample = simulate_responses(design, items, rng.standard_normal(CALIBRATION_SIZE), rng)
    calibration = ogive.fit(sample, design.model, design.estimator).calibration
    for offset, mean in enumerate(MEANS):
        size = GROUP_SIZES[(index + offset) % len(GROUP_SIZES)]
        theta = rng.normal(mean, rng.uniform(0.8, 1.2), size)
        responses = simulate_responses(design, items, theta, rng)
        row = evaluate_group(design, calibration, responses, mean, rng)
        yield {"design": name, "mean": mean, "n_persons": size} | row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calibrations", type=int, default=18, help="for each design")
    arguments = parser.parse_args()
    table = pd.DataFrame(
        row
        for name in DESIGNS
        for index in range(arguments.calibrations)
        for row in run_design(name, index, arguments.seed)
    )
    factors = ["design", "mean", "n_persons"]
    outcomes = table.drop(columns=factors).astype(float).assign(groups=1)
    aggregations = dict.fromkeys(outcomes, "mean") | {"groups": "sum"}
    groupings = {factor: table[factor] for factor in factors} | {"all": [""] * len(table)}
    summary = pd.concat(
        {
            factor: outcomes.groupby(np.array(levels)).agg(aggregations)
            for factor, levels in groupings.items()
        },
        names=["factor", "level"],
    ).reset_index()
    print(summary.round(3).to_string(index=False), f"{get_cpu_seconds():.0f} CPU seconds", sep="\n")
    save_table(summary, "population")


if __name__ == "__main__":
    main()
