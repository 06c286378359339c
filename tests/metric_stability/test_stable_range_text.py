import numpy as np
import pandas as pd

from ogive.metric_stability.distance import THETA_GRID
from ogive.metric_stability.summary_text import describe_stable_range


def describe_stability(is_stable):
    rows = {"theta": THETA_GRID, "delta": np.where(is_stable, 0.01, 0.05), "expected_se": 0.5}
    return describe_stable_range(pd.DataFrame(rows), "")


def test_stability_only_in_a_tail_is_reported_as_a_failure_first():
    text = describe_stability(THETA_GRID >= 2.25)
    assert text.startswith("the metric does not meet the 0.02 cutoff for stability where most")
    assert "θ = 2.25 to 4, which covers 2% of people" in text


def test_stability_in_the_middle_meets_the_cutoff():
    text = describe_stability(np.abs(THETA_GRID) <= 1)
    assert text.startswith("the metric meets the 0.02 cutoff for stability at θ = -1 to 1")
    assert "74% of people" in text
