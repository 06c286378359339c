"""Item parameters that a model adds to the slope and the intercepts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.special import log_ndtr, ndtr

type Transform = Literal["identity", "exp", "share", "asymmetry"]

TRANSFORMS = ("identity", "exp", "share", "asymmetry")  # stan/priors.stan numbers them from 1


@dataclass(frozen=True)
class Parameter:
    """An extra item parameter and its prior.

    The parameter is a transform of the score `mean + test_sd * z + item_sd * e`, where z is shared
    by all items, e is specific to the item, and both are standard normal.

    Args:
        name: The name of the parameter in tables.
        transform: `identity`; `exp`, for a positive parameter; `share`, which is
            `top * Phi(score) ** power`; or FLEX's `asymmetry`, from -1 to 1.
        mean: The prior mean of the score.
        test_sd: The SD of the test's mean score around `mean`.
        item_sd: The SD of the items' scores around the test's mean score.
        pooled: Whether the hierarchical priors estimate the SD between items. `item_sd` is then the
            mean of an exponential prior on that SD.
        top: The upper limit of the `share` transform.
        power: The exponent of the `share` transform. Above 1, it favours small values.
        binary_only: Whether the parameter is 0 for items of more than two categories.
    """

    name: str
    transform: Transform = "identity"
    mean: float = 0.0
    test_sd: float = 1.0
    item_sd: float = 1.0
    pooled: bool = False
    top: float = 1.0
    power: float = 1.0
    binary_only: bool = False

    def __post_init__(self) -> None:
        if self.transform not in TRANSFORMS:
            raise ValueError(
                f"transform must be one of {', '.join(TRANSFORMS)}, not {self.transform!r}"
            )
        for name in ("mean", "test_sd", "item_sd", "top", "power"):
            if not np.isfinite(value := getattr(self, name)):
                raise ValueError(f"{name} must be finite, not {value}")
        for name in ("item_sd", "top", "power"):
            if (value := getattr(self, name)) <= 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        if self.test_sd < 0:
            raise ValueError(f"test_sd must be at least 0, not {self.test_sd}")

    @property
    def bounds(self) -> tuple[float, float]:
        """The lower and upper limit of the parameter's value."""
        limits = {"exp": (0.0, np.inf), "share": (0.0, self.top), "asymmetry": (-1.0, 1.0)}
        return limits.get(self.transform, (-np.inf, np.inf))

    def applies_to(self, n_categories: np.ndarray) -> np.ndarray:
        """Return an (item,) mask that is True for the items that have this parameter."""
        return (n_categories == 2) | (not self.binary_only)

    def transform_latent(self, latent: np.ndarray) -> np.ndarray:
        """Return the parameter as (..., item), from the `latent` of `compute_score`."""
        return self.transform_score(self.compute_score(latent))

    def compute_score(self, latent: np.ndarray) -> np.ndarray:
        """Return the scores as (..., item).

        The last axis of `latent` holds standard normals: z, the normal score of the SD between
        items, and then e for every item.
        """
        sd_scale = compute_exponential_quantile(latent[..., 1:2]) if self.pooled else 1
        item_sd = self.item_sd * sd_scale
        return self.mean + self.test_sd * latent[..., :1] + item_sd * latent[..., 2:]

    def transform_score(self, score: np.ndarray) -> np.ndarray:
        """Apply `transform` to `score`, elementwise."""
        if self.transform == "exp":
            return np.exp(score)
        if self.transform == "share":
            return self.top * ndtr(score) ** self.power
        if self.transform == "asymmetry":
            k = 30 * np.tanh(np.sinh(np.clip(score, -20, 20)) / 15)  # 2 sinh(score), bounded
            return np.sinh(k) / (np.cosh(k) + np.exp(2) / 2)
        return score


def compute_exponential_quantile(score: np.ndarray) -> np.ndarray:
    """Map a standard normal `score` to a standard exponential variate."""
    return -log_ndtr(-score)
