"""The checks that compare responses with data simulated from a fit.

A check fails only if its effect size also exceeds a minimum, since a large sample makes any misfit
significant. Its message tells a significant but small departure from no departure.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.special import betainc

from ogive.errors import format_list
from ogive.scoring import discrepancies
from ogive.scoring.discrepancies import (
    average_imputations,
    compute_adjusted_p_values,
    compute_deviations,
)
from ogive.scoring.replicates import Replicator

SIGNIFICANCE_LEVEL = 0.05
MIN_SECOND_FACTOR = 0.09  # its eigenvalue, as a share of the first factor's
MIN_RESIDUAL_CORRELATION = 0.15
MIN_ITEM_MISFIT = 0.05  # in an item's expected score, as a share of its maximum
ZERO_ROWS_LEVEL = 0.001
MIN_ZERO_ROWS_RATIO = 3.0  # observed over expected; a skewed trait gives smaller ratios
MIN_ZERO_ROWS_SHARE = 0.02  # the excess, as a share of all rows


@dataclass(frozen=True)
class Check:
    """A row of the `checks` table."""

    check: str
    value: float
    passed: bool | None  # None if the check could not be run
    message: str
    lower: float = np.nan
    upper: float = np.nan


@dataclass(frozen=True, eq=False)
class Residuals:
    """The correlations that one factor leaves unexplained."""

    deviations: np.ndarray  # (data set, item, item), from `compute_deviations`
    coverage: np.ndarray  # (item, item), from `Replicator.compute_pair_coverage`
    first_eigenvalue: float  # of the real correlations, weighted by coverage as deviations are

    @classmethod
    def from_replicator(cls, replicator: Replicator, rng: np.random.Generator) -> Self:
        coverage = replicator.compute_pair_coverage()
        statistic = discrepancies.compute_residual_correlations
        deviations = compute_deviations(statistic, replicator, rng)
        deviations *= coverage > 0
        correlations = average_imputations(discrepancies.compute_correlations, replicator, rng)
        return cls(deviations, coverage, float(np.linalg.eigvalsh(correlations * coverage)[-1]))


def check_dimensionality(residuals: Residuals, names: np.ndarray) -> Check:
    """Test the largest eigenvalue of the residual correlations.

    A second trait leaves residuals that are positive within two item groups and negative between
    them.
    """
    eigenvalues = np.array([np.linalg.eigvalsh(matrix)[-1] for matrix in residuals.deviations])
    share = float(eigenvalues[0] - eigenvalues[1:].mean()) / residuals.first_eigenvalue
    is_significant = compute_adjusted_p_values(eigenvalues[:, None])[0] <= SIGNIFICANCE_LEVEL
    passed = not is_significant or share < MIN_SECOND_FACTOR
    if not is_significant:
        message = "They behave as one trait: no second one stands out."
    elif passed:
        message = (
            "They behave as one trait: a second factor is larger than chance but small, under "
            f"{MIN_SECOND_FACTOR:.0%} of the first."
        )
    else:
        clusters = _cluster_items(residuals.deviations[0], eigenvalues[1:], names)
        message = (
            "They do not measure one trait, so one score mixes several. These go together: "
            f"{'; '.join(map(format_list, clusters))}."
        )
    return Check("unidimensional", share, passed, message)


def _cluster_items(
    residuals: np.ndarray, null_eigenvalues: np.ndarray, names: np.ndarray
) -> list[np.ndarray]:
    """Cluster the items' loadings into one more group than there are clear residual factors."""
    values, vectors = np.linalg.eigh(residuals)
    is_clear = values >= min(np.quantile(null_eigenvalues, 1 - SIGNIFICANCE_LEVEL), values[-1])
    is_clear &= values > values[-1] / 3
    tree = linkage(vectors[:, is_clear] * values[is_clear], "ward")
    labels = fcluster(tree, is_clear.sum() + 1, "maxclust")
    return [names[labels == label] for label in dict.fromkeys(labels)]


