"""shapframe's own `BoostedTrees`."""

from functools import partial

from shapframe.boosting import BoostedTrees
from shapframe.core import columns, links
from shapframe.models.model import Model, Replica


def read(model: BoostedTrees) -> Model:
    classes = None if model.classes_ is None else tuple(model.classes_.tolist())
    encode = partial(columns.encode, columns=model.columns)
    return Model(
        kind="BoostedTrees",
        raw=model.logit,
        response=model.proba if classes else None,
        link=links.named(model.link),
        columns=tuple(model.features),
        outputs=classes[-model.ensemble.n_outputs :] if classes else (model.target,),
        classes=classes,
        target=model.target,
        replica=Replica(model.ensemble, encode, tuple(range(len(model.columns)))),
        background=model.background,
        levels={i: column.levels for i, column in enumerate(model.columns) if column.levels},
    )
