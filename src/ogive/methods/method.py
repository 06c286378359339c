"""The interface of a method, and the validation of its estimates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.methods.conversion import convert_to_array, convert_to_floats, is_text, list_named_values
from ogive.methods.estimate import Curves, Estimate
from ogive.methods.evidence import Evidence


@dataclass(frozen=True)
class Method:
    """An estimation method.

    Args:
        estimate: A function of the `Evidence`, whose keyword arguments are its options. It returns
            an `Estimate`, a `Curves`, or a list of them.
        needs_fits: Whether `estimate` uses the candidates' fits. They are computed only if some
            method does. For a function that is not wrapped in `Method`, a trial call decides.
    """

    estimate: Callable[..., Any]
    needs_fits: bool = True


def apply_method(name: str, method: Method, evidence: Evidence, **options: Any) -> list[Estimate]:
    """Run `method` and return its validated estimates. `name` labels the unlabeled ones.

    Their arrays hold floats, except that `values` may hold strings.
    """
    result = method.estimate(evidence, **options)
    estimates: list[Estimate] = []
    for value in result if isinstance(result, list | tuple | Iterator) else [result]:
        if not isinstance(value, Estimate | Curves):
            raise TypeError(
                f"{name} must return ogive.Estimate or ogive.Curves, not {type(value)}."
            )
        estimate = Estimate(curves=value) if isinstance(value, Curves) else value
        estimate = _convert_fields(replace(estimate, method=estimate.method or name))
        _validate_estimate(estimate, evidence)
        if any(estimate.series == previous.series for previous in estimates):
            raise ValueError(
                f"Two estimates have the same method, weights and scale: {estimate.series}."
            )
        estimates.append(estimate)
    return estimates


def _convert_fields(estimate: Estimate) -> Estimate:
    prefix = f"{estimate.method}: Estimate."
    if convert_to_array(prefix + "p_values", estimate.p_values).dtype == bool:
        raise TypeError(
            f"{prefix}p_values must be numbers, not booleans: True would count as p = 1. For "
            "a decision with no p value, give 0 to reject and 1 to retain."
        )
    fields: dict[str, Any] = {
        name: convert_to_floats(prefix + name, values)
        for name in ("theta", "p_values")
        if (values := getattr(estimate, name)) is not None
    }
    for name in ("parameters", "standard_errors", "intervals", "values"):
        convert = _convert_value if name == "values" else convert_to_floats
        fields[name] = {
            key: convert(f"{prefix}{name}[{key!r}]", values)
            for key, values in list_named_values(prefix + name, getattr(estimate, name))
        }
    converged = np.ravel(estimate.converged).tolist()
    if converged not in ([True], [False]):
        raise TypeError(f"{prefix}converged must be True or False (got {estimate.converged!r:.80})")
    return replace(estimate, converged=bool(converged[0]), **fields)


def _convert_value(name: str, value: Any) -> Any:
    """Return floats or strings, as a scalar if `value` is one."""
    array = convert_to_array(name, value)
    return (array if is_text(array) else array.astype(float))[()]


def _validate_estimate(estimate: Estimate, evidence: Evidence) -> None:
    if estimate.curves:
        _require_probabilities(estimate.method, "probabilities", estimate.curves.probability)
    if estimate.p_values is not None:
        _require_probabilities(estimate.method, "p_values", estimate.p_values)
    for name, values in estimate.standard_errors.items():
        if (values < 0).any():
            raise ValueError(
                f"{estimate.method} must give standard errors of at least 0 for {name} "
                f"(got {np.nanmin(values):g})."
            )
    for name, values, expected_shape in _iter_expected_shapes(estimate, evidence):
        if np.shape(values) != expected_shape:
            raise ValueError(
                f"{estimate.method} must give {name} with the shape {expected_shape}. Its shape "
                f"was {np.shape(values)}."
            )


def _require_probabilities(method: str, name: str, values: Any) -> None:
    array = np.asarray(values, float)
    finite = array[np.isfinite(array)]  # outcomes count the non-finite values
    if (invalid := finite[np.abs(finite - 0.5) > 0.5 + 1e-6]).size:
        raise ValueError(f"{method} must give {name} in [0, 1] (got {invalid[0]:g}).")


def _iter_expected_shapes(
    estimate: Estimate, evidence: Evidence
) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """Yield the name, values and expected shape of every array whose shape follows from another."""
    point_estimates = {**estimate.parameters}
    if estimate.theta is not None:
        point_estimates["theta"] = estimate.theta
    for name, values in point_estimates.items():
        if name in estimate.standard_errors:
            yield f"the standard errors of {name}", estimate.standard_errors[name], values.shape
        if name in estimate.intervals:
            yield f"the interval of {name}", estimate.intervals[name], (2, *values.shape)
    if estimate.curves:
        shape = len(evidence.quantiles), int((evidence.responses.n_categories - 1).sum())
        for name in ("probability", "lower", "upper"):
            if (values := getattr(estimate.curves, name)) is not None:
                yield name, values, shape
