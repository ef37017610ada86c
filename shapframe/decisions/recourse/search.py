"""A branch-and-bound search for each applicant's smallest approved plan.

A plan has a choice for each feature: a position among its actions, or -1 to leave it. Plans grow
by one feature at a time, whose actions are all tried in one sweep of the trees. A set of one-hot
columns is one feature.
"""

from collections.abc import Hashable
from itertools import combinations, pairwise
from math import comb, prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.decisions.recourse.actions import Actions
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, with_values
from shapframe.inspection.policy import Policy
from shapframe.runtime.progress import silent
from shapframe.runtime.threads import spans

_BANDS = (-1.0, 0.1, 0.4, np.inf)
"""Partial plans are extended in these bands of size, so that small plans bound the large."""
_ROUNDING = 1e-5
"""Our copy may miss the cutoff by this much where the model itself meets it."""
_SWEEP_VALUES = 1 << 20
_MODEL_ROWS = 1 << 16
_PARTIAL_PLANS = 4096
"""How many plans are extended, for each applicant and each number of changes above two."""


class Plans(NamedTuple):
    """Candidate plans, as arrays. `row` is each one's applicant, and `distance` breaks ties."""

    row: Ints
    choices: Ints
    """(plans, features)"""
    size: Floats
    distance: Floats

    def take(self, which: Ints | Bools | slice) -> "Plans":
        return Plans(self.row[which], self.choices[which], self.size[which], self.distance[which])


