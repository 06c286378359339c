"""Outcomes, which score one estimate against the truth and return named values."""

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from ogive.methods.conversion import convert_to_array, convert_to_floats, is_text
from ogive.methods.estimate import Curves, Estimate
from ogive.metric_stability.distance import DELTA_CUTOFF
from ogive.simulation.monte_carlo import average_without_nan
from ogive.simulation.recovery import score_curves, score_parameters, score_theta
from ogive.simulation.scores import (
    LabeledArray,
    MissingFieldError,
    NonFinite,
    fail_if_infinite,
    find_non_finite,
)
from ogive.simulation.simulate import Truth

# A function of an estimate and the truth. Its keyword arguments are its options.
type Outcome = Callable[..., Mapping[str, Any]]
# The values that an outcome read, by attribute and mapping key. The key is "" for a non-mapping.
type AccessLog = dict[tuple[str, str], Any]

DEFAULT_ALPHA = 0.05


class _MappingProxy(UserDict[str, Any]):
    """Wrap a mapping. Log the keys read, and raise `MissingFieldError` for a missing key."""

    attribute: str = ""
    access_log: AccessLog | None = None

    def __getitem__(self, key: str) -> Any:
        if key not in self.data:
            raise MissingFieldError(key)
        if self.access_log is not None:
            self.access_log[self.attribute, key] = self.data[key]
        return self.data[key]


class _RequiredFieldProxy:
    """Wrap an estimate or truth. Log the fields read, and raise `MissingFieldError` for None."""

    def __init__(self, target: Estimate | Truth, access_log: AccessLog) -> None:
        self.__wrapped__, self._access_log = target, access_log

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if value is None:
            raise MissingFieldError(name)
        if isinstance(value, Mapping):
            proxy = _MappingProxy(value)
            proxy.attribute, proxy.access_log = name, self._access_log
            return proxy
        if name in ("theta", "curves", "p_values"):
            self._access_log[name, ""] = value.probability if isinstance(value, Curves) else value
        return value


def apply_outcome(
    outcome: Outcome,
    estimate: Estimate,
    truth: Truth,
    options: Mapping[str, Any] | None = None,
    fixed_items: bool = True,
) -> dict[str, LabeledArray]:
    """Return the scores by name. Raise `MissingFieldError` if `outcome` reads an absent field.

    A score fails if it is infinite. A plain value also fails if `outcome` read a non-finite
    estimate, whereas an outcome that returns `LabeledArray` checks the inputs of each score itself.
    Without `fixed_items`, the errors of curves and parameters are averaged over items.
    """
    access_log: AccessLog = {}
    result = outcome(
        cast(Estimate, _RequiredFieldProxy(estimate, access_log)),
        cast(Truth, _RequiredFieldProxy(truth, {})),
        **(options or {}),
    )
    if not isinstance(result, Mapping | None):
        raise TypeError(f"an outcome must return a dict of values, not {type(result).__name__}")
    values = dict(result or {})
    non_finite_input = _find_non_finite_input(access_log, truth)
    scores = {}
    for name, value in values.items():
        if not isinstance(value, LabeledArray):
            value = _label_value(name, value, len(truth.n_categories), non_finite_input)
        elif not fixed_items:
            value = value.average_over_items()
        scores[str(name)] = fail_if_infinite(str(name), value)
    return scores


def _label_value(name: str, value: Any, item_count: int, cause: NonFinite | None) -> LabeledArray:
    array = np.squeeze(convert_to_array(f"the outcome {name}", value))
    if array.shape not in ((), (item_count,)):
        raise ValueError(
            f"the outcome {name} must be one value, or one for each of the {item_count} items. "
            f"Its shape was {np.shape(value)}."
        )
    return LabeledArray(
        ("item",) if array.ndim else (), array if is_text(array) else array.astype(float), cause
    )


def _find_non_finite_input(access_log: AccessLog, truth: Truth) -> NonFinite | None:
    """Find a non-finite estimate of a finite true value, or else inputs that are all NaN."""
    true_values = {("theta", ""): truth.theta, ("curves", ""): truth.curves}
    true_values |= {("parameters", name): values for name, values in truth.parameters.items()}
    for field, values in access_log.items():
        true_value = true_values.get(field)
        if true_value is None or is_text(true_value) or np.shape(true_value) != np.shape(values):
            continue
        if cause := find_non_finite(field[1] or field[0], ~np.isfinite(values), true_value):
            return cause
    size = sum(np.size(values) for values in access_log.values())
    if size and all(
        not is_text(values) and np.isnan(values).all() for values in access_log.values()
    ):
        return NonFinite(", ".join(key or attribute for attribute, key in access_log), size, size)
    return None


def score_rejection(
    estimate: Estimate,
    truth: Truth,
    alpha: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_ALPHA,
    non_null: str = "",
) -> dict[str, np.ndarray]:
    """Score whether each p value is at most `alpha`. A NaN p value is not a test.

    `non_null` names a true parameter that is nonzero where the null hypothesis is false.
    """
    p_values = np.squeeze(estimate.p_values)
    rejected = np.where(np.isnan(p_values), np.nan, p_values <= alpha)
    rejected[np.isinf(p_values)] = np.inf
    rates = {"rejection_rate": rejected}
    if non_null:
        effects = _align_effects(non_null, truth.parameters[non_null], p_values.shape)
        rates = {
            "type_i_error": np.where(effects == 0, rejected, np.nan),
            "power": np.where(np.abs(effects) > 0, rejected, np.nan),
        }
    if p_values.shape == truth.n_categories.shape:
        return rates
    return {name: average_without_nan(np.ravel(values)) for name, values in rates.items()}


def _align_effects(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the true effect of each test. A single test is non-null if any element is."""
    effects = np.squeeze(convert_to_floats(f"non_null: the true parameter {name}", values))
    if effects.ndim and not shape:
        return np.asarray(average_without_nan(np.abs(effects).ravel()))
    if effects.shape not in ((), shape):
        raise ValueError(
            f"non_null: the true parameter {name} has the shape {effects.shape}, but p_values has "
            f"the shape {shape}."
        )
    return effects


def score_stability(estimate: Estimate, _truth: Truth) -> dict[str, LabeledArray]:
    return score_median_deltas(estimate.values["median_delta"], estimate.values["passed"])


def score_median_deltas(delta: np.ndarray, has_passed: bool) -> dict[str, LabeledArray]:
    """Score `delta` (theta,). With no estimate it is NaN, and does not meet the cutoff."""
    return {
        "stability_delta": LabeledArray(("theta",), delta),
        "stability_met": LabeledArray(("theta",), (delta <= DELTA_CUTOFF).astype(float)),
        "stability_passed": LabeledArray((), np.array(has_passed, float)),
    }


OUTCOMES: dict[str, Outcome] = {
    "curves": score_curves,
    "theta": score_theta,
    "parameters": score_parameters,
    "rejection": score_rejection,
    "stability": score_stability,
}
