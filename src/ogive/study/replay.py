"""Bring one replication of a study into a Python session."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ogive.errors import Caution, UserError, resolve_choice
from ogive.fitting.fit import Fit
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.methods.estimate import Curves, Estimate
from ogive.methods.evidence import Evidence
from ogive.responses.responses import Responses
from ogive.results.record import RESOLVED_CONFIG_FILE
from ogive.simulation.simulate import Truth
from ogive.study.config.design import Condition, select_conditions
from ogive.study.config.files import get_study_directory, load_study, parse_study
from ogive.study.config.schema import Study
from ogive.study.config.variants import FitSpec, Variant, build_variants
from ogive.study.execution.replication import Replication
from ogive.study.plugins.snapshot import CALIBRATED, group_entries
from ogive.study.storage import serialization
from ogive.study.storage.formats import open_study
from ogive.study.storage.layout import PLAN_FILE
from ogive.study.storage.reader import StudyReader
from ogive.study.storage.records import Row

# `estimates` does not repeat a call that ended with one of these, as it could end the session.
FATAL_ERRORS = ("Crash", "TimeoutError")


@dataclass(frozen=True, repr=False)
class Replay:
    """What the study stored. A part that is not stored is computed on first use, in this process.

    Plug-ins are loaded from where the study was run, or else from its archive. Nothing is written.
    """

    _reader: StudyReader
    _condition: Condition
    _number: int
    _priors: str

    @property
    def responses(self) -> Responses:
        return self._data[0]

    @property
    def theta(self) -> np.ndarray:
        return self._data[1].theta

    @property
    def truth(self) -> np.ndarray:
        """The true curves, as (quantile, item)."""
        return self._data[1].curves

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The generator's true values other than `theta` and the curves."""
        return dict(self._data[1].parameters)

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        return dict(self._data[1].covariates)

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """By model, or as `2PL by mml`."""
        specs = {spec.stem: spec for variant in self._variants.values() for spec in variant.fits}
        return {stem: self._get_fit(spec) for stem, spec in specs.items()}

    @cached_property
    def evidence(self) -> Evidence:
        """The evidence of a method that uses the candidates' fits."""
        variants = self._variants.values()
        return self._build_evidence(next((v for v in variants if v.stage == "average"), None))

    @cached_property
    def estimates(self) -> list[Estimate]:
        """Of every method. One that fails is omitted, with a warning."""
        estimates = []
        for label, variant in self._variants.items():
            row = self._find_row(variant.stage, label)
            error = row.error if row else ""
            if row and not error:
                estimates += serialization.deserialize_estimates(row)
            elif not error.startswith(FATAL_ERRORS):
                try:
                    estimates, error = estimates + self.run_method(label), ""
                except (Exception, SystemExit) as exception:
                    error = f"{type(exception).__name__}: {exception!s:.200}"
            if error:
                hint = f"run_method({label!r}) calls it again, for a debugger."
                warnings.warn(f"{label} failed with {error}. {hint}", Caution, stacklevel=3)
        return estimates

    @property
    def curves(self) -> list[Curves]:
        estimates = (estimate for estimate in self.estimates if estimate.curves)
        return [replace(e.curves, method=e.method, weights=e.weights) for e in estimates]

    def run_method(self, label: str) -> list[Estimate]:
        """Call one method, such as `KS` or `shrunk, shrink=0.8`, and let its errors propagate."""
        variant = self._variants[resolve_choice("method", label, self._variants)]
        evidence = self.evidence if variant.stage == "average" else self._build_evidence(variant)
        return self._replication.apply_method(variant, evidence)

    def __repr__(self) -> str:
        return (
            f"Replication {self._number} of {self._condition}\n"
            "Parts: responses, covariates, theta, truth, parameters, fits, evidence, estimates, "
            "curves."
        )

    @cached_property
    def _replication(self) -> Replication:
        study, plan = _load_study(self._reader), self._reader.plan
        readers = (v["name"] for v in plan.variants.values() if v["stage"] == "average")
        return Replication(study.with_candidate_readers(readers), self._condition, self._number)

    @cached_property
    def _variants(self) -> dict[str, Variant]:
        excluded = self._reader.plan.variants.keys() - self._reader.plan.get_variants(
            self._condition
        )
        return {
            variant.label: variant
            for variant in build_variants(self._replication.study)
            if variant.stage != "stability"
            and variant.priors in ("", self._priors)
            and variant.label not in excluded
        }

    @cached_property
    def _data(self) -> tuple[Responses, Truth]:
        row = self._find_row("generate", self._condition.generator)
        if not row or row.error:
            return self._replication.generate_data()
        return serialization.deserialize_responses(row), serialization.deserialize_truth(row)

    def _find_row(self, stage: str, name: str) -> Row | None:
        return self._reader.find_row(self._condition, stage, name, self._number)

    def _get_fit(self, spec: FitSpec) -> Fit:
        row = self._find_row("fit", spec.label)
        if not row or row.error:
            return self._replication.fit_model(spec, self.responses)
        return serialization.deserialize_fit(row, spec.model, self.responses)

    @limit_blas_threads()
    def _build_evidence(self, variant: Variant | None) -> Evidence:
        fits = {spec.model.name: self._get_fit(spec) for spec in (variant.fits if variant else ())}
        needs_weights = variant and variant.stage == "average"
        weights = self._replication.compute_weights(fits) if needs_weights else {}
        shared_fits = self._replication.create_shared_fits()
        return self._replication.build_evidence(
            self.responses, self.covariates, fits, weights, shared_fits
        )


def _load_study(reader: StudyReader) -> Study:
    plan_file, values = reader.root.resolve() / PLAN_FILE, reader.record.get("study", {})
    directory = get_study_directory(values, plan_file)
    files = [directory / file for file in group_entries(values, directory) if file != CALIBRATED]
    if files and all(map(Path.is_file, files)):
        return parse_study(values, plan_file)
    return load_study(plan_file.with_name(RESOLVED_CONFIG_FILE))


def load_replay(root: Path, replication: int, factors: dict[str, object]) -> Replay:
    reader = open_study(root)
    plan = reader.plan
    names = [fit["priors"] for fit in plan.fits.values() if fit["priors"]]
    priors = "".join(names[:1])
    if "priors" in factors:
        priors = resolve_choice("priors", str(factors.pop("priors")), names)
    selector = ",".join(f"{name}={value}" for name, value in factors.items())
    conditions = select_conditions(plan.conditions, selector)
    if len(conditions) > 1:
        raise UserError(f"{len(conditions)} conditions match. Name one, such as {conditions[0]}.")
    if replication not in (replications := plan.get_replications(conditions[0])):
        raise UserError(f"The replications run from 1 to {len(replications)}.")
    replay = Replay(reader, conditions[0], int(replication), priors)
    _ = replay.responses  # raises a generator's error at once
    return replay
