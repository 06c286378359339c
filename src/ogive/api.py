"""The public Python functions. The commands call them and save their results."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ogive.analysis.analyze import prepare_analysis, run_analysis
from ogive.analysis.report import AnalysisResults
from ogive.analysis.score import ScoreResults, run_scoring
from ogive.averaging.weights import WEIGHT_KINDS
from ogive.errors import Caution, UserError, resolve_choice, resolve_literal
from ogive.fitting.estimators import FitSettings
from ogive.fitting.fit import Estimator, Fit
from ogive.fitting.sampling.sampler import ANALYSIS_SAMPLER, Sampler
from ogive.methods.kernel_smoothing import Ties
from ogive.methods.model_fitting import configure_sampler, describe_failed_diagnostics, fit_data
from ogive.metric_stability.analyze import prepare_stability, run_stability, run_stability_for_fit
from ogive.metric_stability.report import StabilityResults
from ogive.models.catalogue import CANDIDATES
from ogive.models.model import Model
from ogive.models.priors import FixedPriors, Priors
from ogive.reader.options import parse_input_options, parse_list
from ogive.reader.reading import read_responses
from ogive.responses.design import describe_design_error
from ogive.responses.responses import Responses
from ogive.results.results import Results
from ogive.scoring.calibration import Calibration
from ogive.scoring.calibration_file import read_calibration
from ogive.scoring.fitted_model import FittedModel
from ogive.study.loading import load_results
from ogive.study.plugins.loader import Plugin, PluginLoader
lazy from ogive.study.replay import Replay, load_replay

logger = logging.getLogger("ogive")


def read(data: Any, **options: Any) -> Responses:
    """Read responses. Printing the result shows what was read, excluded and flagged.

    Args:
        data: A file, an example (`"blot"`, `"sai"`), a DataFrame or a 2-D array.
        **options: The input options of the commands, such as `id="pupil"` or `missing=[8, 99]`.

    Raises:
        UserError: If the data are ambiguous. The message names the option to set.
    """
    return read_responses(data, parse_input_options(options))


def fit(
    data: Any,
    model: str | Model = "2PL",
    estimator: str = "mcmc",
    *,
    seed: int = 1,
    priors: Priors | str | None = None,
    chains: int = Sampler.chains,
    draws: int = Sampler.draws,
    **options: Any,
) -> FittedModel:
    """Fit one model as a study does, with a retry if a convergence check fails.

    Args:
        data: Any input or result of `read`.
        model: Rasch, 1PL, 2PL, 1CLL, 2CLL, 1NLL, 2NLL, 3PL, 4PL, GRM, GPCM, FLEX, or a `Model`.
        estimator: `mcmc`, `map` or `mml`. Only `mcmc` needs CmdStan.
        seed: Random seed of the sampler.
        priors: `Priors` or `"weak"` or `"paper"`. By default they are hierarchical under mcmc, and
            weak under map.
        chains: Number of MCMC chains.
        draws: Minimum number of draws per chain.
        **options: Input options, as for `read`. With `group`, a column or one label per row, each
            group has its own normal distribution of ability.
    """
    options |= {"seed": seed, "priors": priors, "chains": chains, "draws": draws}
    result, cautions = fit_data(data, _resolve_model(model), estimator, **options)
    if design_error := describe_design_error(result.responses):
        cautions.insert(0, design_error)
    _emit_warning(cautions + describe_failed_diagnostics(result))
    return result


def analyze(
    data: Any,
    models: str | Sequence[str | Model] = (*CANDIDATES, "FLEX"),
    *,
    seed: int = 1,
    ties: str = "average",
    weights: str = "bma+",
    focus: str | None = None,
    priors: Priors | None = None,
    chains: int = ANALYSIS_SAMPLER.chains,
    draws: int = ANALYSIS_SAMPLER.draws,
    cores: int | None = None,
    **options: Any,
) -> AnalysisResults:
    """Check a test of binary or ordered items, estimate its curves, and score its people.

    Args:
        data: Any input or result of `read`.
        models: Models to fit. FLEX, if listed, gives the scores. The others are averaged.
        seed: Random seed of the samplers.
        ties: How kernel smoothing ranks tied people: `average` or `row-order`.
        weights: Model weights for the scores and for stability: `bma+` or `stacking`.
        focus: Item to plot in a separate figure. Defaults to the item where models differ most.
        priors: The hierarchical priors.
        chains: Number of MCMC chains per model.
        draws: Minimum number of draws per chain.
        cores: Number of CPU cores. Defaults to all.
        **options: Input options, as for `read`. With `group`, each group has its own distribution
            of ability, and every item is tested for DIF.

    Returns:
        The tables of docs/outputs.md as attributes, and `.calibration` to score new people with.
    """
    resolved_models = _resolve_list(models, _resolve_model)
    names = [model.name for model in resolved_models]
    if not names or len(set(names)) < len(names):
        raise UserError(f"models must list at least one model, with unique names (got {names}).")
    if not isinstance(priors, Priors | None):
        raise UserError(f"priors must be an ogive.Priors (got {priors!r}).")
    tie_handling = resolve_literal("ties", ties, Ties)
    weight_kind = resolve_choice("weights", weights, WEIGHT_KINDS)
    core_count = _resolve_core_count(cores)
    settings = FitSettings(
        "mcmc", priors or Priors(), configure_sampler(ANALYSIS_SAMPLER, chains, draws)
    )
    request = prepare_analysis(data, parse_input_options(options), focus)
    logger.info("%r", request.responses)
    results = run_analysis(
        request, resolved_models, settings, int(seed), tie_handling, weight_kind, core_count
    )
    return _emit_cautions(results)


def stability(
    data: Any,
    model: str | Model | Sequence[str | Model] | None = None,
    estimator: str | Sequence[str] | None = None,
    *,
    priors: str = "weak",
    seed: int = 1,
    cores: int | None = None,
    **options: Any,
) -> StabilityResults:
    """Find where the metric is stable.

    Args:
        data: Any input or result of `read`; or a fit, which is used without refitting.
        model: One or several models that `fit` accepts, or `two-tier`. Defaults to 2PL or GRM.
        estimator: One or several of `mml`, `map` and `mcmc`. Defaults to `map`.
        priors: Priors for `map` and `mcmc`: `weak` or `paper`.
        seed: Random seed of the parameter draws.
        cores: Number of CPU cores. Defaults to all.
        **options: Input options, as for `read`.

    Returns:
        The tables `.checks`, `.stability`, `.parameters`, `.fits` and `.items`.
    """
    if isinstance(data, Fit):
        if model or estimator or options:
            raise UserError("model, estimator and input options cannot be set when data is a fit.")
        return _emit_cautions(run_stability_for_fit(data, int(seed)))
    models = _resolve_list(
        model, lambda value: _resolve_model(value, PluginLoader.load_stability_model)
    )
    estimators = _resolve_list(
        estimator, lambda name: resolve_literal("estimator", name, Estimator)
    )
    fixed_priors = resolve_literal("priors", priors, FixedPriors)
    request = prepare_stability(data, parse_input_options(options), models, estimators)
    logger.info("%s", "\n".join(request.metadata["read"]))
    return _emit_cautions(
        run_stability(request, fixed_priors, int(seed), _resolve_core_count(cores))
    )


def score(calibration: Calibration | str | Path, data: Any, **options: Any) -> ScoreResults:
    """Score a new group, estimate its mean and SD, and check that it fits the calibration.

    Args:
        calibration: The `.calibration` of a result or a fit, or the directory of a saved analysis.
        data: A file, a DataFrame or an array. Items are matched by name.
        **options: Input options for its layout, such as `id` or `time`.

    Returns:
        The tables `.scores`, `.population`, `.checks` and `.items`.
    """
    if not isinstance(calibration, Calibration):
        directory = Path(calibration)
        stored = read_calibration(directory)  # first, as its errors name the command to run
        calibration = AnalysisResults.load(directory).annotate_calibration(stored)
    results = run_scoring(calibration, data, **options)
    logger.info("%s", "\n".join(results.metadata["read"]))
    return _emit_cautions(results)


def load(folder: str | Path) -> Results:
    """Load the results that any command of this or an earlier release wrote to `folder`."""
    return load_results(Path(folder))


def replay(folder: str | Path, replication: int, **factors: object) -> Replay:
    """Restore one replication of a study, with its stored data and fits.

    Args:
        folder: The study's output directory.
        replication: Replication number, starting at 1.
        **factors: Factor levels that identify one condition, such as
            `generator="2PL", n_persons=100`; and `priors`, if they are a factor.

    Returns:
        The replication's `responses`, `covariates`, `fits`, `evidence`, `estimates` and `curves`;
        and the true `theta`, `parameters` and curves, the last as `truth`.
    """
    return load_replay(Path(folder), replication, factors)


def _emit_cautions[R: Results](results: R) -> R:
    _emit_warning(results.get_cautions())
    return results


def _emit_warning(cautions: list[str]) -> None:
    if cautions:
        warnings.warn(" ".join(cautions), Caution, skip_file_prefixes=(str(Path(__file__).parent),))


def _resolve_model(
    model: str | Model, load: Callable[[PluginLoader, str], Plugin[Model]] = PluginLoader.load_model
) -> Model:
    return model if isinstance(model, Model) else load(PluginLoader(Path()), str(model)).value


def _resolve_list[T](values: Any, resolve: Callable[[Any], T]) -> list[T]:
    return list(dict.fromkeys(map(resolve, parse_list(values or ()))))


def _resolve_core_count(cores: int | None) -> int:
    if cores is not None and cores < 1:
        raise UserError(f"cores must be at least 1 (got {cores}).")
    return cores or os.process_cpu_count() or 1
