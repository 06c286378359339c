"""Metric stability as a method, whose estimate is scored by the outcome `stability`."""

from contextlib import suppress

import numpy as np

from ogive.errors import EstimationError
from ogive.methods.estimate import Estimate
from ogive.methods.evidence import Evidence
from ogive.methods.method import Method
from ogive.metric_stability.distance import THETA_GRID
lazy from ogive.metric_stability.strategies import DRAW_COUNT, ModelDraws, build_stability_table


def estimate_median_deltas(evidence: Evidence) -> Estimate:
    """Estimate the median delta at every point of `THETA_GRID`, from the only fit in `evidence`.

    The deltas are NaN if there is no fit, or if its item parameters cannot be sampled.
    """
    delta, passed = np.full(len(THETA_GRID), np.nan), False
    for fit in evidence.fits.values():
        with suppress(EstimationError):
            model_draws = ModelDraws(
                fit.items.mean(), fit.sample_item_parameters(DRAW_COUNT, evidence.rng)[0]
            )
            delta = build_stability_table([model_draws])["delta"].to_numpy()
            passed = not (fit.diagnostics and fit.diagnostics.problems)
    return Estimate(values={"median_delta": delta, "passed": passed})


STABILITY = Method(estimate_median_deltas)
