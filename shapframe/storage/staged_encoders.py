"""The portable encoder of a model that derives columns, and the JSON of any portable encoder."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core.derivation import Derivation
from shapframe.core.files import labels
from shapframe.core.files.arrays import Json
from shapframe.models.derived import DerivedColumns
from shapframe.models.model import Source, columns_of, joined_source
from shapframe.storage import encoders
from shapframe.storage.encoders import PortableEncoder


class Stage(NamedTuple):
    """A step that derives or only selects columns, and the encoder of those."""

    step: DerivedColumns
    encoder: "PortableEncoder | StagedEncoder"


@dataclass(frozen=True, eq=False)
class StagedEncoder:
    """Lays the features of its stages end to end. Each stage is given all the columns, `names`."""

    names: tuple[Hashable, ...]
    stages: tuple[Stage, ...]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        rows = frame.reset_index(drop=True)
        return np.vstack([encoder(step(rows)) for step, encoder in self.stages])

    def of_records(self, records: Sequence[Mapping[Any, Any]]) -> Floats:
        """The (features, rows) matrix of records that have passed the schema."""
        fields = [[record.get(name) for record in records] for name in self.names]
        return np.vstack(
            [encoder.of_records(step.of_fields(fields)) for step, encoder in self.stages]
        )

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        """For each feature, the columns that it reads."""
        return tuple(
            joined_source(step.sources[i] for i in columns_of(source))
            for step, encoder in self.stages
            for source in encoder.sources
        )


Encoder = PortableEncoder | StagedEncoder


def to_json(encoder: Encoder) -> Json:
    if isinstance(encoder, PortableEncoder):
        return encoders.to_json(encoder)
    stages = [
        {
            "inputs": list(map(labels.to_json, step.inputs)),
            "expressions": step.derivation.pairs,
            "outputs": list(map(labels.to_json, step.outputs)),
            "encoder": to_json(inner),
        }
        for step, inner in encoder.stages
    ]
    return {"stages": stages}


def from_json(document: Json, names: Sequence[Hashable]) -> Encoder:
    """Read an encoder of these columns. Its expressions are parsed as a user's are."""
    if "stages" not in document:
        return encoders.from_json(document, names)
    return StagedEncoder(
        tuple(names), tuple(_read_stage(s, len(names)) for s in document["stages"])
    )


def _read_stage(document: Json, n_columns: int) -> Stage:
    inputs, outputs = (tuple(map(labels.from_json, document[k])) for k in ("inputs", "outputs"))
    derivation = Derivation.parse(document["expressions"])
    if len(inputs) != n_columns or not set(map(str, inputs)).issuperset(derivation.sources):
        raise ValueError("its expressions do not fit its columns")
    encoder = from_json(document["encoder"], outputs)
    return Stage(DerivedColumns(derivation, inputs, outputs), encoder)
