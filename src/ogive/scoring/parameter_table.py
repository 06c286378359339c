"""The `parameters` table of one fit."""

import re

import numpy as np
import pandas as pd

from ogive.fitting.fit import Fit

SUMMARY_COLUMNS = ("estimate", "se", "lower", "upper")
INTERCEPT_NAME = re.compile(r"d\d*")


def build_parameter_table(fit: Fit) -> pd.DataFrame:
    """Return the slopes, then the intercepts item by item, then the other parameters.

    A test-level parameter has an empty `item`.
    """
    summaries = fit.summarize_parameters()
    rows = [
        (fit.responses.items[index] if summary.shape[1] > 1 else "", name, index)
        for name, summary in summaries.items()
        for index in range(summary.shape[1])
    ]
    items, names, item_indices = map(np.array, zip(*rows, strict=True))
    is_intercept = np.isin(names, list(filter(INTERCEPT_NAME.fullmatch, summaries)))
    values, order = np.hstack(list(summaries.values())), np.arange(len(rows))
    order[is_intercept] = order[is_intercept][np.argsort(item_indices[is_intercept], kind="stable")]
    order = order[~np.isnan(values[0, order])]
    columns = dict(zip(SUMMARY_COLUMNS, values[:, order], strict=True))
    return pd.DataFrame({"item": items[order], "parameter": names[order], **columns})
