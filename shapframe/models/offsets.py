"""A column that adds to a model's margin, as one more of its inputs."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.models import composition
from shapframe.models.composition import Composition
from shapframe.models.inputs import is_positional
from shapframe.models.model import Calls, Model, Opaque, Predict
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
    """Give a model further columns after its own, and the calls that read them all.

    Its warning reads only its own columns. It comes back once the model is attached as a member.
    """
    known = len(names) if is_positional(model, inputs) else tuple(names)
    return replace(model, calls=calls).with_signature(
        columns=None if model.columns is None else known,
        names_may_be_invented=False,
        warning=None,
        fitted_offset="",
    )


def _shifted(
    model: Model, inputs: list[Hashable], positions: list[int], names: list[Hashable]
) -> tuple[Model, Composition]:
    """Return the model whose raw output has the offset, and that output as a composition."""
    intercept = np.array(model.replaced_intercept or 0.0)
    term = composition.linear("offset", np.eye(len(positions)), _encode)
    members = [composition.margin(model, len(inputs)), composition.margin(term, positions)]
    total = composition.total(members, intercept=-intercept)
    raw, direct = _Prediction(model.calls, intercept, len(inputs), positions), model.calls.direct
    response: Predict | None = None
    if model.calls.response:
        unknown = model.link == links.UNKNOWN
        response = partial(_no_link, model.kind) if unknown else replace(raw, link=model.link)
    calls = Calls(raw, response, direct=direct and Calls(replace(raw, calls=direct)))
    return total.attached_to(_widened(model, inputs, names, calls)), total


@dataclass(frozen=True, eq=False)
class _Prediction:
    """The link of a model's margin for the first `n_inputs` columns, with the offsets added."""

    calls: Calls
    intercept: Floats
    """The part of the margin that the offsets take the place of."""
    n_inputs: int
    positions: list[int]
    link: links.Link = links.IDENTITY

    def __call__(self, frame: pd.DataFrame) -> Floats:
        offsets = _encode(frame.iloc[:, self.positions]).T
        rows, with_offset = frame.iloc[:, : self.n_inputs].copy(), self.calls.with_offset
        returned = with_offset(rows, offsets) if with_offset else self.calls.raw(rows)
        margins = np.asarray(returned, dtype=np.float64).reshape(offsets.shape)
        return self.link(margins if with_offset else margins - self.intercept + offsets)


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
