"""The estimators inside a wrapper, each as a formula for the method that the wrapper calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.heads import Affine
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.sklearn.calls import Call, InputAdapter
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.adapters.sklearn.names import (
    boosters_in,
    fitted_columns,
    look_invented,
    normalize_name,
)
from shapframe.models.adapters.sklearn.preprocessing import Preprocessor, behind
from shapframe.models.adapters.sklearn.provenance import count
from shapframe.models.composition import Formula
from shapframe.models.model import Describe, Model, Replica
from shapframe.trees import Ensemble
from shapframe.trees.sums import weighted_sum


class UnreadableError(Exception):
    """The wrapper stays a black box. A message is its `Model.unsupported_reason`."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """An estimator inside a wrapper, its description, and the wrapper's columns that it reads."""

    estimator: Any
    model: Model
    positions: tuple[int, ...]

    @classmethod
    def on_frame(cls, estimator: Any, whole: Model, describe: Describe) -> "Fitted":
        """One that is handed the wrapper's input as it is."""
        model, width = describe(estimator), count(whole.columns)
        if width is None or count(model.columns) not in (None, width):
            raise UnreadableError
        named = isinstance(model.columns, tuple) and not look_invented(model.columns)
        if named and _spelling(model) != _spelling(whole):
            raise UnreadableError
        return cls(estimator, model, tuple(range(width)))

    def on_array(self) -> "Fitted":
        """As one that is handed those columns, which may repeat, as an array."""
        positions, order = np.unique(self.positions, return_inverse=True)
        adapter = InputAdapter(None, (_Take(order),))
        model = behind(self.model, Preprocessor(adapter, self.model.columns), order)
        return Fitted(self.estimator, model, tuple(positions.tolist()))

    def output(self, method: str) -> Formula:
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
        call = Call(self.estimator, method, InputAdapter(fitted_columns(self.estimator)))
        return composition.margin(Model(model.kind, call), self.positions)

    @property
    def decides_by_margin(self) -> bool:
        """The margin of a LightGBM forest is the mean of its trees, and its decision their sum."""
        final = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        settings = (b.get_params() for b in boosters_in(final) if hasattr(b, "get_params"))
        forest = any("rf" in (s.get("boosting_type"), s.get("boosting")) for s in settings)
        return self.model.response is not None and not forest

    @property
    def plain_trees(self) -> Ensemble | None:
        """Its trees, if they read the numbers as they are."""
        replica = self.model.replica
        if replica is None or not isinstance(replica.encode, Encoder):
            return None
        plain = getattr(replica.encode.model, "_preprocessor", None) is None
        return replica.expression if plain and isinstance(replica.expression, Ensemble) else None


def _spelling(model: Model) -> list[str] | None:
    return list(map(normalize_name, model.columns)) if isinstance(model.columns, tuple) else None


@dataclass(frozen=True, eq=False)
class _Take:
    positions: Ints

    def transform(self, frame: Any) -> Any:
        numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
        array = np.asarray(frame)
        if numeric and array.dtype == object:  # Flags beside numbers, or nullable numbers.
            array = columns.number_matrix(frame).T
        return array[:, self.positions]


def pooled(
    whole: Model, members: Sequence[Fitted], trees: Sequence[Ensemble], weights: Sequence[Floats]
) -> Model:
    """A weighted sum of plain trees. However many there are, they share one matrix."""
    ensemble = weighted_sum(trees, weights, [np.array(member.positions) for member in members])
    first = members[0].model.replica
    assert first is not None
    replica = Replica(ensemble, first.encode, tuple(range(count(whole.columns) or 0)))
    return replace(
        whole, replica=replica, outputs=whole.outputs or tuple(range(ensemble.n_outputs))
    )


def with_score(whole: Model, output: Formula, score: Formula, link: Link) -> Model:
    """`whole` with its formula, and its score for scale="link"."""
    outputs = whole.classes[-score.n_outputs :] if whole.classes else tuple(range(score.n_outputs))
    inner = replace(whole, raw=score, response=None, link=link, outputs=outputs)
    described = output.describes(whole)
    member = score.members[0].model
    unchanged = (
        len(score.members) == 1 and isinstance(score.head, Affine) and score.head.is_identity
    )
    inner = replace(score.describes(inner), levels=member.levels, notice=member.notice)
    inner = replace(inner, path_dependent=member.path_dependent) if unchanged else inner
    return replace(described, score=inner, levels=member.levels, notice=member.notice)
