"""The summary tables account for every planned replication. Studies run in this process."""

import csv
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from engine_helpers import plan_jobs, run_jobs

import ogive
from ogive.results.pages import render_template
from ogive.study.report.report_tables import format_latex_tables, format_outcome_tables
from ogive.study.storage.formats import open_study

PLANNED_COUNT = 12
COUNT_COLUMNS = ["replications", "failed", "not_applicable", "pending"]
PLUGIN = """
import numpy as np
import ogive

def is_hard(evidence):
    return bool(evidence.responses.codes.sum() % 2)

def register(function):
    return ogive.Method(function, needs_fits=False)

def estimate(evidence, **changes):
    total = evidence.responses.codes.sum(axis=1)
    curves = np.tile(evidence.responses.codes.mean(axis=0), (2, 1))
    fields = {"theta": (total - 2) * (3.0 if is_hard(evidence) else 0.6), "curves": curves}
    fields |= {"parameters": {"a": np.ones(4), "b": -curves[0]}}
    return ogive.Estimate(**fields | {"values": {"hard": is_hard(evidence)}} | changes)

def replace_if_hard(get_changes):
    return register(lambda e: estimate(e, **get_changes() if is_hard(e) else {}))

reference = register(lambda evidence: estimate(evidence))
infinite = replace_if_hard(lambda: {"theta": np.r_[np.inf, -np.inf, np.zeros(28)]})
mostly_nan = replace_if_hard(lambda: {"theta": np.r_[np.full(27, np.nan), 1, 2, 3]})
nan_curves = replace_if_hard(lambda: {"curves": np.full((2, 4), np.nan)})
infinite_b = replace_if_hard(lambda: {"parameters": {"a": np.ones(4), "b": [np.inf, 0, 0, 0]}})
empty_list = register(lambda evidence: [] if is_hard(evidence) else estimate(evidence))
empty_estimate = register(lambda e: ogive.Estimate() if is_hard(e) else estimate(e))
always_empty = register(lambda evidence: [])
always_nan = register(lambda evidence: ogive.Estimate(theta=np.full(30, np.nan)))
first = register(lambda evidence: estimate(evidence, method="ML"))
second = register(lambda evidence: estimate(evidence, method="ML", theta=np.zeros(30)))

@register
def omitting(evidence):
    names = ["kept"] if is_hard(evidence) else ["kept", "omitted"]
    return [estimate(evidence, method=name) for name in names]

@register
def raising(evidence):
    if is_hard(evidence):
        raise ValueError("hard data")
    return estimate(evidence)

@register
def with_option(evidence, label=""):
    return estimate(evidence)

def score_difficulty(estimate, truth):
    hard = estimate.values["hard"]
    scores = {"inf_if_hard": np.inf if hard else 1, "nan_if_hard": np.nan if hard else 1}
    return scores | {"hard": hard}

def score_top_person(estimate, truth):
    return {"hit": estimate.theta.argmax() == truth.theta.argmax()}

def first_outcome(estimate, truth):
    return {"x": 1, "theta_rmse": 7}

def second_outcome(estimate, truth):
    return {"x": 2}

def broken(estimate, truth):
    raise ValueError("no score")
"""


def run_study(directory, methods, outcomes, is_skipped=lambda job: False, only="", **config):
    """Run the study's block jobs, except those that `is_skipped` selects, and summarize them."""
    (directory / "plugin.py").write_text(PLUGIN)
    config = {
        "replications": PLANNED_COUNT,
        "block_size": 8,
        "generators": ["2PL"],
        "n_persons": 30,
        "n_items": 4,
        "quantiles": [0.25, 0.75],
        "methods": [
            f"plugin.py:{method}" if isinstance(method, str) else method for method in methods
        ],
        "outcomes": outcomes,
    } | config
    path, root = directory / "study.yaml", directory / "out"
    path.write_text(json.dumps(config))
    run_jobs(path, root, lambda job: not is_skipped(job), only=only)
    return ogive.load(root)


def get_row(results, method, outcome):
    rows = results.outcomes
    (row,) = rows[(rows["method"] == method) & (rows["outcome"] == outcome)].to_dict("records")
    return row


