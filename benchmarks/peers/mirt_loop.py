"""Recovery of the 2PL in a bare loop over PyPI mirt, at its defaults, with SEs and EAP scores.

Usage: python mirt_loop.py REPLICATIONS, with the design's levels as JSON on standard input.
"""

import itertools
import json
import sys

import mirt
import numpy as np


def compute_theta_mse(rng, n_persons, n_items):
    a, b = rng.normal(1.5, 0.5, n_items), rng.standard_normal(n_items)
    theta = rng.standard_normal(n_persons)
    codes = 1 * (rng.logistic(size=(n_persons, n_items)) < a * (theta[:, None] - b))
    scores = mirt.fscores(mirt.fit_mirt(codes, "2PL"), codes)
    return np.mean((np.ravel(scores.theta) - theta) ** 2)


levels, replications, rng = json.load(sys.stdin), int(sys.argv[1]), np.random.default_rng(1)
rmse = [
    np.sqrt(np.mean([compute_theta_mse(rng, *size) for _ in range(replications)]))
    for size in itertools.product(levels["n_persons"], levels["n_items"])
]
print(json.dumps({"theta_rmse": np.mean(rmse)}))
