"""Hypothesis strategies and axiom checks, for your own models and explainers.

The strategies need Hypothesis. The assertions need nothing more, and take results of `explain` or
of `from_values`. See docs/testing.md.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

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
"""Values and thresholds are both drawn from these, so rows often lie exactly on a split."""
_LEVELS = ("red", "green", "blue", "grey")
_MAX_SPLITS = 100
"""The most splits in one model. Hypothesis discards an example that takes too many draws."""

_Objective = Literal["binary", "multiclass", "regression"]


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
    """Draw frames of float and string columns, with many ties and, by default, missing values.

    Parameters
    ----------
    numeric
        The names of the float columns, whose values lie in [-4, 4].
    categorical
        The names of the string columns, which have four levels.
    min_rows, max_rows
        Bounds on the number of rows.
    missing
        Whether cells may be NaN.

    Returns
    -------
    SearchStrategy of DataFrame

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from shapframe.testing import frames
    >>> @settings(max_examples=5, deadline=None)
    ... @given(frames(["age"], ["region"]))
    ... def test_has_its_columns(frame):
    ...     assert list(frame) == ["age", "region"]
    >>> test_has_its_columns()
    """
    st, nan = _strategies(), [np.nan] if missing else []
    number = st.sampled_from([*_NUMBERS, *nan]) | st.floats(-4, 4, width=16)
    cells = [number] * len(numeric) + [st.sampled_from([*_LEVELS, *nan])] * len(categorical)
    dtypes = dict.fromkeys(numeric, float) | dict.fromkeys(categorical, object)
    records = st.lists(st.tuples(*cells), min_size=min_rows, max_size=max_rows)
    return records.map(lambda rows: pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes))


def ensembles(
    numeric: Sequence[Hashable] = ("a", "b", "c"),
    categorical: Sequence[Hashable] = ("colour",),
    *,
    max_trees: int = 4,
    max_depth: int = 5,
    objective: _Objective = "binary",
) -> "SearchStrategy[BoostedTrees]":
    """Draw models of arbitrary trees over the columns of `frames`. They have no background.

    Paths test a column repeatedly, some branches cannot be reached, and some leaves are 0.
    Hypothesis draws every node, so a failure shrinks to the few splits that cause it.

    Parameters
    ----------
    numeric, categorical
        The names of the columns, as for `frames`.
    max_trees
        The most trees in a model, over all its classes.
    max_depth
        The most splits on a path. A model has at most 100 splits in all.
    objective
        "binary", "multiclass" (three classes) or "regression".

    Returns
    -------
    SearchStrategy of BoostedTrees

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from shapframe.testing import ensembles, frames
    >>> @settings(max_examples=5, deadline=None)
    ... @given(ensembles(objective="multiclass"), frames())
    ... def test_gives_a_margin_for_each_class(model, rows):
    ...     assert model.logit(rows).shape == (len(rows), 3)
    >>> test_gives_a_margin_for_each_class()
    """
    require_choice("objective", objective, get_args(_Objective))
    st = _strategies()
    columns = (*map(Column, numeric), *(Column(name, "label", _LEVELS) for name in categorical))
    classes = {"binary": [0, 1], "multiclass": [0, 1, 2], "regression": None}[objective]
    n_outputs = 3 if objective == "multiclass" else 1
    # Each strategy shrinks toward its first choice, or toward 0.
    margins = st.integers(-40, 40).map(lambda tenths: tenths / 10)
    splitting = st.sampled_from([False, True, True])
    splits = st.builds(
        _Split,
        feature=st.integers(0, len(columns) - 1),
        threshold=st.sampled_from(_NUMBERS),
        left_levels=st.integers(0, 2 ** len(_LEVELS) - 1),
        missing_left=st.booleans(),
        left_share=st.sampled_from([0.5, 0.3, 0.7, 0.15, 0.85, 0.01, 0.99]),
    )

    def subtree(draw: "DrawFn", depth: int, n_splits: Iterator[int]) -> _Node:
        if draw(splitting) and depth < max_depth and next(n_splits) < _MAX_SPLITS:
            children = subtrees(depth + 1, n_splits)
            return draw(splits), draw(children), draw(children)
        return draw(margins)

    subtrees = st.composite(subtree)

    def ensemble(draw: "DrawFn") -> BoostedTrees:
        root_and_output = st.tuples(subtrees(0, count()), st.integers(0, n_outputs - 1))
        roots = draw(st.lists(root_and_output, min_size=1, max_size=max_trees))
        trees = [_flatten(root, output, columns) for root, output in roots]
        return BoostedTrees(
            columns=columns,
            ensemble=Ensemble.from_trees(trees, [draw(margins) for _ in range(n_outputs)]),
            objective=objective,
            classes_=None if classes is None else np.array(classes),
            target="target",
            background=None,
        )

    return st.composite(ensemble)()


class _Split(NamedTuple):
    """A node's test, as Hypothesis draws it."""

    feature: int
    threshold: float
    left_levels: int
    """On a column of labels, the levels that go left, with one bit for each of `_LEVELS`."""
    missing_left: bool
    left_share: float
    """The share of the node's training rows that went left."""


