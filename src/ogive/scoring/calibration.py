"""The calibration that scores new people. It stores no individual responses."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.interpolate import PchipInterpolator

from ogive.errors import Caution, format_list
from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import UNKNOWN_GROUP
from ogive.fitting.patterns import Patterns
from ogive.fitting.sampling.sampler import limit_blas_threads
from ogive.models.items import get_threshold_mask
from ogive.responses.coding import Coding
from ogive.responses.responses import MISSING, POOLED_LABEL, Responses
from ogive.responses.screening import count_answers, flag_persons
from ogive.scoring.abilities import compute_mean_and_sd
from ogive.scoring.component import Component, build_response_model
from ogive.scoring.points import (
    ItemPoints,
    compute_sum_likelihood,
    expand_coding,
    list_item_points,
    list_totals,
    sum_points,
)
from ogive.scoring.population import ResponseModel
lazy from ogive.reader.options import InputOptions, parse_input_options
lazy from ogive.reader.reading import read_with_coding
lazy from ogive.scoring.group_tables import build_group_tables
lazy from ogive.scoring.summary_text import describe_group_misfit

MIN_COMPONENT_WEIGHT = 1e-9  # components with a lower weight are dropped
MIN_ANSWERED_SHARE = 0.9  # of the items, by the median person, for a sum over all items to apply


def describe_partial_tests(answered_count: float, item_count: int) -> list[str]:
    """Return a caution if the median person's `answered_count` is well below `item_count`."""
    if answered_count >= MIN_ANSWERED_SHARE * item_count:
        return []
    return [
        f"The median person answered {answered_count:.0f} of the {item_count} items. The table of "
        "sum scores holds only for people who answer them all: use theta for the others."
    ]


