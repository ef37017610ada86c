"""A bound method, such as `forest.predict_proba`, read as the model that it belongs to.

It stays a function: what is explained is what it returns, with an output for each of its columns.
But it takes its model's columns by name, and its model's fast algorithm. The libraries do not
agree on what a method of one name returns, so that is found by calling it on the example rows.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from types import MethodType

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.models import adapters, composition
from shapframe.models.composition import Composition
from shapframe.models.inputs import input_names, is_positional, without_absent
from shapframe.models.model import Calls, Describe, Model, Opaque

NAMES = (
    *adapters.PREDICTIONS,
    *("predict_log_proba", "score_samples", "inplace_predict", "logit", "proba"),
)
_TOLERANCE = 1e-5
"""Libraries apply their links in float32."""


def read(method: MethodType, function: Model, describe: Describe, rows: pd.DataFrame) -> Model:
    """Describe the method as far as these rows bear out. `function` is it as a black box."""
    if not any(hasattr(method.__self__, name) for name in adapters.PREDICTIONS):
        return function
    try:
        owner = describe(method.__self__)
    except ImportError:  # Its library is too old to be read.
        return function
    if not len(rows) or (names := _columns_among(owner, rows)) is None:
        return function
    owner, rows = without_absent(owner, names), columns.evenly_spaced(columns.select(rows, names))
    kind = f"{owner.kind}.{method.__name__}"
    named = replace(function, kind=kind, signature=owner.signature, is_function=True)
    try:
        returned = function.calls.raw(rows.copy())
    except (TypeError, ValueError):
        # It wants a DMatrix, say. If the rows are at fault, the model's own call raises later.
        if method.__name__ != "predict" or hasattr(method.__self__, "predict_proba"):
            return function
        response = composition.response(owner, len(names))
        return _with_structure(replace(named, task=owner.task), response, None)
    values = np.asarray(returned)
    is_label = method.__name__ == "predict" and owner.classifies and _holds_labels(values)
    if is_label or values.dtype.kind != "f":
        return named
    named = replace(named, task=None if owner.multilabel else owner.task)
    labels = tuple(returned.columns) if isinstance(returned, pd.DataFrame) else None
    for candidate in _candidates(owner, len(names)):
        model = _with_structure(named, candidate, labels).with_calls(direct=function.calls)
        if _agrees(model, rows, values.reshape(len(values), -1)):
            return model
    return named


def _columns_among(owner: Model, rows: pd.DataFrame) -> list[Hashable] | None:
    """Return the model's columns as the rows name them, or None unless the rows have them all."""
    if owner.columns is None:
        return None
    if is_positional(owner, list(rows.columns)):
        count = owner.columns if isinstance(owner.columns, int) else len(owner.columns)
        return list(rows.columns) if count == rows.shape[1] else None
    names = input_names(owner, rows)
    return names if set(names) <= set(rows.columns) else None


def _candidates(owner: Model, n_columns: int) -> Iterator[Composition]:
    """Yield each output of a model that a method might return, if it has a fast algorithm."""
    for model in filter(None, (owner, owner.score)):
        if not isinstance(model.structure, Opaque):
            yield (margin := composition.margin(model, n_columns))
            if model.link not in (links.IDENTITY, links.UNKNOWN):
                yield from (linked := margin.then(model.link), linked.for_both_classes())
            elif model.classifies:  # Some give only the positive class's probability.
                yield margin.select([model.n_outputs - 1])


def _with_structure(
    model: Model, output: Composition, labels: tuple[Hashable, ...] | None
) -> Model:
    outputs = labels or tuple(range(output.n_outputs))
    return output.attached_to(replace(model, calls=Calls(output), outputs=outputs))


def _holds_labels(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not (values % 1).any()


def _agrees(model: Model, rows: pd.DataFrame, returned: Floats) -> bool:
    """Whether our way gives these values. A method may have been passed because it does not."""
    if isinstance(model.structure, Opaque) or returned.shape != (len(rows), model.n_outputs):
        return False
    if (replica := model.replica) is None:
        return np.allclose(model.calls.raw(rows.copy()), returned, _TOLERANCE, _TOLERANCE / 10)
    matrix = replica.encode(rows.reset_index(drop=True))
    slack = replica.expression.rounding(matrix, returned, replica.precision)
    return bool((np.abs(replica.expression.predict(matrix, 1) - returned) <= slack).all())
