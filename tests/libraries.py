"""Data and checks that the importers' tests share."""

import pickle
import warnings

import brute
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.models import describe
from shapframe.testing import assert_efficiency

TOWNS = ["york", "bath", "leeds", "ely", "hull", "derby", "ripon", "wells"]
BLANKS = [
    object,
    float,
    "string",
    "Int64",
    "boolean",
    "category",
    "M8[ns]",
    "m8[ns]",
    "null[pyarrow]",
]
"""The dtypes that a column with no values may arrive in."""


def table(town=False, gaps=False, n=300):
    """Columns a to d and a target; optionally a category in the middle, and informative NaN."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    y = X.a + X.a * X.b - 2 * (X.c > 0.2) + X.d / 2 + rng.normal(0, 0.2, n)
    if town:
        X.insert(2, "town", pd.Categorical.from_codes(rng.integers(8, size=n), TOWNS))
        y += 3 * np.sin(2.0 * X.town.cat.codes)
    if gaps:
        X["a"] = X.a.mask((X.a > 0) & (rng.random(n) < 0.5))
        X["c"] = X.c.mask((X.c < 0) & (rng.random(n) < 0.5))
    return X, y.to_numpy()


def three_classes(y):
    return np.searchsorted(np.quantile(y, [0.2, 0.5]), y)


def assert_explained(model, X, raw, atol, algorithm="tree", **options):
    """Values add up to the library's own `raw(X)` on every row, and equal brute force on some."""
    background, some = X.iloc[::23], [0, 5, 17, len(X) - 1]
    phi = sf.explain(X, model, background=background, **options)
    assert phi.algorithm.item() == algorithm
    assert_efficiency(phi, raw(X), atol=atol)
    expected = brute.interventional(raw, X.iloc[some], background)
    assert_allclose(phi.sel(feature=list(X))[some, :, 0], expected, rtol=0, atol=atol)
    return phi


def blank(frame, name, dtype):
    """The frame with no values in one column."""
    return frame.assign(**{name: pd.Series(None, index=frame.index, dtype=object).astype(dtype)})


def assert_direct(model, X, raw, response=None):
    """Its direct calls pickle, do not warn, and agree with our own and with the given outputs."""
    described = pickle.loads(pickle.dumps(describe(model)))
    ours, theirs = described.calls, described.calls.direct
    calls = [(theirs.raw, ours.raw, raw)]
    if response is None:
        assert theirs.response is None
    else:
        calls.append((theirs.response, ours.response, response))
    for direct, converted, expected in calls:
        for n in (1, len(X)):
            with warnings.catch_warnings(action="error", category=UserWarning):
                outputs = direct(X[:n])
            assert np.shape(outputs) == np.shape(converted(X[:n]))
            assert_allclose(outputs, converted(X[:n]), rtol=1e-6)
            assert_allclose(np.ravel(outputs), np.ravel(expected[:n]), rtol=1e-6)


@np.errstate(over="ignore")
def around(thresholds):
    """Values at, just below and just above thresholds, in float64 and in float32, and NaN."""
    exact = np.asarray(thresholds, dtype=np.float64)
    single = exact.astype(np.float32)
    steps = [np.nextafter(single, np.float32(side)).astype(float) for side in (-np.inf, np.inf)]
    marks = np.concatenate([exact, single, *steps, *((single + step) / 2 for step in steps)])
    return np.concatenate(
        [marks, np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf), [np.nan]]
    )
