"""Build the plan of a config, with the key of every step."""

import platform
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from ogive.digests import hash_values
from ogive.errors import UserError, format_list
from ogive.fitting.link_validation import evaluate_link
from ogive.fitting.sampling.compiler import read_stan_source
from ogive.installed import find_cmdstan_version, get_cmdstan_version, get_package_versions
from ogive.models.model import Model
from ogive.simulation.generators import CURVE_DESCRIPTIONS
from ogive.study.config.design import Condition, build_conditions, cross_factors, to_table_value
from ogive.study.config.outcome_variants import OutcomeVariant, build_outcome_variants
from ogive.study.config.schema import Study
from ogive.study.config.variants import FitSpec, Variant, build_variants
from ogive.study.execution.datasets import describe_analysis, needs_stan
from ogive.study.execution.replication import Replication
from ogive.study.planning import keys
from ogive.study.planning.keys import Dependencies, KeyRegistry
from ogive.study.planning.plan import (
    DATA_STEP,
    METHOD_STAGES,
    FitPlan,
    OutcomePlan,
    Plan,
    Step,
    TargetPlan,
    VariantPlan,
)
from ogive.study.plugins.loader import Plugin, get_generator_options
from ogive.study.plugins.r.installation import get_r_versions, is_r_file
from ogive.study.plugins.snapshot import split_reference

MAX_BLOCK_COUNT = 5000  # Snakemake holds every job in memory, and a block has up to three
NUMERICAL_PACKAGES = ("numpy", "scipy")
SAMPLING_PACKAGES = ("arviz-stats", "cmdstanpy")
ANY_CONDITION = Condition("", 0, 0, {}, {})


def build_plan(study: Study, registry: KeyRegistry | None = None) -> Plan:
    conditions, variants = build_conditions(study), build_variants(study)
    _check_exclusions(study, variants)
    _check_block_size(study, len(conditions))
    builder = _StepBuilder(study, registry or KeyRegistry())
    fits = {spec.label: spec for variant in variants for spec in variant.fits}
    return Plan(
        study.replications,
        conditions,
        variants={
            v.label: VariantPlan(
                name=v.name, stage=v.stage, levels=v.levels, fits=[spec.label for spec in v.fits]
            )
            for v in variants
        },
        fits={
            label: FitPlan(stem=spec.stem, priors=spec.priors, estimator=spec.settings.estimator)
            for label, spec in fits.items()
        },
        design=_describe_design(study),
        datasets={name: builder.register_dataset(name) for name in study.datasets},
        exclude=[{name: list(levels) for name, levels in rule.items()} for rule in study.exclude],
        sampled_datasets=[name for name, spec in study.datasets.items() if needs_stan(spec)],
        steps=list(builder.build_steps(variants)),
        target=_describe_target(study),
        outcomes={
            outcome.label: OutcomePlan(name=outcome.plugin.name, levels=outcome.levels)
            for outcome in build_outcome_variants(study)
        },
    )


