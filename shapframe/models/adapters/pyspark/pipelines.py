"""The outline of a Spark pipeline: its predictor, the stages that feed it, and their columns."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core import columns
from shapframe.models import estimators
from shapframe.models.model import UnfittedError

_SCIENTIFIC = re.compile(r"-?\d\.\d+E-?\d+")
"""How Java writes large and small numbers."""

is_a = partial(estimators.is_a, library="pyspark")


class UnreadableError(ValueError):
    """We have no copy of a part of the model. The message is a noun phrase that names the part."""


@dataclass(frozen=True)
class Outline:
    kind: str
    stages: list[Any]
    """Those that the predictor depends on, in order."""
    predictor: Any
    sources: tuple[str, ...] | int | None
    """The columns that they read. For a lone predictor it is the length of its vector. It is None
    if a stage does not say what it reads."""
    labels: Sequence[str]
    """The names of a classifier's classes in Spark's order, where a stage records them."""

    @classmethod
    def of(cls, model: Any) -> "Outline":
        if is_a(model, "Estimator"):
            raise UnfittedError.of(model, "Pass the model that its fit method returns.")
        stages, kind = _flat_stages(model), type(model).__name__
        predictors = [i for i, stage in enumerate(stages) if _predicts(stage)]
        if not predictors:
            raise TypeError(f"Cannot explain this {kind}. It has no classifier or regressor.")
        (*before, predictor), after = stages[: predictors[-1] + 1], stages[predictors[-1] + 1 :]
        if unknown := [type(stage).__name__ for stage in after if not is_a(stage, "IndexToString")]:
            raise TypeError(
                f"This {kind} has a {unknown[0]} after its {type(predictor).__name__}, which may "
                "change the prediction. To explain the prediction before that stage, pass "
                f"PipelineModel(model.stages[:{len(before) + 1}])."
            )
        needed, sources = _needed(before, predictor)
        if not needed and not setting(predictor, "features_cols"):
            booster = getattr(predictor, "get_booster", None)
            sources = booster().num_features() if booster else getattr(predictor, "numFeatures", 1)
        return cls(kind, needed, predictor, sources, _labels(before, predictor, after))

    def types(self, rows: pd.DataFrame) -> dict[str, str]:
        """The Spark type of each source column. A model records none, so `rows` show them."""
        if isinstance(self.sources, int):
            return dict.fromkeys(map("feature {}".format, range(self.sources)), "double")
        names = list(rows.columns) if self.sources is None else self.sources
        shown = {name: _type_of(rows[name]) for name in names if name in list(rows.columns)}
        types = {name: shown.get(name, "double") for name in names}
        if self.sources is not None:  # Of the stages that say what they read, two mind integers.
            imputers = (stage for stage in self.stages if is_a(stage, "ImputerModel"))
            imputed = {name for stage in imputers for name in inputs_of(stage)}
            types |= {n: "double" for n in types if types[n] == "long" and n not in imputed}
        for name, labels in (pair for stage in self.stages for pair in indexed(stage)):
            if types.get(name, "string") != "string":
                fractions = "float" if types[name] == "float" else "double"
                kind = type(typed_labels(labels)[0])
                types[name] = {str: "string", int: "long"}.get(kind, fractions)
        return types


def setting(stage: Any, name: str) -> Any:
    """The value of a stage's parameter, or None if it has none."""
    return stage.getOrDefault(name) if stage.hasParam(name) and stage.isDefined(name) else None


def inputs_of(stage: Any) -> list[str]:
    names = setting(stage, "inputCols") or setting(stage, "features_cols")
    names = names or [setting(stage, "inputCol") or setting(stage, "featuresCol")]
    return [name.strip("`") for name in names if name]


def outputs_of(stage: Any) -> list[str]:
    names = setting(stage, "outputCols") or [setting(stage, "outputCol")]
    return [name for name in names if name]


def indexed(stage: Any) -> list[tuple[str, Sequence[str]]]:
    """Each column that a `StringIndexer` reads, with its labels. Other stages have none."""
    if not is_a(stage, "StringIndexerModel"):
        return []
    return list(zip(inputs_of(stage), map(list, stage.labelsArray), strict=True))


def typed_labels(labels: Sequence[str]) -> Sequence[Hashable]:
    """Spark keeps numbers among labels as text. If all are spelt as it spells numbers, they are."""
    with suppress(ValueError):
        if all(str(int(label)) == label for label in labels):
            return list(map(int, labels))
    with suppress(ValueError):
        if all(repr(float(label)) == label or _SCIENTIFIC.fullmatch(label) for label in labels):
            return list(map(float, labels))
    return list(labels)


def _predicts(stage: Any) -> bool:
    return all(map(stage.hasParam, ("featuresCol", "labelCol", "predictionCol")))


def _flat_stages(model: Any) -> list[Any]:
    if is_a(model, "CrossValidatorModel", "TrainValidationSplitModel"):
        return _flat_stages(model.bestModel)
    if is_a(model, "PipelineModel"):
        return [stage for member in model.stages for stage in _flat_stages(member)]
    return [model]


def _needed(stages: list[Any], predictor: Any) -> tuple[list[Any], tuple[str, ...] | int | None]:
    """Go back from the predictor, and put each stage's inputs in the place of its outputs."""
    needed: list[Any] = []
    names = inputs_of(predictor)
    for stage in reversed(stages):
        inputs, outputs = inputs_of(stage), outputs_of(stage)
        if is_a(stage, "VectorSizeHint"):
            continue
        if not (type(stage).__module__.startswith("pyspark.") and inputs and outputs):
            return stages, None
        if set(outputs).isdisjoint(names):
            continue
        needed.insert(0, stage)
        is_paired = stage.hasParam("outputCols")
        behind = {name: [inputs[i]] if is_paired else inputs for i, name in enumerate(outputs)}
        names = [source for name in names for source in behind.get(name, [name])]
        if not is_a(stage, "StringIndexerModel"):  # It alone passes over an absent column.
            names += inputs
    return needed, tuple(dict.fromkeys(names))


def _labels(before: list[Any], predictor: Any, after: list[Any]) -> Sequence[str]:
    for stage in reversed(before):
        for (_, labels), output in zip(indexed(stage), outputs_of(stage), strict=False):
            if output == setting(predictor, "labelCol"):
                return labels
    decoders = (s for s in after if inputs_of(s) == [setting(predictor, "predictionCol")])
    return next((setting(stage, "labels") or () for stage in decoders), ())


def _type_of(values: "pd.Series[Any]") -> str:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _type_of(values.cat.categories.to_series())
    if any(np.ndim(cell) or hasattr(cell, "toArray") for cell in values.dropna().iloc[:1]):
        raise TypeError(
            f"Column {values.name!r} holds vectors, whose entries have no names. Pass a "
            "PipelineModel that has the VectorAssembler which makes it, and its source columns."
        )
    if (kind := columns.kind_of(values)) != "number":
        return "string" if kind == "label" else "timestamp"
    if pd.api.types.infer_dtype(values) == "integer":
        return "long"
    return "float" if getattr(values.dtype, "numpy_dtype", values.dtype) == "float32" else "double"
