"""Model-free screening of a data set: common signal, and flags for items and people."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import ndtr

from ogive.errors import DataError, format_list
from ogive.responses.first_factor import FirstFactor
from ogive.responses.responses import MISSING, Responses

MIN_ITEM_REST = 0.15  # an item with a lower item-rest correlation is flagged weak
MAX_SCALABILITY = 0.9  # Loevinger's H, above which responses are almost perfectly ordered
SELECTION_LEVEL = 0.01
MIN_SELECTION_SHIFT = 0.15  # in SDs of an item's responses

FLAG_SEPARATOR = ", "
FLAG_DESCRIPTIONS = {
    "reversed": "run against the rest, and get falling curves: check the key, or give --reverse",
    "weak": "hardly relate to the rest",
    "constant": "do not vary, and so say little about anyone",
    "copy": "have the same responses as another, which makes slopes run away: leave one out",
    "deterministic": "are almost perfectly ordered, so their slopes have no upper limit",
    "misfit": "depart from their fitted curves",
    "dependent": "share more with another item than the trait explains",
    "dif": "work differently between the groups, which biases scores: consider --ignore",
    "miskeyed": "have a better choice than the key",
}


@dataclass(frozen=True, eq=False)
class Screening:
    """The model-free statistics of `responses`, computed on demand."""

    responses: Responses

    @cached_property
    def factor(self) -> FirstFactor:
        return FirstFactor.from_codes(self.responses.codes)

    @property
    def has_signal(self) -> bool:
        return self.factor.has_signal

    @cached_property
    def item_rest(self) -> np.ndarray:
        """Each item's correlation, as coded, with the sum of the others after orienting them."""
        return self.factor.compute_item_rest(self.factor.directions)

    @cached_property
    def has_selective_gaps(self) -> bool:
        """True if an item's respondents differ clearly from its non-respondents on another item.

        Routing, a discontinue rule or a screener does that, and restricts the range of ability
        behind each observed correlation.
        """
        factor = self.factor
        if self.responses.observed.all():
            return False
        pair_counts = factor.pair_counts.clip(1)
        # [i, j]: the mean standard score on item i among those who answered item j
        shifts = np.abs(factor.scores.T @ factor.observed / pair_counts) * (factor.pair_counts > 0)
        variances = 1 / pair_counts - 1 / factor.answer_counts.clip(1)[:, None]
        p_values = 2 * ndtr(-shifts / np.sqrt(variances.clip(1e-12))) * shifts.size  # Bonferroni
        return bool(((shifts > MIN_SELECTION_SHIFT) & (p_values < SELECTION_LEVEL)).any())

    @cached_property
    def warnings(self) -> list[str]:
        """A warning if the items have no common signal, and otherwise the item flags."""
        if not self.has_signal:
            return [describe_no_signal(self)]
        return describe_flags(list(self.responses.items), list_flags(self.compute_item_flags()))

    def compute_item_flags(self, item_rest: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return a mask of the items for each flag.

        `item_rest` replaces the observed correlations. Without it, selective gaps make them too
        low to use, and no item is flagged weak.
        """
        is_varying, is_reversed = self.factor.answer_counts > 0, self.factor.directions < 0
        if item_rest is None:
            item_rest = np.ones(len(is_varying)) if self.has_selective_gaps else self.item_rest
        return {
            "reversed": is_reversed,
            "weak": is_varying & ~is_reversed & ~(item_rest >= MIN_ITEM_REST),
            "constant": ~is_varying,
            "copy": self._find_duplicate_items(),
            "deterministic": is_varying
            & (self._compute_scalability() > MAX_SCALABILITY)
            & self.has_signal,
        }

    def _find_duplicate_items(self) -> np.ndarray:
        """Return a mask of the items whose responses equal another item's.

        Nearly constant items are excluded, since they can be equal by chance.
        """
        groups = defaultdict(list)
        for index, column in enumerate(self.responses.codes.T):
            groups[column.tobytes()].append(index)
        is_duplicate = np.zeros(len(self.responses.items), bool)
        for group in groups.values():
            if len(group) > 1:
                column = self.responses.codes[:, group[0]]
                counts = np.bincount(column[column != MISSING], minlength=2)
                is_duplicate[group] = counts.sum() - counts.max() >= 5
        return is_duplicate

    def _compute_scalability(self) -> float:
        """Return Loevinger's H: the sum of covariances over its maximum given the margins."""
        scores = self.factor.scores * self.factor.directions
        variance_sum = np.einsum("pi,pi->", scores, scores)
        covariance_sum = (scores.sum(axis=1) ** 2).sum() - variance_sum
        scores.sort(axis=0)
        max_covariance_sum = (scores.sum(axis=1) ** 2).sum() - variance_sum
        return covariance_sum / max_covariance_sum if max_covariance_sum > 1e-9 else 0.0


def list_flags(masks: dict[str, np.ndarray]) -> list[list[str]]:
    """Return each item's flags, from a boolean (item,) mask for each flag."""
    names = np.array(list(masks))
    return [names[row].tolist() for row in np.transpose(list(masks.values()))]


def format_flags(flags: list[str]) -> str:
    """Serialize one item's `flags` as a cell of the stored `flag` column."""
    return FLAG_SEPARATOR.join(flags)


def parse_flags(cell: str) -> list[str]:
    """Deserialize a cell of the stored `flag` or `problems` column."""
    return cell.split(FLAG_SEPARATOR) if cell else []


def describe_flags(item_names: list[str], item_flags: list[list[str]]) -> list[str]:
    """Return one sentence for each flag in `item_flags`, which parallels `item_names`."""
    sentences = []
    for flag, description in FLAG_DESCRIPTIONS.items():
        flagged_names = dict.fromkeys(
            name for name, flags in zip(item_names, item_flags, strict=True) if flag in flags
        )
        if flagged_names:
            sentences.append(
                f"Flagged {flag}: {format_list(flagged_names)}. Such items {description}."
            )
    return sentences


def count_answers(responses: Responses) -> np.ndarray:
    """Return each person's number of answers, excluding omissions that were scored as wrong."""
    if responses.n_answered is None:
        return responses.observed.sum(axis=1)
    return responses.n_answered


def _has_few_answers(responses: Responses) -> np.ndarray:
    """Return a mask of the people who answered at most half of the items."""
    return 2 * count_answers(responses) <= len(responses.items)


def find_extreme_rows(
    codes: np.ndarray, n_categories: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the rows whose responses all indicate the highest, and the lowest, theta."""
    max_codes, is_missing = n_categories - 1, codes == MISSING
    high_codes = np.where(directions > 0, max_codes, 0)
    is_perfect = (is_missing | (codes == high_codes)).all(axis=1)
    is_zero = (is_missing | (codes == max_codes - high_codes)).all(axis=1)
    return is_perfect, is_zero


def flag_persons(
    responses: Responses, n_categories: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """Return each person's flag. A perfect or zero score requires answers to most of the items."""
    is_perfect, is_zero = find_extreme_rows(responses.codes, n_categories, directions)
    flags = np.select([is_perfect, is_zero], ["perfect score", "zero score"], "").astype(object)
    has_few_answers = _has_few_answers(responses)
    flags[has_few_answers] = [
        f"answered {count} of {len(responses.items)}" if count else "no responses"
        for count in count_answers(responses)[has_few_answers]
    ]
    return flags


def get_screening_notes(screening: Screening) -> list[str]:
    """Return the screening warnings and the counts of sparse rows, for `Responses.notes`."""
    responses = screening.responses
    notes, answer_counts = list(screening.warnings), count_answers(responses)
    row_masks = {
        "Rows with no responses, which affect no estimate": answer_counts == 0,
        "Rows that answer half the items or fewer": (answer_counts > 0)
        & _has_few_answers(responses),
    }
    notes += [f"{label}: {mask.sum():,}." for label, mask in row_masks.items() if mask.any()]
    if len(responses.items) > 2 * len(responses.ids):
        notes.append("There are far more items than people. Check that each row is a person.")
    return notes


def describe_no_signal(screening: Screening) -> str:
    """Return the message for items without a common signal.

    Selective gaps can hide a trait: a test that stops at the first error has no correlations.
    """
    finding = "measure nothing in common"
    if screening.has_selective_gaps:
        finding = "show nothing in common, perhaps because earlier answers decide who takes them"
    return (
        f"These items {finding}: their correlations are no larger than chance would give. "
        "Scores, curves and stability mean nothing here."
    )


def require_binary(responses: Responses) -> None:
    if responses.n_categories.max() > 2:
        raise DataError(
            f"These models need right-or-wrong responses, and the codes are "
            f"{format_list(responses.labels)}. Score raw choices with --key, split ordered codes "
            "with --dichotomize, or name a code for no answer with --missing."
        )


def require_one_time(responses: Responses) -> None:
    if len(times := dict.fromkeys(responses.times)) > 1:
        raise DataError(
            f"This takes each person once. Choose one of the times {format_list(times)} with "
            "--occasion."
        )
