"""The references of "joint_marginal" and "uniform": independent factors (Merrick and Taly)."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.kinds import MOST_LEVELS, Domain
from shapframe.games.game import value_keys
from shapframe.games.problem import Problem

MARGINAL = ("joint_marginal", "uniform")
SYNTHETIC_ROWS = 65_536
_FEWEST_CODES = 3
"""A rarer value stays in its range, though it looks like a special code."""


@dataclass(frozen=True)
class Levels:
    """Columns that take one of a few rows of values together."""

    rows: pd.DataFrame
    weights: Floats

    def at(self, shares: Floats) -> pd.DataFrame:
        """Return the values at these quantiles, which lie in [0, 1)."""
        return self.rows.iloc[np.searchsorted(np.cumsum(self.weights)[:-1], shares, "right")]


@dataclass(frozen=True)
class Range:
    """A column that is uniform from its lowest value to its highest."""

    rows: pd.DataFrame
    """The rows that hold those two."""
    integers: bool

    def at(self, shares: Floats) -> pd.DataFrame:
        ends = self.rows.iloc[:, 0]
        low, high = ends.tolist()
        dates = type(low) is date
        if not (self.integers or dates):
            return _between(ends, shares).to_frame(ends.name)
        first, last = (end.toordinal() if dates else int(end) for end in (low, high))
        steps = first + np.minimum(shares * (last - first + 1), last - first).astype(np.int64)
        values = [date.fromordinal(day) for day in steps] if dates else steps
        return pd.Series(values, name=ends.name).astype(ends.dtype).to_frame()


Factor = Levels | Range


def _between(ends: "pd.Series[Any]", shares: Floats) -> "pd.Series[Any]":
    """Return the values at these shares of the way between two numbers or times, in their dtype."""
    low, high = ends.tolist()
    if isinstance(low, Decimal):
        values = [low + Decimal(f"{share:.15f}") * (high - low) for share in shares]
        if isinstance(ends.dtype, pd.ArrowDtype):
            values = [round(value, ends.dtype.pyarrow_dtype.scale) for value in values]
        return pd.Series(values, dtype=ends.dtype)
    between: pd.Series[Any] = low + pd.Series(shares) * (high - low)
    if ends.dtype.kind in "Mm":  # Arrow refuses a cast that drops part of its unit.
        between = between.dt.as_unit(ends.dt.unit)
    return between.astype(ends.dtype)


def independent_factors(problem: Problem) -> list[Factor]:
    """List the factors that the model reads. A group is drawn whole, unless it holds a range."""
    drawn: list[Factor] = []
    for player in problem.active:
        names = problem.players.members[problem.players.names[player]]
        frame = columns.select(problem.background, names)
        if problem.options.method == "joint_marginal":
            drawn.append(_levels(frame, problem.weights))
            continue
        alone = [_uniform(frame.iloc[:, [i]]) for i in range(len(names))]
        discrete = len(names) > 1 and all(isinstance(factor, Levels) for factor in alone)
        drawn += [_levels(frame)] if discrete else alone
    return drawn


def _levels(frame: pd.DataFrame, row_weights: Floats | None = None) -> Levels:
    """Take the distinct rows, each as likely as its rows weigh, or else all alike."""
    _, first, level = np.unique(value_keys(frame), return_index=True, return_inverse=True)
    weights = np.ones(len(first)) if row_weights is None else np.bincount(level, row_weights)
    return Levels(frame.iloc[first], weights / weights.sum())


def _uniform(frame: pd.DataFrame) -> Factor:
    """Make one column's factor. It draws no missing or infinite value, unless there is no other.

    Labels, flags and codes are levels. A range leaves out special codes, such as 999 for "never".
    """
    domain = Domain.of(frame.iloc[:, 0])
    x = domain.numbers(frame.iloc[:, 0])
    few = len(domain.seen) < 2 or (domain.whole and len(domain.seen) <= MOST_LEVELS)
    if domain.discrete or few:
        return _levels(frame.iloc[np.flatnonzero(np.isfinite(x))] if len(domain.seen) else frame)
    is_code = np.isin(domain.seen, domain.special) & (domain.counts >= _FEWEST_CODES)
    ends = domain.seen[~is_code][[0, -1]]
    return Range(frame.iloc[[int(np.argmax(x == end)) for end in ends]], domain.whole)


def _filled(problem: Problem, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Make rows of the given columns, with the first reference's values in all the others."""
    rest = problem.background.iloc[np.zeros(len(parts[0]), dtype=np.int64)]
    chosen = {name: values for part in (rest, *parts) for name, values in part.items()}
    joined = pd.concat([values.reset_index(drop=True) for values in chosen.values()], axis=1)
    return joined.set_axis(rest.columns, axis=1)


