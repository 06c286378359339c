"""Compare Stan's likelihood and priors with SciPy and with their definitions."""

import subprocess
from dataclasses import replace

import cmdstanpy
import numpy as np
import pytest
from helpers import ROOT, simulate_likert_responses
from scipy import integrate, stats
from scipy.special import softmax

from ogive.fitting.draws import pool_chains
from ogive.fitting.estimators import QUANTILES
from ogive.fitting.layout import Layout
from ogive.fitting.one_trait import FixedPriorPosterior, HierarchicalPosterior
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid
from ogive.fitting.sampling.latent import LatentApproximation
from ogive.fitting.sampling.sampler import Sampler, sample_posterior
from ogive.fitting.sampling.windows import Windows
from ogive.models.catalogue import MODELS
from ogive.models.priors import Priors

CATEGORY_COUNTS = np.array([2, 4, 2, 3])
LINKS = {"CLL": stats.gumbel_l, "NLL": stats.gumbel_r}


def compute_tail_probabilities(name, eta, values, item):
    """Return P(y >= c) and P(y < c), computed separately to avoid cancellation."""
    link = LINKS.get(name[1:], stats.logistic)
    tail_probabilities = np.array([link.cdf(eta), link.sf(eta)])
    if name == "FLEX":
        asymmetry = values["asymmetry"][0, item]
        k = np.linspace(-25, 25, 100_001)
        weights = softmax([k - 2, 0 * k, -k - 2], axis=0)
        mixture_weights = [np.interp(asymmetry, weights[0] - weights[2], row) for row in weights]
        cll, nll = stats.gumbel_l(0.45 / 0.707, 1 / 0.707), stats.gumbel_r(-0.45 / 0.707, 1 / 0.707)
        tail_probabilities = mixture_weights[1] * tail_probabilities + [
            mixture_weights[0] * getattr(cll, f)(eta) + mixture_weights[2] * getattr(nll, f)(eta)
            for f in ("cdf", "sf")
        ]
    c, u = (values[k][0, item] if k in values else 0 for k in ("guessing", "slipping"))
    return c + (1 - c - u) * tail_probabilities[0], u + (1 - c - u) * tail_probabilities[1]


def compute_category_probabilities(name, theta, values, item):
    """Return P(y = category) from the model's definition, as (category, point)."""
    d = np.split(values["d"][0], (CATEGORY_COUNTS - 1).cumsum())[item][:, None]
    scaled_theta = values["a"][0, item] * theta
    if name in ("GPCM", "Rasch"):
        return softmax(
            np.arange(CATEGORY_COUNTS[item])[:, None] * scaled_theta + np.vstack([0, d]), axis=0
        )
    at_least, below = compute_tail_probabilities(name, scaled_theta + d, values, item)
    inner_probabilities = np.where(
        at_least[1:] < 0.5, -np.diff(at_least, axis=0), np.diff(below, axis=0)
    )
    return np.vstack([below[0], inner_probabilities, at_least[-1]])


def get_log_density_offset(program):
    """Return the constant that Stan adds to the log density to prevent underflow."""
    return (program.data["design"][..., 0] * program.data["counts"]).sum()


def set_grid(likelihood, size):
    likelihood.grid = Grid.from_size(size)
    likelihood.windows = Windows.from_full_grid(likelihood.patterns, likelihood.grid)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("slope", [1, 6], ids=["moderate", "steep"])
