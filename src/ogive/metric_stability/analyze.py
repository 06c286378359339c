"""`ogive stability`: fit every requested model by every estimator at every time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ogive.errors import DataError, EstimationError
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.fit import Estimator, Fit
from ogive.fitting.sampling.sampler import ANALYSIS_SAMPLER, limit_blas_threads
from ogive.metric_stability import longitudinal
from ogive.metric_stability.item_statistics import build_item_statistics, describe_unused_categories
from ogive.metric_stability.report import StabilityResults
from ogive.metric_stability.strategies import ModelDraws, build_stability_table
from ogive.models.catalogue import MODELS
from ogive.models.model import Model
from ogive.models.priors import FixedPriors
from ogive.reader.options import InputOptions
from ogive.reader.reading import read_responses
from ogive.responses.design import check_design
from ogive.responses.occasions import split_by_time
from ogive.responses.responses import Responses
from ogive.responses.screening import require_binary
from ogive.scoring.assessment import run_model_checks
from ogive.scoring.parameter_table import build_parameter_table
from ogive.scoring.summary_text import Tables
from ogive.seeds import create_rng, derive_seed

log = logging.getLogger("ogive")

BINARY_MODELS = {"2PL", "two-tier"}  # these reject ordered items
POLYTOMOUS_MODELS = {
    "GRM",
    "GPCM",
}  # never dichotomized alongside other models
DIAGNOSTIC_COLUMNS = ("ess", "rhat", "divergent", "attempts")


@dataclass(frozen=True)
class FitKey:
    """The columns that identify a fit in the result tables. They also seed the fit."""

    model: str
    estimator: Estimator
    time: str


@dataclass(frozen=True)
class FitTask:
    """One model, and the responses of the times that it covers."""

    model: Model
    times: tuple[str, ...]  # ("",) if the data have no time column
    responses: Responses

    @property
    def time_label(self) -> str:
        """The value of the `time` column in the result tables."""
        return "+".join(self.times)

    def fit(self, settings: FitSettings, seed: int, cores: int) -> Fit:
        if self.model is longitudinal.TWO_TIER_MODEL:
            return longitudinal.fit_two_tier(self.responses, settings, seed, cores)
        return fit_model(self.responses.drop_unused_categories(), self.model, settings, seed, cores)


@dataclass(frozen=True)
class StabilityRequest:
    """The responses and the fit tasks, validated before any fitting starts."""

    responses: Responses
    estimators: Sequence[Estimator]
    tasks: list[FitTask]
    metadata: dict[str, Any]


def prepare_stability(
    source: Any, options: InputOptions, models: Sequence[Model], estimators: Sequence[Estimator]
) -> StabilityRequest:
    """Read and validate `source`, and list the fits to run.

    With both binary and polytomous `models`, `options.dichotomize` applies only to the binary ones.
    """
    responses = binary_responses = read_responses(source, options)
    check_design(responses)
    model_names, notes = {model.name for model in models}, []
    if (
        options.dichotomize is not None
        and model_names & POLYTOMOUS_MODELS
        and model_names - POLYTOMOUS_MODELS
    ):
        responses = read_responses(source, options.model_copy(update={"dichotomize": None}))
        notes.append("For the binary models, {} → 0 and {} → 1.".format(*binary_responses.labels))
        notes += [
            f"For the binary models: {note}"
            for note in describe_unused_categories(binary_responses)
        ]
    if not models:
        max_category_count = responses.n_categories.max()
        models = [MODELS["2PL" if max_category_count == 2 else "GRM"]]
        notes.append(f"Model: {models[0].name}, as there are {max_category_count} categories.")
    if not estimators:
        notes.append("Estimator: map, whose priors keep small samples estimable.")
    if model_names & BINARY_MODELS:
        require_binary(binary_responses)
    tasks = {}  # keyed to drop duplicates, since the two-tier model adds a 2PL task
    for model in models:
        model_responses = responses if model.name in POLYTOMOUS_MODELS else binary_responses
        for task in _iter_fit_tasks(model_responses, model):
            tasks[task.model.name, task.times] = task
    description = [*repr(responses).splitlines(), *notes, *describe_unused_categories(responses)]
    metadata = {"read": description} | options.to_metadata(source)
    return StabilityRequest(responses, estimators or ["map"], list(tasks.values()), metadata)


def _iter_fit_tasks(responses: Responses, model: Model) -> Iterator[FitTask]:
    """Yield one task for each time.

    For the two-tier model, yield the 2PL at the first time, and then the first 2, 3, ... times.
    """
    groups = split_by_time(responses)
    if model is not longitudinal.TWO_TIER_MODEL:
        for time, group in groups.items():
            yield FitTask(model, (time,), _drop_times(group))
        return
    if responses.group_count > 1:
        raise DataError("The two-tier model takes one group. Fit each group's rows separately.")
    longitudinal.validate_two_tier_data(responses)
    yield next(_iter_fit_tasks(responses, MODELS["2PL"]))
    for time_count in range(2, len(groups) + 1):
        times = tuple(groups)[:time_count]
        yield FitTask(model, times, responses.take(np.isin(responses.times, times)))


@limit_blas_threads()
def run_stability(
    request: StabilityRequest, priors: FixedPriors, seed: int, cores: int = 1
) -> StabilityResults:
    """Run every task with every estimator, and record failures in the `fits` table.

    Raises:
        EstimationError: If every fit fails.
    """
    fit_tables = []
    fits_by_time: dict[str, Fit] = {}
    for task, estimator in product(request.tasks, request.estimators):
        time = task.time_label
        key = FitKey(task.model.name, estimator, time)
        fit_seed = derive_seed(seed, asdict(key))
        try:
            fit = task.fit(
                FitSettings(estimator, priors, ANALYSIS_SAMPLER, loo=False), fit_seed, cores
            )
            tables = _build_fit_tables(fit, fit_seed)
            # The checks use the responses before dichotomization, so keep the most categories.
            fits_by_time[time] = max(fits_by_time.get(time, fit), fit, key=_count_categories)
        except EstimationError as error:
            tables = {"fits": pd.DataFrame({"message": [str(error)]})}
        fit_tables.append(_prepend_key(tables, key))
        if len(request.tasks) * len(request.estimators) > 1:
            status = tables["fits"]["message"][0] or "done"
            log.info(
                "%s by %s%s: %s", key.model, estimator, f", time {time}" if time else "", status
            )
    tables = _concat_by_name(fit_tables)
    if "stability" not in tables:
        raise EstimationError(tables["fits"]["message"][0])
    settings = _serialize_settings(request.tasks, request.estimators, priors)
    return _create_results(
        tables,
        _build_check_tables(request.responses, fits_by_time, seed),
        request.metadata | {"seed": seed, "settings": settings},
    )


def _count_categories(fit: Fit) -> int:
    return int(fit.responses.n_categories.sum())


def _prepend_key(tables: Tables, key: FitKey) -> Tables:
    """Return `tables` with the fields of `key` as their first columns."""
    columns = asdict(key)
    return {name: table.assign(**columns)[[*columns, *table]] for name, table in tables.items()}


def _concat_by_name(table_sets: Iterable[Tables]) -> Tables:
    """Concatenate the tables that have the same name in `table_sets`."""
    tables_by_name = defaultdict(list)
    for tables in table_sets:
        for name, table in tables.items():
            tables_by_name[name].append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in tables_by_name.items()}


def _serialize_settings(
    tasks: Sequence[FitTask], estimators: Sequence[Estimator], priors: str
) -> dict[str, Any]:
    """Return the `settings` field of run.json."""
    return {
        "analyses": [(task.model.name, task.time_label) for task in tasks],
        "estimators": list(estimators),
        "priors": priors,
        "two_tier_times": {task.time_label: task.times for task in tasks if len(task.times) > 1},
    }


def _create_results(
    fit_tables: Tables, check_tables: Tables, metadata: dict[str, Any]
) -> StabilityResults:
    """Combine the tables, with `checks` first."""
    return StabilityResults(
        {"checks": check_tables["checks"]} | fit_tables | check_tables, metadata
    )


def _build_fit_tables(fit: Fit, seed: int) -> Tables:
    """Return the `stability`, `parameters` and `fits` tables of one fit."""
    draws = ModelDraws.from_fit(fit, create_rng(seed, "strategies"))
    person_count, messages = len(fit.responses.ids), []
    if fit.model is longitudinal.TWO_TIER_MODEL:
        person_count = len(set(fit.responses.ids))
        messages += longitudinal.describe_boundary_estimates(fit)
    row = {
        "n_persons": person_count,
        "n_items": len(fit.responses.items),
        "log_lik": fit.log_lik,
        "redrawn": draws.redraw_count,
    }
    if diagnostics := fit.diagnostics:
        row |= {name: getattr(diagnostics, name) for name in DIAGNOSTIC_COLUMNS}
        if diagnostics.problems:
            messages.append(f"The draws fall short on {diagnostics.problems}.")
    tables = {
        "stability": build_stability_table([draws], is_posterior=diagnostics is not None),
        "parameters": build_parameter_table(fit),
        "fits": pd.DataFrame([{**row, "message": " ".join(messages)}]),
    }
    if fit.group_estimates:
        tables["groups"] = fit.group_estimates.build_table(fit.responses, standardized=True)
    return tables


def run_stability_for_fit(fit: Fit, seed: int) -> StabilityResults:
    """Analyze the metric stability of an existing `fit`, without refitting it."""
    task = FitTask(fit.model, ("",), _drop_times(fit.responses))
    key = FitKey(fit.model.name, fit.estimator, task.time_label)
    metadata = {
        "read": repr(fit.responses).splitlines(),
        "source": "the data",
        "seed": seed,
        "settings": _serialize_settings([task], [fit.estimator], "own"),
    }
    return _create_results(
        _prepend_key(_build_fit_tables(fit, seed), key),
        _build_check_tables(task.responses, {task.time_label: fit}, seed),
        metadata,
    )


def _drop_times(responses: Responses) -> Responses:
    return replace(responses, times=())


def _build_check_tables(responses: Responses, fits_by_time: dict[str, Fit], seed: int) -> Tables:
    """Return the `checks` and `items` tables, and `choices` if the responses have a key.

    A time that is absent from `fits_by_time` is checked under the reference fit.
    """
    table_sets = []
    for time, group in split_by_time(responses).items():
        assessment = run_model_checks(
            group, fits_by_time.get(time), create_rng(seed, "checks", time)
        )
        table_sets.append(
            {
                name: table.assign(time=time)
                for name, table in vars(assessment).items()
                if table is not None
            }
        )
    tables = _concat_by_name(table_sets)
    tables["items"] = build_item_statistics(responses).merge(tables["items"], on=["time", "item"])
    return tables
