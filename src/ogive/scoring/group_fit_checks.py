"""Score tests of whether a new group's responses fit a calibration.

Each statistic is a derivative of the observed-data likelihood. Its expectation is therefore zero
under any missingness that depends only on observed responses, such as routing.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ogive.errors import format_list
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import build_design_matrix
from ogive.responses.responses import MISSING
from ogive.scoring.population import (
    MAX_SAMPLE_SIZE,
    NormalPopulation,
    PopulationFit,
    ResponseModel,
    fit_population,
)
from ogive.scoring.predictive_checks import Check
from ogive.scoring.subsampling import sample_patterns

MIN_PERSON_COUNT = 10
# Large samples make any misfit significant, so a departure must also exceed these, per response.
MIN_RESIDUAL = 0.03  # as a share of an item's range, or of the responses for a code
MIN_REVERSAL_GAIN = 0.03  # in log-likelihood
REVERSAL_CANDIDATE_COUNT = 3  # items for which the population is refitted, in each round
ITEM_FLAGS = {"reversed": "fit with their codes reversed", "misfit": "depart from their curves"}


@dataclass(frozen=True, eq=False)
class Contrast:
    """A sum of residuals over some items, weighted by a power of standardised theta."""

    item_indices: np.ndarray
    values: np.ndarray  # (category, selected item): the value of each response
    power: int = 0


@dataclass(frozen=True, eq=False)
class ContrastTests:
    """Arrays with one element for each contrast."""

    z: np.ndarray
    mean_residuals: np.ndarray  # per response

    def find_departures(self, level: float) -> np.ndarray:
        """Return |z| where it is significant under Bonferroni's correction and large, else 0."""
        threshold = NormalDist().inv_cdf(1 - level / (2 * len(self.z)))
        is_large = np.abs(self.mean_residuals) > MIN_RESIDUAL
        return np.abs(self.z) * (is_large & (np.abs(self.z) > threshold))


def check_responses(
    model: ResponseModel,
    patterns: Patterns,
    item_names: tuple[str, ...],
    labels: np.ndarray,
    level: float,
) -> tuple[list[Check], list[str]]:
    """Return the checks `item_fit` and `code_use`, and each item's flag.

    `labels` is (category, item): each category's code in the file. `level` applies to each check.
    """
    if patterns.counts.sum() < MIN_PERSON_COUNT:
        message = f"The fit to the calibration is not checked below {MIN_PERSON_COUNT} people."
        checks = [Check(name, np.nan, None, message) for name in ("item_fit", "code_use")]
        return checks, [""] * len(item_names)
    sample = sample_patterns(patterns, MAX_SAMPLE_SIZE)
    is_reversed = _find_reversed_items(model, sample, level)
    corrected = _reverse_items(sample, is_reversed)
    is_misfit, max_z = _find_misfit_items(model, corrected, level)
    flags = np.select([is_misfit, is_reversed], ["misfit", "reversed"], "").astype(object)
    retained = _mask_items(sample, is_misfit | is_reversed)
    item_check = Check("item_fit", max_z, not any(flags), _describe_items(item_names, flags))
    return [item_check, _check_code_use(model, retained, labels, level)], list(flags)


