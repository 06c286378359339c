"""Simulate abilities, and responses to true items."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ogive.arrays import compute_normal_quantiles
from ogive.methods.conversion import convert_to_array, convert_to_floats, list_named_values
from ogive.responses.limits import MAX_CATEGORY_COUNT
from ogive.responses.responses import MISSING, Responses
from ogive.scoring.abilities import get_order_statistic_indices
from ogive.seeds import create_rng
from ogive.simulation.generators import Curve, TrueItems
from ogive.simulation.population import Population

type TruthReference = Literal["population", "sample"]

DEFAULT_POPULATION = Population()


@dataclass(frozen=True, eq=False)
class Truth:
    """The true values against which an outcome scores an estimate.

    Attributes:
        theta: True abilities, with shape (person,) unless a `Dataset` gives another.
        parameters: The generator's other true values, by name.
        curves: True probabilities at the study's quantiles, in the shape of `Curves.probability`.
        n_categories: Number of categories, with shape (item,).
        covariates: The arrays that methods see as `Evidence.covariates`.
    """

    theta: Any
    parameters: Mapping[str, np.ndarray]
    curves: Any
    n_categories: np.ndarray
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)


def simulate_responses(
    items: TrueItems,
    shape: tuple[int, int],
    quantiles: np.ndarray,
    seed: int,
    population: Population = DEFAULT_POPULATION,
    truth_reference: TruthReference = "population",
) -> tuple[Responses, Truth]:
    """Draw responses to `items` with `shape` (person, item), and return them with the truth.

    The true curves are at `quantiles` of the population or the sample, by `truth_reference`. With
    groups, they are the reference group's curves, and the population is the reference group's.
    """
    if not isinstance(items, TrueItems):
        raise TypeError(f"a generator must return ogive.TrueItems, not {type(items).__name__}")
    n_persons, n_items = shape
    rng = create_rng(seed, "people")
    theta = population.compute_abilities(rng.standard_normal(n_persons))
    groups = population.assign_groups(n_persons, create_rng(seed, "groups"))
    has_dif = population.build_dif_mask(n_items)
    theta = theta - population.impact * groups
    shifted_rng = deepcopy(rng)  # so that both draws have the same nuisance traits
    codes = _draw_codes(items, theta[:, None], n_items, rng)
    if has_dif.any():  # raising b is the same as lowering theta
        shifted_theta = theta[:, None] - population.dif_size
        shifted_codes = _draw_codes(items, shifted_theta, n_items, shifted_rng)
        codes = np.where(np.outer(groups, has_dif), shifted_codes, codes)
    if population.missing:
        codes[population.draw_missing_mask(theta, n_items, create_rng(seed, "missing"))] = MISSING

    n_categories, curves = count_categories(codes), None
    if items.curve:
        sample = theta if truth_reference == "sample" else None
        curves, n_categories = compute_true_curves(
            items.curve, n_categories, quantiles, population, sample
        )
    parameters = {
        name: _convert_parameter(name, values)
        for name, values in list_named_values("TrueItems.parameters", items.parameters)
    }
    covariates = {}
    if population.focal_share:
        parameters["has_dif"], covariates["group"] = has_dif, groups
    truth = Truth(theta, parameters, curves, n_categories, covariates)
    return Responses.from_codes(codes, n_categories), truth


def count_categories(codes: np.ndarray) -> np.ndarray:
    """Return the highest code plus 1 of each item, and at least 2."""
    return codes.max(axis=0, initial=1).astype(int) + 1


def compute_true_curves(
    curve: Curve,
    min_category_counts: np.ndarray,
    quantiles: np.ndarray,
    population: Population,
    sample: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `curve` with shape (quantile, threshold), and each item's number of categories.

    The `quantiles` are those of the abilities `sample`, or of `population` if that is None.
    """
    if sample is None:
        points = population.compute_abilities(compute_normal_quantiles(quantiles))
    else:
        points = np.sort(sample)[get_order_statistic_indices(len(sample), quantiles)]
    curves = _validate_probabilities(curve(points[:, None]), len(points), len(min_category_counts))
    threshold_mask = ~np.isnan(curves[0])
    category_counts = threshold_mask.sum(axis=1) + 1
    if (min_category_counts > category_counts).any():
        raise ValueError(
            "the responses have categories for which curve gives no probability. Codes start at 0, "
            "so subtract 1 from codes that start at 1"
        )
    return curves[:, threshold_mask], category_counts


def _convert_parameter(name: str, values: Any) -> np.ndarray:
    """Convert numbers to floats. Booleans stay a mask, and strings stay strings."""
    array = convert_to_array(f"TrueItems.parameters[{name!r}]", values)
    return array if array.dtype.kind in "bU" else array.astype(float)


def _draw_codes(
    items: TrueItems, theta: np.ndarray, n_items: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw codes (person, item). Plug-ins get a copy of `theta`, in case they modify it."""
    if items.sample:
        return validate_codes("sample", items.sample(theta.copy(), rng), len(theta), n_items)
    if not items.curve:
        raise ValueError("TrueItems needs curve or sample, but both are None")
    values = items.respond(theta.copy(), rng) if items.respond else items.curve(theta.copy())
    probabilities = _validate_probabilities(values, len(theta), n_items)
    uniform_draws = rng.random((len(theta), n_items))
    return (uniform_draws[..., None] < probabilities).sum(axis=2, dtype=np.int8)


def validate_codes(name: str, values: Any, n_persons: int, n_items: int) -> np.ndarray:
    """Return a plug-in's `values` as int8 codes, with NaN as missing. Errors call them `name`."""
    codes = np.nan_to_num(convert_to_floats(name, values), nan=MISSING)
    if codes.shape != (n_persons, n_items):
        raise ValueError(
            f"{name} must give codes with shape (person, item) = {n_persons, n_items}, "
            f"not {codes.shape}"
        )
    if (invalid := codes[~np.isin(codes, range(MISSING, MAX_CATEGORY_COUNT))]).size:
        raise ValueError(
            f"{name} must give codes from 0 to {MAX_CATEGORY_COUNT - 1}, or -1 for missing "
            f"(got {invalid[0]:g})"
        )
    return codes.astype(np.int8)


def _validate_probabilities(values: Any, point_count: int, n_items: int) -> np.ndarray:
    """Return the result of a curve with shape (point, item, category)."""
    probabilities = np.atleast_3d(np.asarray(values, float))
    if np.ndim(values) not in (2, 3) or probabilities.shape[:2] != (point_count, n_items):
        raise ValueError(
            f"the curve must be (ability, item) = {point_count, n_items}, not {np.shape(values)}"
        )
    is_invalid = np.abs(probabilities - 0.5) > 0.5
    is_invalid[..., 0] |= np.isnan(probabilities[..., 0])  # only higher categories may be absent
    if is_invalid.any():
        raise ValueError(
            f"the curve must give probabilities in [0, 1] (got {probabilities[is_invalid][0]:g})"
        )
    if (np.diff(probabilities, axis=2) > 1e-6).any():
        raise ValueError("the curve must give P(y >= category), which decreases with the category")
    return probabilities
