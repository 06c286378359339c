"""Collect a condition's scores over replications, and account for every planned replication."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.metric_stability.distance import THETA_GRID
from ogive.simulation.monte_carlo import ReplicatedScores
from ogive.simulation.scores import LabeledArray, Recovery
from ogive.study.summary.catalog import Catalog, Evaluation, ScoreKey, Series, encode_categories
from ogive.study.summary.description import Levels

AXES = ("quantile", "theta", "item")  # that a score can have within one replication
ALL_FUNCTIONS = ""  # the outcome function of a failure that affects all of a variant's scores

# The failed replications of each (variant, outcome function).
type FailedReplications = Mapping[tuple[str, str], set[int]]


class ScoreFailure(NamedTuple):
    """A missing or non-finite result, for which no exception was raised."""

    replication: int
    series: Series
    function: str
    message: str
    non_finite_count: int | None = None


class ReplicationCounts(NamedTuple):
    """The count columns of a table, each of shape (row,). The first four sum to `planned`."""

    replications: np.ndarray
    failed: np.ndarray
    not_applicable: np.ndarray
    pending: np.ndarray
    planned: np.ndarray


@dataclass(frozen=True, eq=False)
class Attrition:
    """Disjoint boolean masks over the planned replications; index 0 is replication 1."""

    failed: np.ndarray
    pending: np.ndarray

    def __or__(self, other: Attrition) -> Attrition:
        """Return the attrition of a paired comparison, which needs both results."""
        failed = self.failed | other.failed
        return Attrition(failed, (self.pending | other.pending) & ~failed)

    def count_replications(
        self, value_counts: np.ndarray, extra_failed_counts: np.ndarray | int = 0
    ) -> ReplicationCounts:
        """Return the counts of rows whose means are over `value_counts` (row,) replications."""
        planned, failed, pending = (
            np.full_like(value_counts, count)
            for count in (len(self.failed), self.failed.sum(), self.pending.sum())
        )
        failed += extra_failed_counts
        not_applicable = planned - failed - pending - value_counts
        return ReplicationCounts(value_counts, failed, not_applicable, pending, planned)


@dataclass(frozen=True, eq=False)
class ScoreSample:
    """One score of one series over the replications of one condition."""

    series: Series
    function: str
    outcome: str
    scores: ReplicatedScores  # every stored value; NaN or infinite in a failed replication
    attrition: Attrition
    ticks: dict[str, np.ndarray]  # the coordinates along each axis after the replication axis
    levels: Levels  # of the outcome factors
    recovery: Recovery | None  # in the shape of `scores.values`
    nonconverged: np.ndarray  # the numbers of those replications
    warned_count: int

    @property
    def outcome_key(self) -> tuple[object, ...]:
        """The identifier that samples share if they can be compared."""
        return self.outcome, *self.levels.values()

    @property
    def is_failed(self) -> np.ndarray:
        """A boolean mask over `scores.replications`."""
        return self.attrition.failed[self.scores.replications - 1]

    def pool_values(self, axis_count: int | None) -> ReplicatedScores:
        """Drop failed replications, and average all but the first `axis_count` axes of `ticks`.

        None keeps all axes.
        """
        valid_scores = self.scores.select(self.scores.replications[~self.is_failed])
        return valid_scores.pool(len(self.ticks) if axis_count is None else axis_count)

    def get_coordinates(self, axis_count: int | None = None) -> dict[str, np.ndarray]:
        """Return the flattened coordinate grid of the first `axis_count` axes, by axis name."""
        axes = list(self.ticks)[:axis_count]
        grids = np.meshgrid(*(self.ticks[axis] for axis in axes), indexing="ij")
        return {axis: grid.ravel() for axis, grid in zip(axes, grids, strict=True)}


@dataclass(frozen=True, eq=False)
class ConditionScores:
    catalog: Catalog
    samples: list[ScoreSample]
    failures: list[ScoreFailure]
    skipped_functions: dict[str, set[str]]  # the missing fields of functions with no score


def collect_scores(
    catalog: Catalog,
    variants: Iterable[str],
    evaluations: Iterable[Evaluation],
    errors: FailedReplications,
    planned_count: int,
    item_count: int,
    warned: Mapping[str, set[int]] | None = None,
) -> ConditionScores:
    """Collect one condition's `evaluations`. A condition that has not started has no samples.

    Args:
        catalog: The index of the whole study's scores.
        variants: The labels of the variants that are planned in this condition.
        evaluations: The finished evaluations. A replication with neither an evaluation nor an
            error is pending.
        errors: The replications that raised an exception.
        planned_count: The number of planned replications.
        item_count: The length of the `item` axis.
        warned: The replications with a warning, by variant label.
    """
    collector = _Collector(catalog, errors, planned_count, item_count, warned or {})
    for evaluation in evaluations:
        collector.add_evaluation(evaluation)
    collector.record_missing_estimates()
    is_started = collector.evaluated or any(errors.values())
    samples = collector.build_samples(list(variants)) if is_started else []
    scoring_functions = {key.function for key in collector.values}
    skipped = {
        function: fields
        for function, fields in collector.missing_fields.items()
        if function not in scoring_functions
    }
    return ConditionScores(catalog, samples, list(dict.fromkeys(collector.failures)), skipped)


def _create_multimap() -> Any:
    return field(default_factory=lambda: defaultdict(set))


@dataclass(eq=False)
class _Collector:
    """An accumulator of one condition's evaluations."""

    catalog: Catalog
    errors: FailedReplications
    planned_count: int
    item_count: int
    warned: Mapping[str, set[int]]
    values: dict[ScoreKey, dict[int, Any]] = field(default_factory=dict)  # by replication
    recoveries: dict[ScoreKey, dict[int, Recovery]] = field(default_factory=dict)
    failures: list[ScoreFailure] = field(default_factory=list)
    missing_fields: dict[str, set[str]] = _create_multimap()  # by function
    # Sets of replications:
    evaluated: dict[tuple[str, str], set[int]] = _create_multimap()  # by variant and function
    non_finite: dict[ScoreKey, set[int]] = _create_multimap()
    recorded: dict[str, set[int]] = _create_multimap()  # by variant: with `estimated_series`
    estimated: dict[Series, set[int]] = _create_multimap()
    unestimated: dict[Series, set[int]] = _create_multimap()
    nonconverged: dict[Series, set[int]] = _create_multimap()

    def add_evaluation(self, evaluation: Evaluation) -> None:
        replication, variant, function = (
            evaluation.replication,
            evaluation.variant,
            evaluation.function,
        )
        self.evaluated[variant, function].add(replication)
        self.evaluated[variant, ALL_FUNCTIONS].add(replication)
        self.missing_fields[function].update(evaluation.missing_fields)
        if evaluation.estimated_series is not None:
            self.recorded[variant].add(replication)
            for series in evaluation.estimated_series:
                self.estimated[series].add(replication)
        for series in evaluation.nonconverged_series:
            self.nonconverged[series].add(replication)
        for key, score in evaluation.scores.items():
            self._add_score(replication, key, score)

    def _add_score(self, replication: int, key: ScoreKey, score: LabeledArray) -> None:
        values = score.values
        if score.axes != self.catalog.axes[key]:
            values = np.full(self.item_count, values)
        if categories := self.catalog.get_categories(key):
            values = encode_categories(values, categories)
        if cause := score.non_finite:
            values = np.where(np.isfinite(values), np.nan, values)
            self.non_finite[key].add(replication)
            self.failures.append(
                ScoreFailure(replication, key.series, key.function, str(cause), cause.count)
            )
        self.values.setdefault(key, {})[replication] = values if values.ndim else values.item()
        if score.recovery:
            self.recoveries.setdefault(key, {})[replication] = score.recovery

    def record_missing_estimates(self) -> None:
        """Fail a replication that has no estimate, or lacks one that other replications have."""
        for variant, recorded in self.recorded.items():
            estimated = {
                series: replications
                for series, replications in self.estimated.items()
                if series.variant == variant
            }
            empty = recorded.difference(*estimated.values())
            unnamed = self.catalog.get_unnamed_series(variant)
            messages = {unnamed: "The method returned no estimate."}
            self.unestimated[unnamed] = empty
            for series, replications in estimated.items():
                label = ", ".join(filter(None, (series.method, series.weights, series.scale)))
                messages[series] = f"The method omitted its estimate ({label})."
                self.unestimated[series] = recorded - replications - empty
            self.failures += [
                ScoreFailure(replication, series, ALL_FUNCTIONS, message)
                for series, message in messages.items()
                for replication in sorted(self.unestimated[series])
            ]

    def build_samples(self, variants: list[str]) -> list[ScoreSample]:
        """Build all samples. A function with no score takes its names from other conditions."""
        scoring = {(key.series.variant, key.function) for key in self.values}
        keys = [
            key
            for key in self.catalog.axes
            if key in self.values
            or (
                key.series.variant in variants
                and (key.series.variant, key.function) not in scoring
                and self._is_incomplete(key)
            )
        ]
        listed = {(key.series.variant, key.function) for key in keys}
        listed |= {(variant, ALL_FUNCTIONS) for variant, _ in listed}
        # Where no condition has a score, the row takes the function's name, or an empty name.
        for variant, function in dict.fromkeys(
            [*((variant, ALL_FUNCTIONS) for variant in variants), *self.errors]
        ):
            name = self.catalog.get_function_name(function)
            key = ScoreKey(self.catalog.get_unnamed_series(variant), function, name)
            if (variant, function) not in listed and self._is_incomplete(key):
                keys.append(key)
        return [sample for key in keys for sample in self._iter_samples(key)]

    def _is_incomplete(self, key: ScoreKey) -> bool:
        attrition = self._compute_attrition(key)
        return bool((attrition.failed | attrition.pending).any())

    def _compute_attrition(self, key: ScoreKey) -> Attrition:
        variant, planned = key.series.variant, np.arange(1, self.planned_count + 1)
        failed_replications = self.non_finite[key].union(
            self.errors.get((variant, ALL_FUNCTIONS), ()),
            self.errors.get((variant, key.function), ()),
            self.unestimated[key.series],
            self.unestimated[self.catalog.get_unnamed_series(variant)],
        )
        failed = np.isin(planned, list(failed_replications))
        evaluated = np.isin(planned, list(self.evaluated[variant, key.function]))
        return Attrition(failed, ~failed & ~evaluated)

    def _iter_samples(self, key: ScoreKey) -> Iterator[ScoreSample]:
        """Yield the sample of `key`, or a sample of indicators for each of its categories."""
        all_ticks = {
            "quantile": self.catalog.quantiles,
            "theta": THETA_GRID,
            "item": np.arange(1, self.item_count + 1),
        }
        ticks = {axis: all_ticks[axis] for axis in self.catalog.axes.get(key, ())}
        by_replication, categories = self.values.get(key, {}), self.catalog.get_categories(key)
        shape = tuple(map(len, ticks.values()))
        values = np.array(list(by_replication.values()), float)
        values = values.reshape(len(by_replication), len(categories) or 1, *shape)
        replications = np.array(list(by_replication), int)
        sample = ScoreSample(
            key.series,
            key.function,
            self.catalog.get_outcome_name(key),
            ReplicatedScores(
                replications, values[:, 0], key.name.endswith("rmse") and not categories
            ),
            self._compute_attrition(key),
            ticks,
            self.catalog.get_outcome_levels(key.function),
            _stack_recoveries(self.recoveries.get(key, {}), replications, shape),
            np.array(sorted(self.nonconverged[key.series]), int),
            len(self.warned.get(key.series.variant, ())),
        )
        if not categories:
            yield sample
        for index, category in enumerate(categories):
            scores = replace(sample.scores, values=values[:, index])
            yield replace(sample, scores=scores, levels=sample.levels | {"category": category})


def _stack_recoveries(
    recoveries: Mapping[int, Recovery], replications: np.ndarray, shape: tuple[int, ...]
) -> Recovery | None:
    """Stack every field over `replications`, with NaN where one lacks it."""
    if not recoveries:
        return None

    def stack_field(name: str) -> Any:
        arrays = [getattr(recoveries.get(number), name, None) for number in replications]
        if all(array is None for array in arrays):
            return None
        return np.array([np.full(shape, np.nan) if array is None else array for array in arrays])

    return Recovery(*map(stack_field, Recovery._fields))