class _StepBuilder:
    def __init__(self, study: Study, registry: KeyRegistry) -> None:
        self._study, self._registry = study, registry

    def build_steps(self, variants: list[Variant]) -> Iterator[Step]:
        study = self._study
        yield from map(self._build_generator_step, study.generator_plugins.values())
        fit_steps = {
            spec.label: self._build_fit_step(spec, variant)
            for variant in variants
            for spec in variant.fits
        }
        yield from fit_steps.values()
        inputs = {v.label: [DATA_STEP, *(fit_steps[f.label].id for f in v.fits)] for v in variants}
        weight_steps = {
            variant.priors: self._build_weight_step(variant, inputs[variant.label])
            for variant in variants
            if variant.stage == "average"
        }
        yield from weight_steps.values()
        # Variants with the same priors are adjacent, so that a worker derives their evidence once.
        priors = [variant.priors for variant in variants]
        for variant in sorted(
            variants, key=lambda v: (METHOD_STAGES.index(v.stage), priors.index(v.priors))
        ):
            weights = [weight_steps[variant.priors].id] if variant.stage == "average" else []
            yield (step := self._build_method_step(variant, inputs[variant.label] + weights))
            for outcome in build_outcome_variants(study, variant.stage):
                yield self._build_score_step(step, outcome)

    def register_dataset(self, name: str) -> str:
        models, settings = describe_analysis(self._study, name)
        settings |= {"models": list(map(_describe_model, models))}
        plugins = list(map(self._find_model_plugin, models))
        programs = ("items", "two_tier") * needs_stan(self._study.datasets[name])
        return self._register(settings, keys.ANALYSIS_CODE, plugins, programs)

    def _build_generator_step(self, generator: Plugin[Any]) -> Step:
        settings = self._get_settings("seed", "quantiles", "truth", "fixed_items")
        key = self._register(settings | {"name": generator.name}, keys.SIMULATION_CODE, [generator])
        return Step("generate", "generate", generator.name, key, [], **_describe_plugin(generator))

    def _build_fit_step(self, spec: FitSpec, variant: Variant) -> Step:
        uses_stan = spec.settings.estimator == "mcmc"
        settings = {
            "seed": Replication(self._study, ANY_CONDITION, 1).derive_fit_seed(spec),
            "models": [_describe_model(spec.model), spec.for_stability],
            "estimator": spec.settings.estimator,
            "priors": repr(spec.settings.priors_used),
        }
        if uses_stan:
            settings["sampler"] = [asdict(spec.settings.sampler), spec.settings.loo]
            settings["quantiles"] = spec.settings.quantiles
        plugin = self._find_model_plugin(spec.model)
        key = self._register(settings, keys.FITTING_CODE, [plugin], ("items",) * uses_stan)
        candidate = self._study.candidates.get(spec.model.name, plugin)
        timeout = (variant.method if variant.stage == "estimate" else candidate).timeout
        return Step(
            "fit", "fit", spec.label, key, [DATA_STEP], timeout=timeout, uses_stan=uses_stan
        )

    def _build_weight_step(self, variant: Variant, inputs: list[str]) -> Step:
        settings = self._get_settings("seed") | {"models": [f.model.name for f in variant.fits]}
        return Step(
            "weigh", "weigh", variant.priors, self._register(settings, keys.SIMULATION_CODE), inputs
        )

    def _build_method_step(self, variant: Variant, inputs: list[str]) -> Step:
        settings = self._get_settings("seed", "quantiles", "ties")
        settings |= {"name": variant.name, "options": variant.options}
        settings["models"] = [spec.model.name for spec in variant.fits]
        if variant.method.source:  # it may call `evidence.fit` with mcmc
            settings["Stan program"] = read_stan_source("items")
        if variant.on_demand_fits:
            settings |= self._describe_candidates(variant.on_demand_fits)
        key = self._register(settings, keys.SIMULATION_CODE, [variant.method])
        rule = "user_method" if variant.method.source else variant.stage
        return Step(
            rule, variant.stage, variant.label, key, inputs, **_describe_plugin(variant.method)
        )

    def _describe_candidates(self, specs: tuple[FitSpec, ...]) -> dict[str, object]:
        """Return the settings of on-demand fits. Unlike a fit's key, they need no CmdStan."""
        plugins = [self._find_model_plugin(spec.model) for spec in specs]
        models = {"models": [_describe_model(spec.model) for spec in specs]}
        return {
            "models": self._register(models, (), plugins),
            "priors": repr(specs[0].settings.priors),
            "sampler": asdict(specs[0].settings.sampler),
        }

    def _build_score_step(self, method_step: Step, outcome: OutcomeVariant) -> Step:
        settings = self._get_settings("seed", "quantiles", "fixed_items")
        settings |= {"name": outcome.label, "methods": method_step.name}
        key = self._register(settings, keys.SIMULATION_CODE, [outcome.plugin])
        inputs = [DATA_STEP, method_step.id]
        return Step(
            method_step.rule,
            "score",
            method_step.name,
            key,
            inputs,
            outcome.label,
            **_describe_plugin(outcome.plugin),
        )

    def _get_settings(self, *names: str) -> dict[str, object]:
        study = self._study
        return {n: study.sorted_quantiles if n == "quantiles" else getattr(study, n) for n in names}

    def _find_model_plugin(self, model: Model) -> Plugin[Any]:
        plugins = (plugin for plugin in self._study.list_plugins() if plugin.value is model)
        return next(plugins, Plugin(model.name, model))

    def _register(
        self,
        settings: dict[str, Any],
        code_names: Iterable[str],
        plugins: Iterable[Plugin[Any]] = (),
        stan_programs: tuple[str, ...] = (),
    ) -> str:
        """Return the key of work that runs these parts of ogive, plug-ins and Stan programs."""
        code = keys.hash_code(code_names)
        code |= {f"{name}.stan": hash_values(read_stan_source(name)) for name in stan_programs}
        packages = get_numerical_versions(uses_stan=bool(stan_programs))
        files: dict[str, str] = {}
        listed_paths = None
        for plugin in (plugin for plugin in plugins if plugin.source):
            if is_r_file(plugin.source):
                code, packages = code | keys.hash_r_code(), packages | get_r_versions()
            elif not isinstance(plugin.value, Model):  # a user's function may call any package
                packages = packages | _get_python_plugin_versions()
            if snapshot := self._study.loader.snapshots.get(plugin.source):
                settings = settings | {"file": plugin.source}
                files, listed_paths = files | snapshot.digests, snapshot.listed_paths
        digests = {name: hash_values(value) for name, value in settings.items()}
        return self._registry.register(Dependencies(digests, code, packages, files), listed_paths)


