"""The imputation, optimization and quantile strategies, as rows of the stability table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import GroupMixture, compute_ability_quantiles
from ogive.fitting.patterns import Patterns
from ogive.metric_stability.distance import (
    ABILITY_QUANTILES,
    build_theta_grid,
    compute_deltas,
    find_nearest_abilities,
)
from ogive.models.items import Items, get_entry_indices
from ogive.results.concatenation import concat_with_key
from ogive.scoring.abilities import sample_abilities
from ogive.scoring.information import compute_expected_se, compute_exposure

DRAW_COUNT = 1000


@dataclass(frozen=True, eq=False)
class ModelDraws:
    """One model's point estimate and draws. A model average has one for each model."""

    estimate: Items
    draws: Items
    abilities: np.ndarray | None = None  # (draw, quantile), for the quantile strategy
    weight: float = 1.0
    redraw_count: int = 0  # imputations that were rejected for disordered thresholds
    patterns: Patterns | None = None  # the responses; None if everyone answers every item

    @property
    def mixture(self) -> GroupMixture | None:
        return self.patterns.mixture if self.patterns else None

    @classmethod
    def from_fit(cls, fit: Fit, rng: np.random.Generator) -> ModelDraws:
        draws, redraw_count = fit.sample_item_parameters(DRAW_COUNT, rng)
        abilities = None
        if fit.diagnostics and not fit.responses.times:  # each time has a separate trait
            sampled = sample_abilities(draws, fit.patterns, fit.grid, ABILITY_QUANTILES, rng)
            draws, abilities = sampled.items, sampled.quantiles
        return cls(
            fit.items.mean(), draws, abilities, redraw_count=redraw_count, patterns=fit.patterns
        )


def build_stability_table(
    components: Sequence[ModelDraws], is_posterior: bool = True
) -> pd.DataFrame:
    """Return the rows of every strategy that applies to the weighted mixture of `components`.

    The nearest-point strategy is named optimization if `is_posterior`, and otherwise imputation.
    The quantile strategy requires `abilities`.
    """
    # Each draw comes from one model, and each model gives draws in proportion to its weight.
    total_count = min(len(component.draws) for component in components)
    draw_counts = [round(component.weight * total_count) for component in components]
    entry_weights = _compute_entry_weights(components)

    mixture = _get_primary_component(components).mixture
    theta = build_theta_grid(mixture)
    target = _mix_trajectories(components, [theta] * len(components))
    etas = [
        find_nearest_abilities(component.draws[:count], target, entry_weights)
        for component, count in zip(components, draw_counts, strict=True)
    ]
    strategy = "optimization" if is_posterior else "imputation"
    tables = {strategy: _summarize_deltas(components, theta, target, etas)}

    abilities = [component.abilities for component in components if component.abilities is not None]
    if abilities:
        target = _mix_trajectories(components, [draws.mean(axis=0) for draws in abilities])
        etas = [draws[:count] for draws, count in zip(abilities, draw_counts, strict=True)]
        theta = compute_ability_quantiles(mixture, ABILITY_QUANTILES)
        tables["quantile"] = _summarize_deltas(components, theta, target, etas)
    if mixture:  # the share of the sample that is nearest to each theta
        for table in tables.values():
            midpoints = table["theta"].rolling(2).mean().to_numpy()[1:]
            table["share"] = np.diff(mixture.compute_cdf(midpoints), prepend=0, append=1)
    return concat_with_key(tables, "strategy")


def _get_primary_component(components: Sequence[ModelDraws]) -> ModelDraws:
    return max(components, key=lambda component: component.weight)


def _compute_entry_weights(components: Sequence[ModelDraws]) -> np.ndarray:
    """Return 1 / (k - 1) for each trajectory entry of an item with k categories."""
    n_categories = components[0].estimate.n_categories
    item_indices, _ = get_entry_indices(n_categories)
    return 1 / (n_categories - 1)[item_indices]


def _mix_trajectories(components: Sequence[ModelDraws], thetas: list[np.ndarray]) -> np.ndarray:
    """Return the weighted sum of each estimate's trajectory at its theta, as (point, entry)."""
    trajectories = [
        component.weight * component.estimate.compute_category_probabilities(theta)[0]
        for component, theta in zip(components, thetas, strict=True)
    ]
    return np.sum(trajectories, axis=0)


def _mix_probabilities(components: Sequence[ModelDraws], theta: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the estimates' probabilities, as (point, category, item)."""
    probabilities = [
        component.weight * np.exp(component.estimate.compute_log_probabilities(theta)[0])
        for component in components
    ]
    return np.sum(probabilities, axis=0)


def _summarize_deltas(
    components: Sequence[ModelDraws], theta: np.ndarray, target: np.ndarray, etas: list[np.ndarray]
) -> pd.DataFrame:
    """Return one strategy's rows. `etas` has each component's abilities, as (draw, point)."""
    entry_weights = _compute_entry_weights(components)
    distances = [
        compute_deltas(component.draws[: len(eta)], eta, target, entry_weights)
        for component, eta in zip(components, etas, strict=True)
        if len(eta)
    ]
    delta, delta_rms = np.concatenate(distances, axis=1)
    lower, median, upper = np.quantile(delta, [0.05, 0.5, 0.95], axis=0)
    primary = _get_primary_component(components)
    exposure = (
        1.0
        if primary.patterns is None
        else compute_exposure(primary.estimate, primary.patterns, theta)
    )
    expected_se = compute_expected_se(partial(_mix_probabilities, components), theta, exposure)
    return pd.DataFrame(
        {
            "theta": theta,
            "delta": median,
            "lower": lower,
            "upper": upper,
            "delta_rms": np.median(delta_rms, axis=0),
            "expected_se": expected_se,
        }
    )
