"""Columns of any dtype, as CatBoost reads them."""

from dataclasses import dataclass
from typing import Any

import catboost
import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.models.adapters.catboost.dumps import Dump, features

Label = str | bytes | int


@dataclass(frozen=True)
class Inputs:
    """A model's column names, and the positions of those that are not numbers."""

    names: tuple[str, ...]
    labels: tuple[int, ...]
    texts: tuple[int, ...]
    embeddings: tuple[int, ...]

    @classmethod
    def of(cls, model: Any, dump: Dump | None) -> "Inputs":
        labels = model.get_cat_feature_indices()
        if dump:
            labels = [
                record["flat_feature_index"] for record in features(dump, "categorical_features")
            ]
        return cls(
            tuple(model.feature_names_),
            tuple(labels),
            tuple(model.get_text_feature_indices()),
            tuple(model.get_embedding_feature_indices()),
        )

    def pool(self, frame: pd.DataFrame) -> Any:
        """The model's columns, in its order, as data that it can predict from."""
        if self.labels or self.texts or self.embeddings or not _is_plain(*frame.dtypes):
            parts = {k: self._convert(k, values) for k, (_, values) in enumerate(frame.items())}
            frame = pd.DataFrame(parts, copy=False)
        return catboost.Pool(
            frame.set_axis(list(self.names), axis=1),
            cat_features=list(self.labels),
            text_features=list(self.texts),
            embedding_features=list(self.embeddings),
        )

    def _convert(self, position: int, values: "pd.Series[Any]") -> Any:
        if position in self.labels:
            # CatBoost hashes a categorical's labels once each, and others once a row.
            codes, labels = distinct_labels(values)
            return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
        if position in self.texts or position in self.embeddings:
            _require_present(values, values.isna().to_numpy())
            return pd.Series(values.to_numpy(dtype=object), dtype=object)
        return values.to_numpy() if _is_plain(values.dtype) else _numbers(values)


def _is_plain(*dtypes: Any) -> bool:
    """Whether CatBoost takes these dtypes as numbers just as they are."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(dtypes))


def number_matrix(frame: pd.DataFrame) -> Floats:
    """Columns that the model knows as numbers, as a new (columns, rows) matrix."""
    if _is_plain(*frame.dtypes):
        return columns.number_matrix(frame)
    return np.array([_numbers(values) for _, values in frame.items()])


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
    """Each row's position among a categorical feature's labels, and those labels."""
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