def _find_misfit_items(
    model: ResponseModel, patterns: Patterns, level: float
) -> tuple[np.ndarray, float]:
    """Return a mask of the items that misfit, and the largest |z| over all items.

    A misfitting item biases the others' residuals, so the worst are removed and the rest retested.
    """
    max_codes = patterns.n_categories - 1
    shares = np.arange(max_codes.max() + 1)[:, None] / max_codes  # (category, item)
    is_answered = patterns.totals.any(axis=0)
    is_misfit, max_z = np.zeros_like(is_answered), 0.0
    while True:
        indices = np.flatnonzero(is_answered & ~is_misfit)
        contrasts = [
            Contrast(np.array([index]), shares[:, [index]], power)
            for index in indices
            for power in (0, 1)
        ]
        test_results = _test_contrasts(model, _mask_items(patterns, is_misfit), contrasts)
        max_z = max_z or float(np.abs(test_results.z).max())
        departures = test_results.find_departures(level).reshape(-1, 2).max(axis=1)
        worst_indices = np.argsort(-departures)[: 1 + is_answered.sum() // 20]
        worst_indices = worst_indices[departures[worst_indices] > departures.max() / 2]
        if not len(worst_indices) or len(worst_indices) == len(indices):
            return is_misfit, max_z
        is_misfit[indices[worst_indices]] = True


def _find_reversed_items(model: ResponseModel, patterns: Patterns, level: float) -> np.ndarray:
    """Return a mask of the items whose reversal raises the likelihood, found one at a time.

    A log likelihood ratio of two simple hypotheses is about N(-v / 2, v) under the first. Whatever
    v is, it exceeds z**2 / 2 no more often than a standard normal exceeds z.
    """
    response_counts = patterns.totals.sum(axis=0)
    z = NormalDist().inv_cdf(1 - level / len(response_counts))
    thresholds = np.maximum(z**2 / 2, MIN_REVERSAL_GAIN * response_counts)
    indices, fit = np.arange(len(thresholds)), fit_population(model, patterns)
    is_reversed = np.zeros(len(indices), bool)
    while True:
        current = _reverse_items(patterns, is_reversed)
        margins = _compute_reversal_gains(model, current, fit.population) - thresholds
        ranking = [index for index in np.argsort(-margins) if not is_reversed[index]]
        refits = {
            index: fit_population(
                model, _reverse_items(current, indices == index), fit.population.parameters
            )
            for index in ranking[:REVERSAL_CANDIDATE_COUNT]
        }
        adjusted = {
            index: refit.log_posterior - thresholds[index] for index, refit in refits.items()
        }
        if max(adjusted.values(), default=-np.inf) <= fit.log_posterior:
            return is_reversed
        best_index = max(adjusted, key=adjusted.__getitem__)
        is_reversed[best_index], fit = True, refits[best_index]


def _compute_reversal_gains(
    model: ResponseModel, patterns: Patterns, population: NormalPopulation
) -> np.ndarray:
    """Return the change in log-likelihood from reversing each item alone, in a fixed population."""
    posterior, _ = population.compute_posterior(
        model.log_p, build_design_matrix(patterns.indicators)
    )
    gains = []
    for index, (codes, category_count) in enumerate(
        zip(patterns.codes.T, patterns.n_categories, strict=True)
    ):
        log_p = model.log_p[:, :category_count, index]
        ratios = np.exp(log_p[:, ::-1] - log_p).T @ posterior  # (category, pattern)
        rows = np.flatnonzero(codes != MISSING)
        gains.append(np.log(ratios[codes[rows], rows]) @ patterns.counts[rows])
    return np.array(gains)


def _describe_items(item_names: tuple[str, ...], flags: np.ndarray) -> str:
    sentences = [
        f"These items {description}: {format_list(np.array(item_names)[flags == flag])}."
        for flag, description in ITEM_FLAGS.items()
        if flag in flags
    ]
    if not sentences:
        return "No item departs clearly from its calibrated curve."
    suggestion = "Check their coding and key, or leave their columns out of the file."
    return " ".join(["The responses do not fit the calibration.", *sentences, suggestion])


def _check_code_use(
    model: ResponseModel, patterns: Patterns, labels: np.ndarray, level: float
) -> Check:
    """Test each code's frequency, pooled over items. In binary items it only reflects the mean."""
    indices = np.flatnonzero((patterns.n_categories > 2) & patterns.totals.any(axis=0))
    if not len(indices):
        message = "The use of codes is checked only in items of three or more categories."
        return Check("code_use", np.nan, None, message)
    codes = [code for code in dict.fromkeys(labels[:, indices].ravel()) if code]
    contrasts = [Contrast(indices, (labels[:, indices] == code).astype(float)) for code in codes]
    test_results = _test_contrasts(model, patterns, contrasts)
    departures, max_z = test_results.find_departures(level), np.abs(test_results.z).max()
    if not departures.any():
        return Check("code_use", max_z, True, "No code's frequency departs clearly from the model.")
    departure_text = format_list(
        f"code {code} is {'more' if z > 0 else 'less'} frequent"
        for code, z, departure in zip(codes, test_results.z, departures, strict=True)
        if departure
    )
    message = (
        f"The responses do not fit the calibration: {departure_text} than a change in the group's "
        "mean and SD explains. Check that the codes are not shifted, such as 1 to 5 for 0 to 4."
    )
    return Check("code_use", max_z, False, message)


def _mask_items(patterns: Patterns, is_masked: np.ndarray) -> Patterns:
    return replace(patterns, codes=np.where(is_masked, MISSING, patterns.codes))


def _reverse_items(patterns: Patterns, is_reversed: np.ndarray) -> Patterns:
    codes, max_codes = patterns.codes, patterns.n_categories - 1
    return replace(
        patterns, codes=np.where(is_reversed & (codes != MISSING), max_codes - codes, codes)
    )


def _test_contrasts(
    model: ResponseModel, patterns: Patterns, contrasts: list[Contrast]
) -> ContrastTests:
    """Standardise each contrast by its sampling variance plus the calibration's variance."""
    fit, design_matrix = fit_population(model, patterns), build_design_matrix(patterns.indicators)
    posterior, _ = fit.population.compute_posterior(model.log_p, design_matrix)
    variances, regressions = zip(
        *(
            _compute_sampling_variance(model, patterns, fit, posterior, contrast)
            for contrast in contrasts
        ),
        strict=True,
    )
    values = np.zeros((len(contrasts), *model.log_p.shape[1:]))
    for contrast_values, contrast in zip(values, contrasts, strict=True):
        contrast_values[:, contrast.item_indices] = contrast.values
    powers = [contrast.power for contrast in contrasts]
    statistics, gradients = [], []
    for log_p in (model.log_p, *model.draw_log_p):
        residuals, gradient = _sum_residuals(fit.population, log_p, design_matrix, patterns.counts)
        statistics.append(np.einsum("sci,sci->s", values, residuals[powers]))
        gradients.append(gradient)
    # Subtract the part of a draw's deviation that refitting the mean and SD would absorb.
    adjusted = np.array(statistics) - np.array(gradients) @ np.transpose(regressions)
    variance = variances + model.compute_variance(adjusted[1:] - adjusted[0])
    response_counts = [patterns.totals[:, contrast.item_indices].sum() for contrast in contrasts]
    z = statistics[0] / np.sqrt(variance.clip(1e-12))
    return ContrastTests(z, statistics[0] / response_counts)


def _sum_residuals(
    population: NormalPopulation, log_p: np.ndarray, design_matrix: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted residuals, and the log-likelihood's gradient in the mean and log SD.

    The residuals are observed minus expected counts times z**power, as (power, category, item).
    """
    posterior, _ = population.compute_posterior(log_p, design_matrix)
    posterior *= counts
    observed = (posterior @ design_matrix.T).reshape(log_p.shape)
    residuals = observed - observed.sum(axis=1, keepdims=True) * np.exp(log_p)
    node_weights = population.z ** np.arange(2)[:, None]
    return np.tensordot(node_weights, residuals, 1), population.scores @ posterior.sum(axis=1)


def _compute_sampling_variance(
    model: ResponseModel,
    patterns: Patterns,
    fit: PopulationFit,
    posterior: np.ndarray,
    contrast: Contrast,
) -> tuple[float, np.ndarray]:
    """Return a contrast's variance, and its regression on the population's two scores.

    The variance is the larger of the observed information, which can be negative under misfit, and
    the sum of squared scores, which is too small when a rare response does not occur.
    """
    scores, counts = fit.population.scores, patterns.counts
    p = np.exp(model.log_p[:, :, contrast.item_indices])  # (node, category, item)
    centred = contrast.values - (p * contrast.values).sum(axis=1, keepdims=True)
    centred *= fit.population.z[:, None, None] ** contrast.power
    indicators = patterns.indicators[:, :, contrast.item_indices]
    residuals = centred.reshape(len(p), -1) @ build_design_matrix(indicators)  # (node, pattern)
    weighted = posterior * residuals
    pattern_residuals, pattern_scores = weighted.sum(axis=0), scores @ posterior

    answer_counts = posterior @ (indicators.any(axis=1) * counts[:, None])  # (node, item)
    complete_information = (answer_counts * (p * centred**2).sum(axis=1)).sum()
    posterior_variances = np.einsum("np,np->p", weighted, residuals) - pattern_residuals**2
    cross_information = (pattern_scores * pattern_residuals - scores @ weighted) @ counts
    regression = np.linalg.solve(fit.information, cross_information)
    information = complete_information - posterior_variances @ counts
    squared_scores = (pattern_residuals - regression @ pattern_scores) ** 2 @ counts
    return max(information - regression @ cross_information, squared_scores), regression
