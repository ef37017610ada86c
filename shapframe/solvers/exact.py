"""Enumeration on frames."""

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.runtime.progress import Advance
from shapframe.shapley import enumeration
from shapframe.shapley.game import Values
from shapframe.solvers.hybrids import Hybrids, value_keys, widen
from shapframe.solvers.problem import CHUNK_VALUES, Problem, Solver


class ExactSolver(Solver):
    algorithm = "exact"

    def __init__(self, problem: Problem, hybrids: Hybrids) -> None:
        self.problem, self.hybrids, self.uses_replica = problem, hybrids, hybrids.compiled
        players, references = problem.players, problem.background
        self.active = hybrids.active
        self.keys = value_keys(references, players, self.active)
        self.weights = np.full(len(references), 1 / len(references))
        self.distinct = len(np.unique(self.keys.sum(axis=0)))
        self.cost = 2 ** len(self.active) * self.distinct
        """The most model rows that one explained row needs."""
        self.chunk = max(1, (CHUNK_VALUES >> len(self.active)) // len(problem.readout.labels))

    def fits(self, budget: int | None) -> bool:
        limit = enumeration.MAX_MODEL_ROWS if budget is None else budget
        return len(self.active) <= enumeration.MAX_PLAYERS and self.cost <= limit

    def require_fit(self) -> None:
        """Refuse a problem past the limits, before anything large is allocated."""
        if not self.fits(budget := self.problem.budget):
            raise ValueError(
                f"Enumeration over {len(self.active)} players and {self.distinct:,} distinct "
                f"background rows takes 2^{len(self.active)} × {self.distinct:,} model rows for "
                f"each explained row. The limits are {enumeration.MAX_PLAYERS} players and a "
                f"budget of {budget or enumeration.MAX_MODEL_ROWS:,} model rows. Use "
                "algorithm='auto', fewer players through groups=, or a smaller background."
            )

    def worth(self, frame: pd.DataFrame, advance: Advance) -> Floats:
        """Every coalition's value: (outputs, rows, 2^active players)."""
        keys = value_keys(frame, self.problem.players, self.active)
        payoff = self.hybrids.payoff(frame, self.problem.n_jobs)
        return enumeration.coalition_worth(payoff, keys, self.keys, self.weights, advance)

    def __call__(self, frame: pd.DataFrame, advance: Advance) -> Values:
        return self.of_worth(self.worth(frame, advance))

    def of_worth(self, worth: Floats) -> Values:
        values = widen(enumeration.shapley_values(worth), self.active, len(self.problem.players))
        return Values(values, worth[..., 0], worth[..., -1])
