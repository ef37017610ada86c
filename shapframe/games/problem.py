"""A model, its players and its background: what a solver is given."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.core.fingerprints import fingerprint
from shapframe.core.players import Players
from shapframe.core.weights import normalised
from shapframe.games.options import Options
from shapframe.models.model import Replica
from shapframe.models.output import ModelOutput
from shapframe.trees import Ensemble

CHUNK_VALUES = 1 << 22
"""A solver takes so many rows at once that it holds about this many numbers."""


@dataclass(eq=False)
class FirstPredictions:
    """What a model returned when its link was verified, so that a guard need not call it again."""

    rows: pd.DataFrame | None = None
    outputs: dict[int, Floats] = field(default_factory=dict)
    """By the identity of the model's function that gave them."""

    def take(self, rows: pd.DataFrame) -> dict[int, Floats]:
        """The outputs, if they are of these very rows. Later checks call the model anew."""
        known, outputs, self.rows, self.outputs = self.rows, self.outputs, None, {}
        return outputs if known is not None and known.equals(rows) else {}


@dataclass(frozen=True, eq=False)
class Problem:
    """One method's game, with every option settled."""

    options: Options
    model_output: ModelOutput
    players: Players
    background: pd.DataFrame
    """The players' columns. It has no rows where the method needs none."""
    target_labels: list[Hashable] | None = None
    """The distinct values of the target in the background, if it has that column."""
    first_predictions: FirstPredictions = field(default_factory=FirstPredictions)
    traced_on: pd.DataFrame | None = None
    """The rows on which the sources of some features were narrowed, if they were."""

    @property
    def columns(self) -> list[Hashable]:
        """What is read of each explained row: the players' columns, and then its target."""
        target = [] if self.options.target is None else [self.options.target]
        return list(dict.fromkeys([*self.players.columns, *target]))

    def with_options(self, **changes: Any) -> "Problem":
        return replace(self, options=replace(self.options, **changes))

    @cached_property
    def given_weights(self) -> Floats:
        """Each background row's weight, on the caller's scale."""
        if self.options.weights is None:
            return np.ones(len(self.background))
        weights = np.asarray(self.options.weights, dtype=np.float64)
        assert len(weights) == len(self.background), "A new background needs its own weights."
        return weights

    @cached_property
    def weights(self) -> Floats:
        """Each background row's share. They are positive, and sum to 1."""
        return normalised(self.given_weights) if len(self.background) else np.empty(0)

    @property
    def weighted(self) -> bool:
        """Whether some background rows count more than others."""
        return bool((self.given_weights != self.given_weights[:1]).any())

    @property
    def runs_compiled(self) -> bool:
        """Whether hybrids go to our copy of the model.

        Enumeration of a margin is the independent check on that copy, so it calls the model itself.
        """
        output = self.model_output
        if output.model.replica is None:
            return False
        return bool(output.compiled_link) if output.linked else self.options.algorithm != "exact"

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
        """A digest of the background's values and weights, whatever its rows' order and labels."""
        if not len(self.background):
            return ""
        return fingerprint(self.background, self.weights if self.weighted else None)

    def mirror(self, attribution: Attribution) -> Attribution:
        """From the values of margins to those of the chosen classes. It works in place."""
        if not (mirrored := self.model_output.mirrored).any():
            return attribution
        sign = np.where(mirrored, -1.0, 1.0)[:, None]
        attribution.values[mirrored] = 0.0 - attribution.values[mirrored]
        base, prediction = sign * attribution.base, sign * attribution.prediction
        return attribution._replace(base=base, prediction=prediction)

    @cached_property
    def feature_players(self) -> Ints:
        """The player of each of the replica's features. Those that are `mixed` have the first."""
        return np.maximum(self._feature_groups, 0)

    @cached_property
    def mixed(self) -> Bools:
        """Marks the replica's features that read several players, and can change its margins."""
        if not (mixed := self._feature_groups < 0).any():
            return mixed
        return mixed & np.isin(range(len(mixed)), self.replica.expression.used_features(len(mixed)))

    @cached_property
    def _feature_groups(self) -> Ints:
        return self.replica.feature_groups(self.players.positions(self.model_output.inputs))

    @cached_property
    def unread(self) -> list[Hashable]:
        """The players that the model never reads."""
        active = set(self.active.tolist())
        return [name for i, name in enumerate(self.players.names) if i not in active]

    @cached_property
    def active(self) -> Ints:
        """The players that can change the prediction, and at least one."""
        used = self.players.positions(self.model_output.inputs)
        # Later rows may show what a traced feature reads, and must not change the others' draws.
        if (replica := self.model_output.model.replica) is not None and self.traced_on is None:
            used = used[replica.used_columns()]
        return np.unique(used) if len(used) else np.zeros(1, dtype=np.int64)
