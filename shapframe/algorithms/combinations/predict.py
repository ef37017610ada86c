"""Splits and margins of 64 rows at a time. A split's mask has a bit for each row."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.combinations import ABOVE, EQUAL, CombinedTrees
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.threads import run_all, spans

LANES = 64
_TASK_ROWS = 256 * LANES
_MULTIPLIER = np.uint64(0x4906BA494954CB65)
"""That of CatBoost's hash of a combination."""


class Predictor(NamedTuple):
    """The fields of `CombinedTrees`, and a hash table with linear probing for each combination."""

    feature: Ints
    kind: Ints
    operand: Floats
    missing_above: Bools
    first_element: Ints
    first_key: Ints
    first_split: Ints
    keys: Ints
    first_bucket: Ints
    holds: Bools
    first_level: Ints
    first_leaf: Ints
    split: Ints
    value: Floats
    first_slot: Ints
    slots: Ints
    """A bucket, which is the last one if the slot is empty."""

    @classmethod
    def of(cls, trees: CombinedTrees) -> "Predictor":
        counts = np.diff(trees.first_key)
        sizes = 2 ** np.ceil(np.log2(4 * counts + 1)).astype(np.int64)
        predictor = cls(
            **{field.name: getattr(trees, field.name) for field in fields(trees)},
            first_slot=np.append(0, np.cumsum(sizes)),
            slots=np.repeat(counts, sizes).astype(np.uint32),
        )
        _fill_slots(predictor)
        return predictor


@helper
def _slot(slots: Ints, keys: Ints, key: Any) -> Any:
    """Where a key is, or would be put."""
    last = np.uint64(len(slots) - 1)
    slot = (key >> np.uint64(32)) & last
    while slots[slot] < len(keys) and keys[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _fill_slots(trees: Predictor) -> None:
    for combination in range(len(trees.first_key) - 1):
        slots = trees.slots[trees.first_slot[combination] : trees.first_slot[combination + 1]]
        keys = trees.keys[trees.first_key[combination] : trees.first_key[combination + 1]]
        for bucket in range(len(keys)):
            slots[_slot(slots, keys, keys[bucket])] = bucket


@helper
def fill_masks(
    trees: Predictor, combination: int, elements: Ints, buckets: Ints, masks: Ints
) -> None:
    """Write the masks of a combination's splits. `buckets` has space for a number for each row."""
    first, n_rows = trees.first_element[combination], len(buckets)
    keys = trees.keys[trees.first_key[combination] : trees.first_key[combination + 1]]
    if len(keys):
        buckets[:] = 0
        for element in range(first, trees.first_element[combination + 1]):
            values = elements[element]
            for row in range(n_rows):
                buckets[row] = _MULTIPLIER * (buckets[row] + _MULTIPLIER * np.uint64(values[row]))
        slots = trees.slots[trees.first_slot[combination] : trees.first_slot[combination + 1]]
        for row in range(n_rows):
            buckets[row] = slots[_slot(slots, keys, buckets[row])]
    else:
        for row in range(n_rows):
            buckets[row] = elements[first, row]
    for split in range(trees.first_split[combination], trees.first_split[combination + 1]):
        holds, mask = trees.holds[trees.first_bucket[split] :], np.uint64(0)
        for row in range(n_rows):
            mask |= np.uint64(holds[buckets[row]]) << np.uint64(row)
        masks[split] = mask


@kernel
def read(trees: Predictor, matrix: Floats) -> tuple[Ints, Ints]:
    """The elements, (elements, rows), and the splits' masks, of at most 64 rows."""
    n_rows = matrix.shape[1]
    elements = np.empty((len(trees.feature), n_rows), dtype=np.int64)
    for element in range(len(elements)):
        values, operand = matrix[trees.feature[element]], trees.operand[element]
        kind, missing_above = trees.kind[element], trees.missing_above[element]
        for row in range(n_rows):
            if kind == ABOVE:
                elements[element, row] = (values[row] > operand) | (
                    missing_above & np.isnan(values[row])
                )
            elif kind == EQUAL:
                elements[element, row] = values[row] == operand
            else:
                elements[element, row] = values[row]
    masks = np.empty(len(trees.first_bucket) - 1, dtype=np.uint64)
    buckets = np.empty(n_rows, dtype=np.uint64)
    for combination in range(len(trees.first_key) - 1):
        fill_masks(trees, combination, elements, buckets, masks)
    return elements, masks


@helper
def leaf_of(trees: Predictor, tree: int, masks: Ints, row: int) -> Any:
    """A row's leaf, numbered within its tree."""
    leaf, one = np.uint64(0), np.uint64(1)
    for level in range(trees.first_level[tree + 1] - 1, trees.first_level[tree] - 1, -1):
        leaf = (leaf << one) | ((masks[trees.split[level]] >> np.uint64(row)) & one)
    return leaf


@kernel
def _add_margins(trees: Predictor, matrix: Floats, start: int, stop: int, out: Floats) -> None:
    leaves = np.empty(LANES, dtype=np.uint64)
    for first in range(start, stop, LANES):
        n_rows = min(LANES, stop - first)
        masks = read(trees, np.ascontiguousarray(matrix[:, first : first + n_rows]))[1]
        for tree in range(len(trees.first_leaf) - 1):
            leaves[:] = 0
            for depth in range(trees.first_level[tree + 1] - trees.first_level[tree]):
                mask = masks[trees.split[trees.first_level[tree] + depth]]
                for row in range(LANES):
                    leaves[row] |= ((mask >> np.uint64(row)) & np.uint64(1)) << np.uint64(depth)
            for output in range(len(out)):
                values, sums = trees.value[output, trees.first_leaf[tree] :], out[output, first:]
                for row in range(n_rows):
                    sums[row] += values[leaves[row]]


def margins(trees: Predictor, matrix: Floats, n_jobs: int | None) -> Floats:
    """(outputs, rows)"""
    matrix = np.require(matrix, np.float64, ["C", "W"])
    out = np.zeros((len(trees.value), matrix.shape[1]))
    tasks = spans(matrix.shape[1], _TASK_ROWS)
    run_all(lambda rows: _add_margins(trees, matrix, rows.start, rows.stop, out), tasks, n_jobs)
    return out
