"""How often each design of forms is stopped, and how well groups recover means and scores.

Usage: python benchmarks/forms.py [REPLICATIONS [FIRST_SEED]]
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
from scipy.special import expit

import ogive
from ogive.responses.design import describe_design_error
from ogive.responses.responses import MISSING, Responses
from ogive.scoring.abilities import compute_mean_and_sd
from ogive.scoring.component import Component


def simulate_codes(theta, b, rng):
    a = rng.lognormal(0.3, 0.25, len(b))
    return (rng.random((len(theta), len(b))) < expit(a * (theta[:, None] - b))).astype(np.int8)


def simulate_booklets(rng, gap, size=200, form_count=3, omission_rate=0.0):
    """Return the codes and abilities of a chain of forms of 10 items, which overlap by 5."""
    forms = np.repeat(np.arange(form_count), size)
    theta = gap * (forms - forms.mean()) + rng.standard_normal(len(forms))
    offsets = np.arange(5 * form_count + 5) - 5 * forms[:, None]
    b = gap * np.linspace(-1, 1, offsets.shape[1]) * form_count / 2
    codes = simulate_codes(theta, b + rng.normal(0, 0.6, len(b)), rng)
    observed = (offsets >= 0) & (offsets < 10) & (rng.random(codes.shape) >= omission_rate)
    return np.where(observed, codes, MISSING), theta


def simulate_short_form(rng):
    is_short = np.arange(600) < 300
    codes = simulate_codes(rng.standard_normal(600) - is_short, rng.normal(0, 1, 20), rng)
    return np.where(is_short[:, None] & (np.arange(20) >= 10), MISSING, codes)


def simulate_routing(rng, stage_count, omission_rate=0.0):
    """After each module of 6 items, the sum score so far selects the easy or the hard module."""
    b = np.repeat([0, *[-1, 1] * (stage_count - 1)], 6) + rng.normal(0, 0.4, 12 * stage_count - 6)
    codes = simulate_codes(rng.standard_normal(600), b, rng)
    codes[rng.random(codes.shape) < omission_rate] = MISSING
    for stage in range(1, stage_count):
        start = 12 * stage - 6
        is_high = (codes[:, :start] == 1).sum(axis=1) > 3 * stage
        codes[is_high, start : start + 6] = codes[~is_high, start + 6 : start + 12] = MISSING
    return codes


def simulate_discontinue_rule(rng, run_length):
    codes = simulate_codes(rng.standard_normal(600), np.linspace(-2, 2.5, 24), rng)
    for item in range(run_length, 24):
        codes[(codes[:, item - run_length : item] <= 0).all(axis=1), item:] = MISSING
    return codes


def simulate_time_limit(rng):
    theta = rng.standard_normal(600)
    reached_counts = 22 + 3 * theta + 4 * rng.standard_normal(600)
    codes = simulate_codes(theta, rng.normal(0, 1, 24), rng)
    return np.where(np.arange(24) < reached_counts[:, None], codes, MISSING)


DESIGNS = {
    "random booklets": lambda rng: simulate_booklets(rng, 0)[0],
    "random booklets of 30 people": lambda rng: simulate_booklets(rng, 0, size=30)[0],
    "8 random booklets, 10% omitted": lambda rng: simulate_booklets(rng, 0, 100, 8, 0.1)[0],
    "two stages": lambda rng: simulate_routing(rng, 2),
    "two stages, 10% omitted": lambda rng: simulate_routing(rng, 2, 0.1),
    "three stages": lambda rng: simulate_routing(rng, 3),
    "discontinue after 1 error": lambda rng: simulate_discontinue_rule(rng, 1),
    "discontinue after 3 errors": lambda rng: simulate_discontinue_rule(rng, 3),
    "time limit": simulate_time_limit,
    "booklets 0.5 SD apart": lambda rng: simulate_booklets(rng, 0.5)[0],
    "booklets 1 SD apart, 10% omitted": lambda rng: simulate_booklets(rng, 1, omission_rate=0.1)[0],
    "booklets 2 SD apart": lambda rng: simulate_booklets(rng, 2)[0],
    "short form for weaker takers": simulate_short_form,
}


def compute_mean_errors(rng):
    """Return the largest error of a form's mean, in pooled SDs: with groups, and without."""
    codes, theta = simulate_booklets(rng, gap=1)
    data = np.where(codes == MISSING, np.nan, codes)
    true_means = ((theta - theta.mean()) / theta.std()).reshape(3, -1).mean(axis=1)
    groups = ogive.fit(data, "2PL", "map", group="form").groups
    pooled_sd = np.sqrt(groups["mean"].var(ddof=0) + (groups["sd"] ** 2).mean())
    means = (groups["mean"] - groups["mean"].mean()) / pooled_sd
    scores = ogive.fit(data, "2PL", "map", group="none").scores["theta"].to_numpy()
    pooled_means = scores.reshape(3, -1).mean(axis=1)
    return abs(means - true_means).max(), abs(pooled_means - true_means).max()


def compute_coverages(rng, has_common_items):
    """Return each group's coverage by 95% score intervals: with, and without, the means' error."""
    codes, theta = simulate_booklets(rng, gap=1)
    if has_common_items:
        codes = simulate_codes(theta, rng.normal(0, 1, 20), rng)
    data, groups = np.where(codes == MISSING, np.nan, codes), np.repeat([1, 2, 3], 200)
    fit = ogive.fit(data, "2PL", "mcmc", group=groups)
    conditional = replace(Component.from_draws(fit), mixture=replace(fit.mixture, covariances=None))
    _, conditional_sd = compute_mean_and_sd(conditional.compute_moments(fit.patterns))
    errors = abs(fit.scores["theta"].to_numpy() - (theta + 1))  # the first group's mean is -1
    sds = np.array([fit.scores["sd"], conditional_sd])
    return (errors < 1.96 * sds).reshape(2, 3, -1).mean(axis=2)


def main(replication_count=500, first_seed=100_000):
    warnings.simplefilter("ignore", ogive.Caution)
    seeds = range(first_seed, first_seed + replication_count)
    for name, simulate in DESIGNS.items():
        samples = (Responses.from_codes(simulate(np.random.default_rng(seed))) for seed in seeds)
        stop_rate = np.mean([bool(describe_design_error(sample)) for sample in samples])
        print(f"{name:<36}{stop_rate:7.1%} stopped", flush=True)
    errors = np.array([compute_mean_errors(np.random.default_rng(seed)) for seed in seeds[:100]])
    for name, values in zip(("form", "none"), errors.T, strict=True):
        print(
            f"group={name}: the largest error of a mean has median {np.median(values):.2f}, "
            f"and is within 0.15 in {np.mean(values <= 0.15):.0%}"
        )
    for name, has_common_items in (("linked booklets", False), ("20 common items", True)):
        rngs = map(np.random.default_rng, seeds[:40])
        coverages = np.mean([compute_coverages(rng, has_common_items) for rng in rngs], axis=0)
        print(f"{name}: coverage {coverages[0].round(3)}; with known means {coverages[1].round(3)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
