"""Shapley values from their definitions, sharing no code with the package."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def coalitions(players):
    return [frozenset(c) for k in range(len(players) + 1) for c in combinations(players, k)]


def shapley(worth, players):
    """(players, ...) from a dict of every coalition's worth."""
    n = len(players)

    def value(i):
        return sum(
            factorial(len(s)) * factorial(n - len(s) - 1) / factorial(n) * (worth[s | {i}] - v)
            for s, v in worth.items()
            if i not in s
        )

    return np.array([value(i) for i in players])


def shapley_interactions(worth, players):
    """(players, players): half of each interaction index, and the rest on the diagonal."""
    n, matrix = len(players), np.zeros((len(players), len(players)))
    for (a, i), (b, j) in combinations(enumerate(players), 2):
        for s, v in worth.items():
            if i not in s and j not in s:
                weight = factorial(len(s)) * factorial(n - len(s) - 2) / factorial(n - 1) / 2
                matrix[a, b] += weight * (worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + v)
    matrix += matrix.T
    return matrix + np.diag(shapley(worth, players) - matrix.sum(axis=1))


def interventional_worth(function, row, background, groups=None):
    """Each coalition's mean output over the background, for a frame of one row."""
    groups = groups or {name: [name] for name in background.columns}
    every, n = coalitions(list(groups)), len(background)
    pool = pd.concat([background, row], ignore_index=True)
    hybrids = {}
    for player, names in groups.items():
        picks = np.concatenate([np.full(n, n) if player in s else np.arange(n) for s in every])
        hybrids |= {name: pool[name].iloc[picks].reset_index(drop=True) for name in names}
    outputs = np.asarray(function(pd.DataFrame(hybrids)[list(background.columns)]), dtype=float)
    return dict(zip(every, outputs.reshape(len(every), n, *outputs.shape[1:]).mean(1), strict=True))


def interventional(function, rows, background, groups=None):
    """(rows, players) or (rows, players, outputs)."""
    players = list(groups or background.columns)
    worths = [
        interventional_worth(function, rows.iloc[[i]], background, groups) for i in range(len(rows))
    ]
    return np.array([shapley(worth, players) for worth in worths])


def path_worth(model, row):
    """Each coalition's worth when absent columns follow the cover of a `BoostedTrees`."""
    trees = model.ensemble

    def goes_left(node):
        column = model.columns[trees.feature[node]]
        value = row[column.name]
        if pd.isna(value):
            return trees.missing_left[node]
        if column.kind == "label":
            return column.levels.index(value) in trees.category_sets[trees.category_set[node]]
        return value <= trees.threshold[node]

    def expected(node, present):
        children = trees.left[node], trees.right[node]
        if children[0] < 0:
            return trees.value[node, 0]
        if model.features[trees.feature[node]] in present:
            return expected(children[0 if goes_left(node) else 1], present)
        return sum(trees.cover[c] * expected(c, present) for c in children) / trees.cover[node]

    return {
        s: trees.intercept[0] + sum(expected(root, s) for root in trees.roots)
        for s in coalitions(model.features)
    }
