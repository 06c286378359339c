"""`ogive analyze`: fit the models to one real data set, and build its tables."""

import logging
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive import bundled
from ogive.analysis import tables
from ogive.analysis.fairness import analyze_dif
from ogive.analysis.report import AnalysisResults
from ogive.averaging.weights import compute_weights
from ogive.errors import resolve_choice
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import compute_ability_quantiles
from ogive.fitting.groups import check_groups
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.methods.builtin import METHODS, SINGLE_MODEL, build_single_model_evidence
from ogive.methods.estimate import Curves
from ogive.methods.evidence import Evidence, PosteriorCache, stack_elpd
from ogive.methods.kernel_smoothing import Ties, estimate_grouped_kernel_curves
from ogive.methods.method import Method, apply_method
from ogive.metric_stability import strategies
from ogive.models.catalogue import FLEX
from ogive.models.model import Model
from ogive.reader.options import InputOptions
from ogive.reader.reading import read_responses
from ogive.responses.design import check_design
from ogive.responses.responses import Responses
from ogive.responses.screening import require_one_time
from ogive.results.concatenation import concat_with_key
from ogive.scoring.assessment import run_model_checks
from ogive.scoring.calibration import Calibration, build_score_columns
from ogive.scoring.component import Component
from ogive.seeds import create_rng, derive_seed

log = logging.getLogger("ogive")

MIN_PROGRESS_RESPONSE_COUNT = 100_000  # below this, a fit is too fast to need a progress bar


@dataclass(frozen=True)
class AnalysisRequest:
    """The responses and their metadata, validated before any fitting starts."""

    responses: Responses
    metadata: dict[str, Any]


def prepare_analysis(source: Any, options: InputOptions, focus: str | None) -> AnalysisRequest:
    """Read and validate `source`. `focus` names the item that gets a separate figure."""
    responses = read_responses(source, options)
    require_one_time(responses)
    check_design(responses)
    if responses.group_count > 1:
        check_groups(responses)
    if focus is not None:
        focus = resolve_choice("item to focus on", focus, responses.items)
    elif isinstance(source, str) and bundled.FOCUS_ITEMS.get(source) in responses.items:
        focus = bundled.FOCUS_ITEMS[source]
    metadata = {"read": repr(responses).splitlines(), "focus": focus}
    return AnalysisRequest(responses, metadata | options.to_metadata(source))


@limit_blas_threads()
def run_analysis(
    request: AnalysisRequest,
    models: Sequence[Model],
    settings: FitSettings,
    seed: int,
    ties: Ties = "average",
    weight_kind: str = "bma+",
    cores: int = 1,
) -> AnalysisResults:
    """Fit `models`, and build every table of `ogive analyze`.

    FLEX is the primary model if it is in `models`, and never enters an average. `weight_kind`
    selects the weights of the average that the scores and the stability table use.
    """
    all_responses = request.responses
    responses = all_responses.take(all_responses.observed.any(axis=1))
    with ThreadPoolExecutor(cores) as executor:
        fits = _fit_models(responses, models, settings, seed, executor, cores)
        candidates = {name: fit for name, fit in fits.items() if name != FLEX.name}
        weights, test_weights = {}, {}
        if candidates:
            weights = compute_weights(stack_elpd(candidates), create_rng(seed, "weigh"))
            test_weights = dict(zip(candidates, weights["test", weight_kind][0], strict=True))
        primary_fit = fits.get(FLEX.name) or fits[max(test_weights, key=test_weights.__getitem__)]

        stability = executor.submit(_compute_stability, fits, test_weights, seed)
        cache = PosteriorCache(candidates, np.array(settings.quantiles), seed)
        evidence = Evidence.from_cache(responses, cache, weights, ties)
        curves = executor.submit(_estimate_curves, evidence, primary_fit, seed)
        assessment = executor.submit(
            run_model_checks, all_responses, primary_fit, create_rng(seed, "checks")
        ).result()
        dif = executor.submit(analyze_dif, primary_fit).result()
        calibration, scores = _score_persons(all_responses, fits, test_weights)
    item_weights = weights.get(("item", weight_kind))
    result_tables = {
        "checks": assessment.checks,
        "items": tables.build_item_table(fits, item_weights, dif.flag_items(assessment.items)),
        "scores": scores,
        "sum_scores": calibration.sum_scores(),
        "information": tables.build_information_table(stability.result(), scores),
        **({} if assessment.choices is None else {"choices": assessment.choices}),
        "curves": curves.result(),
        "weights": tables.build_weight_table(evidence),
        "models": tables.build_model_table(fits),
        "parameters": tables.combine_parameter_tables(fits),
        "stability": stability.result(),
    }
    if primary_fit.group_estimates:
        groups = primary_fit.group_estimates.build_table(responses, standardized=True)
        result_tables |= {"groups": groups, **dif.tables}
    metadata = request.metadata | {
        "seed": seed,
        "settings": {
            "models": list(fits),
            "ties": ties,
            "weights": weight_kind,
            **asdict(settings),
        },
        "lead": primary_fit.model.name,
        **({"dif_error": dif.error} if dif.error else {}),
    }
    return AnalysisResults(result_tables, metadata, calibration)


