"""The built-in generators, which draw a test's true items.

A generator's keyword arguments are its options in a config. `**shape` stands for the options of
`draw_slopes_and_locations`. `CURVE_DESCRIPTIONS` gives the formula of every generator.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ogive.fitting.quadrature import Grid
from ogive.models.families import GRADED, PARTIAL_CREDIT, Family
from ogive.models.items import get_threshold_mask
from ogive.models.links import CLL, LOGIT, NLL
from ogive.responses.limits import MAX_CATEGORY_COUNT
lazy from ogive.scoring.calibration_file import read_calibration

type Rng = np.random.Generator
type Curve = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class TrueItems:
    """The true items of a test, as returned by a generator.

    Args:
        curve: Function from abilities (ability, 1) to P(y = 1) with shape (ability, item). For
            ordered items it returns P(y >= category) with shape (ability, item, category), from
            category 1, with NaN for a category that an item lacks. Methods are scored against it,
            and by default responses are drawn from it. It may be None if `sample` is set.
        respond: Function of the abilities and a random generator that returns the response
            probabilities, in the shape of `curve`. Set it if they differ from the true curve.
        parameters: True item parameters by name, with shape (item,).
        sample: Function of the abilities (person, 1) and a random generator that draws the data
            itself. It returns codes 0, 1, ... with shape (person, item), and -1 for missing.
    """

    curve: Curve | None = None
    respond: Callable[[np.ndarray, Rng], np.ndarray] | None = None
    _: KW_ONLY
    parameters: Mapping[str, Any] = field(default_factory=dict)
    sample: Callable[[np.ndarray, Rng], np.ndarray] | None = None


type Generator = Callable[..., TrueItems]


def draw_slopes_and_locations(
    rng: Rng,
    n_items: int,
    a_mean: float = 1.5,
    a_sd: float = 0.5,
    b_mean: float = 0.0,
    b_sd: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw slopes `a` and locations `b` from normal distributions, each with shape (item,)."""
    return rng.normal(a_mean, a_sd, n_items), rng.normal(b_mean, b_sd, n_items)


def _build_binary_items(
    a: np.ndarray, b: np.ndarray, inverse_link: Curve, **extra_parameters: np.ndarray
) -> TrueItems:
    """Build items with P(y = 1) = inverse_link(a (θ − b))."""
    parameters = {"a": a, "b": b, "d": -a * b, **extra_parameters}
    return TrueItems(lambda theta: inverse_link(a * (theta - b)), parameters=parameters)


