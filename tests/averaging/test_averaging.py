import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, simulate_binary_responses

import ogive

pytestmark = pytest.mark.xdist_group("blot")
MODELS = ["1PL", "2PL", "1CLL", "2CLL", "1NLL", "2NLL"]


@pytest.fixture(scope="module")
def blot_results():
    return ogive.analyze("blot", ties="row-order", cores=1)


def test_blot_elpd_matches_reference(blot_results):
    expected_elpd = [-2342.0, -2332.0, -2332.8, -2330.7, -2367.4, -2332.1]
    assert list(blot_results.models["model"]) == [*MODELS, "FLEX"]
    assert blot_results.models["elpd_loo"].to_numpy()[:6] == pytest.approx(expected_elpd, abs=2)
    assert (blot_results.models["problems"] == "").all()
    assert blot_results.models["rhat"].max() <= 1.01


@pytest.mark.parametrize("model", MODELS)
def test_blot_pointwise_elpd_matches_reference(reference_data_directory, model):
    reference = pd.read_csv(reference_data_directory / "reference/blot_elpd.csv")
    data = ogive.read("blot")
    expected = reference.pivot(index="person", columns="item", values=model)[list(data.items)]
    actual = ogive.fit(data, model, chains=4, draws=1000).loo().pointwise
    assert np.sqrt(np.mean((actual - expected.to_numpy()) ** 2)) <= 0.01


def test_blot_curves_match_joint_sampling_reference(blot_results):
    reference = pd.read_csv(ROOT / "tests/reference/blot_curves.csv")
    merged = reference.rename(columns={"model": "method"}).merge(
        blot_results.curves, on=["method", "scale", "item", "quantile"]
    )
    assert len(merged) == 6 * 2 * 35 * 9
    for _, differences in merged.eval("probability_x - probability_y").groupby(
        [merged.method, merged.scale]
    ):
        assert np.sqrt((differences**2).mean()) <= 0.002
        assert differences.abs().max() <= 0.01


def test_blot_kernel_curves_match_kernsmoothirt(blot_results, reference_data_directory):
    reference = pd.read_csv(reference_data_directory / "reference/blot_kernel.csv")
    merged = reference.merge(blot_results.curves.query("method == 'KS'"), on=["item", "quantile"])
    assert len(merged) == 35 * 9
    assert merged.eval("abs(probability_x - probability_y)").max() < 1e-6


def test_averaged_tables_are_weighted_means_of_candidates(blot_results):
    curves = blot_results.curves.query(
        "item == 'V 14' and scale == 'empirical' and quantile == 0.3"
    )
    candidate_probabilities = curves.set_index("method").loc[MODELS, "probability"].to_numpy()
    for method, item in (("IA", "V 14"), ("TA", "")):
        weights = blot_results.weights.query(f"item == '{item}' and weights == 'bma+'")[
            "weight"
        ].to_numpy()
        actual = curves.query(f"method == '{method}' and weights == 'bma+'")["probability"].item()
        assert actual == pytest.approx(candidate_probabilities @ weights)
    thetas = blot_results.scores[[f"theta_{model}" for model in MODELS]].to_numpy()
    assert blot_results.scores["theta_TA"].to_numpy() == pytest.approx(thetas @ weights)
    assert blot_results.items.filter(like="weight_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert set(blot_results.stability["model"]) == {"TA", "FLEX", *MODELS}


def test_results_have_text_and_html_representations(blot_results):
    assert "2CLL" in repr(blot_results)
    assert "<table>" in blot_results._repr_html_()


def test_curves_plot_accepts_a_series_of_item_names(blot_results):
    item_names = blot_results.items["item"].drop_duplicates().head(2)
    (figure,) = ogive.plots.curves(blot_results, item_names)
    assert [ax.get_title() for ax in figure.axes] == list(item_names)


def test_results_are_invariant_to_row_order_empty_rows_and_cores():
    frame = pd.DataFrame(
        simulate_binary_responses(60, 5, missing=0.05), index=[f"p{index}" for index in range(60)]
    )
    shuffled = frame.reindex(["empty", *frame.sample(frac=1, random_state=0).index])
    first = ogive.analyze(frame, ["1PL", "2NLL"], cores=1)
    second = ogive.analyze(shuffled, ["1PL", "2NLL"], cores=2)
    for name in ("checks", "curves", "weights", "models", "items", "stability"):
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name])
    scores = second.scores.set_index("id")
    pd.testing.assert_frame_equal(
        scores.loc[frame.index.rename("id")], first.scores.set_index("id")
    )
    assert scores.loc["empty", ["theta", "sd", "flag"]].tolist() == [
        0,
        pytest.approx(1),
        "no responses",
    ]


def test_constant_and_reversed_items_and_perfect_scores_are_flagged():
    responses = simulate_binary_responses(150, 8)
    responses[:, 0], responses[:, 4] = 1, 1 - responses[:, 4]
    responses[0] = np.arange(8) != 4
    result = ogive.analyze(responses, ["1PL", "2PL"])
    flags = result.items.groupby("item")["flag"].first()
    assert flags[flags != ""].to_dict() == {"1": "constant", "5": "reversed"}
    assert result.scores["flag"][0] == "perfect score"
    assert np.isfinite(result.scores["theta"]).all()


def test_multiple_occasions_are_rejected():
    with pytest.raises(ogive.UserError, match="--occasion"):
        ogive.analyze("sai")


def test_flex_only_analysis_has_no_weights(tmp_path):
    ogive.analyze(simulate_binary_responses(100, 5), "FLEX", chains=2, draws=400).save(tmp_path)
    result = ogive.load(tmp_path)
    assert result.weights.empty
    assert set(result.curves["method"]) == {"FLEX", "KS"}
    assert "guessing" in (tmp_path / "report.html").read_text()
