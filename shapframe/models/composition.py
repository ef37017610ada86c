"""A wrapper's output, as sums and links over the models inside it.

An adapter writes the composition down, and attaches it to the wrapper as a black box:

    mean([response(describe(member), n) for member in model.estimators_]).attached_to(black_box)

The members' replicas are then joined into one. A member without a replica is an opaque leaf. In a
sum it is explained alone, and under a link or in a product it makes the whole opaque.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core import heads, links
from shapframe.core.heads import Affine, Head, Linked, Product
from shapframe.core.links import Link
from shapframe.models.expressions import Composite, Linear
from shapframe.models.model import Calls, Encode, Member, Model, Opaque, Predict, Replica, Structure
from shapframe.models.tracing import merged_levels


@dataclass(frozen=True, eq=False)
class Composition(Structure):
    """A head over the raw outputs of some members, laid side by side.

    A model keeps it as its structure only if it is a sum whose members need different algorithms.
    """

    members: tuple[Member, ...]
    head: Head
    n_outputs: int
    joined: Replica | None = None
    """The members' replicas as one, once it is attached to a model, unless a member is opaque."""

    def then(self, link: Link) -> "Composition":
        if link == links.IDENTITY:
            return self
        return Composition(self.members, heads.chain(self.head, Linked(link)), self.n_outputs)

    def affine(self, weights: ArrayLike, intercept: ArrayLike = 0.0) -> "Composition":
        """Mix the outputs by `weights`, which is (its outputs, new outputs) or one number."""
        matrix = np.asarray(weights, dtype=np.float64)
        matrix = matrix if matrix.ndim else matrix * np.eye(self.n_outputs)
        step = Affine(matrix, np.zeros(matrix.shape[1]) + np.asarray(intercept, dtype=np.float64))
        return Composition(self.members, heads.chain(self.head, step), matrix.shape[1])

    def select(self, outputs: Sequence[int]) -> "Composition":
        return self.affine(np.eye(self.n_outputs)[:, outputs])

    def for_both_classes(self) -> "Composition":
        """Put the other class's probability before the positive one's, if that stands alone."""
        return self.affine([[-1, 1]], [1, 0]) if self.n_outputs == 1 else self

    def as_member(self, n_columns: int) -> "Composition":
        """Hide its links inside one member, so that a sum of such terms can still be split."""
        if isinstance(self.head, Affine):
            return self
        return margin(self.attached_to(Model(self.members[0].model.kind, Calls(self))), n_columns)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """Return the outputs, (rows, outputs), by the members' own predictions."""
        scores = [member.model.calls.raw(member.select(frame)) for member in self.members]
        return self.head(np.column_stack(scores).astype(np.float64))

    @property
    def replica(self) -> Replica | None:
        return self.joined

    @property
    def opaque(self) -> Opaque | None:
        parts = [part for member in self.members if (part := member.model.structure.opaque)]
        return max(parts, key=lambda part: bool(part.reason), default=None)

    def renumbered(self, positions: Mapping[int, int]) -> "Composition":
        """A member that loses columns has them as optional too, and is narrowed when solved."""
        members = tuple(
            Member(member.model, tuple(positions[i] for i in member.positions if i in positions))
            for member in self.members
        )
        joined = self.joined and self.joined.renumbered(positions)
        return replace(self, members=members, joined=joined)

    def attached_to(self, model: Model) -> Model:
        """Return the model, whose raw output this composition gives, with the best structure.

        The positive class's probability alone may stand for a model's two probabilities. Outputs
        that have no labels are numbered.
        """
        complete = self.for_both_classes() if _has_two_probabilities(model) else self
        model = _with_members(model, self.members).with_outputs(self.n_outputs)
        return replace(model, structure=complete._structure())

    def _structure(self) -> Structure:
        is_sum = isinstance(self.head, Affine)
        if (opaque := self.opaque) is None:
            joined = self._joined_replicas()
            needs_several_algorithms = is_sum and isinstance(joined.expression, Composite)
            return replace(self, joined=joined) if needs_several_algorithms else joined
        models = [member.model for member in self.members]
        if is_sum:  # Black boxes alone are sampled no faster one by one.
            return opaque if all(isinstance(m.structure, Opaque) for m in models) else self
        if opaque.reason or not any(model.replica for model in models):
            return opaque
        kind = next(model.kind for model in models if model.replica is None)
        return Opaque(
            f"a member that is neither trees nor additive ({kind}) behind a link or in a product",
            "Trees or a linear model in its place would make it fast.",
        )

    def _joined_replicas(self) -> Replica:
        """Lay the members' features end to end, and put all their leaves under one head."""
        replicas = [r.renumbered(m.positions) for m in self.members if (r := m.model.replica)]
        leaves, features, inner_heads, widths, start = [], [], [], [], 0
        for replica in replicas:
            expression, n_features = replica.expression, len(replica.sources)
            for leaf, span in expression.parts:
                first, last, _ = span.indices(n_features)
                leaves.append(leaf)
                features.append(slice(start + first, start + last))
            widths.append(sum(leaf.n_outputs for leaf, _ in expression.parts))
            nested = isinstance(expression, Composite) and expression.head
            inner_heads.append(nested or Affine.identity(widths[-1]))
            start += n_features
        head = heads.chain(heads.parallel(inner_heads, widths), self.head)
        return Replica(
            Composite(tuple(leaves), tuple(features), head, self.n_outputs).simplified(),
            MembersEncoder(self.members),
            tuple(source for replica in replicas for source in replica.sources),
            max(replica.precision for replica in replicas),
        )


