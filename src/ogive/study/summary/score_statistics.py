"""Means and paired differences over replications, with Monte Carlo SEs and replication counts.

Every table of scores is a selection from `summarize_samples` or `compare_samples`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ogive.simulation.monte_carlo import (
    ReplicatedScores,
    average_without_nan,
    compute_mean_and_mcse,
)
from ogive.simulation.performance import Measure, compute_performance_measures
from ogive.study.summary.catalog import Catalog, Series
from ogive.study.summary.score_collection import Attrition, ScoreSample

type Summary = dict[str, np.ndarray]  # table columns, each of shape (row,)


class _PooledSample(NamedTuple):
    sample: ScoreSample
    scores: ReplicatedScores  # in the replications that have a valid value
    coordinates: dict[str, np.ndarray]  # along the axes that were not averaged


class _RowGroup(NamedTuple):
    """The rows of one series, or of one pair of series, for one outcome."""

    labels: Mapping[str, object]  # columns that are constant in the group
    arrays: Mapping[str, np.ndarray]  # the other columns, each of shape (row,)


def summarize_samples(
    catalog: Catalog,
    samples: Sequence[ScoreSample],
    axis_count: int | None = 0,
    include_measures: bool = True,
) -> pd.DataFrame:
    """Return every sample's mean over replications, with a row for each point on the kept axes.

    Args:
        catalog: The source of the series' column values.
        samples: The samples of one condition.
        axis_count: The number of leading axes (such as quantile and item) to keep, or None for
            all. The other axes are averaged within each replication.
        include_measures: Whether to follow the bias of a single estimand with its other
            performance measures, such as its empirical SE.
    """
    pooled_samples = _pool_samples(samples, axis_count)
    common_replications = _find_common_replications(pooled_samples)
    groups = []
    for sample, scores, coordinates in pooled_samples:
        common = common_replications.get((sample.outcome_key, sample.series.scale), np.array([]))
        summaries = {
            sample.outcome: [
                _summarize_terms(selected.compute_terms(), sample.attrition)
                for selected in (scores, scores.select(common))
            ]
        }
        true_values = np.full(len(summaries[sample.outcome][0]["value"]), np.nan)
        if include_measures and sample.recovery and len(coordinates) == len(sample.ticks):
            true_values = np.ravel(average_without_nan(sample.recovery.true_values, 0))
            summaries |= _summarize_measures(sample, scores.replications, common)
        labels = catalog.get_series_columns(sample.series) | sample.levels
        labels |= {"series": sample.series, "warned": sample.warned_count}
        labels["nonconverged"] = len(sample.nonconverged)
        for outcome, (summary, common_summary) in summaries.items():
            arrays = coordinates | _join_summaries(summary, common_summary)
            groups.append(
                _RowGroup(labels | {"outcome": outcome}, arrays | {"true_value": true_values})
            )
    return _concatenate_groups(groups)


def _join_summaries(summary: Summary, common_summary: Summary) -> Summary:
    with np.errstate(invalid="ignore"):
        failure_rate = summary["failed"] / (summary["failed"] + summary["replications"])
    common = {f"common_{name}": common_summary[name] for name in ("value", "mcse", "replications")}
    return summary | {"failure_rate": failure_rate} | common


def _summarize_measures(
    sample: ScoreSample, *replication_sets: np.ndarray
) -> dict[str, list[Summary]]:
    """Return the performance measures of `sample` by outcome name, in each of `replication_sets`.

    The RMSE and coverage of a scalar are omitted, since they are scores in their own right.
    """
    summaries, estimand = defaultdict(list), sample.outcome.removesuffix("_bias")
    for replications in replication_sets:
        rows = np.isin(sample.scores.replications, replications)
        fields: list[Any] = [
            None if array is None else array[rows] for array in sample.recovery or ()
        ]
        measures = compute_performance_measures(sample.scores.values[rows], *fields)
        for name, measure in measures.items():
            if sample.ticks or name not in ("rmse", "coverage"):
                summaries[f"{estimand}_{name}"].append(_tabulate_measure(measure, sample.attrition))
    return summaries


def _tabulate_measure(measure: Measure, attrition: Attrition) -> Summary:
    value, mcse, replication_count, failed_count = map(np.ravel, measure)
    counts = attrition.count_replications(replication_count, failed_count)
    return {"value": value, "mcse": mcse, **counts._asdict()}


def compare_samples(
    catalog: Catalog,
    samples: Sequence[ScoreSample],
    axis_count: int = 0,
    average_differences: bool = False,
) -> pd.DataFrame:
    """Return the difference of every comparable pair of samples, paired by replication.

    Args:
        catalog: The source of the series' column values.
        samples: The samples of one condition.
        axis_count: As in `summarize_samples`.
        average_differences: Whether to average the differences over the first kept axis. For an
            RMSE this is not the same as `axis_count=0`, which averages before taking the root.
    """
    groups = []
    for first, second in _pair_samples(_pool_samples(samples, axis_count)):
        terms, coordinates = first.scores.compute_difference_terms(second.scores), first.coordinates
        if average_differences:
            terms, coordinates = terms.mean(axis=1), {}
        labels = catalog.get_series_columns(first.sample.series)
        labels |= catalog.get_series_columns(second.sample.series, "versus_")
        labels |= {"outcome": first.sample.outcome, **first.sample.levels}
        summary = _summarize_terms(terms, first.sample.attrition | second.sample.attrition)
        summary["difference"] = summary.pop("value")
        groups.append(_RowGroup(labels, coordinates | summary))
    return _concatenate_groups(groups)


def _pool_samples(samples: Sequence[ScoreSample], axis_count: int | None) -> list[_PooledSample]:
    return [
        _PooledSample(sample, sample.pool_values(axis_count), sample.get_coordinates(axis_count))
        for sample in samples
    ]


def _find_common_replications(
    pooled_samples: list[_PooledSample],
) -> dict[tuple[object, str], np.ndarray]:
    """Return the replications in which every series has a value, by (outcome, scale).

    A series that has no value in any replication is ignored.
    """
    replications: dict[tuple[object, str], list[np.ndarray]] = defaultdict(list)
    for sample, scores, _ in pooled_samples:
        if len(scores.replications):
            replications[sample.outcome_key, sample.series.scale].append(scores.replications)
    return {key: reduce(np.intersect1d, arrays) for key, arrays in replications.items()}


def _pair_samples(
    pooled_samples: list[_PooledSample],
) -> Iterator[tuple[_PooledSample, _PooledSample]]:
    by_outcome = defaultdict(list)
    for pooled in pooled_samples:
        by_outcome[pooled.sample.outcome_key].append(pooled)
    for outcome_samples in by_outcome.values():
        for first, second in itertools.combinations(outcome_samples, 2):
            if _are_comparable(first.sample.series, second.sample.series):
                yield first, second


def _are_comparable(first: Series, second: Series) -> bool:
    """Return True for two methods on the same scale, or for the two scales of one method."""
    is_same_method = first._replace(scale=second.scale) == second
    return bool(first.scale) and (first.scale == second.scale or is_same_method)


def _summarize_terms(terms: np.ndarray, attrition: Attrition) -> Summary:
    """Summarize `terms` (replication, ...) over replications, and flatten the other axes."""
    mean, mcse = compute_mean_and_mcse(terms)
    value_counts = np.ravel((~np.isnan(terms)).sum(axis=0))
    counts = attrition.count_replications(value_counts)
    return {"value": np.ravel(mean), "mcse": np.ravel(mcse), **counts._asdict()}


def _concatenate_groups(groups: list[_RowGroup]) -> pd.DataFrame:
    """Stack the rows of `groups`. A coordinate is NaN in a group that lacks its axis."""
    row_counts = [len(group.arrays["mcse"]) for group in groups]
    labels = pd.DataFrame([group.labels for group in groups])
    table = labels.loc[labels.index.repeat(row_counts)].reset_index(drop=True)
    for name in dict.fromkeys(name for group in groups for name in group.arrays):
        table[name] = np.concatenate(
            [
                group.arrays[name] if name in group.arrays else np.full(row_count, np.nan)
                for group, row_count in zip(groups, row_counts, strict=True)
            ]
        )
    return table