def get_counts(results, method, outcome):
    return [get_row(results, method, outcome)[name] for name in COUNT_COLUMNS]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    methods = ["reference", "infinite", "mostly_nan", "nan_curves", "infinite_b", "raising"]
    methods += ["empty_list", "empty_estimate", "omitting", "always_empty", "always_nan"]
    outcomes = [
        "theta",
        "curves",
        "parameters",
        "plugin.py:score_difficulty",
        "plugin.py:score_top_person",
    ]
    return run_study(tmp_path_factory.mktemp("study"), methods, outcomes, fixed_items=True)


@pytest.fixture(scope="module")
def hard_replications(results):
    """The replications with an odd response total, computed without the tables."""
    replay = partial(ogive.replay, results._directory)
    numbers = [
        number for number in range(1, PLANNED_COUNT + 1) if replay(number).responses.codes.sum() % 2
    ]
    assert 1 < len(numbers) < PLANNED_COUNT - 1
    return numbers


@pytest.mark.parametrize(
    ("method", "outcome"),
    [
        ("infinite", "theta_rmse"),
        ("infinite", "theta_correlation"),
        ("mostly_nan", "theta_bias"),
        ("mostly_nan", "hit"),
        ("nan_curves", "curves_rmse"),
        ("infinite_b", "b_rmse"),
        ("raising", "theta_rmse"),
        ("empty_list", "theta_rmse"),
        ("empty_estimate", "theta_rmse"),
        ("omitted", "theta_rmse"),
        ("reference", "inf_if_hard"),
    ],
)
def test_non_finite_or_missing_result_counts_as_failed(results, hard_replications, method, outcome):
    count = len(hard_replications)
    assert get_counts(results, method, outcome) == [PLANNED_COUNT - count, count, 0, 0]


@pytest.mark.parametrize(
    ("method", "outcome"),
    [("infinite", "curves_rmse"), ("infinite_b", "a_rmse"), ("kept", "hit"), ("reference", "hard")],
)
def test_failure_does_not_affect_other_scores(results, method, outcome):
    assert get_counts(results, method, outcome) == [PLANNED_COUNT, 0, 0, 0]


@pytest.mark.parametrize(
    ("method", "outcome"), [("always_empty", ""), ("always_nan", "theta_rmse")]
)
def test_method_that_always_fails_has_a_row(results, method, outcome):
    assert get_counts(results, method, outcome) == [0, PLANNED_COUNT, 0, 0]


def test_nan_returned_by_outcome_is_not_applicable(results, hard_replications):
    count = PLANNED_COUNT - len(hard_replications)
    assert get_counts(results, "reference", "nan_if_hard") == [count, 0, len(hard_replications), 0]
    assert results.tabulate("nan_if_hard")["reference"].item().endswith(f"[{count}]")


@pytest.mark.parametrize(
    "name",
    ["outcomes", "comparisons", "item_bias", "rmse", "differences", "differences_by_quantile"],
)
def test_counts_sum_to_the_planned_count(results, name):
    counts = results.tables[name][COUNT_COLUMNS]
    assert set(counts.sum(axis=1)) == {PLANNED_COUNT}
    assert set(results.tables[name]["planned"]) == {PLANNED_COUNT}
    assert counts.min(axis=None) == 0
    assert counts["failed"].any()


def test_failures_record_count_of_non_finite_values(results, hard_replications):
    rows = results.failures.query("method == 'mostly_nan' and outcome == 'theta'")
    assert list(rows["replication"]) == hard_replications
    assert set(rows["non_finite"]) == {27}
    assert set(rows["error"]) == {"theta is not finite in 27 of 30 values."}


def test_replications_table_keeps_non_finite_values(results, hard_replications):
    table = results.replications.query("method == 'reference'").set_index("replication")
    infinite, nan = (table[table["outcome"] == name] for name in ("inf_if_hard", "nan_if_hard"))
    assert (
        list(infinite.index[infinite["failed"] & np.isinf(infinite["value"])]) == hard_replications
    )
    assert list(nan.index[~nan["failed"] & nan["value"].isna()]) == hard_replications


def test_identical_methods_tie_in_every_ranking(results, hard_replications):
    rows = results.replications.query("method == 'reference' and outcome == 'theta_rmse'").query(
        "replication not in @hard_replications"
    )
    expected = np.sqrt((rows["value"] ** 2).mean())
    assert get_row(results, "reference", "theta_rmse")["value"] > 1.2 * expected
    common = results.outcomes.query("outcome == 'theta_rmse' and replications > 0")["common_value"]
    assert common.to_numpy() == pytest.approx(expected)
    accuracy = results.get_template_context()["accuracy"]
    assert np.ptp(accuracy[["rmse", "bias", "absolute_bias"]].to_numpy(), axis=0) == pytest.approx(
        0
    )
    assert set(accuracy["replications"]) == {len(rows)}


