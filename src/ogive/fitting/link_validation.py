"""Validate that the NumPy and Stan forms of a user's link are the same function."""

from functools import cache

import numpy as np

from ogive.errors import UserError
from ogive.fitting.layout import Layout
from ogive.fitting.one_trait import FixedPriorPosterior
from ogive.fitting.patterns import Patterns
from ogive.models.model import Model
from ogive.seeds import create_rng

TEST_ETA = np.linspace(-8, 8, 33)


def evaluate_link(model: Model) -> np.ndarray:
    """Return log P(0) and log P(1) at 3 draws of the extras and at `TEST_ETA`, as (2, 3, eta)."""
    noise = create_rng("probe").standard_normal((len(model.extra), 3, 1))
    extra = [
        parameter.transform_score(parameter.mean + offsets)
        for parameter, offsets in zip(model.extra, noise, strict=True)
    ]
    return np.array(model.link.compute_log_probabilities(np.tile(TEST_ETA, (3, 1)), *extra))


@cache
def check_numpy_form(model: Model) -> None:
    """Raise UserError unless the link's probabilities are normalized and increasing."""
    p0, p1 = np.exp(evaluate_link(model))
    if not np.allclose(p0 + p1, 1, atol=1e-4):
        raise UserError(
            f"In the link of {model.name}, exp(log_p0) and exp(log_p1) must sum to 1, but the sum "
            f"differs from 1 by up to {np.abs(p0 + p1 - 1).max():.2g}."
        )
    if np.diff(p1).min() < -1e-9 or np.diff(p1).max() <= 0:
        raise UserError(f"In the link of {model.name}, log_p1 must increase with eta.")


@cache
def check_link(model: Model) -> None:
    """Raise UserError if the NumPy and Stan forms of `model.link` give different likelihoods.

    Sampling uses the Stan form, while curves, LOO and scores use the NumPy form.
    """
    if not model.link.stan and model.link.number:
        return
    if not model.link.stan:
        raise UserError(
            f"The link of {model.name} needs its Stan source, as `stan`, for the estimator mcmc. "
            "The estimators mml and map do not need it."
        )
    check_numpy_form(model)
    codes = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, 1]], np.int8)
    layout = Layout(model, Patterns.from_codes(codes, np.array([2, 2])), np.ones(2))
    likelihood = FixedPriorPosterior(layout, None)
    points = 0.8 * create_rng("probe").standard_normal((12, likelihood.dimension))
    # The first two coordinates of each extra have a prior even under mml, so they are held at 0.
    block_size = layout.n_items + 2
    extras_start = likelihood.dimension - block_size * len(model.extra)
    for start in range(extras_start, likelihood.dimension, block_size):
        points[:, start : start + 2] = 0
    stan_log_liks, _ = likelihood.build_program().compute_log_density(points)
    numpy_log_liks = [
        likelihood.compute_log_lik(likelihood.compute_values(point[None])) for point in points
    ]
    discrepancy = np.ptp(stan_log_liks - numpy_log_liks)  # Stan omits an additive constant
    if not discrepancy < 1e-3:
        raise UserError(
            f"The NumPy and Stan forms of the link of {model.name} disagree: the log-likelihoods "
            f"of ten responses differ by {discrepancy:.2g}. Make `stan` match log_p0 and log_p1."
        )
