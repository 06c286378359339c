"""The two-tier model, for the same people and binary items at several times."""

import itertools

import numpy as np
import pandas as pd

from ogive.errors import DataError, format_list
from ogive.fitting.estimators import FitSettings, estimate_posterior
from ogive.fitting.fit import Fit
from ogive.fitting.two_tier import TwoTierPosterior
from ogive.models.priors import Priors
from ogive.responses.limits import MAX_TIME_COUNT, MAX_TWO_TIER_ITEMS
from ogive.responses.occasions import split_by_time
from ogive.responses.responses import MISSING, Responses

TWO_TIER_MODEL = TwoTierPosterior.model

# An estimate beyond these limits counts as on the boundary of the parameter space.
MIN_VARIANCE = 1e-3
MAX_CORRELATION = 0.995
MIN_SPECIFIC_SLOPE = 0.02


def validate_two_tier_data(responses: Responses) -> None:
    """Raise DataError unless `responses` follow the same people within the model's size limits."""
    time_count, item_count = len(split_by_time(responses)), len(responses.items)
    if not 2 <= time_count <= MAX_TIME_COUNT or item_count > MAX_TWO_TIER_ITEMS:
        raise DataError(
            f"The two-tier model takes 2 to {MAX_TIME_COUNT} times, named by --time, and up to "
            f"{MAX_TWO_TIER_ITEMS} items. These data have {time_count} and {item_count}."
        )
    if len(set(responses.ids)) == len(responses.ids):
        raise DataError("The two-tier model follows people over time. Name their column with --id.")


def fit_two_tier(responses: Responses, settings: FitSettings, seed: int, cores: int) -> Fit:
    """Fit the two-tier model to `responses`, which have one row for each person and time."""
    times, responses = list(split_by_time(responses)), responses.drop_unused_categories()
    person_indices, ids = pd.factorize(np.array(responses.ids))
    codes = np.full((len(ids), len(times), len(responses.items)), MISSING, np.int8)
    codes[person_indices, [times.index(time) for time in responses.times]] = responses.codes
    priors = settings.priors_used
    if isinstance(priors, Priors):
        raise TypeError(
            f"settings.priors is {priors!r}; the two-tier model takes 'weak' or 'paper'."
        )
    posterior = TwoTierPosterior(codes, times, priors, sampling=settings.estimator == "mcmc")
    return estimate_posterior(posterior, responses, settings, seed, cores)


def describe_boundary_estimates(fit: Fit) -> list[str]:
    """Return a caution if any estimate is on a boundary, where its standard error is invalid."""
    estimates = {name: summary[0] for name, summary in fit.summarize_parameters().items()}
    # The first time's variance is fixed at 1, and so has no estimate.
    variances = {
        time: estimates.get(f"variance_{time}", [1.0])[0]
        for time in dict.fromkeys(fit.responses.times)
    }
    boundary_messages = [
        f"the variance at time {time} is 0"
        for time, variance in variances.items()
        if variance < MIN_VARIANCE
    ]
    for first_time, second_time in itertools.permutations(variances, 2):
        covariance = estimates.get(f"covariance_{first_time}_{second_time}", [0])[0]
        correlation = covariance / np.sqrt(
            max(variances[first_time] * variances[second_time], 1e-12)
        )
        if abs(correlation) > MAX_CORRELATION:
            boundary_messages.append(
                f"times {first_time} and {second_time} correlate {correlation:.3f}"
            )
    zero_slope_items = np.array(fit.responses.items)[estimates["a_specific"] < MIN_SPECIFIC_SLOPE]
    if len(zero_slope_items):
        boundary_messages.append(f"the specific slope is 0 for {format_list(zero_slope_items)}")
    if not boundary_messages:
        return []
    return [f"On a boundary, where standard errors do not hold: {'; '.join(boundary_messages)}."]
