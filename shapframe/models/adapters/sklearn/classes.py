"""Which of scikit-learn's classes an object is, found without importing scikit-learn."""

from collections.abc import Sequence
from typing import Any

from shapframe.core import links

_PREDICTION = {
    "predict",
    "predict_proba",
    "decision_function",
    "_decision_function",
    "_linear_predictor",
    "_predict_proba_lr",
    "_preprocess_X",
    "_raw_predict",
    "_raw_predict_init",
    "_validate_X_predict",
}
_LOSS_LINKS = {
    "IdentityLink": links.IDENTITY,
    "LogLink": links.EXP,
    "LogitLink": links.LOGISTIC,
    "HalfLogitLink": links.logistic(2),
    "MultinomialLogit": links.SOFTMAX,
}


def is_stock(cls: type) -> bool:
    """Whether scikit-learn itself defines the class."""
    return cls.__module__.startswith("sklearn.")


def is_known(cls: type) -> bool:
    """Whether it is scikit-learn's, or the Pipeline that differs only in skipping samplers."""
    return is_stock(cls) or cls.__module__ == "imblearn.pipeline"


def is_a(model: object, *names: str) -> bool:
    """Whether the model derives from one of these scikit-learn classes."""
    return any(cls.__name__ in names and is_stock(cls) for cls in type(model).__mro__)


def predicts_as(model: object, *names: str) -> bool:
    """Whether it derives from one of these classes, and overrides no part of their prediction."""
    if not is_a(model, *names):
        return False
    additions = [model, *(cls for cls in type(model).__mro__ if not is_known(cls))]
    return all(_PREDICTION.isdisjoint(vars(addition)) for addition in additions)


def require_fitted(model: object) -> None:
    """Refuse an unfitted scikit-learn predictor. Other objects need not show that they are fit."""
    if not any(is_stock(cls) and "predict" in vars(cls) for cls in type(model).__mro__):
        return
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ValueError(
            f"This {type(model).__name__} is not fitted. Call its fit method first."
        ) from None


def unwrap(model: Any) -> Any:
    """The estimator that a search or a `FrozenEstimator` hands its calls to."""
    if predicts_as(model, "FrozenEstimator"):
        return unwrap(model.estimator)
    if predicts_as(model, "BaseSearchCV"):
        require_fitted(model)
        return unwrap(model.best_estimator_)
    return model


def active_steps(steps: Sequence[tuple[str, Any]]) -> list[Any]:
    """The named steps that do something at prediction, unwrapped. Samplers do not."""
    active = (unwrap(step) for _, step in steps if step is not None and not isinstance(step, str))
    return [s for s in active if hasattr(s, "transform") or not hasattr(s, "fit_resample")]


def loss_link(loss: Any) -> links.Link:
    """The link of one of scikit-learn's loss objects."""
    return _LOSS_LINKS.get(type(loss.link).__name__, links.UNKNOWN)
