from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy.special import expit

import ogive
from ogive.bundled import EXAMPLES
from ogive.fitting.sampling.cmdstan import Segment
from ogive.fitting.sampling.kernels import Nuts
from ogive.fitting.two_tier import TwoTierPosterior

SLOPES, INTERCEPTS, SPECIFIC_SLOPES = np.array(
    [[1.0, 1.3, 1.6, 1.2, 1.5], [-1, -0.5, 0, 0.5, 1], [0.8, 1, 1.2, 0.9, 1.1]]
)
MEANS = np.array([0, 0.3, 0.6])
COVARIANCE = np.array([[1, 0.6, 0.4], [0.6, 1.2, 0.7], [0.4, 0.7, 0.9]])


def simulate_two_tier_codes(n_persons):
    """Simulate codes as (person, time, item), with 20% dropout at the last time."""
    rng = np.random.default_rng(0)
    theta = rng.multivariate_normal(MEANS, COVARIANCE, n_persons)[..., None]
    p = expit(
        SLOPES * theta + SPECIFIC_SLOPES * rng.standard_normal((n_persons, 1, 5)) + INTERCEPTS
    )
    codes = (rng.random(p.shape) < p).astype(np.int8)
    codes[: n_persons // 5, 2] = -1
    return codes


def build_long_frame(codes, times):
    index = pd.MultiIndex.from_product([range(len(codes)), times], names=["id", "time"])
    frame = pd.DataFrame(codes.reshape(-1, 5), index, [f"q{k}" for k in range(5)])
    return frame[(frame >= 0).all(axis=1)].reset_index()


def test_likelihood_matches_gauss_hermite_integration():
    codes = simulate_two_tier_codes(20)
    codes[5, 0, 1] = codes[6, :, 3] = -1
    posterior = TwoTierPosterior(codes, list("123"), None, sampling=False)
    cholesky = np.linalg.cholesky(COVARIANCE)
    posterior._direction, posterior._resolution = np.ones(5), 3
    point = np.r_[
        np.arcsinh(SLOPES),
        INTERCEPTS,
        SPECIFIC_SLOPES,
        MEANS[1],
        cholesky[1, :2],
        MEANS[2],
        cholesky[2],
    ]

    x, w = np.polynomial.hermite_e.hermegauss(21)
    w, node_indices = w / w.sum(), np.indices((21, 21, 21)).reshape(3, -1).T
    theta = MEANS + x[node_indices] @ cholesky.T
    p = expit(
        SLOPES * theta[:, None, :, None] + SPECIFIC_SLOPES * x[:, None, None] + INTERCEPTS
    )  # (node, gamma, time, item)
    expected = 0
    for y in codes:
        likelihood = np.select([y == 1, y == 0], [p, 1 - p], 1).prod(axis=2)
        expected += np.log((w @ likelihood).prod(axis=1) @ w[node_indices].prod(axis=1))
    actual = posterior.compute_log_lik(posterior.compute_values(point[None]))
    assert actual == pytest.approx(expected, abs=1e-3)


def test_estimates_for_two_times_match_mirt():
    frame = pd.read_csv(EXAMPLES["sai"]).query("time <= 2")
    result = ogive.stability(frame, "two-tier", "mml", id="id", time="time", dichotomize=2)
    actual = result.parameters.query("model == 'two-tier'").set_index(["item", "parameter"])
    expected = (
        pd.read_csv(ROOT / "tests/reference/two_tier.csv", index_col="item").stack().to_dict()
    )
    expected |= {("", "mean_2"): 0.134, ("", "variance_2"): 1.326, ("", "covariance_1_2"): 0.801}
    assert actual["estimate"].to_dict() == pytest.approx(expected, abs=0.1)
    assert result.fits["log_lik"].iloc[-1] == pytest.approx(-896.982, abs=0.05)


def test_three_times_recover_parameters_and_reduce_delta():
    frame = build_long_frame(simulate_two_tier_codes(2000), ["pre", "post", "follow-up"]).iloc[::-1]
    result = ogive.stability(frame, "two-tier", id="id", time="time")
    actual = result.parameters.query("time == 'pre+post+follow-up'")
    truth = [*SLOPES, *INTERCEPTS, *SPECIFIC_SLOPES, 0.3, 1.2, 0.6, 0.6, 0.9, 0.4, 0.7]
    assert ((actual["estimate"] - truth).abs() < 3.5 * actual["se"]).all()
    assert actual["se"].max() < 0.25
    assert result.stability.query("theta == 0")["delta"].is_monotonic_decreasing


def test_mcmc_agrees_with_map():
    frame = build_long_frame(simulate_two_tier_codes(400)[:, :2], [1, 2])
    result = ogive.stability(frame, "two-tier", "map,mcmc", priors="paper", id="id", time="time")
    table = result.parameters.query("model == 'two-tier'")
    mode, posterior = (rows.reset_index() for _, rows in table.groupby("estimator"))
    assert ((mode["estimate"] - posterior["estimate"]).abs() < 0.6 * mode["se"]).all()
    assert (result.fits["message"] == "").all()


def test_with_no_responses_mcmc_follows_the_priors_of_the_traits():
    posterior = TwoTierPosterior(simulate_two_tier_codes(20), list("123"), "weak", sampling=True)
    posterior.factor, posterior._resolution = 0.3 * np.eye(22), 1e-3
    program = posterior.build_program()
    program = replace(program, data=program.data | {"counts": 0 * program.data["counts"]})
    kernel = Nuts(0.3, 8, 0.9, warmup_iterations=300, adapts_metric=True)
    points = program.start_chains(kernel, 2, Segment(3000, seed=1)).points
    values = list(posterior.convert_stan_draws(np.concatenate(points)).values())
    mean2, var2, cov12, mean3, var3, cov13, cov23 = values[3:-1]
    for z in (mean2, mean3, np.log(var2), np.log(var3)):
        assert [z.mean(), z.std()] == pytest.approx([0, 1], abs=0.08)
    for r in (cov12 / var2**0.5, cov13 / var3**0.5, cov23 / (var2 * var3) ** 0.5):
        assert [r.mean(), r.var()] == pytest.approx([0, 1 / 4], abs=0.03)  # LKJ(1) in 3 dimensions


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["T10", "T2", "T1"], "T1, T2, T10"),
        (["6 weeks", "3 months", "1 year"], "6 weeks, 3 months, 1 year"),
        (["2024-03-01", "2023-09-15", "2024-01-20"], "2023-09-15, 2024-01-20, 2024-03-01"),
    ],
)
def test_times_are_sorted_by_number_or_date(times, order):
    result = ogive.stability(build_long_frame(simulate_two_tier_codes(50), times), time="time")
    assert f"Times, in order: {order}." in result.metadata["read"]


def test_single_time_raises():
    with pytest.raises(ogive.UserError, match="2 to 4 times"):
        ogive.stability("blot", "two-tier")


def test_explicit_time_order_is_used_and_boundary_is_reported():
    codes = simulate_two_tier_codes(150)[:, [0, 0]]
    is_replaced = np.random.default_rng(1).random((150, 5)) < 0.5
    codes[:, 1] = np.where(is_replaced, np.roll(codes[:, 0], 1, axis=1), codes[:, 0])
    result = ogive.stability(
        build_long_frame(codes, ["b", "a"]), "two-tier", time="time", times="a,b"
    )
    assert list(result.fits["time"]) == ["a", "a+b"]
    assert "boundary" in repr(result)
    assert "times a and b correlate 1.000" in result.fits["message"][1]