def grid_size(factors: list[Factor]) -> float:
    return float(
        np.prod([len(f.rows) if isinstance(f, Levels) else np.inf for f in factors], dtype=float)
    )


def grid(problem: Problem, factors: list[Factor]) -> tuple[pd.DataFrame, Floats]:
    """Return every combination of levels, and its weight."""
    finite = [factor for factor in factors if isinstance(factor, Levels)]
    picks = np.indices([len(factor.rows) for factor in finite]).reshape(len(finite), -1)
    chosen = list(zip(finite, picks, strict=True))
    weights = np.prod([factor.weights[levels] for factor, levels in chosen], axis=0)
    return _filled(problem, [factor.rows.iloc[levels] for factor, levels in chosen]), weights


def synthetic(problem: Problem, factors: list[Factor]) -> pd.DataFrame:
    """Draw a Latin hypercube: each factor at evenly spaced quantiles, in an order of its own."""
    rng, shares = (
        np.random.default_rng(problem.options.seed),
        (np.arange(SYNTHETIC_ROWS) + 0.5) / SYNTHETIC_ROWS,
    )
    return _filled(problem, [factor.at(rng.permutation(shares)) for factor in factors])


def encoded_samples(problem: Problem) -> tuple[Ints, list[tuple[Floats, Floats, Ints]]]:
    """Return each feature's factor, and weighted references with the factors that they serve."""
    if problem.options.method != "uniform":
        players = problem.feature_players
        return players, [(problem.encode(problem.background), problem.weights, players)]
    factors = independent_factors(problem)
    factor_of: dict[Hashable, int] = {
        name: i for i, factor in enumerate(factors) for name in factor.rows
    }
    served = np.array([factor_of.get(name, -2) for name in problem.model_output.inputs])
    served, samples = problem.replica.feature_groups(served), []
    for i, factor in enumerate(factors):
        if isinstance(factor, Range):
            cuts = _cuts(problem, factor, np.flatnonzero(served == i))
            factor = Levels(factor.at((cuts[:-1] + cuts[1:]) / 2), np.diff(cuts))
        matrix = problem.encode(_filled(problem, [factor.rows]))
        samples.append((matrix, factor.weights, np.array([i])))
    return served, samples


def _cuts(problem: Problem, factor: Range, features: Ints) -> Floats:
    """Find the quantiles, from 0 to 1, between which a range passes the same tests of the trees.

    A linear model gets even steps. Their midpoints are exact unless a Pipeline bends the column.
    """
    if (ensemble := problem.ensemble) is None:
        return np.linspace(0, 1, 16_385)

    def encoded(shares: Floats) -> Any:
        return problem.encode(_filled(problem, [factor.at(shares)]))

    marks = np.linspace(0, 1, 1025)
    values = columns.numbers(factor.at(marks).iloc[:, 0])
    numeric = factor.integers or factor.rows.dtypes.iloc[0].kind == "f"
    if numeric and (encoded(marks)[features] == values).all():
        nodes = np.isin(ensemble.feature, features)
        thresholds, span = ensemble.threshold[nodes] - values[0], values[-1] - values[0]
        shares = (np.floor(thresholds) + 1) / (span + 1) if factor.integers else thresholds / span
        if (ensemble.category_set[nodes] >= 0).any():  # The numbers are codes.
            shares = np.append(shares, np.arange(span + 1) / (span + 1))
        return np.unique(np.clip([0, 1, *shares], 0, 1))

    # The column is transformed on its way to the trees: close in on where the outcomes change.
    starts, width, channels = marks[:-1], marks[1], ensemble.predictor.channels
    while width > 1e-15 and len(starts):
        width /= 8
        marks = starts[:, None] + width * np.arange(9)
        ranks = channels.encode(encoded(marks.ravel()))[:, : marks.size].reshape(-1, *marks.shape)
        starts = marks[:, :-1][np.diff(ranks).any(axis=0)]
    return np.unique([0, 1, *starts])
