"""What a column of a table is, and which values can occur in it.

A dtype does not say that 0 and 1 are a flag, that 999 means "never", or that three columns are one
category. Every verb that makes up values or bins them asks here, so that all of them agree.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import columns

ColumnKind = Literal["category", "flag", "levels", "count", "sparse", "smooth"]

MOST_LEVELS = 20
"""A column of numbers with more distinct values than this is a range."""

FEW_ROWS = 20
"""Fewer rows than this say little, be it of a column's values or of a group of people."""

_MOST_CODES = 5
"""How many special codes each end of a column may have."""
_NINES = re.compile(r"-?9+[5-9]0*|-9")
"""How special codes are usually spelt: 98, 999, 9990, -9, -999."""
_SEPARATORS = ("_", "=", ":", "[", ".", "-", " ")


@dataclass(frozen=True)
class Domain:
    """The values that can occur in one column, as learnt from its rows.

    Values are floats, as `columns.numbers` makes them. Those of a category are positions among its
    `labels`. Missing and infinite values are left out.
    """

    seen: Floats
    """The distinct values, in increasing order."""
    counts: Ints
    """How many rows hold each."""
    labels: list[Any] | None = None
    """The labels in order, if the column is a category. They may be integers."""
    is_time: bool = False
    """Whether the values are times or durations, in seconds."""

    @classmethod
    def of(cls, values: "pd.Series[Any]") -> "Domain":
        """Learn the domain of a column."""
        labels = columns.ordered_labels(values) if columns.kind_of(values) == "label" else None
        numbers = columns.numbers(values) if labels is None else columns.codes(values, labels)
        seen, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        return cls(seen, counts, labels, columns.holds_times(values))

    def numbers(self, values: "pd.Series[Any]") -> Floats:
        """Any values of this column as floats. An unknown label counts as missing."""
        if self.labels is None:
            return columns.numbers(values)
        return columns.codes(values, self.labels)

    @cached_property
    def kind(self) -> ColumnKind:
        """The first of these that describes the column.

        - "category": labels, whatever their type.
        - "flag": only 0 and 1, or False and True.
        - "levels": a few numbers that repeat, such as integer codes, or terms of 36 and 60 months.
        - "sparse": an amount of which most rows hold one value, usually 0.
        - "count": whole numbers.
        - "smooth": any other numbers, and times.
        """
        if self.labels is not None:
            return "category"
        if not self.is_time and np.isin(self.seen, (0, 1)).all():
            return "flag"
        if _are_levels(self.counts):
            return "levels"
        if self.common.size:
            return "sparse"
        return "count" if self.whole else "smooth"

    @property
    def discrete(self) -> bool:
        """Whether only the values that were seen can occur."""
        return self.kind in ("category", "flag", "levels")

    @cached_property
    def whole(self) -> bool:
        """Whether all the values are whole numbers, whatever the dtype."""
        return not self.is_time and not (self.seen % 1).any()

    @cached_property
    def step(self) -> int:
        """What the ordinary values are multiples of: 1 for a count, 500 for round amounts, or 0."""
        if not self.whole:
            return 0
        # A few values may share a divisor by chance.
        telling = len(self.ordinary) > MOST_LEVELS and np.abs(self.ordinary).max() < 2**53
        return int(np.gcd.reduce(self.ordinary.astype(np.int64))) if telling else 1

    @cached_property
    def special(self) -> Floats:
        """The special codes, such as 999 for "never" or -1 for "unknown". They are no amounts."""
        if self.labels is not None or self.is_time:
            return self.seen[:0]
        n_high = _count_codes(self.seen[::-1], self.counts[::-1])
        end = len(self.seen) - n_high
        n_low = _count_codes(self.seen[:end], self.counts[:end])
        return np.concatenate([self.seen[:n_low], self.seen[end:]])

    @cached_property
    def ordinary(self) -> Floats:
        """The distinct values that are not special codes, in increasing order."""
        return self.seen[~np.isin(self.seen, self.special)]

    @cached_property
    def common(self) -> Floats:
        """The value that most rows hold, such as the 0 of a rare amount. Empty if there is none."""
        is_ordinary = ~np.isin(self.seen, self.special)
        most = (self.counts > max(1, self.counts[is_ordinary].sum() / 2)) & is_ordinary
        return self.seen[most]

    def round_up(self, numbers: Floats) -> Floats:
        """The least value that can occur at or above each number, or NaN if there is none."""
        next_seen = np.append(self.seen, np.nan)[self.seen.searchsorted(numbers)]
        rounded = np.ceil(numbers / self.step) * self.step if self.step else numbers
        return np.where(self._in_range(numbers), rounded + 0.0, next_seen)

    def round_down(self, numbers: Floats) -> Floats:
        """The greatest value that can occur at or below each number, or NaN if there is none."""
        last_seen = np.append(np.nan, self.seen)[self.seen.searchsorted(numbers, "right")]
        last_seen = np.where(np.isnan(numbers), np.nan, last_seen)
        rounded = np.floor(numbers / self.step) * self.step if self.step else numbers
        return np.where(self._in_range(numbers), rounded, last_seen)

    def _in_range(self, numbers: Floats) -> Bools:
        if self.discrete:
            return np.zeros(np.shape(numbers), bool)
        return (numbers >= self.ordinary[0]) & (numbers <= self.ordinary[-1])

    def quantiles(self, size: int, tail: float = 0.0) -> Floats:
        """Seen values that cover the column, for a grid.

        These are all the values if there are at most `size`, or if the column is a category.
        Otherwise they are the special codes, the `common` value, and quantiles of the remaining
        rows, which leave out a share `tail` at each end. That makes about `size` in all.
        """
        if self.labels is not None or len(self.seen) <= size:
            return self.seen
        apart = np.concatenate([self.special, self.common])
        rest = ~np.isin(self.seen, apart)
        cumulative = self.counts[rest].cumsum()
        shares = np.linspace(tail, 1 - tail, max(size - len(apart), 2))
        positions = cumulative.searchsorted((shares * (cumulative[-1] - 1)).round(), "right")
        return np.union1d(apart, self.seen[rest][positions])


