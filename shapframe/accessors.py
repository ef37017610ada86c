"""`df.xai` and `phi.xai`: each method is the function of the same name."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, TypeVar

import pandas as pd
import xarray as xr

from shapframe import plot
from shapframe.analysis import collapse, compare, delta, effect, importance, style
from shapframe.analysis.contrasts import contrast_clusters, contrast_summary
from shapframe.analysis.pairs import strongest_pairs
from shapframe.analysis.ratios import ratios
from shapframe.auditing.page import audit
from shapframe.boosting import fit
from shapframe.core.boundary import takes_any_frame
from shapframe.datasets import credit
from shapframe.decisions import denial, reasons
from shapframe.decisions.points import points
from shapframe.decisions.recourse import recourse
from shapframe.explainers import conditioners, contrasts, explainer, interactions
from shapframe.inspection import folds, scoring
from shapframe.inspection.correlation import correlated_groups
from shapframe.inspection.disparity import disparity
from shapframe.inspection.drift import drift
from shapframe.inspection.feature_selection import select_features
from shapframe.inspection.gaps import gaps
from shapframe.inspection.monotonicity import monotonicity
from shapframe.inspection.partial_dependence import partial_dependence
from shapframe.inspection.proxies import proxies
from shapframe.inspection.refit_importance import refit_importance
from shapframe.inspection.weak_spots import weak_spots
from shapframe.reports.report import report
from shapframe.result import explanations, frames
from shapframe.runtime.imports import when_imported
from shapframe.storage import results as storage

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

    converting = takes_any_frame(function)

    @wraps(function)
    def method(
        self: _Accessor[Subject], /, *args: Options.args, **kwargs: Options.kwargs
    ) -> Answer:
        return converting(self._subject, *args, **kwargs)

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
    explain_folds = _verb(folds.explain_folds)
    interactions = _verb(interactions.interactions)
    contrast = _verb(contrasts.contrast)
    rank_conditioners = _verb(conditioners.rank_conditioners)
    gaps = _verb(gaps)
    drift = _verb(drift)
    proxies = _verb(proxies)
    partial_dependence = _verb(partial_dependence)
    monotonicity = _verb(monotonicity)
    disparity = _verb(disparity)
    refit_importance = _verb(refit_importance)
    weak_spots = _verb(weak_spots)
    select_features = _verb(select_features)
    correlated_groups = _verb(correlated_groups)
    audit = _verb(audit)
    denial_reasons = _verb(denial.denial_reasons)
    recourse = _verb(recourse)


when_imported(
    "dask.dataframe", lambda dd: dd.extensions.register_dataframe_accessor("xai")(FrameAccessor)
)
when_imported("polars", lambda pl: pl.api.register_dataframe_namespace("xai")(FrameAccessor))


class PlotAccessor(_Accessor[xr.DataArray]):
    """Plots of a result. Each takes `ax=` and returns the Axes."""

    effect = _verb(plot.effect)
    waterfall = _verb(plot.waterfall)
    beeswarm = _verb(plot.beeswarm)
    importance = _verb(plot.importance)
    bar = _verb(plot.bar)
    dependence = _verb(plot.dependence)
    heatmap = _verb(plot.heatmap)
    interactions = _verb(plot.interactions)
    link = _verb(plot.link)
    compare = _verb(plot.compare)
    contrast = _verb(plot.contrast)
    partial_dependence = _verb(plot.partial_dependence)
    gaps = _verb(plot.gaps)


@xr.register_dataarray_accessor("xai")
class ResultAccessor(_Accessor[xr.DataArray]):
    """Turn Shapley values into tables and pictures."""

    to_frame = _verb(frames.to_frame)
    feature_values = _verb(frames.feature_values)
    check = _verb(frames.check)
    delta_probability = _verb(delta.delta_probability)
    ratios = _verb(ratios)
    importance = _verb(importance.importance)
    effect = _verb(effect.effect)
    collapse = _verb(collapse.collapse)
    compare = _verb(compare.compare)
    contrast_summary = _verb(contrast_summary)
    contrast_clusters = _verb(contrast_clusters)
    points = _verb(points)
    reasons = _verb(reasons.reasons)
    strongest_pairs = _verb(strongest_pairs)
    save = _verb(storage.save)
    to_shap = _verb(explanations.to_shap)
    style = _verb(style.style)
    report = _verb(report)

    @property
    def plot(self) -> PlotAccessor:
        """The plots, such as `phi.xai.plot.beeswarm()`."""
        return PlotAccessor(self._subject)
