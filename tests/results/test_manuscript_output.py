"""The tables, nominal levels and design text of a study of rejection rates and model selection."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from in_memory_study import Cell, summarize_cells

import ogive
from ogive.results.pages import render_template
from ogive.simulation.outcomes import OUTCOMES
from ogive.study.report.number_format import format_estimates
from ogive.study.report.report_tables import format_latex_tables, format_outcome_tables
from ogive.study.report.results import StudyResults
from ogive.study.summary.call_tables import CallRecord

ALPHAS = (0.01, 0.05)
DESIGN = {
    "generators": [
        {
            "name": "mine",
            "is_builtin": False,
            "curve": "as plugin.py:mine defines it",
            "options": {"impact": [0, 1], "skew": [0.0], "trait": ["normal"], "missing": [0.0]},
        }
    ],
    "fixed_items": False,
    "truth": "population",
    "quantiles": [0.5],
    "candidates": [],
    "priors": [],
    "sampler": {"chains": 2, "draws": 100},
    "outcomes": ["rejection", "selection"],
    "stability": None,
}


def create_cell(rng, impact, dif_size):
    """MH has no estimate in one replication at impact 1, and none at all at `dif_size` 1 too."""
    count, effects = 40 + 20 * impact, np.array([0, 0, 0, dif_size])

    def create_estimate(index):
        return ogive.Estimate(
            p_values=rng.random(4) ** (1 + 8 * effects),
            values={"selected": rng.choice(["01", "1", "<b>"])},
            converged=index > 0,
        )

    estimates = {name: list(map(create_estimate, range(count))) for name in ("MH", "LRT")}
    if impact:
        estimates["MH"] = [None] * count if dif_size == 1 else [*estimates["MH"][:-1], None]
    truth = ogive.Truth(None, {"has_dif": effects > 0}, None, np.full(4, 2))
    calls = [CallRecord(1, "smooth", "LRT", "", 0.1, ("flat <likelihood>",))]
    return Cell({"impact": impact, "dif_size": dif_size}, [truth] * count, estimates, calls)


def create_results():
    rng = np.random.default_rng(0)
    cells = [create_cell(rng, *levels) for levels in product((0, 1), (0.0, 0.5, 1.0))]
    outcomes = [
        ("rejection", OUTCOMES["rejection"], {"alpha": alpha, "non_null": "has_dif"})
        for alpha in ALPHAS
    ]
    outcomes.append(("selection", lambda estimate, _: dict(estimate.values), {}))
    target = {"mcse": {"type_i_error": 0.015}, "max_replications": 60}
    return summarize_cells(cells, outcomes, design=DESIGN, target=target)


@pytest.fixture(scope="module")
def results():
    return create_results()


@pytest.fixture(scope="module")
def page(results):
    return render_template("run.html", results)


def select_power(results, query):
    return results.outcomes.query(f"outcome == 'power' and alpha == 0.05 and {query}")


def test_tabulate_adds_alpha_and_drops_inapplicable_rows(results):
    table = results.tabulate("power", rows=["impact", "dif_size"], columns="method")
    assert list(table.index) == list(product(("0", "1"), ("0.5", "1"), ("0.01", "0.05")))
    assert list(table.columns) == ["MH", "LRT"]


def test_tabulate_formats_value_error_and_shortfall(results):
    (row,) = select_power(
        results, "method == 'MH' and impact == 1 and dif_size == 0.5"
    ).itertuples()
    cell = results.tabulate("power").loc[("1", "0.5", "0.05"), "MH"]
    assert cell == f"{row.value:.2f} ({row.mcse:.2f}) [59]"


def test_tabulate_averages_conditions_that_all_methods_have(results):
    values, errors = (
        results.tabulate("power", "dif_size", cells=name)["LRT"] for name in ("value", "mcse")
    )
    both = select_power(results, "method == 'LRT' and dif_size == 0.5")
    assert values[0.5, 0.05] == pytest.approx(both["value"].mean())
    assert errors[0.5, 0.05] == pytest.approx(np.hypot(*both["mcse"]) / 2)
    common = select_power(results, "method == 'LRT' and dif_size == 1 and impact == 0")
    assert values[1, 0.05] == pytest.approx(common["value"].item())


def test_tabulate_by_item(results):
    table = results.tabulate("type_i_error", "item", ["alpha", "method"], cells="value")
    rows = results.item_outcomes.query("outcome == 'type_i_error' and item == 2 and alpha == 0.05")
    assert table.loc[2, (0.05, "MH")] == pytest.approx(rows.query("method == 'MH'")["value"].mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["powr"], "Unknown outcome 'powr'.*power"),
        (["power", "n"], "Unknown factor 'n'.*impact"),
        (["power", "method"], "each factor once"),
        (["selected", "item"], "Unknown outcome by item"),
    ],
)
def test_tabulate_names_an_invalid_argument(results, arguments, message):
    with pytest.raises(ogive.UserError, match=message):
        results.tabulate(*arguments)


def test_categories_stay_distinct_after_storage(results, tmp_path):
    results.write(tmp_path)
    shares = StudyResults.load(tmp_path).tabulate("selected", "category", cells="value")
    assert list(shares.index) == ["01", "1", "<b>"]
    assert shares.sum().to_numpy() == pytest.approx(1)


@given(st.floats(-1e4, 1e4), st.floats(1e-4, 19))
def test_error_has_one_or_two_significant_digits(value, error):
    text = format_estimates(pd.Series([value]), pd.Series([error])).item()
    assert 2 <= int(text.partition("(")[2].strip(")").replace(".", "")) <= 20


def test_error_rate_figure_marks_each_alpha(results):
    (figure,) = ogive.plots.outcome(results, "type_i_error", x="dif_size", panels="generator")
    levels = [
        [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"]
        for ax in figure.axes
    ]
    assert levels == [[alpha] for alpha in ALPHAS]


def test_headline_gives_common_means_and_the_largest_error_rate(results):
    (table,) = results.get_template_context()["headline_tables"]
    rows = results.outcomes.query("outcome == 'type_i_error' and alpha == 0.05 and method == 'LRT'")
    values = rows.query("impact == 0 or dif_size < 1")["common_value"]
    cells = table.cells.set_index("Outcome").loc["type_i_error, alpha = 0.05"]
    assert cells["LRT"].startswith(f"{values.mean():.3f} (")
    assert cells["LRT"].endswith(f"up to {values.max():.3f}")
    assert cells["(replications)"] == str(3 * 40 + 2 * 59)


def test_latex_has_a_column_for_each_factor(results):
    latex = format_latex_tables(results, format_outcome_tables(results))
    assert r"impact & dif\_size & alpha & MH & LRT \\" in latex


@pytest.mark.parametrize(
    "text",
    [
        "of 40 to 60 replications",
        "at most 0.015 for type_i_error",
        '<td>1</td><td>0.5</td><td class="n">60</td>',
        "have not met target_mcse",
        "Not converged, but scored: LRT in 6 of 300; MH in 5 of 300",
        "flat &lt;likelihood&gt;",
    ],
)
def test_report_states_the_rule_and_the_counts(page, text):
    assert text in page


@pytest.mark.parametrize("claim", ["standard normal", "drawn afresh", "redrawn"])
def test_report_claims_nothing_about_plugin_data(page, claim):
    assert claim not in page
