"""A frame as an XGBoost model reads it. Each version stores its categories in another way."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.models.adapters import boosters, installed_version
from shapframe.models.adapters.xgboost.binary_dump import inner_model

_INTEGER_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))
"""XGBoost's numbers for the dtypes of labels. It refuses any but the dtype of training."""
_GARBLES_TEXT = installed_version("xgboost") < (3, 4)


@dataclass(frozen=True)
class _Labels:
    """A categorical column's training labels, in the order of their codes."""

    levels: "pd.Index[Any]"

    def categorical(self, values: "pd.Series[Any]") -> "pd.Categorical[Any]":
        return boosters.categorical(self.codes(values), self.levels)

    def codes(self, values: "pd.Series[Any]") -> Floats:
        codes = columns.Column(values.name, "label", tuple(self.levels.tolist())).encode(values)
        absent = np.isnan(codes)
        if absent.any() and (unseen := absent & values.notna().to_numpy()).any():
            raise ValueError(
                f"Column {values.name!r} holds {listing(values[unseen].unique().tolist(), 5)}, "
                "which this model did not see in training, and XGBoost refuses new labels. "
                "Drop those rows, or make the labels missing."
            )
        return codes


@dataclass(frozen=True)
class _GarbledLabels:
    """Before 3.4, XGBoost measures labels in characters but cuts them in bytes.

    That loses text outside ASCII, so all we can do is recognise the training dtype.
    """

    offsets: list[int]
    text: bytes

    def codes(self, values: "pd.Series[Any]") -> Floats:
        return np.where(values.isna(), np.nan, self.categorical(values).codes)

    def categorical(self, values: "pd.Series[Any]") -> "pd.Categorical[Any]":
        if isinstance(values.dtype, pd.CategoricalDtype):
            labels = [str(label) for label in values.dtype.categories]
            offsets = [0, *accumulate(map(len, labels))]
            if offsets == self.offsets and "".join(labels).encode().startswith(self.text):
                return pd.Categorical(values)
        raise ValueError(
            f"Column {values.name!r} has labels outside ASCII, which XGBoost before 3.4 does not "
            "store intact. Give it the categorical dtype that it had in training."
        )


class XGBoostInputs:
    """What a model records of its columns."""

    def __init__(self, learner: dict[str, Any], missing: float | None) -> None:
        model = inner_model(learner)
        self.count = int(learner["learner_model_param"]["num_feature"])
        self.named = bool(learner["feature_names"])
        """Whether it was fitted with column names, as on a frame."""
        self.missing = np.nan if missing is None else float(missing)
        """The value that counts as missing, besides NaN."""
        self.linear: bool = learner["gradient_booster"]["name"] == "gblinear"
        """Whether the booster is linear, so that a missing value adds nothing."""
        self.labels = {
            position: _read_labels(entry)
            for position, entry in enumerate(model.get("cats", {}).get("enc", []))
            if len(entry.get("values", ())) or len(entry.get("offsets", ())) > 1
        }
        """By position, for the categorical columns whose labels the model stores."""
        types = enumerate(learner["feature_types"])
        self.coded = {k: 0 for k, kind in types if kind == "c" and k not in self.labels}
        """By position, for the other categorical columns: the fewest categories that they had."""
        if self.coded and not self.linear:
            self.coded = model["trees"].fewest_categories(list(self.coded))

    @property
    def levels(self) -> dict[int, list[Any]]:
        """The labels that are stored intact, by position."""
        return {k: v.levels.tolist() for k, v in self.labels.items() if isinstance(v, _Labels)}

    def warning(self, frame: pd.DataFrame) -> str:
        """Say why the model may not read the frame as it read its training data, if it may not."""
        if self.named or self.linear or self.missing == 0:
            return ""
        sparse = [name for name, dtype in frame.dtypes.items() if _omits_zeros(dtype)]
        if not sparse:
            return ""
        return (
            f"The zeros of sparse columns such as {sparse[0]!r} are explained as zeros, but "
            "XGBoost takes those of a sparse matrix as missing. If the model was fitted on one, "
            "pass df.sparse.to_dense().replace(0, np.nan); if not, df.sparse.to_dense()."
        )

    def require_native(self, frame: pd.DataFrame) -> None:
        """Refuse what the library would densify with a warning, or take for codes."""
        for position, dtype in enumerate(frame.dtypes.tolist()):
            if _is_sparse(dtype) or (position in self.labels and not _has_categories(dtype)):
                raise ValueError(f"XGBoost does not read column {frame.columns[position]!r} as is.")

    def native(self, frame: pd.DataFrame) -> Any:
        """Return what the library predicts from. It is left to match labels to codes itself."""
        if not self.labels and boosters.is_plain(frame):
            with np.errstate(over="ignore"):
                return frame.to_numpy(dtype=np.float32)
        categoricals = {position: labels.categorical for position, labels in self.labels.items()}
        return boosters.converted_frame(frame, self._coders(frame) | categoricals)

    def encode(self, frame: pd.DataFrame) -> Floats:
        """Return the replica's (features, rows) matrix."""
        codes = {position: labels.codes for position, labels in self.labels.items()}
        matrix = boosters.converted_matrix(frame, self._coders(frame) | codes)
        with np.errstate(over="ignore"):
            for position in self.coded:
                matrix[position] = matrix[position].astype(np.float32)
            if not np.isnan(self.missing):
                matrix[matrix.astype(np.float32) == np.float32(self.missing)] = np.nan
        if self.linear:
            matrix[np.isnan(matrix)] = 0.0
        return matrix

    def _coders(self, frame: pd.DataFrame) -> dict[int, boosters.Converter]:
        if not self.coded or boosters.is_plain(frame):
            return {}
        return {position: partial(self._codes, position) for position in self.coded}

    def _codes(self, position: int, values: "pd.Series[Any]") -> Floats:
        """Before 3.1, XGBoost stores no labels, and trusts a categorical's own codes."""
        if columns.kind_of(values) != "label" or not values.count():
            return boosters.numbers(values)
        categorical = self.named and _has_categories(values.dtype)
        if categorical and len(values.cat.categories) >= self.coded[position]:
            return np.where(values.isna(), np.nan, values.cat.codes)
        dtype = "the categorical dtype of training, with all its categories, or " * self.named
        raise ValueError(
            f"This model stores no labels for column {values.name!r}, only their codes. Give the "
            f"column {dtype}the codes of training as numbers, with NaN where it is missing."
        )


def _has_categories(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) > 0


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype)


def _omits_zeros(dtype: Any) -> bool:
    return _is_sparse(dtype) and pd.notna(dtype.fill_value) and dtype.fill_value == 0


def _read_labels(entry: dict[str, Any]) -> _Labels | _GarbledLabels:
    if "offsets" not in entry:
        return _Labels(pd.Index(entry["values"].astype(_INTEGER_TYPES[entry["type"]])))
    offsets = entry["offsets"].tolist()
    text = entry["utf8_bytes" if "utf8_bytes" in entry else "values"].tobytes()
    if _GARBLES_TEXT and not text.isascii():
        return _GarbledLabels(offsets, text)
    labels = [text[start:stop].decode(errors="replace") for start, stop in pairwise(offsets)]
    return _Labels(pd.Index(labels, dtype=object))
