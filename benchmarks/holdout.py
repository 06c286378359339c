"""Fit 150 people of a real test, and predict the others' responses from each method's mean curves.

Usage: python benchmarks/holdout.py DATA_DIRECTORY
The directory holds ability.csv (R psychTools), lsat7.csv and sat12.csv (R mirt), and verbagg.csv
(R lme4), as `write.csv` saves them.
"""

import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import save_table
from scipy.special import logsumexp

import ogive
from ogive.averaging.weights import compute_weights
from ogive.fitting.quadrature import Grid
from ogive.methods.evidence import stack_elpd
from ogive.models.catalogue import CANDIDATES
from ogive.responses.responses import Responses
from ogive.seeds import create_rng

INPUT_OPTIONS = {
    "ability": {},
    "lsat7": {},
    "sat12": {"key": "14523121312421534414334135131545", "missing": 8},
    "verbagg": {"id": "id", "item_column": "item", "response_column": "r2"},
}
TRAINING_SIZE, SPLIT_COUNT, GRID = 150, 5, Grid.from_size(80)


def estimate_mean_curves(codes, rng):
    """Return each method's posterior mean curves, as (node, item)."""
    responses = Responses.from_codes(codes, np.full(codes.shape[1], 2))
    fits = {name: ogive.fit(responses, name) for name in (*CANDIDATES, "FLEX")}
    curves = {name: fit.items.compute_curves(GRID.nodes).mean(axis=0) for name, fit in fits.items()}
    weights = compute_weights(stack_elpd({name: fits[name] for name in CANDIDATES}), rng)
    candidate_curves = np.stack([curves[name] for name in CANDIDATES], axis=-1)
    averages = {
        method: (candidate_curves * weights[level, "bma+"]).sum(axis=-1)
        for method, level in {"IA": "item", "TA": "test"}.items()
    }
    return {name: curves[name] for name in ("2PL", "FLEX")} | averages


def evaluate_split(directory, name, split_index):
    """Return each method's marginal log-likelihood per 1,000 held-out people."""
    codes = ogive.read(Path(directory, f"{name}.csv"), **INPUT_OPTIONS[name]).codes
    rng = create_rng("holdout", name, split_index)
    training, held_out = np.split(rng.permutation(codes[(codes >= 0).any(axis=1)]), [TRAINING_SIZE])
    row = {"file": name}
    for method, curves in estimate_mean_curves(training, rng).items():
        p = curves.clip(1e-12, 1 - 1e-12).T
        log_likelihood = (held_out == 1) @ np.log(p) + (held_out == 0) @ np.log1p(-p)
        row[method] = 1000 * logsumexp(log_likelihood + GRID.log_weights, axis=1).mean()
    return row


def main(directory):
    tasks = itertools.product(INPUT_OPTIONS, range(SPLIT_COUNT))
    with ProcessPoolExecutor() as pool:
        table = pd.DataFrame(
            pool.map(partial(evaluate_split, directory), *zip(*tasks, strict=True))
        )
    save_table(table, "holdout")
    scores = table.set_index("file")
    gains = scores.drop(columns="2PL").sub(scores["2PL"], axis=0)
    by_file = gains.groupby("file")
    print("Log-likelihood per 1,000 people, minus the 2PL's")
    print(by_file.agg(["mean", "sem"]).round(1))
    standard_errors = np.sqrt((by_file.sem() ** 2).sum()) / len(INPUT_OPTIONS)
    print(pd.DataFrame({"mean": gains.mean(), "se": standard_errors}).round(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