@cache
def get_numerical_versions(uses_stan: bool) -> dict[str, str]:
    """Return the versions of the libraries that compute ogive's own stored numbers."""
    versions = {name: version(name) for name in NUMERICAL_PACKAGES + SAMPLING_PACKAGES * uses_stan}
    return versions | {"CmdStan": get_cmdstan_version()} if uses_stan else versions


def get_installed_versions(plan: Plan) -> dict[str, str]:
    """Return the version of every Python package, and those of R if `plan` uses it."""
    uses_r = any(is_r_file(split_reference(step.plugin)[0]) for step in plan.steps)
    return get_package_versions() | (get_r_versions() if uses_r else {})


def _get_python_plugin_versions() -> dict[str, str]:
    """Return the versions of Python, every package, and CmdStan, which a fit by mcmc runs."""
    versions = get_package_versions() | {"Python": platform.python_version()}
    cmdstan_version = find_cmdstan_version()
    return versions | {"CmdStan": cmdstan_version} if cmdstan_version else versions


def _describe_target(study: Study) -> TargetPlan | None:
    target = TargetPlan(mcse=study.target_mcse, max_replications=study.replication_limit)
    return target if study.target_mcse else None


def _describe_plugin(plugin: Plugin[Any]) -> dict[str, Any]:
    return {"plugin": plugin.source and f"{plugin.source}:{plugin.name}", "timeout": plugin.timeout}


def _describe_model(model: Model) -> list[object]:
    link_values = [f"{value:.8g}" for value in evaluate_link(model).round(10).ravel() + 0]
    structure = model.name, model.free_slopes, model.slope_df, model.family.name, model.link.stan
    return [*structure, [asdict(parameter) for parameter in model.extra], link_values]


def _check_block_size(study: Study, condition_count: int) -> None:
    min_block_size = -(-study.replications * condition_count // MAX_BLOCK_COUNT)
    if study.block_size and study.block_size < min_block_size:
        raise UserError(
            f"The design exceeds the limit of {MAX_BLOCK_COUNT:,} blocks. Raise block_size to "
            f"{min_block_size:,}, or leave it out."
        )


def _check_exclusions(study: Study, variants: list[Variant]) -> None:
    """Refuse a rule with a misspelt factor or level, which would silently exclude nothing."""
    if not study.exclude:
        return
    levels: dict[str, list[Any]] = {"method": [variant.name for variant in variants]}
    for factors in [*(c.factors for c in cross_factors(study)), *(v.levels for v in variants)]:
        for name, value in factors.items():
            levels.setdefault(name, []).append(value)
    for name, values in (item for rule in study.exclude for item in rule.items()):
        if name not in levels:
            raise UserError(
                f"exclude: '{name}' is not a factor. The factors are {format_list(levels)}."
            )
        if unknown := [value for value in values if value not in levels[name]]:
            level_text = format_list(
                dict.fromkeys(level for level in levels[name] if level is not None)
            )
            raise UserError(f"exclude: {name} is never {unknown[0]}. Its levels are {level_text}.")


def _describe_design(study: Study) -> dict[str, Any]:
    generators = []
    for spec in study.generators:
        plugin = study.generator_plugins[spec.name]
        options = {
            name: list(spec.options.get(name, [to_table_value(parameter.default)]))
            for name, parameter in get_generator_options(plugin.value).items()
        }
        is_builtin = not split_reference(spec.name)[0]
        curve = CURVE_DESCRIPTIONS[plugin.name] if is_builtin else f"as {spec.name} defines it"
        generators.append(
            {"name": plugin.name, "is_builtin": is_builtin, "curve": curve, "options": options}
        )
    return {
        "generators": generators,
        "fixed_items": study.fixed_items,
        "truth": study.truth,
        "quantiles": list(study.sorted_quantiles),
        "candidates": list(study.candidates),
        "priors": [priors.model_dump(mode="json") for priors in study.priors],
        "sampler": asdict(study.sampler),
        "outcomes": [outcome.name for outcome in study.outcome_plugins],
        "stability": study.stability_spec and study.stability_spec.model_dump(),
    }
