"""The stopping rule of `target_mcse`.

The targets are tested at a sequence of replication counts. Each count follows from the results up
to the previous one, so the last is the same under any block size, interruption or executor.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ogive.study.planning.plan import TargetPlan

MAX_GROWTH = 3  # per round, as a projection from few replications is imprecise
MARGIN = 1.1  # on a projected count, which saves most further rounds
COUNT_STEP = 10
# Added to a rate's count of events. With none observed, 3 is the upper 95% bound of that count.
EXTRA_EVENT_COUNT = 3


class OutcomeSummary(NamedTuple):
    """One row of the table `outcomes`."""

    outcome: str
    value: float
    mcse: float
    replications: int  # those that have a value


def compute_next_count(count: int, summaries: Iterable[OutcomeSummary], target: TargetPlan) -> int:
    """Return `count` if its `summaries` meet `target`, and otherwise a larger count."""
    limits = target["mcse"]
    ratios = [
        _compute_required_growth(summary, limits[summary.outcome])
        for summary in summaries
        if summary.outcome in limits and summary.replications
    ]
    ratio = max((ratio for ratio in ratios if not math.isnan(ratio)), default=0)
    if ratio <= 1:
        return count
    projected_count = count * min(MARGIN * ratio, MAX_GROWTH)
    return min(COUNT_STEP * math.ceil(projected_count / COUNT_STEP), target["max_replications"])


def _compute_required_growth(summary: OutcomeSummary, limit: float) -> float:
    """Return the factor g on the count that solves mcse² / g + events / (g count)² = limit².

    The extra events apply to a rate, so that an observed 0 or 1 is not taken as exact.
    """
    _, value, mcse, count = summary
    if count == 1:
        return math.inf
    # Values in [0, 1] have the variance of a Bernoulli sample only if all of them are 0 or 1.
    is_rate = math.isclose(mcse * mcse * (count - 1), value * (1 - value), abs_tol=1e-12)
    half_ratio = (mcse / limit) * (mcse / limit) / 2
    return half_ratio + math.hypot(half_ratio, (is_rate * EXTRA_EVENT_COUNT) ** 0.5 / count / limit)
