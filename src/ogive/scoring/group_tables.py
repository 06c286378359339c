"""The `population`, `checks` and `items` tables of `ogive score`."""

from collections import defaultdict
from dataclasses import asdict

import numpy as np
import pandas as pd

from ogive.fitting.patterns import Patterns
from ogive.responses.occasions import split_by_time
from ogive.responses.responses import Responses
from ogive.responses.screening import find_extreme_rows
from ogive.results.concatenation import concat_with_key
from ogive.scoring.group_fit_checks import check_responses
from ogive.scoring.population import PopulationEstimate, ResponseModel, estimate_population

CHECK_LEVEL = 0.025  # the significance level of each check, divided among the times


def build_group_tables(
    model: ResponseModel, responses: Responses, directions: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Return the tables by name, with each time as a separate group. Empty rows are excluded."""
    groups = split_by_time(responses)
    level = CHECK_LEVEL / len(groups)
    if not responses.times:
        return _build_tables(model, responses, directions, level)
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for time, group in groups.items():
        for name, table in _build_tables(model, group, directions, level).items():
            tables[name][time] = table
    return {name: concat_with_key(by_time, "time") for name, by_time in tables.items()}


def _build_tables(
    model: ResponseModel, responses: Responses, directions: np.ndarray, level: float
) -> dict[str, pd.DataFrame]:
    n_categories = responses.n_categories
    patterns = Patterns.from_codes(responses.codes[responses.observed.any(axis=1)], n_categories)
    population = PopulationEstimate(int(patterns.counts.sum()))
    if _is_estimable(patterns, directions):
        population = estimate_population(model, patterns)
    labels = np.full((n_categories.max(), len(n_categories)), "", dtype=object)
    for column, item_labels in zip(labels.T, responses.item_labels, strict=True):
        column[: len(item_labels)] = item_labels
    checks, flags = check_responses(model, patterns, responses.items, labels, level)
    items = {"item": responses.items, "n_answered": responses.observed.sum(axis=0), "flag": flags}
    return {
        "population": pd.DataFrame([asdict(population)]),
        "checks": pd.DataFrame(map(asdict, checks))[["check", "value", "passed", "message"]],
        "items": pd.DataFrame(items),
    }


def _is_estimable(patterns: Patterns, directions: np.ndarray) -> bool:
    """Return False for fewer than two people, or if all responses are at the same extreme.

    In the second case the likelihood has no maximum in the mean.
    """
    is_perfect, is_zero = find_extreme_rows(patterns.codes, patterns.n_categories, directions)
    return patterns.counts.sum() > 1 and not (is_perfect.all() or is_zero.all())
