"""`derive`, which makes a model that reads ratios and the like a model of their source columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns as frames
from shapframe.core.derivation import Derivation, spelt_like
from shapframe.core.derivation.operations import of_cells
from shapframe.errors import listing
from shapframe.models.estimators import count
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.model import (
    Calls,
    Describe,
    Model,
    Opaque,
    Replica,
    Signature,
    Source,
    joined_source,
)
from shapframe.models.preprocessing import Preprocessor, with_preprocessing


@dataclass(frozen=True, eq=False, repr=False)
class DerivedModel:
    """What `derive` returns. Every verb takes it as its model."""

    model: object
    columns: list[Hashable] | None
    derivation: Derivation

    def __repr__(self) -> str:
        expressions = ", ".join(f"{name}={text!r}" for name, text in self.derivation.pairs)
        return f"derive({type(self.model).__name__}, {expressions})"


def derive(
    model: object, columns: Sequence[Hashable] | None = None, /, **expressions: str
) -> DerivedModel:
    """Make a model that reads derived columns, such as ratios, a model of their sources.

    The sources are then the features. Whatever changes one, as recourse and curves do, recomputes
    the columns that depend on it. The model keeps its fast algorithm, and can be saved.

    Parameters
    ----------
    model
        Anything that `explain` takes, fitted with the derived columns.
    columns
        For a model that was fitted on an array, or a function: the names of the columns that it is
        given, in order, the derived ones included. By default it is given the frame's columns,
        and then the derived ones that the frame lacks.
    **expressions
        Each derived column's expression, as text. It may have arithmetic, comparisons, `log`,
        `log1p`, `exp`, `sqrt`, `abs`, `minimum`, `maximum`, `where`, `isna`, and names that were
        derived earlier. An odd name goes in backticks. The text is parsed, and never run as Python.

    Returns
    -------
    DerivedModel
        A model for any verb. `sf.predict` gives its predictions.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> training = df.assign(debt=df["income"] * df["debt_ratio"])
    >>> fitted = training.xai.fit("repaid", features=["debt", "late_payments"], n_trees=20)
    >>> model = sf.derive(fitted, debt="income * debt_ratio")
    >>> sf.explain(df[:3], model, background=df[:100]).feature.values.tolist()
    ['late_payments', 'income', 'debt_ratio']
    """
    if columns is None and not isinstance(expressions.get("columns", ""), str):
        columns = expressions.pop("columns")  # As text, it is a derived column of that name.
    if not expressions:
        raise ValueError(
            "derive needs an expression, as in sf.derive(model, ltv='loan / price'). Pass a dict "
            "of them with **."
        )
    derivation = Derivation.parse(expressions.items())
    _require_order(derivation)
    names = None if columns is None else frames.name_list(columns)
    return DerivedModel(model, names, derivation)


def _require_order(derivation: Derivation) -> None:
    """A name may be read before it is derived only if it is derived from its own column."""
    later = {name for name, behind in derivation.sources_of.items() if name not in behind}
    for definition in derivation.definitions:
        for name, token in definition.reads.items():
            if name in later:
                fault = f"reads {name!r} before it is derived"
                definition.refuse(token, fault, f"Put the expression of {name!r} first.")
        later.discard(definition.name)


@dataclass(frozen=True, eq=False)
class DerivedColumns:
    """Makes the columns that a model reads, `outputs`, from a frame of the `inputs`.

    The frame's columns count by position. If it lacks optional ones, they count by name.
    """

    derivation: Derivation
    inputs: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = self.names_of(frame)
        known: dict[Hashable, Any] = dict(zip(names, (c for _, c in frame.items()), strict=True))
        known |= dict(self.derivation.evaluate(lambda name: known[self._spelt[name]], len(frame)))
        data = {i: known.get(name, np.nan) for i, name in enumerate(self.outputs)}
        derived = pd.DataFrame(data, index=frame.index, copy=False)
        derived.columns = pd.Index(self.outputs, tupleize_cols=False)
        return derived

    @contextmanager
    def noting_infinity(self, frame: pd.DataFrame) -> Iterator[None]:
        """If the model refuses these rows, say where an infinite value in them comes from."""
        try:
            yield
        except ValueError as error:
            rows, derivation = frame.set_axis(self.names_of(frame), axis=1), self.derivation
            with suppress(ValueError):  # The error may be the expression's own.
                for number, row in np.argwhere(derivation.non_finite(rows) == 2)[:1]:
                    name, text = derivation.pairs[number]
                    sources = derivation.sources_of[name]
                    cells = ", ".join(f"{s}={rows[self._spelt[s]].iloc[row]}" for s in sources)
                    error.add_note(
                        f"The expression of {name!r}, {text!r}, is infinite for {cells}. No real "
                        "row need have those values, since explanations and curves combine those "
                        "of several rows. Say what the model is given there, as in "
                        "where(price > 0, loan / price, 0)."
                    )
            raise

    def of_fields(self, fields: Sequence[list[Any]]) -> list[dict[Hashable, Any]]:
        """Make a record of the outputs for each row, given each input's checked values."""
        known, n_rows = dict(zip(self.inputs, fields, strict=True)), len(fields[0])
        derived = self.derivation.evaluate(lambda name: of_cells(known[self._spelt[name]]), n_rows)
        known |= {name: values.tolist() for name, values in derived}
        names = [name for name in self.outputs if name in known]
        return [{name: known[name][row] for name in names} for row in range(n_rows)]

    def names_of(self, frame: pd.DataFrame) -> tuple[Hashable, ...]:
        """Return the inputs that a frame holds."""
        return self.inputs if frame.shape[1] == len(self.inputs) else tuple(frame.columns)

    @cached_property
    def sources(self) -> list[Source]:
        """For each output, the inputs that it reads. A KeyError names one that is not there."""
        positions: dict[Hashable, Source] = {name: i for i, name in enumerate(self.inputs)}
        positions |= {
            name: joined_source(positions[self._spelt[source]] for source in behind)
            for name, behind in self.derivation.sources_of.items()
        }
        return [positions.get(name, frozenset()) for name in self.outputs]

    @cached_property
    def _spelt(self) -> dict[str, Hashable]:
        return spelt_like(self.derivation.sources, self.inputs)


