"""Copy a replica's encoder as tables and functions, by trying values on it.

docs/saved-explainers.md describes the method.
"""

import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.models.model import Replica, Signature
from shapframe.models.tracing import trace
from shapframe.storage import fitting, probes
from shapframe.storage.encoders import (
    Column,
    Curve,
    LabelColumn,
    NotPortableError,
    NumberColumn,
    PortableEncoder,
    Steps,
)
from shapframe.storage.fitted_steps import StepWatcher
from shapframe.storage.probes import Attempt, Features, Probe, Search, Values

Levels = Mapping[int, Sequence[Hashable]]

_POLES = (-1.0, 0.0, 1.0)
"""Where logarithms and their kin are infinite, or cease to be defined."""
_LARGEST_PROBED = 1e30
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_POSITIVE = np.r_[
    np.logspace(-30, 30, 241), 1 - np.logspace(-16, -1, 16), np.arange(129.0), 999, 9999
]
_COMMON_POINTS = np.unique(np.r_[_POSITIVE, -_POSITIVE]) + 0.0
_BEYOND = [_LARGEST_FLOAT32, np.nextafter(_LARGEST_FLOAT32, np.inf), np.inf]
_MOST_REFUSED = 16
"""The most single values within a column's range that its model may refuse."""


def copy_encoder(
    replica: Replica, signature: Signature, rows: pd.DataFrame, single: bool
) -> PortableEncoder:
    """Copy the replica's encoder. `rows` are valid rows of the model's columns.

    With `single`, a float32 column is probed as such, so that its arithmetic is copied too.
    """
    import joblib  # It is slow to import.

    sources = tuple(int(source) for source in replica.sources if not isinstance(source, frozenset))
    if len(sources) < len(replica.sources):
        watcher = StepWatcher(replica.encode, rows[:1])  # It refuses any step of the user's own.
        widths = Counter(given.step for given in watcher.inputs)
        mixing = [
            type(step).__name__
            for number, step in enumerate(watcher.steps)
            if widths[number] and trace([step], np.arange(widths[number]), None) is None
        ]
        subject = f"the step {listing(sorted(set(mixing)))}, which" if mixing else "a step that"
        raise NotPortableError(f"{subject} may mix columns")
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        joblib.parallel_config("sequential"),  # A step in another process could not be watched.
    ):
        probe, wanted = Probe(replica.encode, sources, rows), []
        for i, column in enumerate(probe.columns):
            if (is_time := columns.holds_times(column)) and probe.features[i]:
                raise NotPortableError(f"the column of times {column.name!r}")
            if probe.features[i] or not (is_time or i in signature.optional):
                wanted.append(i)
        numbers = _NumberCopier(probe, signature.levels, wanted, single)
        copies = numbers.copy(replica.expression.thresholds(len(sources)))
        rest = {i: numbers.special_values(i) for i in wanted if i not in copies}
        copies |= _copy_labels(probe, signature.levels, rest)
    return PortableEncoder(dict(sorted(copies.items())), sources)


class _Limit(NamedTuple):
    """How far a column's numbers reach on one side."""

    probed: float
    """The last value that the model was seen to take."""
    allowed: float
    """The last value that it may take. The copy takes everything up to here."""


