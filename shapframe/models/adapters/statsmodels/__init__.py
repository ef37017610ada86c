"""statsmodels' results. Most of them predict a function of a linear predictor."""

import re
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.errors import listing
from shapframe.models import composition, estimators
from shapframe.models.adapters import inverse_links, sklearn
from shapframe.models.adapters.statsmodels import designs
from shapframe.models.adapters.statsmodels.designs import ArrayDesign, Design
from shapframe.models.model import Calls, Describe, Model, Opaque, Predict, Signature, UnfittedError

_LINEAR = ("RegressionModel", "RLM", "MixedLM", "PHReg")
_COUNTS = ("CountModel", "Poisson", "GeneralizedPoisson", "NegativeBinomial", "NegativeBinomialP")
_TRUNCATED = "TruncatedLFGeneric"
_LINKED = (*_LINEAR, *_COUNTS, _TRUNCATED, "GLM", "BinaryModel", "MultinomialModel", "BetaModel")
"""The `predict` of these classes is a link of the linear predictor."""
_NOT_ROW_WISE = ("TimeSeriesModel", "_ConditionalModel", "NominalGEE")
"""These predict from dates, not at all, or from a row together with its neighbours."""
_EXPANDING = ("GLMGam", "OrdinalGEE")
"""These add columns for splines or for classes when they fit, and predict only from them all."""
_USUAL_RANGE = (-10.0, 10.0)

is_a = partial(estimators.is_a, library="statsmodels")


def read(results: Any, describe: Describe) -> Model:
    if is_a(results, "Model"):
        raise UnfittedError.of(results, "Pass what fit() returns.")
    if not _takes_design_matrix(results) or not (design := designs.design_of(results)).columns:
        return black_box(results)
    model, classes = results.model, _classes(results.model)
    predict = _Predict(results, design)
    described = Model(
        type(model).__name__,
        Calls(predict.both_classes if len(classes or ()) == 2 else predict),
        Signature(design.columns, fitted_offset=_fitted_offset(model)),
        link=links.of_log_hazard(links.IDENTITY) if is_a(model, "PHReg") else links.IDENTITY,
        outputs=classes,
        classes=classes,
        task="survival" if is_a(model, "PHReg") else None,
        power=_power(model),
        lifetime_sign=-is_a(model, "PHReg"),
    )
    author, parameters = _author(model), np.asarray(results.params, dtype=np.float64)
    if author == "OrderedModel":
        described = _ordinal(described, predict, parameters)
    elif author == "GenericZeroInflated":
        described = _zero_inflated(described, predict, parameters)
    elif author in _LINKED:
        described = _linked(described, predict, parameters)
    else:
        return described
    if not isinstance(described.structure, Opaque) or not described.score:
        return described
    reason = f"terms that join {listing(design.joined_columns())} behind a link"
    return replace(described, structure=Opaque(reason, "scale='link' is exact and fast."))


def black_box(results: Any) -> Model:
    """Describe results by their `predict` alone, if that is a function of a frame's rows."""
    if is_a(model := getattr(results, "model", None), *_NOT_ROW_WISE):
        raise _refusal(model, "do not predict from a frame's rows alone")
    described = sklearn.black_box(results)
    if not is_a(model, *_EXPANDING):
        return described
    return described.with_calls(raw=partial(_predict_expanded, results, described.calls.raw))


def _power(model: Any) -> float | None:
    """Any other model of counts is scored as Poisson's would be."""
    family: Any = getattr(model, "family", None)
    if is_a(model, *_COUNTS) or is_a(family, "Poisson", "NegativeBinomial"):
        return 1.0
    if is_a(family, "Tweedie"):
        return float(family.var_power)
    return 2.0 if is_a(family, "Gamma") else 3.0 if is_a(family, "InverseGaussian") else None


def _predict_expanded(results: Any, predict: Predict, frame: pd.DataFrame) -> Any:
    if frame.shape[1] != (width := len(results.params)):
        raise _refusal(results.model, f"predict only from the {width} columns of their model.exog")
    return predict(frame)


def _refusal(model: Any, reason: str) -> TypeError:
    return TypeError(
        f"The results of this {type(model).__name__} {reason}. "
        "Pass a function that takes a DataFrame and returns a number for each row."
    )


