"""A study's real data sets, analysed as the commands would. The analyses import pandas on use."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ogive import bundled
from ogive.digests import hash_bytes, hash_values
from ogive.errors import UserError
from ogive.fitting.estimators import FitSettings
from ogive.fitting.sampling.sampler import ANALYSIS_SAMPLER
from ogive.models.model import Model
from ogive.study.config.schema import DatasetSpec, Study
lazy from ogive.analysis.analyze import prepare_analysis, run_analysis
lazy from ogive.metric_stability.analyze import prepare_stability, run_stability


def needs_stan(dataset: DatasetSpec) -> bool:
    is_sampled = dataset.analysis == "averaging" or "mcmc" in dataset.estimator
    return is_sampled or "two-tier" in dataset.model


def describe_analysis(study: Study, name: str) -> tuple[list[Model], dict[str, Any]]:
    """Return the models of data set `name`, and the data and settings that key its analysis."""
    dataset = study.datasets[name]
    settings = {
        "seed": study.seed,
        "datasets": dataset.model_dump(mode="json", exclude={"file"}),
        "file": hash_responses(_prepare_request(study, name)),
    }
    if dataset.analysis == "averaging":
        settings |= asdict(_get_fit_settings(study))
    return _get_models(study, dataset), settings


def analyze_dataset(study: Study, name: str, expected_digest: str, directory: Path) -> None:
    """Write the tables of data set `name`, whose responses must have `expected_digest`."""
    dataset, request = study.datasets[name], _prepare_request(study, name)
    if hash_responses(request) != expected_digest:
        raise UserError(f"{dataset.file} has changed since this run started. Run again.")
    if dataset.analysis == "stability":
        run_stability(request, dataset.priors, study.seed).write(directory)
    else:
        models, settings = _get_models(study, dataset), _get_fit_settings(study)
        run_analysis(request, models, settings, study.seed, dataset.ties).write(directory)


def hash_responses(request: Any) -> str:
    """Hash what was read, so that a change to the reader alone repeats no analysis."""
    responses = request.responses
    parts = [responses, *(cell.responses for cell in getattr(request, "cells", ()))]
    content = [(hash_bytes(p.codes.tobytes()), p.items, p.ids, p.times, p.points) for p in parts]
    choices = None if responses.choices is None else responses.choices.tolist()
    return hash_values(content, choices, asdict(responses.coding))


def _get_models(study: Study, dataset: DatasetSpec) -> list[Model]:
    if dataset.analysis == "averaging":
        return [plugin.value for plugin in study.candidates.values()]
    return [study.loader.load_stability_model(reference).value for reference in dataset.model]


def _get_fit_settings(study: Study) -> FitSettings:
    return FitSettings(
        "mcmc", study.priors[0].to_priors(), ANALYSIS_SAMPLER, study.sorted_quantiles
    )


def _prepare_request(study: Study, name: str) -> Any:
    dataset = study.datasets[name]
    file = dataset.file if dataset.file in bundled.EXAMPLES else str(study.folder / dataset.file)
    try:
        if dataset.analysis == "stability":
            models = _get_models(study, dataset)
            return prepare_stability(file, dataset.input_options, models, dataset.estimator)
        return prepare_analysis(file, dataset.input_options, dataset.focus)
    except UserError as error:
        raise UserError(f"datasets.{name}: {error}") from None
