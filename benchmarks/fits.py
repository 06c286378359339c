"""CPU time of one mml fit with SEs and EAP scores, beside PyPI mirt, TAM and R mirt.

Each peer starts from its defaults. It gets more nodes or a tighter tolerance until its
log-likelihood is within 0.01 of ogive's, and only that last fit is timed. All use one thread.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tracemalloc
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import (
    BENCHMARK_DIRECTORY,
    PEER_BIN_DIRECTORY,
    SINGLE_THREAD_ENV,
    generate_codes,
    save_table,
)
from scipy.special import expit
from threadpoolctl import threadpool_limits

import ogive

MODELS = ["2PL", "Rasch", "GRM", "GPCM", "3PL"]
SIZES = ["500x10", "1000x20", "2000x40"]
NODE_COUNTS = [21, 31, 41, 61, 81, 121, 161, 241, 321]
LOG_LIK_TOLERANCE = 0.01


@dataclass
class Peer:
    """A worker process that fits on request."""

    name: str
    command: list
    default_nodes: int
    variant: str = ""
    process: psutil.Popen | None = field(default=None, init=False)

    def fit(self, request, timeout):
        """Return `seconds` and `log_lik`, or None if it fails or uses `timeout` CPU-seconds."""
        request = request | {"variant": self.variant}
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            environment = SINGLE_THREAD_ENV | {"RAYON_NUM_THREADS": "1"}
            self.process = psutil.Popen(self.command, env=environment, **pipes)
        limit = round(sum(self.process.cpu_times()[:2]) + timeout)
        self.process.rlimit(psutil.RLIMIT_CORE, (0, 0))
        self.process.rlimit(psutil.RLIMIT_CPU, (limit, psutil.RLIM_INFINITY))
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.process = None
        return None


def create_peers():
    python = [PEER_BIN_DIRECTORY / "python", BENCHMARK_DIRECTORY / "peers/fit_worker.py"]
    r = [PEER_BIN_DIRECTORY / "Rscript", BENCHMARK_DIRECTORY / "peers/fit_worker.R"]
    return [
        Peer("PyPI mirt", python, 21),
        Peer("PyPI mirt, SQUAREM", python, 21, "squarem"),
        Peer("TAM", [*r, "TAM"], 21),
        Peer("R mirt", [*r, "mirt"], 61),
    ]


def simulate_codes(model, size, seed):
    n_persons, n_items = map(int, size.split("x"))
    if model != "Rasch":
        return generate_codes(model, n_persons, n_items, seed)
    rng = np.random.default_rng([seed, n_persons, n_items])
    p = expit(rng.normal(0, 1.3, (n_persons, 1)) - rng.standard_normal(n_items))
    return (rng.random(p.shape) < p).astype(np.int8)


def create_request(codes, model, directory):
    codes.astype(np.int8).tofile(path := Path(directory, "codes.bin"))
    return {"path": str(path), "items": codes.shape[1], "model": model, "tightening": 1}


def time_ogive(codes, model):
    start = time.process_time()
    fit = ogive.fit(codes, model, "mml")
    _ = fit.parameters, fit.scores
    return {"seconds": time.process_time() - start, "log_lik": fit.log_lik}


def match_log_lik(peer, request, target, budget):
    """Return the first request that reaches `target`, or else the closest, with its result.

    The search stops after `budget` CPU-seconds. The result is None if no fit finished.
    """
    request = request | {"nodes": peer.default_nodes}
    best = request, peer.fit(request, budget)
    result, needs_nodes = best[1], True
    while result and abs(best[1]["log_lik"] - target) > LOG_LIK_TOLERANCE:
        budget -= result["seconds"]
        finer = [count for count in NODE_COUNTS if count > request["nodes"]]
        if needs_nodes and finer:
            candidate = request | {"nodes": finer[0]}
        else:
            candidate = request | {"tightening": request["tightening"] / 10}
        if budget < result["seconds"] or candidate["tightening"] < 1e-4:
            break
        previous, result = result, peer.fit(candidate, budget)
        if result and needs_nodes and abs(result["log_lik"] - previous["log_lik"]) < 0.002:
            needs_nodes, result = False, previous  # the further nodes were of no use
        elif result:
            request = candidate
            best = min(best, (request, result), key=lambda each: abs(each[1]["log_lik"] - target))
    return best


def compare(codes, model, peers, directory, budget):
    """Yield a row for ogive and for each peer. A fit under 0.2 s counts as the best of three."""

    def repeat_fit(result, run_fit):
        repeats = [run_fit() for _ in range(2 * (result["seconds"] < 0.2))]
        return min([result, *repeats], key=lambda each: each["seconds"])

    ogive_result = repeat_fit(time_ogive(codes, model), lambda: time_ogive(codes, model))
    yield {"program": "ogive", "seconds": ogive_result["seconds"], "gap": 0.0}
    for peer in peers:
        request = create_request(codes, model, directory)
        request, result = match_log_lik(peer, request, ogive_result["log_lik"], budget)
        row = {"program": peer.name, "nodes": request["nodes"], "tightening": request["tightening"]}
        if result:
            result = repeat_fit(result, lambda: peer.fit(request, budget))  # noqa: B023
            row |= {
                "seconds": result["seconds"],
                "gap": result["log_lik"] - ogive_result["log_lik"],
            }
        yield row


def measure_peak_megabytes(codes, model):
    """Return this process's memory now, plus the most that a fit allocates at once."""
    resident = psutil.Process().memory_info().rss
    tracemalloc.start()
    time_ogive(codes, model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (resident + peak) / 1e6


def summarize(table):
    """Print median milliseconds, and ratios to the fastest peer on each data set.

    `ratio` counts only peers that reached the log-likelihood; `ratio_any` counts every peer.
    """
    keys = ["model", "size", "seed"]
    seconds = table.pivot_table("seconds", keys, "program", sort=False)
    matched = table[table["gap"].abs() <= LOG_LIK_TOLERANCE]
    matched = matched.pivot_table("seconds", keys, "program", sort=False)
    summary = 1000 * seconds
    for name, times in (("ratio", matched), ("ratio_any", seconds)):
        summary[name] = times.drop(columns="ogive").min(axis=1) / times["ogive"]
    print(summary.groupby(keys[:2], sort=False).median().round(1).to_string())
    print("\nNot within 0.01, or not finished:")
    print(table[~(table["gap"].abs() <= LOG_LIK_TOLERANCE)].round(4).to_string(index=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="as PEOPLExITEMS")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--peers", nargs="+", default=["mirt", "TAM"], help="parts of their names")
    parser.add_argument("--budget", type=float, default=60, help="CPU-seconds for a peer's search")
    arguments = parser.parse_args()
    peers = [peer for peer in create_peers() if any(part in peer.name for part in arguments.peers)]
    rows = []
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        for model in arguments.models:
            able = [peer for peer in peers if (peer.name, model) != ("TAM", "GRM")]
            warm_up = generate_codes("2PL" if model == "Rasch" else model, 300, 4, seed=0)
            for peer in able:
                peer.fit(create_request(warm_up, model, directory) | {"nodes": 21}, timeout=60)
            ogive.fit(warm_up, model, "map")
            for size in arguments.sizes:
                for seed in arguments.seeds:
                    codes, key = simulate_codes(model, size, seed), (model, size, seed)
                    try:
                        results = list(compare(codes, model, able, directory, arguments.budget))
                    except ogive.UserError as error:
                        print(f"{key} is left out: {error}")
                        continue
                    rows += [
                        dict(zip(("model", "size", "seed"), key, strict=True)) | row
                        for row in results
                    ]
                if codes.size > 100_000:
                    print(f"{model}, {size}: {measure_peak_megabytes(codes, model):.0f} MB at most")
    summarize(table := pd.DataFrame(rows))
    save_table(table, "fits")


if __name__ == "__main__":
    main()
