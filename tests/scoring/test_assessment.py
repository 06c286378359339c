import numpy as np
import pandas as pd
import pytest
from helpers import simulate_binary_responses, simulate_likert_responses

import ogive


def get_check_outcomes(results):
    return dict(zip(results.checks["check"], results.checks["passed"], strict=True))


@pytest.mark.parametrize("n_categories", [2, 5])
class TestBinaryAndOrderedItems:
    def test_one_trait_passes(self, n_categories):
        result = ogive.stability(simulate_likert_responses(250, 12, n_categories))
        assert list(get_check_outcomes(result))[:3] == ["signal", "unidimensional", "reliability"]
        assert all(get_check_outcomes(result).values())
        assert not result.items["flag"].any()

    def test_two_traits_are_detected_and_clustered(self, n_categories):
        traits = np.random.default_rng(3).multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 250)
        with pytest.warns(ogive.Caution, match="together: 1, 3, 5, 7, 9, 11; 2, 4, 6, 8, 10, 12"):
            result = ogive.stability(
                simulate_likert_responses(250, 12, n_categories, theta=np.tile(traits, 6))
            )
        assert "no stable range is claimed" in repr(result)
        assert "meets the" not in repr(result)

    def test_near_duplicate_items_are_locally_dependent(self, n_categories):
        y = simulate_likert_responses(250, 12, n_categories)
        y[25:, 7] = y[25:, 6]
        assert "trait: 7 and 8." in " ".join(ogive.fit(y, "GRM").checks["message"])

    def test_failed_signal_check_opens_the_summary(self, n_categories):
        noise = np.random.default_rng(0).integers(n_categories, size=(150, 10))
        with pytest.warns(ogive.Caution, match="nothing in common"):
            result = ogive.stability(noise)
        for text in (repr(result), result._repr_html_().partition("<li>")[2]):
            assert text.startswith("These items measure nothing in common")
            assert "meets the" not in text
        assert not result.checks["passed"][0]
        assert "reversed" not in "".join(result.items["flag"])


def test_non_monotone_item_is_flagged_misfit():
    rng = np.random.default_rng(0)
    theta = rng.standard_normal((600, 1))
    y = simulate_likert_responses(600, 12, 2, theta=theta)
    y[:, 4] = rng.random(600) < 0.9 * np.exp(-((theta[:, 0] - 0.6) ** 2))
    flags = ogive.stability(y).items["flag"]
    assert list(np.flatnonzero(flags.str.contains("misfit"))) == [4]


def test_wrong_key_and_random_item_are_flagged():
    rng = np.random.default_rng(0)
    is_correct = simulate_likert_responses(200, 12, 2) == 1
    choices = pd.DataFrame(
        np.where(is_correct, "A", rng.choice(list("BCD"), is_correct.shape))
    ).add_prefix("q")
    choices["q3"] = rng.choice(list("ABCD"), 200)
    result = ogive.analyze(choices, "2PL", key="AAAAAAACAAAA", chains=2, draws=400)
    items = result.items.set_index("item")
    assert "weak" in items["flag"]["q3"]
    assert "miskeyed" in items["flag"]["q7"]
    assert items["likely_key"][items["likely_key"] != ""].to_dict() == {"q7": "A"}
    shares = result.choices.query("item == 'q7' and choice == 'A'").iloc[0]
    assert shares["share_low"] < shares["share_middle"] < shares["share_high"]


def test_defective_classroom_items_are_flagged(reference_data_directory):
    result = ogive.stability(
        reference_data_directory / "cases/classroom.csv", key="DBADBCCCDAABAACACCCD"
    )
    items = result.items.set_index("item")
    assert items["flag"][["Item 9", "Item 12", "Item 17"]].all()
    assert items["likely_key"]["Item 12"] == "D"


def test_deterministic_and_duplicate_items_are_flagged():
    ordered = np.tri(7, 6, -1, dtype=int).repeat(9, axis=0)
    assert ogive.stability(ordered).items["flag"].str.contains("deterministic").all()
    y = simulate_binary_responses(100, 5)
    assert "Flagged copy: 2, 6." in repr(ogive.read(np.column_stack([y, y[:, 1]])))


def test_person_with_few_answers_is_not_flagged_perfect():
    y = simulate_binary_responses(100, 10)
    y[0] = [1, 1, 1] + [np.nan] * 7
    missing_scores, wrong_scores = (
        ogive.fit(y, "2PL", "map", omitted=omitted).calibration.score(y)
        for omitted in ("missing", "wrong")
    )
    assert missing_scores["flag"][0] == wrong_scores["flag"][0] == "answered 3 of 10"
    assert wrong_scores["theta"][0] < -0.3
    assert missing_scores["theta"][0] > 0.3
