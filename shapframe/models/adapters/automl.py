"""What the adapters of FLAML and PyCaret share: a fitted model behind a library's own steps."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from shapframe.core import links
from shapframe.models.adapters.sklearn import positive_class
from shapframe.models.calls import Call, EstimatorCaller
from shapframe.models.model import Calls, Model, Signature, Source
from shapframe.models.preprocessing import Preprocessor, with_preprocessing


def from_outside(wrapper: Any, signature: Signature, classes: Sequence[Hashable] | None) -> Model:
    """Describe the wrapper by its own prediction: a classifier's probabilities, if it has any."""
    has_probabilities = classes is not None and hasattr(wrapper, "predict_proba")
    method = "predict_proba" if has_probabilities else "decision_function" if classes else "predict"
    calls = Calls(Call(wrapper, EstimatorCaller(signature.columns), method))
    labels = tuple(classes) if classes else None
    outputs = labels[1:] if labels and len(labels) == 2 and not has_probabilities else labels
    described = Model(type(wrapper).__name__, calls, signature, outputs=outputs)
    return replace(described, classes=labels if has_probabilities else None)


def around(
    outside: Model,
    inner: Model,
    transform: Callable[[pd.DataFrame], Any],
    sources: Sequence[Source],
) -> Model:
    """Put the wrapper's steps before the model inside it, to be guarded by `outside`'s call."""
    own = outside.calls.raw
    assert isinstance(own, Call)
    preprocessor = Preprocessor(transform, inner.columns)
    model = with_preprocessing(inner, preprocessor, outside.signature, sources)
    if inner.classes and outside.classes:
        model = _relabelled(model, dict(zip(inner.classes, outside.classes, strict=True)))
        own = replace(own, arrange=positive_class) if inner.n_outputs == 1 else own
    model = replace(model, kind=outside.kind)
    if inner.calls.response is None:
        return model.with_calls(raw=own)
    # The wrapper has no margin. So a link that misses its prediction is an error of our copy,
    # which the guard must refuse, and no reason to call the link unknown.
    return replace(model.with_calls(response=own), link_is_confirmed=inner.link != links.UNKNOWN)


def _relabelled(model: Model, labels: Mapping[Hashable, Hashable]) -> Model:
    return replace(
        model,
        outputs=model.outputs and tuple(labels.get(k, k) for k in model.outputs),
        classes=model.classes and tuple(labels[k] for k in model.classes),
        score=model.score and _relabelled(model.score, labels),
    )
