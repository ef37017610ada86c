"""The estimators inside a wrapper, each as the output of the method that the wrapper calls."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.core import columns
from shapframe.core.heads import Affine
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.sklearn.replicas import Encoder
from shapframe.models.calls import Call, EstimatorCaller
from shapframe.models.composition import Composition
from shapframe.models.estimators import boosters_in, count, look_invented, normalize_name
from shapframe.models.model import Calls, Describe, Model, Signature
from shapframe.models.preprocessing import Preprocessor, with_preprocessing
from shapframe.trees import Ensemble


class UnreadableError(Exception):
    """The wrapper stays a black box. The arguments, if any, are those of its `Opaque`."""


@dataclass(frozen=True, eq=False)
class InnerEstimator:
    """An estimator inside a wrapper, its description, and the wrapper's columns that it reads."""

    estimator: Any
    model: Model
    positions: tuple[int, ...]

    @classmethod
    def of(cls, estimator: Any, wrapper: Model, describe: Describe) -> "InnerEstimator":
        """Describe an estimator that is handed the wrapper's input as it is."""
        model, width = describe(estimator), count(wrapper.columns)
        if width is None or count(model.columns) not in (None, width):
            raise UnreadableError
        named = isinstance(model.columns, tuple) and not look_invented(model.columns)
        if named and _spelling(model) != _spelling(wrapper):
            raise UnreadableError
        return cls(estimator, model, tuple(range(width)))

    def on_array(self) -> "InnerEstimator":
        """The same estimator, if it is handed its columns, which may repeat, as an array."""
        positions, order = np.unique(self.positions, return_inverse=True)
        preprocessor = Preprocessor(partial(_take, order), self.model.columns)
        model = with_preprocessing(self.model, preprocessor, Signature(), order.tolist())
        return InnerEstimator(self.estimator, model, tuple(positions.tolist()))

    def output(self, method: str) -> Composition:
        """What that method returns. `predict_proba` has a column for every class."""
        model, classes = self.model, self.model.classes
        if method == "predict" and classes is None:
            return composition.response(model, self.positions)
        if classes is None:
            raise UnreadableError
        if method == "predict_proba":
            read = composition.probabilities if len(classes) > 1 else composition.response
            return read(model, self.positions)
        if method == "decision_function" and self.decides_by_margin:
            return composition.margin(model, self.positions)
        if method == "decision_function" and len(classes) > 2:
            raise UnreadableError
        call = Call(self.estimator, EstimatorCaller.of(self.estimator), method)
        return composition.margin(Model(model.kind, Calls(call)), self.positions)

    @property
    def decides_by_margin(self) -> bool:
        """The margin of a LightGBM forest is the mean of its trees, and its decision their sum."""
        final = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        settings = (b.get_params() for b in boosters_in(final) if hasattr(b, "get_params"))
        forest = any("rf" in (s.get("boosting_type"), s.get("boosting")) for s in settings)
        return self.model.calls.response is not None and not forest

    @property
    def plain_trees(self) -> Ensemble | None:
        """Its trees, if they read the numbers as they are."""
        replica = self.model.replica
        if replica is None or not isinstance(replica.encode, Encoder) or replica.encode.caller:
            return None
        return replica.expression if isinstance(replica.expression, Ensemble) else None


def with_score(wrapper: Model, output: Composition, score: Composition, link: Link) -> Model:
    """Describe a wrapper by its output, and by the score that scale="link" explains.

    The score is computed by the members, since the wrapper has no method that returns it. `link`
    leads from it to the output, as nearly as a function of the score can.
    """
    width, described = score.n_outputs, output.attached_to(wrapper)
    outputs = wrapper.classes[-width:] if wrapper.classes else tuple(range(width))
    is_member = (
        len(score.members) == 1 and isinstance(score.head, Affine) and score.head.is_identity
    )
    paths = score.members[0].model.calls.path_dependent if is_member else None
    inner = replace(wrapper, calls=Calls(score, path_dependent=paths), link=link, outputs=outputs)
    return replace(described, score=score.attached_to(inner))


def _spelling(model: Model) -> list[str] | None:
    return list(map(normalize_name, model.columns)) if isinstance(model.columns, tuple) else None


def _take(positions: Ints, frame: pd.DataFrame) -> Any:
    array = np.asarray(frame)
    if array.dtype == object and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        array = columns.number_matrix(frame).T  # Flags beside numbers, or nullable numbers.
    return array[:, positions]
