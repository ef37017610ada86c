"""The guard of a model that is called on hybrids."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.errors import listing
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.models.guard import Guard, evenly_spaced, rotation

_REFERENCES = 32
"""So many background rows join each check of the explained ones."""
_MOST_TIMED = 16_384


class HybridGuard(Guard):
    """A hybrid that takes every value from one row must be predicted as that row is."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.model_output)
        self.problem, self.references = problem, evenly_spaced(problem.background, _REFERENCES)
        self.of_references = self._direct(self.references)
        self._seconds_a_row = 0.0

    def check(self, rows: pd.DataFrame, role: str) -> None:
        if role == "background":
            for position in {0, len(self.references) - 1}:  # Alone in its batch.
                self._compare(rows.iloc[:0], np.array([position]), role)
        else:
            self._compare(rows, np.arange(len(self.references)), role)
        self.check_link(rows, role)

    def seconds_for(self, n_hybrids: float, patience: float) -> float:
        """About how long the model takes. It is timed anew only if that may exceed `patience`."""
        rate, n_rows = self._seconds_a_row, 256
        while rate * n_hybrids > patience and n_rows <= min(n_hybrids / 100, _MOST_TIMED):
            # A small call is mostly overhead, so go on until one takes a noticeable time.
            batch = self.references.iloc[np.arange(n_rows) % len(self.references)]
            started = time.perf_counter()
            self.model_output.predict(batch.reset_index(drop=True))
            rate = (time.perf_counter() - started) / n_rows
            if rate * n_rows > 0.2:
                break
            n_rows *= 4
        return rate * n_hybrids

    def _direct(self, rows: pd.DataFrame) -> Floats:
        return self.model_output.pick(self.model_output.direct(rows, self.model_output.linked))

    def _compare(self, rows: pd.DataFrame, references: np.ndarray, role: str) -> None:
        pool = self.references if len(self.references) else rows.iloc[:0]
        game = InterventionalGame(self.problem, pool, compiled=False)
        picks = np.append(len(pool) + rotation(len(rows)), references)
        hybrids = game.value_function(rows if len(rows) else pool)
        started = time.perf_counter()
        ours = hybrids.predict(np.tile(picks, (len(game.active), 1)))
        self._seconds_a_row = (time.perf_counter() - started) / len(picks)
        of_rows = direct = np.roll(ours[: len(rows)], 1, axis=0)
        with suppress(Exception):  # It may take the rows only in the background's dtypes.
            direct = self._direct(rows)
        every = np.concatenate([direct, self.of_references])
        # In float32, a matrix product rounds differently from one batch size to the next.
        slack = 1e-4 * np.ptp(every, axis=0).max() + 2e-6 * np.abs(every).max()
        for frame, name, expected, actual in (
            (rows, role, direct, of_rows),
            (
                pool.iloc[references],
                "background",
                self.of_references[references],
                ours[len(rows) :],
            ),
        ):
            gap = np.abs(expected - actual)
            if (wrong := gap > slack).any() and gap.max() > slack + 16 * self._rounding():
                subject, cause = "A second call, on the same values,", self._cause(rows, slack)
                self.refuse(frame, name, wrong, expected, actual, subject, cause)

    def _rounding(self) -> float:
        """How far the last bit of its inputs moves a typical prediction, if it is not random.

        An ill-conditioned model, such as a polynomial of unscaled columns, rounds coarsely.
        """
        nudged = self.references.copy()
        for position, (_, values) in enumerate(self.references.items()):
            if values.dtype == np.float64:
                nudged.isetitem(position, np.nextafter(values.to_numpy(), np.inf))
        with suppress(Exception):  # It may look the exact values up.
            if len(nudged) and np.array_equal(self._direct(self.references), self.of_references):
                moved = np.median(np.abs(self._direct(nudged) - self.of_references))
                return float(min(moved, 1e-3 * np.ptp(self.of_references, axis=0).max()))
        return 0.0

    def _cause(self, rows: pd.DataFrame, slack: float) -> str:
        for frame in (rows, self.references):
            if len(frame) and (cause := self.impurity(frame, self.model_output.linked, slack)):
                return cause
        pairs = zip(
            *(self.model_output.select(f).items() for f in (rows, self.references)), strict=True
        )
        if unlike := [name for (name, a), (_, b) in pairs if a.dtype != b.dtype]:
            return (
                f"It minds the dtypes of {listing(unlike)}, which differ between the explained "
                "rows and the background. Give both the dtypes of training."
            )
        return "A row's prediction must depend on its values alone, not on its batch or its index."
