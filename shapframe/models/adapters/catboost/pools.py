"""Columns of any dtype, as the pools that CatBoost predicts from."""

from typing import Any

import catboost
import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.models.adapters import boosters
from shapframe.models.adapters.catboost.dumps import Dump, features

Label = str | bytes | int


class CatBoostInputs:
    """A model's column names, and the positions of those that are not numbers."""

    def __init__(self, model: Any, dump: Dump | None) -> None:
        self.names: tuple[str, ...] = tuple(model.feature_names_)
        self.texts: list[int] = model.get_text_feature_indices()
        self.embeddings: list[int] = model.get_embedding_feature_indices()
        self.labels: list[int] = model.get_cat_feature_indices()
        if dump:
            self.labels = [r["flat_feature_index"] for r in features(dump, "categorical_features")]

    def pool(self, frame: pd.DataFrame) -> Any:
        """Make data that the model can predict from, of its columns in its order."""
        converters: dict[int, boosters.Converter] = dict.fromkeys(self.labels, _categorical)
        converters |= dict.fromkeys(self.texts + self.embeddings, _objects)
        if converters or not boosters.is_plain(frame):
            frame = boosters.converted_frame(frame, converters, _native_numbers)
        return catboost.Pool(
            frame.set_axis(list(self.names), axis=1),
            cat_features=self.labels,
            text_features=self.texts,
            embedding_features=self.embeddings,
        )


def _categorical(values: "pd.Series[Any]") -> "pd.Categorical[Any]":
    """CatBoost hashes a categorical's labels once each, and those of another dtype once a row."""
    codes, labels = distinct_labels(values)
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))


def _objects(values: "pd.Series[Any]") -> "pd.Series[Any]":
    _require_present(values, values.isna().to_numpy())
    return pd.Series(values.to_numpy(dtype=object), dtype=object)


def _native_numbers(values: "pd.Series[Any]") -> Any:
    return values.to_numpy() if columns.only_numpy_numbers([values.dtype]) else _numbers(values)


def number_matrix(frame: pd.DataFrame) -> Floats:
    """Convert columns that the model knows as numbers to a new (columns, rows) matrix."""
    return boosters.converted_matrix(frame, {}, _numbers)


def _numbers(values: "pd.Series[Any]") -> Floats:
    """CatBoost trains on times and durations only as counts of nanoseconds."""
    times: pd.DatetimeIndex | pd.TimedeltaIndex
    if values.dtype.kind == "m":
        times = pd.TimedeltaIndex(values)
    elif columns.kind_of(values) == "time":
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None)
    else:
        return columns.numbers(values)
    return np.where(times.isna(), np.nan, times.as_unit("ns").to_numpy().view(np.int64))


def distinct_labels(values: "pd.Series[Any]") -> tuple[Ints, list[Label]]:
    """Return each row's position among a categorical feature's labels, and those labels."""
    positions, labels = columns.distinct(values)
    _require_present(values, positions < 0)
    for label in labels:
        if not isinstance(label, str | bytes | int | np.integer | np.bool_):
            raise ValueError(
                f"CatBoost takes only text and integers as labels, but column {values.name!r} "
                f"holds {label!r}. Give the column the type that it had in training."
            )
    return positions, [label if isinstance(label, str | bytes) else int(label) for label in labels]


def _require_present(values: "pd.Series[Any]", missing: Any) -> None:
    if missing.any():
        raise ValueError(
            f"Column {values.name!r} has missing values, which CatBoost accepts only in numeric "
            "columns. Fill them as they were filled for training."
        )
