"""optbinning's Scorecard: a linear model of one number for each binned column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from shapframe.models.adapters import sklearn
from shapframe.models.adapters.sklearn.calls import positive_class
from shapframe.models.model import Describe, Model


def read(model: Any, describe: Describe) -> Model:
    if not any(cls.__name__ == "Scorecard" for cls in type(model).__mro__):
        return sklearn.read(model, describe)
    if getattr(model, "estimator_", None) is None:
        raise ValueError(f"This {type(model).__name__} is not fitted. Call its fit method first.")
    inner, process = describe(model.estimator_), model.binning_process_
    names = tuple(pd.Index(process.variable_names).tolist())
    selected = process.get_support(indices=True).tolist()
    replica = inner.replica and replace(
        inner.replica,
        encode=_OfBins(model, inner.replica.encode),
        sources=tuple(selected[i] for i in inner.replica.sources),
    )
    described = Model(
        type(model).__name__,
        _OfBins(model, inner.raw),
        inner.response and _OfBins(model, inner.response),
        inner.link,
        columns=names,
        optional=frozenset(range(len(names))) - set(selected),
        outputs=inner.outputs,
        classes=inner.classes,
        replica=replica,
    )
    if inner.classes:
        margin, response = _Direct(model, "decision_function"), _Direct(model, "predict_proba")
        return replace(described, direct_raw=margin, direct_response=response)
    if inner.response:
        return replace(described, direct_response=_Direct(model, "predict"))
    return replace(described, direct_raw=_Direct(model, "predict"))


def _complete(scorecard: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """It asks for the columns that it did not select, too, and never reads them."""
    return frame.reindex(columns=scorecard.binning_process_.variable_names)


@dataclass(frozen=True, eq=False)
class _OfBins:
    """A function of the weights of evidence, or of the bins' means."""

    scorecard: Any
    function: Callable[[pd.DataFrame], Any]

    def __call__(self, frame: pd.DataFrame) -> Any:
        card = self.scorecard
        return self.function(
            card.binning_process_.transform(
                frame, metric_special=card._metric_special, metric_missing=card._metric_missing
            )
        )


@dataclass(frozen=True, eq=False)
class _Direct:
    scorecard: Any
    method: str

    def __call__(self, frame: pd.DataFrame) -> Any:
        predict = getattr(self.scorecard, self.method)
        return positive_class(predict(_complete(self.scorecard, frame)))