def _author(instance: object) -> str:
    """The name of the class that defines its `predict`, if that class is statsmodels' own."""
    cls = next((c for c in type(instance).__mro__ if "predict" in vars(c)), object)
    return cls.__name__ if cls.__module__.startswith("statsmodels.") else ""


def _takes_design_matrix(results: Any) -> bool:
    """Whether `predict` needs nothing but `exog`, laid out as in training."""
    model = getattr(results, "model", None)
    if not _author(getattr(results, "_results", results)) or not hasattr(model, "data"):
        return False
    takes_exog = "exog" in signature(results.predict).parameters
    return takes_exog and not is_a(model, *_NOT_ROW_WISE, *_EXPANDING)


def _linked(described: Model, predict: "_Predict", parameters: Floats) -> Model:
    model, coefficients = predict.results.model, parameters.reshape(len(parameters), -1)
    if is_a(model, "MultinomialModel"):  # The first class is the reference.
        coefficients = np.pad(coefficients, [(0, 0), (1, 0)])
    score, link = predict.design.linear_predictor(coefficients), _link(model, parameters)
    if link == links.IDENTITY:
        return score.attached_to(described)
    return composition.with_linked_score(score, link, described, partial(predict, which="linear"))


def _ordinal(described: Model, predict: "_Predict", parameters: Floats) -> Model:
    """A class's probability is the distribution's mass between its thresholds, less the score."""
    model = predict.results.model
    score = predict.design.linear_predictor(parameters[:, None])
    thresholds = model.transform_threshold_params(parameters)[1:-1]
    n_cuts = len(thresholds)
    cdf = inverse_links.recognized_link(model.cdf) or Link("cdf", model.cdf)
    differences = np.eye(n_cuts, n_cuts + 1) - np.eye(n_cuts, n_cuts + 1, 1)
    below = score.affine(-np.ones((1, n_cuts)), thresholds).then(cdf)
    output = below.affine(differences, np.eye(n_cuts + 1)[-1])
    # No link leads from one score to several probabilities, and no class has it for its own.
    calls = Calls(partial(predict, which="linpred"))
    latent = replace(described, calls=calls, link=links.UNKNOWN, outputs=(0,), classes=None)
    return replace(output.attached_to(described), score=score.attached_to(latent))


def _zero_inflated(described: Model, predict: "_Predict", parameters: Floats) -> Model:
    """Its mean is that of a count model, times the share of rows that are not certain zeros."""
    model, main = predict.results.model, predict.design
    inflation = ArrayDesign.of_inflation(model, main)
    names, predict = inflation.columns, replace(predict, inflation=inflation)
    described = replace(described, calls=Calls(predict), outputs=(0,)).with_signature(columns=names)
    score = main.linear_predictor(parameters[model.k_inflate :, None])
    gammas = parameters[: model.k_inflate, None]
    if any(term.columns for term in inflation.terms):
        share = inflation.linear_predictor(gammas).affine(-1).then(_link(model.model_infl, gammas))
        terms = [score, share.then(links.log(0)).as_member(estimators.count(names) or 0)]
        score = composition.total(terms)
    else:
        score = score.affine(1, np.log1p(-model.model_infl.cdf(gammas.sum())))
    return composition.with_linked_score(score, links.EXP, described, predict.logarithm)


def _link(model: Any, parameters: Floats) -> Link:
    """Find what leads from the linear predictor to the prediction: statsmodels' inverse link."""
    if is_a(model, "MultinomialModel"):
        return links.SOFTMAX
    link: Any = None
    if is_a(model, "BinaryModel"):
        function = model.cdf
    elif is_a(model, _TRUNCATED):
        function = partial(_mean_at, model, parameters)
    elif is_a(model, "GLM", "BetaModel"):
        link = model.family.link if is_a(model, "GLM") else model.link
        function = link.inverse
    else:
        return links.EXP if is_a(model, "CountModel") else links.IDENTITY
    hints = [links.power(1 / link.power)] if is_a(link, "Power") else []
    if is_a(link, "NegativeBinomial"):
        reciprocal = links.scaled(links.named("reciprocal"), link.alpha)
        hints = [links.chain([links.scaled(links.named("expm1"), -1), reciprocal])]
    known = inverse_links.recognized_link(function, 1, *hints)
    return known or links.tabulated(function, *_score_range(model, parameters))


