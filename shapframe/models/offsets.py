"""A column that adds to a model's margin, as one more of its inputs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.models import composition
from shapframe.models.composition import Composition
from shapframe.models.expressions import Linear
from shapframe.models.inputs import is_positional
from shapframe.models.model import Calls, Model, Opaque, Predict, Replica
from shapframe.models.output import ModelOutput, misses

Offset = Hashable | list[Hashable]
"""A column's name, or a list with one for each output."""


def offset_columns(offset: Offset) -> list[Hashable]:
    names = [] if offset is None else offset if isinstance(offset, list) else [offset]
    if not all(isinstance(name, Hashable) and not isinstance(name, float) for name in names):
        raise TypeError(
            f"offset must be a column's name, not {type(offset).__name__}: each row needs its "
            "own, in a background too. Add it to the frames with df.assign(offset=…)."
        )
    return names


def with_offset(
    model: Model, inputs: list[Hashable], offsets: list[Hashable], rows: pd.DataFrame
) -> Model:
    """Make the model that adds these columns to its margins. `rows` have its inputs, then those."""
    rows, positions = columns.evenly_spaced(rows, 64), list(map(list(rows).index, offsets))
    output = ModelOutput(model, inputs, "raw", None, rows)
    model = replace(model, outputs=tuple(output.all_outputs))
    margin = model.score or model
    if margin.classifies and margin.calls.response is None and margin.link == links.IDENTITY:
        raise ValueError(
            f"An offset adds to a margin, and this {model.kind} has none: it predicts "
            "probabilities directly. Explain a function that applies the offset."
        )
    if len(positions) != (width := margin.n_outputs):
        raise ValueError(
            f"This {model.kind} has {width} margin{'s' * (width > 1)}, so offset= takes "
            f"{'a list with a column for each' if width > 1 else 'one column'}, not "
            f"{listing(rows.columns[positions])}."
        )
    shifted, total = _shifted(margin, inputs, positions, list(rows.columns))
    if model.score is None:
        return shifted

    # The raw output is the score's link, with a column for each class if it is a probability.
    link, raw = margin.link, output.call(model.calls.raw, rows)
    scores = np.reshape(margin.calls.raw(output.select(rows)) if len(rows) else [], (-1, width))
    if link == links.UNKNOWN or model.calls.response or misses(link, scores, raw[:, -width:]).any():
        raise ValueError(
            f"An offset adds to a margin, and this {model.kind}'s prediction is not a link of "
            "one. Explain a function that applies the offset."
        )
    linked = total.then(link).for_both_classes() if raw.shape[1] == 2 else total.then(link)
    widened = _widened(model, inputs, list(rows.columns), Calls(linked))
    described = linked.attached_to(replace(widened, score=shifted))
    if described.replica:
        return described
    return replace(described, structure=model.structure.opaque or Opaque())


def _widened(model: Model, inputs: list[Hashable], names: list[Hashable], calls: Calls) -> Model:
    """Give a model further columns after its own, and the calls that read them all."""
    positional, warning = is_positional(model, inputs), model.signature.warning
    return replace(model, calls=calls).with_signature(
        columns=None if model.columns is None else len(names) if positional else tuple(names),
        names_may_be_invented=False,
        warning=warning and partial(_of_first_columns, warning, len(inputs)),
        fitted_offset="",
    )


def _shifted(
    model: Model, inputs: list[Hashable], positions: list[int], names: list[Hashable]
) -> tuple[Model, Composition]:
    """Return the model whose raw output has the offset, and that output as a composition."""
    eye, intercept = np.eye(len(positions)), np.array(model.replaced_intercept or 0.0)
    outputs = tuple(range(len(eye)))
    copy = Replica(Linear(eye, np.zeros(len(eye))), _encode, outputs)
    term = Model("offset", Calls(_offsets), structure=copy, outputs=outputs)
    members = [composition.margin(model, len(inputs)), composition.margin(term, positions)]
    total = composition.side_by_side(members).affine(np.vstack([eye, eye]), -intercept)

    def with_offsets(calls: Calls) -> _Prediction:
        function = calls.with_offset or partial(_added, calls.raw, intercept)
        return _Prediction(function, len(inputs), positions)

    raw, direct = with_offsets(model.calls), model.calls.direct
    response: Predict | None = None
    if model.calls.response:
        unknown = model.link == links.UNKNOWN
        response = partial(_no_link, model.kind) if unknown else replace(raw, link=model.link)
    calls = Calls(raw, response, direct=direct and Calls(with_offsets(direct)))
    return total.attached_to(_widened(model, inputs, names, calls)), total


@dataclass(frozen=True, eq=False)
class _Prediction:
    """The link of a function of the first `n_inputs` columns and the offsets."""

    function: Callable[[pd.DataFrame, Floats], Any]
    n_inputs: int
    positions: list[int]
    link: links.Link = links.IDENTITY

    def __call__(self, frame: pd.DataFrame) -> Floats:
        offsets = _offsets(frame.iloc[:, self.positions])
        margins = self.function(frame.iloc[:, : self.n_inputs].copy(), offsets)
        return self.link(np.asarray(margins, dtype=np.float64).reshape(offsets.shape))


def _added(
    raw: Callable[[pd.DataFrame], Any], intercept: Floats, frame: pd.DataFrame, offsets: Floats
) -> Floats:
    return np.asarray(raw(frame), dtype=np.float64).reshape(offsets.shape) - intercept + offsets


def _of_first_columns(warning: Callable[[pd.DataFrame], str], n: int, frame: pd.DataFrame) -> str:
    return warning(frame.iloc[:, :n])


def _offsets(frame: pd.DataFrame) -> Floats:
    return _encode(frame).T


def _encode(frame: pd.DataFrame) -> Floats:
    matrix = columns.number_matrix(frame)
    if len(unusable := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise ValueError(
            f"The offset {listing(frame.columns[unusable])} has missing or infinite values, such "
            "as the logarithm of no exposure. Drop those rows, or fill them."
        )
    return matrix


def _no_link(kind: str, frame: pd.DataFrame) -> NoReturn:
    raise ValueError(
        f"This {kind}'s link is unknown, so an offset cannot pass through it. Use scale='raw', or "
        "a function that applies the offset."
    )
