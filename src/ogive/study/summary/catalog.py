"""Index the scores that occur in a study, and name them in its tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive.methods.builtin import METHODS
from ogive.methods.conversion import is_text
from ogive.simulation.outcomes import OUTCOMES
from ogive.simulation.scores import LabeledArray
from ogive.study.summary.description import (
    Levels,
    OutcomeDescription,
    VariantDescription,
    list_outcome_factors,
)

MAX_CATEGORY_COUNT = 50  # of a categorical outcome; rarer strings are merged into OTHER_CATEGORY
OTHER_CATEGORY = "(other)"


class Series(NamedTuple):
    """The identifier of a variant's estimate across replications."""

    variant: str
    method: str
    weights: str
    scale: str


class ScoreKey(NamedTuple):
    series: Series
    function: str  # the outcome function's label: its name, with any options
    name: str  # the key in the mapping that the function returned


class Evaluation(NamedTuple):
    """The result of one outcome function for one variant's estimates in one replication."""

    replication: int
    variant: str
    function: str
    scores: dict[ScoreKey, LabeledArray]
    estimated_series: frozenset[Series] | None  # None if they were not recorded
    missing_fields: list[str]  # that the function requested from an estimate or the truth
    quantiles: list[float]
    nonconverged_series: frozenset[Series] = frozenset()


@dataclass(frozen=True, eq=False)
class Catalog:
    """Every score that occurs in a study, so that all conditions use the same names and order."""

    variants: Mapping[str, VariantDescription]
    method_factors: Sequence[str]
    axes: dict[ScoreKey, tuple[str, ...]]
    quantiles: np.ndarray
    ambiguous_methods: set[tuple[str, str]]  # (variant name, method)
    ambiguous_scores: set[tuple[str, str]]  # (function name, score name)
    outcomes: Mapping[str, OutcomeDescription]  # by function label
    categories: dict[tuple[str, str], list[str]]  # by (function name, score name)

    @cached_property
    def outcome_factors(self) -> list[str]:
        """The columns that follow `outcome`: the outcomes' options, and `category` if needed."""
        return list_outcome_factors(self.outcomes) + (["category"] if self.categories else [])

    def get_function_name(self, label: str) -> str:
        return _get_function_name(self.outcomes, label)

    def get_outcome_levels(self, label: str) -> Levels:
        """Return the level of every outcome factor for the function `label`, or None."""
        levels = self.outcomes[label].levels if label in self.outcomes else {}
        return dict.fromkeys(self.outcome_factors) | levels

    def get_categories(self, key: ScoreKey) -> list[str]:
        """Return the categories of `key`, which are empty for a numeric score."""
        return self.categories.get((self.get_function_name(key.function), key.name), [])

    def get_method_name(self, series: Series) -> str:
        """Return `series.method`, prefixed with its variant's name if two variants share it.

        Built-in methods, and a method that has its variant's name, are never prefixed.
        """
        name = self.variants[series.variant].name
        is_ambiguous = (name, series.method) in self.ambiguous_methods
        if is_ambiguous and name != series.method and name not in METHODS:
            return f"{name}.{series.method}"
        return series.method

    def get_series_columns(self, series: Series, prefix: str = "") -> Levels:
        """Return the table columns that identify `series`, with `prefix` before their names."""
        columns = {
            "method": self.get_method_name(series),
            **dict.fromkeys(self.method_factors) | self.variants[series.variant].levels,
            "weights": series.weights,
            "scale": series.scale,
        }
        return {prefix + column: value for column, value in columns.items()}

    def get_outcome_name(self, key: ScoreKey) -> str:
        """Return `key.name`, prefixed with a plug-in function's name if two functions share it."""
        function = self.get_function_name(key.function)
        if (function, key.name) in self.ambiguous_scores and function not in OUTCOMES:
            return f"{function}.{key.name}"
        return key.name

    def get_unnamed_series(self, variant: str) -> Series:
        """Return the series that represents `variant` where it gave no estimate."""
        return Series(variant, self.variants[variant].name, "", "")


def build_catalog(
    variants: Mapping[str, VariantDescription],
    method_factors: Sequence[str],
    evaluations: Iterable[Evaluation],
    outcomes: Mapping[str, OutcomeDescription],
) -> Catalog:
    """Index the scores in `evaluations`, which must cover all conditions."""
    axes: dict[ScoreKey, tuple[str, ...]] = {}
    quantiles: list[float] = []
    category_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for evaluation in evaluations:
        quantiles = evaluation.quantiles or quantiles
        for key, score in evaluation.scores.items():
            axes[key] = score.axes or axes.get(key, ())  # a scalar may stand for all items
            if is_text(score.values):
                counts = category_counts[_get_function_name(outcomes, key.function), key.name]
                counts.update(filter(None, score.values.ravel().tolist()))
    methods, scores = defaultdict(set), defaultdict(set)
    for series, function, name in axes:
        variant = variants[series.variant]
        levels = tuple(map(variant.levels.get, method_factors))
        row_key = series.method, series.weights, series.scale, levels
        methods[row_key].add((variant.name, series.method))
        scores[series, name].add((_get_function_name(outcomes, function), name))
    return Catalog(
        variants,
        method_factors,
        axes,
        np.array(quantiles),
        _find_collisions(methods.values()),
        _find_collisions(scores.values()),
        outcomes,
        {key: _select_categories(counts) for key, counts in category_counts.items()},
    )


def _get_function_name(outcomes: Mapping[str, OutcomeDescription], label: str) -> str:
    return outcomes[label].name if label in outcomes else label


def _select_categories(counts: Counter[str]) -> list[str]:
    categories = sorted(category for category, _ in counts.most_common(MAX_CATEGORY_COUNT))
    return categories if 0 < len(counts) <= MAX_CATEGORY_COUNT else [*categories, OTHER_CATEGORY]


def encode_categories(values: np.ndarray, categories: list[str]) -> np.ndarray:
    """Return indicators with shape (category, ...). An empty string or a number gives NaN."""
    if not is_text(values):
        return np.full((len(categories), *values.shape), np.nan)
    texts = np.where(np.isin(values, categories), values, OTHER_CATEGORY)
    return np.where(values == "", np.nan, [texts == category for category in categories])


def _find_collisions[T](groups: Iterable[set[T]]) -> set[T]:
    """Return the members of every group that has more than one member."""
    return {member for group in groups if len(group) > 1 for member in group}
