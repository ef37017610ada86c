"""The vocabulary in which a class of the user's own describes itself, in `__shapframe__`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import get_args

import numpy as np
import pandas as pd

from shapframe.core import columns as frames
from shapframe.core import links
from shapframe.core.links import Link, LinkName
from shapframe.errors import listing, require_choice
from shapframe.models import composition, generalized
from shapframe.models.inputs import input_names, is_positional, without_absent
from shapframe.models.model import Describe, Model
from shapframe.models.output import Scale


@dataclass(frozen=True, eq=False)
class _Member:
    model: object
    columns: list[Hashable] | None
    scale: Scale
    output: Hashable


@dataclass(frozen=True, eq=False)
class _Linked:
    score: "Formula"
    link: Link


@dataclass(frozen=True, eq=False)
class Formula:
    """A prediction, as sums and links over other models. `member` makes the simplest one.

    Formulas add to and subtract from each other and numbers, and multiply and divide by numbers.
    A class whose method `__shapframe__(self)` returns one is explained through its members. The
    formula must equal the class's `decision_function`, or else its `predict_proba`, its `predict`
    or its call, and is checked against that.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> class Average:
    ...     def __init__(self, *models):
    ...         self.models = models
    ...     def predict(self, rows):
    ...         return sum(sf.predict(rows, m, scale="raw") for m in self.models) / 2
    ...     def __shapframe__(self):
    ...         return sum(sf.member(m) for m in self.models) / 2
    >>> halves = [sf.fit(half, "repaid", features=sf.LEGIT) for half in (df[:1000], df[1000:])]
    >>> sf.explain(df[:5], Average(*halves), background=df).algorithm.item()
    'tree'
    """

    _terms: tuple[tuple[float, _Member | _Linked], ...]
    _intercept: float = 0.0

    __array_ufunc__ = None  # NumPy's numbers leave the arithmetic to us.

    def then(self, link: LinkName) -> "Formula":
        """Apply a link. If it is the last step, `scale="link"` explains the score before it.

        Parameters
        ----------
        link
            Its name, such as "logistic", "softmax" or "exp".

        Returns
        -------
        Formula

        Examples
        --------
        >>> import shapframe as sf
        >>> score = sf.member(lambda rows: rows["income"] / 50_000, ["income"])
        >>> probability = (2 * score - 1).then("logistic")
        """
        if not isinstance(link, str) or (function := links.named(link)) == links.UNKNOWN:
            raise ValueError(f"link must be one of {listing(get_args(LinkName))}, not {link!r}.")
        return self if function == links.IDENTITY else Formula(((1.0, _Linked(self, function)),))

    def __add__(self, other: "Formula | float") -> "Formula":
        if isinstance(other, Formula):
            return Formula(self._terms + other._terms, self._intercept + other._intercept)
        return Formula(self._terms, self._intercept + _number(other))

    def __mul__(self, factor: float) -> "Formula":
        terms = tuple((_number(factor) * weight, term) for weight, term in self._terms)
        return Formula(terms, _number(factor) * self._intercept)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Formula":
        return self * -1

    def __sub__(self, other: "Formula | float") -> "Formula":
        return self + -other

    def __rsub__(self, other: float) -> "Formula":
        return -self + other

    def __truediv__(self, divisor: float) -> "Formula":
        return self * (1 / _number(divisor))


def member(
    model: object,
    columns: Sequence[Hashable] | None = None,
    *,
    scale: Scale = "raw",
    output: Hashable = None,
) -> Formula:
    """A model inside one of your own, for the `Formula` that its `__shapframe__` returns.

    Parameters
    ----------
    model
        Anything that `explain` takes, a function of a DataFrame included.
    columns
        The names of the columns that it is given. By default, those that it was fitted on.
    scale
        Which of its outputs is meant, as in `explain`.
    output
        One class or target. By default all of them, or the positive one of two classes.

    Returns
    -------
    Formula

    Examples
    --------
    >>> import shapframe as sf
    >>> model = sf.make_credit(2000, seed=0).xai.fit("repaid", features=sf.LEGIT)
    >>> bonus = sf.member(lambda rows: rows["income"] > 80_000, ["income"])
    >>> points = 600 + 30 * sf.member(model) + 15 * bonus
    """
    require_choice("scale", scale, get_args(Scale))
    names = None if columns is None else frames.name_list(columns)
    return Formula(((1.0, _Member(model, names, scale, output)),))


def read(formula: object, whole: Model, describe: Describe) -> Model:
    """`whole`, the user's object as a black box, with what its formula says of it."""
    if not isinstance(formula, Formula):
        raise TypeError(
            f"{whole.kind}.__shapframe__ must return a formula made with sf.member, not a "
            f"{type(formula).__name__}."
        )
    members = {term: describe(term.model) for term in _members(formula)}
    names = list(whole.columns) if isinstance(whole.columns, tuple) else []
    normalize_name, parts = whole.normalize_name, {}
    # A library may have changed the names that it stores, so the unchanged ones go first.
    for term in sorted(members, key=lambda t: not t.columns and bool(members[t].normalize_name)):
        inputs = _inputs(members[term], term.columns, names)
        if not (term.columns or set(inputs) <= set(names)):
            normalize_name = normalize_name or members[term].normalize_name
        names += [name for name in inputs if name not in names]
        model = without_absent(members[term], inputs)
        parts[term] = _part(model, term, [names.index(name) for name in inputs])

    total = _composed(formula, parts)
    outputs = whole.outputs or tuple(range(total.n_outputs))
    if total.n_outputs not in (len(outputs), 1 if len(whole.classes or ()) == 2 else None):
        raise ValueError(
            f"This {whole.kind} has {len(outputs)} outputs, but its formula has {total.n_outputs}."
        )
    whole = replace(
        whole, columns=tuple(names), normalize_name=normalize_name, outputs=outputs, score=None
    )
    match formula:
        case Formula(((1, _Linked(inner, link)),), 0) if whole.response is None:
            score = _composed(inner, parts)
            return generalized.behind_link(score, link, whole, score)
    return generalized.describes(total, whole)


