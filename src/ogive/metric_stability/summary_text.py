"""Summary sentences for the range of theta in which a metric is stable."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from ogive.metric_stability.distance import DELTA_CUTOFF, find_true_ranges

MIN_STABLE_SHARE = 0.5  # of the population, below which the summary states the failure first


def compute_stable_share(rows: pd.DataFrame) -> float:
    """Return the share of the population whose nearest examined theta is stable.

    The population is N(0, 1), unless a fit with groups gave the column `share`.
    """
    theta, is_stable = rows["theta"].to_numpy(), rows["delta"].to_numpy() <= DELTA_CUTOFF
    if "share" in rows and rows["share"].notna().all():
        return float(rows["share"].to_numpy() @ is_stable)
    edges = [0, *map(NormalDist().cdf, (theta[1:] + theta[:-1]) / 2), 1]
    return float(np.diff(edges) @ is_stable)


@dataclass(frozen=True)
class RangeSummary:
    """One strategy's results, formatted for display."""

    coverage: str  # the share of the population in the stable ranges
    examined: str  # the range of theta that was examined
    stable: str  # the ranges that meet the cutoff
    flat: str  # the stable ranges whose curves are so flat that any draw is near the estimate
    central_delta: str  # the median delta at theta = 0


def _format_ranges(theta: np.ndarray, mask: np.ndarray) -> str:
    return " and ".join(
        f"{start:.3g}" if start == end else f"{start:.3g} to {end:.3g}"
        for start, end in find_true_ranges(theta, mask)
    )


def summarize_ranges(rows: pd.DataFrame) -> RangeSummary:
    """Summarize one strategy's `rows` of the `stability` table."""
    theta, delta = rows["theta"].to_numpy(), rows["delta"].to_numpy()
    is_stable, share = delta <= DELTA_CUTOFF, compute_stable_share(rows)
    return RangeSummary(
        coverage="under 1%" if 0 < share < 0.01 else f"{share:.0%}",
        examined=_format_ranges(theta, np.isfinite(theta)),
        stable=_format_ranges(theta, is_stable),
        flat=_format_ranges(theta, is_stable & (rows["expected_se"].to_numpy() > 1)),
        central_delta=f"{delta[abs(theta).argmin()]:.3f}",
    )


def describe_stable_range(rows: pd.DataFrame, invalidity_reason: str) -> str:
    """Describe where `rows` meet the cutoff, unless `invalidity_reason` is not empty."""
    if invalidity_reason:
        return f"no stable range is claimed, as {invalidity_reason}."
    ranges = summarize_ranges(rows)
    criterion = f"the {DELTA_CUTOFF} cutoff for stability"
    if compute_stable_share(rows) >= MIN_STABLE_SHARE:
        text = (
            f"the metric meets {criterion} at θ = {ranges.stable}, of the range "
            f"{ranges.examined}, which covers {ranges.coverage} of people"
        )
    elif ranges.stable:
        text = (
            f"the metric does not meet {criterion} where most people are. It is stable only at "
            f"θ = {ranges.stable}, which covers {ranges.coverage} of people"
        )
    else:
        text = f"the metric does not meet {criterion} anywhere from θ = {ranges.examined}"
    if ranges.flat:
        text += (
            f"; at θ = {ranges.flat} that mostly reflects flat curves, as the expected SE is "
            "above 1"
        )
    return f"{text} (the median Δ at θ = 0 is {ranges.central_delta})."
