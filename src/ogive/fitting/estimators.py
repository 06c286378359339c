"""The estimators mml, map and mcmc, which fit a model to responses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ogive.errors import EstimationError, StanError, format_list
from ogive.fitting.draws import pool_chains, split_chains, thin_values
from ogive.fitting.fit import Estimator, Fit
from ogive.fitting.groups import GroupEstimates, check_group_sds, check_groups, split_patterns
from ogive.fitting.layout import Layout
from ogive.fitting.link_validation import check_link, check_numpy_form
from ogive.fitting.loo import compute_pointwise_elpd, compute_response_ratios, split_into_folds
from ogive.fitting.one_trait import FixedPriorPosterior, HierarchicalPosterior, OneTraitPosterior
from ogive.fitting.optimization.covariance import compute_covariance
from ogive.fitting.optimization.mode import find_mode
from ogive.fitting.optimization.objective import Objective
from ogive.fitting.optimization.parameterization import Parameterization
from ogive.fitting.patterns import Patterns
from ogive.fitting.posterior import OptimizablePosterior, Posterior
from ogive.fitting.sampling.curvature import compute_sampling_factor, expand_posterior
from ogive.fitting.sampling.sampler import (
    Diagnostics,
    Sampler,
    compute_pareto_k_threshold,
    limit_blas_threads,
    sample_posterior,
    select_refit_sampler,
)
from ogive.fitting.summaries import unstandardize_draws
from ogive.models.model import Model
from ogive.models.priors import FixedPriors, Priors
from ogive.responses.first_factor import detect_item_directions
from ogive.responses.responses import MISSING, Responses
from ogive.seeds import create_rng, derive_seed

QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_LOO_REFITS = 20
ADVICE_BY_FAILED_ESTIMATOR = {
    "mml": "Use the estimator map or mcmc, whose priors keep the estimates finite.",
    "map": "Use the estimator mcmc.",
    "mcmc": "",
}


@dataclass(frozen=True)
class FitSettings:
    """The inputs of a fit other than the responses, the model and the seed."""

    estimator: Estimator = "mcmc"
    priors: Priors | FixedPriors = Priors()
    sampler: Sampler = Sampler()
    quantiles: tuple[float, ...] = QUANTILES  # ability quantiles at which ESS is checked
    loo: bool = True  # whether mcmc also computes the leave-one-out elpd

    @property
    def priors_used(self) -> Priors | FixedPriors | None:
        """The priors that the estimator applies, or None under mml.

        A hierarchical posterior's mode is degenerate, so map substitutes the weak priors.
        """
        if self.estimator == "mml":
            return None
        if self.estimator == "map" and isinstance(self.priors, Priors):
            return "weak"
        return self.priors


@limit_blas_threads()
def fit_model(
    responses: Responses,
    model: Model,
    settings: FitSettings,
    seed: int,
    cores: int = 1,
    progress: bool = False,
    directions: np.ndarray | None = None,
) -> Fit:
    """Fit a one-trait `model` to `responses` with `settings.estimator`.

    `directions` is the result of `detect_item_directions`, if the caller already has it.
    """
    patterns = Patterns.from_codes(responses.codes, responses.n_categories)
    if directions is None:
        directions = detect_item_directions(responses.codes)
    layout = Layout(model, patterns, directions)
    if settings.estimator != "mcmc":
        return _fit_mode(layout, responses, settings)
    check_link(model)
    estimates = None
    if responses.group_count > 1:
        layout, estimates = _fix_group_distributions(layout, responses, settings)
    posterior = _build_posterior(layout, settings, seed)
    fit = estimate_posterior(posterior, responses, settings, seed, cores, progress)
    if fit.diagnostics and settings.loo:
        fit = _add_loo(fit, fit.diagnostics, layout, settings, seed)
    return _convert_to_reference_scale(fit, estimates) if estimates else fit


def _fix_group_distributions(
    layout: Layout, responses: Responses, settings: FitSettings
) -> tuple[Layout, GroupEstimates]:
    """Return `layout` with the groups' means and SDs at their posterior mode, and those estimates.

    The layout's scale standardises the whole sample, so that the priors suit the items whichever
    group is the reference.
    """
    priors = "weak" if isinstance(settings.priors, Priors) else settings.priors
    estimates = _fit_mode(layout, responses, replace(settings, priors=priors)).get_group_estimates()
    mixture = estimates.build_mixture().standardize()
    patterns = layout.patterns.split_by_group(mixture, responses.group_indices)
    return replace(layout, patterns=patterns), estimates


def _convert_to_reference_scale(fit: Fit, estimates: GroupEstimates) -> Fit:
    """Convert `fit` from the whole sample's standard scale to that of the first group."""
    mean, sd = estimates.build_mixture().mean_and_sd
    draws = unstandardize_draws(fit.draws, fit.responses.n_categories, mean, sd)
    return replace(fit, draws=draws, group_estimates=estimates)


