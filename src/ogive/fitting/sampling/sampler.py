"""Sample a posterior, check convergence, and retry with stricter tuning if a check fails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from math import ceil

import numpy as np
from threadpoolctl import ThreadpoolController

from ogive.arrays import compute_normal_quantiles, iter_chunks
from ogive.fitting.draws import Draws, pool_chains, select_parameters, split_chains, thin_values
from ogive.fitting.posterior import Posterior
from ogive.fitting.quadrature import MAX_GRID_ERROR
from ogive.fitting.sampling.cmdstan import Segment
from ogive.fitting.sampling.convergence import compute_bulk_ess, compute_rhat
from ogive.fitting.sampling.kernels import (
    ANTITHETIC_TIME,
    INDEPENDENT_TIME,
    Kernel,
    Nuts,
    StaticHmc,
)

MAX_PARETO_K = 0.7
MAX_DRAWS = 100_000  # the largest `Sampler.draws`
MAX_CHAIN_LENGTH_FACTOR = 10  # the limit on a chain's length, in multiples of `Sampler.draws`
PILOT_DRAW_COUNT = 200  # over all chains


@dataclass(frozen=True)
class Sampler:
    """The amount of sampling, and the convergence thresholds."""

    chains: int = 2
    draws: int = 400  # the minimum per chain
    min_ess: float = 400.0
    max_rhat: float = 1.02
    max_divergent: float = 0.005  # as a fraction of the draws
    retries: int = 3

    def __post_init__(self) -> None:
        ranges = {
            "chains": (2, 64),
            "draws": (100, MAX_DRAWS),
            "max_divergent": (0, 1),
            "retries": (0, 6),
        }
        for name, (minimum, maximum) in ranges.items():
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise ValueError(f"{name} must be from {minimum} to {maximum:,}, not {value}")
        if not 0 <= self.min_ess < np.inf:
            raise ValueError(f"min_ess must be finite and at least 0, not {self.min_ess}")
        if not self.max_rhat > 1:
            raise ValueError(f"max_rhat must be above 1, not {self.max_rhat}")


ANALYSIS_SAMPLER = Sampler(chains=4, draws=600, max_rhat=1.01)  # for one real data set


class FitCheck(StrEnum):
    """A check of a fit's computation. The values appear in `Diagnostics.problems`."""

    ESS = "ess"
    RHAT = "rhat"
    DIVERGENCES = "divergences"
    GRID = "grid"
    PARETO_K = "pareto_k"


@dataclass(frozen=True)
class Diagnostics:
    """The convergence diagnostics of a fit."""

    ess: float  # the minimum bulk ESS of eta, over items and quantiles
    rhat: float  # the maximum over parameters
    divergent: float  # the fraction of divergent draws
    grid_error: float
    n_nodes: int
    n_draws: int
    pareto_k: float = 0.0  # the maximum over responses whose elpd uses importance sampling
    attempts: int = 1
    loo_refits: int = 0  # the number of refits that left out responses
    problems: str = ""  # the failed checks joined by commas, for storage and display

    def find_failed_checks(self, sampler: Sampler) -> tuple[FitCheck, ...]:
        """Return the checks that fail at the thresholds of `sampler`."""
        results = {
            FitCheck.ESS: self.ess >= sampler.min_ess,
            FitCheck.RHAT: self.rhat <= sampler.max_rhat,
            FitCheck.DIVERGENCES: self.divergent <= sampler.max_divergent,
            FitCheck.GRID: self.grid_error < MAX_GRID_ERROR,
            FitCheck.PARETO_K: self.pareto_k <= compute_pareto_k_threshold(self.n_draws),
        }
        return tuple(check for check, passed in results.items() if not passed)

    def apply_thresholds(self, sampler: Sampler) -> Diagnostics:
        """Return a copy whose `problems` lists the checks that fail under `sampler`."""
        return replace(self, problems=", ".join(self.find_failed_checks(sampler)))


