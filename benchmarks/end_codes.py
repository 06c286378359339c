"""The reader's rejection rate for scales with an end code that means "no answer", and without.

Usage: python benchmarks/end_codes.py [REPLICATIONS [SEED]]
The reader's thresholds were not chosen with the default seed, 1.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

import ogive


@dataclass(frozen=True)
class Scenario:
    """Graded responses coded from 1, with `no_answer_code` in 3% of the cells."""

    person_count: int = 300
    item_count: int = 8
    category_count: int = 5
    slope_range: tuple[float, float] = (1.0, 2.0)
    location: float = 0.0  # added to every logit: negative for a floor, positive for a ceiling
    reversed_count: int = 0
    trait_count: int = 1  # independent traits, with disjoint sets of items
    style_sd: float = 0.0  # of the log of each person's threshold spacing: extreme response style
    no_answer_code: int | None = None
    clustered: bool = False  # people differ in their probability of giving no answer


SCALES = {
    "ordinary": Scenario(),
    "floor": Scenario(location=-2.5),
    "ceiling": Scenario(location=2.5),
    "3 reversed items": Scenario(reversed_count=3),
    "floor, 3 reversed items": Scenario(location=-2.5, reversed_count=3),
    "weak items": Scenario(slope_range=(0.4, 0.9)),
    "N = 100": Scenario(person_count=100),
    "N = 5,000": Scenario(person_count=5000),
    "3 categories": Scenario(category_count=3),
    "7 categories": Scenario(category_count=7),
}
CLEAN_SCALES = SCALES | {
    "N = 30": Scenario(person_count=30),
    "N = 30, 20 steep items, floor": Scenario(30, 20, slope_range=(2, 4), location=-4),
    "N = 60, severe floor": Scenario(60, 12, slope_range=(1.5, 3), location=-4.5),
    "3 items": Scenario(item_count=3),
    "11 categories": Scenario(category_count=11),
    "no common trait": Scenario(slope_range=(0, 0)),
    "weak items, 4 reversed": Scenario(slope_range=(0.4, 0.9), reversed_count=4),
    "5 traits, N = 2,000": Scenario(2000, 25, reversed_count=8, trait_count=5),
    "styles, N = 2,000": Scenario(2000, style_sd=0.5),
    "styles, floor": Scenario(location=-2.5, style_sd=0.5),
    "styles, 5 traits, N = 2,000": Scenario(2000, 25, location=1, trait_count=5, style_sd=0.5),
    "styles, weak items": Scenario(slope_range=(0.4, 0.9), style_sd=0.5),
    "styles, weak items, floor": Scenario(slope_range=(0.4, 0.9), location=-1.5, style_sd=0.5),
}
CODED_SCALES = SCALES | {"clustered by person": Scenario(clustered=True)}


def simulate_codes(scenario, rng):
    shape = scenario.person_count, scenario.item_count
    theta = rng.standard_normal((shape[0], scenario.trait_count))
    theta = theta[:, np.arange(shape[1]) % scenario.trait_count]
    logits = rng.uniform(*scenario.slope_range, shape[1]) * theta
    logits += rng.normal(scenario.location, 0.5, shape[1])
    spacing = rng.lognormal(0, scenario.style_sd, (shape[0], 1, 1))
    thresholds = np.linspace(-2, 2, scenario.category_count - 1) * spacing
    codes = 1 + (rng.random((*shape, 1)) < expit(logits[..., None] - thresholds)).sum(axis=2)
    is_reversed = np.arange(shape[1]) < scenario.reversed_count
    codes = np.where(is_reversed, scenario.category_count + 1 - codes, codes)
    if scenario.no_answer_code is None:
        return codes
    probability = rng.beta(0.15, 4.85, (shape[0], 1)) if scenario.clustered else 0.03
    return np.where(rng.random(shape) < probability, scenario.no_answer_code, codes)


def measure_rejection_rate(scenario, replication_count, seed):
    """Return the share of data sets rejected. With a no-answer code, the error must name it."""
    code = scenario.no_answer_code
    expected_ending = "" if code is None else f"--missing {code}"
    rng = np.random.default_rng([seed, *repr(scenario).encode()])
    rejected_count = 0
    for _ in range(replication_count):
        try:
            ogive.read(simulate_codes(scenario, rng))
        except ogive.UserError as error:
            rejected_count += str(error).endswith(expected_ending)
    return rejected_count / replication_count


def main(replication_count=200, seed=1):
    rates = {}
    for name, scenario in (CLEAN_SCALES | CODED_SCALES).items():
        variants = {"clean": scenario} if name in CLEAN_SCALES else {}
        if name in CODED_SCALES:
            variants["low code"] = replace(scenario, no_answer_code=0)
            variants["high code"] = replace(scenario, no_answer_code=scenario.category_count + 1)
        rates[name] = {
            label: measure_rejection_rate(variant, replication_count, seed)
            for label, variant in variants.items()
        }
    print((100 * pd.DataFrame(rates).T).to_string(na_rep="", float_format="{:.1f}%".format))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
