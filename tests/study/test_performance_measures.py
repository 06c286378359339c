"""Each measure against the formulas in table 6 of Morris, White and Crowther (2019)."""

import math
from statistics import fmean, stdev, variance

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from in_memory_study import Cell, summarize_cells

from ogive import Estimate, Truth
from ogive.simulation.outcomes import OUTCOMES
from ogive.simulation.performance import compute_performance_measures
from ogive.study.summary.call_tables import CallRecord
from ogive.study.summary.catalog import MAX_CATEGORY_COUNT

COUNT = 60
TRUE_A = np.array([0.0, 1.5, -2.0])
TRUTH = Truth(None, {"a": TRUE_A, "rho": 0.3, "has_dif": TRUE_A < 0}, None, np.full(3, 2))
RNG = np.random.default_rng(1)
A = RNG.normal(TRUE_A + 0.1, 0.3, (COUNT, 3))
SE = RNG.uniform(0.1, 0.4, (COUNT, 3))
P = RNG.uniform(0, 0.3, (COUNT, 3))
MODELS = RNG.choice(["1PL", "2PL"], COUNT)
A[10:13, 0] = np.nan  # non-finite estimates; the method raises in the first 10 replications
SE[13:15, 1] = np.nan


def create_estimate(index):
    return Estimate(
        parameters={"a": A[index], "rho": A[index, 2]},
        standard_errors={"a": SE[index], "rho": SE[index, 2]},
        p_values=P[index],
        values={"selected": MODELS[index]},
        converged=index % 10 > 0,
    )


@pytest.fixture(scope="module")
def results():
    estimates = {
        "fragile": [create_estimate(index) if index >= 10 else None for index in range(COUNT)],
        "constant": [Estimate(p_values=np.ones(3), values={"selected": "3PL"})] * COUNT,
    }
    calls = [
        CallRecord(number, "smooth", "fragile", "", 0.5, ("slow", "flat")[: 3 - min(number, 3)])
        for number in range(1, COUNT + 1)
    ]
    outcomes = [
        ("parameters", OUTCOMES["parameters"], {}),
        ("rejection", OUTCOMES["rejection"], {"alpha": 0.05, "non_null": "has_dif"}),
        ("rejection", OUTCOMES["rejection"], {"alpha": 0.2, "non_null": "has_dif"}),
        ("selection", lambda estimate, _: dict(estimate.values), {}),
    ]
    return summarize_cells([Cell({}, [TRUTH] * COUNT, estimates, calls)], outcomes)


def get_row(table, query):
    (row,) = table.query(f"method == 'fragile' and {query}").to_dict("records")
    return row


def compute_expected(measure, estimates, standard_errors, true):
    """Return the value, its Monte Carlo SE and the number of replications."""
    pairs = list(zip(estimates, standard_errors, strict=True))
    if measure in ("model_se", "se_ratio", "coverage"):
        pairs = [pair for pair in pairs if math.isfinite(pair[1])]
    n, values = len(pairs), [value for value, _ in pairs]
    sd, squares = stdev(values), [(value - true) ** 2 for value in values]
    rmse = fmean(squares) ** 0.5
    expected = {
        "bias": (fmean(values) - true, sd / n**0.5),
        "relative_bias": (fmean(values) / true - 1, sd / n**0.5 / abs(true)),
        "empirical_se": (sd, sd / (2 * (n - 1)) ** 0.5),
        "rmse": (rmse, stdev(squares) / n**0.5 / (2 * rmse)),
    }
    if measure not in expected:
        variances = [se**2 for _, se in pairs]
        model_se, share = (
            fmean(variances) ** 0.5,
            fmean(abs(x - true) < 1.96 * se for x, se in pairs),
        )
        relative_variance = variance(variances) / (4 * n * model_se**4)
        ratio = model_se / sd
        expected = {
            "model_se": (model_se, model_se * relative_variance**0.5),
            "se_ratio": (ratio, ratio * (relative_variance + 1 / (2 * (n - 1))) ** 0.5),
            "coverage": (share, (share * (1 - share) / (n - 1)) ** 0.5),
        }
    return [*expected[measure], n]


MEASURES = ["bias", "relative_bias", "empirical_se", "rmse", "model_se", "se_ratio", "coverage"]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("index", [1, 2])
def test_item_measure_matches_its_formula(results, measure, index):
    row = get_row(results.item_outcomes, f"outcome == 'a_{measure}' and item == {index + 1}")
    expected = compute_expected(measure, A[13:, index], SE[13:, index], TRUE_A[index])
    assert [row["value"], row["mcse"], row["replications"]] == pytest.approx(expected)
    assert row["failed"] == COUNT - row["replications"]


