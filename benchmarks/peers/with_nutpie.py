"""ogive's hierarchical models in PyMC, sampled by nutpie.

Reads one JSON request per line of stdin, and prints the CPU time and the draws of a and d as JSON.
`y` is always the (person, item) codes.
"""

import json
import sys
import time
from functools import lru_cache

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt


def compute_log_likelihood(link, y, eta):
    if link == "PL":
        return -pt.softplus((1 - 2 * y) * eta)
    if link == "NLL":
        y, eta = 1 - y, -eta
    return pt.switch(y, pt.log1mexp(-pt.exp(eta)), -pt.exp(eta))


def define_item_priors(model, item_count, is_centered=False):
    """Return the slopes a and the locations b. `is_centered` selects the parameterization of b."""
    mu_b, s_b = pm.Normal("mu_b"), pm.LogNormal("s_b", 0.25, 0.5)
    if is_centered:
        b = pm.Normal("b", mu_b, s_b, shape=item_count)
    else:
        b = mu_b + s_b * pm.Normal("z_b", shape=item_count)
    log_a = pm.Normal("mu_a", 0, 0.5) + pt.zeros(item_count)
    if model[0] == "2":
        log_a += pm.Exponential("s_a", 3) * pm.Normal("z_a", shape=item_count)
    return pm.Deterministic("a", pt.exp(log_a)), b


def define_joint_model(model, y):
    """Define a binary model in which each person's theta is a sampled parameter."""
    a, b = define_item_priors(model, y.shape[1])
    eta = a * pm.Normal("theta", shape=(len(y), 1)) + pm.Deterministic("d", -a * b)
    pm.Potential("likelihood", compute_log_likelihood(model[1:], y, eta))


def define_marginal_model(model, y, nodes, log_weights):
    """Define a binary model with theta integrated out, for each distinct response pattern."""
    patterns, counts = np.unique(y, axis=0, return_counts=True)
    a, b = define_item_priors(model, y.shape[1], is_centered=True)
    eta = a[:, None] * np.array(nodes) + pm.Deterministic("d", -a * b)[:, None]
    if model[1:] == "CLL":  # a large exp(eta) causes cancellation below, which stalls the chains
        eta = pt.minimum(eta, 14)
    log_p0, log_p1 = (compute_log_likelihood(model[1:], code, eta) for code in (0, 1))
    likelihood = pt.exp(patterns @ (log_p1 - log_p0) + log_p0.sum(axis=0))  # (pattern, node)
    pm.Potential("likelihood", counts * pt.log(likelihood @ np.exp(log_weights)))


def define_graded_model(model, y):
    """Define a graded model with sampled theta. Every item must have all categories in `y`."""
    item_count, max_code = y.shape[1], int(y.max())
    a, b = define_item_priors(model, item_count, is_centered=True)
    log_gaps = pm.Flat("gaps", shape=(item_count, max_code - 1))
    pm.Potential("prior", -(((log_gaps - log_gaps.mean()) ** 2).sum() + log_gaps.mean() ** 2) / 2)
    offsets = pt.concatenate([pt.zeros((item_count, 1)), pt.exp(log_gaps).cumsum(axis=1)], axis=1)
    d = (offsets.mean(axis=1) - a * b)[:, None] - offsets
    pm.Deterministic("d", d.ravel())
    eta = a * pm.Normal("theta", shape=(len(y), 1))
    cdf = pt.sigmoid if model[1:] == "PL" else lambda x: -pt.expm1(-pt.exp(x))
    thresholds = ((y.astype(int) + shift).clip(0, max_code - 1) for shift in (-1, 0))
    p_at_least, p_above = (cdf(eta + d[np.arange(item_count), index]) for index in thresholds)
    p_observed = pt.switch(y > 0, p_at_least, 1) - pt.switch(y < max_code, p_above, 0)
    pm.Potential("likelihood", pt.log(p_observed))


@lru_cache(maxsize=1)
def compile_model(specification):
    """Compile the JSON `specification`, which is a string so that it can be a cache key."""
    model, codes, grid = json.loads(specification)
    y = np.array(codes, dtype=float)
    with pm.Model() as pymc_model:
        if grid:
            define_marginal_model(model, y, *grid)
        elif y.max() > 1:
            define_graded_model(model, y)
        else:
            define_joint_model(model, y)
    return nutpie.compile_pymc_model(pymc_model)


def sample_posterior(model, codes, seed, grid=(), metric="diag"):
    program = compile_model(json.dumps([model, codes, grid]))
    options = {"save_warmup": False, "progress_bar": False}
    start = time.process_time()
    trace = nutpie.sample(program, chains=2, cores=1, seed=seed, adaptation=metric, **options)
    seconds = time.process_time() - start
    return {"seconds": seconds, **{name: trace.posterior[name].values.tolist() for name in "ad"}}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(sample_posterior(**json.loads(line))), flush=True)
