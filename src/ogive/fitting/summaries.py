"""Summaries of parameters: each is (4, element), with the estimate, SE and 95% limits."""

import numpy as np

from ogive.arrays import compute_quantiles
from ogive.fitting.draws import Draws, Values
from ogive.models.items import get_entry_indices
from ogive.models.model import Model
from ogive.models.parameters import Parameter

Z_95 = 1.959964
HIERARCHY_NAMES = ("b", "mu_a", "s_a", "mu_b", "s_b")  # drawn only under hierarchical priors

type Summaries = dict[str, np.ndarray]


def summarize_draws(values: Values) -> Summaries:
    """Return posterior means, SDs and quantiles."""
    return {
        name: np.array(
            [
                draws.mean(axis=0),
                draws.std(axis=0, ddof=1),
                *compute_quantiles(draws, [0.025, 0.975]),
            ]
        )
        for name, draws in values.items()
    }


def summarize_mode(values: Values, covariance: np.ndarray, model: Model) -> Summaries:
    """Return Wald summaries. `covariance` lists the elements of `values` in order."""
    variances, extras = np.diag(covariance), {extra.name: extra for extra in model.extra}
    boundaries = np.cumsum([array.shape[1] for array in values.values()])[:-1]
    standard_errors = np.split(np.sqrt(np.where(variances >= 0, variances, np.nan)), boundaries)
    return {
        name: np.array([estimate, se, *compute_interval(estimate, se, extras.get(name))])
        for (name, (estimate,)), se in zip(values.items(), standard_errors, strict=True)
    }


def compute_interval(
    estimate: np.ndarray, se: np.ndarray, parameter: Parameter | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wald limits, which for an extra `parameter` lie within its bounds."""
    margin = Z_95 * se
    lower, upper = estimate - margin, estimate + margin
    if parameter is None:
        return lower, upper
    if parameter.transform == "exp":  # on the log scale
        log_margin = np.minimum(margin / np.where(estimate > 0, estimate, 1), 700)
        return estimate * np.exp(-log_margin), estimate * np.exp(log_margin)
    if parameter.transform == "share":
        # An asymptote's likelihood flattens towards 0, where the plain limit excludes the truth
        # too often. So the lower limit is that of the squared estimate.
        lower = np.sqrt(np.maximum(estimate**2 - 2 * estimate * margin, 0))
    return lower.clip(*parameter.bounds), upper.clip(*parameter.bounds)


def rescale_draws(values: Values) -> Values:
    """Convert draws with a shared slope to unit slopes and the variance of theta."""
    sd = np.abs(values["a"][:, :1])
    rescaled = {name: draws for name, draws in values.items() if name not in HIERARCHY_NAMES}
    if "b" in values:
        rescaled["b"] = values["b"] * sd
    return rescaled | {"a": np.sign(values["a"]), "variance": sd**2}


def unstandardize_draws(draws: Draws, n_categories: np.ndarray, mean: float, sd: float) -> Draws:
    """Convert `draws` from the scale z to the scale theta = `mean` + `sd` z."""
    a, (item_indices, _) = draws["a"] / sd, get_entry_indices(n_categories)
    converted = draws | {"a": a, "d": draws["d"] - mean * a[..., item_indices]}
    if "b" in draws:  # under hierarchical priors
        converted |= {name: mean + sd * draws[name] for name in ("b", "mu_b")}
        converted |= {"s_b": sd * draws["s_b"], "mu_a": draws["mu_a"] - np.log(sd)}
    return converted


def rescale_mode_summaries(summaries: Summaries) -> Summaries:
    """Convert summaries with a shared slope to unit slopes and the variance of theta."""
    slopes, standard_errors = summaries["a"][:2]
    sd, se = np.abs(slopes[:1]), standard_errors[:1]
    lower, upper = compute_interval(sd, se)
    return summaries | {
        "a": np.outer([1, 0, 1, 1], np.where(slopes < 0, -1.0, 1.0)) + 0.0,  # 0.0 clears a -0.0
        "variance": np.array([sd**2, 2 * sd * se, lower.clip(0) ** 2, upper**2]),
    }
