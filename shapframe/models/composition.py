"""A wrapper's output as sums and links over the models inside it.

An adapter writes down the formula, and `Formula.describes` does the rest:

    mean([response(describe(member), n) for member in model.estimators_]).describes(black_box)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats, Ints
from shapframe.core import heads, links
from shapframe.core.heads import Affine, Head, Linked
from shapframe.core.links import Link
from shapframe.models.expressions import Composite, Expression, Linear, leaves_of
from shapframe.models.model import Member, Model, Replica, Sum
from shapframe.trees import Ensemble
from shapframe.trees.sums import weighted_sum


@dataclass(frozen=True, eq=False)
class Formula:
    """A head over the raw outputs of some members, laid side by side."""

    members: tuple[Member, ...]
    head: Head
    n_outputs: int

    def then(self, link: Link) -> "Formula":
        if link == links.IDENTITY:
            return self
        return replace(self, head=heads.chain(self.head, Linked(link)))

    def affine(self, weights: ArrayLike, intercept: ArrayLike = 0.0) -> "Formula":
        """`weights` is (its outputs, new outputs), or one number."""
        matrix = np.asarray(weights, dtype=np.float64)
        matrix = matrix if matrix.ndim else matrix * np.eye(self.n_outputs)
        step = Affine(matrix, np.zeros(matrix.shape[1]) + np.asarray(intercept, dtype=np.float64))
        return replace(self, head=heads.chain(self.head, step), n_outputs=matrix.shape[1])

    def select(self, outputs: Sequence[int]) -> "Formula":
        return self.affine(np.eye(self.n_outputs)[:, outputs])

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """The outputs, (rows, outputs), by the members' own predictions."""
        scores = [member.model.raw(_columns_of(member, frame)) for member in self.members]
        return self.head(np.column_stack(scores).astype(np.float64))

    @property
    def has_fast_member(self) -> bool:
        return any(member.model.replica or member.model.sum for member in self.members)

    def sealed(self, n_columns: int) -> "Formula":
        """As one member, so that a sum of such formulas splits although they have links."""
        if isinstance(self.head, Affine):
            return self
        model = Model(self.members[0].model.kind, self, outputs=tuple(range(self.n_outputs)))
        return margin(self.describes(model), n_columns)

    def describes(self, whole: Model) -> Model:
        """`whole`, whose `raw` is this formula, with a replica or a sum where it can have one."""
        whole = _with_checks(whole, self.members)
        affine = self.head if isinstance(self.head, Affine) else None
        replicas = [member.model.replica for member in self.members if member.model.replica]
        if len(replicas) < len(self.members):
            reason = _reason(self.members, splits=affine is not None)
            # Black boxes alone are sampled no faster one by one.
            parts = Sum(self.members, affine) if affine and self.has_fast_member else None
            return replace(whole, replica=None, sum=parts, unsupported_reason=reason)
        replica = self._replica(replicas)
        splits = affine is not None and isinstance(replica.expression, Composite)
        parts = Sum(self.members, affine) if affine and splits else None
        return replace(whole, replica=replica, sum=parts)

    def _replica(self, replicas: list[Replica]) -> Replica:
        starts = np.cumsum([0, *(len(replica.sources) for replica in replicas)]).tolist()
        leaves, features, inner = [], [], []
        for replica, (start, stop) in zip(replicas, pairwise(starts), strict=True):
            for leaf, span in leaves_of(expression := replica.expression):
                leaves.append(leaf)
                features.append(
                    slice(start + span.start, stop if span.stop is None else start + span.stop)
                )
            plain = Affine.identity(expression.n_outputs)
            inner.append(expression.head if isinstance(expression, Composite) else plain)
        widths = [sum(leaf.n_outputs for leaf, _ in leaves_of(r.expression)) for r in replicas]
        head = heads.chain(heads.parallel(inner, widths), self.head)
        pairs = zip(self.members, replicas, strict=True)
        return Replica(
            _simplified(
                Composite(tuple(leaves), tuple(features), head, self.n_outputs), starts[-1]
            ),
            _Encoder(self.members, tuple(replica.encode for replica in replicas)),
            tuple(member.positions[i] for member, replica in pairs for i in replica.sources),
            max(replica.precision for replica in replicas),
        )


def margin(model: Model, positions: Sequence[int] | int) -> Formula:
    """A member's raw output. It reads the wrapper's columns at `positions`, or all of so many."""
    member = Member(model, tuple(range(positions) if isinstance(positions, int) else positions))
    return Formula((member,), Affine.identity(n_outputs(model)), n_outputs(model))


