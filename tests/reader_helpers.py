"""One data set, which the reader's tests write in many formats and layouts."""

import numpy as np
import pandas as pd
from helpers import as_codes, simulate_binary_responses

RESPONSES = simulate_binary_responses(30, 5, missing=0.05)
ITEMS, IDS = ("q1", "q2", "Größe", "q4", "q5"), tuple(f"P{index:02}" for index in range(30))
FRAME = pd.DataFrame(RESPONSES, pd.Index(IDS, name="pupil"), ITEMS).astype("Int64")
CSV = FRAME.to_csv()
LONG_FRAME = FRAME.melt(var_name="item", value_name="response", ignore_index=False).reset_index()


def assert_expected_responses(data, items=ITEMS, ids=IDS):
    assert data.items == tuple(items)
    assert data.ids == tuple(ids)
    assert np.array_equal(data.codes, as_codes(RESPONSES))


def recode_frame(no, yes):
    return FRAME.astype(object).replace({0: no, 1: yes})