@dataclass(frozen=True, eq=False)
class MembersEncoder:
    """Lays the features of the members' replicas end to end."""

    members: tuple[Member, ...]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return np.vstack(
            [r.encode(m.select(frame)) for m in self.members if (r := m.model.replica)]
        )


def margin(model: Model, positions: Sequence[int] | int) -> Composition:
    """Return a member's raw output. It reads the columns at `positions`, or all of so many."""
    member = Member(model, tuple(range(positions) if isinstance(positions, int) else positions))
    return Composition((member,), Affine.identity(model.n_outputs), model.n_outputs)


def response(model: Model, positions: Sequence[int] | int) -> Composition:
    """Return a member's output after its link. For a binary margin, that is one probability."""
    calls = model.calls
    if calls.response is None:
        return margin(model, positions)
    if model.link != links.UNKNOWN and model.replica:
        return margin(model, positions).then(model.link)
    direct = Calls(calls.direct.response) if calls.direct and calls.direct.response else None
    black_box = replace(
        model,
        calls=Calls(calls.response, direct=direct),
        structure=model.structure.opaque or Opaque(),
        link=links.IDENTITY,
    )
    return margin(black_box, positions)


def probabilities(model: Model, positions: Sequence[int] | int) -> Composition:
    """Return a classifier's `predict_proba`, with a column for every class."""
    return response(model, positions).for_both_classes()


def linear(
    kind: str, coefficients: Floats, encode: Encode, sources: Sequence[int] | None = None
) -> Model:
    """Make a member that is a weighted sum of features. By default, each is a column of its own."""
    n_features, n_outputs = coefficients.shape
    terms = Linear(coefficients, np.zeros(n_outputs))
    replica = Replica(terms, encode, tuple(sources or range(n_features)))
    return Model(kind, Calls(replica.predict), structure=replica).with_outputs(n_outputs)


def side_by_side(terms: Sequence[Composition]) -> Composition:
    widths = [sum(member.model.n_outputs for member in term.members) for term in terms]
    return Composition(
        tuple(member for term in terms for member in term.members),
        heads.parallel([term.head for term in terms], widths),
        sum(term.n_outputs for term in terms),
    )


def total(
    terms: Sequence[Composition], weights: ArrayLike = 1.0, intercept: ArrayLike = 0.0
) -> Composition:
    """Add up terms that have equally many outputs, each times its weight."""
    factors = np.broadcast_to(weights, len(terms))[:, None]
    return side_by_side(terms).affine(np.kron(factors, np.eye(terms[0].n_outputs)), intercept)


def product(left: Composition, right: Composition) -> Composition:
    """Multiply two terms that have equally many outputs, output by output."""
    both = side_by_side([left, right])
    return Composition(both.members, heads.chain(both.head, Product()), left.n_outputs)


def mean(terms: Sequence[Composition], weights: ArrayLike | None = None) -> Composition:
    shares = np.ones(len(terms)) if weights is None else np.asarray(weights, dtype=np.float64)
    return total(terms, shares / shares.sum())


def with_linked_score(score: Composition, link: Link, model: Model, call_score: Predict) -> Model:
    """Describe a model whose raw output is the link of a score, as a generalized linear model's is.

    The score is kept for scale="link", and `call_score` is the library's own way to compute it.
    """
    inner = replace(model, calls=Calls(call_score, model.calls.raw), link=link)
    if score.n_outputs == 1 and model.outputs and _has_two_probabilities(model):
        inner = inner.with_calls(response=partial(_last_column, model.calls.raw))
        inner = replace(inner, outputs=model.outputs[1:])
    return replace(score.then(link).attached_to(model), score=score.attached_to(inner))


def _has_two_probabilities(model: Model) -> bool:
    return len(model.classes or ()) == len(model.outputs or ()) == 2


def _last_column(predict: Predict, frame: pd.DataFrame) -> ArrayLike:
    return np.asarray(predict(frame))[:, -1]


def _with_members(model: Model, members: Sequence[Member]) -> Model:
    """Add the labels that any member knows, and the members' warnings and derivations."""
    levels = list(model.signature.levels.items())
    for member in members:
        known = member.model.signature.levels
        levels += [(member.positions[i], labels) for i, labels in known.items()]
    warning = model.signature.warning
    if any(member.model.signature.warning for member in members):
        warning = partial(_first_warning, warning, members)
    models = [model, *(member.model for member in members)]
    derivations = dict.fromkeys(d for each in models for d in each.signature.derivations)
    return model.with_signature(
        levels=merged_levels(levels),
        warning=warning,
        derivations=tuple(derivations),
        learned_none=any(each.signature.learned_none for each in models),
    )


def _first_warning(
    outer: Callable[[pd.DataFrame], str] | None, members: Sequence[Member], frame: pd.DataFrame
) -> str:
    texts = (warn(m.select(frame)) for m in members if (warn := m.model.signature.warning))
    return (outer(frame) if outer else "") or next(filter(None, texts), "")
