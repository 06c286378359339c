"""`ogive.fit` with groups."""

import pickle

import numpy as np
import pytest
from helpers import simulate_group_responses

import ogive


@pytest.fixture(scope="module")
def sample():
    return simulate_group_responses([1200, 1200], means=[0, -1], sds=[1, 1.3])


@pytest.fixture(scope="module")
def fit(sample):
    return ogive.fit(sample.responses, "2PL", "mml", group=sample.groups)


def test_groups_table_recovers_the_distributions(fit):
    reference, focal = fit.groups.itertuples()
    assert (reference.group, reference.n_persons, reference.mean, reference.sd) == ("0", 1200, 0, 1)
    assert focal.mean == pytest.approx(-1, abs=3 * focal.mean_se)
    assert focal.sd == pytest.approx(1.3, abs=3 * focal.sd_se)
    assert 3 * focal.mean_se < 0.25
    assert 3 * focal.sd_se < 0.25


def test_information_criteria_count_the_groups_parameters(fit):
    assert fit.n_parameters == 2 * 12 + 2
    assert fit.aic == pytest.approx(52 - 2 * fit.log_lik)
    assert fit.bic == pytest.approx(26 * np.log(2400) - 2 * fit.log_lik)
    assert set(fit.parameters["parameter"]) == {"a", "d"}


def test_scores_use_each_groups_distribution(fit, sample):
    # At the maximum, the posterior moments of a group's people average to its own moments.
    focal, scores = fit.groups.iloc[1], fit.scores[sample.groups == 1]
    total_variance = scores["theta"].var(ddof=0) + (scores["sd"] ** 2).mean()
    assert scores["theta"].mean() == pytest.approx(focal["mean"], abs=0.002)
    assert total_variance == pytest.approx(focal["sd"] ** 2, abs=0.005)


def test_rasch_groups_are_on_the_scale_of_unit_slopes(sample):
    rasch, one_pl = (
        ogive.fit(sample.responses, model, "mml", group=sample.groups) for model in ("Rasch", "1PL")
    )
    slope = one_pl.parameters.iloc[0]
    assert rasch.groups["sd"].to_numpy() == pytest.approx(slope["estimate"] * one_pl.groups["sd"])
    assert rasch.groups["sd_se"][0] == pytest.approx(slope["se"])
    focal_mean = rasch.scores["theta"][sample.groups == 1].mean()
    assert focal_mean == pytest.approx(rasch.groups["mean"][1], abs=0.002)


def test_a_fit_with_groups_can_be_pickled(fit):
    statistics = pickle.loads(pickle.dumps(fit)).test_dif()["statistic"]
    assert statistics.to_numpy() == pytest.approx(fit.test_dif()["statistic"], abs=1e-3)


def test_a_fit_without_groups_has_no_dif_test(sample):
    with pytest.raises(ogive.UserError, match="Set `group`"):
        ogive.fit(sample.responses, "2PL", "mml").test_dif()


def test_a_tiny_group_is_named(sample):
    groups = np.where(np.arange(2400) < 3, 7, sample.groups)
    with pytest.raises(ogive.EstimationError, match="group '7' has 3"):
        ogive.fit(sample.responses, "2PL", "map", group=groups)


def test_unlinked_groups_are_rejected(sample):
    responses = sample.responses.copy()
    responses[:1200, :6] = responses[1200:, 6:] = np.nan
    with pytest.raises(ogive.UserError, match="linked"):
        ogive.fit(responses, "2PL", "map", group=sample.groups)


def test_a_group_without_variance_is_named(sample):
    responses = sample.responses[:1220].copy()
    responses[1200:] = np.arange(12) < 6
    with pytest.raises(ogive.EstimationError, match="The SD of group '1'"):
        ogive.fit(responses, "2PL", "map", group=sample.groups[:1220])
