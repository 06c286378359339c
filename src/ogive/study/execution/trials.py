"""Find the bare functions that read the candidates' fits. candidates.py explains the rule."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from ogive.study.config.design import Condition
from ogive.study.config.schema import Study
from ogive.study.config.variants import build_variants
from ogive.study.execution.calls import CallEvaluator
from ogive.study.execution.candidates import TRIAL_TIMEOUT
from ogive.study.execution.workers import Crash, Worker
from ogive.study.planning.plan import Plan

type Trial = Callable[[Condition, str], bool]  # a function of a condition and a variant's label


def run_trials(
    study: Study, plan: Plan, previous: Mapping[str, bool], run_trial: Trial
) -> tuple[list[str], dict[str, bool]]:
    """Return the names of the functions that read the fits, and each trial's result by step key.

    A result in `previous` is kept, so that a timeout cannot change the plan of an unchanged study.
    """
    names = {v.label: v.name for v in build_variants(study) if v.on_demand_fits}
    candidate_readers, results = set(), {}
    for step in (step for step in plan.steps if step.is_user_method and step.name in names):
        conditions = (c for c in plan.conditions if step.name in plan.get_variants(c))
        if condition := next(conditions, None):
            is_known = step.key in previous
            results[step.key] = previous[step.key] if is_known else run_trial(condition, step.name)
            if results[step.key]:
                candidate_readers.add(names[step.name])
    return sorted(candidate_readers), results


def run_trial_in_worker(worker: Worker, condition: Condition, label: str) -> bool:
    with suppress(Crash, TimeoutError):
        function = CallEvaluator.reads_candidates
        return worker.run_function(function, condition, label, timeout=TRIAL_TIMEOUT)
    return False
