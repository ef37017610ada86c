"""What the model-agnostic solvers play."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import ValueFunction, batch_size
from shapframe.games.problem import Problem
from shapframe.runtime.threads import thread_count


class Game(ABC):
    """Coalitions of the `active` players, against references that have every player's columns.

    `compiled` uses our copy of the model. Otherwise the model itself gets the frames.
    """

    conditioner = ""
    is_sample = False
    """Whether the references are a sample, and the values wanted are its population's."""

    def __init__(
        self, problem: Problem, references: pd.DataFrame, compiled: bool, active: Ints
    ) -> None:
        self.problem, self.references = problem, references
        self.compiled, self.active = compiled, active
        equal = np.ones(len(references)) / len(references)
        self.weights = problem.weights if references is problem.background else equal
        """Each reference's share."""
        self.n_outputs = len(problem.model_output.labels)
        self.batch = batch_size(len(problem.players.columns))
        """The most coalitions to prepare at once, and hybrids to evaluate at once."""
        # The caller's own function may not be safe to call from several threads.
        self.threads = thread_count(problem.options.n_jobs) if compiled else 1

    @abstractmethod
    def value_function(self, frame: pd.DataFrame) -> ValueFunction[Any]:
        """The game of each of these rows, which bring their context with them."""

    def fit(self) -> None:  # noqa: B027
        """Do any costly preparation now, once a solver has taken the game on."""

    def notice(self, frame: pd.DataFrame) -> str:
        """What the caller should be told about these rows, if anything."""
        return ""

    def outputs(self, frame: pd.DataFrame) -> Floats:
        """The explained outputs, (rows, labels), of whole rows."""
        problem = self.problem
        if not self.compiled:
            return problem.model_output.predict(frame)
        return problem.model_output.of_margins(
            problem.replica.expression.predict(problem.encode(frame), 1)
        )
