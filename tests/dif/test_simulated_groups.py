"""The generators' options for groups, and the methods MH and DIF."""

import numpy as np
import pytest
from scipy.special import expit

import ogive
from ogive.methods.dif import DIF_METHODS
from ogive.methods.method import apply_method
from ogive.simulation.generation import DataRequest, generate_data
from ogive.simulation.generators import GENERATORS
from ogive.simulation.population import Population

QUANTILES = np.array([0.5])


def simulate(n_persons=1000, generator="2PL", **options):
    request = DataRequest(n_persons, 10, QUANTILES, seed=1, population=Population(**options))
    return generate_data(GENERATORS[generator], request)


def run_method(name, data, **options):
    evidence = ogive.Evidence(data.responses, QUANTILES, covariates=data.covariates)
    (estimate,) = apply_method(name, DIF_METHODS[name], evidence, **options)
    return estimate


def test_the_focal_group_has_its_share_impact_and_harder_items():
    responses, covariates, truth = simulate(
        40_000, focal_share=0.25, impact=1, dif_items=2, dif_size=0.5
    )
    is_focal, parameters = covariates["group"] == 1, truth.parameters
    assert is_focal.sum() == 10_000
    assert parameters["has_dif"].tolist() == [False] * 8 + [True] * 2
    locations = parameters["b"] + 0.5 * np.outer(is_focal, parameters["has_dif"])
    residuals = responses.codes - expit(parameters["a"] * (truth.theta[:, None] - locations))
    for rows, mean in ((~is_focal, 0), (is_focal, -1)):
        assert truth.theta[rows].mean() == pytest.approx(mean, abs=0.04)
        assert np.abs(residuals[rows].mean(axis=0)).max() < 0.015


@pytest.mark.parametrize("generator", ["2PL", "2MPL", "GRM"])
def test_groups_without_impact_or_dif_leave_the_responses_unchanged(generator):
    ungrouped, grouped = (
        simulate(100, generator),
        simulate(100, generator, focal_share=0.5, dif_items=3),
    )
    assert np.array_equal(ungrouped.responses.codes, grouped.responses.codes)
    assert not grouped.truth.parameters["has_dif"].any()
    assert "has_dif" not in ungrouped.truth.parameters


@pytest.mark.parametrize(
    "options", [{"impact": 1}, {"focal_share": 1}, {"focal_share": 0.5, "dif_items": 11}]
)
def test_invalid_options_are_named(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        simulate(**options)


@pytest.mark.parametrize(("name", "options"), [("MH", {}), ("DIF", {}), ("DIF", {"model": "2PL"})])
def test_methods_find_the_item_with_dif(name, options):
    estimate = run_method(name, simulate(focal_share=0.5, dif_items=1, dif_size=1.5), **options)
    assert np.flatnonzero(estimate.p_values < 0.001).tolist() == [9]


@pytest.mark.parametrize("name", DIF_METHODS)
def test_a_tiny_focal_group_has_no_estimate(name):
    with pytest.raises(ogive.EstimationError, match="has 5"):
        run_method(name, simulate(100, focal_share=0.05))


def test_a_method_without_groups_names_the_option():
    with pytest.raises(ogive.UserError, match="focal_share"):
        run_method("MH", simulate(100))
