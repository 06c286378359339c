from dataclasses import replace

import numpy as np
import psutil
import pytest
from helpers import as_codes, simulate_binary_responses
from hypothesis import given
from hypothesis import strategies as st

from ogive.errors import StanError
from ogive.fitting.layout import Layout
from ogive.fitting.one_trait import HierarchicalPosterior
from ogive.fitting.patterns import Patterns
from ogive.fitting.sampling import cmdstan
from ogive.fitting.sampling.cmdstan import Segment
from ogive.fitting.sampling.convergence import compute_bulk_ess, compute_rhat
from ogive.fitting.sampling.kernels import (
    MAX_STEP_COUNT,
    MIN_ACCEPTANCE,
    Nuts,
    StaticHmc,
    estimate_inverse_metric,
)
from ogive.fitting.sampling.sampler import (
    MAX_CHAIN_LENGTH_FACTOR,
    Diagnostics,
    FitCheck,
    Sampler,
    select_refit_sampler,
    tighten_kernel,
)
from ogive.models.catalogue import MODELS
from ogive.models.priors import Priors

ADAPTED_NUTS = Nuts(0.3, max_depth=6, warmup_iterations=300, adapts_metric=True)


@pytest.fixture(scope="module")
def program():
    patterns = Patterns.from_codes(as_codes(simulate_binary_responses(60, 5)), np.full(5, 2))
    layout = Layout(MODELS["2CLL"], patterns, np.ones(5))
    return HierarchicalPosterior(layout, Priors(), np.random.default_rng(0)).build_program()


def summarize_moments(chains):
    """Return the means and squared MCSEs of the parameters and of their squares."""
    moments = np.moveaxis(np.concatenate([chains.points, chains.points**2], axis=2), 2, 0)
    return moments.mean(axis=(1, 2)), moments.var(axis=(1, 2)) / compute_bulk_ess(moments)


def test_static_hmc_agrees_with_adapted_nuts(program):
    static_chains = program.start_chains(StaticHmc(5), 2, Segment(2000, seed=1))
    static_chains = program.extend_chains(static_chains, Segment(2000, seed=2))
    nuts_chains = program.start_chains(ADAPTED_NUTS, 2, Segment(4000, seed=3))
    means, variances = zip(*map(summarize_moments, (static_chains, nuts_chains)), strict=True)
    assert np.abs((means[0] - means[1]) / np.sqrt(sum(variances))).max() < 4


@pytest.mark.filterwarnings("error")
def test_static_hmc_reports_divergences_of_an_unstable_integrator(program):
    segment = Segment(100, seed=1)
    stiff_program = replace(program, data=program.data | {"factor": 12 * program.data["factor"]})
    stiff_program.data["counts"] = 0 * program.data["counts"]  # keeps the initial density finite
    assert not program.start_chains(StaticHmc(8), 2, segment).is_divergent.any()
    assert stiff_program.start_chains(StaticHmc(8), 2, segment).is_divergent.mean() > 0.5


@pytest.mark.parametrize("kernel", [StaticHmc(5), Nuts(0.3, 4), ADAPTED_NUTS], ids=repr)
def test_draws_do_not_depend_on_cores_or_progress(program, kernel):
    def sample_points(**options):
        chains = program.start_chains(kernel, 3, Segment(30, 1, **options))
        return program.extend_chains(chains, Segment(20, 2, **options)).points

    points = sample_points()
    assert points.shape == (3, 50, 14)
    assert not np.array_equal(points[0], points[1])
    np.testing.assert_array_equal(sample_points(cores=2, progress=True), points)


@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.95])
def test_truncated_output_is_an_error(program, monkeypatch, kept_fraction):
    read_stan_csv = cmdstan._read_stan_csv

    def read_truncated_csv(path, *arguments):
        text = path.read_text()
        path.write_text(text[: int(kept_fraction * len(text))])
        return read_stan_csv(path, *arguments)

    monkeypatch.setattr(cmdstan, "_read_stan_csv", read_truncated_csv)
    with pytest.raises(StanError, match="is full"):
        program.start_chains(StaticHmc(5), 2, Segment(100, seed=1))