_Node = float | tuple[_Split, "_Node", "_Node"]
"""A leaf's value, or a split with its left and right subtrees."""


def _flatten(root: _Node, output: int, columns: Sequence[Column]) -> Tree:
    """Turn nested nodes into a tree of arrays, in breadth-first order."""
    nodes, cover, left, splits, categories = [root], [1.0], [], [], {}
    for index, node in enumerate(nodes):  # The list grows as nodes split.
        if not isinstance(node, tuple):
            left.append(LEAF)
            splits.append(_Split(LEAF, 0.0, 0, False, 0.0))
            continue
        split = node[0]
        left.append(len(nodes))
        splits.append(split)
        nodes += node[1:]
        cover += [cover[index] * split.left_share, cover[index] * (1 - split.left_share)]
        if columns[split.feature].kind == "label":
            categories[index] = np.flatnonzero(split.left_levels >> np.arange(len(_LEVELS)) & 1)
    return Tree(
        left=left,
        right=np.add(left, 1),
        feature=[split.feature for split in splits],
        threshold=[split.threshold for split in splits],
        missing_left=[split.missing_left for split in splits],
        value=[0.0 if isinstance(node, tuple) else node for node in nodes],
        cover=cover,
        categories=categories,
        output=output,
    )


def links() -> "SearchStrategy[FittedLink]":
    """Draw interpolated links of every kind, with flat stretches, jumps and ends at 0 or 1.

    Returns
    -------
    SearchStrategy of callable
        Functions from scores to probabilities, such as `fit_link` returns.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from shapframe.testing import links
    >>> @settings(max_examples=5, deadline=None)
    ... @given(links())
    ... def test_gives_probabilities(link):
    ...     assert 0 <= link(-3.0) <= link(5.0) <= 1
    >>> test_gives_probabilities()
    """
    st = _strategies()

    def link(draw: "DrawFn") -> FittedLink:
        scores = draw(st.lists(st.floats(-20, 20, width=32), min_size=2, max_size=12, unique=True))
        probabilities = draw(st.lists(st.floats(0, 1), min_size=len(scores), max_size=len(scores)))
        kind = draw(st.sampled_from(["linear", "nearest", "pchip"]))
        return FittedLink(np.sort(scores), np.sort(probabilities), kind)

    return st.composite(link)()


