"""The values that a study's figures and summary show, on small hand-written tables."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ogive import UserError, plots
from ogive.results.record import write_record
from ogive.results.tables import write_tables
from ogive.study.report import summary_text
from ogive.study.report.results import StudyResults
from ogive.study.report.table_transforms import build_variance_shares_table

PLANNED_COUNT = 10
CONDITION = {"generator": "2PL", "n_persons": 100, "n_items": 5}
SERIES = {"method": "A", "weights": "", "scale": "theoretical"}
PLAN = {
    "replications": PLANNED_COUNT,
    "conditions": [CONDITION | {"shown": {}}],
    "variants": {},
    "fits": {},
    "design": None,
    "datasets": {},
}


def build_table(**columns):
    defaults = CONDITION | SERIES | {"mcse": 0.1, "replications": PLANNED_COUNT}
    defaults["planned"] = PLANNED_COUNT
    return pd.DataFrame(defaults | columns)


def build_results(table_name, table, variants=None):
    return StudyResults({table_name: table}, {"plan": PLAN | {"variants": variants or {}}})


def build_outcome_results(variants=None, **columns):
    table = build_table(outcome="x", common_replications=PLANNED_COUNT, **columns)
    return build_results("outcomes", table.assign(common_value=table["value"]), variants)


def get_error_bars(ax):
    """Return the (lower, upper) limits of every error bar, in the order of drawing."""
    return np.array([bar[:, 1] for bars in ax.collections for bar in bars.get_segments()])


def compute_limits(values, errors):
    return np.column_stack([np.subtract(values, errors), np.add(values, errors)])


@pytest.mark.parametrize(
    ("plot", "column", "mcse_column"),
    [
        (plots.rmse, "rmse", "mcse"),
        (plots.bias, "bias", "bias_mcse"),
        (plots.coverage, "coverage", "coverage_mcse"),
    ],
)
def test_quantile_figure_draws_values_and_errors_by_condition(plot, column, mcse_column):
    columns = ["rmse", "mcse", "bias", "bias_mcse", "coverage", "coverage_mcse"]
    values = dict(zip(columns, np.random.default_rng(0).random((6, 4)), strict=True))
    table = build_table(n_persons=[500, 500, 100, 100], quantile=[0.2, 0.8] * 2, **values)
    results = build_results("rmse", table.assign(coverage_replications=PLANNED_COUNT))
    (figure,) = plot(results)
    for ax, n_persons in zip(figure.axes, (100, 500), strict=True):
        rows = table[table["n_persons"] == n_persons]
        assert ax.get_title() == f"2PL\nN = {n_persons}, I = 5"
        np.testing.assert_allclose(ax.lines[0].get_xydata(), rows[["quantile", column]])
        expected_limits = compute_limits(rows[column], rows[mcse_column])
        np.testing.assert_allclose(get_error_bars(ax), expected_limits)


def test_baseline_figure_negates_reversed_pair():
    versus = {"versus_method": "IA", "versus_weights": "bma+", "versus_scale": "theoretical"}
    table = build_table(method="2PL", quantile=[0.2, 0.8], difference=[0.3, -0.1], **versus)
    (figure,) = plots.baseline(build_results("differences_by_quantile", table))
    assert list(figure.axes[0].lines[0].get_ydata()) == [-0.3, 0.1]


def test_outcome_figure_averages_over_unused_factor():
    results = build_outcome_results(
        n_persons=[50, 50, 500, 500], n_items=[5, 20] * 2, value=[1, 3, 5, 9], mcse=[0.6, 0.8] * 2
    )
    (figure,) = plots.outcome(results, "x", x="n_persons", panels="generator")
    (ax,) = figure.axes
    assert list(ax.lines[0].get_ydata()) == [2, 7]
    np.testing.assert_allclose(get_error_bars(ax), compute_limits([2, 7], 0.5))


def test_factor_determined_by_x_goes_in_tick_labels():
    results = build_outcome_results(n_persons=[500, 50], n_items=[20, 5], value=[1, 2])
    (figure,) = plots.outcome(results, "x")
    (ax,) = figure.axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["50\nI = 5", "500\nI = 20"]
    assert list(ax.lines[0].get_ydata()) == [2, 1]


def test_levels_with_same_shortened_title_get_separate_panels():
    generators = [f"{'x' * 20}{index}{'x' * 20}" for index in range(2)]
    results = build_outcome_results(generator=generators, value=[1, 2])
    (figure,) = plots.outcome(results, "x", x="n_persons", panels="generator")
    assert [ax.lines[0].get_ydata().item() for ax in figure.axes] == [1, 2]


def test_notebook_image_has_figure_size():
    (figure,) = plots.outcome(build_outcome_results(value=[1]), "x")
    image = Image.open(io.BytesIO(figure._repr_png_()))
    assert image.size == pytest.approx(110 * figure.get_size_inches(), abs=1)


def list_bars(ax):
    """Return the bounding box of each stacked bar."""
    return [path.get_extents() for bars in ax.collections for path in bars.get_paths()]


def test_weights_figure_stacks_mean_weights():
    table = build_table(level="test", weights="bma+", model=["1PL", "2PL"], mean_weight=[0.3, 0.7])
    (figure,) = plots.mean_weights(build_results("weights", table))
    bars = [(bar.x0, bar.width) for bar in list_bars(figure.axes[0])]
    np.testing.assert_allclose(bars, [(0, 0.3), (0.3, 0.7)])


def test_weights_figure_has_no_bar_where_a_panel_lacks_a_condition():
    table = build_table(
        n_persons=[50, 100, 50],
        level=["test", "test", "item"],
        weights="bma+",
        model="2PL",
        mean_weight=1.0,
    )
    (figure,) = plots.mean_weights(build_results("weights", table))
    assert [bar.width for bar in list_bars(figure.axes[1])] == [1, 0]


def test_unknown_size_lists_the_levels():
    results = build_results("rmse", build_table(quantile=[0.5], rmse=0.1))
    with pytest.raises(UserError, match=r"Unknown n_items '999'. Valid values: 5\."):
        plots.rmse(results, n_items=999)


def test_bma_figure_draws_shares_of_quantiles():
    versus = {"versus_method": "IA", "versus_weights": "stacking", "versus_scale": "theoretical"}
    table = build_table(method="IA", weights="bma+", difference=[-0.5, -0.1, -0.1, 0.2], **versus)
    (figure,) = plots.bma_against_stacking(build_results("differences_by_quantile", table))
    assert [bar.get_width() for bar in figure.axes[0].patches] == [0.75, 0.25]


def test_sample_size_figure_draws_delta_against_n_persons():
    table = build_table(n_persons=[400, 100], theta=0.0, delta=[0.2, 0.5], estimated=PLANNED_COUNT)
    (figure,) = plots.sample_size(build_results("stability", table))
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), [(100, 0.5), (400, 0.2)])


def test_methods_are_ranked_on_shared_conditions():
    results = build_outcome_results(n_persons=[50, 500, 500], method=list("AAB"), value=[9, 1, 2])
    assert summary_text.describe_rankings(results) == ["Mean x, lowest first. A: 1; B: 2."]


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ([0.1, 0.9, 0.9], "from N = 200"),
        ([0.9, 0.4, 0.9], "from N = 400"),
        ([0.1] * 3, "only above N = 400"),
    ],
)
def test_required_sample_size_needs_all_larger_sizes_stable(shares, expected):
    table = build_table(n_persons=[100, 200, 400], theta=0.0, share_stable=shares, estimated=9)
    sentences = summary_text.describe_required_sample_sizes(build_results("stability", table))
    assert expected in sentences[0]
    assert sentences[1].startswith("3 of 30 data sets")


def test_method_option_is_nested_in_its_method():
    variants = {"B": {"name": "B", "stage": "smooth", "levels": {"purify": True}, "fits": []}}
    results = build_outcome_results(
        variants, method=list("ABB"), purify=[None, False, True], value=[0, 9, 11]
    )
    within_share = 2 / (3 * np.var([0, 9, 11]))
    shares = build_variance_shares_table(results).loc["x"].to_dict()
    assert shares == pytest.approx({"method": 1 - within_share, "purify": within_share})


def test_format_2_gets_common_values_only_in_complete_conditions(tmp_path):
    table = build_table(
        n_persons=[50, 50, 100, 100, 200, 200],
        method=list("AB") * 3,
        outcome="x",
        value=[1, 2, 3, 4, 5, 6],
        replications=[10, 10, 10, 7, 4, 4],
        failed=[0, 0, 0, 3, 0, 0],
    )
    write_record(tmp_path, "run", {"format": 2, "plan": PLAN})
    write_tables(tmp_path, {"outcomes": table})
    outcomes = StudyResults.load(tmp_path).outcomes
    np.testing.assert_array_equal(outcomes["common_value"], [1, 2, *[np.nan] * 4])
    assert list(outcomes["pending"]) == [0, 0, 0, 0, 6, 6]


def test_rankings_list_every_pooled_outcome_before_single_traits():
    outcomes = ["theta_rmse", "theta_1_rmse", "theta_2_rmse", "a_rmse", "d_1_rmse", "rho_rmse"]
    table = build_table(
        outcome=outcomes, value=1.0, common_value=1.0, common_replications=PLANNED_COUNT
    )
    expected = ["theta_rmse", "rho_rmse", "a_rmse", "d_1_rmse", "theta_1_rmse", "theta_2_rmse"]
    assert list(summary_text.list_rankings(build_results("outcomes", table))) == expected


def test_outcome_figure_of_one_condition_has_method_option_on_x_axis():
    variants = {
        f"A{length}": {"name": "A", "stage": "estimate", "levels": {"length": length}, "fits": []}
        for length in (5, 10)
    }
    (figure,) = plots.outcome(build_outcome_results(variants, length=[5, 10], value=[1, 2]), "x")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["5", "10"]
