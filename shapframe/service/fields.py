"""What each field of a record holds, for a form, an OpenAPI document and a reader of tables."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from shapframe.binding.input_schema import InputSchema
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.games.problem import Problem
from shapframe.inspection.grids import column
from shapframe.result.features import number_kind
from shapframe.storage.encoders import LabelColumn, PortableEncoder
from shapframe.storage.staged_encoders import StagedEncoder


class Field(NamedTuple):
    """A description only: it is the `InputSchema` and the model that accept or refuse a value."""

    name: Hashable
    kind: str
    """One of "number", "boolean", "duration", "time" and "label"."""
    levels: list[Any]
    """The labels that the model or its background knows."""
    required: bool
    typical: Any
    """The median, or the commonest label."""


def fields_of(schema: InputSchema, problems: list[Problem], known: pd.DataFrame) -> list[Field]:
    """The schema's columns. `known` has all of them, and may have no rows."""
    learned: dict[Hashable, list[Any]] = {}
    for problem in problems:
        model, inputs = problem.model_output.model, problem.model_output.inputs
        learned |= _encoded_labels(model.replica and model.replica.encode)
        learned |= {inputs[i]: list(labels) for i, labels in model.signature.levels.items()}
    examples = [schema.example, *(problem.background for problem in problems), known]
    examples.sort(key=lambda frame: frame.empty)
    fields = []
    for name in schema.columns:
        example = next(column(frame, name) for frame in examples if name in list(frame.columns))
        kind: str = columns.kind_of(example)
        levels = learned.get(name, [])
        if kind == "label" or any(isinstance(level, str) for level in levels):
            has_order = isinstance(example.dtype, pd.CategoricalDtype)
            levels = list(dict.fromkeys([*columns.ordered_labels(example), *levels]))
            kind, levels = "label", levels if has_order else columns.sorted_labels(levels)
        else:
            kind, levels = number_kind(example) if kind == "number" else kind, []
        levels = [level for level in levels if pd.isna(level) is not True]
        typical = _typical(column(known, name), kind, levels)
        fields.append(Field(name, kind, levels, name not in schema.optional, typical))
    return fields


def _encoded_labels(encoder: object) -> Iterator[tuple[Hashable, list[Any]]]:
    """The labels that a saved model's encoder knows, which its background need not all show."""
    if isinstance(encoder, StagedEncoder):
        for stage in encoder.stages:
            yield from _encoded_labels(stage.encoder)
    elif isinstance(encoder, PortableEncoder):
        for entry in encoder.columns.values():
            if isinstance(entry, LabelColumn):
                yield entry.name, list(entry.table)


def _typical(values: "pd.Series[Any]", kind: str, levels: list[Any]) -> Any:
    domain = Domain.of(values)
    if not len(domain.seen):
        return next(iter(levels), {"number": 1, "boolean": False}.get(kind))
    middle = domain.counts.cumsum().searchsorted(domain.counts.sum() / 2)
    number = domain.seen[middle if domain.labels is None else domain.counts.argmax()]
    return values.iloc[[(domain.numbers(values) == number).argmax()]].tolist()[0]
