"""Call an encoder on made-up rows, in which many columns vary at once.

Each feature derives from one column, so the columns can share the same rows. That keeps the number
of calls from growing with the columns. A model refuses a whole call and names no column, so the
refused values are found by group testing: a failed call is split in halves.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.runtime.threads import spans
from shapframe.storage.fitted_steps import StepInput, StepWatcher

Values = Mapping[int, Any]
"""An array of values for each of some columns, by position. The others hold a valid value."""
Features = dict[int, Floats]
"""For each of those columns, a (features, values) matrix."""
Attempt = Callable[[Values], Features | None]
"""Gives None if the model refuses any of the values."""
Outcome = TypeVar("Outcome")
Search = Generator[Floats, Floats, Outcome]
"""A search over one column. It yields values to try, and is sent their features."""

NEW_TEXTS = ["\x01new", "~ another new label", "Zq9"]
NEW_NUMBERS = [-7_654_321, 7_654_321, 8_765_432]
_BLOCK_VALUES = 1 << 22


class Probe:
    """An encoder, with what is needed to try values on it. `rows` are valid rows of its columns."""

    def __init__(
        self, encode: Callable[[pd.DataFrame], Floats], sources: Sequence[int], rows: pd.DataFrame
    ) -> None:
        self._encode, self._names, self._width = encode, rows.columns, len(sources) + rows.shape[1]
        self.columns = [values for _, values in rows.items()]
        self._valid = list(map(_first_present, self.columns))
        self.features: dict[int, list[int]] = {i: [] for i in range(rows.shape[1])}
        for feature, source in enumerate(sources):
            self.features[source].append(feature)
        self.widths = {i: len(features) for i, features in self.features.items()}
        self.watcher = StepWatcher(encode, self._frame({}, slice(0, 1)))
        self.inputs = self._trace_inputs()
        """For each column, the inputs of fitted steps that derive from it."""

    def _frame(self, values: Values, rows: slice) -> pd.DataFrame:
        """Shorter arrays are repeated."""
        positions, data = np.arange(rows.start, rows.stop), {}
        for i, valid in enumerate(self._valid):
            array = values.get(i, valid)
            array = array[positions % len(array)]
            data[i] = pd.Series(array, dtype=object) if array.dtype == object else array
        return pd.DataFrame(data).set_axis(self._names, axis=1)

    def as_labels(self, position: int, labels: list[Any]) -> Any:
        """The labels as an array of the column's own dtype, as far as that can hold them."""
        dtype = self.columns[position].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            present = [label for label in labels if pd.isna(label) is not True]
            categories = list(dict.fromkeys([*dtype.categories, *present]))
            return pd.Categorical(labels, categories, dtype.ordered)
        if columns.kind_of(self.columns[position]) != "number":
            return np.fromiter(labels, object)
        return pd.Series(labels, dtype=np.float32 if dtype == np.float32 else None).to_numpy()

    def _blocks(self, values: Values) -> Iterable[pd.DataFrame]:
        n_rows = max(map(len, values.values()))
        return (self._frame(values, s) for s in spans(n_rows, max(1, _BLOCK_VALUES // self._width)))

    def attempt(self, values: Values) -> Features | None:
        """The features of the values, or None if the model refuses any of them."""
        blocks = []
        for frame in self._blocks(values):
            try:
                matrix = self._encode(frame)
            except Exception:  # Each library refuses a value with errors of its own.
                return None
            blocks.append({i: matrix[self.features[i]] for i in values})
        return {i: np.hstack([block[i] for block in blocks])[:, : len(values[i])] for i in values}

    def attempt_steps(
        self, inputs: Mapping[int, list[StepInput]], values: Values
    ) -> Features | None:
        """As `attempt`, but it gives some inputs of the fitted steps in place of the features."""
        parts: dict[int, list[Any]] = {i: [] for i in values}
        steps = {x.step for i in values for x in inputs[i]}
        for frame in self._blocks(values):
            given = self.watcher(frame)
            if self.watcher.has_failed or not steps <= given.keys():
                return None
            for i, blocks in parts.items():
                watched = (given[x.step][:, x.position] for x in inputs[i])
                blocks.append([pd.to_numeric(column, "coerce") for column in watched])
        return {i: np.hstack(b, dtype=float)[:, : len(values[i])] for i, b in parts.items()}

    def alike(self, positions: Iterable[int]) -> list[list[int]]:
        """Group the columns that go through the same steps, and so are refused alike."""
        groups: dict[Hashable, list[int]] = {}
        for i in positions:
            steps = frozenset(x.treatment for x in self.inputs[i])
            kind = columns.kind_of(self.columns[i]), self.columns[i].dtype == "category"
            term = i if self.watcher.columns_differ else None
            groups.setdefault((steps, kind, term, bool(self.features[i])), []).append(i)
        return list(groups.values())

    def accepted(self, values: Values, groups: list[list[int]] | None = None) -> Features:
        """The features of the columns whose values the model takes.

        The values are of one sort, such as missing ones. If the first column of a group refuses its
        own, so would the rest. The groups are by default those of `alike`.
        """
        groups = self.alike(values) if groups is None else groups
        tried = {i: values[i] for group in groups for i in group}
        if (features := self.attempt(tried) if tried else {}) is not None:
            return features
        if len(groups) > 1:
            return {i: f for half in halves(groups) for i, f in self.accepted(values, half).items()}
        first, *others = groups[0]
        if not others or self.attempt({first: values[first]}) is None:
            return {}
        return self.accepted(values, halves(groups[0]))

    def _trace_inputs(self) -> dict[int, list[StepInput]]:
        """Row k varies the columns whose number has bit k, so each input spells out its source."""
        numbers = np.arange(1, len(self.columns) + 1)
        bits = np.r_[0, 1 << np.arange(len(self.columns).bit_length())]
        others = [self._other_values(i) for i in range(len(self.columns))]
        sources = dict.fromkeys(range(len(self.watcher.steps)), np.zeros(1, np.int64))
        for turn in range(4 * bool(self.watcher.inputs)):
            values = {
                i: pool[np.where(numbers[i] & bits, 1 + turn % (len(pool) - 1), 0)]
                for i, pool in enumerate(others)
                if len(pool) > 1
            }
            for step, given in self.watcher(self._frame(values, slice(0, len(bits)))).items():
                given = np.where(pd.isna(given), np.array(None), given)
                sources[step] = np.maximum(sources[step], bits @ (given != given[0]))
        inputs: dict[int, list[StepInput]] = {i: [] for i in range(len(self.columns))}
        for given_input in self.watcher.inputs:
            with suppress(IndexError, KeyError):  # It derives from no column that was varied.
                inputs[sources[given_input.step][given_input.position] - 1].append(given_input)
        return inputs

    def _other_values(self, position: int) -> Any:
        """The column's valid value, and then some that differ from it."""
        column, valid = self.columns[position], self._valid[position][0]
        if columns.holds_times(column):
            return self._valid[position]
        if columns.kind_of(column) == "number":
            seen = np.nan_to_num(columns.numbers(column), nan=1, posinf=1, neginf=1)
            first = seen[column.notna().argmax()]
            step = 1 + abs(first) / 2
            return np.array([first, first + step, first - step, seen.min(), seen.max()])
        new = NEW_NUMBERS if isinstance(valid, int | float | np.number) else NEW_TEXTS
        seen_labels = column.dropna().unique()[:2].tolist()
        return self.as_labels(position, [valid, new[1], *seen_labels])


def each_value(
    attempt: Attempt, values: Values, widths: Mapping[int, int]
) -> dict[int, tuple[Floats, Bools]]:
    """Each column's features, and which of its values are taken. A refused value's are NaN."""
    if values and (features := attempt(values)) is not None:
        return {i: (matrix, np.ones(len(values[i]), bool)) for i, matrix in features.items()}
    if len(values) != 1:
        parts = ({i: values[i] for i in half} for half in halves(list(values)) if half)
        return {i: x for part in parts for i, x in each_value(attempt, part, widths).items()}
    ((i, array),) = values.items()
    if len(array) == 1:
        return {i: (np.full((widths[i], 1), np.nan), np.zeros(1, bool))}
    answers = [each_value(attempt, {i: half}, widths)[i] for half in halves(array)]
    matrices, taken = zip(*answers, strict=True)
    return {i: (np.hstack(matrices), np.concatenate(taken))}


def run_together(
    searches: Mapping[int, Search[Outcome]], evaluate: Callable[[Values], Features]
) -> dict[int, Outcome]:
    """Run each column's search to its end. Each round evaluates the values of all at once."""
    outcomes: dict[int, Outcome] = {}
    answers: dict[int, Any] = dict.fromkeys(searches)
    while answers:
        requests = {}
        for i, answer in answers.items():
            try:
                requests[i] = searches[i].send(answer)
            except StopIteration as end:
                outcomes[i] = end.value
        answers = evaluate(requests)
    return outcomes


def _first_present(column: "pd.Series[Any]") -> Any:
    """An array of the column's first value that is not missing, in its dtype."""
    first = column.iloc[[int(column.notna().argmax())]]
    return first.to_numpy() if isinstance(column.dtype, np.dtype) else first.array


def halves(items: Any) -> list[Any]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]
