"""Calling a user's function or estimator with a frame, in the form that it takes.

The first call tries each form that could suit: the frame as it is, with a plain index or plain
dtypes, as an array, or in polars. The form that works is remembered. From then on a call is made
once, and whatever it raises reaches the user.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe.core import columns
from shapframe.core.boundary import Schema, given_schema, to_pandas
from shapframe.models import estimators
from shapframe.models.estimators import ColumnNames, normalize_name

Form = Literal[
    "the frame", "a plain index", "plain dtypes", "numbered columns", "an array", "a polars frame"
]

REFUSALS = (
    TypeError,
    ValueError,
    LookupError,
    AttributeError,
    AssertionError,
    pd.errors.InvalidIndexError,
    pd.errors.IndexingError,
)
"""What code raises when it is handed the wrong kind of table."""
_MASKED = {"i": "Int64", "u": "UInt64", "b": "boolean"}
_PROBE_ROWS = 8


@dataclass(frozen=True, eq=False)
class Caller:
    """Calls functions of a pandas frame or of a polars one."""

    schema: Schema | None = field(default_factory=given_schema, kw_only=True)
    """The dtypes of the user's polars frames, if the rows came as such."""
    _accepted: dict[Hashable, Form] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, function: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
        signature = self._signature(frame)
        if form := self._accepted.get(signature):
            return function(self._converted(frame, form))
        errors: dict[Form, Exception] = {}
        for form in self._forms(frame):
            if form == "a polars frame" and not self.schema and _is_about_values(errors):
                continue
            try:
                returned = function(self._converted(frame, form))
            except Exception as error:
                if not (errors or self.schema or isinstance(error, REFUSALS)):
                    raise
                errors[form] = error
            else:
                self._accepted[signature] = form
                return returned
        raise self._most_telling(errors)

    def _signature(self, frame: pd.DataFrame) -> Hashable:
        """Frames of one signature are accepted in the same form."""
        return _has_plain_index(frame) or ("unique" if frame.index.is_unique else "repeated")

    def _forms(self, frame: pd.DataFrame) -> list[Form]:
        """Nothing can need polars in a program that has not loaded it."""
        forms: list[Form] = (
            ["the frame"] if _has_plain_index(frame) else ["the frame", "a plain index"]
        )
        return [*forms, "a polars frame"] if "polars" in sys.modules else forms

    def _converted(self, frame: pd.DataFrame, form: Form) -> Any:
        if form == "a polars frame":
            return _to_polars(frame, self.schema)
        return frame.copy(deep=False) if form == "the frame" else frame.reset_index(drop=True)

    def _most_telling(self, errors: dict[Form, Exception]) -> Exception:
        """The error for the form that was likeliest to suit, with the others as notes."""
        polars_error = errors.pop("a polars frame", None)
        error = errors.pop("plain dtypes" if "plain dtypes" in errors else next(iter(errors)))
        for form, other in errors.items():
            error.add_note(f"With {form}, it raised {type(other).__name__}.")
        if polars_error and self.schema:
            error.add_note(f"A polars frame was refused too: {polars_error!r}")
        return error


@dataclass(frozen=True, eq=False)
class FrameFunction:
    """A user's function of a pandas frame or of a polars one, as a function of the former."""

    function: Callable[[Any], Any]
    caller: Caller = field(default_factory=Caller)

    def __call__(self, frame: pd.DataFrame) -> Any:
        return to_pandas(self.caller(self.function, frame))