def assert_efficiency(
    phi: xr.DataArray, prediction: ArrayLike | None = None, *, atol: float = 1e-9
) -> None:
    """Assert that base + Σφ is the prediction, in every row, method and output.

    Parameters
    ----------
    phi
        A result of `explain` or `from_values`.
    prediction
        The model's own prediction on the result's scale, of shape (rows,) or (rows, outputs).
        The default is the result's `prediction` coordinate, which is a weaker check.
    atol
        The largest difference that passes.

    Returns
    -------
    None
        A failure raises AssertionError.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> from shapframe.testing import assert_efficiency
    >>> rows = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    >>> phi = sf.explain(rows, lambda df: df.a * df.b, background=rows)
    >>> assert_efficiency(phi, rows.a * rows.b)
    """
    phi = schema.ensure_dims(phi)
    dims = schema.row_dims(phi)
    summed = phi.variable.sum([dim for dim in phi.dims if dim not in dims], skipna=False)
    total = (summed + schema.broadcast_coord(phi, "base", dims)).transpose(*dims)
    expected = schema.broadcast_coord(phi, "prediction", dims)
    if prediction is not None:
        outputs = np.asarray(prediction, dtype=np.float64)
        expected = xr.Variable(("sample", "output")[: outputs.ndim], outputs).set_dims(total.sizes)
    _assert_close(total.values, expected.values, atol, "base + Σφ is not the prediction")


def assert_dummy(
    phi: xr.DataArray, features: Hashable | Iterable[Hashable], *, atol: float = 0.0
) -> None:
    """Assert that features which the model ignores get 0.

    Do not expect this of conditional values, which credit a feature for what it tells of others.

    Parameters
    ----------
    phi
        A result of `explain` or `from_values`.
    features
        The name of an ignored feature, or several.
    atol
        The largest magnitude that passes. By default the values must be exactly 0.

    Returns
    -------
    None
        A failure raises AssertionError.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> from shapframe.testing import assert_dummy
    >>> rows = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    >>> assert_dummy(sf.explain(rows, lambda df: df.a**2, background=rows), "b")
    """
    for feature in name_list(features):
        values = _shapley_values(phi, feature)
        _assert_close(values, 0.0, atol, f"The ignored {feature!r} has a value")


def assert_symmetry(
    phi: xr.DataArray, first: Hashable, second: Hashable, *, atol: float = 1e-9
) -> None:
    """Assert that two interchangeable features get the same values.

    Parameters
    ----------
    phi
        A result of `explain` or `from_values`.
    first, second
        Two features that the model, the background and the rows treat alike.
    atol
        The largest difference that passes. Sampled values need a few standard errors.

    Returns
    -------
    None
        A failure raises AssertionError.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> from shapframe.testing import assert_symmetry
    >>> rows = pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, 2.0]})
    >>> assert_symmetry(sf.explain(rows, lambda df: df.a * df.b, background=rows), "a", "b")
    """
    values = _shapley_values(phi, first), _shapley_values(phi, second)
    _assert_close(*values, atol, f"{first!r} and {second!r} differ")


def assert_monotone_link(
    link: Callable[[Floats], ArrayLike], scores: ArrayLike | None = None, *, atol: float = 1e-12
) -> None:
    """Assert that a link stays in [0, 1] and never falls.

    Parameters
    ----------
    link
        A function from an array of scores to probabilities.
    scores
        The scores at which to check it, in any order. The default is a grid from −1e6 to 1e6.
    atol
        The largest fall that passes as rounding.

    Returns
    -------
    None
        A failure raises AssertionError.

    Examples
    --------
    >>> import shapframe as sf
    >>> from shapframe.testing import assert_monotone_link
    >>> assert_monotone_link(sf.fit_link([-1, 0, 2], [0.2, 0.5, 0.9], "pchip"))
    """
    grid = np.sinh(np.linspace(-14.6, 14.6, 4001)) if scores is None else np.sort(np.ravel(scores))
    probabilities = np.asarray(link(grid), dtype=np.float64)
    _assert_close(probabilities, np.clip(probabilities, 0, 1), 0.0, "The link leaves [0, 1]")
    _assert_close(probabilities, np.maximum.accumulate(probabilities), atol, "The link falls")


def _shapley_values(phi: xr.DataArray, feature: Hashable) -> Floats:
    phi = schema.ensure_dims(phi)
    features = schema.labels(phi, "feature")
    require_choice("feature", feature, features)
    return phi.isel(feature=features.index(feature)).values


def _assert_close(actual: Floats, expected: ArrayLike, atol: float, message: str) -> None:
    np.testing.assert_allclose(
        actual, np.asarray(expected), rtol=0, atol=atol, equal_nan=False, err_msg=message
    )