def _number(value: object) -> float:
    if not isinstance(value, Real):
        raise TypeError(
            f"A formula takes a number here, not a {type(value).__name__}. For a product of "
            "models, make one member of a function that computes it."
        )
    return float(value)


def _members(formula: Formula) -> Iterator[_Member]:
    for _, term in formula._terms:
        yield from [term] if isinstance(term, _Member) else _members(term.score)


def _inputs(model: Model, given: list[Hashable] | None, known: list[Hashable]) -> list[Hashable]:
    """A member's columns in its own order, spelt as the `known` ones are."""
    if given is None:
        if not isinstance(model.columns, tuple) or is_positional(model, known):
            raise ValueError(
                f"The member {model.kind} has no column names. Pass them: sf.member(model, names)."
            )
        return input_names(replace(model, optional=frozenset()), pd.DataFrame(columns=known))
    inputs = input_names(model, pd.DataFrame(columns=given))
    if absent := [name for name in inputs if name not in given]:
        raise ValueError(f"The member {model.kind} also reads {listing(absent)}.")
    return inputs


def _part(model: Model, term: _Member, positions: list[int]) -> composition.Formula:
    model, linked = model.on_scale(term.scale), term.scale in ("response", "probability")
    part = (composition.response if linked else composition.margin)(model, positions)
    labels = list(model.outputs or [0])
    classes = list(model.classes or ())
    if term.output is None:
        return part.select([len(labels) - 1]) if len(classes) == 2 else part
    require_choice("output", term.output, classes or labels)
    if term.output in labels:
        return part.select([labels.index(term.output)])
    return part.affine(-1, float(linked))  # A binary margin belongs to the positive class.


def _composed(formula: Formula, parts: dict[_Member, composition.Formula]) -> composition.Formula:
    terms = [
        parts[term] if isinstance(term, _Member) else _composed(term.score, parts).then(term.link)
        for _, term in formula._terms
    ]
    if len(widths := {term.n_outputs for term in terms}) > 1:
        raise ValueError(
            f"Members with {listing(sorted(widths))} outputs cannot be added. Choose one of each, "
            "with sf.member(model, output=...)."
        )
    weights = np.kron([[weight] for weight, _ in formula._terms], np.eye(widths.pop()))
    return composition.side_by_side(terms).affine(weights, formula._intercept)
