"""The hashes that CatBoost keeps in place of labels."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.models.adapters.catboost import dumps
from shapframe.models.adapters.catboost.encoding import Encoder
from shapframe.models.adapters.catboost.inputs import Label, distinct_labels

_STUMP = {
    "features_info": {
        "categorical_features": [{"feature_index": 0, "flat_feature_index": 0, "values": [0]}]
    },
    "oblivious_trees": [
        {"splits": [{"split_index": 0}], "leaf_values": [0, 1], "leaf_weights": [1, 1]}
    ],
    "scale_and_bias": [1, [0]],
}


class HashingEncoder:
    """Another encoder's features, and then the hashes of some columns' labels."""

    def __init__(self, encoder: Encoder, columns: list[int]) -> None:
        self._encoder, self._columns = encoder, columns
        self.sources = (*encoder.sources, *columns)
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
    """As signed 32-bit numbers. CatBoost tells them only when it exports a model with a pool."""
    pool = catboost.Pool(np.array(texts, dtype=object)[:, None], cat_features=[0])
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        dumps.load(_STUMP).save_model(str(path), format="json", pool=pool)
        dump = json.loads(path.read_text(encoding="latin-1"))
    hashes = {
        record["value"].encode("latin-1"): (record["hash"] + 2**31) % 2**32 - 2**31
        for record in dumps.features(dump, "cat_features_hash")
    }
    if hashes.keys().isdisjoint(texts):
        raise ValueError(f"CatBoost does not tell the hash of the label {texts[0]!r}.")
    return hashes
