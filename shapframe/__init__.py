"""Explain tabular models from a DataFrame. Importing this adds the `xai` accessors."""

from shapframe import accessors as accessors
from shapframe._version import __version__
from shapframe.analysis.collapse import collapse, dummy_groups
from shapframe.analysis.compare import compare
from shapframe.analysis.delta import delta_probability
from shapframe.analysis.effect import effect
from shapframe.analysis.fitted_link import fit_link
from shapframe.analysis.importance import importance
from shapframe.analysis.style import style
from shapframe.boosting import BoostedTrees, fit
from shapframe.credit import FORM, LEGIT, extend_credit, make_credit, true_logit
from shapframe.errors import EfficiencyError, ModelMismatchError, ShapframeWarning
from shapframe.explainer import Explainer, explain
from shapframe.interaction import interactions
from shapframe.methods import Method
from shapframe.result.frames import check, feature_values, to_frame
from shapframe.scoring import evaluate, permutation_importance, predict

__all__ = [
    "FORM",
    "LEGIT",
    "BoostedTrees",
    "EfficiencyError",
    "Explainer",
    "Method",
    "ModelMismatchError",
    "ShapframeWarning",
    "__version__",
    "check",
    "collapse",
    "compare",
    "delta_probability",
    "dummy_groups",
    "effect",
    "evaluate",
    "explain",
    "extend_credit",
    "feature_values",
    "fit",
    "fit_link",
    "importance",
    "interactions",
    "make_credit",
    "permutation_importance",
    "predict",
    "style",
    "to_frame",
    "true_logit",
]
