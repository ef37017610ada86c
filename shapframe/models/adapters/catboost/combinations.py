"""A model with combined categories, as ordinary trees plus what the combinations add to them.

A tree is averaged over its combined splits, by training weight. That leaves an ordinary tree, whose
values are exact, and a small remainder, which alone needs draws.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import catboost
import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.combinations import ABOVE, EQUAL, LABEL, MAX_DEPTH, CombinedTrees
from shapframe.core.heads import Affine
from shapframe.models.adapters.catboost import dumps
from shapframe.models.adapters.catboost.dumps import Dump, features
from shapframe.models.adapters.catboost.pools import CatBoostInputs, Label, distinct_labels
from shapframe.models.adapters.catboost.splits import (
    label_features,
    missing_is_above,
    replicate,
    tabulate,
)
from shapframe.models.expressions import Composite
from shapframe.models.model import Opaque, Replica
from shapframe.trees.nodes import at_most_in_float32

_EMPTY_SLOT = 2**64 - 1
_ONE_HOT_COLUMN = {"feature_index": 0, "flat_feature_index": 0, "values": [0]}


class Element(NamedTuple):
    feature: int
    kind: int
    operand: float = 0.0
    missing_above: bool = False


class Split(NamedTuple):
    elements: tuple[Element, ...]
    keys: Ints
    holds: Bools


def structure_of(dump: Dump, inputs: CatBoostInputs) -> Replica | Opaque:
    """Copy a model, whether or not a target statistic of it reads several columns."""
    statistics, trees = features(dump, "ctrs"), dump.get("oblivious_trees")
    single = [statistic for statistic in statistics if len(statistic["elements"]) == 1]
    if len(single) == len(statistics):
        return replicate(dump, inputs)
    if trees is None:  # Each leaf is restated as an oblivious tree.
        paths = [path for root in dump["trees"] for path in _paths(root, [], 0)]
        if any(len(splits) > MAX_DEPTH for splits, _, _ in paths):
            remedy = "Training with max_ctr_complexity=1 would keep it on the engine."
            return Opaque("splits on combined categories", remedy)
        trees = [_lone_leaf(*path) for path in paths]
    n_tests = sum(len(r.get("borders") or []) for r in features(dump, "float_features"))
    n_tests += sum(len(r.get("values") or []) for r in features(dump, "categorical_features"))
    is_plain = np.array(
        [True] * n_tests + [len(s["elements"]) == 1 for s in statistics for _ in s["borders"]]
    )
    renumbered = np.cumsum(is_plain) - 1
    parts = [_separate(tree, is_plain, renumbered) for tree in trees]
    plain = {
        "features_info": dump["features_info"] | {"ctrs": single},
        "ctr_data": {s["identifier"]: dump["ctr_data"][s["identifier"]] for s in single},
        "oblivious_trees": [averaged for averaged, _ in parts],
        "scale_and_bias": dump["scale_and_bias"],
    }
    replica = replicate(plain, inputs)
    if not (remainders := [remainder for _, remainder in parts if remainder]):
        return replica
    encoder = _HashingEncoder(replica, inputs.labels)
    splits = dict(zip(np.flatnonzero(is_plain).tolist(), _plain_splits(plain), strict=True))
    combined = _combined_splits(dump, len(replica.sources))
    splits.update(zip(np.flatnonzero(~is_plain).tolist(), combined, strict=True))
    remainder = _assemble(remainders, splits, dump["scale_and_bias"][0])
    n_outputs = remainder.n_outputs
    expression = Composite(
        (replica.expression.parts[0][0], remainder),
        (slice(0, len(replica.sources)), slice(0, len(encoder.sources))),
        Affine(np.vstack([np.eye(n_outputs)] * 2), np.zeros(n_outputs)),
        n_outputs,
    )
    return Replica(expression, encoder, encoder.sources)


def _paths(node: Dump, splits: list[Dump], leaf: int) -> Iterator[tuple[list[Dump], int, Dump]]:
    """Yield, for each leaf, the splits above it, a bit for each that holds, and its record."""
    if "split" not in node:
        yield splits, leaf, node
        return
    for holds, side in enumerate(("left", "right")):
        yield from _paths(node[side], [*splits, node["split"]], leaf | holds << len(splits))


def _lone_leaf(splits: list[Dump], leaf: int, node: Dump) -> Dump:
    values = np.zeros((1 << len(splits), np.size(node["value"])))
    values[leaf] = node["value"]
    return {"splits": splits, "leaf_values": values, "leaf_weights": np.ones(len(values))}


def _separate(tree: Dump, is_plain: Bools, renumbered: Ints) -> tuple[Dump, Dump | None]:
    """Return the averaged tree, and the remainder if there is one."""
    indices = [split["split_index"] for split in tree["splits"] or []]
    averaged = tree | {"splits": [{"split_index": renumbered[i]} for i in indices if is_plain[i]]}
    if len(averaged["splits"]) == len(indices):
        return averaged, None
    shape = (2,) * len(indices) + (-1,)  # The last split sets the highest bit.
    axes = tuple(np.flatnonzero(~is_plain[indices[::-1]]).tolist())
    values, weights = (np.reshape(tree[name], shape) for name in ("leaf_values", "leaf_weights"))
    weights = weights + 1e-9
    means = (weights * values).sum(axes, keepdims=True) / weights.sum(axes, keepdims=True)
    averaged |= {"leaf_values": means.ravel(), "leaf_weights": weights.sum(axes).ravel()}
    return averaged, {"splits": indices, "values": (values - means).reshape(weights.size, -1)}


def _plain_splits(dump: Dump) -> Iterator[Split]:
    labelled = label_features(dump)
    table = tabulate(dump, labelled)
    codes = {s: rank + 1 for f in labelled if f.one_hot for rank, s in enumerate(f.splits)}
    no_keys, holds = np.empty(0, dtype=np.uint64), np.array([False, True])
    for split, feature in enumerate(table.feature.tolist()):
        above = Element(feature, ABOVE, table.threshold[split], not table.missing_left[split])
        element = Element(feature, EQUAL, codes[split]) if split in codes else above
        yield Split((element,), no_keys, holds)


def _combined_splits(dump: Dump, first_hash: int) -> Iterator[Split]:
    """The numeric columns are the first features, and the labels' hashes the last."""
    numeric = {r["feature_index"]: (i, r) for i, r in enumerate(features(dump, "float_features"))}
    records = enumerate(features(dump, "categorical_features"), first_hash)
    hashed = {record["feature_index"]: feature for feature, record in records}

    def element(record: Dump) -> Element:
        if record["combination_element"] == "float_feature":
            feature, column = numeric[record["float_feature_index"]]
            threshold = at_most_in_float32(np.array([record["border"]], dtype=np.float32))[0]
            return Element(feature, ABOVE, threshold, missing_is_above(column))
        kind = EQUAL if "value" in record else LABEL
        return Element(hashed[record["cat_feature_index"]], kind, record.get("value", 0))

    for statistic in features(dump, "ctrs"):
        if len(statistic["elements"]) > 1:
            elements = tuple(map(element, statistic["elements"]))
            keys, values = _statistic_values(dump, statistic)
            for border in statistic["borders"]:
                yield Split(elements, keys, values > float(np.float32(border)))


