"""The records that a method returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Curves:
    """An estimate of every item's response curve.

    Args:
        probability: P(y = 1), with shape (quantile, item). For ordered items it is
            P(y >= category), with a column for each category above the lowest, item by item.
        lower: Lower bound of the 95% interval of `probability`, if the method computes one.
        upper: Upper bound of that interval.
        scale: Ability scale of the quantiles: `theoretical` or `empirical`.
        weights: Label that distinguishes several curves of one method.
        method: Method name in the tables. Defaults to the name in the config.
    """

    probability: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    scale: str = "theoretical"
    weights: str = ""
    method: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """The result of a method on one data set. Every field is optional.

    Args:
        curves: A `Curves`, or only its `probability` array.
        theta: Estimated abilities, in the shape of the true ones: (person,) or (person, trait).
        parameters: Estimated parameters by name, each in the shape of the true one. The built-in
            generators have `a`, `b`, and `d` or for ordered items `d1`, `d2`, ...
        standard_errors: Standard errors, keyed by `theta` or a parameter's name.
        intervals: 95% intervals as (lower, upper), keyed likewise. The default is the estimate
            ± 1.96 standard errors.
        p_values: One p value or an array of them, such as (item,), with NaN where there is no test.
        converged: Whether the estimator converged. If not, the estimate is still scored, and is
            counted in `nonconverged`. Raise `EstimationError` for one that must not be scored.
        values: Any other numbers, strings or arrays by name, for custom outcomes.
        weights: Label that distinguishes several estimates of one method. Defaults to that of
            `curves`.
        method: Method name in the tables. Defaults to that of `curves`, or else to the name in the
            config.
    """

    curves: Any = None
    theta: Any = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    standard_errors: Mapping[str, Any] = field(default_factory=dict)
    intervals: Mapping[str, Any] = field(default_factory=dict)
    p_values: Any = None
    converged: bool = True
    values: Mapping[str, Any] = field(default_factory=dict)
    weights: str = ""
    method: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.curves, Curves | None):
            object.__setattr__(self, "curves", Curves(self.curves))
        if self.curves:
            object.__setattr__(self, "weights", self.weights or self.curves.weights)
            object.__setattr__(self, "method", self.method or self.curves.method)

    @property
    def is_empty(self) -> bool:
        has_arrays = self.theta is not None or self.p_values is not None
        return not (has_arrays or self.curves or self.parameters or self.values)

    @property
    def series(self) -> tuple[str, str, str]:
        """The method, weights and scale, which identify the estimate in the tables."""
        return self.method, self.weights, self.curves.scale if self.curves else Curves.scale
