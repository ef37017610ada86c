"""Which of a frame's columns a model reads."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.models.estimators import count
from shapframe.models.model import Model, PathValues, renumbered_sources
from shapframe.models.preprocessing import StagedCall


def input_names(
    model: Model, frame: pd.DataFrame, features: Sequence[Hashable] | None = None
) -> list[Hashable]:
    """Return the columns that a model reads, in its order, as `frame` names them."""
    offered = list(frame.columns if features is None else features)
    if model.columns is None:
        return offered
    if isinstance(model.columns, tuple) and not is_positional(model, offered):
        matches = _matches(model, model.columns, offered)
        return [
            matches.get(name, name)
            for position, name in enumerate(model.columns)
            if name in matches or position not in model.signature.optional
        ]
    if len(offered) != (n_columns := count(model.columns)):
        raise ValueError(
            f"This {model.kind} was fitted without column names, on {n_columns} columns, "
            f"but {len(offered)} were given. Pass exactly those columns in the training "
            "order, or name them with features=."
        )
    return offered


def is_positional(model: Model, offered: Sequence[Hashable]) -> bool:
    """Whether only their order tells the model which of these columns is which."""
    if not isinstance(model.columns, tuple):
        return model.columns is not None
    return model.signature.names_may_be_invented and not _matches(model, model.columns, offered)


def _matches(
    model: Model, stored: Sequence[Hashable], offered: Sequence[Hashable]
) -> dict[Hashable, Hashable]:
    """Map each stored name that is on offer to the frame's name for it. An equal one goes first."""
    exact, matches = set(offered), {}
    if normalize := model.signature.normalize_name:
        spelt = {normalize(name): name for name in offered}
        matches = {name: spelt[form] for name in stored if (form := normalize(name)) in spelt}
    return matches | {name: name for name in stored if name in exact}


def without_absent(model: Model, inputs: Sequence[Hashable]) -> Model:
    """Narrow the model to `inputs`, which may leave out some of its optional columns."""
    if not (isinstance(model.columns, tuple) and len(inputs) < len(model.columns)):
        return model
    matches = _matches(model, model.columns, inputs)
    optional = model.signature.optional
    kept = [i for i, name in enumerate(model.columns) if name in matches or i not in optional]
    moved = {old: new for new, old in enumerate(kept)}
    levels, paths = model.signature.levels, model.calls.path_dependent
    narrowed = model.with_signature(
        columns=tuple(model.columns[i] for i in kept),
        optional=frozenset(moved[i] for i in optional if i in moved),
        levels={moved[i]: labels for i, labels in levels.items() if i in moved},
    ).with_calls(path_dependent=paths and partial(_of_kept, paths, model.columns, kept))
    for name, call in vars(model.calls).items():
        if isinstance(call, StagedCall):
            sources = renumbered_sources(call.sources, moved)
            narrowed = narrowed.with_calls(**{name: replace(call, sources=sources)})
    score = model.score and without_absent(model.score, inputs)
    return replace(narrowed, structure=model.structure.renumbered(moved), score=score)


def _of_kept(
    paths: PathValues, names: Sequence[Hashable], kept: list[int], frame: pd.DataFrame
) -> Floats:
    return paths(frame.reindex(columns=list(names), fill_value=np.nan))[:, [*kept, -1]]
