"""Weighted sums of ensembles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.trees.ensemble import Ensemble
from shapframe.trees.nodes import LEAF


def weighted_sum(
    ensembles: Sequence[Ensemble], weights: Sequence[Floats], features: Sequence[Ints]
) -> Ensemble:
    """One ensemble, given each part's weights, (its outputs, outputs), and its features' places."""
    parts = [_weighted(ensemble, w) for ensemble, w in zip(ensembles, weights, strict=True)]
    width = max(part.value.shape[1] for part in parts)
    nodes, sets = (
        np.cumsum([0, *counts]).tolist()
        for counts in zip(*((len(p.left), len(p.category_sets)) for p in parts), strict=True)
    )

    def joined(name: str, shifts: list[int] | None = None) -> Ints:
        arrays = [getattr(part, name) for part in parts]
        if shifts:
            arrays = [np.where(a < 0, a, a + s) for a, s in zip(arrays, shifts, strict=False)]
        return np.concatenate(arrays)

    places = [np.append(place, LEAF)[p.feature] for p, place in zip(parts, features, strict=True)]
    return Ensemble(
        intercept=np.sum([part.intercept for part in parts], axis=0),
        roots=joined("roots", nodes),
        output=joined("output"),
        left=joined("left", nodes),
        right=joined("right", nodes),
        feature=np.concatenate(places).astype(np.int32),
        threshold=np.concatenate([part.threshold for part in parts]),
        missing_left=np.concatenate([part.missing_left for part in parts]),
        value=np.concatenate([p.value if width == 1 else _by_output(p) for p in parts]),
        cover=np.concatenate([part.cover for part in parts]),
        category_set=joined("category_set", sets),
        category_sets=tuple(codes for part in parts for codes in part.category_sets),
    )


def _node_outputs(ensemble: Ensemble) -> Ints:
    return np.repeat(ensemble.output, np.diff(ensemble.roots, append=len(ensemble.left)))


def _by_output(ensemble: Ensemble) -> Floats:
    """(nodes, outputs)"""
    if ensemble.value.shape[1] > 1:
        return ensemble.value
    return ensemble.value * np.eye(ensemble.n_outputs)[_node_outputs(ensemble)]


def _weighted(ensemble: Ensemble, weights: Floats) -> Ensemble:
    """Leaves stay scalars if each tree still feeds one output."""
    intercept = ensemble.intercept @ weights
    if ensemble.value.shape[1] > 1 or (np.count_nonzero(weights, axis=1) > 1).any():
        value = _by_output(ensemble) @ weights
        return replace(ensemble, intercept=intercept, value=value, output=0 * ensemble.output)
    value = ensemble.value * weights.sum(axis=1)[_node_outputs(ensemble), None]
    output = np.abs(weights).argmax(axis=1).astype(np.int32)[ensemble.output]
    return replace(ensemble, intercept=intercept, value=value, output=output)