def _fit_mode(layout: Layout, responses: Responses, settings: FitSettings) -> Fit:
    """Fit by mml or map, in NumPy."""
    check_numpy_form(layout.model)
    if settings.estimator == "mml":
        _check_all_categories_used(layout.patterns, responses)
    priors = cast("FixedPriors | None", settings.priors_used)
    has_groups = responses.group_count > 1
    if has_groups:
        check_groups(responses)
    group_patterns = split_patterns(responses) if has_groups else [layout.patterns]
    objective = Objective(Parameterization(layout, priors, len(group_patterns)), group_patterns)
    with _add_advice(settings.estimator):
        mode = find_mode(objective, responses.items)
    if has_groups:
        check_group_sds(mode, responses)
    with _add_advice(settings.estimator):
        covariance = mode.compute_covariance()
    group_estimates = GroupEstimates(mode, covariance) if has_groups else None
    return Fit(
        layout.model,
        responses,
        split_chains(
            group_estimates.item_values if group_estimates else mode.values, chain_count=1
        ),
        n_nodes=len(mode.grid),
        estimator=settings.estimator,
        log_lik=mode.log_lik,
        covariance=group_estimates.item_covariance if group_estimates else covariance,
        group_estimates=group_estimates,
    )


def estimate_posterior(
    posterior: Posterior,
    responses: Responses,
    settings: FitSettings,
    seed: int,
    cores: int = 1,
    progress: bool = False,
) -> Fit:
    """Fit through CmdStan: by mcmc, or for the two-tier model by any estimator."""
    diagnostics = covariance = None
    if isinstance(posterior, OptimizablePosterior):
        covariance = _optimize_posterior(posterior, responses, settings.estimator)
        draws = split_chains(posterior.compute_values(posterior.point[None]), chain_count=1)
    if settings.estimator == "mcmc":
        rng = create_rng(seed, "sampler")
        draws, diagnostics = sample_posterior(
            posterior, settings.sampler, settings.quantiles, rng, cores, progress
        )
    log_lik = np.nan
    if not isinstance(posterior, HierarchicalPosterior):
        log_lik = posterior.compute_log_lik(thin_values(pool_chains(draws), 100))
    draws.pop("point__", None)
    return Fit(
        posterior.model,
        responses,
        draws,
        n_nodes=posterior.n_nodes,
        estimator=settings.estimator,
        log_lik=log_lik,
        diagnostics=diagnostics,
        covariance=covariance,
    )


def _build_posterior(layout: Layout, settings: FitSettings, seed: int) -> OneTraitPosterior:
    priors = settings.priors_used
    if isinstance(priors, Priors):
        return HierarchicalPosterior(layout, priors, create_rng(seed, "grid"))
    return FixedPriorPosterior(layout, priors)


