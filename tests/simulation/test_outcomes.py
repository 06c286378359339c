import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ogive import Curves, Estimate, Truth
from ogive.simulation.monte_carlo import ReplicatedScores, compute_mean_and_mcse, compute_rmse_terms
from ogive.simulation.outcomes import OUTCOMES, MissingFieldError, apply_outcome

TRUTH = Truth(np.array([-1.0, 0, 1]), {"a": np.ones(3)}, np.full((1, 3), 0.6), np.full(3, 2))


def compute_scores(outcome, **fields):
    result = apply_outcome(OUTCOMES[outcome], Estimate(**fields), TRUTH)
    return {name: score.average_over_items().values.item() for name, score in result.items()}


def get_failures(outcome, truth=TRUTH, **fields):
    result = apply_outcome(outcome, Estimate(**fields), truth)
    return {name: score.non_finite.count for name, score in result.items() if score.non_finite}


def test_curve_scores_match_manual_calculation():
    p = np.array([[0.5, 0.9, 0.8]])
    result = compute_scores("curves", curves=Curves(p, p - [0.2, 0.2, np.inf], p + 0.2))
    assert list(result.values()) == pytest.approx([(0.14 / 3) ** 0.5, 0.4 / 3, 2 / 3])


def test_nan_bound_fails_only_coverage():
    p = np.array([[0.5, 0.9, 0.8]])
    curves = Curves(p, p - [0.2, 0.2, np.nan], p + 0.2)
    assert get_failures(OUTCOMES["curves"], curves=curves) == {"curves_coverage": 1}


@given(st.lists(st.tuples(*[st.sampled_from([0.0, 1.0, np.nan, np.inf])] * 2), min_size=1))
def test_non_finite_estimate_fails_only_where_the_truth_is_finite(pairs):
    estimated, true = np.array(pairs).T
    expected = sum(math.isfinite(target) and not math.isfinite(value) for value, target in pairs)
    truth = replace(TRUTH, parameters={"a": true})
    failures = get_failures(OUTCOMES["parameters"], truth, parameters={"a": estimated})
    assert failures.get("a_rmse", 0) == expected


def test_outcome_fails_if_it_reads_only_nan():
    def score_rejection(estimate, truth):
        return {"rejects": estimate.values["p"] < 0.05}

    assert get_failures(score_rejection, values={"p": np.nan, "df": 1}) == {"rejects": 1}


def test_nan_among_finite_values_is_not_a_failure():
    estimate = Estimate(values={"p": np.nan, "df": 1})
    scores = apply_outcome(lambda estimate, _: estimate.values, estimate, TRUTH)
    assert {name: score.non_finite for name, score in scores.items()} == {"p": None, "df": None}


def test_theta_scores_match_manual_calculation():
    theta = np.array([-1.0, 1, 3])
    result = compute_scores("theta", theta=theta, intervals={"theta": (theta - 1.5, theta + 1.5)})
    expected = {"rmse": (5 / 3) ** 0.5, "bias": 1, "coverage": 2 / 3, "correlation": 1}
    assert result == pytest.approx({f"theta_{name}": value for name, value in expected.items()})


def test_parameter_scores_cover_only_parameters_in_the_truth():
    result = compute_scores(
        "parameters", parameters={"a": np.array([0.0, 1, 2]), "other": np.ones(3)}
    )
    assert result == pytest.approx({"a_rmse": (2 / 3) ** 0.5, "a_bias": 0})


def test_reading_absent_field_raises_missing_field_error():
    with pytest.raises(MissingFieldError):
        compute_scores("theta", values={"p": 1})


def test_rmse_is_root_of_mean_mse_and_mcse_matches_empirical_sd():
    mse = np.random.default_rng(0).chisquare(3, (100, 4000)) / 1000
    rmse, mcse = compute_mean_and_mcse(compute_rmse_terms(mse))
    assert rmse == pytest.approx(np.sqrt(mse.mean(axis=0)))
    assert mcse.mean() == pytest.approx(rmse.std(), rel=0.05)


