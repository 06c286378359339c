"""The declaration of an item response model."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import cloudpickle

from ogive.models.families import GRADED, PARTIAL_CREDIT, Family
from ogive.models.links import LOGIT, Link
from ogive.models.parameters import Parameter

RESERVED_NAMES = ("a", "b", "d", "theta")


@dataclass(frozen=True)
class Model:
    """An item response model: P(y >= c) = link(a theta + d_c), in the graded family.

    Args:
        name: The name of the model in tables.
        link: The link function, which sets the shape of the curves.
        free_slopes: True for one slope per item; False for one slope that all items share.
        family: The rule that combines thresholds, for items of more than two categories: `GRADED`
            or `PARTIAL_CREDIT`, from `ogive.models.families`.
        extra: Further item parameters, which the link takes after eta.
        slope_df: If 3 or more, the hierarchical prior of log |a| is Student's t with these degrees
            of freedom, so that one weak item is not shrunk towards the others. The prior of b then
            applies to -d / sqrt(a^2 + 1/4), which stays finite as a tends to 0.
        unit_slopes: If True, results are rescaled so that the shared slope is 1, and the variance
            of theta is reported in its place, as in the Rasch model.
    """

    name: str
    link: Link
    free_slopes: bool = True
    _: KW_ONLY
    family: Family = GRADED
    extra: tuple[Parameter, ...] = ()
    slope_df: int = 0
    unit_slopes: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "extra", tuple(self.extra))
        if self.family not in (GRADED, PARTIAL_CREDIT):
            raise ValueError(f"family must be GRADED or PARTIAL_CREDIT, not {self.family!r}")
        names = [parameter.name for parameter in self.extra]
        if self.family != GRADED and (self.link != LOGIT or self.extra):
            raise ValueError(
                "family=PARTIAL_CREDIT requires the logistic link and no extra parameters, "
                f"not link={self.link.name!r} and extra={names}"
            )
        if self.unit_slopes and self.free_slopes:
            raise ValueError("unit_slopes=True requires free_slopes=False")
        if self.slope_df and self.slope_df < 3:
            raise ValueError(f"slope_df must be 0 or at least 3, not {self.slope_df}")
        if len(set(names).difference(RESERVED_NAMES)) < len(names):
            raise ValueError(
                f"extra parameters need distinct names other than {', '.join(RESERVED_NAMES)}, "
                f"not {names}"
            )

    @cached_property
    def link_moments(self) -> tuple[float, float]:
        """The mean and variance of the link as a CDF, with each extra at its prior median."""
        eta = np.linspace(-15, 15, 301)
        medians = [
            parameter.transform_score(np.full(1, parameter.mean)) for parameter in self.extra
        ]
        masses = np.diff(self.link.compute_probability(eta, *medians))
        midpoints = (eta[1:] + eta[:-1]) / 2
        mean = np.average(midpoints, weights=masses)
        return float(mean), float(np.average((midpoints - mean) ** 2, weights=masses))

    def __reduce__(self) -> tuple[Any, ...]:
        """Serialize with cloudpickle, since links are often lambdas, which pickle rejects."""
        return _deserialize_model, (cloudpickle.dumps(vars(self)),)


def _deserialize_model(content: bytes) -> Model:
    model = object.__new__(Model)
    vars(model).update(cloudpickle.loads(content))
    return model
