"""A column that adds to a model's margin, as one more of its inputs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing
from shapframe.models import composition
from shapframe.models.composition import Formula
from shapframe.models.guard import evenly_spaced
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.linking import LINK_ROWS, with_true_link
from shapframe.models.model import Linear, Model, Replica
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


def with_inputs(
    model: Model,
    frame: pd.DataFrame,
    offset: Offset = None,
    features: Sequence[Hashable] | None = None,
    reserved: Sequence[Hashable] = (),
    role: str = "frame",
) -> tuple[Model, list[Hashable]]:
    """TRANSITION. The model with its offset, if any, and the columns that it then reads.

    A model that names no columns is not given the offset's, nor the `reserved` ones.
    """
    added = offset_columns(offset)
    offered = list(frame.columns if features is None else features)
    if model.columns is None or is_positional(model, offered):
        withheld = [*added, *(reserved if features is None else ())]
        offered = [name for name in offered if name not in withheld]
    inputs = input_names(model, frame, offered)
    if not added:
        return model, inputs
    names = list(dict.fromkeys([*inputs, *added]))
    rows = evenly_spaced(columns.select(frame, names, role), LINK_ROWS)
    linked = with_true_link(ModelOutput(model, inputs, "raw", None, rows), rows)
    return with_offset(linked, inputs, added, rows), names


def with_offset(
    model: Model, inputs: list[Hashable], offsets: list[Hashable], rows: pd.DataFrame
) -> Model:
    """The model that adds these columns to its margins. `rows` have its inputs and then those."""
    rows, positions = columns.evenly_spaced(rows, 64), list(map(list(rows).index, offsets))
    output = ModelOutput(model, inputs, "raw", None, rows)
    model = replace(model, outputs=tuple(output.all_outputs))
    margin = model.score or model
    if margin.classifies and margin.response is None and margin.link == links.IDENTITY:
        raise ValueError(
            f"An offset adds to a margin, and this {model.kind} has none: it predicts "
            "probabilities directly. Explain a function that applies the offset."
        )
    if len(positions) != (width := composition.n_outputs(margin)):
        raise ValueError(
            f"This {model.kind} has {width} margin{'s' * (width > 1)}, so offset= takes "
            f"{'a list with a column for each' if width > 1 else 'one column'}, not "
            f"{listing(rows.columns[positions])}."
        )
    shifted, formula = _shifted(margin, inputs, positions, list(rows.columns))
    if model.score is None:
        return shifted

    # The raw output is the score's link, with a column for each class if it is a probability.
    link, raw = margin.link, output.call(model.raw, rows)
    both_classes = width == 1 and raw.shape[1] == 2
    scores = np.reshape(margin.raw(output.select(rows)), (-1, width)) if len(rows) else raw[:, :1]
    if link == links.UNKNOWN or model.response or misses(link, scores, raw[:, -width:]).any():
        raise ValueError(
            f"An offset adds to a margin, and this {model.kind}'s prediction is not a link of "
            "one. Explain a function that applies the offset."
        )
    formula = formula.then(link)
    formula = formula.affine([[-1, 1]], [1, 0]) if both_classes else formula
    whole = _widened(model, inputs, list(rows.columns))
    described = formula.describes(replace(whole, raw=formula, score=shifted))
    return replace(described, unsupported_reason=model.unsupported_reason)


def _widened(model: Model, inputs: list[Hashable], names: list[Hashable]) -> Model:
    """What still holds of a model once it reads further columns, after its own."""
    positional = is_positional(model, inputs)
    return replace(
        model,
        columns=None if model.columns is None else len(names) if positional else tuple(names),
        names_may_be_invented=False,
        notice=model.notice and partial(_of_first_columns, model.notice, len(inputs)),
        path_dependent=None,
        direct_raw=None,
        direct_response=None,
        direct_with_offset=None,
    )


def _shifted(
    model: Model, inputs: list[Hashable], positions: list[int], names: list[Hashable]
) -> tuple[Model, Formula]:
    """The model whose raw output has the offset, and the formula of that output."""
    eye, intercept = np.eye(len(positions)), np.array(model.replaced_intercept or 0.0)
    copy = Replica(Linear(eye, np.zeros(len(eye))), _encode, tuple(range(len(eye))))
    term = Model("offset", _offsets, outputs=copy.sources, replica=copy)
    members = [composition.margin(model, len(inputs)), composition.margin(term, positions)]
    formula = composition.side_by_side(members).affine(np.vstack([eye, eye]), -intercept)

    raw = _Prediction(partial(_added, model.raw, intercept), len(inputs), positions)
    whole = replace(_widened(model, inputs, names), raw=raw)
    if model.response:
        unknown = model.link == links.UNKNOWN
        response = partial(_no_link, model.kind) if unknown else replace(raw, link=model.link)
        whole = replace(whole, response=response)
    if native := model.direct_with_offset:
        whole = replace(whole, direct_raw=replace(raw, function=native))
    elif direct := model.direct_raw:
        whole = replace(whole, direct_raw=replace(raw, function=partial(_added, direct, intercept)))
    return formula.describes(whole), formula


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


def _of_first_columns(notice: Callable[[pd.DataFrame], str], n: int, frame: pd.DataFrame) -> str:
    return notice(frame.iloc[:, :n])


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
