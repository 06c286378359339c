"""The ability distributions of several groups, and the data that identify them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive.errors import EstimationError, format_list
from ogive.fitting.draws import Values
from ogive.fitting.group_mixture import GroupMixture
from ogive.fitting.optimization.mode import Mode
from ogive.fitting.patterns import Patterns
from ogive.responses.responses import Responses

MIN_GROUP_SIZE = 10  # people with a response
MAX_SD_RATIO = 20  # between two groups; beyond it, the smaller SD is tending to 0


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """Each group's normal distribution, on the scale on which the first is standard normal."""

    mode: Mode  # at which all groups share every item
    covariance: np.ndarray  # of the elements of `mode.values`, which end with the means and SDs

    @property
    def means(self) -> np.ndarray:
        return self.mode.values["mean"][0]

    @property
    def sds(self) -> np.ndarray:
        return self.mode.values["sd"][0]

    @property
    def item_values(self) -> Values:
        return dict(list(self.mode.values.items())[:-2])

    @property
    def item_covariance(self) -> np.ndarray:
        item_rows = slice(-2 * len(self.means))
        return self.covariance[item_rows, item_rows]

    def build_mixture(self, has_error: bool = False) -> GroupMixture:
        """Return the groups' distributions; if `has_error`, with the estimates' covariances."""
        sizes = np.array(
            [
                patterns.counts @ (patterns.codes >= 0).any(axis=1)
                for patterns in self.mode.objective.group_patterns
            ]
        )
        rows = np.arange(-2 * len(sizes), 0).reshape(2, -1).T  # (group, 2): of its mean and SD
        covariances = self.covariance[rows[:, :, None], rows[:, None]] if has_error else None
        return GroupMixture(self.means, self.sds, sizes / sizes.sum(), covariances)

    def build_table(self, responses: Responses, standardized: bool = False) -> pd.DataFrame:
        """Return a row for each group. The Rasch model has unit slopes, unless `standardized`."""
        values = np.append(self.means, self.sds)
        jacobian = np.eye(len(self.covariance))[-len(values) :]
        if self.mode.objective.parameterization.item_layout.model.unit_slopes and not standardized:
            slope = self.mode.values["a"][0, 0]
            jacobian *= abs(slope)
            jacobian[:, 0] = np.sign(slope) * values
            values = abs(slope) * values
        standard_errors = np.sqrt(np.diag(jacobian @ self.covariance @ jacobian.T))
        (mean, sd), (mean_se, sd_se) = np.split(values, 2), np.split(standard_errors, 2)
        columns = {"mean": mean, "mean_se": mean_se, "sd": sd, "sd_se": sd_se}
        sizes = count_respondents(responses)
        return pd.DataFrame({"group": responses.group_labels, "n_persons": sizes, **columns})


def split_patterns(responses: Responses) -> list[Patterns]:
    """Return each group's responses to all the items."""
    return [
        Patterns.from_codes(
            responses.codes[responses.group_indices == group], responses.n_categories
        )
        for group in range(responses.group_count)
    ]


def count_respondents(responses: Responses) -> np.ndarray:
    """Return the number of people with a response, as (group,)."""
    group_indices = responses.group_indices[responses.observed.any(axis=1)]
    return np.bincount(group_indices, minlength=responses.group_count)


def get_presented_mask(responses: Responses) -> np.ndarray:
    """Return a (group, item) mask: the group answered the item, and the item is not constant."""
    codes, observed = responses.codes, responses.observed
    is_varying = codes.max(axis=0) > codes.min(axis=0, where=observed, initial=codes.max())
    groups = range(responses.group_count)
    return is_varying & [observed[responses.group_indices == group].any(axis=0) for group in groups]


def find_linked_groups(presented_mask: np.ndarray) -> np.ndarray:
    """Return a mask of the groups that a chain of common items connects to the first group."""
    is_linked = np.arange(len(presented_mask)) == 0
    for _ in presented_mask[1:]:
        is_linked |= presented_mask[:, presented_mask[is_linked].any(axis=0)].any(axis=1)
    return is_linked


def check_groups(responses: Responses) -> None:
    """Raise an `EstimationError` if a group is too small, or is not linked to the first."""
    labels, sizes = np.array(responses.group_labels), count_respondents(responses)
    if (is_small := sizes < MIN_GROUP_SIZE).any():
        descriptions = map("'{}' has {}".format, labels[is_small], sizes[is_small], strict=True)
        raise EstimationError(
            f"Each group needs at least {MIN_GROUP_SIZE} people with a response, but group "
            f"{format_list(descriptions)}. Merge or remove the small groups."
        )
    if not (is_linked := find_linked_groups(get_presented_mask(responses))).all():
        raise EstimationError(
            f"The groups are not linked: group {format_list(labels[~is_linked])} has no item in "
            f"common with group {format_list(labels[is_linked])}, so a difference in ability "
            "cannot be separated from a difference in item difficulty. Fit them separately."
        )


def check_group_sds(mode: Mode, responses: Responses) -> None:
    """Raise an `EstimationError` if an SD degenerates, which no prior prevents."""
    sds, labels = mode.values["sd"][0], responses.group_labels
    if sds.max() > MAX_SD_RATIO * sds.min():
        raise EstimationError(
            f"The SD of group '{labels[sds.argmin()]}' is under 1/{MAX_SD_RATIO} of that of group "
            f"'{labels[sds.argmax()]}', so the responses do not identify both distributions. "
            "Merge or remove a group that is small, or whose scores hardly vary.",
            mode.log_lik,
        )