@pytest.mark.parametrize("measure", MEASURES)
def test_scalar_measure_matches_its_formula(results, measure):
    row = get_row(results.outcomes, f"outcome == 'rho_{measure}'")
    expected = compute_expected(measure, A[10:, 2], SE[10:, 2], 0.3)
    assert [row["value"], row["mcse"], row["replications"]] == pytest.approx(expected)


def test_relative_bias_does_not_apply_to_a_true_value_of_zero(results):
    row = get_row(results.item_outcomes, "outcome == 'a_relative_bias' and item == 1")
    assert [row["replications"], row["not_applicable"]] == [0, COUNT - 13]


def test_item_bias_holds_only_bias(results):
    assert set(results.item_bias["outcome"]) == {"a_bias"}


@pytest.mark.parametrize("alpha", [0.05, 0.2])
@pytest.mark.parametrize(("outcome", "columns"), [("type_i_error", [0, 1]), ("power", [2])])
def test_rejection_rate_matches_counts(results, alpha, outcome, columns):
    rates = [fmean(row[columns] <= alpha) for row in P[10:]]
    row = get_row(results.outcomes, f"outcome == '{outcome}' and alpha == {alpha}")
    expected = [fmean(rates), stdev(rates) / 50**0.5, 10]
    assert [row["value"], row["mcse"], row["failed"]] == pytest.approx(expected)


def test_methods_are_compared_within_each_alpha(results):
    rows = results.comparisons.query("outcome == 'power'")
    expected = {alpha: fmean(P[10:, 2] <= alpha) for alpha in (0.05, 0.2)}
    assert dict(zip(rows["alpha"], rows["difference"], strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("category", ["1PL", "2PL", "3PL"])
def test_categorical_outcome_gives_shares(results, category):
    row = get_row(results.outcomes, f"category == '{category}'")
    share = fmean(MODELS[10:] == category)
    assert [row["value"], row["mcse"]] == pytest.approx([share, (share * (1 - share) / 49) ** 0.5])


def test_rare_categories_are_merged_and_absent_ones_do_not_apply():
    labels = [np.nan, "", *map(str, range(MAX_CATEGORY_COUNT + 30))]
    estimates = {"fragile": [Estimate(values={"label": label, "x": 1}) for label in labels]}
    outcome = "labels", lambda estimate, _: dict(estimate.values), {}
    table = summarize_cells([Cell({}, [TRUTH] * len(labels), estimates)], [outcome]).outcomes
    row = get_row(table, "category == '(other)'")
    assert [row["value"], row["not_applicable"]] == [30 / (len(labels) - 2), 2]


def test_nonconverged_and_warned_replications_are_scored_and_counted(results):
    row = get_row(results.outcomes, "outcome == 'rho_bias'")
    assert [row["replications"], row["nonconverged"], row["warned"]] == [50, 5, 2]


def test_warnings_are_counted_by_message(results):
    assert results.warnings[["message", "count"]].to_numpy().tolist() == [["slow", 2], ["flat", 1]]


def test_timings_sum_cpu_seconds(results):
    row = get_row(results.timings, "stage == 'method'")
    assert [row["cpu_seconds"], row["mean_cpu_seconds"]] == [30, 0.5]


@pytest.mark.parametrize("measure", MEASURES[1:])
def test_mcse_matches_the_sd_over_repeated_studies(measure):
    rng, shape = np.random.default_rng(0), (200, 2000)  # (replication, study)
    errors, standard_errors = rng.normal(0.2, 1, shape), np.sqrt(rng.chisquare(9, shape) / 9)
    errors[rng.random(shape) < 0.2] = np.nan
    covered = np.where(np.isnan(errors), np.nan, np.abs(errors) < 1.96 * standard_errors)
    result = compute_performance_measures(errors, np.full(shape, 2.0), standard_errors, covered)
    assert result[measure].mcse.mean() == pytest.approx(result[measure].value.std(), rel=0.06)


@given(st.lists(st.floats(-100, 100), min_size=2, max_size=20))
def test_mse_is_squared_bias_plus_variance(values):
    errors, count = np.array(values), len(values)
    measures = compute_performance_measures(errors, np.ones(count), None, None)
    expected = fmean(values) ** 2 + measures["empirical_se"].value ** 2 * (count - 1) / count
    assert measures["rmse"].value ** 2 == pytest.approx(expected, abs=1e-9)
