"""Columns that are computed from other columns, by expressions that a user writes as text."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.core import columns
from shapframe.core.derivation.operations import of_series
from shapframe.core.derivation.parser import Definition
from shapframe.errors import NotFoundError, listing

_TOLERANCE = 1e-5
"""A stored column may have passed through float32, or have been written with six digits."""


@dataclass(frozen=True)
class Derivation:
    """Definitions in order. As in `DataFrame.assign`, each sees the columns of those before it."""

    definitions: tuple[Definition, ...] = ()

    @classmethod
    def parse(cls, expressions: Iterable[tuple[str, str]]) -> "Derivation":
        """Parse pairs of a name and its expression."""
        return cls(tuple(Definition(name, text) for name, text in expressions))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """What `parse` takes."""
        return [(definition.name, definition.text) for definition in self.definitions]

    @cached_property
    def sources_of(self) -> dict[str, list[str]]:
        """For each derived name, the original columns behind it, through any earlier names."""
        sources: dict[str, list[str]] = {}
        for definition in self.definitions:
            behind = (source for name in definition.reads for source in sources.get(name, [name]))
            sources[definition.name] = list(dict.fromkeys(behind))
        return sources

    @cached_property
    def sources(self) -> list[str]:
        """All the original columns that are read. A derived name may be among them."""
        derived: set[str] = set()
        sources: list[str] = []
        for definition in self.definitions:
            sources += [name for name in definition.reads if name not in derived]
            derived.add(definition.name)
        return list(dict.fromkeys(sources))

    @cached_property
    def added(self) -> list[str]:
        """The derived names that vary with other columns, and do not take the place of a source."""
        return [n for n, behind in self.sources_of.items() if behind and n not in self.sources]

    def evaluate(self, column: Callable[[str], Any], n_rows: int) -> Iterator[tuple[str, Any]]:
        """Yield each name with its values. `column` gives a source, as a Series or an operand."""
        known = {name: column(name) for name in self.sources}

        def operand(name: str) -> Any:
            return of_series(known[name]) if isinstance(known[name], pd.Series) else known[name]

        for definition in self.definitions:
            if len(definition.program) == 1 and definition.reads:  # A copy keeps its dtype.
                values = known[next(iter(definition.reads))]
            else:
                with np.errstate(all="ignore"):
                    values = definition.evaluate(operand)
            if not np.ndim(values):
                values = np.full(n_rows, values, object if isinstance(values, str) else None)
            known[definition.name] = values
            yield definition.name, values

    def assigned(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with the derived columns. One that it has already keeps its place."""
        extended = frame.copy(deep=False)
        for name, values in self._of_frame(frame):
            extended[name] = values
        return extended

    def require_sources(self, names: Iterable[Hashable], role: str = "frame") -> None:
        """Point at the first name that is neither among these columns nor derived before."""
        names = list(names)
        known = set(map(str, names))
        for definition in self.definitions:
            for name, token in definition.reads.items():
                if name not in known:
                    advice = f"The {role} lacks the column {name!r}. It has {listing(names, 30)}."
                    definition.refuse(token, "has an unknown name", advice, NotFoundError)
            known.add(definition.name)

    def non_finite(self, frame: pd.DataFrame) -> Ints:
        """Return (definitions, rows): 1 for a missing value, 2 for an infinite one, or else 0."""
        operands = (of_series(pd.Series(values)) for _, values in self._of_frame(frame))
        return np.array([pd.isna(v) + 2 * ((v == np.inf) | (v == -np.inf)) for v in operands])

    def disagreements(self, frame: pd.DataFrame) -> Iterator[str]:
        """Describe each derived column that the frame has already, with other values."""
        unchecked = {name for name in self.added if name in frame.columns}
        if not unchecked or not set(map(str, frame.columns)).issuperset(self.sources):
            return
        for definition, (name, values) in zip(self.definitions, self._of_frame(frame), strict=True):
            if name not in unchecked:
                continue
            unchecked.remove(name)
            stored = of_series(columns.select(frame, [name]).iloc[:, 0])
            computed = of_series(pd.Series(values))
            if len(rows := np.flatnonzero(~_agree(stored, computed))):
                theirs, ours = stored[rows[:1]].tolist()[0], computed[rows[:1]].tolist()[0]
                yield (
                    f"The column {name!r} disagrees with its expression {definition.text!r} in "
                    f"{len(rows):,} of {len(frame):,} rows: row {frame.index[rows[0]]} holds "
                    f"{theirs!r}, not {ours!r}. The model is given the expression's values. "
                    "Correct the expression, or drop the column."
                )

    def _of_frame(self, frame: pd.DataFrame) -> Iterator[tuple[str, Any]]:
        self.require_sources(frame.columns)
        names = spelt_like(self.sources, frame.columns)
        sources = columns.select(frame, list(names.values()))
        return self.evaluate(lambda name: sources[names[name]], len(frame))


def spelt_like(names: Iterable[str], known: Iterable[Hashable]) -> dict[str, Hashable]:
    """Map each name to the known column that it means. A name such as `0` may mean a number."""
    known = list(known)
    by_text = {str(name): name for name in known}
    return {name: name if name in known else by_text.get(name, name) for name in names}


def _agree(stored: Any, computed: Any) -> Any:
    if object in (stored.dtype, computed.dtype):
        are_equal = stored.astype(object) == computed.astype(object)
        return are_equal | (pd.isna(stored) & pd.isna(computed))
    stored, computed = stored.astype(float), computed.astype(float)
    # A difference of rounded amounts is off by a share of their size, even where it is near 0.
    sizes = np.abs(computed[np.isfinite(computed)])
    slack = _TOLERANCE * np.median(sizes) if len(sizes) else 0.0
    return np.isclose(stored, computed, rtol=_TOLERANCE, atol=slack, equal_nan=True)
