"""The bounded trust-region optimizer, on functions with known maxima."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from ogive.fitting.likelihood import Quadratic
from ogive.fitting.optimization.newton import Bounds, maximize

UNBOUNDED = Bounds(np.full(2, -np.inf), np.full(2, np.inf))


def expand_rosenbrock(point):
    return Quadratic(-optimize.rosen_der(point), optimize.rosen_hess(point), -optimize.rosen(point))


@given(st.integers(0, 10_000), st.integers(1, 8))
def test_bounded_least_squares_matches_scipy(seed, size):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((size + 2, size)) + 2 * rng.standard_normal((size + 2, 1))
    target, bounds = 3 * rng.standard_normal(size + 2), Bounds(-rng.random(size), rng.random(size))

    def expand(point):
        return Quadratic.from_residuals(matrix @ point - target, matrix)

    result = maximize(expand, np.zeros(size), bounds, tolerance=1e-9, max_iterations=100)
    expected = optimize.lsq_linear(matrix, target, (bounds.lower, bounds.upper), method="bvls")
    assert result.converged
    assert result.next_point == pytest.approx(expected.x, abs=1e-4)


@given(st.floats(-4, 4), st.floats(-4, 4))
def test_indefinite_information_still_leads_to_the_maximum(x, y):
    result = maximize(expand_rosenbrock, np.array([x, y]), UNBOUNDED, 1e-9, max_iterations=200)
    assert result.next_point == pytest.approx([1, 1], abs=1e-4)


def test_iteration_limit_returns_an_improved_point_as_unconverged():
    start = np.array([-3.0, 2.0])
    result = maximize(expand_rosenbrock, start, UNBOUNDED, 1e-9, max_iterations=3)
    assert not result.converged
    assert optimize.rosen(result.point) < optimize.rosen(start)


def test_a_step_to_an_undefined_value_is_shortened():
    def expand(point):  # log(x) - 10 x, with a tenth of its curvature
        if point[0] <= 0:
            return Quadratic(np.full(1, np.nan), np.full((1, 1), np.nan), np.nan)
        return Quadratic(1 / point - 10, 0.1 / point[None] ** 2, np.log(point[0]) - 10 * point[0])

    bounds = Bounds(np.array([-np.inf]), np.array([np.inf]))
    result = maximize(expand, np.array([0.4]), bounds, 1e-9, max_iterations=200)
    assert result.point == pytest.approx([0.1], abs=1e-4)