class Search:
    """The search for some declined rows. It holds the best plan so far of each."""

    def __init__(
        self, curves: Curves, rows: pd.DataFrame, actions: list[Actions], policy: Policy
    ) -> None:
        self.curves, self.rows, self.actions, self.policy = curves, rows, actions, policy
        self.derivations = curves.output.model.signature.derivations
        measures = [action.sizes(rows) for action in actions]
        self.sizes, self.distances = [m[0] for m in measures], [m[1] for m in measures]
        self.pools = [
            {name: _joined(rows[name], values) for name, values in action.values.items()}
            for action in actions
        ]
        """For each feature's columns, the rows' own values and then the proposals."""
        self.choices = np.full((len(rows), len(actions)), -1)
        self.size = np.full(len(rows), np.finfo(float).max)
        self.distance, self.probability = np.zeros(len(rows)), np.full(len(rows), np.nan)

    def run(self, max_changes: int) -> None:
        """Try plans of one change, then of two, and so on."""
        n_rows, n_features = self.choices.shape
        start = Plans(np.arange(n_rows), self.choices.copy(), np.zeros(n_rows), np.zeros(n_rows))
        alone = [self._extend(start, feature) for feature in range(n_features)]
        for n_changes in range(2, min(max_changes, n_features) + 1):
            tried = self._shortlists(alone, n_changes)
            for low, high in pairwise(np.multiply(_BANDS, self.actions[0].unit)):
                for features in combinations(range(n_features), n_changes):
                    *earlier, last = sorted(features, key=lambda f: len(self.actions[f]))
                    plans = start
                    for feature in earlier:
                        sizes = plans.size[:, None] + self.sizes[feature][plans.row]
                        useful = tried[feature][plans.row] & (sizes <= self.size[plans.row, None])
                        plans = self._grown(plans, feature, useful)
                    plans = plans.take((plans.size > low) & (plans.size <= high))
                    n_swept = max(1, _SWEEP_VALUES // len(self.actions[last]))
                    for span in spans(len(plans.row), n_swept):
                        self._extend(plans.take(span), last)

    def _extend(self, plans: Plans, feature: int) -> Floats:
        """Try each plan with each action of a feature.

        It returns how far each result lies on the approved side, or -inf where it was pruned.
        """
        sizes = plans.size[:, None] + self.sizes[feature][plans.row]
        useful = sizes <= self.size[plans.row, None]
        margin = np.full(useful.shape, -np.inf)
        if len(live := np.flatnonzero(useful.any(axis=1))):
            probability = self._predict(plans.take(live), feature, useful[live])
            margin[useful] = self.policy.margin(probability)
            hopeful = margin >= -_ROUNDING
            least = np.full(len(self.rows), np.inf)
            np.minimum.at(least, plans.row, np.where(hopeful, sizes, np.inf).min(axis=1))
            smallest = hopeful & (sizes == least[plans.row, None])
            self._confirm(self._grown(plans, feature, smallest))
            rest = hopeful & ~smallest & (sizes <= self.size[plans.row, None])
            self._confirm(self._grown(plans, feature, rest))
        return margin

    def _predict(self, plans: Plans, feature: int, useful: Bools) -> Floats:
        """The probability of each useful extension."""
        try:
            if self.curves.compiled:
                return self._sweep(plans, feature, useful)
        except ValueError:
            if not self.derivations:  # Otherwise it may refuse only some of the plans.
                raise
        return self._ask_model(self._grown(plans, feature, useful))

    def _sweep(self, plans: Plans, feature: int, useful: Bools) -> Floats:
        needed = useful.any(axis=0)
        proposals = len(self.rows) + np.flatnonzero(needed)
        points = {name: pool.iloc[proposals] for name, pool in self.pools[feature].items()}
        # Longer plans try only such proposals as were tried alone, and were checked then.
        is_alone = bool((plans.choices < 0).all())
        parts = self.curves.with_rows(self._frame(plans)).individual(points, silent, is_alone)
        return np.vstack([curves[..., 0] for _, curves in parts])[useful[:, needed]]

    def _ask_model(self, plans: Plans) -> Floats:
        frames = (self._frame(plans.take(span)) for span in spans(len(plans.row), _MODEL_ROWS))
        return np.concatenate([self._probability(frame) for frame in frames])

    def _probability(self, frame: pd.DataFrame) -> Floats:
        """A plan may divide by zero. If the model refuses that, the plan counts as declined."""
        try:
            return self.curves.output.predict(frame)[:, 0]
        except ValueError:
            if not self.derivations:
                raise
        flaws = np.vstack([derivation.non_finite(frame) for derivation in self.derivations])
        patterns, pattern_of = np.unique(flaws, axis=1, return_inverse=True)
        probability = np.full(len(frame), float(self.policy.higher_is_worse))
        for number, pattern in enumerate(patterns.T):
            rows = np.flatnonzero(pattern_of == number)
            try:
                probability[rows] = self.curves.output.predict(frame.iloc[rows])[:, 0]
            except ValueError:
                if not pattern.any():  # Every derived value is finite, so none is the cause.
                    raise
        return probability

    def _confirm(self, plans: Plans) -> None:
        """Keep each row's best plan among those that the model itself approves."""
        if not len(plans.row):
            return
        probability = self._ask_model(plans)
        approved = np.flatnonzero(~self.policy.declined(probability))
        order = approved[np.lexsort((plans.distance[approved], plans.size[approved]))]
        rows, firsts = np.unique(plans.row[order], return_index=True)
        best, probability = plans.take(order[firsts]), probability[order[firsts]]
        as_few = (best.choices >= 0).sum(axis=1) == (self.choices[rows] >= 0).sum(axis=1)
        wins_tie = (best.size == self.size[rows]) & as_few & (best.distance < self.distance[rows])
        better = (best.size < self.size[rows]) | wins_tie
        best, rows = best.take(better), rows[better]
        self.choices[rows], self.size[rows] = best.choices, best.size
        self.distance[rows], self.probability[rows] = best.distance, probability[better]

    def _grown(self, plans: Plans, feature: int, which: Bools) -> Plans:
        """A longer plan for each marked entry of (plans, actions)."""
        plan, action = np.nonzero(which)
        row, choices, size, distance = plans.take(plan)
        choices[:, feature] = action
        size = size + self.sizes[feature][row, action]
        return Plans(row, choices, size, distance + self.distances[feature][row, action])

    def _frame(self, plans: Plans) -> pd.DataFrame:
        """The applicants as they would be after these plans."""
        changed: dict[Hashable, Values] = {
            name: pool.iloc[np.where(choice < 0, plans.row, len(self.rows) + choice)]
            for pools, choice in zip(self.pools, plans.choices.T, strict=True)
            if (choice >= 0).any()
            for name, pool in pools.items()
        }
        return with_values(self.rows.iloc[plans.row].reset_index(drop=True), changed)

    def _shortlists(self, alone: list[Floats], n_changes: int) -> list[Bools]:
        """Which actions to combine, for each feature: (rows, actions).

        Pairs try them all. If longer plans have too many, a few are taken of those that alone help
        more than any smaller one.
        """
        share = _PARTIAL_PLANS / comb(len(self.actions), n_changes)
        counts = sorted(map(len, self.actions))
        tried = [np.isfinite(sizes) for sizes in self.sizes]
        if n_changes == 2 or prod(counts[-n_changes:-1]) <= share:
            return tried
        most = max(1, int(share ** (1 / (n_changes - 1))))
        for marks, sizes, margins in zip(tried, self.sizes, alone, strict=True):
            for row in np.flatnonzero(marks.sum(axis=1) > most):
                order = np.argsort(sizes[row], kind="stable")
                record = np.maximum.accumulate(np.maximum(margins[row, order], -2))
                front = order[np.diff(record, prepend=-2) > 0]
                spread = np.linspace(len(front) - 1, 0, min(most, len(front))).round()
                marks[row] = False
                marks[row, front[spread.astype(int)]] = True
        return tried


def _joined(current: Values, proposed: Values) -> Values:
    """Stack both in one dtype. Categories keep their codes, which some libraries read."""
    if isinstance(current.dtype, pd.CategoricalDtype):
        known = current.dtype.categories
        current = current.cat.add_categories([v for v in proposed.unique() if v not in known])
        proposed = proposed.astype(object).astype(current.dtype)
    return pd.concat([current, proposed], ignore_index=True)
