"""The trees, as arrays."""

from dataclasses import dataclass

from shapframe._types import Bools, Floats, Ints

ABOVE, EQUAL, LABEL = range(3)
"""An element is whether a feature is above or equal to an operand, or else a label's hash."""


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """Oblivious trees, whose splits are looked up by the hash of a combination.

    A combination is a run of elements. Each of its keys has a bucket, and one more bucket serves
    every other hash. An array named `first_...` delimits runs, and so has one entry more.
    """

    feature: Ints
    kind: Ints
    operand: Floats
    missing_above: Bools
    """These four are (elements,)."""
    first_element: Ints
    first_key: Ints
    first_split: Ints
    """These three are (combinations + 1,). A combination with no keys is a lone test."""
    keys: Ints
    first_bucket: Ints
    """(splits + 1,)"""
    holds: Bools
    """For each split, whether it holds in each bucket."""
    first_level: Ints
    first_leaf: Ints
    """These two are (trees + 1,)."""
    split: Ints
    """(levels,): where it holds, a tree's level d sets bit d of the leaf's number."""
    value: Floats
    """(outputs, leaves)"""

    @property
    def n_outputs(self) -> int:
        return len(self.value)
