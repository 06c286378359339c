import numpy as np
import pandas as pd
import pytest
from helpers import build_items, simulate_graded_responses, simulate_likert_responses
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

import ogive
from ogive.fitting.fit import Fit
from ogive.responses.responses import MISSING, Responses
from ogive.responses.screening import Screening, get_screening_notes
from ogive.scoring import discrepancies, predictive_checks
from ogive.scoring.assessment import run_model_checks
from ogive.scoring.replicates import MAX_PERSON_COUNT, Replicator, sample_responses

REFERENCE_CHECKS = ["signal", "unidimensional", "local_independence", "zero_rows"]


def run_checks(codes):
    return run_model_checks(Responses.from_codes(codes), None, np.random.default_rng(0))


def get_check(assessment, name):
    return assessment.checks.set_index("check").loc[name]


def get_failed_checks(assessment):
    checks = assessment.checks.query("check != 'reliability'")
    return list(checks["check"][checks["passed"].isin([False])])


def simulate_binary(locations, person_count=500, theta=None, slope=1.5):
    slopes = np.full(len(locations), slope)
    return simulate_graded_responses(slopes, -slope * np.array([locations]), person_count, 0, theta)


def draw_traits(person_count, correlation):
    covariance = [[1, correlation], [correlation, 1]]
    return np.random.default_rng(1).multivariate_normal([0, 0], covariance, person_count)


def simulate_two_stage(theta=None):
    codes = simulate_binary(np.repeat([0, -1, 1], 6), theta=theta)
    is_high = codes[:, :6].sum(axis=1) > 3
    codes[is_high, 6:12] = codes[~is_high, 12:] = MISSING
    return codes


def simulate_discontinue():
    codes = simulate_binary(np.linspace(-2, 2, 16))
    for item in range(3, 16):
        codes[(codes[:, item - 3 : item] == 0).all(axis=1), item:] = MISSING
    return codes


def simulate_screener():
    codes = simulate_likert_responses(500, 9, 4)
    codes[codes[:, :2].sum(axis=1) < 2, 2:] = MISSING
    return codes


def simulate_gate():
    codes = simulate_binary(np.linspace(0, 1, 8))
    codes[codes[:, 0] == 0, 1:] = MISSING
    return codes


def create_replicator(codes, slopes, intercepts):
    items = build_items("2PL", [2] * len(slopes), slopes, intercepts)
    draws = {name: values[None] for name, values in items.to_values().items()}
    return Replicator.from_fit(Fit(items.model, Responses.from_codes(codes), draws, 40, "map"))


@pytest.mark.parametrize(
    "simulate", [simulate_two_stage, simulate_discontinue, simulate_screener, simulate_gate]
)
def test_response_dependent_missingness_fails_no_check(simulate):
    codes = simulate()
    assessment = run_checks(codes)
    assert get_failed_checks(assessment) == []
    assert set(assessment.items["flag"]) == {""}
    notes = get_screening_notes(Screening(Responses.from_codes(codes)))
    assert not any("Flagged" in note for note in notes)


def test_item_rest_under_routing_matches_complete_data():
    expected = Screening(Responses.from_codes(simulate_binary(np.repeat([0, -1, 1], 6)))).item_rest
    actual = run_checks(simulate_two_stage()).items["item_rest"]
    assert actual[6:].mean() == pytest.approx(expected[6:].mean(), abs=0.05)


def test_weak_and_reversed_items_are_flagged_under_routing():
    codes = simulate_two_stage()
    noise = np.random.default_rng(1).integers(2, size=len(codes))
    codes[:, 8] = np.where(codes[:, 8] == MISSING, MISSING, noise)
    codes[:, 14] = np.where(codes[:, 14] == MISSING, MISSING, 1 - codes[:, 14])
    flags = run_checks(codes).items["flag"]
    assert flags[flags != ""].to_dict() == {8: "weak", 14: "reversed"}


def test_two_traits_are_detected_under_routing():
    codes = simulate_two_stage(np.tile(draw_traits(500, 0.3), 9))
    assert "unidimensional" in get_failed_checks(run_checks(codes))


def test_two_traits_are_detected_with_half_the_cells_missing():
    codes = simulate_likert_responses(500, 16, theta=np.tile(draw_traits(500, 0.5), 8))
    codes[np.random.default_rng(2).random(codes.shape) < 0.5] = MISSING
    assert not Screening(Responses.from_codes(codes)).has_selective_gaps
    assert "unidimensional" in get_failed_checks(run_checks(codes))


def test_signal_message_names_a_discontinue_rule_as_a_cause():
    codes = simulate_binary(np.linspace(-2, 1, 8))
    codes[:, 1:][codes[:, :-1].cumprod(axis=1) == 0] = MISSING
    assert "earlier answers decide" in get_check(run_checks(codes), "signal")["message"]


