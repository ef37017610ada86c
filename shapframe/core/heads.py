"""Functions from a model's scores to its outputs, along the last axis, and their compositions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from shapframe._types import Floats
from shapframe.core.links import Link
from shapframe.runtime.sums import weighted_sum


class Head(ABC):
    @abstractmethod
    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        """`fast` allows a link's compiled form."""


@dataclass(frozen=True, eq=False)
class Affine(Head):
    weights: Floats
    """(scores, outputs)"""
    intercept: Floats
    """(outputs,)"""

    @classmethod
    def identity(cls, width: int) -> "Affine":
        return cls(np.eye(width), np.zeros(width))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.weights, np.eye(len(self.weights))) and not self.intercept.any()

    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        if self.weights.size == 1:
            outputs = scores * self.weights[0]
        else:  # The samplers keep each score in a contiguous block, and so does this.
            blocks = _as_blocks(scores)
            outputs = weighted_sum(self.weights, blocks.reshape(len(blocks), -1))
            outputs = _from_blocks(outputs.reshape(len(outputs), *blocks.shape[1:]))
        if self.intercept.any():
            outputs += self.intercept
        return outputs


@dataclass(frozen=True, eq=False)
class Linked(Head):
    link: Link

    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        return ((fast and self.link.fast) or self.link)(scores)


@dataclass(frozen=True, eq=False)
class Product(Head):
    """The first half of the scores times the second half."""

    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        left, right = np.split(scores, 2, axis=-1)
        return left * right


@dataclass(frozen=True, eq=False)
class Chain(Head):
    steps: tuple[Head, ...]

    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        for step in self.steps:
            scores = step(scores, fast)
        return scores


@dataclass(frozen=True, eq=False)
class Parallel(Head):
    """Each head takes the next `width` scores."""

    heads: tuple[Head, ...]
    widths: tuple[int, ...]

    def __call__(self, scores: Floats, fast: bool = False) -> Floats:
        parts = [scores[..., a:b] for a, b in pairwise(accumulate(self.widths, initial=0))]
        outputs = [head(part, fast) for head, part in zip(self.heads, parts, strict=True)]
        return _from_blocks(np.concatenate(list(map(_as_blocks, outputs))))


def _as_blocks(scores: Floats) -> Floats:
    """With the last axis first. `moveaxis` would take longer than a lone row's arithmetic."""
    return scores.transpose(-1, *range(scores.ndim - 1))


def _from_blocks(blocks: Floats) -> Floats:
    return blocks.transpose(*range(1, blocks.ndim), 0)


def chain(*heads: Head) -> Head:
    """One after another. Neighbouring affine steps become one."""
    steps: list[Head] = []
    for step in (s for head in heads for s in (head.steps if isinstance(head, Chain) else [head])):
        if steps and isinstance(last := steps[-1], Affine) and isinstance(step, Affine):
            steps[-1] = Affine(last.weights @ step.weights, step(last.intercept))
        else:
            steps.append(step)
    needed = [s for s in steps if not (isinstance(s, Affine) and s.is_identity)] or steps[:1]
    return needed[0] if len(needed) == 1 else Chain(tuple(needed))


def selected(head: Head, outputs: Sequence[int]) -> Head | None:
    """The head that computes only these outputs, if its last step is affine."""
    last = head.steps[-1] if isinstance(head, Chain) else head
    if not isinstance(last, Affine):
        return None
    return chain(head, Affine(np.eye(len(last.intercept))[:, outputs], np.zeros(len(outputs))))


def parallel(heads: Sequence[Head], widths: Sequence[int]) -> Head:
    """Side by side. Affine heads become one."""
    affine = [head for head in heads if isinstance(head, Affine)]
    if len(affine) == len(heads):
        from scipy.linalg import block_diag

        weights = block_diag(*(head.weights for head in affine))
        return Affine(weights, np.concatenate([head.intercept for head in affine]))
    return heads[0] if len(heads) == 1 else Parallel(tuple(heads), tuple(widths))
