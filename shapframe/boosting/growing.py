"""One tree from one round's gradients."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.boosting import kernels
from shapframe.boosting.binning import Bins
from shapframe.boosting.kernels import COUNT, GRADIENT, HESSIAN, LANES, Rule, Sums
from shapframe.boosting.options import Settings
from shapframe.runtime import threads
from shapframe.trees import LEAF, Tree

CELLS_PER_TASK = 2_000_000
"""Rows times columns in a histogram task: a few milliseconds, which repays starting a thread."""


class Split(NamedTuple):
    column: int
    goes_left: Bools
    """For each of the column's bins, the last of which is for missing values."""
    left: Sums
    right: Sums


@dataclass
class Node:
    """A node of a growing tree."""

    sums: Sums
    depth: int = 0
    lowest: float = -math.inf
    """With `highest`, the bounds on the step of every leaf below."""
    highest: float = math.inf
    value: float = 0.0
    cover: float = 0.0
    split: Split | None = None
    children: tuple[int, int] = (LEAF, LEAF)


class FixedPoint:
    """A reusable buffer of numbers as whole multiples of a unit."""

    def __init__(self, size: int) -> None:
        self.values = np.empty(size, dtype=np.int64)
        self.unit = 1.0

    def load(self, numbers: Floats) -> None:
        """Take the finest unit at which no sum overflows: about 2⁻⁶² of the largest sum."""
        largest_sum = max(float(np.abs(numbers).sum()), 1e-250)
        self.unit = 2.0 ** (math.frexp(largest_sum)[1] - 62)
        kernels.to_fixed_point(np.ascontiguousarray(numbers), self.unit, self.values)


