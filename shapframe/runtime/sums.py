"""Sums of products in a fixed order.

A matrix product rounds by the shape of its operands, and so gives a row other last digits in a
batch of another size. These sums add their terms one after another, whatever the shape.
"""

import math
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints

_FEW = 256
"""For a sum of fewer cells, a loop over its terms would be mostly overhead."""
_CACHED = 1 << 14
_BLOCK_ROWS = 48
"""A whole number of the tiles in which the common BLAS kernels work."""


def sum_of_products(left: Any, right: Any) -> Floats:
    """The sum over the first axis of `left * right`. The other axes are broadcast."""
    shape = np.broadcast_shapes(left.shape[1:], right.shape[1:])
    if not len(left):
        return np.zeros(shape)
    if math.prod(shape) < _FEW:
        return np.add.accumulate(left * right)[-1].copy()
    total, product = left[0] * right[0], np.empty(shape)
    for first, second in zip(left[1:], right[1:], strict=True):
        total += np.multiply(first, second, out=product)
    return total


def weighted_sum(weights: Floats, terms: Floats) -> Floats:
    """`np.tensordot(weights, terms, (0, 0))`: (k, *a) and (k, *b) give (*a, *b)."""
    ahead, behind = weights.shape[1:], terms.shape[1:]
    left = weights.reshape(*weights.shape, *[1] * len(behind))
    right = terms.reshape(len(terms), *[1] * len(ahead), *behind)
    step = max(_CACHED // max(math.prod(ahead), 1), _FEW)
    if len(behind) != 1 or behind[0] <= step:
        return sum_of_products(left, right)
    starts = range(0, behind[0], step)
    return np.concatenate([sum_of_products(left, right[..., i : i + step]) for i in starts], -1)


def total(terms: Floats, axis: int = 0) -> Floats:
    """`terms.sum(axis)`, which would add in pairs where the other axes have one cell."""
    return np.add.accumulate(terms, axis).take(-1, axis)


def summable(values: Floats, starts: Ints) -> Floats:
    """Round values so that a sum of one from each run, which begin at `starts`, is exact.

    None moves by more than the last digit of the largest such sum.
    """
    largest = np.maximum.reduceat(np.abs(values), starts).sum()
    unit = np.spacing(largest * (1 + 1e-9))
    return np.round(values / unit) * unit


def contracted(subscripts: str, left: Floats, right: Floats) -> Floats:
    """`np.einsum` of two arrays, each of which has every axis that is summed."""
    *given, kept = subscripts.replace("->", ",").split(",")
    summed = [axis for axis in given[0] if axis not in kept]
    operands = []
    for axes, array in zip(given, (left, right), strict=True):
        sizes = dict(zip(axes, array.shape, strict=True))
        order = [axes.index(axis) for axis in (*summed, *kept) if axis in axes]
        n_terms = math.prod(sizes[axis] for axis in summed)
        operands.append(array.transpose(order).reshape(n_terms, *(sizes.get(a, 1) for a in kept)))
    return sum_of_products(*operands)


def in_blocks(rows: Floats, weights: Floats) -> Floats:
    """`rows @ weights` for many terms, as matrix products that all have one shape."""
    n_blocks = -(-len(rows) // _BLOCK_ROWS)
    padded = np.zeros((n_blocks * _BLOCK_ROWS, len(weights)))
    padded[: len(rows)] = rows
    products = padded.reshape(n_blocks, _BLOCK_ROWS, len(weights)) @ weights
    return products.reshape(len(padded), weights.shape[1])[: len(rows)]
