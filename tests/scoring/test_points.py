"""Sum scores in the file's own points, and the precision of the test that people took."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import build_items, simulate_binary_responses, simulate_likert_responses
from scipy import stats
from scipy.special import expit

import ogive
from ogive.fitting.patterns import Patterns
from ogive.scoring.information import compute_exposure


def test_half_points_double_marks_and_a_falling_item_match_enumeration():
    codes = simulate_likert_responses(400, 4, 3)
    codes[:, :2] = codes[:, :2] > 0
    codes[:, 3] = 2 - codes[:, 3]
    marks = np.array([1, 1, 0.5, 0.5])
    fit = ogive.fit(codes * marks, "GRM", "mml", categories="0,0.5,1")
    theta = np.linspace(-7, 7, 701)
    patterns = np.array(list(itertools.product(range(2), range(2), range(3), range(3))))
    p = -np.diff(fit.probabilities(theta)[0, 0], axis=1, prepend=1, append=0)
    joint = p[np.arange(4), patterns].prod(axis=1) * stats.norm.pdf(theta)
    by_sum = pd.DataFrame(joint).groupby(1 + patterns @ (marks * [1, 1, 1, -1])).sum()
    table = fit.calibration.sum_scores()
    assert table["sum_score"].tolist() == by_sum.index.tolist()
    assert table["theta"].tolist() == pytest.approx(
        list(by_sum @ theta / by_sum.sum(axis=1)), abs=1e-3
    )
    scores = fit.calibration.score(codes * marks)
    assert scores["n_correct"].tolist() == list(codes @ marks)
    assert scores["sum_score"].tolist() == list(1 + codes @ (marks * [1, 1, 1, -1]))


def test_items_marked_0_or_2_have_only_even_sums():
    calibration = ogive.fit(2 * simulate_binary_responses(200, 5), "2PL", "map").calibration
    assert calibration.sum_scores()["sum_score"].tolist() == [0, 2, 4, 6, 8, 10]


def test_unused_categories_keep_their_points():
    ratings = simulate_likert_responses(300, 6, 9) + 2
    ratings[0, 0] = 1
    calibration = ogive.fit(ratings, "GRM", "map", categories=list(range(1, 11))).calibration
    table, scores = calibration.sum_scores().set_index("sum_score"), calibration.score(ratings)
    assert table.index.tolist() == list(range(61))
    assert scores["n_correct"].tolist() == ratings.sum(axis=1).tolist()
    differences = table["theta"][scores["sum_score"]].to_numpy() - scores["theta"]
    assert differences.mean() == pytest.approx(0, abs=0.02)


def test_item_bank_has_the_precision_of_the_items_taken_and_no_sum_score():
    responses = simulate_binary_responses(600, 20)
    is_skipped = np.random.default_rng(0).random(responses.shape).argsort(axis=1) >= 5
    fit = ogive.fit(np.where(is_skipped, np.nan, responses), "2PL", "map")
    slopes, p = fit.draws["a"].ravel(), expit(fit.draws["d"].ravel())
    se = ogive.stability(fit).stability.set_index("theta")["expected_se"][0]
    assert se == pytest.approx((slopes**2 @ (p * (1 - p)) * 5 / 20) ** -0.5, rel=0.03)
    with pytest.warns(ogive.Caution, match="answered 5 of the 20 items"):
        fit.calibration.sum_scores()


def test_exposure_follows_routing():
    rng, theta = np.random.default_rng(0), np.array([-1.5, 0, 1.5])
    items = build_items("2PL", [2, 2, 2], [2, 1, 1], [0, 0, 0])
    codes = (rng.random((20_000, 3)) < expit(rng.normal(size=(20_000, 1)) * [2, 1, 1])).astype(int)
    codes[codes[:, 0] == 0, 2] = -1
    exposure = compute_exposure(items, Patterns.from_codes(codes, items.n_categories), theta)
    assert exposure[:, 2] == pytest.approx(expit(2 * theta), abs=0.015)
