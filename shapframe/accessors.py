"""`df.xai` and `phi.xai`: each method is the function of the same name."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, TypeVar

import pandas as pd
import xarray as xr

from shapframe import credit, explainer, interaction, scoring
from shapframe.analysis import collapse, compare, delta, effect, importance, style
from shapframe.boosting import fit
from shapframe.result import frames

Subject = TypeVar("Subject")
Options = ParamSpec("Options")
Answer = TypeVar("Answer")


class _Accessor(Generic[Subject]):
    def __init__(self, subject: Subject) -> None:
        self._subject = subject


def _verb(
    function: Callable[Concatenate[Subject, Options], Answer],
) -> Callable[Concatenate[_Accessor[Subject], Options], Answer]:
    """A method with the function's signature and docstring, whose first argument is the subject."""

    @wraps(function)
    def method(
        self: _Accessor[Subject], /, *args: Options.args, **kwargs: Options.kwargs
    ) -> Answer:
        return function(self._subject, *args, **kwargs)

    return method


@pd.api.extensions.register_dataframe_accessor("xai")
class FrameAccessor(_Accessor[pd.DataFrame]):
    """Fit and explain models from a DataFrame."""

    make_credit = staticmethod(credit.make_credit)
    extend_credit = _verb(credit.extend_credit)
    fit = _verb(fit)
    predict = _verb(scoring.predict)
    evaluate = _verb(scoring.evaluate)
    permutation_importance = _verb(scoring.permutation_importance)
    explain = _verb(explainer.explain)
    interactions = _verb(interaction.interactions)


@xr.register_dataarray_accessor("xai")
class ResultAccessor(_Accessor[xr.DataArray]):
    """Turn Shapley values into tables and pictures."""

    to_frame = _verb(frames.to_frame)
    feature_values = _verb(frames.feature_values)
    check = _verb(frames.check)
    delta_probability = _verb(delta.delta_probability)
    importance = _verb(importance.importance)
    effect = _verb(effect.effect)
    collapse = _verb(collapse.collapse)
    compare = _verb(compare.compare)
    style = _verb(style.style)