def _fit_models(
    responses: Responses,
    models: Sequence[Model],
    settings: FitSettings,
    seed: int,
    executor: ThreadPoolExecutor,
    cores: int,
) -> dict[str, Fit]:
    """Fit `models` concurrently, and return the fits by name in the order of `models`."""
    is_interactive = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    show_progress = is_interactive and responses.codes.size >= MIN_PROGRESS_RESPONSE_COUNT

    def fit_and_log(model: Model) -> Fit:
        # A model with extra parameters can take longer than all the others together.
        parallel_chain_count = cores if model.extra else 1
        fit = fit_model(
            responses,
            model,
            settings,
            derive_seed(seed, model.name),
            parallel_chain_count,
            show_progress,
        )
        log.info("%r", fit)
        return fit

    slowest_first = sorted(models, key=lambda model: (not model.extra, not model.free_slopes))
    futures = {model.name: executor.submit(fit_and_log, model) for model in slowest_first}
    return {model.name: futures[model.name].result() for model in models}


def _estimate_curves(evidence: Evidence, primary_fit: Fit, seed: int) -> pd.DataFrame:
    """Return the `curves` table: FLEX if it was fitted, then every applicable method."""
    estimates = []
    if primary_fit.model.name == FLEX.name:
        estimates += apply_method(
            FLEX.name,
            SINGLE_MODEL,
            build_single_model_evidence(primary_fit, evidence.quantiles, seed),
        )
    for name, method in (METHODS | _build_grouped_methods(primary_fit)).items():
        if evidence.fits or not method.needs_fits:
            estimates += apply_method(name, method, evidence)
    return tables.build_curve_table(estimates, evidence)


def _build_grouped_methods(fit: Fit) -> dict[str, Method]:
    """Return the methods that need the groups of `fit`, to replace those that would pool them."""
    if (mixture := fit.mixture) is None:
        return {}

    def smooth_with_kernel(evidence: Evidence) -> Curves:
        theta = compute_ability_quantiles(mixture, evidence.quantiles)
        return Curves(estimate_grouped_kernel_curves(fit.responses, mixture, theta, evidence.ties))

    return {"KS": Method(smooth_with_kernel, needs_fits=False)}


def _group_components[T](
    components: dict[str, T], candidates: Collection[str]
) -> dict[str, list[T]]:
    """Return FLEX alone if it was fitted, then `candidates` as the test-level average, TA.

    The first group gives the column `theta` and the `information` table.
    """
    groups = {name: [component] for name, component in components.items() if name not in candidates}
    if candidates:
        groups["TA"] = [components[name] for name in candidates]
    return groups


def _score_persons(
    responses: Responses, fits: dict[str, Fit], test_weights: dict[str, float]
) -> tuple[Calibration, pd.DataFrame]:
    """Return the calibration, and the `scores` table with columns for each candidate too."""
    components = {
        name: Component.from_fit(fit, test_weights.get(name, 1)) for name, fit in fits.items()
    }
    first_fit = next(iter(fits.values()))
    calibration = Calibration.from_fit(first_fit, _group_components(components, test_weights))
    patterns = calibration.build_patterns(responses)
    candidate_columns: dict[str, np.ndarray] = {}
    for name in test_weights:
        moments = components[name].compute_moments(patterns)
        candidate_columns |= build_score_columns(moments, f"_{name}")
    return calibration, calibration.score_responses(responses).assign(**candidate_columns)


def _compute_stability(
    fits: dict[str, Fit], test_weights: dict[str, float], seed: int
) -> pd.DataFrame:
    """Return the `stability` table: FLEX, then the test-level average, then each candidate."""
    draws = {
        name: strategies.ModelDraws.from_fit(fit, create_rng(seed, name, "q"))
        for name, fit in fits.items()
    }
    weighted_draws = {
        name: replace(draws[name], weight=test_weights.get(name, 1.0)) for name in fits
    }
    groups = _group_components(weighted_draws, test_weights)
    groups |= {name: [draws[name]] for name in test_weights}
    return concat_with_key(
        {name: strategies.build_stability_table(group) for name, group in groups.items()}, "model"
    )