def test_stan_and_numpy_likelihoods_match_numerical_integration(name, slope):
    codes = np.column_stack(
        [simulate_likert_responses(12, 4, n)[:, k] for k, n in enumerate(CATEGORY_COUNTS)]
    )
    codes[0, 1] = codes[3, [0, 2]] = -1
    patterns = Patterns.from_codes(codes, CATEGORY_COUNTS)
    likelihood = FixedPriorPosterior(Layout(MODELS[name], patterns, np.array([1, 1, -1, 1])), None)
    set_grid(likelihood, 600)
    point = likelihood.point + 0.3 * np.random.default_rng(0).standard_normal(likelihood.dimension)
    point[7 : 11 if MODELS[name].free_slopes else 8] += np.arcsinh(slope) - 1
    values = likelihood.compute_values(point[None])
    likelihood.typical_items = likelihood.build_items(values)

    theta = np.linspace(-9, 9, 6001)
    item_probabilities = [
        compute_category_probabilities(name, theta, values, item) for item in range(4)
    ]
    density = [
        np.prod([item_probabilities[i][c] for i, c in enumerate(row) if c >= 0], axis=0)
        for row in codes
    ]
    expected = np.log(integrate.simpson(density * stats.norm.pdf(theta), x=theta)).sum()

    program = likelihood.build_program()
    prior_program = replace(program, data=program.data | {"counts": 0 * program.data["counts"]})
    (log_posterior, gradient), (log_prior, _) = (
        variant.compute_log_density(point[None]) for variant in (program, prior_program)
    )
    offset = get_log_density_offset(program)
    assert log_posterior - log_prior - offset == pytest.approx(expected, abs=1e-4)
    assert likelihood.compute_log_lik(values) == pytest.approx(expected, abs=1e-4)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("name", "is_centred"), [*((name, False) for name in MODELS), ("FLEX", True)]
)
def test_reported_draws_have_the_likelihood_that_stan_sampled(name, is_centred):
    codes = np.column_stack(
        [simulate_likert_responses(40, 4, n)[:, k] for k, n in enumerate(CATEGORY_COUNTS)]
    )
    codes[0, 1] = codes[3, [0, 2]] = -1
    patterns, rng = Patterns.from_codes(codes, CATEGORY_COUNTS), np.random.default_rng(0)
    layout = Layout(MODELS[name], patterns, np.array([1, 1, -1, 1]))
    posterior = HierarchicalPosterior(layout, Priors(), rng)
    if is_centred:
        latent = LatentApproximation(layout, np.tile([0.3, 1.5, -1, 0, 1, 2], 3), 100 * np.eye(18))
        posterior.coordinates = replace(posterior.coordinates, latent=latent)
    set_grid(posterior, 40)
    program = posterior.build_program()
    assert any(program.data["centred"]) == is_centred
    prior_program = replace(program, data=program.data | {"counts": 0 * program.data["counts"]})
    points = rng.standard_normal((6, posterior.dimension))
    log_lik = program.compute_log_density(points)[0] - prior_program.compute_log_density(points)[0]
    expected = [
        posterior.compute_log_lik(posterior.convert_stan_draws(point[None])) for point in points
    ]
    assert log_lik - get_log_density_offset(program) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["2CLL", "2NLL"])
@pytest.mark.parametrize("probit", [-14, -60])
def test_log_density_and_gradient_are_accurate_in_the_tails(name, probit):
    """The response probability is about e^-25 or e^-110, below the precision of 1 - P."""
    sign = 1 if name == "2CLL" else -1
    codes = np.array([[sign > 0, 0], [-1, 1]], np.int8)
    likelihood = FixedPriorPosterior(
        Layout(MODELS[name], Patterns.from_codes(codes, np.full(2, 2)), np.ones(2)), None
    )
    likelihood.point[0] = sign * probit
    set_grid(likelihood, 60)
    likelihood.typical_items = likelihood.build_items(
        likelihood.compute_values(likelihood.point[None])
    )
    program = likelihood.build_program()
    (density,), (gradient,) = program.compute_log_density(likelihood.point[None])

    def compute_log_lik(step):
        return likelihood.compute_log_lik(likelihood.compute_values(likelihood.point[None] + step))

    offset = get_log_density_offset(program)
    assert density - offset == pytest.approx(compute_log_lik(0), abs=1e-6)
    numerical_gradient = [
        (compute_log_lik(step) - compute_log_lik(-step)) / 2e-5 for step in 1e-5 * np.eye(4)
    ]
    assert gradient == pytest.approx(numerical_gradient, abs=1e-5)


@pytest.mark.parametrize("name", ["2PL", "2CLL", "2NLL", "FLEX"])
@pytest.mark.parametrize("slope", [40, 150])
def test_nearly_deterministic_items_keep_a_finite_gradient(name, slope):
    codes = np.tri(6, 5, -1, dtype=np.int8)
    likelihood = FixedPriorPosterior(
        Layout(MODELS[name], Patterns.from_codes(codes, np.full(5, 2)), np.ones(5)), None
    )
    likelihood.point[5:10] = np.arcsinh(slope)
    set_grid(likelihood, 60)
    values, program = likelihood.compute_values(likelihood.point[None]), likelihood.build_program()
    density, gradient = program.compute_log_density(likelihood.point[None])
    offset = get_log_density_offset(program)
    assert density - offset == pytest.approx(likelihood.compute_log_lik(values))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("program", ["items", "two_tier"])
