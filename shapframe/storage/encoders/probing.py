"""Copy an encoder by varying one column at a time, since each feature derives from one column."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.models.model import Model, Replica
from shapframe.runtime.threads import spans
from shapframe.storage.encoders import functions
from shapframe.storage.encoders.contents import Contents
from shapframe.storage.encoders.encoder import (
    Column,
    Curve,
    LabelColumn,
    NumberColumn,
    PortableEncoder,
    Steps,
)

_MAGNITUDES = np.r_[np.logspace(-30, 30, 241), np.arange(129.0), 999, 9999, np.inf]
_NEW_TEXTS = ["\x01new", "~ another new label", "Zq9"]
_NEW_NUMBERS = [-7_654_321, 7_654_321, 8_765_432]
_BLOCK_VALUES = 1 << 22


class NotPortableError(ValueError):
    """The message is a noun phrase for the part of a model that no file can hold."""


def portable_encoder(model: Model, rows: pd.DataFrame, single: bool = False) -> PortableEncoder:
    """A copy of the replica's encoder. `rows` are valid rows of the model's columns.

    With `single`, a float32 column is probed as such, so that its arithmetic is copied too.
    """
    replica = model.replica
    assert replica is not None
    if isinstance(replica.encode, PortableEncoder):
        return replica.encode
    contents = Contents.of(replica.encode)
    if contents.opaque_steps:
        raise NotPortableError(f"the step {listing(contents.opaque_steps)}")
    thresholds = functions.thresholds_of(replica.expression, len(replica.sources))
    copies: dict[int, Column] = {}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for position in range(rows.shape[1]):
            features = np.flatnonzero(np.array(replica.sources) == position)
            probe = _Probe(replica, rows, position, features, contents, single)
            is_time = columns.kind_of(probe.column) == "time" or probe.column.dtype.kind == "m"
            if len(features) or not (is_time or position in model.optional):
                if is_time:
                    raise NotPortableError(f"the column of times {probe.column.name!r}")
                copies[position] = probe.copy(model.levels, [thresholds[k] for k in features])
    return PortableEncoder(copies, tuple(map(int, replica.sources)))


@dataclass(frozen=True, eq=False)
class _Probe:
    """One column's features, while the other columns keep the values of the first row."""

    replica: Replica
    rows: pd.DataFrame
    position: int
    features: Ints
    contents: Contents
    single: bool

    @property
    def column(self) -> "pd.Series[Any]":
        return self.rows.iloc[:, self.position]

    def copy(
        self, levels: Mapping[int, Sequence[Hashable]], thresholds: list[Floats | None]
    ) -> Column:
        numeric = columns.kind_of(self.column) == "number" and self.position not in levels
        numbers = self._numbers(thresholds) if numeric else None
        return numbers or self._labels(levels.get(self.position, ()))

    def _encode(self, values: Any) -> Floats:
        blocks = []
        width = max(len(self.replica.sources), self.rows.shape[1])
        for span in spans(len(values), max(1, _BLOCK_VALUES // width)):
            part = values[span]
            frame = self.rows.iloc[np.zeros(len(part), np.int64)].reset_index(drop=True)
            column: Any = pd.Series(part, dtype=part.dtype)
            frame.isetitem(self.position, column)
            blocks.append(self.replica.encode(frame)[self.features])
        return np.hstack(blocks)

    def _attempt(self, values: Any) -> Floats | None:
        with suppress(Exception):  # Each library refuses a value with errors of its own.
            return self._encode(values)
        return None

    def _as_floats(self, points: Floats) -> Any:
        return points.astype("f4") if self.single and self.column.dtype == "f4" else points

    def _numbers(self, thresholds: list[Floats | None]) -> NumberColumn | None:
        """None if it takes only some numbers, which are then labels."""
        seen = columns.numbers(self.column)
        seen = seen[np.isfinite(seen)] if np.isfinite(seen).any() else np.zeros(1)
        low, high = seen.min(), seen.max()
        reach = (high - low) or 1.0
        near = np.r_[np.linspace(low, high, 1001), np.linspace(low - reach, high + reach, 1001)]
        stored = self.contents.numbers
        points = np.unique(np.r_[seen, near, stored, _MAGNITUDES, -_MAGNITUDES]) + 0.0
        if (accepted := self._accepted(points, low, high)) is None:
            return None
        points, values = accepted
        typical = (points >= low - reach) & (points <= high + reach)
        rounded = self._as_floats(points).dtype == "f4"
        tolerance = 1e-6 if rounded else 1e-11
        powers = stored[(abs(stored) < 20) & ("PowerTransformer" in self.contents.steps)]
        curves = [
            functions.fit_curve(points, row, typical, tolerance if cuts is None else 0, powers)
            for row, cuts in zip(values, thresholds, strict=True)
        ]
        rest = [k for k, curve in enumerate(curves) if curve is None]
        cuts = [thresholds[k] if functions.is_monotone(values[k]) else None for k in rest]
        steps: list[Steps] | None = []
        if rest:
            steps = functions.fit_steps(
                lambda added: self._encode(self._as_floats(added))[rest], points, values[rest], cuts
            )
        if steps is None:
            among = f", by one of {listing(self.contents.steps)}" * bool(self.contents.steps)
            raise NotPortableError(f"a curved transformation of column {self.column.name!r}{among}")
        fitted: tuple[Curve | Steps, ...] = tuple(curve or steps.pop(0) for curve in curves)
        missing = _first(self._attempt(self._as_floats(np.array([np.nan]))))
        return NumberColumn(self.column.name, fitted, float(points[0]), float(points[-1]), missing)

    def _accepted(self, points: Floats, low: float, high: float) -> tuple[Floats, Floats] | None:
        """The widest run of points around `low` to `high` that it takes, and their features."""

        def takes(part: Floats) -> bool:
            return self._attempt(self._as_floats(part)) is not None

        def outermost(inside: int, end: int, step: int) -> int:
            outside = end + step
            guesses = [end, end - step]  # Most take everything, or everything finite.
            while abs(outside - inside) > 1:
                middle = guesses.pop(0) if guesses else (inside + outside) // 2
                inside, outside = (middle, outside) if takes(points[[middle]]) else (inside, middle)
            return inside

        first, last = np.searchsorted(points, [low, high]).tolist()
        if not takes(points[[first, last]]):
            return None
        points = points[outermost(first, 0, -1) : outermost(last, len(points) - 1, 1) + 1]
        values = self._attempt(self._as_floats(points))
        return None if values is None else (points, values)

    def _as_labels(self, labels: list[Any]) -> Any:
        """In the column's own dtype, as far as that can hold them."""
        dtype = self.column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            present = [label for label in labels if not pd.isna(label)]
            categories = list(dict.fromkeys([*dtype.categories, *present]))
            return pd.Categorical(labels, categories, dtype.ordered)
        is_number = columns.kind_of(self.column) == "number"
        return pd.Series(labels, dtype=None if is_number else object).to_numpy()

    def _table(self, labels: list[Any]) -> dict[Any, list[float]]:
        """The features of those of the labels that it takes."""
        if not labels:
            return {}
        if (values := self._attempt(self._as_labels(labels))) is not None:
            return dict(zip(labels, values.T.tolist(), strict=True))
        half = len(labels) // 2
        return self._table(labels[:half]) | self._table(labels[half:]) if half else {}

    def _labels(self, levels: Sequence[Hashable]) -> LabelColumn:
        column = self.column
        declared = getattr(column.dtype, "categories", ())
        labels = [*levels, *declared, *column.dropna().unique().tolist()]
        labels = list(dict.fromkeys(x.item() if isinstance(x, np.number) else x for x in labels))
        table = self._table(columns.sorted_labels(labels))
        is_text = all(isinstance(label, str) for label in labels)
        stored: list[Any] = self.contents.texts if is_text else self.contents.numbers.tolist()
        stored = [x if is_text or x % 1 else int(x) for x in stored if is_text or abs(x) < 2**53]
        stored = [label for label in stored if label not in table]
        unseen = None
        is_plain = is_text or all(isinstance(label, int | float) for label in labels)
        if is_plain:
            new = self._attempt(self._as_labels(list(_NEW_TEXTS if is_text else _NEW_NUMBERS)))
            alike = new is not None and all(_same(row, new[:, 0]) for row in new.T)
            if alike and not self.contents.hides_labels:
                unseen = _first(new)
                others = self._table(stored).items()
                table |= {label: row for label, row in others if not _same(row, unseen)}
            elif new is None and is_text and not levels:
                table |= self._table(stored)
        # To scikit-learn, None and NaN are different labels, so the rows' own goes first.
        blanks = [None] if any(value is None for value in column.tolist()) else [np.nan]
        missing = _first(self._attempt(self._as_labels([*blanks, *list(table)[:1]])))
        return LabelColumn(column.name, table, unseen, missing)


def _first(values: Floats | None) -> list[float] | None:
    return None if values is None else values[:, 0].tolist()


def _same(first: Any, second: Any) -> bool:
    return np.array_equal(first, second, equal_nan=True)