def generate_2pl(rng: Rng, n_items: int, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    return _build_binary_items(a, b, LOGIT.compute_probability)


def generate_cll(rng: Rng, n_items: int, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    return _build_binary_items(a, b, CLL.compute_probability)


def generate_nll(rng: Rng, n_items: int, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    return _build_binary_items(a, b, NLL.compute_probability)


def generate_mixed_links(rng: Rng, n_items: int, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    links = LOGIT, CLL, NLL
    link_indices = rng.integers(len(links), size=n_items)

    def compute_probability(eta: np.ndarray) -> np.ndarray:
        return np.choose(link_indices, [link.compute_probability(eta) for link in links])

    return _build_binary_items(a, b, compute_probability)


def generate_4pl(
    rng: Rng, n_items: int, guessing: float = 0.2, slipping: float = 0.1, **shape: float
) -> TrueItems:
    if min(guessing, slipping) < 0 or guessing + slipping >= 1:
        raise ValueError(
            "guessing and slipping must be at least 0, and sum to less than 1 "
            f"(got {guessing} and {slipping})"
        )
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    return _build_binary_items(
        a,
        b,
        lambda eta: guessing + (1 - guessing - slipping) * LOGIT.compute_probability(eta),
        guessing=np.full(n_items, guessing),
        slipping=np.full(n_items, slipping),
    )


def generate_3pl(rng: Rng, n_items: int, guessing: float = 0.2, **shape: float) -> TrueItems:
    return generate_4pl(rng, n_items, guessing, slipping=0, **shape)


def generate_lpe(rng: Rng, n_items: int, exponent_sd: float = 0.8, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    exponent = rng.lognormal(0, exponent_sd, n_items)
    return _build_binary_items(
        a, b, lambda eta: LOGIT.compute_probability(eta) ** exponent, exponent=exponent
    )


def generate_2mpl(
    rng: Rng,
    n_items: int,
    correlation: float = 0.3,
    second_trait: Literal["zero", "integrated"] = "zero",
) -> TrueItems:
    """Draw items that measure two correlated traits.

    The true curve fixes the second trait at 0, or integrates it out conditional on the first.
    """
    if abs(correlation) > 1:
        raise ValueError(f"correlation must be between -1 and 1 (got {correlation})")
    a1, a2, d = rng.normal([[1.5], [0.5], [0.0]], [[0.5], [0.25], [1.0]], (3, n_items))

    def compute_probability(theta: np.ndarray, residual: np.ndarray) -> np.ndarray:
        theta2 = correlation * theta + np.sqrt(1 - correlation**2) * residual
        return LOGIT.compute_probability(a1 * theta + a2 * theta2 + d)

    def compute_curve(theta: np.ndarray) -> np.ndarray:
        if second_trait == "zero":
            return LOGIT.compute_probability(a1 * theta + d)
        grid = Grid.from_size(60)
        probabilities = compute_probability(theta, grid.nodes[:, None, None])
        return np.tensordot(np.exp(grid.log_weights), probabilities, 1)

    def draw_probabilities(theta: np.ndarray, rng: Rng) -> np.ndarray:
        return compute_probability(theta, rng.standard_normal(theta.shape))

    return TrueItems(compute_curve, draw_probabilities, parameters={"a": a1, "a2": a2, "d": d})


def compute_stukel_probability(
    eta: np.ndarray, la: np.ndarray | float, ua: np.ndarray | float
) -> np.ndarray:
    """Apply Stukel's (1988) generalised logistic link, with tail shapes `la` and `ua`.

    `la` applies where `eta` is negative, and `ua` where it is positive.
    """
    alpha = np.where(eta > 0, ua, la)
    magnitude = np.maximum(np.abs(alpha), 1e-100)  # both forms tend to |eta| as alpha tends to 0
    scaled = magnitude * np.abs(eta)
    h = np.where(alpha > 0, np.expm1(np.minimum(scaled, 100)), np.log1p(scaled)) / magnitude
    return LOGIT.compute_probability(np.sign(eta) * h)


def generate_gll_la(rng: Rng, n_items: int, alpha_sd: float = 0.5, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    la = rng.normal(0, alpha_sd, n_items)
    return _build_binary_items(a, b, lambda eta: compute_stukel_probability(eta, la, 0), la=la)


def generate_gll_ua(rng: Rng, n_items: int, alpha_sd: float = 0.5, **shape: float) -> TrueItems:
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    ua = rng.normal(0, alpha_sd, n_items)
    return _build_binary_items(a, b, lambda eta: compute_stukel_probability(eta, 0, ua), ua=ua)


def _generate_ordered_items(
    family: Family, rng: Rng, n_items: int, n_categories: int, gap: float, **shape: float
) -> TrueItems:
    if not 2 <= n_categories <= MAX_CATEGORY_COUNT:
        raise ValueError(
            f"n_categories must be from 2 to {MAX_CATEGORY_COUNT} (got {n_categories})"
        )
    if gap <= 0:
        raise ValueError(f"gap must be above 0 (got {gap})")
    a, b = draw_slopes_and_locations(rng, n_items, **shape)
    offsets = (gap * rng.uniform(0.5, 1.5, (n_categories - 1, n_items))).cumsum(axis=0)
    steps = -a * b - np.abs(a) * (offsets - offsets.mean(axis=0))  # (threshold, item)

    def compute_curve(theta: np.ndarray) -> np.ndarray:
        eta = (a * theta)[:, None] + steps
        return (
            family.compute_curves(LOGIT, eta, [], np.ones(steps.shape, bool))
            .swapaxes(1, 2)
            .clip(0, 1)
        )

    intercepts = steps if family.ordered else steps.cumsum(axis=0)
    named_intercepts = {f"d{category}": values for category, values in enumerate(intercepts, 1)}
    return TrueItems(compute_curve, parameters={"a": a, "b": b, **named_intercepts})


def generate_grm(
    rng: Rng, n_items: int, n_categories: int = 5, gap: float = 0.8, **shape: float
) -> TrueItems:
    return _generate_ordered_items(GRADED, rng, n_items, n_categories, gap, **shape)


def generate_gpcm(
    rng: Rng, n_items: int, n_categories: int = 5, gap: float = 0.8, **shape: float
) -> TrueItems:
    return _generate_ordered_items(PARTIAL_CREDIT, rng, n_items, n_categories, gap, **shape)


def generate_calibrated(rng: Rng, n_items: int, path: str) -> TrueItems:
    """Repeat the items of the calibration at `path`, and sample the remainder of `n_items`."""
    calibration = read_calibration(Path(path).expanduser())
    threshold_mask = get_threshold_mask(calibration.n_categories).T  # (item, threshold)
    all_indices = np.arange(len(calibration.n_categories))
    repeat_count, remainder = divmod(n_items, len(all_indices))
    sampled_indices = np.sort(rng.permutation(all_indices)[:remainder])
    item_indices = np.append(np.tile(all_indices, repeat_count), sampled_indices)

    def compute_curve(theta: np.ndarray) -> np.ndarray:
        padded = np.full((len(theta), *threshold_mask.shape), np.nan)
        padded[:, threshold_mask] = calibration.compute_mean_curves(theta[:, 0])
        return padded[:, item_indices]

    return TrueItems(compute_curve)


GENERATORS: dict[str, Generator] = {
    "2PL": generate_2pl,
    "2MPL": generate_2mpl,
    "GLL_la": generate_gll_la,
    "GLL_ua": generate_gll_ua,
    "3PL": generate_3pl,
    "4PL": generate_4pl,
    "CLL": generate_cll,
    "NLL": generate_nll,
    "mixed": generate_mixed_links,
    "LPE": generate_lpe,
    "GRM": generate_grm,
    "GPCM": generate_gpcm,
    "calibrated": generate_calibrated,
}
# The true curve of every built-in generator, as a report states it.
CURVE_DESCRIPTIONS = {
    "2PL": "logistic(a (θ − b))",
    "2MPL": "logistic(a1 θ1 + a2 θ2 + d), with a1 ~ N(1.5, 0.5), a2 ~ N(0.5, 0.25) and d ~ N(0, 1)",
    "GLL_la": "Stukel's link of a (θ − b), with its lower tail bent by N(0, alpha_sd)",
    "GLL_ua": "Stukel's link of a (θ − b), with its upper tail bent by N(0, alpha_sd)",
    "3PL": "logistic(a (θ − b)) above a lower asymptote",
    "4PL": "logistic(a (θ − b)) between a lower and an upper asymptote",
    "CLL": "the complementary log-log of a (θ − b)",
    "NLL": "the negative log-log of a (θ − b)",
    "mixed": "a logistic, CLL or NLL curve of a (θ − b) for each item, with equal probabilities",
    "LPE": "logistic(a (θ − b)) to a power, whose log is N(0, exponent_sd)",
    "GRM": "graded responses, with thresholds centred on b that are gap × U(0.5, 1.5) apart",
    "GPCM": "generalised partial credit, with steps centred on b that are gap × U(0.5, 1.5) apart",
    "calibrated": "the mean curves of a calibration's items, repeated and then sampled to n_items",
}
