"""A model as JSON: its replica, with rows on which a reader checks its copy."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.files import arrays, frames, labels
from shapframe.core.files.arrays import Json
from shapframe.core.heads import Affine
from shapframe.models.expressions import rounding
from shapframe.models.guard import evenly_spaced
from shapframe.models.inputs import without_absent
from shapframe.models.model import FLOAT32, Member, Model, Replica, Sum
from shapframe.storage.encoders import NotPortableError, PortableEncoder, portable_encoder
from shapframe.storage.encoders.encoder import LabelColumn
from shapframe.storage.explainers import encoders, expressions

PROBE_ROWS = 32


def to_json(model: Model, rows: pd.DataFrame, private: bool) -> Json:
    """`rows` are valid rows of its columns. If they are `private`, the file has none of them."""
    if (replica := model.replica) is None:
        opaque = (
            [m.model.kind for m in model.sum.members if not m.model.replica] if model.sum else []
        )
        part = f"the member {opaque[0]}" if opaque else "a form that is neither trees nor additive"
        raise NotPortableError(model.unsupported_reason or part)
    expression, link = expressions.to_json(replica.expression), expressions.link_to_json(model.link)
    encoder = _verified_encoder(model, replica, rows)
    probes = _made_up_rows(encoder, rows) if private else evenly_spaced(rows, PROBE_ROWS)
    margins = replica.expression.predict(encoder(probes), 1)
    score = None
    with suppress(NotPortableError):  # A problem on that scale has the score as its model.
        score = model.score and to_json(model.score, rows, private)
    return {
        "kind": model.kind,
        "expression": expression,
        "encoder": encoders.to_json(encoder),
        "precision": replica.precision,
        "link": link,
        "has_response": model.response is not None,
        "outputs": write_labels(model.outputs),
        "classes": write_labels(model.classes),
        "target": labels.to_json(model.target),
        "multilabel": bool(model.multilabel),
        "optional": sorted(map(int, model.optional)),
        "levels": [[int(i), write_labels(known)] for i, known in model.levels.items()],
        "unsupported_reason": model.unsupported_reason,
        "sum": model.sum and _write_sum(model.sum, rows, private),
        "score": score,
        "probes": frames.to_json(probes.reset_index(drop=True)),
        "margins": arrays.to_list(margins.ravel()),
    }


def from_json(document: Json, names: list[Hashable]) -> Model:
    encoder = encoders.from_json(document["encoder"], names)
    expression = expressions.from_json(document["expression"], len(encoder.sources))
    replica = Replica(expression, encoder, encoder.sources, float(document["precision"]))
    link, outputs = expressions.link_from_json(document["link"]), read_labels(document["outputs"])
    if outputs is not None and len(outputs) != expression.n_outputs:
        raise ValueError(f"it names {len(outputs)} outputs and has {expression.n_outputs}")
    _check_probes(replica, document)
    return Model(
        kind=str(document["kind"]),
        raw=_Prediction(replica, links.IDENTITY),
        response=_Prediction(replica, link) if document["has_response"] else None,
        link=link,
        columns=tuple(names),
        optional=frozenset(range(len(names))).intersection(document["optional"]),
        outputs=outputs or tuple(range(expression.n_outputs)),
        classes=read_labels(document["classes"]),
        replica=replica,
        sum=document["sum"] and _read_sum(document["sum"], names, expression.n_outputs),
        score=document["score"] and from_json(document["score"], names),
        unsupported_reason=str(document["unsupported_reason"]),
        target=labels.from_json(document.get("target")),
        multilabel=bool(document["multilabel"]),
        levels={range(len(names))[i]: read_labels(known) or () for i, known in document["levels"]},
        is_replica=True,
    )


def write_labels(values: Iterable[Any] | None) -> list[Any] | None:
    return None if values is None else list(map(labels.to_json, values))


def read_labels(document: list[Any] | None) -> tuple[Any, ...] | None:
    return None if document is None else tuple(map(labels.from_json, document))


@dataclass(frozen=True, eq=False)
class _Prediction:
    replica: Replica
    link: links.Link

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return self.link(self.replica.expression.predict(self.replica.encode(frame), 1))


def _verified_encoder(model: Model, replica: Replica, rows: pd.DataFrame) -> PortableEncoder:
    """A copy of the encoder that leads to the same margins on all the rows."""
    expression, matrix = replica.expression, replica.encode(rows)
    expected = expression.predict(matrix, 1)
    has_float32 = any(dtype == np.float32 for dtype in rows.dtypes)
    slack = rounding(expression, matrix, expected, FLOAT32 if has_float32 else 2.0**-38)
    for single in (False, True)[: 1 + has_float32]:
        encoder = portable_encoder(model, rows, single)
        if (np.abs(expression.predict(copied := encoder(rows), 1) - expected) <= slack).all():
            return encoder
    feature = np.isclose(copied, matrix, equal_nan=True).all(axis=1).argmin()
    name = rows.columns[replica.sources[feature]]
    raise NotPortableError(f"an encoding of column {name!r} that no table or formula reproduces")


def _made_up_rows(encoder: PortableEncoder, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of known labels and round numbers."""
    data: dict[int, Any] = dict.fromkeys(range(rows.shape[1]), np.zeros(PROBE_ROWS))
    random = np.random.default_rng(0)
    for position, column in encoder.columns.items():
        if isinstance(column, LabelColumn):
            known = pd.Series(list(column.table) or [None], dtype=object).to_numpy()
            data[position] = random.choice(known, PROBE_ROWS)
        else:
            numbers = 10.0 ** random.integers(-2, 6, PROBE_ROWS)
            data[position] = np.clip(numbers, column.low, column.high)
    return pd.DataFrame(data).set_axis(rows.columns, axis=1)


def _check_probes(replica: Replica, document: Json) -> None:
    matrix = replica.encode(frames.from_json(document["probes"]))
    margins = replica.expression.predict(matrix, 1)
    stored = arrays.from_list(document["margins"], np.float64).reshape(margins.shape)
    if not (
        np.abs(margins - stored) <= rounding(replica.expression, matrix, stored, 2.0**-44)
    ).all():
        raise ValueError("its model does not give the stored predictions for its probe rows")


def _write_sum(terms: Sum, rows: pd.DataFrame, private: bool) -> Json:
    members = []
    for member in terms.members:
        part = rows.iloc[:, list(member.positions)]
        model = to_json(without_absent(member.model, list(part.columns)), part, private)
        members.append({"positions": list(map(int, member.positions)), "model": model})
    return {"members": members, "head": expressions.head_to_json(terms.head)}


def _read_sum(document: Json, names: list[Hashable], n_outputs: int) -> Sum:
    members = tuple(
        Member(from_json(m["model"], [names[i] for i in m["positions"]]), tuple(m["positions"]))
        for m in document["members"]
    )
    n_scores = sum(len(member.model.outputs or ()) for member in members)
    head, width = expressions.head_from_json(document["head"], n_scores)
    if not isinstance(head, Affine) or width != n_outputs:
        raise ValueError("the sum of its members does not fit its outputs")
    return Sum(members, head)
