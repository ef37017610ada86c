"""Which conditioner suits a background."""

from math import prod

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, weights
from shapframe.errors import listing
from shapframe.games.conditional import gaussian
from shapframe.games.conditional.game import (
    ConditionalGame,
    DonorGame,
    GaussianGame,
    encode_columns,
    learn_column,
)
from shapframe.games.conditional.table import Table
from shapframe.games.keys import value_keys
from shapframe.games.problem import Problem

_FEWEST_ROWS = 10
_MOST_LEVELS = 20
"""A column with more distinct values counts as continuous."""


class UnsuitedError(ValueError):
    """A conditioner cannot take the background."""


def conditional_game(problem: Problem) -> ConditionalGame:
    """The game of the conditioner asked for, or of the one that suits the background."""
    background = problem.background
    copies = weights.copies(problem.given_weights)
    repeated = background.iloc[np.arange(len(copies)).repeat(copies)]
    counted = weights.are_counts(problem.given_weights)
    redundancy = 1 if counted else len(repeated) / weights.effective_size(problem.weights)
    known = [learn_column(values) for _, values in repeated.items()]
    labelled = np.array([column.kind == "label" for column in known])
    table = Table(encode_columns(repeated, known), labelled, redundancy)
    unfit = [
        c.name for c, values in zip(known, table.matrix, strict=True) if not _is_real(c, values)
    ]
    name: str = problem.options.conditioner
    if name == "auto":
        name = _suited(table, not unfit, all(dtype.kind == "f" for dtype in background.dtypes))
    elif name == "gaussian":
        unfit += [column for column, values in background.items() if values.dtype.kind == "m"]
    if name in ("gaussian", "copula") and unfit:
        raise UnsuitedError(
            f"The {name!r} conditioner needs finite numbers, but the background has text, times or "
            f"missing values in {listing(unfit)}. Use conditioner='tree'."
        )
    fewest = {"matching": 2, "tree": _FEWEST_ROWS}.get(name, max(_FEWEST_ROWS, len(known) + 2))
    if table.n_observations < fewest:
        size = f"{'it has' if counted else 'its weights amount to'} {table.n_observations} rows"
        raise UnsuitedError(
            f"The background is too small to condition on: {size}, and the "
            f"{name!r} conditioner needs at least {fewest}. Pass more, such as the training data."
        )
    return (GaussianGame if name == "gaussian" else DonorGame)(problem, name, known, table, copies)


def _is_real(column: columns.Column, values: Floats) -> bool:
    return column.kind == "number" and bool(np.isfinite(values).all())


def _suited(table: Table, all_real: bool, all_floats: bool) -> str:
    levels = [len(np.unique(values)) for values in table.sorted]
    if max(levels) <= _MOST_LEVELS:
        cases = len(np.unique(value_keys(pd.DataFrame(table.matrix.T))))
        if prod(levels) <= table.n_observations or 3 * cases <= table.n_observations:
            return "matching"
    continuous = all(n == 1 or n > min(_MOST_LEVELS, table.n_observations - 1) for n in levels)
    if (
        all_real
        and continuous
        and table.n_observations > 2 * len(levels)
        and gaussian.is_monotone(table)
    ):
        whole = (table.matrix % 1 == 0).all(axis=1) & (np.array(levels) > 1)
        may_move = all_floats and not whole.any()  # Off its grid, a value may mean nothing.
        return "gaussian" if may_move and gaussian.is_normal(table) else "copula"
    return "tree"
