"""The normal approximation at the mode of a Stan program, from its gradients."""

import numpy as np

from ogive.fitting.likelihood import Quadratic
from ogive.fitting.posterior import OptimizablePosterior


def expand_posterior(posterior: OptimizablePosterior) -> Quadratic:
    """Expand about `posterior.point`, by central differences of Stan's gradients."""
    steps = 1e-4 * np.eye(posterior.dimension)
    points = posterior.point + np.vstack([steps, -steps])
    _, gradients = posterior.build_program().compute_log_density(points)
    forward, backward = np.split(gradients, 2)
    information = (backward - forward) / 2e-4
    return Quadratic(gradients.mean(axis=0), (information + information.T) / 2)


def compute_sampling_factor(posterior: OptimizablePosterior) -> np.ndarray:
    """Return a square root of the approximate posterior covariance of Stan's free vector."""
    precisions, axes = np.linalg.eigh(expand_posterior(posterior).information)
    # Every coordinate has a prior, so a flat direction at the mode is not flat in the bulk.
    return axes / np.sqrt(np.maximum(precisions, 1))
