import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shapframe.trees.nodes import at_most_in_float32, below_in_float32

pytestmark = pytest.mark.filterwarnings("ignore:overflow")


@given(st.floats(allow_nan=False, max_value=1e300) | st.floats(-9, 9, width=32))
@example(float(np.finfo(np.float32).max))
@example(-np.inf)
@example(0.0)
def test_threshold_is_the_last_float64_that_passes(limit):
    last = at_most_in_float32(limit)
    assert float(np.float32(last)) <= limit < float(np.float32(np.nextafter(last, np.inf)))
    if np.float32(limit) > -np.inf:
        last = below_in_float32(limit)
        assert np.float32(last) < np.float32(limit) <= np.float32(np.nextafter(last, np.inf))
