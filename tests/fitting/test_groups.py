"""Groups and freed items in the optimizer, against known truths and R's mirt."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulate_graded_responses

from ogive.fitting.layout import Layout
from ogive.fitting.optimization.mode import find_mode, refit_mode
from ogive.fitting.optimization.objective import Objective
from ogive.fitting.optimization.parameterization import Parameterization
from ogive.fitting.patterns import Patterns
from ogive.models.catalogue import MODELS

SLOPES = np.linspace(1, 2, 8)
INTERCEPTS = np.array([[1.0], [-1.0]]) + np.linspace(-1, 1, 8)
MEANS, SDS = [0, -0.8, 0.5], [1, 1.3, 0.7]
NAMES = [str(index) for index in range(24)]


def build_objective(group_codes, model, priors=None):
    codes = np.vstack(group_codes)
    n_categories = codes.max(axis=0) + 1
    layout = Layout(
        MODELS[model], Patterns.from_codes(codes, n_categories), np.ones(codes.shape[1])
    )
    patterns = [Patterns.from_codes(part, n_categories) for part in group_codes]
    return Objective(Parameterization(layout, priors, len(patterns)), patterns)


def simulate_groups(n_persons, shift=0.0):
    """Three groups, of which the last finds item 3 easier by `shift`."""
    rng, group_codes = np.random.default_rng(0), []
    for group, (mean, sd) in enumerate(zip(MEANS, SDS, strict=True)):
        intercepts = INTERCEPTS + shift * (group == 2) * (np.arange(8) == 3)
        theta = rng.normal(mean, sd, (n_persons, 1))
        group_codes.append(
            simulate_graded_responses(SLOPES, intercepts, n_persons, group + 1, theta)
        )
    return group_codes


def compute_score_statistic(mode, item):
    freed = mode.objective.free_items([item])
    point = freed.parameterization.convert_point(mode.point, mode.objective.parameterization)
    expansion = freed.expand_from_terms(point, mode.expansion.group_terms)
    return expansion.gradient @ np.linalg.solve(expansion.information, expansion.gradient)


def compute_likelihood_ratio(mode, item):
    return 2 * (refit_mode(mode.objective.free_items([item]), mode).log_lik - mode.log_lik)


@pytest.fixture
def verbagg_mode(reference_data_directory):
    table = pd.read_csv(reference_data_directory / "data/verbagg.csv")
    items = pd.read_csv(reference_data_directory / "reference/dif_verbagg.csv")["item"]
    wide = table.pivot(index=["Gender", "id"], columns="item", values="r2") == "Y"
    wide = wide[[*items, *wide.columns.difference(items)]].astype(int)
    return find_mode(build_objective([wide.loc[key].to_numpy() for key in "FM"], "2PL"), NAMES)


def test_two_groups_match_mirt(verbagg_mode):
    assert verbagg_mode.log_lik == pytest.approx(-4014.401, abs=0.02)
    assert verbagg_mode.objective.parameterization.size == 50
    assert verbagg_mode.values["mean"][0] == pytest.approx([0, 0.245], abs=0.005)
    assert verbagg_mode.values["sd"][0] ** 2 == pytest.approx([1, 0.795], abs=0.005)


def test_likelihood_ratios_match_mirt(verbagg_mode, reference_data_directory):
    expected = pd.read_csv(reference_data_directory / "reference/dif_verbagg.csv")["lrt"].to_numpy()
    ratios = [compute_likelihood_ratio(verbagg_mode, item) for item in range(len(expected))]
    assert ratios == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("priors", [None, "weak"])
def test_means_and_sds_are_recovered_within_their_standard_errors(priors):
    mode = find_mode(build_objective(simulate_groups(1500), "GRM", priors), NAMES)
    errors = np.append(mode.values["mean"] - MEANS, mode.values["sd"] - SDS)
    standard_errors = np.sqrt(np.diag(mode.compute_covariance())[-6:])
    assert (np.abs(errors) <= 3 * standard_errors).all()
    assert standard_errors.max() < 0.06


def test_a_freed_item_recovers_its_shift():
    mode = find_mode(build_objective(simulate_groups(1500, 1.0), "GRM").free_items([3]), NAMES)
    columns = mode.objective.parameterization.group_columns[:, 3]
    intercepts = mode.values["d"].reshape(-1, 2)[columns]
    assert intercepts.mean(axis=1) - INTERCEPTS[:, 3].mean() == pytest.approx([0, 0, 1], abs=0.2)


@pytest.mark.parametrize(("model", "added"), [("GRM", 6), ("Rasch", 4), ("FLEX", 6)])
def test_freeing_adds_intercepts_and_own_slopes_and_keeps_the_likelihood(model, added):
    mode = find_mode(build_objective(simulate_groups(100), model, "weak"), NAMES)
    freed = mode.objective.free_items([5])
    point = freed.parameterization.convert_point(mode.point, mode.objective.parameterization)
    assert len(point) - len(mode.point) == added
    assert freed.compute_log_lik(point, mode.grid) == pytest.approx(mode.log_lik)


def test_a_warm_start_reaches_the_same_mode():
    mode = find_mode(build_objective(simulate_groups(300, 0.8), "GPCM"), NAMES)
    freed = mode.objective.free_items([3])
    warm, cold = refit_mode(freed, mode), find_mode(freed, NAMES)
    assert warm.point == pytest.approx(cold.point, abs=1e-3)


def test_score_statistics_approximate_likelihood_ratios():
    mode = find_mode(build_objective(simulate_groups(1500, 0.3), "GRM"), NAMES)
    for item in (0, 3):
        expected = compute_likelihood_ratio(mode, item)
        assert compute_score_statistic(mode, item) == pytest.approx(expected, rel=0.1)
