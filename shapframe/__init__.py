"""Explain tabular models from a DataFrame. Importing this adds the `xai` accessors."""

from shapframe import _moved, plot
from shapframe import accessors as accessors
from shapframe import mlflow as mlflow
from shapframe._version import __version__
from shapframe.analysis.collapse import collapse, dummy_groups
from shapframe.analysis.compare import compare
from shapframe.analysis.contrasts import contrast_clusters, contrast_summary
from shapframe.analysis.delta import delta_probability
from shapframe.analysis.effect import effect
from shapframe.analysis.fitted_link import fit_link
from shapframe.analysis.importance import importance
from shapframe.analysis.pairs import strongest_pairs
from shapframe.analysis.ratios import ratios
from shapframe.analysis.style import style
from shapframe.auditing.page import audit
from shapframe.binding.methods import Method
from shapframe.boosting import BoostedTrees, fit, load_model
from shapframe.datasets.credit import FORM, LEGIT, extend_credit, make_credit, true_logit
from shapframe.decisions.denial import DenialReasons, denial_reasons
from shapframe.decisions.loading import load_explainer
from shapframe.decisions.points import points
from shapframe.decisions.reasons import reasons
from shapframe.decisions.recourse import recourse
from shapframe.errors import (
    EfficiencyError,
    FieldError,
    FileFormatError,
    ModelMismatchError,
    ShapframeWarning,
)
from shapframe.explainers.conditioners import rank_conditioners
from shapframe.explainers.contrasts import contrast
from shapframe.explainers.explainer import Explainer, explain
from shapframe.explainers.interactions import interactions
from shapframe.explainers.results import from_spark
from shapframe.inspection.correlation import correlated_groups
from shapframe.inspection.disparity import disparity
from shapframe.inspection.drift import drift
from shapframe.inspection.feature_selection import select_features
from shapframe.inspection.folds import explain_folds
from shapframe.inspection.gaps import gaps
from shapframe.inspection.monotonicity import monotonicity
from shapframe.inspection.partial_dependence import partial_dependence
from shapframe.inspection.proxies import proxies
from shapframe.inspection.refit_importance import refit_importance
from shapframe.inspection.scoring import evaluate, permutation_importance, predict
from shapframe.inspection.weak_spots import weak_spots
from shapframe.models.custom import Formula, member
from shapframe.models.derived import derive
from shapframe.reports.report import report
from shapframe.result.explanations import from_shap, to_shap
from shapframe.result.frames import check, feature_values, to_frame
from shapframe.result.importing import from_values
from shapframe.service import app
from shapframe.storage.results import load, save
from shapframe.warming import warm_up

_moved.keep_importable()

__all__ = [
    "FORM",
    "LEGIT",
    "BoostedTrees",
    "DenialReasons",
    "EfficiencyError",
    "Explainer",
    "FieldError",
    "FileFormatError",
    "Formula",
    "Method",
    "ModelMismatchError",
    "ShapframeWarning",
    "__version__",
    "app",
    "audit",
    "check",
    "collapse",
    "compare",
    "contrast",
    "contrast_clusters",
    "contrast_summary",
    "correlated_groups",
    "delta_probability",
    "denial_reasons",
    "derive",
    "disparity",
    "drift",
    "dummy_groups",
    "effect",
    "evaluate",
    "explain",
    "explain_folds",
    "extend_credit",
    "feature_values",
    "fit",
    "fit_link",
    "from_shap",
    "from_spark",
    "from_values",
    "gaps",
    "importance",
    "interactions",
    "load",
    "load_explainer",
    "load_model",
    "make_credit",
    "member",
    "monotonicity",
    "partial_dependence",
    "permutation_importance",
    "plot",
    "points",
    "predict",
    "proxies",
    "rank_conditioners",
    "ratios",
    "reasons",
    "recourse",
    "refit_importance",
    "report",
    "save",
    "select_features",
    "strongest_pairs",
    "style",
    "to_frame",
    "to_shap",
    "true_logit",
    "warm_up",
    "weak_spots",
]