@dataclass(frozen=True, eq=False)
class EstimatorCaller(Caller):
    """Calls an estimator's methods. They get a copy, since transformers may work in place."""

    names: ColumnNames
    takes_series: bool = False
    learned_null: bool = False
    """Whether it was fitted on polars' null, and so would take pandas' NaN for a new label."""
    order: "TrainingOrder | None" = None

    @classmethod
    def of(cls, estimator: Any) -> "EstimatorCaller":
        names = estimators.fitted_columns(estimator)
        is_pipeline = estimators.is_a(estimator, "Pipeline")
        lacks_order = names is None or (is_pipeline and isinstance(names, int))
        return cls(
            names,
            estimators.takes_series(estimators.first_steps(estimator)[0]),
            learned_none(estimator),
            TrainingOrder.of(estimator) if lacks_order else None,
        )

    def __call__(self, function: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
        if self.learned_null and given_schema() and not self.schema:
            raise ValueError(
                "The model was fitted on polars' null, but this explainer was prepared without "
                "polars data. Give it a polars background=, or call explain()."
            )
        return super().__call__(function, self.order(frame) if self.order else frame)

    def _signature(self, frame: pd.DataFrame) -> Hashable:
        dtypes = frame.dtypes.tolist()
        gaps = [frame.iloc[:, i].hasnans for i, dtype in enumerate(dtypes) if _may_hold_na(dtype)]
        kinds = [(type(dtype), dtype.kind) for dtype in dtypes]
        return super()._signature(frame), self._is_positional(frame), *kinds, *gaps

    def _is_positional(self, frame: pd.DataFrame) -> bool:
        if estimators.look_invented(self.names):
            return tuple(map(normalize_name, frame.columns)) != self.names
        return isinstance(self.names, int) and not self.takes_series

    def _forms(self, frame: pd.DataFrame) -> list[Form]:
        forms = super()._forms(frame)
        dtypes = frame.dtypes.tolist()
        if self._is_positional(frame):
            numeric = all(dtype.kind in "biuf" for dtype in dtypes)
            # scikit-learn warns of names that it was not fitted with, so they come second.
            has_names = any(isinstance(name, str) for name in frame.columns)
            place = 0 if has_names or columns.only_numpy_numbers(set(dtypes)) else 1
            forms.insert(place, "an array" if numeric else "numbered columns")
            if not numeric:
                forms.insert(2, "an array")
        else:
            if self.names is None:
                forms.insert(1 + ("a plain index" in forms), "an array")
            if any(_holds_na(values) for _, values in frame.items()):
                forms = [form for form in forms if form != "a plain index"]  # This has one too.
                forms.insert(1, "plain dtypes")
        if self.learned_null and self.schema:
            forms.insert(0, forms.pop())
        return forms

    def _converted(self, frame: pd.DataFrame, form: Form) -> Any:
        if form == "a polars frame":
            table = _to_polars(frame, self.schema)
            return table.to_series() if self.takes_series else table
        if form != "the frame":
            frame = _with_plain_dtypes(frame)
        if form == "an array":
            dtypes = set(frame.dtypes.tolist())
            is_uniform = len(dtypes) == 1 and columns.only_numpy_numbers(dtypes)
            if not is_uniform and all(dtype.kind in "biuf" for dtype in dtypes):
                return columns.number_matrix(frame).T
            return frame.to_numpy(copy=True)
        if form == "numbered columns":
            frame = frame.set_axis(range(frame.shape[1]), axis=1)
        return (frame.iloc[:, 0] if self.takes_series else frame).copy()


@dataclass(frozen=True)
class Call:
    """One of an estimator's methods as a function of a frame."""

    estimator: Any
    caller: Caller
    method: str
    arrange: Callable[[Any], Any] | None = None
    """Makes columns of numbers of what the method returns."""
    steps: Sequence[Any] = ()
    """Transformers that the rows pass through first."""

    def __call__(self, frame: pd.DataFrame) -> Any:
        return self.caller(self.as_given, frame)

    def as_given(self, rows: Any) -> Any:
        """Call it on rows that are in a form that it takes."""
        returned = transformed(self.steps, rows, then=getattr(self.estimator, self.method))
        return self.arrange(returned) if self.arrange else returned


def transformed(steps: Sequence[Any], rows: Any, then: Callable[[Any], Any] | None = None) -> Any:
    """What the transformers make of the rows, or a function of that."""
    for step in steps:
        rows = step.transform(rows)
    return then(rows) if then else rows


@dataclass(frozen=True, eq=False)
class TrainingOrder:
    """Restores the order of columns that a later step of a Pipeline knows, and its first does not.

    A step of the user's own often records no names and hands the frame on. LightGBM and CatBoost
    would then read the columns by position, whatever their names.
    """

    steps: Sequence[Any]
    """The transformers before the first step that records names."""
    names: list[str]
    _positions: dict[Hashable, list[int]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, estimator: Any) -> "TrainingOrder | None":
        if estimators.passes_arrays(estimator):
            return None
        for model in estimators.models_in(estimator):
            steps = estimators.flat_steps(model) if estimators.is_a(model, "Pipeline") else []
            for i, step in enumerate(steps):
                if i and (names := estimators.real_names(step)):
                    return cls(steps[:i], names)
        return None

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        given = tuple(frame.columns)
        if given not in self._positions:
            self._positions[given] = self._find(frame)
        return frame.iloc[:, positions] if (positions := self._positions[given]) else frame

    def _find(self, frame: pd.DataFrame) -> list[int]:
        """The frame's columns in training order, or none if they reach the step in that order."""
        ranks = {name: rank for rank, name in enumerate(self.names)}
        given = list(map(normalize_name, frame.columns))
        known = [i for i, name in enumerate(given) if name in ranks]
        ordered = sorted(known, key=lambda i: ranks[given[i]])
        if ordered == known:
            return []
        output = EstimatorCaller(None)(partial(transformed, self.steps), frame.head(_PROBE_ROWS))
        if list(map(normalize_name, getattr(output, "columns", self.names))) == self.names:
            return []
        moves = dict(zip(known, ordered, strict=True))
        return [moves.get(i, i) for i in range(len(given))]


def _has_plain_index(frame: pd.DataFrame) -> bool:
    return frame.index.equals(pd.RangeIndex(len(frame)))


def _is_about_values(errors: dict[Form, Exception]) -> bool:
    """Whether the pandas frame's error is of a value or a name, which polars would not mend."""
    error = errors.get("the frame")
    is_name = isinstance(error, KeyError) and all(isinstance(key, str) for key in error.args)
    return is_name or isinstance(error, ValueError)


def _may_hold_na(dtype: Any) -> bool:
    return getattr(dtype, "na_value", None) is pd.NA or dtype == np.dtype(object)


def _holds_na(values: "pd.Series[Any]") -> bool:
    """Whether the column has `pd.NA`, or a dtype for it. scikit-learn cannot compare that value."""
    if values.dtype == np.dtype(object):
        return values.hasnans and any(value is pd.NA for value in values.tolist())
    return _may_hold_na(values.dtype) and not columns.holds_times(values)


def _with_plain_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.reset_index(drop=True)
    if not any(map(_may_hold_na, frame.dtypes.tolist())):
        return frame
    plain = [_with_nan(values) if _holds_na(values) else values for _, values in frame.items()]
    return pd.DataFrame(dict(enumerate(plain))).set_axis(frame.columns, axis=1)


def _with_nan(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column with NaN for `pd.NA`. None stays: to scikit-learn it is a label of its own."""
    dtype = values.dtype
    if dtype == np.dtype(object):
        return values.mask(np.array([value is pd.NA for value in values.tolist()]), np.nan)
    if columns.kind_of(values) == "label":
        return pd.Series(values.to_numpy(dtype=object, na_value=np.nan), dtype=object)
    if dtype.kind in _MASKED and not values.hasnans:
        return values.astype(pd.api.types.pandas_dtype(_MASKED[dtype.kind]))
    single = getattr(dtype, "numpy_dtype", None) == np.float32
    return pd.Series(columns.numbers(values), dtype=np.float32 if single else np.float64)


def learned_none(step: Any) -> bool:
    """Whether a missing label is None to it, as polars gives it, and not NaN, as pandas does."""
    for members in ("steps", "transformers_", "transformer_list"):
        if hasattr(step, members):
            return any(learned_none(member[1]) for member in getattr(step, members))
    if getattr(step, "_preprocessor", None) is not None:  # HistGradientBoosting's own encoder.
        return learned_none(step._preprocessor)
    labels = (label for known in getattr(step, "categories_", ()) for label in np.ravel(known))
    return getattr(step, "missing_values", np.nan) is None or any(k is None for k in labels)


def _to_polars(frame: pd.DataFrame, schema: Schema | None) -> Any:
    """The frame with null for a missing value, and with the schema's dtypes where none is lost."""
    import polars as pl

    converted = pl.from_pandas(frame)
    for name, dtype in (schema or {}).items():
        if name in converted.columns and (values := converted[name]).dtype != dtype:
            restored = values.cast(dtype, strict=False)
            if restored.cast(values.dtype, strict=False).equals(values):
                converted = converted.with_columns(restored)
    return converted
