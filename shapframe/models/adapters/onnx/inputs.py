"""How the columns of a frame become the tensors that a graph takes."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe.core import columns
from shapframe.errors import FileFormatError
from shapframe.models.inputs import input_names
from shapframe.models.model import Calls, Model, Signature
from shapframe.models.preprocessing import Preprocessor, with_preprocessing
from shapframe.models.tracing import Levels

KIND = "ONNX model"
_TENSORS = r"tensor\((float|double|float16|string|bool|u?int(?:8|16|32|64))\)"
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class Declaration(NamedTuple):
    """An input as onnxruntime lists it."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: Sequence[int | str | None]
    takes_codes: bool = False
    """Whether trees test it for equality as it is, as a booster does the codes of categories."""
    has_graph: bool = True
    """Whether we can read the nodes behind it, and so the labels that they know."""

    @classmethod
    def of_session(cls, session: Any) -> list["Declaration"]:
        return [cls(e.name, e.type, e.shape, has_graph=False) for e in session.get_inputs()]


@dataclass(frozen=True)
class Input:
    """A tensor that a graph takes, and the columns that fill it."""

    name: str
    dtype: "np.dtype[Any]"
    batch: int | None
    """The number of rows, if that is fixed."""
    shape: tuple[int, ...]
    """It has -1 for the axis of the rows, unless the graph takes one row as a vector."""
    takes_codes: bool
    has_graph: bool
    positions: tuple[int, ...] = ()
    """Without any, the graph does not read the tensor."""
    labels: Mapping[int, Sequence[Hashable]] = field(default_factory=dict)
    """The labels that the graph knows, by their column's position."""

    @classmethod
    def of(cls, declared: Declaration, free_size: int, is_alone: bool) -> "Input":
        """An axis of any size, other than that of the rows, gets `free_size`."""
        if (kind := re.fullmatch(_TENSORS, declared.type)) is None:
            raise FileFormatError(
                f"This ONNX model's input {declared.name!r} is a {declared.type}, which a table "
                "cannot fill. Convert the model with tensors of numbers or strings as its inputs."
            )
        dtype = np.dtype(_DTYPES.get(kind[1], kind[1]))
        batch, *others = _sizes(declared)
        shape = (-1, *(size or free_size for size in others))
        if is_alone and not others and batch and batch > 1:
            batch, shape = 1, (batch,)
        return cls(declared.name, dtype, batch, shape, declared.takes_codes, declared.has_graph)

    @property
    def width(self) -> int:
        return abs(prod(self.shape))

    def __call__(self, frame: pd.DataFrame) -> NDArray[Any]:
        """Return its (rows, width) values."""
        if not self.positions:
            filler = "" if self.dtype.kind == "O" else 1
            return np.full((len(frame), self.width), filler, self.dtype)
        part = frame if self.width == frame.shape[1] else frame.iloc[:, list(self.positions)]
        if self.dtype.kind == "O":
            if not self.has_graph and len(gaps := part.columns[part.isna().any()]):
                raise ValueError(
                    f"Column {gaps[0]!r} has missing values, and the graph of this ONNX model "
                    "cannot be read for the text that stands for them. Fill them with that text."
                )
            pairs = zip(self.positions, part.items(), strict=True)
            return np.column_stack([_texts(v, self.labels.get(i, ())) for i, (_, v) in pairs])
        if self.takes_codes:
            _refuse_categories(part)
        numbers = columns.number_matrix(part).T
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(numbers, self.dtype)
        if self.dtype.kind != "f":
            if (changed := np.argwhere(values != numbers)).size:
                row, column = changed[0]
                raise ValueError(
                    f"This ONNX model takes column {part.columns[column]!r} as {self.dtype}, "
                    f"which cannot hold {numbers[row, column]:g}."
                )
            for column, (_, series) in enumerate(part.items()):
                if series.dtype.kind in "iu":  # A float lacks the last digits of a long integer.
                    values[:, column] = series.to_numpy()
        return values


