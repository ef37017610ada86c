"""What a solver is given, and what it offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Values
from shapframe.core.players import Players
from shapframe.models.model import Replica
from shapframe.models.output import ModelOutput
from shapframe.runtime.progress import ProgressCallback
from shapframe.trees import Ensemble

CHUNK_VALUES = 1 << 22
"""A solver takes so many rows at once that it holds about this many numbers."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One method's game, with every option settled."""

    method: str
    model_output: ModelOutput
    players: Players
    background: pd.DataFrame
    """The players' columns. It has no rows where the method needs none."""
    algorithm: str
    tol: float
    budget: int | None
    seed: int
    n_jobs: int | None
    conditioner: str

    @property
    def ensemble(self) -> Ensemble | None:
        """The model's trees, if we have a copy of them."""
        replica = self.model_output.model.replica
        return replica.expression if replica and isinstance(replica.expression, Ensemble) else None

    @property
    def replica(self) -> Replica:
        assert self.model_output.model.replica is not None
        return self.model_output.model.replica

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The replica's (features, rows) matrix."""
        return self.replica.encode(self.model_output.select(frame))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the background's values, whatever the order and labels of its rows."""
        if not len(self.background):
            return ""
        try:
            digests = pd.util.hash_pandas_object(self.background, index=False)
        except TypeError:  # Cells that hold arrays.
            digests = pd.util.hash_pandas_object(self.background.astype(str), index=False)
        return f"{digests.to_numpy().sum():016x}"

    def mirror(self, found: Values) -> Values:
        """From the values of margins to those of the chosen classes. It works in place."""
        if not (mirrored := self.model_output.mirrored).any():
            return found
        sign = np.where(mirrored, -1.0, 1.0)[:, None]
        found.values[mirrored] = 0.0 - found.values[mirrored]
        return Values(found.values, sign * found.base, sign * found.prediction)

    @cached_property
    def feature_players(self) -> Ints:
        """The player of each of the replica's features."""
        return self.players.positions(self.model_output.inputs)[list(self.replica.sources)]

    @cached_property
    def active(self) -> Ints:
        """The players that can change the prediction, and at least one."""
        if self.ensemble is None:
            return np.unique(self.players.positions(self.model_output.inputs))
        used = self.feature_players[self.ensemble.feature[self.ensemble.left >= 0]]
        return np.unique(used) if len(used) else np.zeros(1, dtype=np.int64)


class Solver(ABC):
    algorithm: str
    """The name that the result records."""
    chunk: int
    """The most rows that it takes at once."""
    uses_replica: bool
    """Whether its values rest on our copy of the model, which must then be checked."""
    conditioner = ""
    """For conditional values, the name that the result records."""

    def notice(self, frame: pd.DataFrame) -> str:
        """What the caller should be told about these rows, if anything."""
        return ""

    @abstractmethod
    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        """Explain at least one row. `advance` receives shares of the work, which add up to 1."""
