import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ogive.scoring.abilities import _count_by_cell


@given(node_count=st.integers(1, 70), seed=st.integers(0, 1000))
def test_cell_counts_match_searchsorted(node_count, seed):
    rng = np.random.default_rng(seed)
    cdf = rng.dirichlet(np.full(node_count, 0.3), (3, 4)).cumsum(axis=2)  # (draw, pattern, node)
    pattern_indices, uniform = rng.integers(4, size=20), rng.random((3, 20))
    expected = np.zeros((3, node_count), int)
    for (draw, person), value in np.ndenumerate(uniform):
        expected[draw, np.searchsorted(cdf[draw, pattern_indices[person]], value)] += 1
    actual = _count_by_cell(cdf.swapaxes(1, 2), pattern_indices, uniform)
    np.testing.assert_array_equal(actual, expected)
