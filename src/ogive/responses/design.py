"""Check that one population, or the given groups, suit the way in which forms were assigned.

One population is right if forms are assigned at random, or by earlier responses. If they are
assigned by anything else that is related to ability, the takers of each form are a group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.special import expit, stdtr

from ogive.arrays import get_evenly_spaced_indices
from ogive.errors import DataError, format_list
from ogive.responses.first_factor import FirstFactor
from ogive.responses.forms import detect_forms
from ogive.responses.occasions import split_by_time
from ogive.responses.responses import Responses

SIGNIFICANCE_LEVEL = 0.01  # for all pairs of forms together
MIN_SCORE_GAP = 0.15  # in SDs of the score on the common items
MAX_ROUTING_ERROR = 0.05  # of a rule that predicts the form from the common items
MAX_PARTIAL_RATIO = 0.25  # people who answer part of a block, per taker of the smaller form
MAX_RULE_SAMPLE_SIZE = 1000  # takers of each form


@dataclass(frozen=True, eq=False)
class Form:
    rows: np.ndarray  # the indices of its takers
    item_mask: np.ndarray  # (item,): True if most takers answered the item


@dataclass(frozen=True, eq=False)
class FormPair:
    """Two forms of `responses`, which are compared on their common items."""

    responses: Responses
    oriented_scores: np.ndarray  # (person, item): standardised, and rising with the trait
    forms: tuple[Form, Form]

    @cached_property
    def common_mask(self) -> np.ndarray:
        return self.forms[0].item_mask & self.forms[1].item_mask

    @cached_property
    def gap_and_p_value(self) -> tuple[float, float]:
        """The takers' difference in mean score, in SDs, and its p-value by Welch's test."""
        scores = [self._score_takers(form) for form in self.forms]
        sizes = np.array([len(values) for values in scores])
        variances = np.array([values.var(ddof=1) for values in scores]).clip(1e-12)
        difference, errors = abs(scores[0].mean() - scores[1].mean()), variances / sizes
        df = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
        p_value = 2 * stdtr(df, -difference / np.sqrt(errors.sum()))
        return float(difference / np.sqrt(variances.mean())), float(p_value)

    def _score_takers(self, form: Form) -> np.ndarray:
        cells = np.ix_(form.rows, self.common_mask)
        counts = self.responses.observed[cells].sum(axis=1)
        return self.oriented_scores[cells].sum(axis=1)[counts > 0] / counts[counts > 0]

    @property
    def is_routed(self) -> bool:
        """True if the responses to the common items almost determine the form."""
        first, second = (
            self.responses.codes[
                form.rows[get_evenly_spaced_indices(len(form.rows), MAX_RULE_SAMPLE_SIZE)]
            ]
            for form in self.forms
        )
        # A rule can also use an item that few takers of a form reach.
        answered_shares = np.minimum((first >= 0).mean(axis=0), (second >= 0).mean(axis=0))
        is_used = answered_shares > MAX_ROUTING_ERROR
        error = _compute_classification_error(first[:, is_used], second[:, is_used])
        return error <= MAX_ROUTING_ERROR

    @property
    def is_truncation(self) -> bool:
        """True if one form is part of the other, and many people stop in between.

        A discontinue rule or a time limit has that effect, whereas planned forms are distinct.
        """
        short, long = sorted(self.forms, key=lambda form: form.item_mask.sum())
        if (short.item_mask & ~long.item_mask).any():
            return False
        block = self.responses.observed[:, long.item_mask & ~short.item_mask]
        answered_counts = block.sum(axis=1)
        partial_count = ((answered_counts > 0) & (2 * answered_counts <= block.shape[1])).sum()
        min_form_size = min(len(form.rows) for form in self.forms)
        return block.shape[1] < 3 or bool(partial_count > MAX_PARTIAL_RATIO * min_form_size)


def _compute_classification_error(first: np.ndarray, second: np.ndarray) -> float:
    """Return the balanced error rate of a ridge logistic regression between two sets of codes."""
    codes, sizes = np.vstack([first, second]), np.array([len(first), len(second)])
    labels, weights = np.repeat([0, 1], sizes), np.repeat(sizes.mean() / sizes, sizes)
    thresholds = np.hstack([codes >= category for category in range(codes.max() + 1)])
    features = np.column_stack([np.ones(len(codes)), thresholds[:, ~thresholds.all(axis=0)]])
    coefficients, ridge = np.zeros(features.shape[1]), 0.1 * np.eye(features.shape[1])
    for _ in range(8):  # Newton steps
        p = expit(features @ coefficients)
        gradient = (weights * (labels - p)) @ features - ridge @ coefficients
        information = (features.T * (weights * p * (1 - p))) @ features + ridge
        coefficients += np.linalg.solve(information, gradient)
    return float(np.average((features @ coefficients > 0) != labels, weights=weights))


def _iter_unequal_pairs(responses: Responses) -> Iterator[FormPair]:
    """Yield the pairs of forms whose takers differ on the common items, largest gap first."""
    observed = responses.observed
    form_indices = np.where(observed.any(axis=1), detect_forms(observed), -1)
    if form_indices.max() < 1:
        return
    row_sets = [np.flatnonzero(form_indices == index) for index in range(form_indices.max() + 1)]
    forms = [Form(rows, observed[rows].mean(axis=0) > 0.5) for rows in row_sets]
    factor = FirstFactor.from_codes(responses.codes)
    scores = factor.scores * factor.directions
    pairs = [FormPair(responses, scores, pair) for pair in combinations(forms, 2)]
    pairs = [pair for pair in pairs if pair.common_mask.any()]
    for pair in sorted(pairs, key=lambda pair: pair.gap_and_p_value, reverse=True):
        gap, p_value = pair.gap_and_p_value
        if gap >= MIN_SCORE_GAP and p_value * len(pairs) < SIGNIFICANCE_LEVEL:
            yield pair


def _describe_unequal_forms(responses: Responses) -> str:
    """Name two forms whose takers differ by an external assignment, or return ""."""
    for pair in _iter_unequal_pairs(responses):
        if not (pair.is_truncation or pair.is_routed):
            names = np.array(responses.items)
            first, second = (
                f"{len(form.rows):,} people who took {format_list(names[form.item_mask], 3)}"
                for form in pair.forms
            )
            return (
                f"The takers of the forms differ: the {first}, and the {second}, are "
                f"{pair.gap_and_p_value[0]:.1f} SDs apart on their common items. One population "
                "would understate that gap."
            )
    return ""


def _describe_unlinked_forms(responses: Responses) -> str:
    """Name the sets of items that no person connects, or return "" if there is only one."""
    is_answered = responses.observed.any(axis=0)
    answered = responses.observed[:, is_answered].astype(np.float32)
    if (is_linked := answered.T @ answered > 0).all():
        return ""
    set_count, set_indices = connected_components(is_linked)
    if set_count == 1:
        return ""
    names = np.array(responses.items)[is_answered]
    item_sets = (f"({format_list(names[set_indices == index], 3)})" for index in range(set_count))
    return (
        "The forms cannot be linked: nobody answered items from two of the sets "
        f"{format_list(item_sets, 4)}, so abler takers cannot be distinguished from easier items. "
        "Analyse each form separately. Or, if the forms were assigned at random, add: --group none"
    )


def _describe_routed_groups(responses: Responses) -> str:
    """Explain that the groups are the result of routing, or return "" if they are not."""
    for pair in _iter_unequal_pairs(responses):
        first, second = (responses.group_indices[form.rows] for form in pair.forms)
        if not np.intersect1d(first, second).size and pair.is_routed:
            return (
                "The groups are forms that were assigned by the responses to earlier items, so "
                "they are one population. Replace the groups with: --group none"
            )
    return ""


def describe_design_error(responses: Responses) -> str:
    """Return why the groups of `responses`, all at one time, are wrong for its forms; or ""."""
    is_pooled_on_request = bool(responses.groups) and responses.group_count == 1
    if is_pooled_on_request or responses.observed.all():
        return ""
    if message := _describe_unlinked_forms(responses):
        return message
    if responses.groups:
        return _describe_routed_groups(responses) or _describe_unequal_forms_in_group(responses)
    if message := _describe_unequal_forms(responses):
        return (
            f"{message} If the forms were assigned by these responses alone, use `--group none`. "
            "Otherwise add: --group form"
        )
    return ""


def _describe_unequal_forms_in_group(responses: Responses) -> str:
    for index, label in enumerate(responses.group_labels):
        if message := _describe_unequal_forms(responses.take(responses.group_indices == index)):
            return (
                f"In group '{label}': {message} Use a column that combines group and form, or "
                "replace the groups with: --group form"
            )
    return ""


def check_design(responses: Responses) -> None:
    """Raise a `DataError` if `describe_design_error` finds one at any time."""
    for time, part in split_by_time(responses).items():
        if message := describe_design_error(part):
            raise DataError(f"At time {time}: {message}" if time else message)