def _assemble(trees: list[Dump], splits: dict[int, Split], scale: float) -> CombinedTrees:
    def combination(index: int) -> tuple[tuple[Element, ...], int]:
        return splits[index].elements, hash(splits[index].keys.tobytes())

    used = sorted(sorted({index for tree in trees for index in tree["splits"]}), key=combination)
    groups = [[splits[index] for index in group] for _, group in groupby(used, combination)]
    place = {index: position for position, index in enumerate(used)}
    elements = [element for group in groups for element in group[0].elements]
    return CombinedTrees(
        feature=np.array([element.feature for element in elements]),
        kind=np.array([element.kind for element in elements]),
        operand=np.array([element.operand for element in elements], dtype=np.float64),
        missing_above=np.array([element.missing_above for element in elements], dtype=bool),
        first_element=_firsts([len(group[0].elements) for group in groups]),
        first_key=_firsts([len(group[0].keys) for group in groups]),
        first_split=_firsts([len(group) for group in groups]),
        keys=np.concatenate([group[0].keys for group in groups]),
        first_bucket=_firsts([len(splits[index].holds) for index in used]),
        holds=np.concatenate([splits[index].holds for index in used]),
        first_level=_firsts([len(tree["splits"]) for tree in trees]),
        first_leaf=_firsts([len(tree["values"]) for tree in trees]),
        split=np.array([place[index] for tree in trees for index in tree["splits"]]),
        value=np.ascontiguousarray(scale * np.vstack([tree["values"] for tree in trees]).T),
    )


