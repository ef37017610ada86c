"""Spark ML's trees, read from the table of nodes that a model saves.

That table is the one public place that has the leaves' class counts and the nodes' training
weights, and Spark Connect reaches it too.
"""

import os
import tempfile
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from shapframe.models.adapters.pyspark.pipelines import is_a
from shapframe.trees import Ensemble
from shapframe.trees.nodes import Tree

Node = dict[str, Any]

_SHARED_FOLDER = "SPARKML_TEMP_DFS_PATH"
"""The variable by which Spark ML itself is given a folder that the whole cluster can reach."""
_read: "WeakKeyDictionary[Any, Ensemble]" = WeakKeyDictionary()
"""Reading takes Spark jobs, and a fitted model's trees never change."""


def ensemble_of(model: Any) -> Ensemble:
    """The trees of a model. Those of a classifier that is not boosted give each class's share."""
    if model not in _read:
        trees, is_boosted = _saved_nodes(model), type(model).__name__.startswith("GBT")
        weights = model.treeWeights if is_boosted else [1 / len(trees)] * len(trees)
        votes = hasattr(model, "numClasses") and not is_boosted
        parts = [_tree(nodes, w, votes) for nodes, w in zip(trees, weights, strict=True)]
        _read[model] = Ensemble.from_trees(parts, np.zeros(model.numClasses if votes else 1))
    return _read[model]


def _saved_nodes(model: Any) -> list[list[Node]]:
    from pyspark.sql import SparkSession

    session = SparkSession.active()
    with tempfile.TemporaryDirectory(prefix="shapframe-") as local:
        folder = f"{os.getenv(_SHARED_FOLDER) or Path(local).parent}/{Path(local).name}/model"
        try:
            model.write().save(folder)
            rows = session.read.parquet(f"{folder}/data").toArrow().to_pylist()
        except Exception as error:  # Its type depends on the session and the file system.
            raise OSError(_unreachable(folder)) from error
        if not Path(local, "model").exists():  # We cannot delete it there, but we can empty it.
            session.range(0).write.mode("overwrite").parquet(folder)
    if is_a(model, "_DecisionTreeModel"):
        rows = [{"treeID": 0, "nodeData": node} for node in rows]
    rows.sort(key=lambda row: (row["treeID"], row["nodeData"]["id"]))
    if len(rows) != (model.numNodes if is_a(model, "_DecisionTreeModel") else model.totalNumNodes):
        raise OSError(_unreachable(folder))
    return [[row["nodeData"] for row in tree] for _, tree in groupby(rows, itemgetter("treeID"))]


def _unreachable(folder: str) -> str:
    return f"Set {_SHARED_FOLDER} to a folder that the whole cluster shares, unlike {folder}"


def _tree(nodes: list[Node], weight: float, votes: bool) -> Tree:
    left, right = (np.array([node[side] for node in nodes]) for side in ("leftChild", "rightChild"))
    thresholds, categories = np.zeros(len(nodes)), {}
    for i in np.flatnonzero(left >= 0).tolist():
        values, n_codes = itemgetter("leftCategoriesOrThreshold", "numCategories")(
            nodes[i]["split"]
        )
        if n_codes < 0:
            thresholds[i] = values[0]
        elif len(values) <= n_codes // 2:
            categories[i] = set(map(int, values))
        else:  # Spark keeps the smaller side's codes, and sends any other value the other way.
            categories[i] = set(range(n_codes)).difference(values)
            left[i], right[i] = right[i], left[i]
    # These are the weights of the classes, or else the weight and the moments of the target.
    statistics = np.array([node["impurityStats"] for node in nodes])
    cover = statistics.sum(axis=1) if votes else statistics[:, 0]
    value = np.array([node["prediction"] for node in nodes])
    if votes:
        value = statistics / np.where(cover > 0, cover, 1)[:, None]
    return Tree(
        left,
        right,
        [node["split"]["featureIndex"] for node in nodes],
        thresholds,
        np.zeros(len(nodes), dtype=bool),
        weight * value,
        cover,
        categories=categories,
    )
