"""Calling an estimator: frames in a form that it accepts, and outputs as columns of numbers."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.boundary import Schema, given_schema
from shapframe.models import polars_calls
from shapframe.models.adapters.sklearn.names import Columns, look_invented, normalize_name

_MASKED = {"i": "Int64", "u": "UInt64", "b": "boolean"}


def _without_pd_na(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column without pd.NA, which scikit-learn cannot compare. Categoricals and times stay."""
    dtype, kind = values.dtype, columns.kind_of(values)
    if isinstance(dtype, pd.CategoricalDtype) or kind == "time" or dtype.kind == "m":
        return values
    if isinstance(dtype, np.dtype):
        if dtype.kind != "O" or not values.hasnans:
            return values
        # None stays: to scikit-learn's encoders it is a label of its own.
        return values.mask(np.array([value is pd.NA for value in values.tolist()]), np.nan)
    if getattr(dtype, "na_value", None) is not pd.NA:
        return values
    if kind == "label":
        return pd.Series(values.to_numpy(dtype=object, na_value=np.nan), dtype=object)
    if dtype.kind in _MASKED and not values.hasnans:
        return values.astype(pd.api.types.pandas_dtype(_MASKED[dtype.kind]))
    single = getattr(dtype, "numpy_dtype", None) == np.float32
    return pd.Series(columns.numbers(values), dtype=np.float32 if single else np.float64)


def _learned_none(step: Any) -> bool:
    """Whether a missing label is None to it, as polars gives it, and not NaN, as pandas does."""
    for members in ("steps", "transformers_", "transformer_list"):
        if hasattr(step, members):
            return any(_learned_none(member[1]) for member in getattr(step, members))
    if getattr(step, "_preprocessor", None) is not None:  # HistGradientBoosting's own encoder.
        return _learned_none(step._preprocessor)
    labels = (label for known in getattr(step, "categories_", ()) for label in np.ravel(known))
    return getattr(step, "missing_values", np.nan) is None or any(k is None for k in labels)


def _is_numpy(frame: pd.DataFrame) -> bool:
    return columns.only_numpy_numbers(set(frame.dtypes.tolist()))


@dataclass(frozen=True)
class InputAdapter:
    """Turns a frame into an estimator's input. It is a copy: transformers may work in place."""

    names: Columns
    """What the estimator was fitted on."""
    steps: tuple[Any, ...] = ()
    """Transformers to pass it through."""
    series: bool = False
    """Whether it takes its one column as a Series."""
    schema: Schema | None = field(default_factory=given_schema, compare=False)
    """The dtypes of the caller's polars frames."""
    learned_null: bool = False
    """Whether it was fitted on polars' null, and so would take pandas' NaN for a new label."""

    def suiting(self, *estimators: Any) -> "InputAdapter":
        """One that gives a caller's polars rows as polars, if the estimators were fitted so."""
        return replace(self, learned_null=any(map(_learned_none, estimators)))

    def __call__(self, frame: pd.DataFrame, then: Callable[[Any], Any] | None = None) -> Any:
        """The transformed input, or a function of it.

        The frame goes as it is first. If the estimator refuses that, it gets plain dtypes and a
        plain index. One that was fitted on an array gets the plain form first. The last resort is
        polars.
        """
        on_polars = partial(self._on_polars, then=then)
        if self.learned_null and given_schema() and not self.schema:
            raise ValueError(
                "The model was fitted on polars' null, but this explainer was prepared without "
                "polars data. Give it a polars background=, or call explain()."
            )
        if self.learned_null and self.schema:
            with suppress(Exception):  # A step that needs pandas refuses with an error of its own.
                return on_polars(polars_calls.to_polars(frame, self.schema))
        try:
            return self._on_pandas(frame, then)
        except Exception as error:
            refusal = error
        return polars_calls.retried(on_polars, frame, self.schema, refusal)

    def _on_polars(self, frame: Any, then: Callable[[Any], Any] | None) -> Any:
        return self._apply(frame.to_series() if self.series else frame, then)

    def _on_pandas(self, frame: pd.DataFrame, then: Callable[[Any], Any] | None) -> Any:
        by_position = self._is_positional(frame)
        as_given, plain = self._as_given, partial(self._plain, by_position=by_position)
        has_names = any(isinstance(name, str) for name in frame.columns)
        wants_array = by_position and not self.series and (has_names or _is_numpy(frame))
        first, second = (plain, as_given) if wants_array else (as_given, plain)
        try:
            return self._apply(first(frame), then)
        except (TypeError, ValueError, LookupError, AttributeError) as refusal:
            try:
                return self._apply(second(frame), then)
            except (TypeError, ValueError, LookupError, AttributeError) as again:
                raise (refusal if wants_array else again) from None

    def _apply(self, data: Any, then: Callable[[Any], Any] | None) -> Any:
        for step in self.steps:
            data = step.transform(data)
        return then(data) if then else data

    def _is_positional(self, frame: pd.DataFrame) -> bool:
        if look_invented(self.names):
            return tuple(map(normalize_name, frame.columns)) != self.names
        return isinstance(self.names, int)

    def _as_given(self, frame: pd.DataFrame) -> Any:
        return (frame.iloc[:, 0] if self.series else frame).copy()

    def _plain(self, frame: pd.DataFrame, by_position: bool) -> Any:
        frame = frame.reset_index(drop=True)
        if not _is_numpy(frame):
            plain = pd.DataFrame(
                dict(enumerate(_without_pd_na(values) for _, values in frame.items()))
            )
            frame = plain.set_axis(frame.columns, axis=1)
        if self.series or not by_position:
            return self._as_given(frame)
        dtypes = set(frame.dtypes.tolist())
        if len(dtypes) == 1 and columns.only_numpy_numbers(dtypes):
            return frame.to_numpy(copy=True)
        if all(dtype.kind in "biuf" for dtype in dtypes):
            return columns.number_matrix(frame).T
        return frame.set_axis(range(frame.shape[1]), axis=1).copy()


@dataclass(frozen=True)
class Call:
    """One of an estimator's methods as a function of a frame."""

    estimator: Any
    method: str
    adapter: InputAdapter
    arrange: Callable[[Any], Any] | None = None
    """Makes columns of numbers of what the method returns."""

    def __call__(self, frame: pd.DataFrame) -> Any:
        prediction = self.adapter(frame, getattr(self.estimator, self.method))
        return self.arrange(prediction) if self.arrange else prediction


def positive_class(probabilities: Any) -> Floats:
    """The second of two columns. Any other shape is left as it is."""
    probabilities = np.asarray(probabilities)
    return probabilities[:, 1] if probabilities.shape[1:] == (2,) else probabilities


def both_classes(probabilities: Any) -> Floats:
    """Two columns, also from a classifier that returns only the positive one."""
    probabilities = np.asarray(probabilities)
    if probabilities.shape[1:] == (2,):
        return probabilities
    return np.column_stack([1 - probabilities, probabilities])


def side_by_side(probabilities: Any) -> Floats:
    """Each target's class probabilities, one target after another."""
    return np.column_stack(probabilities)


def indicators(labels: Any, classes: tuple[Hashable, ...]) -> Floats:
    """(rows, classes): 1 where the class is the predicted one."""
    predicted = np.asarray(labels, dtype=object).reshape(len(labels))
    return np.column_stack([predicted == label for label in classes]).astype(np.float64)
