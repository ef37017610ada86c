"""Hypothesis strategies and axiom checks, for your own models and explainers.

The strategies need Hypothesis. The assertions need nothing more, and take results of `explain` or
of `from_values`. See docs/testing.md.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.analysis.fitted_link import FittedLink
from shapframe.boosting import BoostedTrees
from shapframe.core.columns import Column, name_list
from shapframe.errors import import_extra, require_choice
from shapframe.result import schema
from shapframe.trees import LEAF, Ensemble, Tree

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

__all__ = [
    "assert_dummy",
    "assert_efficiency",
    "assert_monotone_link",
    "assert_symmetry",
    "ensembles",
    "frames",
    "links",
]

_NUMBERS = (-2.0, -0.5, 0.0, 0.25, 1.0, 3.0)
"""Both values and thresholds come from here, so that rows often sit exactly on a split."""
_LEVELS = ("red", "green", "blue", "grey")


def _strategies() -> Any:
    return import_extra("hypothesis.strategies", "test")


def frames(
    numeric: Sequence[Hashable] = ("a", "b", "c"),
    categorical: Sequence[Hashable] = ("colour",),
    *,
    min_rows: int = 1,
    max_rows: int = 8,
    missing: bool = True,
) -> "SearchStrategy[pd.DataFrame]":
    """Frames with the named float and string columns, many ties and, by default, missing values."""
    st, gap = _strategies(), [np.nan] * missing
    number = st.sampled_from([*_NUMBERS, *gap]) | st.floats(-4, 4, width=16)
    cells = [number] * len(numeric) + [st.sampled_from([*_LEVELS, *gap])] * len(categorical)
    dtypes = dict.fromkeys(numeric, float) | dict.fromkeys(categorical, object)
    rows = st.lists(st.tuples(*cells), min_size=min_rows, max_size=max_rows)
    return rows.map(lambda drawn: pd.DataFrame(drawn, columns=list(dtypes)).astype(dtypes))


def ensembles(
    numeric: Sequence[Hashable] = ("a", "b", "c"),
    categorical: Sequence[Hashable] = ("colour",),
    *,
    max_trees: int = 4,
    max_depth: int = 5,
) -> "SearchStrategy[BoostedTrees]":
    """Binary classifiers of arbitrary trees over the columns of `frames`, without a background.

    Paths test a column repeatedly, some branches cannot be reached, and some leaves are 0.
    """
    st = _strategies()
    columns = (*map(Column, numeric), *(Column(name, "label", _LEVELS) for name in categorical))

    def ensemble(draw: "DrawFn") -> BoostedTrees:
        depths = draw(st.lists(st.integers(0, max_depth), min_size=1, max_size=max_trees))
        rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
        trees = [_random_tree(rng, columns, depth) for depth in depths]
        return BoostedTrees(
            columns=columns,
            ensemble=Ensemble.from_trees(trees, rng.normal()),
            objective="binary",
            classes_=np.array([0, 1]),
            target="target",
            background=None,
        )

    return st.composite(ensemble)()


def _random_tree(rng: np.random.Generator, columns: Sequence[Column], depth: int) -> Tree:
    left, depths, cover = [], [0], [1.0]
    for level, weight in zip(depths, cover, strict=True):  # Both lists grow as nodes split.
        splits = level < depth and (level == 0 or rng.random() < 0.8)
        left.append(len(depths) if splits else LEAF)
        if splits:
            share = rng.uniform(0.05, 0.95)
            depths += [level + 1] * 2
            cover += [weight * share, weight * (1 - share)]
    size = len(left)
    feature = rng.integers(len(columns), size=size)
    labelled = [n for n in range(size) if left[n] != LEAF and columns[feature[n]].kind == "label"]
    return Tree(
        left=left,
        right=np.add(left, 1),
        feature=feature,
        threshold=rng.choice(_NUMBERS, size),
        missing_left=rng.random(size) < 0.5,
        value=rng.normal(size=size) * (rng.random(size) < 0.9),
        cover=cover,
        categories={n: np.flatnonzero(rng.random(len(_LEVELS)) < 0.5) for n in labelled},
    )


def links() -> "SearchStrategy[FittedLink]":
    """Interpolated links of every kind, with flat stretches, jumps and ends at 0 or 1."""
    st = _strategies()

    def link(draw: "DrawFn") -> FittedLink:
        scores = draw(st.lists(st.floats(-20, 20, width=32), min_size=2, max_size=12, unique=True))
        heights = draw(st.lists(st.floats(0, 1), min_size=len(scores), max_size=len(scores)))
        kind = draw(st.sampled_from(["linear", "nearest", "pchip"]))
        return FittedLink(np.sort(scores), np.sort(heights), kind)

    return st.composite(link)()


def assert_efficiency(
    phi: xr.DataArray, prediction: ArrayLike | None = None, *, atol: float = 1e-9
) -> None:
    """base + Σφ is `prediction`: the model's own, (rows,) or (rows, outputs), on phi's scale.

    Without one, the result's `prediction` coordinate stands in.
    """
    phi = schema.ensure_dims(phi)
    dims = schema.row_dims(phi)
    summed = phi.variable.sum([dim for dim in phi.dims if dim not in dims], skipna=False)
    total = (summed + schema.broadcast_coord(phi, "base", dims)).transpose(*dims)
    expected = schema.broadcast_coord(phi, "prediction", dims)
    if prediction is not None:
        given = np.asarray(prediction, dtype=np.float64)
        expected = xr.Variable(("sample", "output")[: given.ndim], given).set_dims(total.sizes)
    _assert_close(total.values, expected.values, atol, "base + Σφ is not the prediction")


def assert_dummy(
    phi: xr.DataArray, features: Hashable | Iterable[Hashable], *, atol: float = 0.0
) -> None:
    """Features that the model ignores get 0, by default exactly. Conditional values need not."""
    for feature in name_list(features):
        _assert_close(_of(phi, feature), 0.0, atol, f"The ignored {feature!r} has a value")


def assert_symmetry(
    phi: xr.DataArray, first: Hashable, second: Hashable, *, atol: float = 1e-9
) -> None:
    """Two features that the model, the background and the rows treat alike get the same values."""
    _assert_close(_of(phi, first), _of(phi, second), atol, f"{first!r} and {second!r} differ")


def assert_monotone_link(
    link: Callable[[Floats], ArrayLike], scores: ArrayLike | None = None, *, atol: float = 1e-12
) -> None:
    """A link stays in [0, 1] and never falls, at `scores` or on a grid that reaches ±1e6."""
    grid = np.sinh(np.linspace(-14.6, 14.6, 4001)) if scores is None else np.sort(np.ravel(scores))
    heights = np.asarray(link(grid), dtype=np.float64)
    _assert_close(heights, np.clip(heights, 0, 1), 0.0, "The link leaves [0, 1]")
    _assert_close(heights, np.maximum.accumulate(heights), atol, "The link falls")


def _of(phi: xr.DataArray, feature: Hashable) -> Floats:
    phi = schema.ensure_dims(phi)
    features = schema.labels(phi, "feature")
    require_choice("feature", feature, features)
    return phi.isel(feature=features.index(feature)).values


def _assert_close(found: Floats, expected: ArrayLike, atol: float, claim: str) -> None:
    np.testing.assert_allclose(found, np.asarray(expected), 0, atol, equal_nan=False, err_msg=claim)