def _firsts(sizes: Sequence[int]) -> Ints:
    return np.cumsum([0, *sizes])


def _statistic_values(dump: Dump, statistic: Dump) -> tuple[Ints, Floats]:
    """Compute a target statistic in CatBoost's own arithmetic.

    Returns its table's keys in order, and the value for each of them and then for any other.
    """
    table, kind = dump["ctr_data"][statistic["identifier"]], statistic["ctr_type"]
    entries, stride = table["hash_map"], table["hash_stride"]
    keys = np.array(list(map(int, entries[::stride])), dtype=np.uint64)
    order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY_SLOT)]
    counts = np.array([entries[k::stride] for k in range(1, stride)], dtype=np.float64)
    counts = np.pad(counts[:, order], [(0, 0), (0, 1)])
    border = statistic["target_border_idx"]
    if kind.endswith("TargetMeanValue"):
        part, whole = counts
    elif kind in ("Counter", "FeatureFreq"):
        part, whole = counts[0], np.array(table["counter_denominator"])
    elif kind == "Buckets":
        part, whole = counts[border], counts.sum(axis=0)
    else:
        part, whole = counts[border + 1 :].sum(axis=0), counts.sum(axis=0)
    prior, prior_count, shift, scale = (
        np.float32(statistic[name])
        for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    with np.errstate(all="ignore"):
        mean = (part.astype(np.float32) + prior) / (whole.astype(np.float32) + prior_count)
    return keys[order], ((mean + shift) * scale).astype(np.float64)


class _HashingEncoder:
    """A replica's features, and then the hashes of some columns' labels."""

    def __init__(self, replica: Replica, columns: list[int]) -> None:
        self._encoder, self._columns = replica.encode, columns
        self.sources = (*replica.sources, *columns)
        self._known: dict[bytes, int] = {}

    def __call__(self, frame: pd.DataFrame) -> Floats:
        distinct = [distinct_labels(frame.iloc[:, column]) for column in self._columns]
        texts = [list(map(_text, labels)) for _, labels in distinct]
        # Of two labels with one hash, an export names only one.
        while new := {text for column in texts for text in column if text not in self._known}:
            self._known.update(_hashes(list(new)))
        hashes = [
            np.array([self._known[text] for text in column], dtype=np.float64)[positions]
            for column, (positions, _) in zip(texts, distinct, strict=True)
        ]
        return np.vstack([self._encoder(frame), *hashes])


def _text(label: Label) -> bytes:
    return label if isinstance(label, bytes) else str(label).encode()


def _hashes(texts: list[bytes]) -> dict[bytes, int]:
    """Find the signed 32-bit hashes, which CatBoost tells only in an export with a pool."""
    pool = catboost.Pool(np.array(texts, dtype=object)[:, None], cat_features=[0])
    stump = dumps.stumps({"features_info": {"categorical_features": [_ONE_HOT_COLUMN]}}, range(1))
    dump = json.loads(dumps.as_json(stump, pool).decode("latin-1"))
    hashes = {
        record["value"].encode("latin-1"): (record["hash"] + 2**31) % 2**32 - 2**31
        for record in features(dump, "cat_features_hash")
    }
    if hashes.keys().isdisjoint(texts):
        raise ValueError(f"CatBoost does not tell the hash of the label {texts[0]!r}.")
    return hashes