def test_rmse_difference_is_paired_on_common_replications():
    """On replications 2 and 4 the RMSEs are 5 and 1. The MSE of `first` has an SE of 24."""
    first = ReplicatedScores(np.array([1, 2, 4]), np.array([9.0, 1, 7]), is_rmse=True)
    second = ReplicatedScores(np.array([2, 3, 4]), np.array([1.0, 5, 1]), is_rmse=True)
    assert compute_mean_and_mcse(first.compute_difference_terms(second)) == pytest.approx(
        (5 - 1, 24 / (2 * 5))
    )


def test_two_traits_are_scored_together_and_separately():
    true = np.array([[-1.0, 1], [0, 0], [1, -1], [2, 3]])
    estimate = Estimate(theta=np.add(true, [1, -3]), standard_errors={"theta": np.ones((4, 2))})
    scores = apply_outcome(OUTCOMES["theta"], estimate, replace(TRUTH, theta=true))
    expected = {"": (5**0.5, -1, 0.5, 1), "_1": (1, 1, 1, 1), "_2": (3, -3, 0, 1)}
    assert {name: score.values for name, score in scores.items()} == pytest.approx(
        {
            f"theta{trait}_{measure}": value
            for trait, values in expected.items()
            for measure, value in zip(
                ("rmse", "bias", "coverage", "correlation"), values, strict=True
            )
        }
    )


def test_parameters_of_any_shape_are_scored():
    true = {"a": np.array([[1, np.nan], [1, 2], [np.nan, 3]]), "rho": 0.3, "mean": np.zeros(2)}
    estimated = {"a": np.full((3, 2), 2.0), "rho": np.array([0.5]), "mean": np.array([1.0, 3])}
    truth = replace(TRUTH, parameters=true)
    scores = apply_outcome(OUTCOMES["parameters"], Estimate(parameters=estimated), truth, {}, False)
    expected = {"a": 0.25, "a_1": 1, "a_2": -0.5, "rho": 0.2, "mean": 2, "mean_1": 1, "mean_2": 3}
    assert {name: scores[f"{name}_bias"].values for name in expected} == pytest.approx(expected)


def test_wrong_length_is_an_error():
    with pytest.raises(ValueError, match=r"theta with the shape \(3,\)"):
        compute_scores("theta", theta=np.zeros(4))


def test_one_trait_estimate_of_two_traits_is_skipped():
    truth = replace(TRUTH, theta=np.zeros((3, 2)))
    with pytest.raises(MissingFieldError):
        apply_outcome(OUTCOMES["theta"], Estimate(theta=np.zeros(3)), truth)


@pytest.mark.parametrize(
    ("p_values", "options", "expected"),
    [
        ([0.05, 0.06, np.nan], {}, {"rejection_rate": 0.5}),
        ([0.05, 0.06, 0.01], {"alpha": 0.01}, {"rejection_rate": 1 / 3}),
        ([0.01, 0.5, 0.01], {"non_null": "has_dif"}, {"type_i_error": 0.5, "power": 1}),
        (0.01, {"non_null": "has_dif"}, {"type_i_error": np.nan, "power": 1}),
    ],
)
def test_rejection_rates_match_manual_counts(p_values, options, expected):
    truth = replace(TRUTH, parameters={"has_dif": np.array([False, False, True])})
    scores = apply_outcome(OUTCOMES["rejection"], Estimate(p_values=p_values), truth, options)
    rates = {name: score.average_over_items().values.item() for name, score in scores.items()}
    assert rates == pytest.approx(expected, nan_ok=True)


def test_rejection_fails_without_any_p_value():
    failures = get_failures(OUTCOMES["rejection"], p_values=np.full(3, np.nan))
    assert failures == {"rejection_rate": 3}


def test_outcome_returns_strings_and_item_values_without_fixed_items():
    def score_selection(estimate, truth, suffix):
        return {"model": estimate.values["selected"] + suffix, "flag": [True, False, None]}

    estimate = Estimate(values={"selected": "2"})
    scores = apply_outcome(score_selection, estimate, TRUTH, {"suffix": "PL"}, fixed_items=False)
    assert scores["model"].values == "2PL"
    assert scores["flag"].values == pytest.approx([1, 0, np.nan], nan_ok=True)