def _are_levels(counts: Ints) -> bool:
    """Whether the values are few, and repeat so much that a new row will hardly bring another."""
    return len(counts) <= MOST_LEVELS and 2 * int((counts == 1).sum()) <= len(counts)


def _count_codes(values: Floats, counts: Ints) -> int:
    """How many of the first values are special codes. The values run inwards from one end."""
    for n_codes in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        codes, rest = values[:n_codes], values[n_codes:]
        if (codes % 1).any() or len(rest) < min(n_codes + 1, 3):
            continue
        gap, steps = abs(rest[0] - codes[-1]), np.abs(np.diff(rest[:11]))
        nines = np.array([bool(_NINES.fullmatch(f"{code:.0f}")) for code in codes])
        if counts[:n_codes].sum() == 1:  # One row of 95 is more likely a large percentage.
            nines &= ~np.isin(codes, (95, 96, 97))
        repeated = counts[:n_codes] >= max(3, counts.sum() / 200)
        # Among a few levels, such as terms of 12, 24, 36 and 120 months, a gap alone says little.
        suspect = nines | (repeated & (not _are_levels(counts)))
        if suspect.all() and gap > 3 * steps.max() and gap > abs(rest[-1] - rest[0]) / 10:
            return n_codes
        # A negative code needs no wide gap, if the column is otherwise never negative.
        if codes.max() < 0 <= rest.min() and len(rest) > 2 * n_codes + 1:
            stands_out = gap > steps.max() or counts[n_codes - 1] > 2 * counts[n_codes]
            if stands_out and (nines | (counts[:n_codes] > 1)).all():
                return n_codes
    return 0


