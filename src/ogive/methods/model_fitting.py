"""Fit one model from the arguments of `ogive.fit`, and share such fits between methods."""

import os
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ogive.digests import hash_bytes
from ogive.errors import Caution, EstimationError, UserError, resolve_choice, resolve_literal
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.fit import Estimator, Fit
from ogive.fitting.sampling.sampler import Sampler
from ogive.models.catalogue import MODELS
from ogive.models.model import Model
from ogive.models.priors import FixedPriors, Priors
from ogive.responses.responses import Responses
from ogive.responses.screening import require_one_time
from ogive.seeds import derive_seed
lazy from ogive.reader.options import parse_input_options
lazy from ogive.reader.reading import read_and_screen
lazy from ogive.scoring.fitted_model import FittedModel


def configure_sampler(defaults: Sampler, chains: int, draws: int) -> Sampler:
    try:
        return replace(defaults, chains=chains, draws=draws)
    except ValueError as error:
        raise UserError(f"{error}.") from None


def fit_data(
    data: Any,
    model: Model,
    estimator: str,
    *,
    seed: int,
    priors: Priors | str | None = None,
    chains: int = Sampler.chains,
    draws: int = Sampler.draws,
    **options: Any,
) -> tuple[FittedModel, list[str]]:
    """Return the fit, and the warnings about `data`. `ogive.fit` documents the arguments."""
    responses, screening = read_and_screen(data, parse_input_options(options))
    require_one_time(responses)
    if isinstance(priors, Priors) and estimator != "mcmc":
        raise UserError(f"Hierarchical priors need estimator='mcmc' (got {estimator!r}).")
    resolved_priors = (
        resolve_literal("priors", priors, FixedPriors) if isinstance(priors, str) else priors
    )
    settings = FitSettings(
        resolve_literal("estimator", estimator, Estimator),
        resolved_priors or Priors(),
        configure_sampler(Sampler(), chains, draws),
    )
    fit = fit_model(responses, model, settings, int(seed), directions=screening.factor.directions)
    return FittedModel.from_fit(fit), list(screening.warnings)


def describe_failed_diagnostics(fit: Fit) -> list[str]:
    problems = fit.diagnostics and fit.diagnostics.problems
    return [f"The fit fails these diagnostics: {problems}."] if problems else []


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished child processes."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class _FitResult(NamedTuple):
    value: FittedModel | EstimationError
    warnings: list[Warning]
    cpu_seconds: float


@dataclass(eq=False)
class SharedFits:
    """The fits that one replication's methods request. A repeated request has the same effects
    as the first, so that no result depends on the order of the methods."""

    seed: int = 1
    reused_cpu_seconds: float = 0.0  # the original cost of the results that were reused
    _results: dict[tuple[Model, str], _FitResult] = field(default_factory=dict)
    _charged_keys: set[tuple[Model, str]] = field(default_factory=set)

    def start_call(self) -> None:
        """Reset `reused_cpu_seconds`, which counts each fit once in one call of a method."""
        self.reused_cpu_seconds, self._charged_keys = 0.0, set()

    def get_fit(
        self, responses: Responses, model: str | Model, estimator: str, options: Mapping[str, Any]
    ) -> FittedModel:
        if not isinstance(model, Model):
            model = MODELS[resolve_choice("model", model, MODELS)]
        options = {"seed": derive_seed(self.seed, model.name), **options}
        arguments = sorted((name, np.asarray(value).tolist()) for name, value in options.items())
        key = model, repr((hash_bytes(responses.codes.tobytes()), estimator, arguments))
        if key not in self._results:
            self._results[key] = _record_fit(responses, model, estimator, options)
        elif key not in self._charged_keys:
            self.reused_cpu_seconds += self._results[key].cpu_seconds
        self._charged_keys.add(key)
        result = self._results[key]
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=3)
        if isinstance(result.value, EstimationError):
            raise EstimationError(str(result.value), result.value.log_lik)
        return cast("FittedModel", result.value.as_read_only())


def _record_fit(
    responses: Responses, model: Model, estimator: str, options: Mapping[str, Any]
) -> _FitResult:
    start, messages = get_cpu_seconds(), []
    value: FittedModel | EstimationError
    # Reset the filters and the error state, which the first method to ask may have changed.
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        np.errstate(all="warn", under="ignore"),
    ):
        try:
            value = fit_data(responses, model, estimator, **options)[0]
            messages = describe_failed_diagnostics(value)
        except EstimationError as error:
            value = error
    emitted = [cast(Warning, record.message) for record in caught]
    return _FitResult(value, [*emitted, *map(Caution, messages)], get_cpu_seconds() - start)
