"""The options that every generator takes: abilities, groups and missing responses."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.stats import norm, pearson3, t

from ogive.models.links import LOGIT

BIMODAL_MODE = 0.85  # the bimodal trait is an equal mixture of normals with means ±BIMODAL_MODE
T_DEGREES_OF_FREEDOM = 5  # for the heavy-tailed trait


@dataclass(frozen=True)
class Population:
    """The ability distribution, the groups, and the missingness mechanism.

    Abilities have mean 0 and SD 1, except that the focal group's mean is `-impact`.
    """

    skew: float = 0.0  # the skewness of a gamma-distributed trait
    trait: Literal["normal", "bimodal", "heavy"] = "normal"
    missing: float = 0.0  # the proportion of missing responses
    missing_by: Literal["random", "ability", "booklet"] = "random"
    focal_share: float = 0.0  # the proportion of people in the focal group
    impact: float = 0.0  # the reference group's mean ability minus the focal group's
    dif_items: int = 0  # the number of items, at the end of the test, with DIF
    dif_size: float = 0.0  # the increase of those items' b in the focal group

    def __post_init__(self) -> None:
        if not 0 <= self.missing < 1:
            raise ValueError(f"missing must be at least 0, and below 1 (got {self.missing})")
        if self.skew and self.trait != "normal":
            raise ValueError(f"skew: {self.skew} needs `trait: normal` (got {self.trait})")
        if not 0 <= self.focal_share < 1:
            raise ValueError(
                f"focal_share must be at least 0, and below 1 (got {self.focal_share})"
            )
        if self.dif_items < 0:
            raise ValueError(f"dif_items must be at least 0 (got {self.dif_items})")
        if not self.focal_share and (self.impact or (self.dif_items and self.dif_size)):
            raise ValueError("impact and DIF need a focal group: set focal_share above 0")

    def assign_groups(self, n_persons: int, rng: np.random.Generator) -> np.ndarray:
        """Return 1 for a random `focal_share` of the people, and 0 for the rest."""
        return (rng.permutation(n_persons) < round(self.focal_share * n_persons)).astype(int)

    def build_dif_mask(self, n_items: int) -> np.ndarray:
        """Return a mask with shape (item,) that is True for the items with DIF."""
        if self.dif_items > n_items:
            raise ValueError(
                f"dif_items must be at most n_items = {n_items} (got {self.dif_items})"
            )
        return (np.arange(n_items) >= n_items - self.dif_items) & (self.dif_size != 0)

    def compute_abilities(self, z: np.ndarray) -> np.ndarray:
        """Transform standard normal scores `z` to the abilities at the same quantiles."""
        if self.trait == "normal" and not self.skew:
            return z
        if self.trait == "heavy":
            return t.ppf(norm.cdf(z), T_DEGREES_OF_FREEDOM) * np.sqrt(
                (T_DEGREES_OF_FREEDOM - 2) / T_DEGREES_OF_FREEDOM
            )
        if self.trait == "bimodal":
            theta = np.linspace(-4, 4, 1601)
            cdf = norm.cdf(
                theta, [[-BIMODAL_MODE], [BIMODAL_MODE]], np.sqrt(1 - BIMODAL_MODE**2)
            ).mean(axis=0)
            return np.interp(z, norm.ppf(cdf), theta)
        return pearson3.ppf(norm.cdf(z), self.skew)

    def draw_missing_mask(
        self, theta: np.ndarray, n_items: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a mask with shape (person, item) that is True for missing responses."""
        if self.missing_by == "booklet":
            # Each booklet omits consecutive items, and the next booklet starts one item later.
            booklet_indices = rng.permutation(len(theta)) % n_items
            omitted_count = min(round(self.missing * n_items), n_items - 1)
            return (np.arange(n_items) - booklet_indices[:, None]) % n_items < omitted_count
        probability = (
            self._compute_missing_probability(theta)[:, None]
            if self.missing_by == "ability"
            else self.missing
        )
        return rng.random((len(theta), n_items)) < probability

    def _compute_missing_probability(self, theta: np.ndarray) -> np.ndarray:
        """Return logistic(intercept - theta), with the intercept at which its mean is `missing`."""
        intercept = brentq(
            lambda x: LOGIT.compute_probability(x - theta).mean() - self.missing, -60, 60
        )
        return LOGIT.compute_probability(intercept - theta)
