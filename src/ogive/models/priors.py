"""The prior settings of a fit. stan/items.stan defines the densities."""

from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

type FixedPriors = Literal["weak", "paper"]


@dataclass(frozen=True)
class Priors:
    """The hierarchical priors: b ~ N(mu_b, s_b) and log |a| ~ N(mu_a, s_a).

    An ordered item's b is the mean of its thresholds.

    Args:
        mu_b: The mean and SD of the normal prior of mu_b.
        s_b: The mean and SD of the normal prior of log s_b.
        mu_a: The mean and SD of the normal prior of mu_a.
        s_a: The rate of the exponential prior of s_a.
    """

    mu_b: tuple[float, float] = (0.0, 1.0)
    s_b: tuple[float, float] = (0.25, 0.5)
    mu_a: tuple[float, float] = (0.0, 0.5)
    s_a: float = 3.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not np.isfinite(value).all():
                raise ValueError(f"{name} must be finite, not {value}")
        scales = {
            "the SD of mu_b": self.mu_b[1],
            "the SD of s_b": self.s_b[1],
            "the SD of mu_a": self.mu_a[1],
            "the rate of s_a": self.s_a,
        }
        for name, value in scales.items():
            if value <= 0:
                raise ValueError(f"{name} must be above 0, not {value}")


def get_stan_prior_code(priors: Priors | FixedPriors | None) -> int:
    """Return the value of the Stan programs' `priors` variable."""
    return 3 if isinstance(priors, Priors) else {None: 0, "weak": 1, "paper": 2}[priors]
