import datetime as dt

import numpy as np
import pytest
import xarray as xr

from shapframe.result.coordinates import unconverted_variable, uncopied_array


@pytest.mark.parametrize(
    "labels", [["a", None], [dt.datetime(2020, 1, 1), np.nan], [dt.timedelta(1)], [(1, 2), (3, 4)]]
)
def test_objects_are_not_converted(labels):
    variable = unconverted_variable(("sample",), np.fromiter(labels, dtype=object))
    assert variable.dtype == object
    assert all(kept is label for kept, label in zip(variable.values, labels, strict=True))


@pytest.mark.parametrize("name", ["phi", "stderr", None])
def test_an_array_shares_its_parts_under_any_name(name):
    values, base = xr.Variable("sample", np.ones(3), {"a": 1}), xr.Variable("sample", np.ones(3))
    axis = xr.Coordinates({"sample": [7, 8, 9]})
    zeros = xr.Variable("sample", np.broadcast_to(0.0, 3))
    coordinates = {**axis.variables, "stderr": zeros, "base": base}
    array = uncopied_array(values, coordinates, dict(axis.xindexes), name)
    xr.testing.assert_identical(array, xr.DataArray(values, coordinates, name=name))
    assert array.stderr.values.strides == (0,)
    assert np.shares_memory(array.values, values.values)
    assert np.shares_memory(array.base.values, base.values)
