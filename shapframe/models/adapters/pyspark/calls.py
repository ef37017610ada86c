"""A Spark model's own `transform`, as a function of a pandas frame. Only the driver can call it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import ModelMismatchError
from shapframe.models.adapters.pyspark.pipelines import Outline, inputs_of, is_a, setting
from shapframe.models.adapters.pyspark.stages import texts

Copy = Callable[[pd.DataFrame], Floats]

_ROW = "__row"
_TOLERANCE = 1e-4
"""XGBoost sums its trees in float32."""


class Transform:
    """Sends rows through the stages, and fetches the columns that some parameters name."""

    def __init__(self, outline: Outline, types: Mapping[str, str], parameters: Sequence[str]):
        self.outline, self._types = outline, types
        predictor = outline.predictor
        unset = {predictor.getParam(p): f"__{p}" for p in parameters if not setting(predictor, p)}
        self._predictor = predictor.copy(unset) if unset else predictor
        self._columns = {name: setting(self._predictor, name) for name in parameters}
        bucketizers = (stage for stage in outline.stages if is_a(stage, "Bucketizer"))
        self._bucketed = {name for stage in bucketizers for name in inputs_of(stage)}
        self._last: tuple[pd.DataFrame, dict[str, Floats]] | None = None

    def __call__(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """A guard asks for the margin and then the response, which one job gives."""
        if (last := self._last) is None or not last[0].equals(frame):
            last = frame.copy(), self._fetch(frame)
            self._last = last if len(frame) <= columns.CHECKED_ROWS else None
        return last[1]

    def _fetch(self, frame: pd.DataFrame) -> dict[str, Floats]:
        from pyspark.ml.feature import VectorAssembler
        from pyspark.ml.functions import vector_to_array
        from pyspark.sql import SparkSession, functions

        types, stages, predictor = self._types, self.outline.stages, self._predictor
        if self.outline.sources is None:
            shown = self.outline.types(frame)
            types = {name: types.get(name, kind) for name, kind in shown.items()}
        elif isinstance(self.outline.sources, int):
            vector = {"inputCols": list(types), "outputCol": predictor.getFeaturesCol()}
            stages = [VectorAssembler(**vector, handleInvalid="keep")]
        data = SparkSession.active().createDataFrame(self._table(frame, types))
        if offset := setting(predictor, "offsetCol"):
            data = data.withColumn(offset, functions.lit(0.0))
        for stage in [*stages, predictor]:
            data = stage.transform(data)
        wanted = (
            (vector_to_array if key in ("rawPredictionCol", "probabilityCol") else functions.array)(
                f"`{name}`"
            ).alias(key)
            for key, name in self._columns.items()
        )
        table = data.select(_ROW, *wanted).toArrow().sort_by(_ROW)
        if not np.array_equal(table[_ROW], np.arange(len(frame))):
            raise ValueError(
                f"This {self.outline.kind} returns {len(table):,} rows for {len(frame):,}, as when "
                "a stage has handleInvalid='skip'. Leave out the rows that it drops."
            )
        values = {key: table[key].combine_chunks().flatten() for key in self._columns}
        return {key: np.array(flat, float).reshape(len(frame), -1) for key, flat in values.items()}

    def _table(self, frame: pd.DataFrame, types: Mapping[str, str]) -> Any:
        """A missing value is null, but to a `Bucketizer`, which has a rule only for NaN."""
        import pyarrow as pa

        table = {_ROW: pa.array(np.arange(len(frame)))}
        for (name, kind), (_, values) in zip(types.items(), frame.items(), strict=True):
            if kind in ("string", "timestamp"):
                table[name] = (
                    pa.array(texts(values), "string") if kind == "string" else pa.array(values)
                )
                continue
            numbers = columns.Column(values.name).encode(values)
            if kind == "long" and (is_fraction := numbers % 1 > 0).any():
                raise ValueError(
                    f"Column {name!r} holds {numbers[is_fraction][0]}, but the model is given it "
                    "as integers, as its labels or the background have it. Give the background "
                    "the type that the column had in training."
                )
            gaps_are_null = kind == "long" or name not in self._bucketed
            array = pa.array(numbers, from_pandas=gaps_are_null)
            table[name] = array.cast(kind.replace("long", "int64"), safe=False)
        return pa.table(table)


@dataclass(frozen=True, eq=False)
class DriverCall:
    """One of `transform`'s outputs. A worker has no session, and so receives our copy instead."""

    transform: Transform
    parameter: str
    arrange: Callable[[Floats], Floats]
    example: pd.DataFrame
    """Rows on which the copy is checked before it is sent, since no worker can check it."""
    copy: Copy | None = None

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return self.arrange(self.transform(frame)[self.parameter])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self._checked_copy,)

    @cached_property
    def _checked_copy(self) -> Copy:
        kind, sources = self.transform.outline.kind, self.transform.outline.sources
        if self.copy is None:
            raise TypeError(
                f"This {kind} is a black box that only Spark's driver can call, so it cannot be "
                "sent to workers. Explain a pandas frame, such as frame.limit(1000).toPandas()."
            )
        rows = self.example
        if len(rows):
            rows = columns.select(rows, sources) if isinstance(sources, tuple) else rows
            ours, theirs = self.copy(rows), self(rows)
            if not np.allclose(ours, theirs, rtol=0, atol=_TOLERANCE * np.abs(theirs).max()):
                raise ModelMismatchError(
                    f"shapframe's copy disagrees with this {kind} by up to "
                    f"{np.abs(ours - theirs).max():.3g}, so no worker can use it. Call the model's "
                    "own transform."
                )
        return self.copy
