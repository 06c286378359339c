"""The sampler's transition kernels and metric.

The programs' parameters are nearly independent standard normals, so a trajectory's length is known
in advance. Static HMC then needs about half the gradients of NUTS. NUTS, with Stan's adaptation,
handles the posteriors that are far from their normal approximation.
"""

from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

# Integration times. Just over a quarter period makes draws independent, which is best for R-hat.
# A third of a period makes them antithetic, with a higher ESS but a worse R-hat of the scale.
INDEPENDENT_TIME = 1.7
ANTITHETIC_TIME = 2.1
STEP_SIZE_JITTER = 0.15  # varies the integration time, so that no direction is periodic
MIN_ACCEPTANCE = 0.8
MAX_STEP_COUNT = 64
MAX_DENSE_METRIC_DIMENSION = 100  # Stan factorises a dense metric at every draw
MAX_COORDINATE_VARIANCE = 9


@dataclass(frozen=True)
class StaticHmc:
    """Hamiltonian Monte Carlo with `step_count` leapfrog steps over `integration_time`."""

    step_count: int
    integration_time: float = ANTITHETIC_TIME
    warmup_iterations = 15  # chains start in the bulk of the approximation
    adapts_metric = False

    @classmethod
    def from_step_size(cls, max_step_size: float, integration_time: float) -> StaticHmc:
        return cls(min(ceil(integration_time / max_step_size), MAX_STEP_COUNT), integration_time)

    @property
    def step_size(self) -> float:
        return self.integration_time / self.step_count

    def select_successor(self, step_size: float, acceptance: float) -> StaticHmc:
        """Return the kernel that extends the chains, with more steps if `acceptance` was low."""
        # The rejection rate is proportional to the square of the step size.
        return self.reduce_step_size(sqrt(max((1 - acceptance) / (1 - MIN_ACCEPTANCE), 1)))

    def reduce_step_size(self, factor: float) -> StaticHmc:
        """Return a kernel with `factor` times as many steps over the same time."""
        return replace(self, step_count=min(ceil(factor * self.step_count), MAX_STEP_COUNT))

    def build_arguments(self) -> list[str]:
        # Stan takes floor(int_time / stepsize) steps, so half a step guards against rounding.
        return [
            *("adapt", "engaged=0", "algorithm=hmc", "engine=static"),
            f"int_time={self.integration_time + self.step_size / 2}",
            f"stepsize={self.step_size}",
            f"stepsize_jitter={STEP_SIZE_JITTER}",
        ]


@dataclass(frozen=True)
class Nuts:
    """The no-U-turn sampler. New chains adapt its step size, and optionally a diagonal metric."""

    step_size: float
    max_depth: int  # a draw takes fewer than 2 ** max_depth steps
    target_acceptance: float = 0.85
    warmup_iterations: int = 70  # 0 disables adaptation
    adapts_metric: bool = False  # needs at least 150 warm-up iterations

    def select_successor(self, step_size: float, acceptance: float) -> Kernel:
        """Return the kernel that extends the chains, at their adapted `step_size`."""
        if self.adapts_metric:
            return replace(self, step_size=step_size, warmup_iterations=0)
        return StaticHmc.from_step_size(step_size, ANTITHETIC_TIME)

    def build_arguments(self) -> list[str]:
        adaptation = ["engaged=0"]
        if self.warmup_iterations:
            adaptation = [f"delta={self.target_acceptance}"]
            adaptation += ["init_buffer=20", "window=75", "term_buffer=55"]
        return [
            *("adapt", *adaptation, "algorithm=hmc", "engine=nuts"),
            f"max_depth={self.max_depth}",
            f"stepsize={self.step_size}",
        ]


type Kernel = StaticHmc | Nuts


def estimate_inverse_metric(points: np.ndarray, kernel: Kernel) -> np.ndarray:
    """Return a diagonal, as a vector, or a dense matrix, from `points`: (chain, draw, parameter).

    Unless `kernel` adapts its metric, this departs from the identity only where `points` clearly
    depart from unit variance.
    """
    if kernel.adapts_metric:  # within chains, like the metrics for which the step size was adapted
        return points.var(axis=1).mean(axis=0) + 1e-6
    pooled_points = np.concatenate(points)
    draw_count, dimension = pooled_points.shape
    variances = pooled_points.var(axis=0).clip(0.25)  # slow chains understate a variance
    diagonal = np.where((variances > 1.5) | (variances < 1 / 1.5), variances, 1)  # rare by chance
    if dimension > MAX_DENSE_METRIC_DIMENSION:
        # A wider coordinate is a narrow peak beside a plateau. Longer steps diverge in the peak.
        return diagonal.clip(max=MAX_COORDINATE_VARIANCE)
    scales = np.sqrt(diagonal)
    eigenvalues, axes = np.linalg.eigh(np.atleast_2d(np.cov((pooled_points / scales).T)))
    marchenko_pastur_edge = (1 + np.sqrt(dimension / draw_count)) ** 2
    is_overdispersed = eigenvalues > 1.35 * marchenko_pastur_edge  # a margin for autocorrelation
    if not is_overdispersed.any():
        return diagonal
    excess = (scales[:, None] * axes * np.sqrt(eigenvalues.clip(1) - 1))[:, is_overdispersed]
    return np.diag(diagonal) + excess @ excess.T
