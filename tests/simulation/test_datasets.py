import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ogive
from ogive.methods.method import apply_method
from ogive.seeds import create_rng
from ogive.simulation.generation import DataRequest, generate_data, list_option_parameters
from ogive.simulation.generators import GENERATORS
from ogive.simulation.population import Population
from ogive.simulation.simulate import simulate_responses

QUANTILES = np.array([0.1, 0.5, 0.9])


def draw_data(generator, seed=1, n_persons=400, **settings):
    return generate_data(generator, DataRequest(n_persons, 4, QUANTILES, seed, **settings))


def generate_groups(rng, n_persons, n_items, item_rng, impact: float = 0.0):
    group, d = np.arange(n_persons) % 2, item_rng.normal(size=n_items)
    theta = rng.normal(-impact * group)
    return ogive.Dataset(
        rng.random((n_persons, n_items)) < expit(theta[:, None] + d),
        covariates=pd.DataFrame({"group": np.array(["reference", "focal"])[group]}),
        theta=theta,
        parameters={"d": d, "has_dif": d > 0, "model": "Rasch"},
        curve=lambda theta: expit(theta + d),
    )


def generate_noise(rng, n_items, n_persons):
    return ogive.Dataset(rng.integers(2, size=(n_persons, n_items)))


@pytest.mark.parametrize(("fixed_item_seed", "item_seed"), [(None, 1), (7, 7)])
def test_true_items_use_the_named_random_streams(fixed_item_seed, item_seed):
    items = GENERATORS["GRM"](create_rng(item_seed, "items"), 4)
    expected, _ = simulate_responses(items, (400, 4), QUANTILES, 1)
    data = draw_data(GENERATORS["GRM"], fixed_item_seed=fixed_item_seed)
    assert np.array_equal(data.responses.codes, expected.codes)


@pytest.mark.parametrize(
    "generator",
    [
        generate_groups,
        lambda rng, count: ogive.Dataset(
            rng.integers(2, size=(400, count)), parameters={"d": np.arange(count)}
        ),
        lambda rng, count, n_persons: GENERATORS["2PL"](rng, count),
    ],
)
def test_fixed_items_repeat_the_items_and_redraw_the_people(generator):
    first, second = (draw_data(generator, seed, fixed_item_seed=7) for seed in (1, 2))
    assert np.array_equal(first.truth.parameters["d"], second.truth.parameters["d"])
    assert not np.array_equal(first.responses.codes, second.responses.codes)


def test_fixed_items_reject_items_drawn_from_the_replication_stream():
    def generate(rng, n_persons, n_items):
        return ogive.Dataset(np.zeros((n_persons, n_items)), parameters={"d": rng.random(n_items)})

    with pytest.raises(ValueError, match=r"parameter d differs.*item_rng"):
        draw_data(generate, fixed_item_seed=7)


def test_options_exclude_the_design_parameters():
    assert [parameter.name for parameter in list_option_parameters(generate_groups)] == ["impact"]


def test_dataset_keeps_masks_strings_and_curves():
    _, covariates, truth = draw_data(generate_groups, options={"impact": 3})
    assert truth.theta[covariates["group"] == "focal"].mean() == pytest.approx(-3, abs=0.25)
    assert (truth.parameters["d"][truth.parameters["has_dif"]] > 0).all()
    assert truth.parameters["model"] == "Rasch"
    assert truth.curves[1] == pytest.approx(expit(truth.parameters["d"]))


@pytest.mark.parametrize("mechanism", ["random", "ability", "booklet"])
def test_missing_applies_to_a_dataset(mechanism):
    population = Population(missing=0.25, missing_by=mechanism)
    responses, _, truth = draw_data(generate_groups, n_persons=4000, population=population)
    assert responses.observed.mean() == pytest.approx(0.75, abs=0.015)
    correlation = np.corrcoef(responses.observed[:, 0], truth.theta)[0, 1]
    assert (correlation > 0.2) == (mechanism == "ability")


