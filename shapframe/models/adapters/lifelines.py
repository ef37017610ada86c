"""lifelines' Cox models, whose margin is the logarithm of the partial hazard."""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models import estimators
from shapframe.models.adapters.statsmodels.designs import ArrayDesign, Design, FormulaDesign
from shapframe.models.model import Calls, Describe, Model, Signature, UnfittedError

_METHODS = ("predict_log_partial_hazard", "predict_partial_hazard")

is_a = partial(estimators.is_a, library="lifelines")


def read(model: Any, describe: Describe) -> Model:
    described = black_box(model)
    if _overrides_prediction(model):
        return described
    design, slopes = _design(model), model.params_
    names = _spec(model) if isinstance(design, ArrayDesign) else list(_spec(model).column_names)
    # A formula's intercept has no coefficient. The hazard is relative to the training rows' mean.
    margin = design.linear_predictor(slopes.reindex(names, fill_value=0).to_numpy()[:, None])
    return margin.affine(1, -slopes.to_numpy() @ model._norm_mean.to_numpy()).attached_to(described)


def black_box(model: Any) -> Model:
    """Describe a Cox model by its own predictions. Any other fitter is refused."""
    if not is_a(model, "CoxPHFitter", "CoxTimeVaryingFitter"):
        _refuse(model)
    if not hasattr(model, "params_"):
        raise UnfittedError.of(model)
    if getattr(model, "baseline_estimation_method", "breslow") != "breslow":
        _refuse(model, " with a parametric baseline")
    design = _design(model)
    margin, hazard = (_Predict(model, design, name) for name in _METHODS)
    return Model(
        type(model).__name__,
        Calls(margin, hazard),
        Signature(design.columns),
        link=links.of_log_hazard(links.EXP),
        outputs=(0,),
        task="survival",
        lifetime_sign=-1,
    )


def _overrides_prediction(model: Any) -> bool:
    subclasses = (cls for cls in type(model).__mro__ if not cls.__module__.startswith("lifelines"))
    return any(name in vars(cls) for cls in subclasses for name in _METHODS)


def _refuse(model: Any, detail: str = "") -> NoReturn:
    raise TypeError(
        f"Of lifelines' models, only semi-parametric Cox models are read, and this is a "
        f"{type(model).__name__}{detail}. Pass a function that gives a number for each row, such "
        "as model.predict_median, with features=."
    )


def _spec(model: Any) -> Any:
    """The names of its columns, or formulaic's description of its formula."""
    return model.regressors.mappings["beta_"]


def _design(model: Any) -> Design:
    spec = _spec(model)
    if isinstance(spec, list):
        return ArrayDesign(tuple(spec), list(range(len(spec))))
    # This is all that a design reads of a statsmodels model: the formula and the columns' names.
    data = SimpleNamespace(model_spec=spec, frame=list(map(str, spec.required_variables)))
    return FormulaDesign(SimpleNamespace(data=data))


@dataclass(frozen=True, eq=False)
class _Predict:
    model: Any
    design: Design
    method: str

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """A formula would drop the rows with a missing value, so the terms are checked first."""
        terms = [i for i, term in enumerate(self.design.terms) if term.columns]
        self.design.matrix(terms, frame)
        rows = self.design.exog(frame)
        if isinstance(self.design, ArrayDesign):
            rows = pd.DataFrame(rows, columns=_spec(self.model))
        return np.asarray(getattr(self.model, self.method)(rows))
