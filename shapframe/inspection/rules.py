"""Columns in bins, and conditions on those bins as text that `DataFrame.query` takes."""

import keyword
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.segments import BinnedColumn, Condition
from shapframe.binding import BoundModel
from shapframe.core import columns
from shapframe.core.kinds import Domain, OneHot, one_hot_sets
from shapframe.errors import warn
from shapframe.inspection.grids import from_numbers, held
from shapframe.result.coordinates import label_index
from shapframe.result.text import SECONDS

_TAILS = np.array([0.001, 0.002, 0.005])
_SHARES = np.concatenate([_TAILS, np.arange(1, 100) / 100, 1 - _TAILS[::-1]])
"""The shares of the rows below the cuts of a range of numbers."""


@dataclass(frozen=True, eq=False)
class RuleColumn:
    """A column as a rule compares it: with its labels, or with cuts between its numbers."""

    name: Hashable
    conversion: str
    """What follows the name, where a query could not compare the column's own dtype."""
    values: "pd.Series[Any]"
    """After that conversion."""
    labels: list[Any] | None
    cuts: Floats

    @classmethod
    def of(cls, name: Hashable, values: "pd.Series[Any]", is_label: bool) -> "RuleColumn":
        """`is_label` says that the model takes the column's numbers for labels."""
        values, kind = values.reset_index(drop=True), columns.kind_of(values)
        is_label, dtype = is_label or kind == "label" or values.dtype.kind == "b", None
        if is_label and not all(map(_is_literal, columns.distinct(values)[1])):
            dtype = "str"
        elif not is_label and values.dtype.kind not in "iufmM":
            dtype = "datetime64[us]" if kind == "time" else "float"
        values = values if dtype is None else values.astype(pd.api.types.pandas_dtype(dtype))
        conversion = "" if dtype is None else f".astype({dtype!r})"
        if is_label:
            labels = columns.sorted_labels(columns.distinct(values)[1])
            return cls(name, conversion, values, labels, np.empty(0))
        domain, numbers = Domain.of(values), columns.numbers(values)
        ends = np.floor(domain.seen.min(initial=0)) - 1, np.ceil(domain.seen.max(initial=0))
        beside_infinities = np.extract(np.isin([-np.inf, np.inf], numbers), ends)
        return cls(name, conversion, values, None, np.union1d(_cuts(domain), beside_infinities))

    def binned(self) -> BinnedColumn:
        if self.labels is not None:
            codes = np.nan_to_num(columns.codes(self.values, self.labels), nan=len(self.labels))
            return BinnedColumn(codes.astype(np.int64), len(self.labels) + 1, False)
        numbers = columns.numbers(self.values)
        cuts = held(self.cuts, self.values) if len(self.cuts) else self.cuts
        bins = np.where(np.isnan(numbers), len(cuts) + 1, cuts.searchsorted(numbers))
        return BinnedColumn(bins, len(cuts) + 2, True)

    def text(self, allowed: Bools) -> str:
        return self._condition(allowed, _spelt(self.name) + self.conversion)

    def _condition(self, allowed: Bools, term: str) -> str:
        """The text that selects the allowed bins, where `term` stands for the values."""
        bins = np.flatnonzero(allowed[:-1]).tolist()
        if not bins:
            return f"{term}.isna()"
        if self.labels is not None:
            chosen = [self.labels[position] for position in bins]
            text = f"{term} == {chosen[0]!r}" if len(chosen) == 1 else f"{term} in {chosen!r}"
            return f"({text} or {term}.isna())" if allowed[-1] else text
        inside = columns.distinct(self.values[allowed[self.binned().bins]])[1]
        if len(inside) == 1 and isinstance(inside[0], int | float) and _is_literal(inside[0]):
            return f"{term} == {_number_text(inside[0])}"
        low, high = bins[0] - 1, bins[-1]
        if high == len(self.cuts):
            return f"{term} > {self._cut_text(low)}"
        return f"{f'{self._cut_text(low)} < ' if low >= 0 else ''}{term} <= {self._cut_text(high)}"

    def _cut_text(self, position: int) -> str:
        if not columns.holds_times(self.values):
            return _number_text(self.cuts[position])
        time = from_numbers(self.cuts[[position]], self.values).iloc[0]
        return repr(str(time).removesuffix(" 00:00:00"))

    def members(self, allowed: Bools) -> Bools:
        """Mark the rows that pandas itself finds for the condition."""
        condition = self._condition(allowed, "x")
        matches: Any = pd.DataFrame({"x": self.values}).eval(condition, engine="python")
        return np.asarray(matches.to_numpy(dtype=bool, na_value=False))


