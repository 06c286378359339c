"""Summarize given estimates as a study does, without its engine or any file."""

from collections import defaultdict
from itertools import chain, product
from typing import NamedTuple

import pandas as pd

from ogive.simulation.outcomes import apply_outcome
from ogive.study.report.results import StudyResults
from ogive.study.summary.call_tables import build_call_tables, find_warned_replications
from ogive.study.summary.catalog import Evaluation, ScoreKey, Series, build_catalog
from ogive.study.summary.description import StudyDescription
from ogive.study.summary.score_collection import ALL_FUNCTIONS, collect_scores
from ogive.study.summary.score_tables import build_score_tables


class Cell(NamedTuple):
    """One condition. An estimate is None where its method raised."""

    factors: dict  # generator options, and optionally n_persons
    truths: list  # by replication
    estimates: dict  # a list by replication, for each method
    calls: tuple = ()


def summarize_cells(cells, outcomes, **plan):
    """Return the results of `cells`, scored by `outcomes`: a list of (name, function, options)."""
    item_count = len(cells[0].truths[0].n_categories)
    labeled = {
        f"{name}{options or ''}": (name, function, options) for name, function, options in outcomes
    }
    conditions = [
        {"generator": "mine", "n_persons": 100, "n_items": item_count} | cell.factors
        for cell in cells
    ]
    plan = {
        "replications": min(len(cell.truths) for cell in cells),
        "conditions": [levels | {"shown": dict(list(levels.items())[3:])} for levels in conditions],
        "variants": {
            name: {"name": name, "stage": "smooth", "levels": {}, "fits": []}
            for name in cells[0].estimates
        },
        "outcomes": {
            label: {"name": name, "levels": options}
            for label, (name, _, options) in labeled.items()
        },
        "fits": {},
        "design": None,
        "datasets": {},
    } | plan
    description = StudyDescription.model_validate(plan)
    evaluations = [list(iter_evaluations(cell, labeled)) for cell in cells]
    catalog = build_catalog(description.variants, [], chain(*evaluations), description.outcomes)
    tables = defaultdict(list)
    for cell, levels, cell_evaluations in zip(cells, conditions, evaluations, strict=True):
        errors = {
            (method, ALL_FUNCTIONS): {n for n, estimate in enumerate(estimates, 1) if not estimate}
            for method, estimates in cell.estimates.items()
        }
        warned = find_warned_replications(catalog.variants, cell.calls)
        scores = collect_scores(
            catalog, cell.estimates, cell_evaluations, errors, len(cell.truths), item_count, warned
        )
        for name, table in (*build_score_tables(scores), *build_call_tables(catalog, cell.calls)):
            if not table.empty:
                tables[name].append(table.assign(**levels)[[*levels, *table.columns]])
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    return StudyResults(tables, {"plan": plan, "skipped": {}, "unrepeatable": [], "versions": {}})


def iter_evaluations(cell, outcomes):
    for method, (label, (_, function, options)) in product(cell.estimates, outcomes.items()):
        series = Series(method, method, "", "theoretical")
        pairs = zip(cell.estimates[method], cell.truths, strict=True)
        for number, (estimate, truth) in enumerate(pairs, 1):
            if estimate:
                by_name = apply_outcome(function, estimate, truth, options)
                scores = {ScoreKey(series, label, name): score for name, score in by_name.items()}
                nonconverged = set() if estimate.converged else {series}
                yield Evaluation(number, method, label, scores, {series}, [], [], nonconverged)
