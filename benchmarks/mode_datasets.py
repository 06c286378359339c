"""Varied and difficult data sets, and one release's mml or map estimates for them.

Usage: python mode_datasets.py FIRST_SEED COUNT > estimates.jsonl

It uses only names that every release has, so that `modes.py` can run it under another one.
"""

import json
import sys
import warnings
from dataclasses import dataclass

import numpy as np

import ogive
from ogive.responses.responses import Responses

MODELS = ["2PL"] * 4 + ["GRM", "GPCM", "3PL"] * 2 + ["1PL", "2CLL", "2NLL", "1CLL", "4PL", "FLEX"]
ESTIMATORS = [("mml", None)] * 2 + [("map", "weak")] * 2 + [("map", "paper")]
DEFECTS = ["none", "floor", "missing", "reversed", "near copy", "several"]


@dataclass(frozen=True)
class Case:
    model: str
    estimator: str
    priors: str | None
    defect: str
    responses: Responses


def simulate_codes(rng, n_persons, n_categories, defect, guessing):
    def has_defect(name):
        return defect == name or (defect == "several" and rng.random() < 0.5)

    n_items = len(n_categories)
    theta = rng.standard_normal(n_persons) - 1.8 * has_defect("floor")
    codes = np.empty((n_persons, n_items), np.int8)
    for item, count in enumerate(n_categories):
        thresholds = rng.normal(0, 0.9) + np.sort(rng.normal(0, 0.9 * (count > 2), count - 1))
        p = 1 / (1 + np.exp(-rng.lognormal(0.3, 0.4) * (theta[:, None] - thresholds)))
        floor = guessing * (count == 2)
        codes[:, item] = (rng.random((n_persons, 1)) < floor + (1 - floor) * p).sum(axis=1)
    if has_defect("near copy"):
        is_copied = rng.random(n_persons) > rng.uniform(0.02, 0.15)
        codes[:, 1] = np.where(is_copied, codes[:, 0], rng.permutation(codes[:, 0]))
    if has_defect("reversed"):
        codes = np.where(rng.random(n_items) < 0.3, codes.max(axis=0) - codes, codes)
    missing_share = 0.8 if has_defect("missing") else rng.choice([0, 0.1])
    return np.where(rng.random(codes.shape) < missing_share, -1, codes).astype(np.int8)


def create_case(seed):
    rng = np.random.default_rng([2027, seed])
    model, defect = str(rng.choice(MODELS)), str(rng.choice(DEFECTS))
    estimator, priors = ESTIMATORS[rng.integers(len(ESTIMATORS))]
    n_persons, n_items = round(50 * 30 ** rng.random()), round(4 * 6 ** rng.random())
    n_categories = np.full(n_items, 2)
    if model in ("GRM", "GPCM") or rng.random() < 0.15:
        n_categories = rng.integers(2, 6, n_items)
    guessing = 0.2 * (model in ("3PL", "4PL", "FLEX"))
    codes = simulate_codes(rng, n_persons, n_categories, defect, guessing)
    if estimator == "mml":  # which refuses unused categories
        for column in codes.T:
            column[column >= 0] = np.unique(column[column >= 0], return_inverse=True)[1]
    ids, items = (tuple(map(str, range(count))) for count in codes.shape)
    return Case(model, estimator, priors, defect, Responses(codes, items, ids))


def fit_case(case):
    """Return the estimates by name, or the error's message."""
    try:
        fit = ogive.fit(case.responses, case.model, case.estimator, priors=case.priors)
    except ogive.UserError as error:
        return {"error": str(error)}
    return {"values": {name: values[0].tolist() for name, values in fit.draws.items()}}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ogive.Caution)
    first_seed, count = map(int, sys.argv[1:])
    for seed in range(first_seed, first_seed + count):
        print(json.dumps({"seed": seed} | fit_case(create_case(seed))), flush=True)
