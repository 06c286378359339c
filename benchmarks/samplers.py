"""Effective draws per CPU-second of ogive, PyMC + nutpie and brms, on the same posteriors.

`nutpie` samples abilities. `expert` integrates them out on ogive's quadrature grid, and reports
the faster of nutpie's two mass matrix adaptations for each data set.
"""

import argparse
import itertools
import json
import logging
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cmdstanpy
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import (
    BENCHMARK_DIRECTORY,
    PEER_BIN_DIRECTORY,
    SINGLE_THREAD_ENV,
    call_r,
    generate_codes,
    get_cpu_seconds,
    save_table,
)
from scipy.stats import norm

import ogive
from ogive.fitting.quadrature import Grid
from ogive.models.catalogue import CANDIDATES, MODELS
from ogive.models.items import Items

GENERATORS = ["2PL", "2MPL", "GLL_la", "GLL_ua"]
PAPER_SIZES = [(100, 10), (100, 20), (250, 10), (250, 20)]
OTHER_SIZES = [(60, 6), (1000, 30)]
BRMS_LINKS = {"2PL": "logit", "2CLL": "cloglog"}
BRMS_DRAW_COUNT = 550  # per chain, after a warm-up of the same length, as published
THETA = norm.ppf(np.arange(1, 10) / 10)


class Condition(NamedTuple):
    n_persons: int
    n_items: int
    model: str
    generator: str


class SamplerRun(NamedTuple):
    seconds: float  # CPU time
    a: np.ndarray  # (chain, draw, item)
    d: np.ndarray  # (chain, draw, threshold of an item)


@cache
def get_nutpie_process():
    command = [PEER_BIN_DIRECTORY / "python", BENCHMARK_DIRECTORY / "peers" / "with_nutpie.py"]
    return subprocess.Popen(
        command, env=SINGLE_THREAD_ENV, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def run_nutpie(model, codes, seed, **options):
    process = get_nutpie_process()
    request = json.dumps({"model": model, "codes": codes.tolist(), "seed": seed, **options})
    print(request, file=process.stdin, flush=True)
    response = json.loads(process.stdout.readline())
    return SamplerRun(response["seconds"], np.array(response["a"]), np.array(response["d"]))


@cache
def compile_stan_program(source_code):
    """Return the program and its temporary directory, which the cache keeps alive."""
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "brms.stan")
    path.write_text(source_code)
    options = {"stanc_options": {"O1": True}, "cpp_options": {"PRECOMPILED_HEADERS": "false"}}
    return cmdstanpy.CmdStanModel(stan_file=path, **options), directory


def run_brms(model, codes, seed):
    """Run brms's program under CmdStan, as its cmdstanr backend does. R's time is not counted."""
    generated = call_r("brms_model.R", BRMS_LINKS[model], codes.tolist())
    program, _ = compile_stan_program(generated["code"])
    start = get_cpu_seconds()
    lengths = {"iter_warmup": BRMS_DRAW_COUNT, "iter_sampling": BRMS_DRAW_COUNT}
    fit = program.sample(
        generated["data"], 2, 1, seed=seed, show_progress=False, inits=0.5, **lengths
    )
    seconds, draws = get_cpu_seconds() - start, fit.stan_variables()

    def sum_effects(parameter):
        """Return the intercept plus the item effects, as (chain, draw, item)."""
        item_effects = next(draws[name] for name in draws if name.endswith(f"_{parameter}_1"))
        shape = (2, BRMS_DRAW_COUNT, -1)
        return draws[f"b_{parameter}"].reshape(shape) + item_effects.reshape(shape)

    a = np.exp(sum_effects("loga"))
    return SamplerRun(seconds, a, -a * sum_effects("b"))


