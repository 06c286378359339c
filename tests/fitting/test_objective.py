"""The optimizer's log posterior: derivatives against finite differences, priors against Stan."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulate_likert_responses
from scipy.special import log_expit, log_ndtr

import ogive
from ogive.fitting.layout import Layout
from ogive.fitting.one_trait import FixedPriorPosterior
from ogive.fitting.optimization.objective import Objective
from ogive.fitting.optimization.parameterization import Parameterization
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid
from ogive.models.catalogue import MODELS

MIXED, BINARY = np.array([2, 4, 2, 3]), np.full(4, 2)
GRID = Grid.from_size(40)
POWER_LINK = ogive.Link(
    "LPE",
    lambda eta, power: np.log(-np.expm1(power * log_expit(eta))),
    lambda eta, power: power * log_expit(eta),
)
USER_MODELS = {
    "probit": ogive.Model("probit", ogive.Link("probit", lambda eta: log_ndtr(-eta), log_ndtr)),
    "LPE": ogive.Model("LPE", POWER_LINK, extra=[ogive.Parameter("exponent", "exp")]),
}
ALL_MODELS = MODELS | USER_MODELS


def build_objective(name, priors, n_categories=MIXED, missing=0.15, group_count=1):
    codes = np.column_stack(
        [
            simulate_likert_responses(90, 4, count)[:, item]
            for item, count in enumerate(n_categories)
        ]
    )
    codes[np.random.default_rng(0).random(codes.shape) < missing] = -1
    patterns = Patterns.from_codes(codes, n_categories)
    layout = Layout(ALL_MODELS[name], patterns, np.array([1, 1, -1, 1]))
    groups = [Patterns.from_codes(part, n_categories) for part in np.split(codes, group_count)]
    return Objective(Parameterization(layout, priors, group_count), groups)


def draw_point(objective, seed=0):
    start, bounds = objective.parameterization.build_start(), objective.parameterization.bounds
    point = start + 0.2 * np.random.default_rng(seed).standard_normal(len(start))
    return point.clip(bounds.lower + 0.05, bounds.upper - 0.05)


def assert_derivatives_match_finite_differences(objective):
    point = draw_point(objective)
    expansion = objective.expand(point, GRID)
    for direction in np.random.default_rng(1).standard_normal((3, len(point))):
        forward, backward = (
            objective.expand(point + step * direction, GRID) for step in (1e-4, -1e-4)
        )
        slope = (forward.value - backward.value) / 2e-4
        assert expansion.gradient @ direction == pytest.approx(slope, abs=1e-3)
        gradient_difference = (backward.gradient - forward.gradient) / 2e-4
        assert expansion.information @ direction == pytest.approx(
            gradient_difference, abs=1e-3 * np.abs(gradient_difference).max()
        )
    assert expansion.log_lik == pytest.approx(objective.compute_log_lik(point, GRID))


@pytest.mark.parametrize("priors", [None, "weak", "paper"])
@pytest.mark.parametrize("name", ALL_MODELS)
def test_derivatives_on_mixed_items_with_missing_responses(name, priors):
    assert_derivatives_match_finite_differences(build_objective(name, priors))


@pytest.mark.parametrize(("name", "n_categories"), [("2PL", BINARY), ("GPCM", MIXED)])
def test_closed_form_derivatives_on_complete_responses(name, n_categories):
    assert_derivatives_match_finite_differences(
        build_objective(name, None, n_categories, missing=0)
    )


@pytest.mark.parametrize("priors", [None, "weak"])
@pytest.mark.parametrize("name", ["Rasch", "GRM", "GPCM", "FLEX"])
def test_derivatives_with_groups_and_freed_items(name, priors):
    objective = build_objective(name, priors, group_count=3).free_items([2, 1])
    assert_derivatives_match_finite_differences(objective)


@pytest.mark.parametrize("name", ["2PL", "GRM", "3PL"])
def test_approximate_information_is_an_upper_bound(name):
    objective = build_objective(name, None)
    exact, approximate = (
        objective.expand(draw_point(objective), GRID, is_exact) for is_exact in (True, False)
    )
    excess = np.linalg.eigvalsh(approximate.information - exact.information)
    assert excess.min() > -1e-3
    assert excess.max() < 0.05 * np.linalg.eigvalsh(exact.information).max()


@pytest.mark.parametrize("name", ["3PL", "FLEX"])
def test_information_with_steep_items_and_extras_at_their_bounds(name):
    objective = build_objective(name, None)
    bounds, point = objective.parameterization.bounds, draw_point(objective)
    is_extra = bounds.lower == 0
    point[is_extra], point[7:11] = 0, np.arcsinh(5)
    direction = np.random.default_rng(1).standard_normal(len(point)) * ~is_extra
    forward, backward = (objective.expand(point + step * direction, GRID) for step in (1e-4, -1e-4))
    expected = (backward.gradient - forward.gradient)[~is_extra] / 2e-4
    actual = (objective.expand(point, GRID).information @ direction)[~is_extra]
    assert actual == pytest.approx(expected, abs=0.01 * np.abs(expected).max())


def test_reflection_preserves_the_likelihood_of_groups():
    objective = build_objective("GRM", None, group_count=3).free_items([1])
    point = draw_point(objective)
    reflected = objective.parameterization.reflect(point)
    assert objective.parameterization.is_reflected(reflected)
    expected = objective.compute_log_lik(point, GRID)
    assert objective.compute_log_lik(reflected, GRID) == pytest.approx(expected)


def test_gradient_at_a_bound_is_the_one_sided_derivative():
    objective = build_objective("3PL", None, BINARY)
    point = draw_point(objective)
    point[-1] = 0
    shifted = point + 1e-7 * (np.arange(len(point)) == len(point) - 1)
    expansion = objective.expand(point, GRID)
    expected = (objective.expand(shifted, GRID).value - expansion.value) / 1e-7
    assert expansion.gradient[-1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("priors", ["weak", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_log_prior_matches_stan(name, priors):
    objective = build_objective(name, priors)
    parameterization, points = (
        objective.parameterization,
        [draw_point(objective, k) for k in range(4)],
    )
    expansions = [objective.expand(point, GRID) for point in points]
    program = FixedPriorPosterior(parameterization.item_layout, priors).build_program()
    prior_only = replace(program, data=program.data | {"counts": 0 * program.data["counts"]})
    stan_points = np.array([parameterization.convert_to_stan(point) for point in points])
    expected = prior_only.compute_log_density(stan_points)[0]
    assert [expansion.value - expansion.log_lik for expansion in expansions] == pytest.approx(
        expected, abs=1e-8
    )


@pytest.mark.parametrize("name", ["1PL", "GPCM", "FLEX"])
def test_stan_point_gives_the_same_items(name):
    objective = build_objective(name, "weak")
    parameterization, point = objective.parameterization, draw_point(objective)
    posterior = FixedPriorPosterior(parameterization.item_layout, "weak")
    values = posterior.compute_values(parameterization.convert_to_stan(point)[None])
    for key, expected in parameterization.compute_values(point[None]).items():
        assert values[key] == pytest.approx(expected)
