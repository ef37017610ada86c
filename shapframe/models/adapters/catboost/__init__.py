"""CatBoost's classifiers, regressors, rankers and bare models."""

from functools import partial
from typing import Any

from shapframe.models.adapters.catboost import dumps, native
from shapframe.models.adapters.catboost.combinations import replicate_combined
from shapframe.models.adapters.catboost.inputs import Inputs
from shapframe.models.adapters.catboost.outputs import Outputs, predict
from shapframe.models.adapters.catboost.splits import combines_columns
from shapframe.models.adapters.catboost.trees import has_weights, replicate
from shapframe.models.model import Describe, Model, Replica

OLDEST = ("CatBoost", (1, 2))


def read(model: Any, describe: Describe) -> Model:
    kind = type(model).__name__
    if not model.is_fitted():
        raise ValueError(f"This {kind} is not fitted. Call its fit method first.")
    dump = dumps.export(model)
    inputs, outputs = Inputs.of(model, dump), Outputs.of(model)
    native_predict = partial(predict, model, inputs, outputs.positions)
    direct_predict = partial(predict, model, None, outputs.positions)
    unsupported_reason = _unsupported_reason(inputs, dump)
    replica = _replica(inputs, dump)
    return Model(
        kind=kind,
        raw=partial(native_predict, "RawFormulaVal"),
        response=partial(native_predict, outputs.response) if outputs.response else None,
        link=outputs.link,
        columns=inputs.names if _has_names(inputs, dump) else len(inputs.names),
        normalize_name=str,
        outputs=outputs.labels,
        classes=outputs.classes,
        replica=replica,
        unsupported_reason="" if replica else unsupported_reason,
        path_dependent=native.path_dependent(model, inputs, dump) if unsupported_reason else None,
        direct_raw=partial(direct_predict, "RawFormulaVal"),
        direct_response=partial(direct_predict, outputs.response) if outputs.response else None,
        multilabel=outputs.multilabel,
    )


def _replica(inputs: Inputs, dump: dumps.Dump | None) -> Replica | None:
    if dump is None or not has_weights(dump):
        return None
    return replicate_combined(dump, inputs) if combines_columns(dump) else replicate(dump, inputs)


def _unsupported_reason(inputs: Inputs, dump: dumps.Dump | None) -> str:
    """Why the tree engine cannot take the whole model."""
    if dump is None:
        return "text features" if inputs.texts else "embedding features"
    if combines_columns(dump):
        return "splits on combined categories"
    return "" if has_weights(dump) else "leaves without training weights"


def _has_names(inputs: Inputs, dump: dumps.Dump | None) -> bool:
    """CatBoost reports a nameless column by its position. Only a dump tells 0 from no name."""
    if inputs.names != tuple(map(str, range(len(inputs.names)))):
        return True
    features = dumps.features(dump, "float_features", "categorical_features") if dump else []
    return any(feature.get("feature_id") for feature in features)
