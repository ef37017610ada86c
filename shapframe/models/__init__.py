"""What is explained: any model, described in one way."""

from shapframe.boosting import BoostedTrees
from shapframe.models import boosted
from shapframe.models.model import Model


def describe(model: object) -> Model:
    """Read a fitted model, or wrap a function of a DataFrame."""
    if isinstance(model, BoostedTrees):
        return boosted.read(model)
    if callable(model):
        return Model(getattr(model, "__name__", type(model).__name__), raw=model)
    raise TypeError(
        f"Cannot explain a {type(model).__name__}. Pass a fitted model, or a function that takes "
        "a DataFrame and returns a number for each row."
    )
