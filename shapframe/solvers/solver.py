"""What every solver offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.core.leaves import Leaf
from shapframe.errors import listing
from shapframe.games import GAMES
from shapframe.games.game import Game
from shapframe.games.problem import Problem
from shapframe.models.model import columns_of
from shapframe.models.output import OutputError
from shapframe.runtime.batches import IS_PART, marked
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.runtime.threads import spans

Kind = TypeVar("Kind", bound=Leaf)


class UnsupportedError(ValueError):
    """An algorithm cannot serve a problem. With `algorithm="auto"`, the next one is tried."""


class Batch:
    """Some rows, as a frame and as the replica's matrix. Each is made once, and only if needed.

    For a few rows, making either takes longer than explaining them.
    """

    def __init__(
        self, n_rows: int, frame: Callable[[], pd.DataFrame], matrix: Callable[[], Floats]
    ) -> None:
        self._n_rows, self._frame, self._matrix = n_rows, frame, matrix
        self.kept: dict[object, Any] = {}
        """What solvers have worked out of these rows, and may need again."""

    @classmethod
    def of(cls, problem: Problem, frame: pd.DataFrame, matrix: Floats | None = None) -> "Batch":
        """A frame's rows, with their matrix if that is known already."""
        return cls(
            len(frame), lambda: frame, lambda: problem.encode(frame) if matrix is None else matrix
        )

    def __len__(self) -> int:
        return self._n_rows

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self._frame()

    @cached_property
    def matrix(self) -> Floats:
        return self._matrix()

    def chunks(self, problem: Problem, size: int) -> Iterator[tuple[slice, "Batch"]]:
        """Parts of at most `size` rows, with their positions. Each makes its own matrix."""
        for rows in spans(len(self), size):
            yield rows, self if len(self) <= size else Batch.of(problem, self.frame.iloc[rows])


class Solver(ABC):
    """An algorithm, bound to a problem."""

    algorithm: str
    """The name that selects it, and that the result records."""
    exact: bool
    """If not, its values come with standard errors."""
    chunk: int
    """The most rows that it takes at once."""
    uses_replica: bool
    """Whether its values rest on our copy of the model, which must then be checked."""
    conditioner = ""
    """For conditional values, the name that the result records."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @classmethod
    def create(cls, problem: Problem) -> "Solver":
        """Make a solver for the problem, or raise an `UnsupportedError` that says why not."""
        return cls(problem)

    @property
    def model_rows(self) -> float:
        """About how many rows it predicts for each that it explains."""
        return 1

    def warning(self, frame: pd.DataFrame) -> str:
        """Say what the caller should know about these rows, or return an empty text."""
        return ""

    @abstractmethod
    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        """Explain from one to `chunk` rows. `advance` receives shares that add up to 1."""

    def of_batch(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        """The same as a call. A solver that needs only the rows' matrix spares them the frame."""
        return self(batch.frame, advance)

    def in_chunks(
        self, given: pd.DataFrame | Batch, advance: ProgressCallback
    ) -> Iterator[tuple[slice, Attribution]]:
        """Explain any number of rows. `advance` receives numbers of rows."""
        batch = given if isinstance(given, Batch) else Batch.of(self.problem, given)
        for rows, chunk in batch.chunks(self.problem, self.chunk):
            with marked(IS_PART, len(chunk) < len(batch)):
                attribution = self.of_batch(chunk, part_of(advance, len(chunk)))
            if np.isnan(attribution.values.sum()):
                raise OutputError(
                    f"{self.problem.model_output.model.kind} has no prediction for some rows that "
                    "mix explained and background values, as when they leave the range of a "
                    "transformed target. Try scale='link'."
                )
            yield rows, attribution

    def values_of(self, given: pd.DataFrame | Batch, advance: ProgressCallback) -> Floats:
        """The first output's values for one row or more: (rows, players)."""
        return np.vstack([part.values[0].T for _, part in self.in_chunks(given, advance)])


class LeafSolver(Solver, Generic[Kind]):
    """An exact algorithm for the margin of a model whose replica is one leaf of a certain kind."""

    exact, uses_replica = True, True
    leaf_kind: type[Kind]
    methods: tuple[str, ...]
    """The methods whose values it can give."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        output, served = problem.model_output, problem.options.method in self.methods
        leaf = output.model.replica.expression if output.model.replica else None
        if output.linked or not (served and isinstance(leaf, self.leaf_kind)):
            raise UnsupportedError(self.refusal())
        _require_whole_features(problem)
        self.leaf: Kind = leaf

    @abstractmethod
    def refusal(self) -> str:
        """Say why it does not serve its problem, to a caller who asked for it by name."""

    @abstractmethod
    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        """Explain rows that the replica has already encoded."""

    def of_batch(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        return self.of_matrix(batch.matrix, advance)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.of_batch(Batch.of(self.problem, frame), advance)


def _require_whole_features(problem: Problem) -> None:
    """Refuse a method that would take apart the columns of one of the replica's features."""
    replica, inputs = problem.replica, problem.model_output.inputs
    mixed = problem.mixed
    if problem.options.method == "uniform":  # It draws the columns of a group one by one.
        mixed = replica.feature_groups(np.arange(len(inputs))) < 0
    if mixed.any():
        names = [inputs[i] for i in sorted(columns_of(replica.sources[mixed.argmax()]))]
        raise UnsupportedError(
            f"This {problem.model_output.model.kind} has a feature that may read several columns "
            f"({listing(names, 6)}), so its values are sampled against a background. "
            f"{'' if len(problem.background) else 'Pass background=. '}That takes "
            "method='interventional' and algorithm='auto'. Or join those columns with groups=."
        )


class GameSolver(Solver):
    """A solver that sees only a game's value function."""

    def __init__(self, game: Game) -> None:
        super().__init__(game.problem)
        self.game, self.uses_replica, self.conditioner = game, game.compiled, game.conditioner
        game.fit()

    def warning(self, frame: pd.DataFrame) -> str:
        return self.game.warning(frame)


def game_of(problem: Problem) -> Game:
    if problem.options.method not in GAMES:
        raise UnsupportedError(
            "Path-dependent values come from the tree engine. Use algorithm='auto', not "
            f"{problem.options.algorithm!r}, or pass a background for interventional values."
        )
    return GAMES[problem.options.method](problem)


def widen(values: Floats, active: Ints, n_players: int) -> Floats:
    """Extend (outputs, active players, rows) to every player, with 0 for the others."""
    wide = np.zeros((len(values), n_players, values.shape[-1]))
    wide[:, active] = values
    return wide
