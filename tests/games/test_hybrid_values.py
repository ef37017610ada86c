"""Every game gives a model only values that can occur, in the dtypes of its columns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeRegressor

import shapframe as sf

rng = np.random.default_rng(0)
z = rng.normal(size=80)
NUMBERS = pd.DataFrame(
    {
        "single": z.astype("float32"),
        "nullable": pd.array(z + rng.normal(size=80), dtype="Float32"),
        "flag": z + rng.normal(size=80) > 0,
        "code": np.array([10, 20, 50], dtype="int8")[np.digitize(z, [-0.5, 0.5])],
        "rate": np.array([0.25, 1.5])[(z > 0.3) * 1],
        "count": pd.array((50 + 20 * z).round(), dtype="Int32"),
    }
)
OTHERS = pd.DataFrame(
    {
        "when": pd.to_datetime(1e9 + (1e6 * z).round(), unit="s", utc=True).as_unit("s"),
        "wait": pd.to_timedelta((1e3 * z).round(), unit="s").as_unit("ms"),
        "exact": [Decimal(f"{value:.2f}") for value in z],
        "arrow": pd.array(z, dtype="float64[pyarrow]").astype("float32[pyarrow]"),
    }
)
CONDITIONERS = [sf.Method("conditional", conditioner=c) for c in ("gaussian", "copula", "tree")]


def hybrids(frame, method):
    """All the rows that a black box is given."""
    seen = []

    def model(rows):
        assert rows.dtypes.equals(frame.dtypes)
        seen.append(rows)
        return rows.iloc[:, 0].astype("int64") % 7

    sf.explain(frame[:1], model, background=frame, method=method, tol=0, budget=6000)
    return pd.concat(seen)


@pytest.mark.parametrize("method", ["joint_marginal", "uniform", *CONDITIONERS])
def test_numbers_keep_their_dtypes_and_codes_their_values(method):
    rows = hybrids(NUMBERS, method)
    for name in ("flag", "code", "rate"):
        assert set(rows[name]) == set(NUMBERS[name])


def test_uniform_keeps_times_and_decimals():
    assert all(isinstance(value, Decimal) for value in hybrids(OTHERS, "uniform").exact)


def test_uniform_keeps_arrows_times_and_decimals():
    frame = OTHERS.convert_dtypes(dtype_backend="pyarrow")
    frame["exact"] = pd.array(OTHERS.exact, dtype=pd.ArrowDtype(pa.decimal128(5, 2)))
    assert hybrids(frame, "uniform").exact.nunique() > len(frame)


def test_uniform_does_not_stretch_a_range_to_a_special_code():
    frame = pd.DataFrame({"months": [*range(40), *[999] * 10]})
    model = DecisionTreeRegressor().fit(frame, frame.months >= 10)
    for entry in (model, lambda rows: model.predict(rows)):
        phi = sf.explain(frame[:1], entry, background=frame, method="uniform")
        assert phi.base.item() == pytest.approx(0.75, abs=1e-3)