class Grower:
    """Grows trees on one binned training set. `signs` has each column's monotone constraint."""

    def __init__(
        self, bins: Bins, weights: Floats | None, signs: Ints, settings: Settings, min_gain: float
    ) -> None:
        self.bins, self.weights, self.signs = bins, weights, signs
        self.settings, self.min_gain, self._l2 = settings, min_gain, float(settings.l2)
        self._fewest_to_split = 2 * int(bins.min_leaf.min())
        n_rows, offsets = len(bins.by_row), bins.offsets
        self._gradients, self._hessians = FixedPoint(n_rows), FixedPoint(n_rows)
        self._all_rows = np.arange(n_rows, dtype=np.uint32)
        self._column_of = np.repeat(np.arange(len(signs)), np.diff(offsets))
        holds_label = np.repeat(self.bins.is_label, np.diff(offsets))
        holds_label[offsets[1:] - 1] = False
        self._label_slots = np.flatnonzero(holds_label)

    def grow(self, gradients: Floats, hessians: Floats, margins: Floats, output: int) -> Tree:
        """Fit a tree to (rows,) derivatives, and add its values to the (rows,) margins."""
        if self.weights is not None:
            gradients, hessians = gradients * self.weights, hessians * self.weights
        self._gradients.load(gradients)
        self._hessians.load(hessians)
        root_histogram = self._histogram(self._all_rows)
        total = root_histogram[: self.bins.offsets[1]].sum(axis=0).tolist()  # Of any one column
        nodes = [Node((total[GRADIENT], total[HESSIAN], total[COUNT]))]
        # Depth first, so that only one histogram a level is alive.
        pending: list[tuple[Node, Ints, Ints | None]] = [(nodes[0], self._all_rows, root_histogram)]
        while pending:
            node, rows, histogram = pending.pop()
            if histogram is None or (split := self._best_split(node, histogram)) is None:
                self._make_leaf(node, rows, margins)
                continue
            node.split, node.children = split, (len(nodes), len(nodes) + 1)
            children, sides = self._children(node, split), self._partition(rows, split)
            nodes += children
            histograms = self._child_histograms(children, sides, histogram)
            pending += zip(children, sides, histograms, strict=True)
        return as_tree(nodes, self.bins, output)

    def _histogram(self, rows: Ints) -> Ints:
        """(bins, LANES): the sums of the rows in each bin of each column."""
        bins, gradients, hessians = self.bins, self._gradients.values, self._hessians.values

        def partial_histogram(span: slice) -> Ints:
            sums = np.zeros((bins.offsets[-1], LANES), dtype=np.int64)
            kernels.fill_histogram(sums, bins.by_row, bins.offsets, rows[span], gradients, hessians)
            return sums

        spans = threads.spans(len(rows), max(1024, CELLS_PER_TASK // len(self.signs)))
        if len(spans) == 1:
            return partial_histogram(spans[0])
        return reduce(np.add, threads.run(partial_histogram, spans, None))

    def _child_histograms(
        self, children: tuple[Node, Node], sides: tuple[Ints, Ints], parent: Ints
    ) -> tuple[Ints | None, Ints | None]:
        """Count the smaller child and subtract for the other. None if neither can be split."""
        left, right = sides
        too_small = max(len(left), len(right)) < self._fewest_to_split
        if too_small or children[0].depth == self.settings.depth:
            return None, None
        if len(left) <= len(right):
            smaller = self._histogram(left)
            return smaller, parent - smaller
        smaller = self._histogram(right)
        return parent - smaller, smaller

    def _best_split(self, node: Node, histogram: Ints) -> Split | None:
        offsets, order = self.bins.offsets, self._scan_order(histogram)
        units = self._gradients.unit, self._hessians.unit
        rule = Rule(*units, self._l2, self.min_gain, node.lowest, node.highest)
        column, n_left_bins, missing_left, left = kernels.best_split(
            histogram, offsets, order, self.signs, self.bins.min_leaf, node.sums, rule
        )
        if column == kernels.NO_SPLIT:
            return None
        right = node.sums[0] - left[0], node.sums[1] - left[1], node.sums[2] - left[2]
        first, end = offsets[column : column + 2].tolist()
        counts = histogram[first:end, COUNT]
        goes_left = np.zeros(end - first, dtype=np.bool_)
        goes_left[order[first : first + n_left_bins] - first] = True
        # With no missing values to learn from, they will follow the majority.
        goes_left[-1] = missing_left if counts[-1] else left[COUNT] >= right[COUNT]
        if self.bins.is_label[column]:
            # Put missing values on the right, with the labels that this node has not seen.
            if goes_left[-1]:
                goes_left, left, right = ~goes_left, right, left
            goes_left &= counts > 0
        return Split(column, goes_left, left, right)

    def _scan_order(self, histogram: Ints) -> Ints:
        """(bins,): numbers in their own order, and each column's labels by their Newton step.

        The best set of labels is then a prefix of them (exactly so when λ = 0).
        """
        order, slots = np.arange(len(histogram), dtype=np.int64), self._label_slots
        if len(slots):
            curvature = histogram[slots, HESSIAN] * self._hessians.unit + self._l2
            ratio = histogram[slots, GRADIENT] / np.maximum(curvature, kernels.MIN_CURVATURE)
            order[slots] = slots[np.lexsort((ratio, self._column_of[slots]))]
        return order

    def _children(self, node: Node, split: Split) -> tuple[Node, Node]:
        """The two sides. A monotone split bounds their leaves, midway between their steps."""
        left = Node(split.left, node.depth + 1, node.lowest, node.highest)
        right = Node(split.right, node.depth + 1, node.lowest, node.highest)
        sign = self.signs[split.column]
        if sign and not split.goes_left[:-1].all():
            low, high = (left, right) if sign > 0 else (right, left)
            low.highest = high.lowest = (self._step(left) + self._step(right)) / 2
        return left, right

    def _partition(self, rows: Ints, split: Split) -> tuple[Ints, Ints]:
        left = np.empty(split.left[COUNT] + 1, dtype=np.uint32)
        right = np.empty(split.right[COUNT] + 1, dtype=np.uint32)
        kernels.partition(rows, self.bins.by_column[split.column], split.goes_left, left, right)
        return left[:-1], right[:-1]

    def _step(self, node: Node) -> float:
        """−G/(H+λ), within the node's bounds."""
        gradient = node.sums[GRADIENT] * self._gradients.unit
        curvature = node.sums[HESSIAN] * self._hessians.unit + self._l2
        step = -gradient / max(curvature, kernels.MIN_CURVATURE)
        return min(max(step, node.lowest), node.highest)

    def _make_leaf(self, node: Node, rows: Ints, margins: Floats) -> None:
        node.value = float(self.settings.learning_rate) * self._step(node)
        node.cover = len(rows) if self.weights is None else self.weights.take(rows).sum()
        kernels.add_to_rows(margins, rows, node.value)


def as_tree(nodes: list[Node], bins: Bins, output: int) -> Tree:
    """Grown nodes, with bins turned back into thresholds and labels. Parents precede children."""
    size = len(nodes)
    feature, threshold, missing_left = [LEAF] * size, [0.0] * size, [False] * size
    cover = [node.cover for node in nodes]
    categories = {}
    for i in reversed(range(size)):
        if (split := nodes[i].split) is None:
            continue
        feature[i], missing_left[i] = split.column, split.goes_left[-1]
        cover[i] = sum(cover[child] for child in nodes[i].children)
        left_values = bins.bin_values[split.column][split.goes_left[:-1]]
        if bins.is_label[split.column]:
            categories[i] = left_values.astype(np.int64)
        else:
            threshold[i] = left_values[-1]
    left, right = zip(*(node.children for node in nodes), strict=True)
    value = [node.value for node in nodes]
    return Tree(left, right, feature, threshold, missing_left, value, cover, output, categories)
