"""The failure rate of each model check, and the rate of item flags, on data with a known truth.

Usage: python benchmarks/model_checks.py [--count 40] [--first-seed 0] [DESIGN ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from common import get_cpu_seconds, save_table
from scipy.special import expit

from ogive.responses.responses import MISSING, Responses
from ogive.scoring.assessment import run_model_checks
from ogive.seeds import create_rng

LINKS = {
    "2PL": expit,
    "3PL": lambda eta: 0.2 + 0.8 * expit(eta),
    "4PL": lambda eta: 0.2 + 0.7 * expit(eta),
    "CLL": lambda eta: -np.expm1(-np.exp(eta)),
}


def simulate_codes(rng, locations, theta=None, link="2PL", steps=(0,), slopes=(1, 2)):
    """Return graded responses. `theta` is (person, 1) or (person, item); by default N = 500."""
    theta = rng.standard_normal((500, 1)) if theta is None else theta
    eta = rng.uniform(*slopes, len(locations)) * (theta - locations)
    uniform = rng.random(eta.shape)
    return sum(uniform < LINKS[link](eta - step) for step in steps)


def apply_routing(codes, cutoffs):
    """Keep the first six items, and the module of six that their total selects."""
    module = np.arange(codes.shape[1]) // 6
    route = 1 + np.digitize(codes[:, :6].sum(axis=1, keepdims=True), cutoffs)
    return np.where((module == 0) | (module == route), codes, MISSING)


def simulate_two_stage(rng):
    """Six routing items send each person to six easy or six hard items."""
    locations = np.repeat([0, -1, 1], 6) + rng.uniform(-0.7, 0.7, 18)
    return apply_routing(simulate_codes(rng, locations), cutoffs=[4])


def simulate_three_routes(rng):
    """Route people to three modules, each of which has a narrow range of ability."""
    locations = np.repeat([0, -1.2, 0, 1.2], 6) + rng.uniform(-0.5, 0.5, 24)
    return apply_routing(simulate_codes(rng, locations, slopes=(0.8, 2)), cutoffs=[3, 5])


def simulate_discontinue(rng):
    """Items get harder, and the test stops after three wrong answers in a row."""
    codes = simulate_codes(rng, np.linspace(-2, 2, 20))
    for item in range(3, 20):
        codes[(codes[:, item - 3 : item] == 0).all(axis=1), item:] = MISSING
    return codes


def simulate_screener(rng):
    """Nine four-point items; those who score under 2 on the first two skip the rest."""
    codes = simulate_codes(rng, rng.uniform(-0.3, 0.8, 9), steps=(0, 1.5, 3), slopes=(1.5, 2.5))
    codes[codes[:, :2].sum(axis=1) < 2, 2:] = MISSING
    return codes


def simulate_gate(rng):
    """Only those who endorse the first item see the other seven."""
    codes = simulate_codes(rng, np.append(0, rng.uniform(-0.5, 1.5, 7)))
    codes[codes[:, 0] == 0, 1:] = MISSING
    return codes


def simulate_one_trait(rng, link):
    return simulate_codes(rng, np.linspace(-1.5, 1.5, 12), rng.standard_normal((600, 1)), link)


def sample_traits(rng, person_count, correlation):
    return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], person_count)


def simulate_hard_cluster(rng):
    """The hardest four of 12 items measure a second trait, which correlates 0.6 with the first."""
    theta = sample_traits(rng, 600, 0.6).repeat([8, 4], axis=1)
    return simulate_codes(rng, np.linspace(-1.5, 1.5, 12), theta)


def simulate_two_traits_with_gaps(rng, is_routed):
    """Alternate items measure traits that correlate 0.3. A third of the cells are missing."""
    codes = simulate_codes(rng, rng.uniform(-1, 1, 18), np.tile(sample_traits(rng, 500, 0.3), 9))
    if is_routed:
        return apply_routing(codes, cutoffs=[4])
    return np.where(rng.random(codes.shape) < 1 / 3, MISSING, codes)


def simulate_floor(rng, is_skewed):
    """Ten five-point symptoms, of which about a quarter of people report none."""
    theta = (rng.gamma(4, size=(500, 1)) - 4) / 2 if is_skewed else None
    return simulate_codes(rng, rng.uniform(0.5, 1.5, 10), theta, steps=range(4), slopes=(1.5, 3))


def simulate_absent(rng, share):
    codes = simulate_codes(rng, np.linspace(-1.5, 1.5, 15), slopes=(0.6, 1.4))
    codes[: round(share * len(codes))] = 0
    return codes


DESIGNS = {
    "two_stage": simulate_two_stage,
    "three_routes": simulate_three_routes,
    "discontinue": simulate_discontinue,
    "screener": simulate_screener,
    "gate": simulate_gate,
    **{link: partial(simulate_one_trait, link=link) for link in LINKS},
    "floor": partial(simulate_floor, is_skewed=False),
    "skewed_floor": partial(simulate_floor, is_skewed=True),
    "hard_cluster": simulate_hard_cluster,
    "two_traits_routed": partial(simulate_two_traits_with_gaps, is_routed=True),
    "two_traits_random_gaps": partial(simulate_two_traits_with_gaps, is_routed=False),
    "absent_5%": partial(simulate_absent, share=0.05),
    "absent_40%": partial(simulate_absent, share=0.4),
}


def find_failures(design, seed):
    """Return whether each check failed, except reliability, whose failure is no false alarm."""
    rng = create_rng("model_checks", design, seed)
    verdicts = run_model_checks(Responses.from_codes(DESIGNS[design](rng)), None, rng)
    passed = verdicts.checks.set_index("check")["passed"].drop("reliability")
    flags = verdicts.items["flag"].str.contains("weak|reversed|deterministic|copy")
    return passed.isin([False]).to_dict() | {"screening_flag": flags.any()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", choices=DESIGNS)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    rows = []
    for design in arguments.designs or DESIGNS:
        start = get_cpu_seconds()
        rates = pd.DataFrame([find_failures(design, seed) for seed in seeds]).mean()
        rows.append(
            {"design": design, **rates, "seconds": (get_cpu_seconds() - start) / len(seeds)}
        )
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="%.3f"))
    save_table(table, "model_checks")


if __name__ == "__main__":
    main()
