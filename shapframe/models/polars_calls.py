"""Call a model that needs polars with polars."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shapframe.core.boundary import Schema, given_schema, to_pandas


def to_polars(frame: pd.DataFrame, schema: Schema | None) -> Any:
    """The frame with null for a missing value, and with the schema's dtypes where none is lost."""
    import polars as pl

    converted = pl.from_pandas(frame)
    for name, dtype in (schema or {}).items():
        if name in converted.columns and (values := converted[name]).dtype != dtype:
            restored = values.cast(dtype, strict=False)
            if restored.cast(values.dtype, strict=False).equals(values):
                converted = converted.with_columns(restored)
    return converted


def retried(
    function: Callable[[Any], Any], frame: pd.DataFrame, schema: Schema | None, refusal: Exception
) -> Any:
    """What a function that has refused a pandas frame makes of a polars one, else that refusal."""
    if "polars" in sys.modules:  # Nothing can need polars in a program that has not loaded it.
        try:
            return function(to_polars(frame, schema))
        except Exception as error:
            if schema:
                refusal.add_note(f"A polars frame was refused too: {error!r}")
    raise refusal


@dataclass(frozen=True, eq=False)
class FrameFunction:
    """A user's function of a pandas frame or of a polars one, as a function of the former."""

    function: Callable[[Any], Any]
    schema: Schema | None = field(default_factory=given_schema)

    def __call__(self, frame: pd.DataFrame) -> Any:
        try:
            return to_pandas(self.function(frame.copy(deep=False)))
        except Exception as error:
            refusal = error
        return to_pandas(retried(self.function, frame, self.schema, refusal))