@dataclass(frozen=True, eq=False)
class ScoredGroup:
    """A new group's responses, and the result of applying a calibration to them."""

    responses: Responses
    tables: dict[str, pd.DataFrame]
    cautions: list[str]  # excluding the failed rows of the `checks` table


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A fitted test that scores new people.

    Attributes:
        item_names: The names by which the columns of a new file are matched.
        n_categories: Each item's number of categories.
        directions: -1 for an item whose curve falls with the trait, and otherwise 1.
        coding: The codes, key and reversals that the calibration sample was read with.
        scorers: Weighted sets of models, by name. The first gives the column `theta`, and any other
            gives `theta_NAME`.
        median_answered_count: The median number of items answered in the calibration sample.
            Infinite if it was not stored.
        source: The name of the calibration sample.
        cautions: The messages of the calibration's failed checks, which invalidate every score.
        theta_sd: The calibration sample's SD on the reported scale, which is 1 except in a fit of
            the Rasch model.
        group_labels: The calibration sample's groups, if it had two or more. A person with one of
            these labels is scored under that group's distribution, and any other under that of the
            whole sample.
    """

    item_names: tuple[str, ...]
    n_categories: np.ndarray
    directions: np.ndarray
    coding: Coding
    scorers: dict[str, list[Component]]
    median_answered_count: float = np.inf
    source: str = "the data"
    cautions: tuple[str, ...] = ()
    theta_sd: float = 1.0
    group_labels: tuple[str, ...] = ()

    @classmethod
    def from_fit(cls, fit: Fit, scorers: dict[str, list[Component]] | None = None) -> Calibration:
        """Create a calibration of the items in `fit`. By default, `fit` is the only scorer."""
        responses = fit.responses
        if responses.coding is None:
            raise ValueError("fit.responses.coding is None; read the responses with ogive.read.")
        scorers = scorers or {fit.model.name: [Component.from_fit(fit)]}
        retained_scorers = {
            name: [component for component in components if component.weight > MIN_COMPONENT_WEIGHT]
            for name, components in scorers.items()
        }
        answered_counts = responses.observed.sum(axis=1)
        return cls(
            responses.items,
            responses.n_categories,
            fit.items.get_directions(),
            responses.coding,
            retained_scorers,
            float(np.median(answered_counts[answered_counts > 0])),
            group_labels=responses.group_labels if fit.mixture else (),
        )

    @property
    def _primary_components(self) -> list[Component]:
        """The components of the scorer that gives the column `theta`."""
        return next(iter(self.scorers.values()))

    @cached_property
    def _item_points(self) -> list[ItemPoints]:
        return list_item_points(self.coding, self.directions)

    @cached_property
    def _response_model(self) -> ResponseModel:
        return build_response_model(self._primary_components)

    def score(self, data: Any, **options: Any) -> pd.DataFrame:
        """Score new people, allowing for the uncertainty of the item parameters.

        It warns with the cautions of `ogive.score`, which also gives the group's tables.

        Args:
            data: A file, a DataFrame or an array. Items are matched by name. One that is absent is
                a missing answer, with a warning, and an unknown code is an error.
            **options: Input options for its layout, such as `id`.

        Returns:
            A row for each person: id, n_answered, n_correct, sum_score, flag, theta and its
            posterior sd.
        """
        group = self.score_group(data, parse_input_options(options))
        for caution in [*describe_group_misfit(group.tables), *group.cautions]:
            warnings.warn(caution, Caution, stacklevel=2)
        return group.tables["scores"]

    @limit_blas_threads()
    def score_group(self, data: Any, options: InputOptions) -> ScoredGroup:
        """Return every table of `ogive score` for `data`, without issuing warnings."""
        expanded = read_with_coding(data, options, expand_coding(self.coding))
        responses, merge_cautions = self._merge_unseen_codes(expanded)
        tables = {"scores": self.score_responses(responses, expanded.codes)}
        tables |= build_group_tables(self._response_model, responses, self.directions)
        tables["population"][["mean", "mean_se", "sd", "sd_se"]] *= self.theta_sd
        cautions = [*self.cautions, *self._describe_absent_items(responses), *merge_cautions]
        cautions += self._describe_unknown_groups(responses)
        return ScoredGroup(responses, tables, cautions)

    def _merge_unseen_codes(self, expanded: Responses) -> tuple[Responses, list[str]]:
        """Map codes that the calibration never saw to the nearest category, with a caution."""
        codes, merges = expanded.codes.copy(), []
        labels = tuple(tuple(self.coding.item_labels[item]) for item in self.item_names)
        for item, column, item_labels in zip(self.item_names, codes.T, labels, strict=True):
            nearest = self.coding.nearest.get(item, {})
            for code, (value, category) in enumerate(nearest.items(), len(item_labels)):
                if (is_unseen := column == code).any():
                    column[is_unseen] = category
                    merges.append(f"{item} ({value} as {item_labels[category]})")
        points = tuple(tuple(self.coding.points[item]) for item in self.item_names)
        responses = replace(
            expanded, codes=codes, points=points, item_labels=labels, coding=self.coding
        )
        caution = (
            "Codes that an item never showed, counted as its nearest category: "
            f"{format_list(merges)}. "
            "The calibration cannot tell them apart, so it understates extreme people."
        )
        return responses, [caution] if merges else []

    def _describe_absent_items(self, responses: Responses) -> list[str]:
        names = np.array(self.item_names)[(responses.codes == MISSING).all(axis=0)]
        if not len(names):
            return []
        return [f"Nobody has an answer to {format_list(names)}, so scores use the rest."]

    def _describe_unknown_groups(self, responses: Responses) -> list[str]:
        known_labels = (*self.group_labels, POOLED_LABEL)
        if not (labels := [label for label in responses.group_labels if label not in known_labels]):
            return []
        return [
            f"The calibration has no group {format_list(map(repr, labels))}, so those people are "
            "scored under the distribution of its whole sample."
        ]

    def build_patterns(self, responses: Responses) -> Patterns:
        """Return the patterns of `responses`, with each person's index into `group_labels`."""
        indices = {label: index for index, label in enumerate(self.group_labels)}
        group_map = [indices.get(label, UNKNOWN_GROUP) for label in responses.group_labels or [""]]
        return Patterns.from_codes(responses.codes, self.n_categories).split_by_group(
            self._primary_components[0].mixture, np.array(group_map)[responses.group_indices]
        )

    def score_responses(
        self, responses: Responses, expanded_codes: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Return the `scores` table. A person with no responses keeps the prior.

        `expanded_codes` are the responses before unseen codes were merged, which give the sums.
        """
        patterns = self.build_patterns(responses)
        codes = responses.codes if expanded_codes is None else expanded_codes
        table: dict[str, Any] = {"id": responses.ids}
        if responses.times:
            table["time"] = responses.times
        if self.group_labels and responses.groups:
            table["group"] = responses.groups
        table |= {
            "n_answered": count_answers(responses),
            **sum_points(self._item_points, codes),
            "flag": flag_persons(responses, self.n_categories, self.directions),
        }
        for index, (name, components) in enumerate(self.scorers.items()):
            moments = np.sum(
                [
                    component.weight * component.compute_moments(patterns)
                    for component in components
                ],
                axis=0,
            )
            suffix = f"_{name}" if index else ""
            table |= build_score_columns(moments, suffix, self.theta_sd)
        return pd.DataFrame(table)

    def sum_scores(self) -> pd.DataFrame:
        """Return the table that converts the sum score over all items to theta.

        Reversed items are mirrored in the sum. It warns if most of the calibration sample took
        only part of the items.

        Returns:
            A row for each sum_score, in the file's own points: theta and its posterior sd. A sum
            that needs a code which the calibration never saw is interpolated from its neighbours.
        """
        for caution in describe_partial_tests(self.median_answered_count, len(self.item_names)):
            warnings.warn(caution, Caution, stacklevel=2)
        totals, components = list_totals(self._item_points), self._primary_components
        moments = [
            component.weight * self._compute_sum_moments(component, totals)
            for component in components
        ]
        theta, sd = self.theta_sd * np.array(compute_mean_and_sd(np.sum(moments, axis=0)))
        return pd.DataFrame({"sum_score": totals, "theta": theta, "sd": sd})

    def _compute_sum_moments(self, component: Component, totals: np.ndarray) -> np.ndarray:
        """Return the first two moments of theta given each of `totals`, as (2, sum score)."""
        grid, draw_count = component.grid, len(component.table)
        cost = len(totals) * (self.n_categories - 1).sum()
        step = min(1 + draw_count * cost // 2_000_000, draw_count)
        log_p = component.table[step // 2 :: step]
        attainable, posterior = compute_sum_likelihood(self._item_points, log_p)
        posterior *= np.exp(grid.log_weights)
        posterior /= posterior.sum(axis=2, keepdims=True).clip(1e-300)
        moments = np.stack([grid.nodes, grid.nodes**2]) @ posterior.mean(axis=1).T
        return np.array([np.interp(totals, attainable, moment) for moment in moments])

    def compute_mean_curves(self, theta: np.ndarray) -> np.ndarray:
        """Return the posterior mean of P(y >= category) at `theta`, as (point, entry)."""
        curves, theta = [], theta / self.theta_sd
        for component in self._primary_components:
            cumulative_p = np.exp(component.table).mean(axis=0)[:, :0:-1].cumsum(axis=1)[:, ::-1]
            by_entry = cumulative_p.swapaxes(1, 2)[:, get_threshold_mask(self.n_categories).T]
            nodes = component.grid.nodes
            interpolated = PchipInterpolator(nodes, by_entry)(theta.clip(nodes[0], nodes[-1]))
            curves.append(component.weight * interpolated)
        return np.sum(curves, axis=0).clip(0, 1)

    def __repr__(self) -> str:
        return f"A calibration of {len(self.item_names)} items, by {' and '.join(self.scorers)}"


def build_score_columns(
    moments: np.ndarray, suffix: str = "", theta_sd: float = 1.0
) -> dict[str, np.ndarray]:
    """Return the `theta` and `sd` columns from `moments` (2, person), named with `suffix`.

    `moments` are on the scale of `Fit.draws`, and `theta_sd` rescales them.
    """
    theta, sd = compute_mean_and_sd(moments)
    return {f"theta{suffix}": theta_sd * theta, f"sd{suffix}": theta_sd * sd}
