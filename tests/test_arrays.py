import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ogive.arrays import compute_quantiles


@settings(derandomize=True, deadline=None)
@given(
    arrays(float, array_shapes(max_side=12), elements=st.floats(-1e6, 1e6) | st.just(np.nan)),
    st.lists(st.floats(0, 1), min_size=1, max_size=3),
)
def test_quantiles_equal_those_of_numpy(draws, probabilities):
    expected = np.quantile(draws, probabilities, axis=0)
    np.testing.assert_array_equal(compute_quantiles(draws, probabilities), expected)