def check_local_independence(residuals: Residuals, names: np.ndarray) -> tuple[Check, list[str]]:
    """Return the check, and the names of the items in dependent pairs."""
    row_indices, column_indices = np.nonzero(np.triu(residuals.coverage, 1))
    deviations = residuals.deviations[:, row_indices, column_indices]
    excess = deviations[0] / residuals.coverage[row_indices, column_indices]
    p_values = compute_adjusted_p_values(discrepancies.standardize(deviations))
    significant = [index for index in np.argsort(-excess) if p_values[index] <= SIGNIFICANCE_LEVEL]
    dependent = [index for index in significant if excess[index] > MIN_RESIDUAL_CORRELATION]
    pairs = format_list(
        (
            f"{names[row_indices[index]]} and {names[column_indices[index]]}"
            for index in dependent or significant
        ),
        max_count=5,
    )
    if dependent:
        message = f"These pairs depend on each other beyond the trait: {pairs}."
    elif significant:
        message = (
            "The dependence beyond the trait is real but small, a residual correlation under "
            f"{MIN_RESIDUAL_CORRELATION}, in these pairs: {pairs}."
        )
    else:
        message = "No pair of items depends on each other beyond the trait by more than chance."
    check = Check("local_independence", float(excess.max()), not dependent, message)
    return check, [*names[row_indices[dependent]], *names[column_indices[dependent]]]


def check_item_fit(
    replicator: Replicator, names: np.ndarray, has_selective_gaps: bool, rng: np.random.Generator
) -> tuple[Check, list[str]]:
    """Return the check, and the names of the items that misfit.

    Imputation adds noise to the rest score and reduces power, so only selective gaps are imputed.
    """
    mask = replicator.observed | has_selective_gaps
    coverage = replicator.observed.sum(axis=0) / mask.sum(axis=0).clip(1)
    statistic = partial(discrepancies.compute_profiles, mask=mask)
    deviations = compute_deviations(statistic, replicator, rng)
    p_values = compute_adjusted_p_values(discrepancies.compute_squared_distances(deviations))
    is_significant = p_values <= SIGNIFICANCE_LEVEL
    is_large = np.abs(deviations[0]).max(axis=1) > MIN_ITEM_MISFIT * coverage
    misfitting = list(names[is_significant & is_large])
    if misfitting:
        message = f"These items depart from their fitted curves: {format_list(misfitting)}."
    elif is_significant.any():
        message = (
            f"The departure from the fitted curve is real but small, under {MIN_ITEM_MISFIT:.0%} "
            f"of the item's range, for: {format_list(names[is_significant])}."
        )
    else:
        message = "No item departs from its fitted curve by more than chance."
    return Check("item_fit", float(p_values.min()), not misfitting, message), misfitting


def check_zero_rows(replicator: Replicator, codes: np.ndarray, rng: np.random.Generator) -> Check:
    """Test for absent people recorded as all zeros. `codes` is the whole data set.

    Such rows inflate the fitted slopes, and with them the predicted number of all-zero rows. So
    that number is compared with the rows that have one non-zero response: a real floor has both.
    """
    zero_count, near_count = average_imputations(discrepancies.count_floor_rows, replicator, rng)
    zero_share, near_share = discrepancies.predict_floor_shares(replicator)
    expected_count = (near_count + 0.5) * zero_share / near_share
    ratio = float(zero_count / expected_count)
    p_value = betainc(zero_count, near_count + 1, zero_share / (zero_share + near_share))
    is_significant = zero_count > 0 and p_value <= ZERO_ROWS_LEVEL
    excess_share = (zero_count - expected_count) / len(replicator.codes)
    passed = not is_significant or ratio < MIN_ZERO_ROWS_RATIO or excess_share < MIN_ZERO_ROWS_SHARE
    highest_codes = codes.max(axis=1)
    count_text = (
        f"{(highest_codes == 0).sum():,} of {(highest_codes >= 0).sum():,} rows are all zero (in "
        "the lowest category on every item)"
    )
    if not is_significant:
        message = "All-zero rows are no more common than the other rows imply."
    elif passed:
        message = f"{count_text}. The excess over what the other rows imply is real but small."
    else:
        message = (
            f"{count_text}, far more than the other rows imply. They inflate the slopes and the "
            "reliability. If these people were absent, or the test does not apply to them, remove "
            "their rows or leave their cells empty."
        )
    return Check("zero_rows", ratio, bool(passed), message)