def test_stan_keeps_every_matrix_struct_of_arrays(program, tmp_path):
    options = ["--O1", "--debug-mem-patterns", f"--include-paths={ROOT / 'stan'}"]
    stanc = [f"{cmdstanpy.cmdstan_path()}/bin/stanc", *options, f"--o={tmp_path / 'out.hpp'}"]
    layouts = subprocess.check_output([*stanc, ROOT / "stan" / f"{program}.stan"], text=True)
    assert "SoA" in layouts
    assert "AoS" not in layouts


@pytest.mark.parametrize("name", ["2CLL", "3PL", "FLEX"])
def test_draws_follow_the_prior_without_responses(name):
    """Check every Jacobian of the sampler's coordinates."""
    priors, category_counts = (
        Priors(mu_b=(1, 0.7), s_b=(-0.5, 0.3), mu_a=(0.2, 0.3), s_a=5),
        np.array([2, 3, 2]),
    )
    layout = Layout(
        MODELS[name],
        Patterns.from_codes(np.full((2, 3), -1), category_counts),
        np.array([1, 1, -1]),
    )
    rng = np.random.default_rng(1)
    posterior = HierarchicalPosterior(layout, priors, rng)
    draws = pool_chains(
        sample_posterior(posterior, Sampler(chains=4, draws=2000, retries=0), QUANTILES, rng)[0]
    )
    a, b = np.abs(draws["a"]), draws["b"]
    deviation = (np.log(a) - draws["mu_a"]) / draws["s_a"]
    if name == "FLEX":
        b, deviation = (
            b * a / np.hypot(a, 0.5),
            stats.norm.ppf(stats.t.cdf(deviation / 0.6**0.5, 5)),
        )
    standardised = [
        (draws["mu_b"] - 1) / 0.7,
        (np.log(draws["s_b"]) + 0.5) / 0.3,
        (draws["mu_a"] - 0.2) / 0.3,
        stats.norm.isf(np.exp(-5 * draws["s_a"])),
        (b - draws["mu_b"]) / draws["s_b"],
        deviation,
        np.log(draws["d"][:, 1] - draws["d"][:, 2]),
    ]
    if name == "3PL":
        standardised.append(
            stats.norm.ppf((draws["guessing"][:, 0] / 0.6) ** 0.5) / np.hypot(1, 0.4)
        )
        assert not draws["guessing"][:, 1].any()
    for z in standardised:
        assert [z.mean(), z.std()] == pytest.approx([0, 1], abs=0.1)


def test_centring_changes_the_log_density_by_the_log_jacobian():
    patterns = Patterns.from_codes(simulate_likert_responses(80, 4, 2), np.full(4, 2))
    rng = np.random.default_rng(1)
    non_centred = HierarchicalPosterior(
        Layout(MODELS["FLEX"], patterns, np.ones(4)), Priors(), rng
    ).build_program()
    n = non_centred.data["n_free"]
    non_centred = replace(
        non_centred, data=non_centred.data | {"centre": np.zeros(n), "factor": np.eye(n)}
    )
    centred = replace(non_centred, data=non_centred.data | {"centred": [0, 0, 1]})

    points = 0.5 * rng.standard_normal((5, n + 5))
    sd_parameter = stats.expon.ppf(stats.norm.cdf(points[:, [n - 5]]), scale=0.8)
    scores = points[:, [n - 6]] + sd_parameter * points[:, n - 4 : n]
    centred_points = np.hstack([points[:, : n - 4], np.arcsinh(scores), points[:, n:]])
    jacobian = np.log(np.hypot(1, scores) / sd_parameter).sum(axis=1)
    expected = non_centred.compute_log_density(points)[0] + jacobian
    assert centred.compute_log_density(centred_points)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("sd_parameter", "centred"), [(0.5, False), (1.5, True)])
def test_scores_are_centred_only_for_a_large_item_sd(sd_parameter, centred):
    layout = Layout(
        MODELS["FLEX"],
        Patterns.from_codes(simulate_likert_responses(80, 4, 2), np.full(4, 2)),
        np.ones(4),
    )
    latent = LatentApproximation(
        layout, np.tile([0.3, sd_parameter, -1, 0, 1, 2], 3), 100 * np.eye(18)
    )
    assert list(latent.centred_mask) == [False, False, centred]
    sampled = latent.stan_approximation
    scores = 0.3 + stats.expon.ppf(stats.norm.cdf(sd_parameter), scale=0.8) * latent.mean[14:]
    expected = np.append(latent.mean[:14], np.arcsinh(scores) if centred else latent.mean[14:])
    assert sampled.mean == pytest.approx(expected, abs=0.02)
    assert np.linalg.inv(sampled.precision)[:14, :14] == pytest.approx(np.eye(14) / 100)