@dataclass(frozen=True, eq=False)
class RuleFlags:
    """One-hot columns, whose bins are their levels."""

    one_hot: OneHot
    codes: Ints

    def binned(self) -> BinnedColumn:
        return BinnedColumn(self.codes, len(self.one_hot.levels) + 1, False)

    def text(self, allowed: Bools) -> str:
        """The level that has no column is told by the others being unset."""
        flags = list(zip(self.one_hot.columns, allowed, strict=False))
        if allowed[len(flags)]:
            return " and ".join(f"{_spelt(name)} == 0" for name, is_in in flags if not is_in)
        terms = [f"{_spelt(name)} == 1" for name, is_in in flags if is_in]
        return f"({' or '.join(terms)})" if len(terms) > 1 else terms[0]

    def members(self, allowed: Bools) -> Bools:
        return allowed[self.codes]


def rule_columns(rows: pd.DataFrame, bound: BoundModel) -> list[RuleColumn | RuleFlags]:
    """Return what rules can be made of, in the order of the columns."""
    set_of = {name: one_hot for one_hot in one_hot_sets(rows) for name in one_hot.columns}
    return [
        RuleFlags(set_of[name], set_of[name].codes(rows))
        if name in set_of
        else RuleColumn.of(name, values, name in bound.label_inputs)
        for name, values in rows.items()
        if name not in set_of or name == set_of[name].columns[0]
    ]


def _is_literal(value: object) -> bool:
    """Whether its `repr` is a constant that a query can hold."""
    return type(value) in (str, int, bool) or (type(value) is float and bool(np.isfinite(value)))


def _number_text(number: float) -> str:
    return repr(number if isinstance(number, int) else float(number)).removesuffix(".0")


def _cuts(domain: Domain) -> Floats:
    """Round numbers near the percentiles, and on both sides of a special or a common value."""
    seen = domain.seen
    below = np.arange(max(len(seen) - 1, 0))
    if len(below) <= len(_SHARES):
        lows, highs = seen[below], np.nextafter(seen[below + 1], -np.inf)
    else:
        slack = np.gradient(_SHARES) / 3
        shares = domain.counts.cumsum() / domain.counts.sum()
        apart = seen.searchsorted(np.concatenate([domain.special, domain.common]))
        starts, ends = (
            np.concatenate([shares.searchsorted(bounds), apart - 1, apart]).clip(0, len(seen) - 2)
            for bounds in (_SHARES - slack, _SHARES + slack)
        )
        lows, highs = seen[starts], np.nextafter(seen[ends + 1], -np.inf)
    if domain.whole:
        highs = lows if domain.discrete else np.floor(highs)
    return np.unique([_roundest(*ends, domain.is_time) for ends in zip(lows, highs, strict=True)])


def _roundest(low: float, high: float, is_time: bool) -> float:
    """The number from `low` to `high` with the fewest digits, or the time of the largest unit."""
    low, high = float(low), float(high)
    middle = low / 2 + high / 2
    if is_time:
        rounded = [float(round(middle / unit) * unit) for unit in SECONDS.values()]
    else:
        rounded = [0.0, *(float(f"{middle:.{digits}e}") for digits in range(16))]
    return next((number for number in rounded if low <= number <= high), low)


@dataclass(frozen=True, eq=False)
class Rule:
    """A conjunction, with the bins that it allows in each of its columns."""

    allowed: dict[RuleColumn | RuleFlags, Bools]

    @classmethod
    def of(cls, conditions: Sequence[Condition], among: Sequence[RuleColumn | RuleFlags]) -> "Rule":
        allowed: dict[RuleColumn | RuleFlags, Bools] = {}
        for position, bins, _ in sorted(conditions, key=lambda condition: condition.column):
            allowed[among[position]] = allowed.get(among[position], True) & bins
        return cls(allowed)

    def members(self) -> Bools:
        return np.all([column.members(bins) for column, bins in self.allowed.items()], axis=0)

    def text(self) -> str:
        return " and ".join(column.text(bins) for column, bins in self.allowed.items())


def _spelt(name: Hashable) -> str:
    """A column's name as a query takes it. pandas decides, since its versions differ."""
    text = str(name)
    if not text.isidentifier() or keyword.iskeyword(text) or not isinstance(name, str):
        text = f"`{text.replace('`', '``')}`"
    with suppress(SyntaxError, ValueError, NameError):
        if isinstance(pd.DataFrame([[0]], columns=label_index([name])).eval(text), pd.Series):
            return text
    warn(
        f"A query cannot name the column {name!r}, so the rule reads it from a frame that is "
        "called df. Rename the column to use the rule on any frame."
    )
    return f"@df[{name!r}]"