@pytest.mark.parametrize(
    ("population", "message"),
    [
        (Population(skew=1), "skew: 1 cannot apply"),
        (Population(trait="bimodal"), "trait: bimodal cannot apply"),
        (Population(missing=0.1, missing_by="ability"), "needs Dataset.theta"),
    ],
)
def test_inapplicable_population_option_is_rejected(population, message):
    with pytest.raises(ValueError, match=message):
        draw_data(generate_noise, population=population)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (ogive.Dataset(np.zeros((4, 400))), r"\(400, 4\), not \(4, 400\)"),
        (ogive.Dataset(np.full((400, 4), 2), n_categories=2), "n_categories must"),
        (ogive.Dataset(np.zeros((400, 4)), covariates={"x": [[1], [1, 2]]}), r"covariates\['x'\]"),
        (np.zeros((400, 4)), "TrueItems or ogive.Dataset, not ndarray"),
    ],
)
def test_invalid_dataset_error_names_the_field(dataset, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw_data(lambda rng, n_persons: dataset)


@pytest.mark.parametrize(
    "create_result",
    [
        lambda codes: ogive.Dataset(codes + 1),
        lambda codes: ogive.Dataset(codes % 2 + 1),
        lambda codes: ogive.Dataset(np.c_[codes[:, :2] % 2, codes[:, 2:] + 1]),
        lambda codes: ogive.Dataset(2 * (codes % 2) - 1),
        lambda codes: ogive.Dataset(codes + 1, n_categories=5),
        lambda codes: ogive.Dataset(codes % 2 + 1, curve=lambda theta: expit(theta + np.zeros(4))),
        lambda codes: ogive.TrueItems(sample=lambda theta, rng: codes + 1),
    ],
)
def test_codes_that_do_not_start_at_zero_are_rejected(create_result):
    with pytest.raises(ValueError, match=r"[Ss]ubtract 1 from codes that start at 1"):
        draw_data(lambda rng, n_persons: create_result(rng.integers(5, size=(n_persons, 4))))


def test_rare_lowest_category_is_kept_when_unused():
    def generate(rng, n_persons, n_items):
        return ogive.Dataset(rng.choice(3, (n_persons, n_items), p=[0.002, 0.499, 0.499]))

    datasets = [draw_data(generate, seed, n_persons=30).responses for seed in range(20)]
    assert {responses.codes.min() for responses in datasets} == {0, 1}
    assert {tuple(responses.n_categories) for responses in datasets} == {(3, 3, 3, 3)}


def test_declared_lowest_category_may_never_be_used():
    dataset = ogive.Dataset(np.tile([1, 2], (400, 2)), n_categories=3)
    assert draw_data(lambda rng, n_persons: dataset).responses.n_categories.tolist() == [3] * 4


def test_covariates_are_read_only():
    responses, covariates, _ = draw_data(generate_groups)
    evidence = ogive.Evidence(responses, QUANTILES, covariates=covariates)
    with pytest.raises(ValueError, match="read-only"):
        evidence.copy_for_method(create_rng()).covariates["group"][0] = "other"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"p_values": [0.5, 3.84]}, r"p_values in \[0, 1\] \(got 3.84\)"),
        ({"theta": [1, 2], "standard_errors": {"theta": [1]}}, r"errors of theta .* \(2,\)"),
        ({"p_values": [True, False]}, "p_values must be numbers, not booleans"),
        ({"theta": [1], "standard_errors": {"theta": [-1]}}, "at least 0"),
        ({"converged": "no"}, "True or False"),
        ({"parameters": {"a": "1"}}, "must be numbers"),
        ({"values": {"fit": object()}}, "numbers or strings"),
    ],
)
def test_invalid_estimate_error_names_the_field(fields, message):
    evidence = ogive.Evidence(draw_data(generate_noise).responses, QUANTILES)
    with pytest.raises((TypeError, ValueError), match=message):
        apply_method("mine", ogive.Method(lambda _: ogive.Estimate(**fields)), evidence)


@pytest.mark.parametrize(
    ("inner_labels", "outer_labels", "expected"),
    [
        ({}, {}, ("mine", "")),
        ({"method": "inner", "weights": "equal"}, {}, ("inner", "equal")),
        ({"method": "inner", "weights": "equal"}, {"method": "outer"}, ("outer", "equal")),
    ],
)
def test_estimate_inherits_the_labels_of_its_curves(inner_labels, outer_labels, expected):
    evidence = ogive.Evidence(draw_data(generate_noise).responses, QUANTILES)
    curves = ogive.Curves(np.full((3, 4), 0.5), **inner_labels)
    method = ogive.Method(lambda _: ogive.Estimate(curves=curves, **outer_labels))
    (estimate,) = apply_method("mine", method, evidence)
    assert (estimate.method, estimate.weights) == expected
