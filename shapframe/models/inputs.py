"""Which of a frame's columns a model reads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.models.model import Model, Sum


def input_names(
    model: Model, frame: pd.DataFrame, features: Sequence[Hashable] | None = None
) -> list[Hashable]:
    """The columns that a model reads, in its order, as `frame` names them."""
    offered = list(frame.columns if features is None else features)
    if model.columns is None:
        return offered
    if isinstance(model.columns, tuple) and not is_positional(model, offered):
        matches = _matches(model, model.columns, offered)
        return [
            matches.get(name, name)
            for position, name in enumerate(model.columns)
            if name in matches or position not in model.optional
        ]
    count = model.columns if isinstance(model.columns, int) else len(model.columns)
    if len(offered) != count:
        raise ValueError(
            f"This {model.kind} was fitted without column names, on {count} columns, "
            f"but {len(offered)} were given. Pass exactly those columns in the training "
            "order, or name them with features=."
        )
    return offered


def is_positional(model: Model, offered: Sequence[Hashable]) -> bool:
    """Whether only their order tells the model which of these columns is which."""
    if not isinstance(model.columns, tuple):
        return model.columns is not None
    return model.names_may_be_invented and not _matches(model, model.columns, offered)


def _matches(
    model: Model, stored: Sequence[Hashable], offered: Sequence[Hashable]
) -> dict[Hashable, Hashable]:
    """For each stored name that is on offer, the frame's name. An equal one goes first."""
    exact, normalize = set(offered), model.normalize_name
    by_normal_form = {normalize(name): name for name in offered} if normalize else {}
    return {
        name: name if name in exact else by_normal_form[normalize(name)]  # type: ignore[misc]
        for name in stored
        if name in exact or (normalize and normalize(name) in by_normal_form)
    }


def without_absent(model: Model, inputs: Sequence[Hashable]) -> Model:
    """The model over `input_names`, which lack the optional columns that the frame lacks."""
    if not (isinstance(model.columns, tuple) and len(inputs) < len(model.columns)):
        return model
    matches = _matches(model, model.columns, inputs)
    kept = [i for i, name in enumerate(model.columns) if name in matches or i not in model.optional]
    moved = {old: new for new, old in enumerate(kept)}
    replica, paths = model.replica, model.path_dependent
    return replace(
        model,
        columns=tuple(model.columns[i] for i in kept),
        optional=frozenset(moved[i] for i in model.optional if i in moved),
        levels={moved[i]: labels for i, labels in model.levels.items()},
        replica=replica and replace(replica, sources=tuple(moved[i] for i in replica.sources)),
        score=model.score and without_absent(model.score, inputs),
        sum=model.sum and _moved_sum(model.sum, moved),
        path_dependent=paths and partial(_of_kept, paths, model.columns, kept),
    )


def _moved_sum(terms: Sum, moved: dict[int, int]) -> Sum:
    """A member that loses columns has them as optional too, and is narrowed when it is solved."""
    members = tuple(
        replace(member, positions=tuple(moved[i] for i in member.positions if i in moved))
        for member in terms.members
    )
    return replace(terms, members=members)


def _of_kept(
    paths: Callable[[pd.DataFrame], Floats],
    names: Sequence[Hashable],
    kept: list[int],
    frame: pd.DataFrame,
) -> Floats:
    return paths(frame.reindex(columns=list(names), fill_value=np.nan))[:, [*kept, -1]]
