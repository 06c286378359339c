import numpy as np
import pytest

from ogive import UserError
from ogive.study.config.design import build_conditions
from ogive.study.config.files import parse_study
from ogive.study.execution.replication import Replication


def generate_truths(directory, options, fixed_items=True, generators=("2PL",)):
    config = {
        "generators": [{"name": name, "options": options} for name in generators],
        "n_persons": [20, 40],
        "n_items": 5,
        "fixed_items": fixed_items,
    }
    study = parse_study(config, directory / "study.yaml")
    return [
        Replication(study, condition, number).generate_data()[1]
        for condition in build_conditions(study)
        for number in (1, 2)
    ]


def count_item_sets(truths):
    return len({truth.parameters["a"].tobytes() for truth in truths})


def test_items_do_not_depend_on_the_population_or_the_sample_size(tmp_path):
    truths = generate_truths(tmp_path, {"skew": [0, 1], "missing": [0, 0.2]})
    assert count_item_sets(truths) == 1
    assert len({truth.theta[0] for truth in truths}) == 16


def test_item_option_transforms_the_same_draws(tmp_path):
    first, *_, last = generate_truths(tmp_path, {"b_mean": [0, 2]})
    np.testing.assert_allclose(last.parameters["b"], first.parameters["b"] + 2)


def test_generators_draw_different_items(tmp_path):
    assert count_item_sets(generate_truths(tmp_path, {}, generators=["2PL", "CLL"])) == 2


def test_items_are_redrawn_by_default(tmp_path):
    assert count_item_sets(generate_truths(tmp_path, {}, fixed_items=False)) == 4


def test_option_levels_that_are_equal_after_coercion_are_rejected(tmp_path):
    with pytest.raises(UserError, match=r"1\.0 is listed twice"):
        generate_truths(tmp_path, {"b_mean": ["1", 1]})
