"""A generator, a candidate model and a method. study.yaml names each as plugin.py:object."""

from scipy.special import expit, log_ndtr

import ogive


def power_logistic(rng, n_items, exponent: float = 1.0):
    """A generator. Draw only from `rng`; keyword arguments are its options in the config."""
    a, b = rng.normal(1.5, 0.5, n_items), rng.normal(0, 1, n_items)
    # theta has shape (ability, 1), so the result has shape (ability, item).
    return ogive.TrueItems(lambda theta: expit(a * (theta - b)) ** exponent)


# A candidate is a link, as log P(y = 0) and log P(y = 1), in NumPy and in Stan.
PROBIT_STAN = """
matrix log_p1(matrix eta, int link) {
  matrix[rows(eta), cols(eta)] result;
  for (j in 1:cols(eta)) {
    for (i in 1:rows(eta)) {
      result[i, j] = std_normal_lcdf(eta[i, j]);
    }
  }
  return result;
}
matrix log_p0(matrix eta, int link) {
  return log_p1(-eta, link);
}
"""
probit = ogive.Model(
    "probit",
    ogive.Link("probit", log_p0=lambda eta: log_ndtr(-eta), log_p1=log_ndtr, stan=PROBIT_STAN),
)


def shrunk(evidence):
    """A method. Average the candidates with the mean of the item-level and test-level weights."""
    weights = (evidence.weights["item", "bma+"] + evidence.weights["test", "bma+"]) / 2
    return evidence.average(weights)
