"""Run all checks of a fitted test, for the `checks` table and the item flags."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from ogive.errors import EstimationError
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.fit import Fit
from ogive.models.catalogue import MODELS
from ogive.responses.responses import Responses
from ogive.responses.screening import Screening, describe_no_signal, format_flags, list_flags
from ogive.scoring import discrepancies, predictive_checks
from ogive.scoring.distractors import build_choice_table
from ogive.scoring.information import estimate_reliability
from ogive.scoring.predictive_checks import Check, Residuals
from ogive.scoring.replicates import MAX_PERSON_COUNT, Replicator, sample_responses
from ogive.scoring.subsampling import sample_patterns
from ogive.seeds import create_rng

MIN_RELIABILITY = 0.7
MIN_ITEM_COUNT = 4  # one factor fits the correlations of three items exactly


@dataclass(frozen=True, eq=False)
class Assessment:
    """The tables that `run_model_checks` builds."""

    checks: pd.DataFrame
    items: pd.DataFrame  # columns: item, item_rest, likely_key (only with a key), flag
    choices: pd.DataFrame | None


def run_model_checks(responses: Responses, fit: Fit | None, rng: np.random.Generator) -> Assessment:
    """Run every check on `responses`, and flag its items.

    Only `reliability` and `item_fit` depend on `fit` and `rng`. `fit` may omit items, and None
    means the reference fit, which all other checks use.
    """
    screening, names = Screening(responses), np.array(responses.items, dtype=object)
    reference = fit_reference_model(responses)
    item_rest = _estimate_item_rest(screening, reference)
    checks, flagged_items = _run_fit_checks(screening, reference, fit or reference, rng)
    checks.insert(0, _check_signal(screening, item_rest))
    flags = screening.compute_item_flags(item_rest)
    flags |= {flag: np.isin(names, flagged) for flag, flagged in flagged_items.items()}
    items = pd.DataFrame({"item": names, "item_rest": item_rest})
    choices = None
    if responses.choices is not None:
        choices = build_choice_table(screening, responses.choices)
        likely_keys = choices[choices["flag"] != ""].set_index("item")["choice"]
        items["likely_key"] = items["item"].map(likely_keys).fillna("")
        flags["miskeyed"] = items["item"].isin(likely_keys.index).to_numpy()
    items["flag"] = [format_flags(item_flags) for item_flags in list_flags(flags)]
    return Assessment(pd.DataFrame(map(asdict, checks)), items, choices)


def fit_reference_model(responses: Responses) -> Fit | None:
    """Fit the GRM (the 2PL, for binary items) by map, or return None if it has no estimate.

    A model with asymptotes or a flexible link can absorb a second trait among the hardest items.
    """
    sample = sample_responses(responses)
    try:
        return fit_model(sample.drop_unused_categories(), MODELS["GRM"], FitSettings("map"), seed=0)
    except EstimationError:
        return None


def _estimate_item_rest(screening: Screening, reference: Fit | None) -> np.ndarray:
    """Return item-rest correlations, from completed data if the gaps restrict their range."""
    if reference is None or not screening.has_selective_gaps:
        return screening.item_rest
    correlations = discrepancies.average_imputations(
        discrepancies.compute_item_rest,
        Replicator.from_fit(reference),
        create_rng("checks", "item_rest"),
    )
    by_item = pd.Series(correlations, index=reference.responses.items)
    return by_item.reindex(screening.responses.items).to_numpy()


def _check_signal(screening: Screening, item_rest: np.ndarray) -> Check:
    mean = float(pd.Series(item_rest * screening.factor.directions).mean())
    if not screening.has_signal:
        return Check("signal", mean, False, describe_no_signal(screening))
    message = (
        f"The items measure something in common: on average each correlates {mean:.2f} with the "
        "rest."
    )
    return Check("signal", mean, True, message)


def _run_fit_checks(
    screening: Screening, reference: Fit | None, fit: Fit | None, rng: np.random.Generator
) -> tuple[list[Check], dict[str, list[str]]]:
    """Return the checks that need a model, and the names of the items with each flag."""
    if fit is None:
        return [], {}
    if not screening.has_signal:
        skipped = _create_skipped_check("they have nothing in common")
        return [skipped, _check_reliability(fit, rng, has_signal=False)], {}
    if reference is None:
        return [_create_skipped_check("the GRM has no estimate"), _check_reliability(fit, rng)], {}

    replicator, names = Replicator.from_fit(reference), _get_item_names(reference)
    zero_rows = predictive_checks.check_zero_rows(
        replicator, screening.responses.codes, create_rng("checks", "zero_rows")
    )
    caveat = "" if zero_rows.passed else "inflated by the all-zero rows"
    if len(names) < MIN_ITEM_COUNT:
        skipped = _create_skipped_check("that takes four items")
        return [skipped, _check_reliability(fit, rng, caveat=caveat), zero_rows], {}

    residuals = Residuals.from_replicator(replicator, create_rng("checks", "residuals"))
    dimensionality = predictive_checks.check_dimensionality(residuals, names)
    independence, dependent_items = predictive_checks.check_local_independence(residuals, names)
    if not dimensionality.passed:
        caveat = caveat or "of a score that mixes traits"
        if 2 * len(set(dependent_items)) > len(
            names
        ):  # explained by the traits, not by single items
            dependent_items = []
    reliability = _check_reliability(fit, rng, caveat=caveat)
    item_fit, misfit_items = predictive_checks.check_item_fit(
        Replicator.from_fit(fit), _get_item_names(fit), screening.has_selective_gaps, rng
    )
    checks = [dimensionality, reliability, independence, item_fit, zero_rows]
    return checks, {"misfit": misfit_items, "dependent": dependent_items}


def _get_item_names(fit: Fit) -> np.ndarray:
    return np.array(fit.responses.items, dtype=object)


def _create_skipped_check(cause: str) -> Check:
    """Return the `unidimensional` check as not run, because of `cause`."""
    message = f"Whether the items measure one trait cannot be told, as {cause}."
    return Check("unidimensional", np.nan, None, message)


def _check_reliability(
    fit: Fit, rng: np.random.Generator, has_signal: bool = True, caveat: str = ""
) -> Check:
    """Check that the reliability reaches MIN_RELIABILITY.

    A non-empty `caveat` replaces the message's statement of what the scores can be used for.
    """
    patterns = sample_patterns(fit.patterns, MAX_PERSON_COUNT)
    value, lower, upper = estimate_reliability(fit, patterns, rng)
    passed = has_signal and value >= MIN_RELIABILITY
    if caveat:
        comment = f"but {caveat}"
    elif not passed:
        comment = "too low to say much about any one person"
    else:
        comment = f"enough to compare {'individuals' if value >= 0.8 else 'groups'}"
    message = f"Reliability is {value:.2f} (95% interval {lower:.2f} to {upper:.2f}), {comment}."
    return Check("reliability", value, passed, message, lower, upper)