def _mean_at(model: Any, parameters: Floats, scores: Floats) -> Floats:
    """Return a count model's mean where its linear predictor is these scores."""
    zeros = np.zeros((scores.size, len(parameters) - model.k_extra))
    means = model.predict(parameters, exog=zeros, offset=scores.ravel(), exposure=1.0)
    return np.reshape(means, scores.shape)


def _score_range(model: Any, parameters: Floats) -> tuple[float, float]:
    """Return bounds well beyond the linear predictors of training."""
    if model.exog is None:
        return _USUAL_RANGE
    scores = model.exog @ parameters[: model.exog.shape[1]]
    return 2 * scores.min() - scores.max() - 1, 2 * scores.max() - scores.min() + 1


def _fitted_offset(model: Any) -> str:
    for name in ("exposure", "offset"):
        if np.any(getattr(model, name, None)):  # An exposure is stored as its logarithm.
            return f"an {name}"
    return ""


def _classes(model: Any) -> tuple[Hashable, ...] | None:
    """Return a classifier's labels. Of two, the one that `predict` stands for comes last."""
    target = getattr(model.data, "orig_endog", None)
    if is_a(model, "OrderedModel"):
        return tuple(map(_plain, np.asarray(model.labels).tolist()))
    if is_a(model, "MultinomialModel"):  # It keeps only the labels' text.
        texts = [str(model._ynames_map[k]) for k in range(model.J)]
        if getattr(target, "shape", ())[1:] == (model.J,):
            return _levels(model, texts) or _labels(texts, getattr(target, "columns", ()))
        return _labels(texts, () if target is None else np.ravel(np.asarray(target)))
    if not (is_a(model, "BinaryModel") or is_a(getattr(model, "family", None), "Binomial")):
        return None
    # Of two columns the first counts as the success, also where they are a target's levels.
    names = list(getattr(target, "columns", ()))
    levels = names if set(names) == {0, 1} else _levels(model, names)
    return (levels[1], levels[0]) if len(levels) == 2 else (0, 1)


def _levels(model: Any, names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Return the levels that a formula has made these columns of, such as "repaid[True]"."""
    matches = [re.fullmatch(r"(.+?)\[(.*)\]", str(name), re.DOTALL) for name in names]
    parts = [match.groups() for match in matches if match]
    if not hasattr(model, "formula") or len(parts) < len(names) or len({p[0] for p in parts}) != 1:
        return ()
    sources = [name for name in designs.training_columns(model) if str(name) in parts[0][0]]
    values = model.data.frame[max(sources, key=lambda name: len(str(name)))] if sources else ()
    return _labels([level for _, level in parts], values)


def _labels(texts: Sequence[str], values: Any) -> tuple[Hashable, ...]:
    """Return the value that each text spells. Where it is not among the values, it is parsed."""
    distinct = pd.unique(np.asarray(values, dtype=object)).tolist()
    spelt: dict[str, Hashable] = {"True": True, "False": False}
    spelt |= {text: int(text) for text in texts if re.fullmatch(r"-?\d+", text)}
    spelt |= {str(v): _plain(value) for value in distinct for v in (value, _plain(value))}
    return tuple(spelt.get(text, text) for text in texts)


def _plain(label: Any) -> Hashable:
    """A formula turns whole numbers into floats."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True, eq=False)
class _Predict:
    """The results' own prediction, with no offset and an exposure of 1."""

    results: Any
    design: Design
    inflation: Design | None = None

    def __call__(self, frame: pd.DataFrame, **options: Any) -> Floats:
        results = self.results
        if is_a(results.model, "CountModel"):  # Some would use those of training.
            options |= {"offset": 0.0, "exposure": 1.0}
        if self.inflation:
            options["exog_infl"] = self.inflation.exog(frame)
            # Its `predict` rewrites the count model for a moment, which other threads must not see.
            results = copy(getattr(results, "_results", results))
            results.model = copy(results.model)
            results.model.model_main = copy(results.model.model_main)
        predicted = results.predict(exog=self.design.exog(frame), **options)
        return np.asarray(getattr(predicted, "predicted_values", predicted))

    def both_classes(self, frame: pd.DataFrame) -> Floats:
        return sklearn.both_classes(self(frame))

    def logarithm(self, frame: pd.DataFrame) -> Floats:
        return np.log(self(frame))