def test_headline_states_common_values(tmp_path):
    results = run_study(tmp_path, ["reference", "raising"], ["theta"])
    row = get_row(results, "raising", "theta_rmse")
    headline = results.get_summary()[-1]
    assert f"over the {row['replications']} replications that all methods have" in headline
    assert headline.count(f": {row['value']:.3g}") == 2


def test_figures_mark_smaller_counts(results, hard_replications):
    label = f"n = {PLANNED_COUNT - len(hard_replications)}"
    ((ax,),) = (figure.axes for figure in ogive.plots.outcome(results, "theta_rmse"))
    assert sorted(text.get_text() for text in ax.texts) == ["n = 0", *[label] * 6]
    ((ax,),) = (figure.axes for figure in ogive.plots.rmse(results))
    assert f"raising: {label}" in ax.artists[0].txt.get_text()


def test_non_finite_result_is_counted_in_the_status_and_not_retried(tmp_path):
    results = run_study(tmp_path, ["nan_curves", "empty_list"], ["curves"])
    reader = open_study(tmp_path / "out")
    assert list(plan_jobs(tmp_path / "study.yaml", tmp_path / "out")) == ["report"]
    assert not results.failures.empty
    assert (
        reader.count_replications(reader.plan.conditions[0]).failed
        == results.failures["replication"].nunique()
    )


def test_unfinished_replications_are_pending(tmp_path):
    def is_skipped(job):
        return job.rule == "user_method" and job.blocks[0].last > 8

    results = run_study(
        tmp_path,
        ["reference"],
        ["theta"],
        is_skipped,
        "n_persons=30",
        n_persons=[30, 40],
    )
    assert get_counts(results, "reference", "theta_rmse") == [8, 0, 0, 4]
    assert "partial run: 0 of 2 conditions" in results.get_summary()[0]


def test_outcome_that_always_raises_has_a_row(tmp_path):
    results = run_study(tmp_path, ["reference"], ["theta", "plugin.py:broken"])
    assert get_counts(results, "reference", "broken") == [0, PLANNED_COUNT, 0, 0]


@pytest.mark.parametrize(("method", "figure_count"), [("always_empty", 0), ("always_nan", 3)])
def test_study_with_no_value_has_a_report(tmp_path, method, figure_count):
    results = run_study(tmp_path, [method], ["theta", "curves"], n_items=[4, 5])
    assert f"{method} in 24 of 24" in render_template("run.html", results)
    assert len(list(results.draw_figures())) == figure_count


def test_names_that_collide_get_separate_rows(tmp_path):
    results = run_study(
        tmp_path,
        ["first", "second"],
        ["theta", "plugin.py:first_outcome", "plugin.py:second_outcome"],
    )
    values = results.outcomes.pivot(index="outcome", columns="method", values="value")
    assert list(values.columns) == ["first.ML", "second.ML"]
    outcomes = ["first_outcome.x", "second_outcome.x", "first_outcome.theta_rmse"]
    assert list(values.loc[outcomes, "first.ML"]) == [1, 2, 7]
    assert values.loc["theta_rmse"].is_unique
    assert "first.ML" in render_template("run.html", results)


def test_option_levels_are_escaped(tmp_path):
    method = {"name": "plugin.py:with_option", "options": {"label": ["=1+1", 2, "a<b"]}}
    results = run_study(tmp_path, [method], ["theta"])
    with (tmp_path / "out/outcomes.csv").open() as file:
        assert {row["label"] for row in csv.DictReader(file)} == {"'=1+1", "2", "a<b"}
    assert set(results.outcomes["label"]) == {"=1+1", "2", "a<b"}
    latex = format_latex_tables(results, format_outcome_tables(results))
    assert r"a\textless{}b" in latex


def test_rmse_table_matches_replication_scores(results):
    scores = results.replications.query("method == 'reference' and outcome == 'curves_rmse'")
    expected = np.sqrt((scores["value"] ** 2).groupby(scores["quantile"]).mean())
    actual = results.rmse.query("method == 'reference'").set_index("quantile")["rmse"]
    pd.testing.assert_series_equal(actual, expected, check_names=False, rtol=1e-6)
