"""What the adapters of XGBoost, LightGBM and CatBoost share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.links import Link
from shapframe.models.model import Calls, Model, Predict
from shapframe.models.output import OutputError

FEW_ROWS = 32
"""Starting threads costs more than predicting this many rows."""

Converter = Callable[["pd.Series[Any]"], Any]


def output_labels(
    classes: Sequence[Hashable] | None, n_outputs: int
) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...] | None]:
    """Return a model's `outputs` and `classes`. Classes that do not fit the margins are dropped."""
    if classes is None or len(classes) != max(n_outputs, 2):
        return tuple(range(n_outputs)), None
    return tuple(classes[-n_outputs:]), tuple(classes)


def fitted_classes(model: Any, n_outputs: int) -> Sequence[Hashable]:
    """Return an estimator's own labels. A bare booster numbers its classes."""
    labels: list[Hashable] = np.asarray(getattr(model, "classes_", [])).tolist()
    return labels or range(max(n_outputs, 2))


def predicts_locally(model: Any) -> bool:
    """Whether its methods take a pandas frame. Those of a Dask estimator need a cluster."""
    return "dask" not in type(model).predict.__module__.split(".")[1:]


def own_response(model: Any, data: Any, n_outputs: int, **options: Any) -> Floats:
    """Call the user's object for its output after the link, with a column for each margin."""
    if not hasattr(model, "predict_proba"):
        return model.predict(data, **options)
    probabilities = model.predict_proba(data, **options)
    if np.shape(probabilities)[1:] != (max(n_outputs, 2),):
        raise OutputError(f"predict_proba returned shape {np.shape(probabilities)}.")
    return probabilities[:, 1] if n_outputs == 1 else probabilities


def through(link: Link, margin: Predict, frame: pd.DataFrame) -> Floats:
    """Apply a link to a model's margins, where the library's own response will not serve."""
    return link(np.asarray(margin(frame), dtype=np.float64))


def is_plain(frame: pd.DataFrame) -> bool:
    """Whether the frame is no more than a NumPy array of numbers."""
    return columns.only_numpy_numbers(set(frame.dtypes.tolist()))


def numbers(values: "pd.Series[Any]") -> Floats:
    """Convert a numeric column. A duration is refused, since its unit in training is unknown."""
    if values.dtype.kind in "biuf":
        return np.ascontiguousarray(columns.numbers(values))
    if values.dtype.kind == "m" and values.count():
        raise ValueError(
            f"The model knows column {values.name!r} as a number, but it holds durations. "
            "Convert it as for training."
        )
    return columns.Column(values.name).encode(values)


def categorical(codes: Floats, levels: "pd.Index[Any]") -> "pd.Categorical[Any]":
    """Make a categorical of positions among the levels, which are NaN where it is missing."""
    positions: Any = np.nan_to_num(codes, nan=-1).astype(np.int32)
    return pd.Categorical.from_codes(positions, levels)


def converted_frame(
    frame: pd.DataFrame, converters: Mapping[int, Converter], others: Converter = numbers
) -> pd.DataFrame:
    """Pass each column through the converter of its position, or else through `others`."""
    parts = {i: converters.get(i, others)(values) for i, (_, values) in enumerate(frame.items())}
    return pd.DataFrame(parts, copy=False)


def converted_matrix(
    frame: pd.DataFrame, converters: Mapping[int, Converter], others: Converter = numbers
) -> Floats:
    """Do the same with converters that give floats, into a new (columns, rows) matrix."""
    if not converters and is_plain(frame):
        return columns.number_matrix(frame)
    matrix = np.empty(frame.shape[::-1])
    for position, (_, values) in enumerate(frame.items()):
        matrix[position] = converters.get(position, others)(values)
    return matrix


def matching_by_name(model: Model) -> Model:
    """Let a model's calls put a frame that has its columns into the order of training.

    A step of a Pipeline may hand the columns on in another order. LightGBM would not notice.
    """
    names, normalize = model.columns, model.signature.normalize_name
    if not isinstance(names, tuple) or normalize is None:
        return model

    def call_in_order(function: Callable[..., Any] | None) -> Any:
        return function and partial(_in_order, function, list(names), normalize)

    def ordered(calls: Calls) -> Calls:
        fields = ("raw", "response", "with_offset")
        wrapped = {name: call_in_order(getattr(calls, name)) for name in fields}
        return replace(calls, **wrapped, direct=calls.direct and ordered(calls.direct))

    return replace(model, calls=ordered(model.calls))


def _in_order(
    function: Callable[..., Any], names: list[Hashable], normalize: Any, data: Any, *offsets: Floats
) -> Any:
    if isinstance(data, pd.DataFrame) and (given := data.columns.tolist()) != names:
        positions = {normalize(name): i for i, name in enumerate(given)}
        order = [positions.get(name, -1) for name in names]
        if sorted(order) == list(range(len(given))) != order:
            data = data.iloc[:, order]
    return function(data, *offsets)
