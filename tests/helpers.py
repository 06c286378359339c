"""Simulate small data sets, and run the command line."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit

from ogive.models.catalogue import MODELS
from ogive.models.items import Items

ROOT = Path(__file__).parents[1]
OGIVE_COMMAND = [sys.executable, "-m", "ogive"]
TABLES_ONLY = ["--", "--until", "aggregate"]  # plotting takes longer than a tiny study
TINY_CONFIG = {
    "replications": 3,
    "block_size": 2,
    "generators": ["2PL"],
    "n_persons": [60],
    "n_items": [6],
    "models": ["1PL", "2CLL"],
}

requires_r = pytest.mark.skipif(
    not (
        importlib.util.find_spec("rpy2") and (os.environ.get("R_HOME") or shutil.which("Rscript"))
    ),
    reason="R or rpy2 is not installed; `make test` installs both",
)


def simulate_binary_responses(n_persons, n_items, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0.8, 1.8, n_items), np.linspace(-1.2, 1.2, n_items)
    probabilities = expit(a * (rng.standard_normal((n_persons, 1)) - b))
    return np.where(
        rng.random(probabilities.shape) < missing,
        np.nan,
        rng.random(probabilities.shape) < probabilities,
    )


def as_codes(responses):
    return np.nan_to_num(responses, nan=-1).astype(np.int8)


def run_cli(*arguments, status=0, prefix=(), **options):
    """Run `ogive`, check that its exit code is `status`, and return its stdout and stderr."""
    process = subprocess.run(
        [*prefix, *OGIVE_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    output = process.stdout + process.stderr
    assert process.returncode == status, output
    return output


def write_config(directory, **overrides):
    path = directory / "study.yaml"
    path.write_text(json.dumps(TINY_CONFIG | overrides))
    return path


def read_csv_texts(directory):
    texts = {path.name: path.read_text() for path in directory.glob("*.csv")}
    texts.pop("timings.csv", None)  # CPU times differ between runs
    assert "rmse.csv" in texts
    return texts


def simulate_graded_responses(a, d, n_persons, seed, theta=None):
    """Draw codes from P(y >= c) = logistic(a theta + d[c]). `d` has shape (threshold, item)."""
    rng = np.random.default_rng(seed)
    theta = rng.standard_normal((n_persons, 1)) if theta is None else theta
    return (rng.random((n_persons, 1, len(a))) < expit((a * theta)[:, None] + d)).sum(axis=1)


def simulate_likert_responses(n_persons, n_items, n_categories=5, seed=0, theta=None):
    rng = np.random.default_rng([seed, 1])
    steps = np.linspace(1.8, -1.8, n_categories - 1) if n_categories > 2 else np.zeros(1)
    d = steps[:, None] + np.linspace(-1, 1, n_items)
    return simulate_graded_responses(rng.uniform(1.2, 2, n_items), d, n_persons, seed, theta)


def build_items(model, n_categories, a, d, **extra):
    """Build `Items` from parameter values, whose leading draw axis is optional."""
    values = {
        name: np.atleast_2d(value).astype(float) for name, value in dict(a=a, d=d, **extra).items()
    }
    return Items.from_values(MODELS[model], np.asarray(n_categories), values)


class GroupSample(NamedTuple):
    responses: np.ndarray
    groups: np.ndarray


def simulate_group_responses(sizes, means=0, sds=1, shifts=(0,) * 12, n_categories=2, missing=0):
    """Simulate graded items, which are harder by `shifts` (item,) for the last group."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    theta = rng.normal(*(np.broadcast_to(values, len(sizes))[groups] for values in (means, sds)))
    slopes, locations = np.linspace(1, 2, len(shifts)), np.linspace(-1.2, 1.2, len(shifts))
    locations = locations + np.outer(groups == groups[-1], shifts)
    latent = slopes * (theta[:, None] - locations) + rng.logistic(size=locations.shape)
    codes = np.digitize(latent, np.arange(n_categories - 1) - (n_categories - 2) / 2)
    return GroupSample(np.where(rng.random(codes.shape) < missing, np.nan, codes), groups)