@pytest.mark.filterwarnings("ignore::ogive.Caution")
def test_reference_checks_are_invariant_to_model_seed_and_row_order():
    theta = draw_traits(600, 0.6).repeat([8, 4], axis=1)
    codes = simulate_binary(np.linspace(-1.2, 1.2, 12), 600, theta)
    results = [
        ogive.stability(codes, seed=5),
        ogive.fit(codes[::-1], "3PL", "map"),
        ogive.analyze(codes, "1CLL", chains=2, draws=400),
    ]
    expected, *others = (
        result.checks.set_index("check").loc[REFERENCE_CHECKS, ["value", "passed", "message"]]
        for result in results
    )
    assert "1, 2, 3, 4, 5, 6, 7, 8; 9, 10, 11, 12" in expected["message"]["unidimensional"]
    for actual in others:
        pd.testing.assert_frame_equal(actual, expected)


def test_guessing_is_neither_a_second_trait_nor_an_excess_of_zero_rows():
    codes = simulate_binary(np.linspace(-1.5, 1.5, 12), 600)
    codes |= np.random.default_rng(1).random(codes.shape) < 0.2
    assert not {"unidimensional", "zero_rows"} & set(get_failed_checks(run_checks(codes)))


def test_excess_of_zero_rows_is_reported_first():
    codes = simulate_binary(np.linspace(-1.5, 1, 15), 400, slope=0.8)
    codes[:150] = 0
    expected_prefix = f"{(codes.sum(axis=1) == 0).sum()} of 400 rows are all zero"
    with pytest.warns(ogive.Caution, match=expected_prefix):
        result = ogive.stability(codes)
    assert repr(result).startswith(expected_prefix)
    assert "no stable range is claimed, as too many rows are all zero" in repr(result)
    assert "inflated" in get_check(result, "reliability")["message"]


def test_floor_effect_passes_the_zero_rows_check():
    codes = simulate_graded_responses(np.full(10, 2.5), -np.arange(2.5, 9, 2)[:, None], 500, seed=0)
    assert (codes.sum(axis=1) == 0).mean() > 0.3
    assert get_check(run_checks(codes), "zero_rows")["passed"]


def test_floor_shares_match_numerical_integration():
    def integrate_pattern(pattern):
        def compute_density(theta):
            p = expit(slopes * theta + intercepts)
            return np.where(pattern, p, 1 - p).prod() * norm.pdf(theta)

        return quad(compute_density, -8, 8)[0]

    slopes, intercepts = np.array([0.5, 1, 2]), np.array([1, 0, -1])
    replicator = create_replicator(np.eye(3), slopes, intercepts)
    expected = [integrate_pattern(np.zeros(3)), sum(map(integrate_pattern, np.eye(3)))]
    assert discrepancies.predict_floor_shares(replicator) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "minimum"),
    [
        ("unidimensional", "MIN_SECOND_FACTOR"),
        ("local_independence", "MIN_RESIDUAL_CORRELATION"),
        ("item_fit", "MIN_ITEM_MISFIT"),
        ("zero_rows", "MIN_ZERO_ROWS_SHARE"),
    ],
)
def test_significant_effect_below_the_minimum_is_reported_as_small(monkeypatch, name, minimum):
    theta = draw_traits(600, 0.3).repeat([8, 4], axis=1)
    codes = simulate_likert_responses(600, 12, 2, theta=theta)
    codes[:, 4] = np.abs(theta[:, 0] - 0.6) < 0.7
    codes[:100] = 0
    monkeypatch.setattr(predictive_checks, minimum, 1.0)
    check = get_check(run_checks(codes), name)
    assert check["passed"]
    assert "but small" in check["message"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), missing_share=st.floats(0, 0.7))
def test_pair_keeps_the_observed_cells_and_shares_the_imputed_ones(seed, missing_share):
    rng = np.random.default_rng(seed)
    codes = np.where(rng.random((30, 5)) < missing_share, MISSING, rng.integers(2, size=(30, 5)))
    replicator = create_replicator(codes, rng.normal(1, 1, 5), rng.normal(0, 1, 5))
    ((real, replicated),) = replicator.draw_pairs(1, rng)
    observed = replicator.observed
    assert np.array_equal(real.codes[observed], replicator.codes[observed])
    assert np.array_equal(real.codes[~observed], replicated.codes[~observed])
    assert np.array_equal(real.scores[~observed], replicated.scores[~observed])
    assert np.isin(replicated.codes, [0, 1]).all()


def test_large_file_is_sampled_without_its_empty_rows():
    codes = np.vstack([simulate_likert_responses(5000, 6), np.full((5000, 6), MISSING)])
    sample = sample_responses(Responses.from_codes(codes)).codes
    assert MAX_PERSON_COUNT / 2 < len(sample) <= MAX_PERSON_COUNT
    assert sample.mean() == pytest.approx(codes[:5000].mean(), abs=0.03)
