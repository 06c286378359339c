"""A data set that a generator draws whole, and its validation."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ogive.methods.conversion import convert_to_array, convert_to_floats, list_named_values
from ogive.responses.limits import MAX_CATEGORY_COUNT
from ogive.responses.responses import MISSING, Responses
from ogive.seeds import create_rng
from ogive.simulation.generators import Curve
from ogive.simulation.population import Population
from ogive.simulation.simulate import (
    Truth,
    TruthReference,
    compute_true_curves,
    count_categories,
    validate_codes,
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """One data set with its true values, as returned by a generator that draws its own people.

    Args:
        responses: Codes 0, 1, ... with shape (n_persons, n_items), and -1 or NaN for missing.
        covariates: Arrays of numbers or strings by name, of any shape. Methods see them.
        theta: True abilities of any shape, such as (person,) or (person, trait).
        parameters: Other true values by name, of any shape. Like `theta`, only outcomes see them.
            NaN marks an element that is not to be scored, such as a loading that is fixed at 0.
        n_categories: Number of categories, for all items or with shape (item,). By default it
            follows from `curve`, or else from the highest code in `responses`.
        curve: True curves, as in `TrueItems`. Quantiles refer to a standard normal ability.
    """

    responses: Any
    _: KW_ONLY
    covariates: Mapping[str, Any] = field(default_factory=dict)
    theta: Any = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    n_categories: Any = None
    curve: Curve | None = None


def unpack_dataset(
    dataset: Dataset,
    shape: tuple[int, int],
    quantiles: np.ndarray,
    seed: int,
    population: Population,
    truth_reference: TruthReference,
) -> tuple[Responses, Truth]:
    """Validate `dataset` against `shape` (person, item), and apply `population.missing` to it."""
    require_normal_population(population)
    codes = validate_codes("Dataset.responses", dataset.responses, *shape)
    theta = None if dataset.theta is None else convert_to_floats("Dataset.theta", dataset.theta)
    n_categories, curves = _resolve_category_counts(dataset.n_categories, codes), None
    if dataset.curve:
        sample = None
        if truth_reference == "sample":
            sample = _require_single_trait(theta, shape[0], "truth: sample")
        curves, n_categories = compute_true_curves(
            dataset.curve, n_categories, quantiles, population, sample
        )
    if population.missing:
        abilities = np.zeros(shape[0])
        if population.missing_by == "ability":
            abilities = _require_single_trait(theta, shape[0], "missing_by: ability")
        rng = create_rng(seed, "missing")
        codes[population.draw_missing_mask(abilities, shape[1], rng)] = MISSING
    parameters = _convert_mapping("Dataset.parameters", dataset.parameters)
    covariates = _convert_mapping("Dataset.covariates", dataset.covariates)
    truth = Truth(theta, parameters, curves, n_categories, covariates)
    return Responses.from_codes(codes, n_categories), truth


def require_normal_population(population: Population) -> None:
    """Reject the options that cannot apply to abilities that a generator draws."""
    for name in ("skew", "trait", "focal_share"):
        if (value := getattr(population, name)) == getattr(Population, name):
            continue
        option = f"{name}: {value}"
        raise ValueError(
            f"{option} cannot apply to a generator that returns a Dataset, as it draws its own "
            "abilities. Give the generator an option for their distribution"
        )


def _require_single_trait(theta: np.ndarray | None, n_persons: int, option: str) -> np.ndarray:
    if theta is None or theta.shape not in ((n_persons,), (n_persons, 1)):
        raise ValueError(
            f"{option} needs Dataset.theta with shape (person,) = ({n_persons},) "
            f"(got {None if theta is None else theta.shape})"
        )
    if not np.isfinite(theta).all():
        raise ValueError(f"{option} needs a finite Dataset.theta for every person")
    return theta.ravel()


def _resolve_category_counts(declared: Any, codes: np.ndarray) -> np.ndarray:
    observed = count_categories(codes)
    if declared is None:
        return observed
    counts = convert_to_floats("Dataset.n_categories", declared)
    is_valid = (
        counts.shape in ((), observed.shape)
        and np.isin(counts, range(2, MAX_CATEGORY_COUNT + 1)).all()
        and (counts >= observed).all()
    )
    if not is_valid:
        raise ValueError(
            f"Dataset.n_categories must be one integer or one for each item, from 2 to "
            f"{MAX_CATEGORY_COUNT} and above the item's highest code (got {declared!r:.80}). "
            "Codes start at 0, so subtract 1 from codes that start at 1"
        )
    return np.broadcast_to(counts, observed.shape).astype(int)


def _convert_mapping(name: str, mapping: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {
        key: convert_to_array(f"{name}[{key!r}]", value)
        for key, value in list_named_values(name, mapping)
    }
