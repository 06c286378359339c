"""The expected (Fisher) information of one group's item parameters.

A score test needs it. Under a flexible curve the observed information is often nearly singular, and
the outer product of the sample's scores is too noisy; both make the test reject too often. The
expectation runs over every response pattern, so it is estimated from simulated patterns.
"""

import numpy as np

from ogive.arrays import iter_chunks
from ogive.fitting.item_derivatives import differentiate_items
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid, build_design_matrix, compute_joint_density
from ogive.models.items import Items
from ogive.responses.responses import MISSING
from ogive.seeds import create_rng

MIN_SIMULATED_COUNT = 5000  # people; a statistic's Monte Carlo error is then about 4%
SIMULATED_COUNT_PER_PARAMETER = 20  # a smaller ratio would bias the inverse information upwards


def estimate_fisher_information(
    items: Items, patterns: Patterns, grid: Grid, mask: np.ndarray
) -> np.ndarray:
    """Return the information in the item parameters of `mask`, as `expand_log_likelihood` does.

    A simulated person has a real person's missing items, and an ability drawn from that person's
    posterior, so the result follows booklets and routing. The seed is fixed.
    """
    rng, (parameter, item) = create_rng("fisher information"), np.nonzero(mask)
    derivatives = differentiate_items(items, grid.nodes)
    log_p, scores = derivatives.log_p, derivatives.scores[item, parameter]
    person_count = patterns.counts.sum()
    count = max(person_count, MIN_SIMULATED_COUNT, SIMULATED_COUNT_PER_PARAMETER * len(item))
    positions = (np.arange(count) + 0.5) * person_count / count
    sources = np.searchsorted(patterns.counts.cumsum(), positions)
    information = np.zeros((len(item), len(item)))
    for chunk in iter_chunks(count, len(item)):
        source_codes = patterns.codes[sources[chunk]]
        nodes = _sample_indices(_compute_posterior(log_p, source_codes, grid), rng)
        codes = _sample_indices(np.exp(log_p).swapaxes(0, 1)[:, nodes], rng)
        codes[source_codes == MISSING] = MISSING
        posterior, parameter_codes = _compute_posterior(log_p, codes, grid), codes.T[item]
        # (parameter, person): a marginal score is the posterior mean of the response's score
        person_scores = np.zeros(parameter_codes.shape)
        for category in range(scores.shape[1]):
            person_scores += (scores[:, category] @ posterior) * (parameter_codes == category)
        information += person_scores @ person_scores.T
    return information * person_count / count


def _compute_posterior(log_p: np.ndarray, codes: np.ndarray, grid: Grid) -> np.ndarray:
    """Return (node, person), from `log_p` (node, category, item) and `codes` (person, item)."""
    indicators = codes[:, None] == np.arange(log_p.shape[1])[:, None]
    (density,), _ = compute_joint_density(log_p[None], build_design_matrix(indicators), grid)
    return density / density.sum(axis=0)


def _sample_indices(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw an index along the first axis of `probabilities`."""
    return (probabilities[:-1].cumsum(axis=0) < rng.random(probabilities.shape[1:])).sum(axis=0)
