"""The `Formula` in which users describe a model of their own, and how it is read."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import get_args

import numpy as np
import pandas as pd

from shapframe.core import columns as frames
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.errors import listing, require_choice, shown
from shapframe.models import composition
from shapframe.models.composition import Composition
from shapframe.models.inputs import input_names, is_positional, without_absent
from shapframe.models.model import Calls, Describe, Model, Signature, Task
from shapframe.models.output import ModelOutput, Scale

LINKS = ("identity", "logistic", "softmax", "exp", "expm1", "softplus", "probit", "cloglog")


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
class _Product:
    left: "Formula"
    right: "Formula"


_Term = _Member | _Linked | _Product


@dataclass(frozen=True, eq=False)
class Formula:
    """A prediction, as sums, products and links of other models. `member` makes the simplest one.

    Formulas add to, subtract from and multiply by each other and numbers, and divide by numbers.
    Every verb takes a formula as its model, and explains it through its members. So it does a
    class whose method `__shapframe__(self)` returns one. That formula must equal the class's
    `decision_function`, or else its `predict_proba`, its `predict` or its call, and is checked
    against that.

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

    _terms: tuple[tuple[float, _Term], ...]
    _intercept: float = 0.0

    __array_ufunc__ = None  # NumPy's numbers leave the arithmetic to us.

    def then(self, link: str) -> "Formula":
        """Apply a link. If it is the last step, `scale="link"` explains the score before it.

        Parameters
        ----------
        link
            One of "identity", "logistic", "softmax", "exp", "expm1", "softplus", "probit" and
            "cloglog".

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
            raise ValueError(f"link must be one of {listing(LINKS)}, not {shown(link)}.")
        return self if function == links.IDENTITY else Formula(((1.0, _Linked(self, function)),))

    def __add__(self, other: "Formula | float") -> "Formula":
        if isinstance(other, Formula):
            return Formula(self._terms + other._terms, self._intercept + other._intercept)
        return Formula(self._terms, self._intercept + _number(other))

    def __mul__(self, factor: "Formula | float") -> "Formula":
        if isinstance(factor, Formula):
            return Formula(((1.0, _Product(self, factor)),))
        terms = tuple((_number(factor) * weight, term) for weight, term in self._terms)
        return Formula(terms, _number(factor) * self._intercept)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Formula":
        return self * -1

    def __sub__(self, other: "Formula | float") -> "Formula":
        return -(-self + other)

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
    """Make a model a term of a `Formula`, which describes a model of your own.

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


def read(formula: object, black_box: Model | None, describe: Describe) -> Model:
    """Describe a formula. `black_box` is the user's object that returned it, if there is one."""
    if not isinstance(formula, Formula):
        raise TypeError(
            f"{black_box and black_box.kind}.__shapframe__ must return a formula made with "
            f"sf.member, not a {type(formula).__name__}."
        )
    members = {term: describe(term.model) for term in _members(formula)}
    model = _described(formula, black_box, members)
    if all(member.outputs and not member.refine for member in members.values()):
        return model
    return replace(model, refine=partial(_refined, formula, black_box, members))


def _refined(
    formula: Formula, black_box: Model | None, members: dict[_Member, Model], rows: pd.DataFrame
) -> Model:
    """Describe it anew, with rows that show how many outputs each function in it has."""
    members = dict(members)
    for term, model in members.items():
        names = term.columns or input_names(model, rows)
        if len(rows) and set(names) <= set(rows.columns):
            model = model.refine(frames.select(rows, names)) if model.refine else model
            output = ModelOutput(model, _inputs(model, names, []), "raw", None, rows)
            members[term] = replace(model, outputs=tuple(output.all_outputs))
    return _described(formula, black_box, members)


def _described(formula: Formula, black_box: Model | None, members: dict[_Member, Model]) -> Model:
    formula, members = _as_link_over_sum(formula, members)
    signature, parts = _parts(members, black_box.signature if black_box else Signature())
    total, last = _composed(formula, parts), _last_link(formula)
    model = black_box or _as_model(total, last, {member.task for member in members.values()})
    model = replace(model, signature=signature, score=None).with_outputs(total.n_outputs)
    width, binary = total.n_outputs, len(model.classes or ()) == 2
    if width != model.n_outputs and not (binary and width == 1):
        raise ValueError(
            f"This {model.kind} has {model.n_outputs} outputs, but its formula has {width}."
        )
    if last is None or model.calls.response is not None:
        return total.attached_to(model)
    score = _composed(last.score, parts)
    return composition.with_linked_score(score, last.link, model, score)


def _as_link_over_sum(
    formula: Formula, members: dict[_Member, Model]
) -> tuple[Formula, dict[_Member, Model]]:
    """Rewrite a product of models with log links as the exponential of the sum of their scores."""
    scores = dict(members)

    def logarithm(factor: Formula) -> Formula | None:
        (weight, term), *others = factor._terms
        if others or factor._intercept or weight <= 0:
            return None
        match term:
            case _Product(left, right) if (a := logarithm(left)) and (b := logarithm(right)):
                return a + b + math.log(weight)
            case _Linked(score, links.EXP):
                return score + math.log(weight)
            case _Member() if _is_exponential(members[term], term.scale):
                scores[of_score := replace(term, scale="link")] = members[term]
                return Formula(((1.0, of_score),), math.log(weight))
        return None

    if isinstance(formula._terms[0][1], _Product) and (total := logarithm(formula)):
        return total.then("exp"), {term: scores[term] for term in _members(total)}
    return formula, members


