"""Compare mml and map with another release's, over the data sets of mode_datasets.py.

Both releases' estimates are judged by one log posterior, on a much finer grid than either mask.
Make the other's file with: OTHER_PYTHON benchmarks/mode_datasets.py 0 1000 > other.jsonl
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import save_table
from mode_datasets import create_case, fit_case

from ogive.fitting.layout import Layout
from ogive.fitting.optimization.objective import Objective
from ogive.fitting.optimization.parameterization import BOUNDED_WIDTH, Parameterization
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid
from ogive.models.catalogue import MODELS
from ogive.models.items import Items
from ogive.responses.first_factor import detect_item_directions

SCORES = np.linspace(-9, 9, 200_001)
TOLERANCE = 0.01


def compute_log_posterior(case, values):
    """Convert reported `values` to the optimizer's coordinates, and evaluate them."""
    model, codes = MODELS[case.model], case.responses.codes
    patterns = Patterns.from_codes(codes, case.responses.n_categories)
    parameterization = Parameterization(
        Layout(model, patterns, detect_item_directions(codes)), case.priors
    )
    layout, arrays = parameterization.layout, {name: np.array(v) for name, v in values.items()}
    items = Items.from_values(model, patterns.n_categories, arrays)
    a, d = items.a[0] * layout.direction, items.d[0]
    anchors = np.take_along_axis(d, layout.anchor[None], axis=0)
    gaps = np.where(layout.threshold_mask[1:], -np.diff(d, axis=0), 1)
    rows = [
        (anchors - model.link_moments[0]) / layout.compute_total_sd(a),
        np.log(gaps.clip(1e-14)) if model.family.ordered else gaps,
        np.log(a) if case.priors == "paper" else np.arcsinh(a),
    ]
    for parameter, extra in zip(model.extra, items.extra[0], strict=True):
        table = (parameter.transform_score(SCORES), SCORES)
        rows.append(
            np.interp(extra, *(table if case.priors else (parameter.bounds, [0, BOUNDED_WIDTH])))
        )
    point = parameterization.pack(np.vstack(rows))
    return Objective(parameterization, [patterns]).expand(point, Grid.from_size(400), False).value


def compare_case(other):
    case = create_case(other["seed"])
    current = fit_case(case)
    row = {"seed": other["seed"], "model": case.model, "estimator": case.estimator}
    row |= {"size": case.responses.codes.shape, "error": current.get("error", "")}
    if "error" in other:
        return row | {"result": "neither" if "error" in current else "only this release"}
    if "error" in current:
        return row | {"result": "only the other"}
    gain = compute_log_posterior(case, current["values"]) - compute_log_posterior(
        case, other["values"]
    )
    result = "higher" if gain > TOLERANCE else "equal" if gain >= -TOLERANCE else "lower"
    return row | {"result": result, "gain": gain}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimates", type=Path, help="the other release's output")
    lines = parser.parse_args().estimates.read_text().splitlines()
    table = pd.DataFrame(compare_case(json.loads(line)) for line in lines)
    print(pd.crosstab(table["estimator"], table["result"], margins=True).to_string())
    print(table[table["result"].isin(["lower", "only the other"])].to_string(index=False))
    save_table(table, "modes")