def test_a_failed_process_reports_its_output(program):
    invalid_program = replace(program, data=program.data | {"priors": 9})
    with pytest.raises(StanError, match="priors is 9"):
        invalid_program.start_chains(StaticHmc(5), 2, Segment(100, seed=1))


def test_a_failed_optimization_reports_its_output(program):
    with pytest.raises(StanError, match="priors is 9"):
        replace(program, data=program.data | {"priors": 9}).optimize(np.zeros(8))


def test_an_interrupt_kills_every_chain(program, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        program.start_chains(StaticHmc(5), 4, Segment(10**8, seed=1, cores=2, progress=True))
    assert not [child for child in psutil.Process().children() if "items" in child.name()]


@pytest.mark.filterwarnings("error")
def test_chains_that_never_move_have_a_huge_rhat():
    assert compute_rhat(np.repeat([[[0.0], [1.0]]], 100, axis=2)).item() > 100


@given(st.integers(1, MAX_STEP_COUNT))
def test_stan_derives_the_step_count_from_the_arguments(step_count):
    arguments = StaticHmc(step_count).build_arguments()
    values = dict(argument.split("=") for argument in arguments if "=" in argument)
    assert int(float(values["int_time"]) / float(values["stepsize"])) == step_count


@given(st.integers(1, MAX_STEP_COUNT - 1), st.floats(0, 1))
def test_only_low_acceptance_adds_steps(step_count, acceptance):
    kernel = StaticHmc(step_count)
    successor = kernel.select_successor(kernel.step_size, round(acceptance, 2))
    assert (successor.step_count > step_count) == (round(acceptance, 2) < MIN_ACCEPTANCE)
    assert step_count <= successor.step_count <= MAX_STEP_COUNT


@given(st.integers(20, 100_000).map(lambda count: 10 * count))
def test_a_refit_may_take_twice_the_draws_of_its_fit(draw_count):
    sampler = select_refit_sampler(Diagnostics(500, 1, 0, 0, 20, draw_count))
    assert MAX_CHAIN_LENGTH_FACTOR * sampler.chains * sampler.draws >= 2 * draw_count
    assert replace(sampler, draws=Sampler.draws) == Sampler()


def test_retries_become_stricter():
    assert tighten_kernel(StaticHmc(5), [FitCheck.GRID]) == StaticHmc(5)
    assert tighten_kernel(StaticHmc(5), [FitCheck.DIVERGENCES]) == StaticHmc(10)
    second = tighten_kernel(StaticHmc(5), [FitCheck.ESS, FitCheck.DIVERGENCES])
    third = tighten_kernel(second, [FitCheck.DIVERGENCES])
    assert second.adapts_metric
    assert third.max_depth > second.max_depth
    assert third.target_acceptance > second.target_acceptance


@pytest.mark.parametrize("dimension", [20, 400])
def test_metric_rescales_coordinates_without_unit_variance(dimension):
    sd = np.append([3, 0.7], np.ones(dimension - 2))
    points = sd * np.random.default_rng(0).standard_normal((2, 1000, dimension))
    assert estimate_inverse_metric(points, StaticHmc(5)) == pytest.approx(sd**2, rel=0.1)


def test_a_diagonal_metric_limits_the_scale_of_a_coordinate():
    points = np.random.default_rng(0).standard_normal((2, 200, 400))
    points[..., 0] *= 6
    assert estimate_inverse_metric(points, StaticHmc(5))[0] == 9


def test_metric_rescales_an_overdispersed_oblique_direction():
    covariance = np.eye(20) + 0.3
    points = np.random.default_rng(0).multivariate_normal(np.zeros(20), covariance, (2, 2000))
    assert estimate_inverse_metric(points, StaticHmc(5)) == pytest.approx(covariance, abs=0.1)
