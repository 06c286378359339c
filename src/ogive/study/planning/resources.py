"""Estimate the time and memory of calls. benchmarks/stages.py measures the built-in steps."""

import math
from typing import NamedTuple

from ogive.fitting.estimators import FitSettings
from ogive.models.catalogue import CANDIDATES, MODELS
from ogive.study.config.design import Condition
from ogive.study.config.variants import FitSpec
from ogive.study.planning.plan import Plan, Step

SAFETY_FACTOR = 3  # for slower nodes and hard data sets
STARTUP_SECONDS = 120  # for imports on a cold shared file system
COMPILE_SECONDS = 600  # any job that runs Stan may be the first on its type of CPU
LARGE_JOB_MEGABYTES = 4000  # for Stan's compiler, and for plug-ins
UNMEASURED_METHOD_SECONDS = 10

# Seconds per call of an unmeasured built-in step: a constant, and per million responses.
DEFAULT_SECONDS = {
    "generate": (0.001, 0.1),
    "fit": (0.02, 5),
    "weigh": (0.03, 30),
    "average": (0.05, 30),
    "estimate": (0.02, 10),
    "smooth": (0.001, 0.1),
    "stability": (0.2, 10),
    "score": (0.001, 0.1),
}
SAMPLING_SECONDS = (0.3, 250)
SIMPLE_FIT_SECONDS = (0.005, 0.3)
MODE_ESTIMATE_SECONDS = (0.003, 0.15)  # the stage `estimate`, after a fit by mml or map
METHOD_SECONDS = {"MH": (0.004, 0.3), "DIF": (0.05, 15)}

# These fits are about ten times as fast as those with extra parameters or ordered categories.
SIMPLE_FIT_LABELS = {
    FitSpec(MODELS[name], FitSettings(estimator)).label
    for name in ("Rasch", *CANDIDATES)
    for estimator in ("mml", "map")
}


class Timing(NamedTuple):
    """The duration of one call, and the size of its data."""

    seconds: float
    response_count: int


def count_responses(condition: Condition) -> int:
    return condition.n_persons * condition.n_items


def estimate_call_seconds(
    plan: Plan, step: Step, condition: Condition, timing: Timing | None
) -> float:
    """Scale `timing` up to the size of `condition`; without it, use the defaults."""
    if timing:
        seconds = timing.seconds * max(1, count_responses(condition) / timing.response_count)
    elif step.is_user_method:
        seconds = UNMEASURED_METHOD_SECONDS
    else:
        constant, per_million = _get_default_seconds(plan, step)
        seconds = constant + per_million * count_responses(condition) / 1e6
    return min(seconds, step.timeout or math.inf)


def _get_default_seconds(plan: Plan, step: Step) -> tuple[float, float]:
    if step.uses_stan:
        return SAMPLING_SECONDS
    if step.stage == "fit" and step.name in SIMPLE_FIT_LABELS:
        return SIMPLE_FIT_SECONDS
    if step.stage == "estimate":
        (fit_label,) = plan.variants[step.name]["fits"]
        if plan.fits[fit_label]["estimator"] != "mcmc":
            return MODE_ESTIMATE_SECONDS
    if step.stage == "smooth" and (name := plan.variants[step.name]["name"]) in METHOD_SECONDS:
        return METHOD_SECONDS[name]
    return DEFAULT_SECONDS[step.stage]


def estimate_megabytes(condition: Condition, steps: list[Step]) -> int:
    megabytes = 1000 + 5 * condition.n_items + 400 * count_responses(condition) // 10**6
    is_large = any(step.uses_stan or step.plugin for step in steps)
    return max(megabytes, LARGE_JOB_MEGABYTES * is_large)


def compute_time_limit(expected_seconds: float, uses_stan: bool) -> int:
    """Return the minutes that a job asks for."""
    seconds = STARTUP_SECONDS + SAFETY_FACTOR * expected_seconds + COMPILE_SECONDS * uses_stan
    return math.ceil(seconds / 60)


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
