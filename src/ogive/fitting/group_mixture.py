"""The distribution of ability in a sample that consists of several groups."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ogive.arrays import compute_normal_quantiles

UNKNOWN_GROUP = -1  # the group index of a person who has the distribution of the whole sample
RANGE_SDS = 4


@dataclass(frozen=True, eq=False)
class GroupMixture:
    """A normal distribution for each group. Arrays are (group,) unless stated."""

    means: np.ndarray
    sds: np.ndarray
    shares: np.ndarray  # of the sample; they sum to 1
    covariances: np.ndarray | None = None  # (group, 2, 2): of the estimated mean and SD

    @property
    def moments(self) -> np.ndarray:
        """E[theta] and E[theta^2], as (2, group + 1). The last column is the whole sample's."""
        moments = np.array([self.means, self.means**2 + self.sds**2])
        return np.column_stack([moments, moments @ self.shares])

    @property
    def mean_and_sd(self) -> tuple[float, float]:
        """The mean and SD of the whole sample."""
        mean, mean_square = self.moments[:, UNKNOWN_GROUP]
        return float(mean), float(np.sqrt(mean_square - mean**2))

    def standardize(self) -> GroupMixture:
        """Return the same groups on the scale on which the whole sample has mean 0 and SD 1."""
        mean, sd = self.mean_and_sd
        return replace(self, means=(self.means - mean) / sd, sds=self.sds / sd, covariances=None)

    def add_estimation_error(self, moments: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
        """Add the uncertainty of the groups' means and SDs to `moments`, which is (2, person).

        `moments` are conditional on the estimates, and so locate a person within the group:
        theta = mean + sd z. An error in the mean or the SD moves theta by that error times (1, z).
        """
        if self.covariances is None:
            return moments
        z = (moments[0] - self.means[group_indices]) / self.sds[group_indices]
        gradients = np.column_stack([np.ones(len(z)), z])
        variances = np.einsum("pj,pjk,pk->p", gradients, self.covariances[group_indices], gradients)
        return np.array([moments[0], moments[1] + variances * (group_indices != UNKNOWN_GROUP)])

    def compute_range(self, sd_count: float = RANGE_SDS) -> tuple[float, float]:
        """Return the smallest interval that holds every group's mean ± `sd_count` SDs."""
        margins = sd_count * self.sds
        return float((self.means - margins).min()), float((self.means + margins).max())

    def compute_log_densities(self, theta: np.ndarray) -> np.ndarray:
        """Return each group's log density at `theta`, up to a constant, as (point, group)."""
        return -(((theta[:, None] - self.means) / self.sds) ** 2) / 2 - np.log(self.sds)

    def compute_cdf(self, theta: np.ndarray) -> np.ndarray:
        """Return the share of the whole sample below each `theta`."""
        groups = map(NormalDist, self.means, self.sds, strict=True)
        return self.shares @ [[group.cdf(point) for point in theta] for group in groups]


def compute_ability_quantiles(mixture: GroupMixture | None, levels: np.ndarray) -> np.ndarray:
    """Return the quantiles of the whole sample, which is standard normal if `mixture` is None."""
    if mixture is None:
        return compute_normal_quantiles(levels)
    theta = np.linspace(*mixture.compute_range(), 1000)
    return np.interp(levels, mixture.compute_cdf(theta), theta)
