"""An ensemble as JSON. `trees.validation` checks one that has been read."""

import numpy as np

from shapframe.core.files import arrays
from shapframe.core.files.arrays import Json
from shapframe.trees import Ensemble

_ARRAYS = {
    "intercept": np.float64,
    "roots": np.int32,
    "output": np.int32,
    "left": np.int32,
    "right": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
    "cover": np.float64,
    "category_set": np.int32,
}


def to_json(ensemble: Ensemble) -> Json:
    fields = {name: arrays.to_list(getattr(ensemble, name).ravel()) for name in _ARRAYS}
    return fields | {"category_sets": [list(map(int, codes)) for codes in ensemble.category_sets]}


def from_json(document: Json, leaf_width: int = 1) -> Ensemble:
    """`leaf_width` is the number of values in each leaf."""
    fields = {name: arrays.from_list(document[name], dtype) for name, dtype in _ARRAYS.items()}
    fields["value"] = fields["value"].reshape(-1, leaf_width)
    sets = (arrays.from_list(codes, np.int32).tolist() for codes in document["category_sets"])
    return Ensemble(**fields, category_sets=tuple(map(tuple, sets)))