def _is_exponential(model: Model, scale: Scale) -> bool:
    """Whether its output on this scale is the exponential of that on the scale "link"."""
    if model.replica is None:  # As in `composition.response`, only our copy's link is relied on.
        return False
    if model.calls.response is None:
        return scale != "link" and model.score is not None and model.score.link == links.EXP
    return scale == "response" and model.score is None and model.link == links.EXP


def _as_model(total: Composition, last: _Linked | None, tasks: set[Task | None]) -> Model:
    """A formula that ends in the probabilities of rival classes classifies as 0, 1 and so on.

    Any other that has only survival models, or only rankers, is one itself.
    """
    if last and last.link.gives_probability and last.link.elementwise == (total.n_outputs == 1):
        classes = tuple(range(max(total.n_outputs, 2)))
        return Model("Formula", Calls(total.for_both_classes()), outputs=classes, classes=classes)
    task = tasks.pop() if tasks in ({"survival"}, {"ranking"}) else None
    return Model("Formula", Calls(total), task=task, is_function=True)


def _last_link(formula: Formula) -> _Linked | None:
    match formula:
        case Formula(((1, _Linked() as last),), 0):
            return last
    return None


def _parts(
    members: dict[_Member, Model], signature: Signature
) -> tuple[Signature, dict[_Member, Composition]]:
    """Add the members' columns to a signature, and read each member as a function of those."""
    names = list(signature.columns) if isinstance(signature.columns, tuple) else []
    normalize_name, parts = signature.normalize_name, {}
    # A library may have changed the names that it stores, so the unchanged ones go first.
    changed = {term: model.signature.normalize_name for term, model in members.items()}
    for term in sorted(members, key=lambda term: not term.columns and bool(changed[term])):
        inputs = _inputs(members[term], term.columns, names)
        if not (term.columns or set(inputs) <= set(names)):
            normalize_name = normalize_name or changed[term]
        names += [name for name in inputs if name not in names]
        model = without_absent(members[term], inputs)
        parts[term] = _part(model, term, [names.index(name) for name in inputs])
    return replace(signature, columns=tuple(names), normalize_name=normalize_name), parts


def _number(value: object) -> float:
    if not isinstance(value, Real):
        raise TypeError(
            f"A formula takes a number here, not a {type(value).__name__}. sf.member makes a model "
            "a term. For a quotient of models, make one member of a function that computes it."
        )
    if not np.isfinite(float(value)):
        raise ValueError(f"A formula takes only finite numbers, not {value}.")
    return float(value)


def _members(formula: Formula) -> Iterator[_Member]:
    for _, term in formula._terms:
        match term:
            case _Member():
                yield term
            case _Linked(score):
                yield from _members(score)
            case _Product(left, right):
                yield from (*_members(left), *_members(right))


def _inputs(model: Model, given: list[Hashable] | None, known: list[Hashable]) -> list[Hashable]:
    """Return a member's columns in its own order, spelt as the `known` ones are."""
    if given is None:
        if not isinstance(model.columns, tuple) or is_positional(model, known):
            raise ValueError(
                f"The member {model.kind} has no column names. Pass them: sf.member(model, names)."
            )
        return input_names(model.with_signature(optional=frozenset()), pd.DataFrame(columns=known))
    inputs = input_names(model, pd.DataFrame(columns=given))
    if absent := [name for name in inputs if name not in given]:
        raise ValueError(f"The member {model.kind} also reads {listing(absent)}.")
    return inputs


def _part(model: Model, term: _Member, positions: list[int]) -> Composition:
    model, linked = model.on_scale(term.scale), term.scale in ("response", "probability")
    part = (composition.response if linked else composition.margin)(model, positions)
    labels = list(model.outputs or [0])
    classes = list(model.classes or ())
    if term.output is None or model.outputs is None:  # `_refined` finds a function's outputs.
        return part.select([len(labels) - 1]) if len(classes) == 2 else part
    require_choice("output", term.output, classes or labels)
    if term.output in labels:
        return part.select([labels.index(term.output)])
    return part.affine(-1, float(linked))  # A binary margin belongs to the positive class.


def _composed(formula: Formula, parts: dict[_Member, Composition]) -> Composition:
    terms = [_composed_term(term, parts) for _, term in formula._terms]
    _require_one_width(terms, "added")
    return composition.total(terms, [weight for weight, _ in formula._terms], formula._intercept)


def _composed_term(term: _Term, parts: dict[_Member, Composition]) -> Composition:
    if isinstance(term, _Member):
        return parts[term]
    if isinstance(term, _Linked):
        return _composed(term.score, parts).then(term.link)
    factors = _composed(term.left, parts), _composed(term.right, parts)
    _require_one_width(factors, "multiplied")
    return composition.product(*factors)


def _require_one_width(terms: Sequence[Composition], verb: str) -> None:
    if len(widths := {term.n_outputs for term in terms}) > 1:
        raise ValueError(
            f"Members with {listing(sorted(widths))} outputs cannot be {verb}. Choose one of each, "
            "with sf.member(model, output=...)."
        )