def _optimize_posterior(
    posterior: OptimizablePosterior, responses: Responses, estimator: Estimator
) -> np.ndarray | None:
    """Set `posterior.point` to the mode, and return the covariance there.

    Under mcmc, set `posterior.factor` instead, and return None.
    """
    with _add_advice(estimator):
        posterior.move_to_mode(responses.items)
        if estimator == "mcmc":
            posterior.factor = compute_sampling_factor(posterior)
            return None
        log_lik = posterior.compute_log_lik(posterior.compute_values(posterior.point[None]))
        expansion = expand_posterior(posterior)
        return compute_covariance(posterior.compute_values, posterior.point, expansion, log_lik)


@contextmanager
def _add_advice(estimator: Estimator) -> Iterator[None]:
    """Reraise a failed optimization with the name of `estimator`, and of those to use instead."""
    ending = f"under {estimator}. {ADVICE_BY_FAILED_ESTIMATOR[estimator]}".rstrip()
    try:
        yield
    except EstimationError as error:
        raise EstimationError(f"{error} {ending}", error.log_lik) from error
    except StanError as error:
        raise EstimationError(f"Stan could not evaluate the likelihood {ending}") from error


def _check_all_categories_used(patterns: Patterns, responses: Responses) -> None:
    has_unused_category = (patterns.totals > 0).sum(axis=0) < patterns.n_categories
    if has_unused_category.any():
        names = format_list(np.array(responses.items)[has_unused_category])
        raise EstimationError(
            f"A category is never used in item {names}, so mml has no estimate. "
            f"{ADVICE_BY_FAILED_ESTIMATOR['mml']}"
        )


def _add_loo(
    fit: Fit, diagnostics: Diagnostics, layout: Layout, settings: FitSettings, seed: int
) -> Fit:
    """Return `fit` with its pointwise elpd, refitting where Pareto k exceeds its threshold."""
    elpd, pareto_k = compute_pointwise_elpd(fit.items, layout.patterns, fit.grid)
    folds = []
    if settings.sampler.retries and not diagnostics.problems:
        unreliable_cells = np.argwhere(pareto_k > compute_pareto_k_threshold(len(fit.items)))
        response_count = int(fit.responses.observed.sum())
        folds = split_into_folds(unreliable_cells, response_count)[:MAX_LOO_REFITS]
    refit_settings = replace(settings, sampler=select_refit_sampler(diagnostics))
    for fold in folds:
        refit_seed = derive_seed(seed, "without", *fold[0].tolist())
        exact_elpd = _compute_exact_elpd(fit.responses, layout, fold, refit_settings, refit_seed)
        if exact_elpd is not None:
            elpd[*fold.T] = exact_elpd
            pareto_k[*fold.T] = 0
    diagnostics = replace(diagnostics, pareto_k=float(pareto_k.max()), loo_refits=len(folds))
    return replace(
        fit,
        elpd=elpd[layout.patterns.pattern_indices],
        diagnostics=diagnostics.apply_thresholds(settings.sampler),
    )


def _compute_exact_elpd(
    responses: Responses, layout: Layout, fold: np.ndarray, settings: FitSettings, seed: int
) -> np.ndarray | None:
    """Refit without `fold`, whose rows are (pattern, item), and return the elpd of every row.

    Return None if the refit fails a convergence check.
    """
    patterns = layout.patterns
    pattern, item = fold.T
    first_person = np.argmax(patterns.pattern_indices == pattern[:, None], axis=1)
    codes = responses.codes.copy()
    codes[first_person, item] = MISSING
    refit_patterns = Patterns.from_codes(codes, patterns.n_categories).split_by_group(
        patterns.mixture, responses.group_indices
    )
    refit_layout = replace(layout, patterns=refit_patterns)
    posterior = _build_posterior(refit_layout, settings, seed)
    refit = estimate_posterior(posterior, responses, settings, seed)
    if refit.diagnostics and refit.diagnostics.problems:
        return None
    ratios = compute_response_ratios(refit.items, patterns, refit.grid, pattern, item)
    return np.log(np.mean(1 / ratios, axis=1))
