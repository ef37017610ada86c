"""Indexes, columns and labels that files find hard."""

import datetime as dt
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd

DAYS = pd.date_range("2024-03-29", periods=4)

INDEXES = {
    "range": pd.RangeIndex(10, 2, -2),
    "duplicate": pd.Index([7, 7, 3, 7]),
    "named": pd.Index(["a", "", "~b", "客户"], name="客户/id"),
    "named_by_tuple": pd.Index([1.5, np.nan, np.inf, -0.0], name=("a", 1)),
    "unsigned": pd.Index([0, 1, 2**64 - 1, 2**63], dtype="uint64"),
    "boolean": pd.Index([True, False, True, True]),
    "mixed": pd.Index([1, "1", None, (True, 2.5)], dtype=object),
    "tuples": pd.Index([(1, "a"), (1, "b"), (2, "a"), (2, "b")], tupleize_cols=False),
    "object_text": pd.Index(["a", "b\0c", "nan", "d"], dtype=object),
    "string": pd.Index(["a", None, "c", "d"], dtype="string"),
    "nullable": pd.Index([1, None, 2**62 + 1, 4], dtype="Int64"),
    "nullable_full": pd.Index([1, 2, 3, 4], dtype="UInt8"),
    "arrow": pd.Index([1, None, 3, 4], dtype="int32[pyarrow]"),
    "categorical": pd.CategoricalIndex(["b", None, "a", "b"], ["z", "b", "a"], ordered=True),
    "binned": pd.CategoricalIndex(pd.cut([1, 5, 9, 5], [0, 3, 6, 10])),
    "daily": DAYS,
    "far_times": pd.DatetimeIndex(np.array(["9999-12-31", "NaT", "1000", "2020"], dtype="M8[s]")),
    "zoned": pd.date_range("2024-10-27", periods=4, freq="h", tz="Europe/Paris", unit="ns"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5, minutes=30))),
    "durations": pd.to_timedelta([1, None, 3, 4], unit="ms"),
    "period": pd.PeriodIndex(["2024Q1", None, "2024Q3", "2024Q3"], freq="Q-MAR"),
    "interval": pd.interval_range(0, 4, closed="left"),
    "multi": pd.MultiIndex.from_product([["x", "y"], [2, 1]], names=["region", "id"]),
    "multi_unnamed": pd.MultiIndex.from_arrays([[1, 1, None, 2], ["a", None, "b", "b"]]),
    "multi_awkward": pd.MultiIndex.from_arrays(
        [DAYS.tz_localize("Asia/Tokyo"), pd.Categorical(list("abab")), DAYS.to_period(), range(4)],
        names=["日/期", "phi", "base", "zarr.json"],
    ),
}

LABELS = [
    *("a", "", "~", "~1", "nan", "a\0b", "\ud800", "租", 1, 1.0, True, 2**70, -0.0, np.inf, 1j),
    *(None, np.nan, pd.NA, pd.NaT, b"\xff", (1, ("a", None)), frozenset({1}), Fraction(1, 3)),
    *(Decimal("1.10"), uuid.UUID(int=5), np.int8(3), np.float32(0.1), np.str_("s"), np.True_),
    *(dt.date(2020, 1, 2), dt.time(3, 4), dt.datetime(1, 1, 1), dt.timedelta(1, 2, 3)),
    *(pd.Timestamp("2024-10-27 02:30:00.000000001+01:00").tz_convert("Europe/Paris"), DAYS[0]),
    *(pd.Timedelta(5), pd.Period("2020-01"), pd.Interval(0, 1.5), np.datetime64("2020", "D")),
]

NAMES = [
    "a/b",
    "a b",
    "收入" * 40,
    "sample",
    "method",
    "base",
    "A",
    "a",
    "",
    "..",
    1,
    "1",
    ("t", 2),
]


def typed_frame(n):
    """A column of each dtype, most with missing values."""
    rng = np.random.default_rng(0)
    gaps = rng.random(n) < 0.15
    counts = pd.Series(rng.integers(0, 5, n))
    texts = counts.map(dict(enumerate(["own", "rent", "租", "~", ""]))).mask(gaps)
    times = (pd.Timestamp("2024-01-01") + pd.to_timedelta(counts, "D")).mask(gaps)
    return pd.DataFrame(
        {
            "float": np.where(gaps, np.nan, rng.normal(size=n)),
            "single": np.where(gaps, np.inf, rng.normal(size=n)).astype("float32"),
            "small": counts.astype("int8"),
            "flag": counts > 2,
            "nullable": counts.astype("Int64").mask(gaps),
            "maybe": (counts > 1).astype("boolean").mask(gaps),
            "arrow": counts.astype("double[pyarrow]").mask(gaps),
            "text": texts,
            "arrow_text": texts.astype("large_string[pyarrow]"),
            "grade": pd.Categorical(texts, ["租", "rent", "unused", "own", "~", ""], ordered=True),
            "coded": pd.Categorical(counts),
            "mixed": np.array([1, "1", None, "x", 2.5], dtype=object)[counts],
            "time": times,
            "zoned": times.dt.tz_localize("Europe/Paris"),
            "wait": times - times.min(),
            "month": times.dt.to_period("D"),
        }
    )