@dataclass(frozen=True)
class Layout:
    """How a frame's columns fill a graph's inputs.

    Inputs of one column each are matched by name. Otherwise the columns fill them in turn.
    """

    signature: Signature
    inputs: tuple[Input, ...]
    """Their positions count only the columns that are read."""

    @classmethod
    def of(
        cls, declared: Sequence[Declaration], read: Collection[str], rows: pd.DataFrame | None
    ) -> "Layout":
        """`read` names the inputs that count. `rows` show the width, if a lone input has none."""
        if not any(entry.name in read for entry in declared):
            raise FileFormatError("This ONNX model's output reads no input.")
        is_alone = len(declared) == 1
        is_free = is_alone and not all(_sizes(declared[0])[1:])
        free_size = rows.shape[1] if is_free and rows is not None else 1
        inputs = [Input.of(entry, free_size, is_alone) for entry in declared]
        signature = Signature(None if is_free and rows is None else sum(e.width for e in inputs))
        if signature.columns == len(inputs):
            names = tuple(entry.name for entry in inputs)
            unread = frozenset(i for i, name in enumerate(names) if name not in read)
            signature = Signature(names, _normalized, is_alone, unread)
        first = 0
        for i, entry in enumerate(inputs):
            if i not in signature.optional:
                inputs[i] = replace(entry, positions=tuple(range(first, first + entry.width)))
                first += entry.width
        return cls(signature, tuple(inputs))

    @property
    def n_read(self) -> int:
        return sum(len(entry.positions) for entry in self.inputs)

    @property
    def batch(self) -> int | None:
        return fixed_batch(self.inputs)

    @property
    def levels(self) -> Levels:
        """The labels that the graph knows, without the text that stands for a missing one."""
        known = self.inputs[0].labels.items()
        return {i: [label for label in labels if label != "nan"] for i, labels in known}

    def with_free_batch(self) -> "Layout":
        inputs = (replace(e, batch=None) if -1 in e.shape else e for e in self.inputs)
        return replace(self, inputs=tuple(inputs))

    def with_labels(self, labels: Levels) -> "Layout":
        return replace(self, inputs=tuple(replace(entry, labels=labels) for entry in self.inputs))

    def for_declared(self, declared: Sequence[Declaration]) -> "Layout":
        """Return the same columns, in the dtypes and the batch size of other declarations."""
        others = {entry.name: Input.of(entry, 1, len(declared) == 1) for entry in declared}
        if others.keys() != {entry.name for entry in self.inputs}:
            raise FileFormatError("The session does not have the inputs of its file.")
        inputs = (
            replace(e, dtype=others[e.name].dtype, batch=others[e.name].batch) for e in self.inputs
        )
        return replace(self, inputs=tuple(inputs))

    def made_up(self) -> pd.DataFrame:
        """Make three rows that most graphs take: known labels, ones, and some other floats."""
        data: dict[int, list[Any]] = {}
        for entry in self.inputs:
            for i in entry.positions:
                usual = [1, 0.25 + i % 2, 3 - i % 3] if entry.dtype.kind == "f" else [1, 1, 1]
                data[i] = [*entry.labels[i][:1]] * 3 if entry.labels.get(i) else usual
        return pd.DataFrame(data)

    def first_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Take three rows of the columns that are read."""
        names = input_names(Model(KIND, Calls(np.asarray), self.signature), rows)
        return self._read_columns(columns.select(rows.iloc[:3], names))

    def with_unread(self, model: Model) -> Model:
        """Give a model of the columns that are read its signature, which may have further ones."""
        count = self.n_read + len(self.signature.optional)
        kept = [i for i in range(count) if i not in self.signature.optional]
        levels = {kept[i]: labels for i, labels in model.signature.levels.items()}
        signature = replace(self.signature, levels=levels)
        if signature.optional:
            selection = Preprocessor(self._read_columns, None)
            return with_preprocessing(model, selection, signature, kept)
        score = model.score and replace(model.score, signature=signature)
        return replace(model, signature=signature, score=score)

    def _read_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame has the model's columns in its order, but may lack some that are not read."""
        unread = {_normalized(entry.name) for entry in self.inputs if not entry.positions}
        return frame.iloc[:, [i for i, name in enumerate(frame) if _normalized(name) not in unread]]


def fixed_batch(inputs: Sequence[Input]) -> int | None:
    return next((entry.batch for entry in inputs if entry.batch), None)


def _refuse_categories(frame: pd.DataFrame) -> None:
    """Refuse a categorical column, unless its values are its codes."""
    for name, dtype in frame.dtypes.items():
        labels = dtype.categories.tolist() if isinstance(dtype, pd.CategoricalDtype) else []
        if labels != list(range(len(labels))):
            raise ValueError(
                f"Column {name!r} is categorical, but an ONNX model does not record its booster's "
                "categories. Pass the numbers that the booster saw. If it was fitted on a "
                "categorical column, those are .cat.codes, with NaN for a missing value."
            )


def _normalized(name: Hashable) -> str:
    """skl2onnx spells a name as an identifier."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", str(name))


def _sizes(declared: Declaration) -> list[int | None]:
    """A tensor of unknown rank is taken to be a matrix."""
    return [n if isinstance(n, int) and n > 0 else None for n in declared.shape] or [None, None]


def _texts(values: "pd.Series[Any]", known: Sequence[Hashable]) -> NDArray[Any]:
    """A converter stores a missing label as its `str`. Any other missing value is empty text.

    A number gets the known label of its value, since reading "07" from a file may give 7 or 7.0.
    """
    positions, labels = columns.distinct(values)
    if known and not all(isinstance(label, str) for label in labels):
        numerals = sorted(map(str, known), key=len, reverse=True)
        by_value = dict(zip(pd.to_numeric(numerals, errors="coerce"), numerals, strict=True))
        spelled = set(numerals)
        labels = [x if str(x) in spelled else by_value.get(x, x) for x in labels]
    blank = "nan" if "nan" in known else ""
    texts = np.array([*map(str, labels), blank], dtype=object)[positions]
    if "None" in known and values.dtype == np.dtype(object):
        texts[[value is None for value in values.tolist()]] = "None"
    return texts