def response(model: Model, positions: Sequence[int] | int) -> Formula:
    """A member's output after its link: for a binary margin, the positive class's alone."""
    if model.response is None:
        return margin(model, positions)
    if model.link == links.UNKNOWN or model.replica is None:  # It is called as a whole.
        opaque = replace(
            model,
            raw=model.response,
            direct_raw=model.direct_response,
            response=None,
            link=links.IDENTITY,
            replica=None,
            sum=None,
            path_dependent=None,
        )
        return margin(opaque, positions)
    return margin(model, positions).then(model.link)


def probabilities(model: Model, positions: Sequence[int] | int) -> Formula:
    """A classifier's `predict_proba`, with a column for every class."""
    formula = response(model, positions)
    return formula.affine([[-1, 1]], [1, 0]) if formula.n_outputs == 1 else formula


def side_by_side(formulas: Sequence[Formula]) -> Formula:
    widths = [sum(n_outputs(member.model) for member in f.members) for f in formulas]
    return Formula(
        tuple(member for formula in formulas for member in formula.members),
        heads.parallel([formula.head for formula in formulas], widths),
        sum(formula.n_outputs for formula in formulas),
    )


def mean(formulas: Sequence[Formula], weights: ArrayLike | None = None) -> Formula:
    shares = np.ones(len(formulas)) if weights is None else np.asarray(weights, dtype=np.float64)
    matrix = np.kron(shares[:, None] / shares.sum(), np.eye(formulas[0].n_outputs))
    return side_by_side(formulas).affine(matrix)


def n_outputs(model: Model) -> int:
    """Of its raw output. One that is not known is taken to be single."""
    return len(model.outputs) if model.outputs else 1


def _columns_of(member: Member, frame: pd.DataFrame) -> pd.DataFrame:
    every = member.positions == tuple(range(frame.shape[1]))
    return frame if every else frame.iloc[:, list(member.positions)]


def _with_checks(whole: Model, members: Sequence[Member]) -> Model:
    """With the labels that any member knows, and the members' notices."""
    levels = {position: list(labels) for position, labels in whole.levels.items()}
    for member in members:
        for i, labels in member.model.levels.items():
            position = member.positions[i]
            levels[position] = list(dict.fromkeys([*levels.get(position, ()), *labels]))
    noticing = [member for member in members if member.model.notice]
    notice = partial(_first_notice, whole.notice, noticing) if noticing else whole.notice
    return replace(whole, levels=levels, notice=notice)


def _first_notice(
    notice: Callable[[pd.DataFrame], str] | None, members: Sequence[Member], frame: pd.DataFrame
) -> str:
    texts = (m.model.notice(_columns_of(m, frame)) for m in members if m.model.notice)
    return (notice(frame) if notice else "") or next(filter(None, texts), "")


def _reason(members: Sequence[Member], splits: bool) -> str:
    """A sum needs no word unless a member does: each takes its own best algorithm."""
    without_replica = [member.model for member in members if member.model.replica is None]
    opaque = max(without_replica, key=lambda model: bool(model.unsupported_reason))
    if opaque.unsupported_reason or splits or not any(m.model.replica for m in members):
        return opaque.unsupported_reason
    return f"a member that is neither trees nor additive ({opaque.kind}) behind a link"


@dataclass(frozen=True, eq=False)
class _Encoder:
    members: tuple[Member, ...]
    encoders: tuple[Callable[[pd.DataFrame], Floats], ...]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        pairs = zip(self.members, self.encoders, strict=True)
        return np.vstack([encode(_columns_of(member, frame)) for member, encode in pairs])


def _simplified(composite: Composite, n_features: int) -> Expression:
    """With a leading affine step folded into the leaves, where all are of one kind."""
    head, leaves = composite.head, composite.leaves
    first, *rest = head.steps if isinstance(head, heads.Chain) else [head]
    if not isinstance(first, Affine):
        return composite
    weights = np.split(first.weights, np.cumsum([leaf.n_outputs for leaf in leaves])[:-1])
    features: list[Ints] = [np.arange(n_features)[span] for span in composite.features]
    merged: Ensemble | Linear
    if len(trees := [leaf for leaf in leaves if isinstance(leaf, Ensemble)]) == len(leaves):
        merged = weighted_sum(trees, weights, features)
    elif len(linear := [leaf for leaf in leaves if isinstance(leaf, Linear)]) == len(leaves):
        coefficients = np.zeros((n_features, len(first.intercept)))
        for leaf, matrix, rows in zip(linear, weights, features, strict=True):
            coefficients[rows] += leaf.coefficients @ matrix
        merged = Linear(
            coefficients, np.concatenate([leaf.intercept for leaf in linear]) @ first.weights
        )
    else:
        return composite
    merged = replace(merged, intercept=merged.intercept + first.intercept)
    if not rest:
        return merged
    return Composite((merged,), (slice(0, n_features),), heads.chain(*rest), composite.n_outputs)
