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
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.models import adapters, composition
from shapframe.models.composition import Composition
from shapframe.models.estimators import count
from shapframe.models.inputs import input_names, is_positional, without_absent
from shapframe.models.model import Calls, Describe, Model, Opaque
from shapframe.models.output import misses
from shapframe.models.preprocessing import StagedCall

NAMES = (
    *adapters.PREDICTIONS,
    *("predict_log_proba", "score_samples", "inplace_predict", "logit", "proba"),
)


def read(method: MethodType, function: Model, describe: Describe, rows: pd.DataFrame) -> Model:
    """Describe the method as far as these rows bear out. `function` is it as a black box."""
    if not any(hasattr(method.__self__, name) for name in adapters.PREDICTIONS):
        return function
    try:
        owner = describe(method.__self__)
    except ImportError:  # Its library is too old to be read.
        return function
    owner = owner.refine(rows) if owner.refine else owner
    if not len(rows) or (names := _columns_among(owner, rows)) is None:
        return function
    owner, every_column = without_absent(owner, names), columns.evenly_spaced(rows)
    rows = columns.select(every_column, names)
    named = replace(
        function,
        kind=f"{owner.kind}.{method.__name__}",
        signature=owner.signature,
        task=None if owner.multilabel else owner.task,
        power=owner.power if method.__name__ == "predict" else None,
        lifetime_sign=owner.lifetime_sign,
        is_function=True,
    )
    direct: Calls | None
    black_box, direct, returned = named, function.calls, _called(function, rows)
    if returned is None:  # It may want a column that the model does not read, such as a constant.
        black_box, direct, returned = function, None, _called(function, every_column)
    if returned is None:
        return _without_frames(method, named, owner, len(names)) or function
    values = np.asarray(returned)
    may_be_labels = method.__name__ == "predict" and owner.classifies
    if values.dtype.kind != "f" or (may_be_labels and not (values % 1).any()):
        return black_box
    labels = tuple(returned.columns) if isinstance(returned, pd.DataFrame) else None
    for output in _candidates(owner, len(names)):
        calls = Calls(output, direct=direct)
        model = output.attached_to(replace(named, calls=calls, outputs=labels))
        if _agrees(model, rows, values.reshape(len(values), -1)):
            return model
    for call in (owner.calls.raw, owner.calls.response):  # Then a Pipeline's steps run only once.
        if isinstance(call, StagedCall) and direct and np.array_equal(call(rows.copy()), values):
            return replace(black_box, calls=Calls(call, direct=direct), outputs=labels)
    return black_box


def _called(function: Model, rows: pd.DataFrame) -> ArrayLike | None:
    """Return None if the method refuses these rows. A bug is raised when it is next called."""
    try:
        return function.calls.raw(rows.copy())
    except Exception:  # Each library refuses a frame with errors of its own.
        return None


def _without_frames(method: MethodType, named: Model, owner: Model, width: int) -> Model | None:
    """Read a `predict` that takes no such frame, as XGBoost's `Booster`'s, as the response."""
    has_others = any(hasattr(method.__self__, name) for name in adapters.PREDICTIONS[1:])
    if method.__name__ != "predict" or has_others or isinstance(owner.structure, Opaque):
        return None
    response = composition.response(owner, width)
    output = response.select([-1]) if len(owner.classes or ()) == 2 else response
    return output.attached_to(replace(named, calls=Calls(output)))


def _columns_among(owner: Model, rows: pd.DataFrame) -> list[Hashable] | None:
    """Return the model's columns as the rows name them, or None unless the rows have them all."""
    if owner.columns is None:
        return None
    if is_positional(owner, list(rows.columns)):
        return list(rows.columns) if count(owner.columns) == rows.shape[1] else None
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


def _agrees(model: Model, rows: pd.DataFrame, returned: Floats) -> bool:
    """Whether our way gives these values. A method may have been passed because it does not."""
    if isinstance(model.structure, Opaque) or returned.shape != (len(rows), model.n_outputs):
        return False
    if (replica := model.replica) is None:
        return not misses(links.IDENTITY, np.asarray(model.calls.raw(rows.copy())), returned).any()
    try:
        matrix = replica.encode(rows.reset_index(drop=True))
    except ValueError:  # We refuse a dtype that the library takes.
        return False
    slack = replica.expression.rounding(matrix, returned, replica.precision)
    return bool((np.abs(replica.expression.predict(matrix, 1) - returned) <= slack).all())