@dataclass(frozen=True)
class OneHot:
    """Columns of 0 and 1 that encode one category, so that no row has two of them set."""

    name: str
    columns: list[Hashable]
    dropped_level: bool
    """Whether a row may have none of them set."""

    @property
    def levels(self) -> list[Hashable]:
        """A level is named after its column. The level that has no column is "none"."""
        return [*self.columns, *["none"] * self.dropped_level]

    def encoding(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row for each level, with the values of the columns in the frame's dtypes."""
        patterns = pd.DataFrame(np.eye(len(self.levels), len(self.columns)), self.levels)
        like = columns.select(frame, self.columns)
        return patterns.set_axis(like.columns, axis=1).astype(like.dtypes.to_dict())

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Each row's position among the levels, or -1 if its columns show none of them."""
        flags = columns.number_matrix(columns.select(frame, self.columns))
        if self.dropped_level:
            flags = np.vstack([flags, 1 - flags.sum(axis=0)])
        is_level = np.isin(flags, (0, 1)).all(axis=0) & (flags.sum(axis=0) == 1)
        return np.where(is_level, flags.argmax(axis=0), -1)


def one_hot_sets(frame: pd.DataFrame, sep: str | None = None) -> list[OneHot]:
    """The sets of one-hot columns in a frame.

    The columns of a set are named `<category><sep><level>`. Without a `sep`, all the usual ones are
    tried, and neighbouring flags of any names are a set too if each row has exactly one of them.
    """
    flags = {
        name: columns.numbers(values) == 1 for name, values in frame.items() if _is_flag(values)
    }
    position: dict[Any, int] = {name: i for i, name in enumerate(frame.columns)}
    sets: list[OneHot] = []

    def add(name: str, members: list[Hashable]) -> None:
        total = np.sum([flags.pop(member) for member in members], axis=0)
        sets.append(OneHot(name, members, bool((total == 0).any())))

    for separator in _SEPARATORS if sep is None else [sep]:
        for name, members in _named_sets(flags, position, separator, 1).items():
            if name not in position:
                add(name, members)
    if sep is None and len(frame) >= FEW_ROWS:
        for members in list(_complete_runs(flags)):
            add("/".join(map(str, members)), members)
    return sorted(sets, key=lambda one_hot: position[one_hot.columns[0]])


def _is_flag(values: "pd.Series[Any]") -> bool:
    if columns.kind_of(values) != "number":
        return False
    numbers = columns.numbers(values)
    return bool(((numbers == 0) | (numbers == 1)).all())


def _named_sets(
    flags: dict[Hashable, Bools], position: dict[Any, int], sep: str, n_words: int
) -> dict[str, list[Hashable]]:
    """Group flags by the first words of their names, and by more words where they overlap."""
    by_prefix: dict[str, list[Hashable]] = {}
    for name in flags:
        if len(words := str(name).split(sep)) > n_words:
            by_prefix.setdefault(sep.join(words[:n_words]), []).append(name)
    sets: dict[str, list[Hashable]] = {}
    for prefix, names in by_prefix.items():
        if len(names) < 2:
            continue
        deeper = _named_sets({name: flags[name] for name in names}, position, sep, n_words + 1)
        if _exclusive(flags, names) and [*deeper.values()] != [names]:
            sets[prefix] = names
            continue
        sets |= deeper
        # A flag elsewhere in the frame, such as home_insured, may share the prefix of a set.
        taken = {name for members in deeper.values() for name in members}
        left = [name for name in names if name not in taken]
        for _, pairs in groupby(enumerate(left), lambda pair: position[pair[1]] - pair[0]):
            if len(run := [name for _, name in pairs]) > 1 and _exclusive(flags, run):
                sets[prefix] = run
    return sets


def _exclusive(flags: dict[Hashable, Bools], names: Sequence[Hashable]) -> bool:
    return bool((np.sum([flags[name] for name in names], axis=0) <= 1).all())


def _complete_runs(flags: dict[Hashable, Bools]) -> Iterator[list[Hashable]]:
    """The runs of flags of which every row has exactly one set."""
    names, start = [name for name, values in flags.items() if values.any()], 0
    while start < len(names):
        covered, end = flags[names[start]], start + 1
        while end < len(names) and not (covered & flags[names[end]]).any():
            covered, end = covered | flags[names[end]], end + 1
        complete = end - start > 1 and covered.all()
        if complete:
            yield names[start:end]
        start = end if complete else start + 1
