"""Models to JSON and back, which CatBoost offers only through files."""

import json
import math
import re
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np

Dump = dict[str, Any]

_LEAF_VALUES = re.compile(r'"leaf_values":\s*\[[^]]*]')


def export(model: Any) -> Dump | None:
    """Return the model's dump. One with text or embedding features has none."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return None
    text = as_json(model).decode(errors="replace")
    # Parsing the leaves' digits would take most of the time, and the model has them as an array.
    dump = json.loads(_LEAF_VALUES.sub('"leaf_values":[]', text))
    if trees := dump.get("oblivious_trees"):
        values, counts = model.get_leaf_values(), model.get_tree_leaf_counts().astype(np.int64)
        ends = np.cumsum(counts) * (len(values) // counts.sum())
        for tree, tree_values in zip(trees, np.split(values, ends[:-1]), strict=True):
            tree["leaf_values"] = tree_values.tolist()
    # `drop_unused_features` leaves gaps in the columns' numbers.
    records = features(dump, "float_features", "categorical_features")
    for position, record in enumerate(sorted(records, key=itemgetter("flat_feature_index"))):
        record["flat_feature_index"] = position
    return dump


def as_json(model: Any, pool: Any = None) -> bytes:
    """Return a model's JSON file. With a pool, it also tells the hashes of that pool's labels."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return path.read_bytes()


def load(dump: Dump) -> Any:
    """Make a new model of a dump."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(_with_integer_sums(dump), ensure_ascii=False), encoding="utf-8")
        return catboost.CatBoost().load_model(str(path), format="json")


def stumps(dump: Dump, splits: range) -> Any:
    """Make a model with a tree for each of these splits, whose leaf says whether it holds."""
    trees = [
        {"splits": [{"split_index": split}], "leaf_values": [0, 1], "leaf_weights": [1, 1]}
        for split in splits
    ]
    kept: Dump = {key: dump[key] for key in ("features_info", "ctr_data") if key in dump}
    return load({**kept, "oblivious_trees": trees, "scale_and_bias": [1, [0]]})


def _with_integer_sums(dump: Dump) -> Dump:
    """Restate the same model, because CatBoost loads a mean's fractional sum as 0.

    A statistic is `((sum + prior) / count + shift) * scale`. Moving a power of two from the scale
    into the other three changes none of its roundings.
    """
    tables, statistics = dict(dump.get("ctr_data") or {}), []
    for statistic in features(dump, "ctrs"):
        if statistic["ctr_type"].endswith("TargetMeanValue"):
            table = dump["ctr_data"][statistic["identifier"]]
            entries = list(table["hash_map"])  # A hash, a sum and a count for each label.
            factor = 2.0 ** (62 - math.frexp(max([1, *map(abs, entries[1::3])]))[1])
            entries[1::3] = [round(factor * total) for total in entries[1::3]]
            tables[statistic["identifier"]] = table | {"hash_map": entries}
            statistic = statistic | {
                "prior_numerator": statistic["prior_numerator"] * factor,
                "shift": statistic["shift"] * factor,
                "scale": statistic["scale"] / factor,
            }
        statistics.append(statistic)
    if not statistics:
        return dump
    info = dump["features_info"] | {"ctrs": statistics}
    return dump | {"ctr_data": tables, "features_info": info}


def features(dump: Dump, *kinds: str) -> list[Dump]:
    """Return the records of some kinds of feature. The dump leaves out a kind that has none."""
    return [record for kind in kinds for record in dump["features_info"].get(kind) or []]


def parameters(model: Any, key: str = "params") -> Dump:
    """Return a record from the model's metadata. Summed and converted models may lack it."""
    return json.loads(dict(model.get_metadata()).get(key, "{}"))
