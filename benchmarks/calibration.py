"""Simulation-based calibration (Talts et al., 2018) of the sampler, for each model.

Data sets are drawn from an implementation of the prior that is independent of the library's. If the
posterior is correct, the rank of each true value among its draws is uniform. The exit status is 1
if any test rejects uniformity.
"""

import argparse
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from common import sample_graded_codes, save_table
from scipy import stats
from scipy.special import softmax
from tqdm import tqdm

from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.sampling.sampler import Sampler
from ogive.models.catalogue import CANDIDATES, MODELS
from ogive.responses.responses import Responses
from ogive.seeds import create_rng

CDFS = {"PL": stats.logistic.cdf, "CLL": stats.gumbel_l.cdf, "NLL": stats.gumbel_r.cdf}
CASES = [*CANDIDATES, "graded-2PL", "graded-2CLL", "graded-2NLL", "3PL", "FLEX"]
THETA, ETA_NAMES = stats.norm.ppf([0.1, 0.5, 0.9]), ["p10", "p50", "p90"]
PERSON_COUNT, ITEM_COUNT = 100, 10
THINNED_DRAW_COUNT = 99  # thinning makes the draws nearly independent
BIN_COUNT, SIGNIFICANCE_LEVEL = 10, 0.05


def sample_items(rng, model, category_count):
    """Return the hyperparameters, a as (item,), and d as (threshold, item)."""
    hyper = {"mu_b": rng.normal(), "s_b": rng.lognormal(0.25, 0.5), "mu_a": rng.normal(0, 0.5)}
    if model[0] != "1":
        hyper["s_a"] = rng.exponential(1 / 3)
    is_flex = model == "FLEX"
    z_a = rng.standard_t(5, ITEM_COUNT) * np.sqrt(3 / 5) if is_flex else rng.normal(size=ITEM_COUNT)
    a = np.exp(hyper["mu_a"] + hyper.get("s_a", 0) * z_a)
    d = -np.hypot(a, 0.5 * is_flex) * rng.normal(hyper["mu_b"], hyper["s_b"], (1, ITEM_COUNT))
    if category_count > 2:
        deviations = rng.normal(size=(category_count - 2, ITEM_COUNT))
        gaps = np.exp(deviations - deviations.mean() + rng.normal())
        offsets = np.pad(gaps, ((1, 0), (0, 0))).cumsum(axis=0)
        d = d - offsets + offsets.mean(axis=0)
    return hyper, a, d


def sample_link(rng, model):
    """Return the inverse link, a function of eta, and its (item,) parameters by name."""

    def sample_asymptotes(upper_bound, item_sd, power):
        return upper_bound * stats.norm.cdf(rng.normal(rng.normal(), item_sd, ITEM_COUNT)) ** power

    if model == "3PL":
        guessing = sample_asymptotes(0.6, 0.4, 2)
        return lambda eta: guessing + (1 - guessing) * CDFS["PL"](eta), {"guessing": guessing}
    if model != "FLEX":
        return CDFS[model[1:]], {}
    guessing, slipping = sample_asymptotes(0.4, 0.35, 4), sample_asymptotes(0.25, 0.25, 5)
    skew = 2 * np.sinh(rng.normal(rng.normal(), rng.exponential(0.8), ITEM_COUNT))
    weights = softmax([skew - 2, 0 * skew, -skew - 2], axis=0)

    def compute_probabilities(eta):
        curves = CDFS["CLL"](0.707 * eta - 0.45), CDFS["PL"](eta), CDFS["NLL"](0.707 * eta + 0.45)
        mixture = sum(weight * curve for weight, curve in zip(weights, curves, strict=True))
        return guessing + (1 - guessing - slipping) * mixture

    parameters = {"guessing": guessing, "slipping": slipping, "asymmetry": weights[0] - weights[2]}
    return compute_probabilities, parameters


def compute_ranks(case, index, seed, retries):
    """Fit data set `index` of `case`, and return the rank of each true value among its draws."""
    model, category_count = case.removeprefix("graded-"), 4 if "graded" in case else 2
    rng = create_rng("calibration", seed, case, index)
    truth, a, d = sample_items(rng, model, category_count)
    inverse_link, link_parameters = sample_link(rng, model)
    with np.errstate(over="ignore"):
        probabilities = inverse_link(a * rng.standard_normal((PERSON_COUNT, 1, 1)) + d)
    codes = sample_graded_codes(rng, probabilities)
    responses = Responses.from_codes(codes, np.full(ITEM_COUNT, category_count))
    settings = FitSettings(sampler=Sampler(retries=retries), loo=False)
    fit = fit_model(responses, MODELS[model], settings, index)

    # Items are exchangeable, so testing one suffices. eta has the same ranks as P, without ties.
    truth |= {"a": a[0], "d": d[0, 0]}
    truth |= {name: values[0] for name, values in link_parameters.items()}
    truth |= dict(zip(ETA_NAMES, a[2] * THETA + d[-1, 2], strict=True))
    draws = {name: values[..., 0].ravel() for name, values in fit.draws.items()}
    draws |= dict(zip(ETA_NAMES, fit.items.compute_eta(THETA)[..., -1, 2].T, strict=True))
    thinned = np.linspace(0, len(draws["a"]) - 1, THINNED_DRAW_COUNT).astype(int)
    ranks = {name: (draws[name][thinned] < value).sum() for name, value in truth.items()}
    return {"model": case, "passed": not fit.diagnostics.problems, **ranks}


def summarize_ranks(ranks):
    """Return the p-value of a chi-squared test of uniformity, and the 90% intervals' coverage."""
    bins = ranks.astype(int) * BIN_COUNT // (THINNED_DRAW_COUNT + 1)
    p_value = stats.chisquare(np.bincount(bins, minlength=BIN_COUNT)).pvalue
    return pd.Series({"p": p_value, "coverage_90": ranks.between(5, THINNED_DRAW_COUNT - 5).mean()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--data-sets", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    # The prior gives a few data sets slopes in the hundreds, whose later retries are slow.
    parser.add_argument("--retries", type=int, default=1, help="a study allows 3")
    arguments = parser.parse_args()
    run_task = partial(compute_ranks, seed=arguments.seed, retries=arguments.retries)
    tasks = itertools.product(arguments.cases, range(arguments.data_sets))
    with ProcessPoolExecutor() as pool:
        rows = pool.map(run_task, *zip(*tasks, strict=True), chunksize=5)
        table = pd.DataFrame(tqdm(rows, mininterval=10))
    ranks = table.melt(["model", "passed"], var_name="quantity").dropna()
    tests = ranks.groupby(["model", "quantity"])["value"].apply(summarize_ranks)
    tests = tests.unstack().reset_index()
    save_table(tests, "calibration")
    print(tests.pivot(index="model", columns="quantity", values="p").round(3))
    print(f"{table['passed'].sum()} of {len(table)} fits passed their checks; all are counted.")
    print(f"90% intervals cover {tests['coverage_90'].mean():.3f} on average.")
    min_p, bound = tests["p"].min(), SIGNIFICANCE_LEVEL / len(tests)
    print(f"The minimum p of {len(tests)} tests is {min_p:.4f}; Bonferroni's bound is {bound:.4f}.")
    return int(min_p < bound)


if __name__ == "__main__":
    sys.exit(main())