def run_samplers(model, codes, seed, peers):
    """Yield the name and the SamplerRun of ogive, and of each of `peers` that fits `model`."""
    start = get_cpu_seconds()
    fit = ogive.fit(codes, model, seed=seed)
    yield "ogive", SamplerRun(get_cpu_seconds() - start, fit.draws["a"], fit.draws["d"])
    if "nutpie" in peers:
        yield "nutpie", run_nutpie(model, fit.responses.codes, seed)
    if model not in BRMS_LINKS or codes.max() > 1:
        return
    if "expert" in peers:
        grid = Grid.from_size(fit.n_nodes)
        quadrature = [list(grid.nodes), list(grid.log_weights)]
        for metric in ("diag", "low_rank"):
            yield "expert", run_nutpie(model, codes, seed, grid=quadrature, metric=metric)
    if "brms" in peers and codes.shape in PAPER_SIZES:
        yield "brms", run_brms(model, codes, seed)


def measure_condition(condition, seed, peers):
    """Return a row for each sampler, with the minimum bulk ESS of eta over items and THETA."""
    codes = generate_codes(condition.generator, condition.n_persons, condition.n_items, seed)
    rows, mean_curves, category_counts = [], {}, ogive.read(codes).n_categories
    for name, run in run_samplers(condition.model, codes, seed, peers):
        draws = {"a": np.concatenate(run.a), "d": np.concatenate(run.d)}
        items = Items.from_values(MODELS[condition.model], category_counts, draws)
        eta = items.flatten_entries(items.compute_eta(THETA)).reshape(*run.a.shape[:2], -1)
        ess = array_stats.ess(eta.transpose(2, 0, 1), method="bulk").min()
        mean_curves[name] = items.compute_curves(THETA).mean(axis=0)
        rows.append(
            condition._asdict()
            | {"sampler": name, "seconds": run.seconds, "ess": ess, "rate": ess / run.seconds}
            | {"rms_from_ogive": np.sqrt(np.mean((mean_curves[name] - mean_curves["ogive"]) ** 2))}
        )
    print(*condition, *(f"{row['sampler']} {row['rate']:.0f}/s" for row in rows), flush=True)
    return rows


def initialize_worker():
    logging.getLogger("cmdstanpy").disabled = True
    ogive.fit(generate_codes("2PL", 50, 5, 0), "2CLL")  # excludes compilation from the timings


def print_speedups(table):
    """Print the geometric means of ogive's rate divided by each peer's."""
    rates = table.pivot_table("rate", list(Condition._fields), "sampler", aggfunc="max")
    is_graded = rates.index.get_level_values("generator") == "GRM"
    for title, subset in (("Binary", rates[~is_graded]), ("Graded", rates[is_graded])):
        ratios = subset.drop(columns="ogive").rdiv(subset["ogive"], axis=0)
        log_ratios = np.log(ratios).groupby(["n_persons", "n_items", "model"]).mean()
        print(f"\n{title}: ogive over each peer\n{np.exp(log_ratios).round(1)}")
        has_paper_size = log_ratios.index.droplevel("model").isin(PAPER_SIZES)
        print(np.exp(log_ratios[has_paper_size].mean()).round(1))
    print(f"Mean curves differ from ogive's by an RMS of {table['rms_from_ogive'].max():.4f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--peers", nargs="+", default=["expert", "nutpie", "brms"])
    parser.add_argument("--quick", action="store_true", help="the paper's sizes, on two models")
    arguments = parser.parse_args()
    design = PAPER_SIZES + OTHER_SIZES, CANDIDATES, GENERATORS
    if arguments.quick:
        design = PAPER_SIZES, BRMS_LINKS, GENERATORS[:1]
    conditions = [Condition(*size, *names) for size, *names in itertools.product(*design)]
    conditions += [Condition(250, 10, model, "GRM") for model in BRMS_LINKS]
    measure = partial(measure_condition, seed=arguments.seed, peers=arguments.peers)
    with ProcessPoolExecutor(arguments.cores, initializer=initialize_worker) as pool:
        table = pd.DataFrame(itertools.chain.from_iterable(pool.map(measure, conditions)))
    save_table(table, "samplers")
    print_speedups(table)


if __name__ == "__main__":
    main()