class _NumberCopier:
    """Copies the columns of which the model takes any number within a range."""

    def __init__(self, probe: Probe, levels: Levels, positions: list[int], single: bool) -> None:
        self.probe, self.levels = probe, levels
        finite = {i: _finite_numbers(probe.columns[i], levels.get(i, ())) for i in positions}
        self.seen = {i: numbers for i, numbers in finite.items() if numbers is not None}
        """The sorted numbers that the rows hold, for each column of numbers."""
        float32 = {i for i in self.seen if probe.columns[i].dtype == np.float32}
        self.single = float32 if single else set()
        self.continuous = self._taking_new_numbers()
        self.single |= float32.difference(self.continuous)
        self.refused: dict[int, set[float]] = {i: set() for i in self.seen}
        self.special = {i: self._stored_by_steps(i) for i in self.seen}
        """The numbers that a step treats specially, at first as the steps store them."""
        self.limits = [self._limits(self.continuous, side) for side in (-1, 1)]
        """The lower limits, with their sign turned, and the upper ones."""
        for pole in _POLES:
            inside = [i for i in self.continuous if self._within(i, np.array([pole])).size]
            taken = probe.accepted(self._typed({i: np.array([pole]) for i in inside}))
            for i in set(inside).difference(taken):
                self.refused[i].add(pole)
        self._trace_special_numbers()

    def _typed(self, points: Values) -> Values:
        return {i: x.astype(np.float32) if i in self.single else x for i, x in points.items()}

    def _taking_new_numbers(self) -> list[int]:
        """The columns that take a number that no row has. In the others, numbers are labels."""
        probe, new = self.probe, {}
        for i, seen in self.seen.items():
            new[i] = seen[:1] + ((seen[-1] - seen[0]) or 1e-3 * (1 + abs(seen[0]))) / np.pi
        # A booster may read any of its columns as labels, so one does not speak for the others.
        looked_up = [i for i in new if any(x.is_looked_up for x in probe.inputs[i])]
        groups = probe.alike(looked_up) + [[i] for i in new.keys() - looked_up]
        taken = probe.accepted(self._typed(new), groups)
        # A model may read a categorical by its codes, and then the same numbers mean others.
        coded = {i: self.seen[i] for i in taken if probe.columns[i].dtype == "category"}
        as_numbers = probe.accepted(coded)
        as_labels = probe.accepted({i: probe.as_labels(i, _plain(x)) for i, x in coded.items()})
        return [
            i for i in sorted(taken) if i not in coded or _same(as_numbers.get(i), as_labels.get(i))
        ]

    def _stored_by_steps(self, i: int) -> Floats:
        return np.unique(np.concatenate([[], *(x.stored.numbers for x in self.probe.inputs[i])]))

    def _grid(self, i: int) -> Floats:
        """Points among and around the rows' own, of every magnitude, and the special ones."""
        seen, known = self.seen[i], [x for x in self.levels.get(i, ()) if _is_number(x)]
        reach = (seen[-1] - seen[0]) or 1.0
        near = [np.linspace(seen[0] - margin, seen[-1] + margin, 501) for margin in (0, reach)]
        elsewhere = _unclaimed(self.probe.watcher.elsewhere.numbers.tolist(), self.levels, i)
        some_seen = seen[:: 1 + len(seen) // 1000]
        parts: list[Any] = [_COMMON_POINTS, *near, some_seen, self.special[i], known, elsewhere]
        return np.unique(np.concatenate(parts)) + 0.0

    def _within(self, i: int, points: Floats) -> Floats:
        if i not in self.limits[0]:
            return points
        return points[(points >= -self.limits[0][i].probed) & (points <= self.limits[1][i].probed)]

    def _limits(self, group: list[int], side: int) -> dict[int, _Limit]:
        """How far each column reaches, upwards or, with the sign turned, downwards.

        Columns that are alike are moved outwards together, until the model refuses one. That
        settles all of them if it happens at a pole, or so far out that it can only be an overflow.
        """
        if not group or not self._refuses(group, side, np.inf):
            return dict.fromkeys(group, _Limit(np.inf, np.inf))
        if len(parts := self.probe.alike(group)) == 1:
            taken, refused = self._boundary(group, side)
            known = side * np.concatenate([np.r_[self.seen[i], self.special[i]] for i in group])
            is_far = taken > 1e6 * max(1, np.abs(known).max())
            if is_far and taken != _LARGEST_FLOAT32:
                limit = _Limit(min(taken, _LARGEST_PROBED), float(np.finfo(np.float64).max))
                return dict.fromkeys(group, limit)
            is_pole = refused - taken < 1e-15 and known.max() <= refused
            if is_far or is_pole or len(group) == 1:
                return dict.fromkeys(group, _Limit(taken, float(np.nextafter(refused, -np.inf))))
            parts = probes.halves(group)
        return {i: limit for part in parts for i, limit in self._limits(part, side).items()}

    def _boundary(self, group: list[int], side: int) -> list[float]:
        """Bisect for the last point that all the columns take, and the next. Poles are skipped."""
        start = min((side * self.seen[i]).max() for i in group)
        points = np.r_[side * self._grid(group[0]) if len(group) == 1 else _COMMON_POINTS, _BEYOND]
        points = np.unique(np.r_[start, points[points > start]])

        def is_outside(k: int) -> bool:
            is_gap = points[k] in _POLES and not self._refuses(group, side, points[k + 1])
            return not is_gap and self._refuses(group, side, points[k])

        # Most columns take all but the last few.
        far = max(1, len(points) - len(_BEYOND) - 1)
        low, high = (1, far) if is_outside(far) else (far, len(points) - 1)
        first = bisect_left(range(len(points)), True, low, high, key=is_outside)
        return points[first - 1 : first + 1].tolist()

    def _refuses(self, group: list[int], side: int, point: float) -> bool:
        """Whether the model refuses the point in any column whose own values do not reach it."""
        values = {i: side * np.maximum([point], (side * self.seen[i]).max()) for i in group}
        return self.probe.attempt(self._typed(values)) is None

    def _trace_special_numbers(self) -> None:
        """Find the numbers that earlier steps turn into those that a later step stores."""
        probe = self.probe
        inputs = {i: [x for x in probe.inputs[i] if x.stored.numbers.size] for i in self.seen}
        widths = {i: len(watched) for i, watched in inputs.items() if watched}

        def search(i: int) -> Search[Floats]:
            points = self._within(i, self._grid(i))
            values, special = (yield points), [np.empty(0)]
            for k, given in enumerate(inputs[i]):
                stored = given.stored.numbers
                if np.mean(values[k] == self._typed({i: points})[i]) > 0.99:  # It is unchanged.
                    special.append(stored)
                    continue
                cuts = np.unique([stored, np.nextafter(stored, -np.inf)])
                steps = yield from _rows_of([k], fitting.fit_steps(points, values[[k]], [cuts]))
                if steps is None:
                    raise self._not_portable(i)
                special.append(_on_stored(steps[0], stored, ends=i in self.continuous))
            return np.unique(np.concatenate(special))

        evaluate = partial(self._evaluate, partial(probe.attempt_steps, inputs), widths)
        self.special |= probes.run_together({i: search(i) for i in widths}, evaluate)

    def special_values(self, i: int) -> list[Any]:
        """Labels that the fitted steps may know for a column that has not been copied."""
        if pd.api.types.infer_dtype(self.probe.columns[i]) == "boolean":
            return [False, True]
        if i in self.special:
            return _plain(self.special[i])
        return sorted({text for x in self.probe.inputs[i] for text in x.stored.texts})

    def copy(self, thresholds: list[Floats | None]) -> dict[int, Column]:
        """Copy each continuous column. `thresholds` has those at which trees split each feature."""
        probe, searches = self.probe, {}
        missing = probe.accepted(self._typed({i: np.array([np.nan]) for i in self.continuous}))
        for i in self.continuous:
            cuts = [thresholds[k] for k in probe.features[i]]
            searches[i] = self._copy(i, cuts, _first(missing.get(i)))
        return probes.run_together(searches, partial(self._evaluate, probe.attempt, probe.widths))

    def _evaluate(self, attempt: Attempt, widths: dict[int, int], points: Values) -> Features:
        """The features of the points. Those of a refused one are NaN, and it is not tried again."""
        usable = {i: ~np.isin(x, list(self.refused[i])) for i, x in points.items()}
        tried = self._typed({i: np.where(usable[i], x, self.seen[i][0]) for i, x in points.items()})
        features = {}
        for i, (matrix, taken) in probes.each_value(attempt, tried, widths).items():
            self.refused[i].update(points[i][~taken].tolist())
            features[i] = np.where(usable[i], matrix, np.nan)
        return features

    def _copy(
        self, i: int, thresholds: list[Floats | None], missing: list[float] | None
    ) -> Search[Column]:
        name, seen = self.probe.columns[i].name, self.seen[i]
        points = self._within(i, np.r_[-np.inf, self._grid(i), np.inf])
        values = yield points
        if len(known := self.levels.get(i, ())) and all(map(_is_number, known)):
            is_known = np.isin(points, np.array(known, float))
            others = values[:, ~is_known]
            if all(_same(row, np.full(len(row), row[0])) for row in others):
                pairs = zip(_plain(points[is_known]), values.T[is_known].tolist(), strict=True)
                return LabelColumn(name, dict(pairs), _first(others), missing)
        defined = ~np.isin(points, list(self.refused[i]))
        x, reach = points[defined], (seen[-1] - seen[0]) or 1.0
        typical = (x >= seen[0] - reach) & (x <= seen[-1] + reach)
        tolerance = 1e-6 if i in self.single or columns.fits_float32(values).all() else 1e-11
        powers = [power for given in self.probe.inputs[i] for power in given.powers]
        # Before thresholds only the identity will do, since any rounding could cross one.
        curves = [
            fitting.fit_curve(x, row[defined], typical, tolerance * (cuts is None), powers)
            for row, cuts in zip(values, thresholds, strict=True)
        ]
        steps: list[Steps] | None = []
        if rest := [k for k, curve in enumerate(curves) if curve is None]:
            cuts = [thresholds[k] if fitting.is_monotone(values[k]) else None for k in rest]
            steps = yield from _rows_of(rest, fitting.fit_steps(points, values[rest], cuts))
        if steps is None:
            raise self._not_portable(i)
        if len(self.refused[i]) > _MOST_REFUSED:
            raise NotPortableError(f"gaps among the numbers that it takes in column {name!r}")
        functions: tuple[Curve | Steps, ...] = tuple(curve or steps.pop(0) for curve in curves)
        low, high = -self.limits[0][i].allowed + 0.0, self.limits[1][i].allowed
        return NumberColumn(name, functions, low, high, missing, tuple(sorted(self.refused[i])))

    def _not_portable(self, i: int) -> NotPortableError:
        steps = {type(self.probe.watcher.steps[x.step]).__name__ for x in self.probe.inputs[i]}
        cause = f", by one of {listing(sorted(steps))}" if steps else ""
        name = self.probe.columns[i].name
        return NotPortableError(f"a curved transformation of column {name!r}{cause}")


def _rows_of(rows: list[int], search: Search[Any]) -> Search[Any]:
    """Pass on a search that concerns only some of its column's features."""
    try:
        points = next(search)
        while True:
            points = search.send((yield points)[rows])
    except StopIteration as end:
        return end.value


def _on_stored(steps: Steps, stored: Floats, ends: bool) -> Floats:
    """Numbers that lead to the stored ones: the roundest of each run, or every step's ends."""
    firsts = np.nextafter(steps.edges, np.inf)
    if ends:
        return np.r_[steps.edges, firsts]
    runs = np.flatnonzero(np.isin(steps.heights[1:-1], stored))
    numbers = []
    for first, last in zip(firsts[runs].tolist(), steps.edges[runs + 1].tolist(), strict=True):
        rounded = (round((first + last) / 2, digits) for digits in range(18))
        numbers += [next((x for x in rounded if first <= x <= last), first), first, last]
    return np.array(numbers) + 0.0


def _copy_labels(probe: Probe, levels: Levels, special: dict[int, list[Any]]) -> dict[int, Column]:
    """Copy columns as tables. `special` has, for each, the labels that its steps may know."""
    certain, new = {}, {}
    for i in special:
        column = probe.columns[i]
        labels = [*levels.get(i, ()), *getattr(column.dtype, "categories", ())]
        labels += column.dropna().unique().tolist()
        labels = [x.item() if isinstance(x, np.number) else x for x in labels]
        certain[i] = columns.sorted_labels(dict.fromkeys(labels))
        if all(isinstance(label, str) for label in labels):
            new[i] = probe.as_labels(i, probes.NEW_TEXTS)
        elif all(map(_is_number, labels)):
            new[i] = probe.as_labels(i, probes.NEW_NUMBERS)
    taken = probe.accepted(new)
    unseen = {i: _first(x) for i, x in taken.items() if all(_same(y, x[:, 0]) for y in x.T)}
    stored, guesses = probe.watcher.elsewhere, {}
    for i in new:
        is_text = isinstance(new[i][0], str)
        if i in unseen or (i not in taken and is_text and not (levels.get(i) or special[i])):
            candidates = sorted(stored.texts) if is_text else _plain(stored.numbers, True)
            guesses[i] = _unclaimed(candidates, levels, i)
    tried = {
        i: list(dict.fromkeys([*certain[i], *special[i], *guesses.get(i, ())])) for i in special
    }
    values = {i: probe.as_labels(i, labels) for i, labels in tried.items() if labels}
    features = probes.each_value(probe.attempt, values, probe.widths)
    nans, nones = (
        probe.accepted({i: probe.as_labels(i, [blank, *certain[i][:1]]) for i in special})
        for blank in (np.nan, None)
    )
    copies: dict[int, Column] = {}
    for i in special:
        default = None if probe.watcher.hides_labels else unseen.get(i)
        # A label that acts as any unknown one is left out, unless there is a reason to keep it.
        kept = {*certain[i], *(special[i] if default is None else ())}
        matrix, is_taken = features.get(i, (np.empty((0, 0)), np.empty(0, bool)))
        table = {
            tried[i][k]: matrix[:, k].tolist()
            for k in np.flatnonzero(is_taken)
            if tried[i][k] in kept or not _same(matrix[:, k], unseen.get(i))
        }
        missing = _missing(probe.columns[i], _first(nans.get(i)), _first(nones.get(i)), default)
        copies[i] = LabelColumn(probe.columns[i].name, table, default, missing)
    return copies


def _missing(column: "pd.Series[Any]", of_nan: Any, of_none: Any, unseen: Any) -> Any:
    """The features of a missing label, although to scikit-learn None and NaN are two labels.

    They are those of the one that the rows hold, or else of the one that the model knows.
    """
    if column.hasnans:
        return of_none if any(value is None for value in column.tolist()) else of_nan
    is_unknown = of_nan is None or _same(of_nan, unseen)
    return of_none if is_unknown and of_none is not None else of_nan


def _unclaimed(values: list[Any], levels: Levels, position: int) -> list[Any]:
    """Leave out other columns' known labels, if the model records this column's own."""
    if position not in levels:
        return values
    claimed = set().union(*levels.values())
    return [value for value in values if value not in claimed]


def _finite_numbers(column: "pd.Series[Any]", levels: Sequence[Any]) -> Floats | None:
    """The column's distinct numbers, at least one, or None if floats cannot stand for them."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.astype(object) if is_category else column
    if columns.kind_of(values) != "number" or (is_category and not column.count()):
        return None
    if any(_is_number(x) and abs(x) >= 2**53 for x in [*levels, *(values if is_category else ())]):
        return None
    numbers = np.unique(columns.numbers(values))
    return numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.ones(1)


def _is_number(label: object) -> bool:
    return isinstance(label, int | float | np.number | np.bool_)


def _plain(numbers: Floats, only_whole: bool = False) -> list[Any]:
    """Numbers as labels: whole ones are integers."""
    usable = (x for x in numbers.tolist() if abs(x) < 2**53 and not (only_whole and x % 1))
    return [x if x % 1 else int(x) for x in usable]


def _first(matrix: Floats | None) -> list[float] | None:
    return None if matrix is None else matrix[:, 0].tolist()


def _same(first: Any, second: Any) -> bool:
    are_known = first is not None and second is not None
    return are_known and np.array_equal(first, second, equal_nan=True)
