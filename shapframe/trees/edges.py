"""Trees in preorder, each node with the test that leads into it.

The left child of record `e` is `e + 1`, and its right child is where the left subtree ends.
"""

import numpy as np

from shapframe._types import Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.trees.channels import TEST_FIELDS, copy_test
from shapframe.trees.nodes import Nodes

EDGE = np.dtype(
    [
        ("node", "i4"),  # The node's index in the ensemble.
        ("parent", "i4"),
        ("depth", "i4"),
        ("end", "i4"),  # One past the last record of the subtree.
        *TEST_FIELDS,  # All zeros at a root: every row passes.
    ],
    align=True,
)


@helper
def is_leaf(edges: Records, e: int) -> bool:
    return edges[e].end == e + 1


def preorder(ensemble: Nodes, tests: Records) -> tuple[Records, Ints]:
    """The records of every reachable node, and each tree's first."""
    edges = np.zeros(len(ensemble.left), dtype=EDGE)
    starts = np.zeros(len(ensemble.roots), dtype=np.int64)
    count = _fill(ensemble.roots, ensemble.left, ensemble.right, tests, edges, starts)
    return edges[:count], starts


@kernel
def _fill(
    roots: Ints, left: Ints, right: Ints, tests: Records, edges: Records, starts: Ints
) -> int:
    count = 0
    for tree in range(len(roots)):
        starts[tree] = current = count
        edges[current].node, edges[current].parent = roots[tree], -1
        count += 1
        side = 0  # The child of `current` to visit next; 2 once both are done.
        while current >= 0:
            node, parent = edges[current].node, edges[current].parent
            if left[node] < 0 or side == 2:
                edges[current].end = count
                side, current = (1 if current == parent + 1 else 2), parent
            else:
                child = edges[count]
                copy_test(tests[node, side], child)
                child.node = right[node] if side else left[node]
                child.parent, child.depth = current, edges[current].depth + 1
                side, current = 0, count
                count += 1
    return count
