"""Spark ML's models and those of `xgboost.spark`, as models of a pipeline's source columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.links import Link
from shapframe.models.adapters.pyspark import predictors
from shapframe.models.adapters.pyspark.calls import DriverCall, Transform
from shapframe.models.adapters.pyspark.pipelines import Outline, UnreadableError, inputs_of, setting
from shapframe.models.adapters.pyspark.stages import Stages
from shapframe.models.model import Calls, Describe, Encode, Model, Opaque, Replica, Signature
from shapframe.models.preprocessing import OpenEndedStep

OLDEST = ("PySpark", (4, 0))
_REMEDY = "Explaining the last stage alone, on the entries of its vector, would be fast."


def read(model: Any, describe: Describe) -> Model:
    outline = _outline(model)
    outputs = predictors.outputs_of(outline.predictor, outline.labels)
    try:
        last: Replica | Opaque = predictors.replica_of(outline.predictor, outputs, describe)
    except UnreadableError as part:
        last = Opaque(str(part))
    return _refinable(partial(_described, outline, outputs, last))


def black_box(model: Any) -> Model:
    outline = _outline(model)
    outputs = predictors.outputs_of(outline.predictor, outline.labels)
    return _refinable(partial(_described, outline, outputs, Opaque()))


def _outline(model: Any) -> Outline:
    outline = Outline.of(model)
    if setting(outline.predictor, "base_margin_col"):
        raise TypeError(
            f"This {outline.kind} was fitted with base_margin_col. Pass its last stage's "
            "get_booster() in its place, and name that column with offset=."
        )
    return outline


def _refinable(on_rows: Callable[[pd.DataFrame], Model]) -> Model:
    """A Spark model records no column's type, so it is described anew once there are rows."""
    return replace(on_rows(pd.DataFrame()), refine=on_rows)


def _described(
    outline: Outline, outputs: predictors.Outputs, last: Replica | Opaque, rows: pd.DataFrame
) -> Model:
    types, structure = outline.types(rows), last
    has_offset = bool(setting(outline.predictor, "offsetCol"))
    signature = Signature(outline.sources, fitted_offset="an offset" * has_offset)
    if isinstance(last, Replica):
        try:
            structure, signature = _with_stages(outline, types, last, signature, rows)
        except UnreadableError as part:
            structure = Opaque(str(part), _REMEDY)
    wanted = [outputs.raw, *filter(None, [outputs.response])]
    transform = Transform(outline, types, [parameter for parameter, _ in wanted])
    replica, example = structure.replica, columns.evenly_spaced(rows).copy()
    margin = replica.predict if replica else None
    response = partial(_response, replica, outputs.link) if replica else None
    calls = Calls(
        DriverCall(transform, *outputs.raw, example, margin),
        outputs.response and DriverCall(transform, *outputs.response, example, response),
    )
    return Model(
        outline.kind,
        calls,
        signature,
        structure,
        link=outputs.link,
        outputs=outputs.labels,
        classes=outputs.classes,
        power=outputs.power,
    )


def _response(replica: Replica, link: Link, frame: pd.DataFrame) -> Floats:
    return link(replica.predict(frame))


def _with_stages(
    outline: Outline,
    types: Mapping[str, str],
    last: Replica,
    signature: Signature,
    rows: pd.DataFrame,
) -> tuple[Replica, Signature]:
    if isinstance(outline.sources, int):
        return last, signature
    stages = Stages(outline.stages, types)
    vector = stages.joined(inputs_of(outline.predictor), len(last.sources))
    encoder = _Encoder(vector.compute, last.encode, tuple(stages.open_ended))
    replica = replace(last.renumbered([slot.position for slot in vector.slots]), encode=encoder)
    names = list(types)
    fills = {i: fill for i, fill in stages.fills.items() if _may_be_integers(rows.get(names[i]))}
    warning = partial(_warning_of_fills, fills) if fills else None
    return replica, replace(signature, levels=stages.levels, warning=warning)


@dataclass(frozen=True, eq=False)
class _Encoder:
    vector: Encode
    of_predictor: Encode
    open_ended: Sequence[OpenEndedStep]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return self.of_predictor(pd.DataFrame(self.vector(frame).T, copy=False))


def _may_be_integers(values: "pd.Series[Any] | None") -> bool:
    """pandas turns integers into NumPy's floats where one is missing."""
    if values is None or values.dtype != np.float64:
        return False
    return not (columns.numbers(values) % 1 > 0).any()


def _warning_of_fills(fills: Mapping[int, float], frame: pd.DataFrame) -> str:
    for position, fill in fills.items():
        if (values := frame.iloc[:, position]).hasnans:
            return (
                f"Column {values.name!r} holds whole numbers as floats, and so is imputed with "
                f"{fill:.6g}. If it has integers in Spark, the Imputer gives it {int(fill)}. Say "
                "which it is by giving it the dtype 'Int64' or 'Float64' in the background."
            )
    return ""
