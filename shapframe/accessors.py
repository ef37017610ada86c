"""`df.xai` and `phi.xai`: each method is the function of the same name."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, TypeVar

import pandas as pd
import xarray as xr

from shapframe import (
    conditioners,
    contrasts,
    credit,
    denial,
    explainer,
    interaction,
    plots,
    scoring,
)
from shapframe.analysis import collapse, compare, delta, effect, importance, reasons, spread, style
from shapframe.boosting import fit
from shapframe.plots import report
from shapframe.result import explanations, frames, storage
from shapframe.runtime.imports import when_imported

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
    contrast = _verb(contrasts.contrast)
    rank_conditioners = _verb(conditioners.rank_conditioners)
    denial_reasons = _verb(denial.denial_reasons)


when_imported(
    "dask.dataframe", lambda dd: dd.extensions.register_dataframe_accessor("xai")(FrameAccessor)
)


class PlotAccessor(_Accessor[xr.DataArray]):
    """Plots of a result. Each takes `ax=` and returns the Axes."""

    effect = _verb(plots.effect)
    waterfall = _verb(plots.waterfall)
    beeswarm = _verb(plots.beeswarm)
    importance = _verb(plots.importance)
    bar = _verb(plots.bar)
    dependence = _verb(plots.dependence)
    heatmap = _verb(plots.heatmap)
    interactions = _verb(plots.interactions)
    link = _verb(plots.link)
    compare = _verb(plots.compare)
    contrast = _verb(plots.contrast)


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
    contrast_summary = _verb(spread.contrast_summary)
    contrast_clusters = _verb(spread.contrast_clusters)
    reasons = _verb(reasons.reasons)
    save = _verb(storage.save)
    to_shap = _verb(explanations.to_shap)
    style = _verb(style.style)
    report = _verb(report.report)

    @property
    def plot(self) -> PlotAccessor:
        """The plots, such as `phi.xai.plot.beeswarm()`."""
        return PlotAccessor(self._subject)
