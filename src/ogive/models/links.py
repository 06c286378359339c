"""Links: functions from the linear predictor eta to the probability of passing a threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp

import numpy as np

type Curve = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Link:
    """A link function, in NumPy and in Stan. Both use the log scale, since P often rounds to 1.

    Args:
        name: The name of the link in tables.
        log_p0: log P(y = 0), as a function of eta and then of the model's extra parameters.
        log_p1: log P(y = 1), with the same arguments as `log_p0`.
        stan: The source of `matrix log_p0(matrix eta, int link)` and of `log_p1`. For a model with
            extra parameters, the second argument is `matrix extra`, with one column per parameter.
            Only the estimator mcmc needs it.
        number: The code of a built-in link in the compiled program that the built-in links share.
    """

    name: str
    log_p0: Curve
    log_p1: Curve
    stan: str = ""
    number: int = 0

    def compute_probability(self, eta: np.ndarray, *extra: np.ndarray) -> np.ndarray:
        """Return P(y = 1)."""
        return np.exp(self.log_p1(eta, *extra))

    def compute_log_probabilities(
        self, eta: np.ndarray, *extra: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return log P(y = 0) and log P(y = 1)."""
        return self.log_p0(eta, *extra), self.log_p1(eta, *extra)


@dataclass(frozen=True, kw_only=True)
class _BuiltinLink(Link):
    """A link that also has P(y = 1) in closed form, which is twice as fast as exp(log_p1)."""

    p1: Curve

    def compute_probability(self, eta: np.ndarray, *extra: np.ndarray) -> np.ndarray:
        return self.p1(eta, *extra)


def compute_logistic(eta: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(-eta)), clipped so that it does not overflow in single precision."""
    return 1 / (1 + np.exp(np.clip(-eta, -80, 80)))


def log_logistic(eta: np.ndarray) -> np.ndarray:
    """Return log(1 / (1 + exp(-eta))), ten times as fast as the unvectorised np.logaddexp."""
    return np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))


def log_gumbel_survival(eta: np.ndarray) -> np.ndarray:
    """Return log(exp(-exp(eta))), clipped so that it is finite in single precision."""
    return -np.exp(np.minimum(eta, 80))


def log_gumbel_cdf(eta: np.ndarray) -> np.ndarray:
    """Return log(1 - exp(-exp(eta))), which rounds to eta below -40 and to 0 above 4."""
    return np.log(-np.expm1(-np.exp(np.clip(eta, -40, 4)))) + np.minimum(eta + 40, 0)


LOGIT = _BuiltinLink(
    "logistic", lambda eta: log_logistic(-eta), log_logistic, number=1, p1=compute_logistic
)
CLL = _BuiltinLink(
    "CLL",
    log_gumbel_survival,
    log_gumbel_cdf,
    number=2,
    p1=lambda eta: -np.expm1(log_gumbel_survival(eta)),
)
NLL = Link("NLL", lambda eta: log_gumbel_cdf(-eta), lambda eta: log_gumbel_survival(-eta), number=3)


def compute_mixture_weights(asymmetry: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return FLEX's weights on the CLL, logistic and NLL links: softmax(k - 2, 0, -k - 2).

    `asymmetry` is the CLL weight minus the NLL weight, and determines all three.
    """
    ratio = 4 * exp(-4)
    logistic = np.maximum(1 - np.sqrt(ratio + (1 - ratio) * asymmetry**2), 0) / (1 - ratio)
    return (1 - logistic + asymmetry) / 2, logistic, (1 - logistic - asymmetry) / 2


def _compute_bounded_curve(
    eta: np.ndarray,
    guessing: np.ndarray | float,
    slipping: np.ndarray | float = 0,
    asymmetry: np.ndarray | None = None,
) -> np.ndarray:
    """Return a curve that increases from `guessing` to 1 - `slipping`."""
    curve = compute_logistic(eta)
    if asymmetry is not None:
        cll_weight, logistic_weight, nll_weight = compute_mixture_weights(asymmetry)
        # 0.707 and 0.45 match the three links in location and scale.
        hazard = np.exp(0.707 * np.clip(eta, -80, 80) - 0.45)
        curve *= logistic_weight
        curve -= cll_weight * np.expm1(np.maximum(-hazard, -55))
        curve += nll_weight * np.exp(np.maximum(-exp(-2 * 0.45) / hazard, -55))
    return 1e-14 + guessing + (1 - guessing - slipping) * np.maximum(curve, 0)


def _compute_bounded_complement(
    eta: np.ndarray,
    guessing: np.ndarray,
    slipping: np.ndarray | float = 0,
    asymmetry: np.ndarray | None = None,
) -> np.ndarray:
    """Return 1 minus `_compute_bounded_curve` as its reflection, which avoids cancellation."""
    reflected_asymmetry = None if asymmetry is None else -asymmetry
    return _compute_bounded_curve(-eta, slipping, guessing, reflected_asymmetry)


def _create_bounded_link(name: str) -> Link:
    """Return a link whose extra parameters are the first 1 to 3 of `_compute_bounded_curve`."""
    return _BuiltinLink(
        name,
        lambda eta, *extra: np.log(_compute_bounded_complement(eta, *extra)),
        lambda eta, *extra: np.log(_compute_bounded_curve(eta, *extra)),
        number=4,
        p1=_compute_bounded_curve,
    )


GUESSING, ASYMPTOTES, MIXTURE = map(_create_bounded_link, ("guessing", "asymptotes", "mixture"))
