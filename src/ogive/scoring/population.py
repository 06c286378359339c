"""The mean and SD of theta in a new group, by marginal likelihood under fixed item parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, build_design_matrix, compute_joint_density
from ogive.scoring.subsampling import sample_patterns

THETA_LIMIT = 8.0
PRIOR_PRECISION = 1 / np.array([3.0, 0.7]) ** 2  # of the mean and the log SD, both centred on 0
MAX_SAMPLE_SIZE = 5000  # people, for the computations that repeat for every draw
MAX_NEWTON_STEP = 0.7
MAX_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """A calibration's category probabilities on a uniform grid that covers a shifted group."""

    grid: Grid
    log_p: np.ndarray  # (node, category, item), at the estimate
    draw_log_p: np.ndarray  # (draw, node, category, item)
    draw_scales: np.ndarray  # (draw,): the factor by which a draw's deviation was shrunk

    def compute_variance(self, deviations: np.ndarray) -> np.ndarray:
        """Return the calibration variance of statistics, from deviations as (draw, statistic)."""
        return np.mean((deviations / self.draw_scales[:, None]) ** 2, axis=0)


@dataclass(frozen=True)
class PopulationEstimate:
    """A row of the `population` table. The values are NaN if the group cannot be located."""

    n_persons: int
    mean: float = np.nan
    mean_se: float = np.nan
    sd: float = np.nan
    sd_se: float = np.nan