@dataclass(frozen=True, eq=False)
class DerivedEncoder:
    """Derives the columns, and encodes them. Saving takes it apart, and keeps the expressions."""

    step: DerivedColumns
    replica: Replica
    signature: Signature
    """Both are those of the model that reads the step's outputs."""

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty((len(self.replica.sources), 0))
        with self.step.noting_infinity(frame):
            return self.replica.encode(self.step(frame.reset_index(drop=True)))


@dataclass(frozen=True)
class _Deriving(Preprocessor):
    transform: DerivedColumns
    signature: Signature = field(default_factory=Signature)
    """That of the model which reads the derived frame."""

    def apply(self, function: Callable[..., Any], frame: pd.DataFrame, axis: int = 0) -> Any:
        with self.transform.noting_infinity(frame):
            return super().apply(function, frame, axis)

    def replica(self, inner: Replica, sources: Sequence[Source]) -> Replica:
        step = self.transform
        kept = self.positions or range(len(step.outputs))
        step = replace(step, outputs=tuple(step.outputs[i] for i in kept))
        signature = _moved(self.signature, {old: new for new, old in enumerate(kept)})
        return replace(inner.renumbered(sources), encode=DerivedEncoder(step, inner, signature))


def read(derived: DerivedModel, describe: Describe) -> Model:
    """Describe a derived model. One that does not name its columns needs rows to show them."""
    inner = describe(derived.model)
    model = _described(derived, inner, derived.columns)
    lacks_names = model.columns is None or inner.signature.names_may_be_invented
    refine = partial(_refined, derived, inner) if lacks_names or inner.refine else None
    return replace(model, refine=refine)


def _refined(derived: DerivedModel, inner: Model, rows: pd.DataFrame) -> Model:
    derivation = derived.derivation
    offered = derived.columns or list(dict.fromkeys([*rows.columns, *derivation.sources_of]))
    if inner.refine and set(map(str, rows.columns)).issuperset(derivation.sources):
        extended = derivation.assigned(rows)
        inner = inner.refine(frames.select(extended, offered) if derived.columns else extended)
    return _described(derived, inner, offered)


