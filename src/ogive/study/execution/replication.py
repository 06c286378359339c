"""One replication of one condition: its seeds, and the computation of each of its steps."""

import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ogive.averaging.weights import Weights, compute_weights
from ogive.errors import Caution
from ogive.fitting.estimators import fit_model
from ogive.fitting.fit import Fit
from ogive.methods.estimate import Estimate
from ogive.methods.evidence import Evidence, PosteriorCache, stack_elpd
from ogive.methods.method import apply_method
from ogive.methods.model_fitting import SharedFits
from ogive.responses.responses import Responses
from ogive.seeds import create_rng, derive_seed
from ogive.simulation.generation import DataRequest, generate_data
from ogive.simulation.outcomes import apply_outcome
from ogive.simulation.scores import LabeledArray
from ogive.simulation.simulate import Truth
from ogive.study.config.design import Condition
from ogive.study.config.entries import split_options
from ogive.study.config.outcome_variants import OutcomeVariant
from ogive.study.config.schema import Study
from ogive.study.config.variants import FitSpec, Variant
from ogive.study.execution.candidates import LATE_FITS_WARNING, add_lazy_candidates
from ogive.study.plugins.loader import Plugin
from ogive.study.storage.records import Row
from ogive.study.storage.serialization import deserialize_fit, serialize_fit


@dataclass(frozen=True)
class Replication:
    study: Study
    condition: Condition
    number: int

    @property
    def quantiles(self) -> np.ndarray:
        return np.array(self.study.sorted_quantiles)

    def derive_seed(self, stage: str) -> int:
        return self.condition.derive_seed(self.study.seed, self.number, stage)

    def derive_fit_seed(self, spec: FitSpec) -> int:
        """The seed is the same under all priors, so that their comparison is paired."""
        return derive_seed(self.derive_seed("fit"), spec.model.name)

    def generate_data(self) -> tuple[Responses, Truth]:
        study, condition = self.study, self.condition
        generator = next(
            g for g in study.generator_plugins.values() if g.name == condition.generator
        )
        item_seed = condition.derive_fixed_item_seed(study.seed) if study.fixed_items else None
        options, population = split_options(generator.value, condition.options)
        request = DataRequest(
            condition.n_persons,
            condition.n_items,
            self.quantiles,
            self.derive_seed("generate"),
            fixed_item_seed=item_seed,
            options=options,
            population=population,
            truth_reference=study.truth,
        )
        data = generate_data(generator.value, request, partial(activate_seeded, generator))
        return data.responses, data.truth

    def fit_model(self, spec: FitSpec, responses: Responses) -> Fit:
        seed = self.derive_fit_seed(spec)
        return fit_model(spec.prepare_responses(responses), spec.model, spec.settings, seed)

    def compute_weights(self, fits: Mapping[str, Fit]) -> Weights:
        return compute_weights(stack_elpd(fits), create_rng(self.derive_seed("weigh")))

    def create_shared_fits(self) -> SharedFits:
        return SharedFits(self.derive_seed("fit"))

    def build_evidence(
        self,
        responses: Responses,
        covariates: Mapping[str, np.ndarray],
        fits: Mapping[str, Fit],
        weights: Weights,
        shared_fits: SharedFits,
    ) -> Evidence:
        evidence = Evidence(responses, self.quantiles, self.study.ties)
        if fits:
            cache = PosteriorCache(fits, self.quantiles, self.derive_seed("average"))
            evidence = Evidence.from_cache(responses, cache, weights, self.study.ties)
        return replace(evidence, covariates=covariates, _shared_fits=shared_fits)

    def apply_method(
        self,
        variant: Variant,
        evidence: Evidence,
        load_candidates: Callable[[], Evidence] | None = None,
    ) -> list[Estimate]:
        """Every option of a method gets the same random stream, so that they are paired.

        `load_candidates` replaces the computation of `variant.on_demand_fits`.
        """
        seed = derive_seed(self.derive_seed("method"), variant.name)
        evidence = evidence.copy_for_method(create_rng(seed))
        if variant.on_demand_fits:
            load = load_candidates or partial(self._fit_candidates, variant, evidence)
            evidence = add_lazy_candidates(evidence, load, self.derive_seed("average"))
        with activate_seeded(variant.method, seed):
            return apply_method(variant.name, variant.method.value, evidence, **variant.options)

    def apply_outcome(
        self, outcome: OutcomeVariant, estimate: Estimate, truth: Truth
    ) -> dict[str, LabeledArray]:
        function, fixed_items = outcome.plugin.value, self.study.fixed_items
        with activate_seeded(outcome.plugin, self.derive_seed("outcome")):
            return apply_outcome(function, estimate, truth, outcome.options, fixed_items)

    def _fit_candidates(self, variant: Variant, evidence: Evidence) -> Evidence:
        """The fits pass through their stored form, so that they equal planned fits exactly."""
        warnings.warn(LATE_FITS_WARNING, Caution, stacklevel=1)
        fits, responses = {}, evidence.responses
        for spec in variant.on_demand_fits:
            row = Row(self.number, spec.label, *serialize_fit(self.fit_model(spec, responses)))
            fits[spec.model.name] = deserialize_fit(row, spec.model, responses)
        return replace(evidence, fits=fits, weights=self.compute_weights(fits))


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


@contextmanager
def activate_seeded(plugin: Plugin[Any], seed: int) -> Iterator[None]:
    """Activate `plugin`. A user's code may call libraries that draw from the global generators."""
    if plugin.source:
        seed_global_generators(seed)
    with plugin.activate():
        yield
