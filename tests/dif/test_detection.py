"""`test_dif`, against known truths and R."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_group_responses
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import false_discovery_control, norm

import ogive
from ogive.dif.detection import adjust_p_values, estimate_group_curves

TESTS = ["score", "lrt", "mantel_haenszel"]
SHIFTS = np.isin(np.arange(12), [2, 5, 8]) * 1.0


def fit_sample(sample, model="2PL", estimator="mml"):
    return ogive.fit(sample.responses, model, estimator, group=sample.groups)


def get_flagged_items(table, level=0.005):
    return np.flatnonzero(table["p_adjusted"] < level).tolist()


@pytest.fixture(scope="module")
def fit():
    return fit_sample(simulate_group_responses([3000, 3000], means=[0, -0.5], shifts=SHIFTS))


@pytest.mark.parametrize("test", ["lrt", "mantel_haenszel"])
def test_statistics_match_r(reference_data_directory, test):
    expected = pd.read_csv(reference_data_directory / "reference/dif_verbagg.csv", index_col="item")
    table = pd.read_csv(reference_data_directory / "data/verbagg.csv")
    wide = table.pivot(index=["Gender", "id"], columns="item", values="r2").eq("Y").astype(int)
    fit = ogive.fit(wide.reset_index(), "2PL", "mml", id="id", group="Gender")
    statistics = fit.test_dif(test, anchors="all").set_index("item")["statistic"]
    assert statistics[expected.index].to_numpy() == pytest.approx(expected[test], abs=0.005)


@pytest.mark.parametrize("test", TESTS)
def test_purification_flags_only_the_items_with_dif(fit, test):
    assert get_flagged_items(fit.test_dif(test)) == [2, 5, 8]
    assert len(get_flagged_items(fit.test_dif(test, anchors="all"))) > 3


@pytest.mark.parametrize("test", TESTS)
def test_effect_size_is_the_difference_in_expected_score(fit, test):
    theta = norm.ppf((np.arange(999) + 0.5) / 999)[:, None] - 0.5
    slopes, locations = np.linspace(1, 2, 12), np.linspace(-1.2, 1.2, 12)
    difference = expit(slopes * (theta - locations - SHIFTS)) - expit(slopes * (theta - locations))
    effect_sizes = fit.test_dif(test)["effect_size"].to_numpy()
    assert effect_sizes == pytest.approx(difference.mean(axis=0), abs=0.04)


def test_group_curves_recover_the_shift(fit):
    curves, theta = estimate_group_curves(fit, [2, 5, 8]), np.linspace(-1, 1, 5)
    reference = curves.compute_expected_scores(5, theta)[0]
    assert curves.compute_expected_scores(5, theta + 1)[1] == pytest.approx(reference, abs=0.04)
    assert np.ptp(curves.compute_expected_scores(4, theta), axis=0).max() < 1e-9


@pytest.mark.parametrize("test", TESTS)
def test_listed_anchors_are_not_tested(fit, test):
    table = fit.test_dif(test, anchors=[fit.responses.items[index] for index in (0, 4, 6, 10)])
    assert np.flatnonzero(table["anchor"]).tolist() == [0, 4, 6, 10]
    assert table["p_value"].isna().equals(table["anchor"])
    assert get_flagged_items(table) == [2, 5, 8]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": "wald"}, "Unknown test"),
        ({"anchors": "some"}, "Unknown anchors"),
        ({"anchors": ["absent"]}, "Unknown item"),
        ({"anchors": []}, "link all groups"),
    ],
)
def test_invalid_arguments_are_named(fit, arguments, message):
    with pytest.raises(ogive.UserError, match=message):
        fit.test_dif(**arguments)


@pytest.mark.parametrize("test", ["score", "lrt"])
@pytest.mark.parametrize(("model", "df"), [("GRM", 6), ("FLEX", 6)])
def test_three_groups_with_ordered_items_and_missing_data(test, model, df):
    sample = simulate_group_responses(
        [400] * 3, means=[0, 0.5, -0.5], shifts=np.eye(6)[3], n_categories=3, missing=0.1
    )
    table = fit_sample(sample, model, "map").test_dif(test)
    assert get_flagged_items(table) == [3]
    assert (table["df"] == df).all()
    assert table["group"][3] == "2"


def test_a_shared_slope_is_not_tested():
    assert (fit_sample(simulate_group_responses([200, 200]), "Rasch").test_dif()["df"] == 1).all()


def test_mantel_haenszel_refuses_three_groups():
    with pytest.raises(ogive.UserError, match="two groups and binary items"):
        fit_sample(simulate_group_responses([100] * 3)).test_dif("mantel_haenszel")


@pytest.mark.parametrize("test", ["score", "lrt"])
def test_an_item_is_compared_between_the_groups_that_answered_it(test):
    sample = simulate_group_responses([500] * 3, shifts=np.eye(12)[4])
    sample.responses[sample.groups == 0, 4] = sample.responses[sample.groups > 0, 5] = np.nan
    table = fit_sample(sample, estimator="map").test_dif(test)
    assert table["df"][3:6].tolist() == [4, 2, 0]
    assert get_flagged_items(table) == [4]


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("estimator", ["mml", "map"])
def test_an_item_that_is_constant_in_one_group_is_flagged(test, estimator):
    sample = simulate_group_responses([400, 100])
    sample.responses[sample.groups == 1, 5] = 0
    table = fit_sample(sample, estimator=estimator).test_dif(test)
    assert get_flagged_items(table) == [5]
    assert table["effect_size"][5] == pytest.approx(-0.5, abs=0.12)


def test_the_only_common_item_is_not_tested():
    sample = simulate_group_responses([500, 500])
    sample.responses[:500, :5] = sample.responses[500:, 6:] = np.nan
    assert fit_sample(sample, estimator="map").test_dif()["p_value"].isna().all()


def test_mantel_haenszel_matches_within_booklets():
    sample = simulate_group_responses([2000, 2000])
    has_easy_booklet = np.arange(4000) % 10 < np.where(sample.groups, 1, 9)
    sample.responses[has_easy_booklet, 9:] = sample.responses[~has_easy_booklet, :3] = np.nan
    assert get_flagged_items(fit_sample(sample).test_dif("mantel_haenszel", "all")) == []


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_adjusted_p_values_match_scipy(p_values):
    adjusted = adjust_p_values(np.array([np.nan, *p_values]))
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(false_discovery_control(p_values))