def _described(derived: DerivedModel, inner: Model, given: list[Hashable] | None) -> Model:
    """`given` are the names of the inner model's columns, if the user or the rows have told."""
    derivation, mentioned = derived.derivation, derived.derivation.sources_of
    if given is None and (inner.columns is None or is_positional(inner, list(mentioned))):
        preprocessor = Preprocessor(derivation.assigned, None)
        return with_preprocessing(inner, preprocessor, Signature(), Opaque())
    outputs = _inner_columns(inner, given, derivation)
    passed = [name for name in outputs if name not in mentioned or name in derivation.sources]
    sources = spelt_like(derivation.sources, passed).values()
    step = DerivedColumns(derivation, tuple(dict.fromkeys([*passed, *sources])), tuple(outputs))
    if not step.inputs:
        raise ValueError(f"With these expressions, this {inner.kind} reads no column at all.")

    preprocessor = _Deriving(step, step.outputs, signature=inner.signature)
    model = with_preprocessing(inner, preprocessor, _signature(inner, step), step.sources)
    if direct := inner.calls.direct:
        response = direct.response and partial(preprocessor.apply, direct.response)
        model = model.with_calls(direct=Calls(partial(preprocessor.apply, direct.raw), response))
    return replace(
        model,
        background=_background(inner, step),
        is_function=inner.is_function or (inner.columns is None and inner.replica is None),
    )


def _inner_columns(
    inner: Model, given: list[Hashable] | None, derivation: Derivation
) -> list[Hashable]:
    """Return the columns that the inner model reads, spelt as the expressions spell them."""
    offered = given or list(dict.fromkeys([*derivation.sources, *derivation.sources_of]))
    if given and is_positional(inner, given) and len(given) != count(inner.columns):
        raise ValueError(
            f"This {inner.kind} was fitted without column names, on {count(inner.columns)} "
            f"columns, but would be given {len(given)}: {listing(given, 30)}. Name its columns in "
            "the training order, as in sf.derive(model, ['age', 'ltv'], ltv='loan / price')."
        )
    names = input_names(inner.with_signature(optional=frozenset()), pd.DataFrame(columns=offered))
    read = {*names, *(name for definition in derivation.definitions for name in definition.reads)}
    if unread := [name for name in derivation.sources_of if name not in read]:
        raise ValueError(
            f"This {inner.kind} does not read {listing(unread)}, and no expression does. Its "
            f"columns are {listing(names, 30)}."
        )
    return names


def _signature(inner: Model, step: DerivedColumns) -> Signature:
    """Keep what the inner model knows of the columns that reach it unchanged."""
    derivation, known = step.derivation, inner.signature
    unchanged = {
        position: step.inputs.index(name)
        for position, name in enumerate(step.outputs)
        if name not in derivation.sources_of
    }
    moved = _moved(known, unchanged)
    nested = [Derivation(derivation.definitions + d.definitions) for d in known.derivations]
    return replace(
        moved,
        columns=step.inputs,
        names_may_be_invented=False,
        optional=frozenset(i for i in moved.optional if step.inputs[i] not in derivation.sources),
        warning=known.warning and partial(_warning, known.warning, step),
        derivations=(derivation, *nested),
    )


def _moved(signature: Signature, positions: Mapping[int, int]) -> Signature:
    """Move the levels and the optional columns to new positions, and leave out the others."""
    levels = {positions[i]: labels for i, labels in signature.levels.items() if i in positions}
    optional = frozenset(positions[i] for i in signature.optional if i in positions)
    return replace(signature, optional=optional, levels=levels)


def _warning(warning: Any, step: DerivedColumns, frame: pd.DataFrame) -> str:
    return str(warning(step(frame.reset_index(drop=True))))


def _background(inner: Model, step: DerivedColumns) -> pd.DataFrame | None:
    """The model's own background serves if it has every source as it was before deriving."""
    if inner.background is None:
        return None
    originals = set(inner.background.columns).difference(step.derivation.sources_of)
    return inner.background if originals.issuperset(step.inputs) else None


def derived_sources(signature: Signature, names: Iterable[Hashable]) -> dict[Hashable, list[str]]:
    """Return the sources of those of the names that a model derives, and so does not read."""
    read = signature.columns if isinstance(signature.columns, tuple) else ()
    derived = {name: d.sources_of[name] for d in signature.derivations for name in d.added}
    return {name: derived[name] for name in names if name in derived and name not in read}