@dataclass(frozen=True, eq=False)
class NormalPopulation:
    """A normal distribution of theta, discretised on a grid."""

    base_grid: Grid
    parameters: np.ndarray  # the mean and the log SD

    @cached_property
    def z(self) -> np.ndarray:
        """The standardised nodes, as (node,)."""
        return (self.base_grid.nodes - self.parameters[0]) / np.exp(self.parameters[1])

    @cached_property
    def grid(self) -> Grid:
        log_density = -(self.z**2) / 2
        return replace(self.base_grid, log_weights=log_density - np.logaddexp.reduce(log_density))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.grid.log_weights)

    @cached_property
    def scores(self) -> np.ndarray:
        """The derivatives of the log weights, as (parameter, node)."""
        derivatives = np.stack([self.z / np.exp(self.parameters[1]), self.z**2])
        return derivatives - (derivatives @ self.weights)[:, None]

    def compute_moments(self) -> tuple[float, float]:
        """Return the mean and SD on the grid, which differ from `parameters` near its limits."""
        mean = self.weights @ self.grid.nodes
        return mean, np.sqrt(self.weights @ (self.grid.nodes - mean) ** 2)

    def compute_posterior(
        self, log_p: np.ndarray, design_matrix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior (node, pattern) and the log marginal likelihood (pattern,)."""
        (scaled,), (peak,) = compute_joint_density(log_p[None], design_matrix, self.grid)
        total = scaled.sum(axis=0)
        scaled /= total
        return scaled, peak + np.log(total)


@dataclass(frozen=True, eq=False)
class PopulationFit:
    """The log posterior of a population's parameters, with its derivatives."""

    population: NormalPopulation
    log_posterior: float
    gradient: np.ndarray
    information: np.ndarray


def create_uniform_grid(spacing: float) -> Grid:
    nodes, step = np.linspace(
        -THETA_LIMIT, THETA_LIMIT, 1 + round(2 * THETA_LIMIT / spacing), retstep=True
    )
    return Grid(nodes, np.zeros(len(nodes)), np.append(nodes, THETA_LIMIT + step) - step / 2)


def fit_population(
    model: ResponseModel, patterns: Patterns, start: np.ndarray | None = None
) -> PopulationFit:
    """Find the posterior mode of the mean and log SD by Newton's method with step halving."""
    fit = _evaluate_posterior(model, patterns, np.zeros(2) if start is None else start)
    step_size = 1.0
    for _ in range(MAX_ITERATIONS):
        step = np.linalg.solve(fit.information, fit.gradient)
        if step_size * step @ fit.gradient < 1e-4:
            break
        step *= step_size / max(1, np.abs(step).max() / MAX_NEWTON_STEP)
        candidate = _evaluate_posterior(model, patterns, fit.population.parameters + step)
        if candidate.log_posterior > fit.log_posterior:
            fit, step_size = candidate, 1.0
        else:
            step_size /= 2
    return fit


def estimate_population(model: ResponseModel, patterns: Patterns) -> PopulationEstimate:
    """Return posterior means, with SEs that add the calibration's variance to the group's."""
    sample = sample_patterns(patterns, MAX_SAMPLE_SIZE)
    sample_fit = fit_population(model, sample)
    fit = fit_population(model, patterns, sample_fit.population.parameters)
    (mean, sd), sampling_variance = _integrate_posterior(model, patterns, fit)
    if abs(mean) + 2 * sd > THETA_LIMIT - 1:  # the grid, not the data, bounds the estimate
        return PopulationEstimate(int(patterns.counts.sum()))
    shifts = _compute_parameter_shifts(model, sample, sample_fit) * [1, sd]
    mean_se, sd_se = np.sqrt(sampling_variance + model.compute_variance(shifts))
    return PopulationEstimate(int(patterns.counts.sum()), mean, mean_se, sd, sd_se)


def _iter_batches(patterns: Patterns) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the design matrix and the pattern counts of each batch of `patterns`."""
    for rows in patterns.iter_batches():
        yield build_design_matrix(patterns.take(rows).indicators), patterns.counts[rows]


def _evaluate_posterior(
    model: ResponseModel, patterns: Patterns, parameters: np.ndarray
) -> PopulationFit:
    """Return the log posterior and its derivatives at `parameters`, the mean and log SD.

    The information is the complete-data information minus the missing information (Louis, 1982).
    """
    population = NormalPopulation(model.grid, parameters)
    scores, node_counts = population.scores, np.zeros(len(model.grid))
    log_posterior, outer_products = -PRIOR_PRECISION @ parameters**2 / 2, np.zeros((2, 2))
    for design_matrix, counts in _iter_batches(patterns):
        posterior, log_marginal = population.compute_posterior(model.log_p, design_matrix)
        pattern_scores = scores @ posterior
        log_posterior += log_marginal @ counts
        node_counts += posterior @ counts
        outer_products += (pattern_scores * counts) @ pattern_scores.T
    excess_counts = patterns.counts.sum() * population.weights - node_counts
    values, vectors = np.linalg.eigh((scores * excess_counts) @ scores.T + outer_products)
    # Away from the mode, the information can have negative eigenvalues.
    information = (vectors * np.abs(values)) @ vectors.T + np.diag(PRIOR_PRECISION)
    gradient = scores @ node_counts - PRIOR_PRECISION * parameters
    return PopulationFit(population, log_posterior, gradient, information)


def _integrate_posterior(
    model: ResponseModel, patterns: Patterns, fit: PopulationFit
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means and variances of the mean and the SD.

    Quadrature about the mode replaces a normal approximation, which is too narrow in a small group.
    """
    ticks = np.linspace(-6, 6, 15)
    offsets = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    factor = np.linalg.cholesky(np.linalg.inv(fit.information))
    points = fit.population.parameters + offsets @ factor.T
    populations = [NormalPopulation(model.grid, point) for point in points]
    weights = np.array([population.weights for population in populations])
    weights[weights < 1e-100] = 0  # subnormal products are slow
    log_posterior = -(points**2) @ PRIOR_PRECISION / 2
    for design_matrix, counts in _iter_batches(patterns):
        (likelihood,), _ = compute_joint_density(model.log_p[None], design_matrix, model.grid)
        log_posterior += np.log(weights @ likelihood) @ counts
    posterior = np.exp(log_posterior - np.logaddexp.reduce(log_posterior))
    moments = np.array([population.compute_moments() for population in populations])
    means = posterior @ moments
    return means, posterior @ (moments - means) ** 2


def _compute_parameter_shifts(
    model: ResponseModel, patterns: Patterns, fit: PopulationFit
) -> np.ndarray:
    """Return how far each draw of the items moves the mode, by one Newton step: (draw, 2)."""
    population, design_matrix = fit.population, build_design_matrix(patterns.indicators)
    gradients = np.array(
        [
            population.scores
            @ (population.compute_posterior(log_p, design_matrix)[0] @ patterns.counts)
            for log_p in (model.log_p, *model.draw_log_p)
        ]
    )
    return np.linalg.solve(fit.information, (gradients[1:] - gradients[0]).T).T