def compute_pareto_k_threshold(draw_count: int) -> float:
    """Return the largest Pareto k that is reliable with `draw_count` draws, as in R's loo."""
    return float(min(1 - 1 / np.log10(draw_count), MAX_PARETO_K))


def select_refit_sampler(diagnostics: Diagnostics) -> Sampler:
    """Return the default sampler, with a limit of at least twice the draws of `diagnostics`.

    A refit mixes as slowly as its fit, and a lower limit would only force costly retries.
    """
    draws = np.clip(diagnostics.n_draws // MAX_CHAIN_LENGTH_FACTOR, Sampler.draws, MAX_DRAWS)
    return Sampler(draws=int(draws))


def sample_posterior(
    posterior: Posterior,
    sampler: Sampler,
    quantiles: Sequence[float],
    rng: np.random.Generator,
    cores: int = 1,
    progress: bool = False,
) -> tuple[Draws, Diagnostics]:
    """Sample until every check passes or `sampler.retries` is exhausted; return the last attempt.

    Chains that fail only ESS or R-hat are extended. Any other failure restarts them with stricter
    tuning. ESS is checked at the ability `quantiles`.
    """

    def create_segment(draw_count: int) -> Segment:
        return Segment(draw_count, int(rng.integers(2**31)), cores, progress)

    kernel = select_initial_kernel(posterior, sampler)
    for attempt in range(1, sampler.retries + 2):
        if posterior.is_too_steep:  # no tuning would pass, so make one short final attempt
            kernel = Nuts(kernel.step_size, 4, 0.8, warmup_iterations=150, adapts_metric=True)
        draws, diagnostics = _run_attempt(posterior, kernel, sampler, quantiles, create_segment)
        failed_checks = diagnostics.find_failed_checks(sampler)
        if not failed_checks or posterior.is_too_steep:
            break
        if FitCheck.GRID in failed_checks and attempt <= sampler.retries:
            posterior.adapt_grid(pool_chains(draws), refine=True)
        kernel = tighten_kernel(kernel, failed_checks)
    return draws, replace(diagnostics, attempts=attempt).apply_thresholds(sampler)


def _run_attempt(
    posterior: Posterior,
    kernel: Kernel,
    sampler: Sampler,
    quantiles: Sequence[float],
    create_segment: Callable[[int], Segment],
) -> tuple[Draws, Diagnostics]:
    """Start chains, and extend them for as long as that could make them pass."""
    program, initial_draw_count = posterior.build_program(), sampler.draws
    if isinstance(kernel, Nuts) and not kernel.adapts_metric:
        # A short pilot run gives static HMC its step size and metric.
        initial_draw_count = ceil(PILOT_DRAW_COUNT / sampler.chains)
    chains = program.start_chains(kernel, sampler.chains, create_segment(initial_draw_count))
    if initial_draw_count < sampler.draws:
        chains = program.extend_chains(chains, create_segment(sampler.draws - initial_draw_count))
    while True:
        values = posterior.convert_stan_draws(np.concatenate(chains.points))
        draws = split_chains(values, sampler.chains)
        draws["divergent__"] = chains.is_divergent.astype(float)
        diagnostics = compute_diagnostics(posterior, draws, quantiles)
        added_draw_count = count_extra_draws(diagnostics, sampler)
        if posterior.is_too_steep or not added_draw_count:
            return draws, diagnostics
        chains = program.extend_chains(chains, create_segment(added_draw_count))


def select_initial_kernel(posterior: Posterior, sampler: Sampler) -> Kernel:
    """Return the kernel of the first attempt."""
    # On a standard normal, this step size has an acceptance rate near 87% in any dimension.
    step_size = 1.25 * posterior.dimension**-0.25
    if posterior.model.extra:  # the posterior is far from normal, so the step size must adapt
        return Nuts(step_size / 2, max_depth=4)
    has_surplus_draws = sampler.chains * sampler.draws >= 4 * sampler.min_ess  # only R-hat can fail
    return StaticHmc.from_step_size(
        step_size, INDEPENDENT_TIME if has_surplus_draws else ANTITHETIC_TIME
    )


def count_extra_draws(diagnostics: Diagnostics, sampler: Sampler) -> int:
    """Return the number of draws to add per chain, or 0 if longer chains would not help."""
    failed_checks = set(diagnostics.find_failed_checks(sampler))
    if not sampler.retries or not failed_checks or failed_checks - {FitCheck.ESS, FitCheck.RHAT}:
        return 0
    length = diagnostics.n_draws // sampler.chains
    max_length = MAX_CHAIN_LENGTH_FACTOR * sampler.draws
    # ESS is proportional to the length, and R-hat - 1 is inversely proportional to it.
    required_factor = max(
        sampler.min_ess / diagnostics.ess, (diagnostics.rhat - 1) / (sampler.max_rhat - 1)
    )
    if not length * required_factor < 2 * max_length:
        return 0
    # The extreme of many noisy estimates overstates the deficit, so the factor is damped.
    return min(round(length * np.clip(required_factor**0.7, 1.3, 2.5)), max_length) - length


def compute_diagnostics(
    posterior: Posterior, draws: Draws, quantiles: Sequence[float]
) -> Diagnostics:
    """Return the diagnostics of `draws`, with ESS computed for eta at the ability `quantiles`."""
    divergent, values = draws["divergent__"], pool_chains(draws)
    parameters = np.concatenate(list(select_parameters(draws).values()), axis=2)
    varying_parameters = parameters[..., np.ptp(parameters, axis=(0, 1)) > 0]
    items = posterior.build_items(values).as_float32()
    theta = compute_normal_quantiles(quantiles).astype(np.float32)
    eta = items.flatten_entries(items.compute_eta(theta)).reshape(*divergent.shape[:2], -1)
    return Diagnostics(
        ess=float(_apply_in_chunks(compute_bulk_ess, eta).min()),
        rhat=float(_apply_in_chunks(compute_rhat, varying_parameters).max()),
        divergent=float(divergent.mean()),
        grid_error=posterior.compute_grid_error(thin_values(values, 10)),
        n_nodes=posterior.n_nodes,
        n_draws=divergent.size,
    )


def _apply_in_chunks(
    statistic: Callable[[np.ndarray], np.ndarray], draws: np.ndarray
) -> np.ndarray:
    """Return `statistic` for every quantity in `draws`, which is (chain, draw, quantity)."""
    by_quantity = np.moveaxis(draws, 2, 0)
    chunks = iter_chunks(len(by_quantity), by_quantity[0].size)
    return np.concatenate([statistic(by_quantity[chunk]) for chunk in chunks])


def tighten_kernel(kernel: Kernel, failed_checks: Sequence[FitCheck]) -> Kernel:
    """Return the kernel of the next attempt, after an attempt with `failed_checks`."""
    has_divergences = FitCheck.DIVERGENCES in failed_checks
    if FitCheck.GRID in failed_checks and not has_divergences:
        return kernel  # the chains were not extended, so a low ESS does not imply bad tuning
    if isinstance(kernel, StaticHmc):
        if has_divergences and FitCheck.ESS not in failed_checks:
            return kernel.reduce_step_size(2)
        kernel = Nuts(kernel.step_size, max_depth=kernel.step_count.bit_length())
    # The normal approximation is poor for this posterior, so Stan adapts the metric too.
    rejection_rate = (1 - kernel.target_acceptance) / (3 if has_divergences else 1)
    return Nuts(
        kernel.step_size,
        max_depth=min(kernel.max_depth + 2, 8),
        target_acceptance=1 - rejection_rate,
        warmup_iterations=300,
        adapts_metric=True,
    )


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread.

    More threads waste CPU time on small products, and make results depend on the core count.
    """
    with _get_threadpool_controller().limit(limits=1):
        yield


_get_threadpool_controller = cache(ThreadpoolController)
