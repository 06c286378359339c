"""The built-in methods that test every item for DIF between the groups of the covariate `group`."""

from dataclasses import replace
from typing import Literal

import pandas as pd

from ogive.dif.detection import detect_dif, detect_dif_by_mantel_haenszel
from ogive.errors import EstimationError, UserError, resolve_choice
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.groups import check_groups
from ogive.methods.estimate import Estimate
from ogive.methods.evidence import Evidence
from ogive.methods.method import Method
from ogive.models.catalogue import MODELS
from ogive.responses.responses import Responses


def run_mantel_haenszel_tests(
    evidence: Evidence, anchors: Literal["purified", "all"] = "purified"
) -> Estimate:
    """Test binary items in two groups, matched on the total score of `anchors`."""
    return _build_estimate(detect_dif_by_mantel_haenszel(_attach_groups(evidence), anchors))


def run_model_tests(
    evidence: Evidence,
    model: str = "FLEX",
    test: Literal["score", "lrt", "mantel_haenszel"] = "score",
    anchors: Literal["purified", "all"] = "purified",
    estimator: Literal["map", "mml"] = "map",
) -> Estimate:
    """Fit `model` to all groups, and test each item's slope and intercepts."""
    resolved_model = MODELS[resolve_choice("model", model, MODELS)]
    fit = fit_model(_attach_groups(evidence), resolved_model, FitSettings(estimator), seed=0)
    return _build_estimate(detect_dif(fit, test, anchors))


def _attach_groups(evidence: Evidence) -> Responses:
    """Return the responses, with the covariate `group` as their group labels."""
    groups, person_count = evidence.covariates.get("group"), len(evidence.responses.ids)
    if groups is None or groups.shape != (person_count,):
        raise UserError(
            f"A DIF test needs the covariate `group`, with shape ({person_count},). "
            "For a built-in generator, set focal_share above 0."
        )
    responses = replace(evidence.responses, groups=tuple(map(str, groups.tolist())))
    if responses.group_count < 2:
        raise EstimationError("A DIF test needs two groups, but all people are in one.")
    check_groups(responses)
    return responses


def _build_estimate(table: pd.DataFrame) -> Estimate:
    if table["p_value"].isna().all():
        raise EstimationError("No item can be tested for DIF.")
    names = "statistic", "p_adjusted", "effect_size"
    return Estimate(
        p_values=table["p_value"].to_numpy(),
        values={name: table[name].to_numpy() for name in names},
    )


DIF_METHODS = {
    "MH": Method(run_mantel_haenszel_tests, needs_fits=False),
    "DIF": Method(run_model_tests, needs_fits=False),
}
