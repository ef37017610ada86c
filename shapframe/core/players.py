"""Who shares the prediction: columns, alone or in groups."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapframe._types import Ints
from shapframe.core.columns import name_list, repeated
from shapframe.errors import NotFoundError, listing

Groups = Mapping[Hashable, Iterable[Hashable]] | Mapping[str, Iterable[Hashable]]


@dataclass(frozen=True)
class Players:
    members: dict[Hashable, list[Hashable]]
    """Each player's columns. A group stands where its first column would."""

    @classmethod
    def of(cls, names: Sequence[Hashable], groups: Groups | None = None) -> "Players":
        """One player for each group, and one for each other column."""
        if not len(names):
            raise ValueError("There are no features to explain. Pass a frame with columns.")
        if repeats := repeated(names):
            raise ValueError(
                f"There are duplicate column names: {listing(repeats)}. Rename or drop the copies."
            )
        group_columns = {player: name_list(group) for player, group in (groups or {}).items()}
        grouped = [name for group in group_columns.values() for name in group]
        if unknown := [name for name in grouped if name not in names]:
            raise NotFoundError(
                f"The groups name {listing(unknown, 8)}, but the features are {listing(names)}."
            )
        if repeats := repeated(grouped):
            raise ValueError(f"A column can be in one group only, unlike {listing(repeats)}.")
        if empty := [player for player, group in group_columns.items() if not group]:
            raise ValueError(f"A group needs at least one column, unlike {listing(empty)}.")
        if clashing := [name for name in group_columns if name in names and name not in grouped]:
            raise ValueError(
                f"A group is named like a column outside it: {listing(clashing)}. Rename the group."
            )
        group_of = {name: player for player, group in group_columns.items() for name in group}
        order = [group_of.get(name, name) for name in names]
        return cls({player: group_columns.get(player, [player]) for player in order})

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def names(self) -> list[Hashable]:
        return list(self.members)

    @cached_property
    def columns(self) -> list[Hashable]:
        return [name for group in self.members.values() for name in group]

    def positions(self, names: Iterable[Hashable]) -> Ints:
        """The player of each of these columns."""
        player = {name: i for i, group in enumerate(self.members.values()) for name in group}
        return np.array([player[name] for name in names], dtype=np.int64)
