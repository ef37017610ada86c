"""Narrow down the sources of features that a step of unknown inside derives.

The background is tried first, and later every batch of explained rows. `games.trials` has the way.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.errors import ModelMismatchError
from shapframe.games.pool import Pool
from shapframe.games.problem import Problem
from shapframe.games.trials import Trials, block_size, differ
from shapframe.models.composition import Composition
from shapframe.models.expressions import Linear
from shapframe.models.inputs import without_absent
from shapframe.models.model import Encode, Member, Model, Replica, Source, Traced, columns_of
from shapframe.models.preprocessing import StagedCall
from shapframe.runtime.threads import spans


def traced(problem: Problem, rows: pd.DataFrame) -> Problem:
    """Return the problem with the sources that these rows show, and that earlier ones have shown.

    If they show nothing new, it is the problem itself. The first rows are the background, or the
    explained ones where a method has none.
    """
    output, options, earlier = problem.model_output, problem.options, problem.traced_on
    # These two methods make up values, of which no trial can tell. Enumeration relies on none.
    if options.method in ("conditional", "uniform") or options.algorithm == "exact":
        return problem
    if not len(rows) or rows is earlier or not _has_traced(output.model):
        return problem
    has_background = bool(len(problem.background))
    if earlier is None:
        references = rows.iloc[:0]
    else:
        references = problem.background if has_background else earlier
    narrow = partial(_narrowed, is_first=earlier is None, has_background=has_background)
    players = problem.players.positions(output.inputs)
    tried = output.select(references), output.select(rows)
    model = _traced_model(output.model, *tried, players, narrow)
    if model is output.model:
        return problem
    output = copy(output)
    output.model = model
    return replace(problem, model_output=output, traced_on=rows if earlier is None else earlier)


def require_row_wise(problem: Problem, rows: pd.DataFrame) -> None:
    """Refuse traced steps that give a row other features among other rows.

    A batch's mean may move a feature too little to change any prediction that a guard checks.
    """
    output = problem.model_output
    if len(rows) and _has_traced(output.model):
        ends = (problem.background if len(problem.background) else rows).iloc[[0, -1]]
        _require_row_wise(output.model, output.select(ends), output.select(rows))


def _require_row_wise(model: Model, others: pd.DataFrame, rows: pd.DataFrame) -> None:
    """The rows alternate with their own copies, and then with two others, so they round alike."""
    if isinstance(model.structure, Composition):
        for member in model.structure.members:
            if _has_traced(inner := without_absent(member.model, list(member.select(rows)))):
                _require_row_wise(inner, member.select(others), member.select(rows))
        return
    holder, encode = _steps_of(model)
    encode = encode.whole.encode if isinstance(encode, Terms) else encode
    pool = Pool(others, rows, np.zeros(rows.shape[1], dtype=np.int64))
    for span in spans(len(rows), block_size(len(holder.sources))):
        picks = 2 + np.arange(span.start, span.stop)
        among_copies, among_others = (
            encode(pool.take(np.ravel([before, picks, after], "F")[None]))[:, 1::3]
            for before, after in ((picks, picks), (0 * picks, 0 * picks + 1))
        )
        if len(changed := np.flatnonzero(differ(among_copies, among_others).any(axis=0))):
            raise ModelMismatchError(
                f"A step of this {model.kind} makes row {rows.index[span][changed[0]]} depend on "
                "the other rows in its batch, as with a mean, a rank or a gap that is filled from "
                "its neighbours. Learn such things once, in the step's fit."
            )


def _steps_of(model: Model) -> tuple[Replica | StagedCall, Encode]:
    """Return what holds the sources of a traced model's features, and what computes those."""
    if model.replica:
        return model.replica, model.replica.encode
    assert isinstance(model.calls.raw, StagedCall)
    return model.calls.raw, partial(_as_matrix, model.calls.raw)


def _has_traced(model: Model) -> bool:
    if isinstance(model.structure, Composition):
        return any(_has_traced(member.model) for member in model.structure.members)
    holder = model.replica or model.calls.raw
    return any(isinstance(source, Traced) for source in getattr(holder, "sources", ()))


def _traced_model(
    model: Model,
    references: pd.DataFrame,
    rows: pd.DataFrame,
    players: Ints,
    narrow: Callable[[Model, Trials], Model],
) -> Model:
    if not _has_traced(model):
        return model
    if not isinstance(structure := model.structure, Composition):
        return narrow(model, Trials(references, rows, players))
    members = []
    for member in structure.members:
        inner = without_absent(member.model, list(member.select(rows).columns))
        parts = member.select(references), member.select(rows), players[[*member.positions]]
        narrowed = _traced_model(inner, *parts, narrow)
        members.append(member if narrowed is inner else Member(narrowed, member.positions))
    if tuple(members) == structure.members:
        return model
    return replace(structure, members=tuple(members)).attached_to(model)


def _narrowed(model: Model, trials: Trials, is_first: bool, has_background: bool) -> Model:
    """Return the model with the sources that the trials show. It is itself if none is new."""
    (holder, encode), replica = _steps_of(model), model.replica
    anchor = trials.every.iloc[:1]
    if isinstance(encode, Terms):
        return model if encode.hold_in(trials) else replace(model, structure=encode.whole)
    if is_first:
        encode(anchor)  # A failure on a real row is a bug in a step, and the caller's to see.
    if is_first and has_background and replica and isinstance(replica.expression, Linear):
        terms = Terms(replica, anchor, trials.slots)
        if terms.hold_in(trials):
            return replace(model, structure=terms.as_replica())
    sources = _sources(encode, holder.sources, trials, is_first, has_background)
    if sources is holder.sources:
        return model
    if isinstance(holder, Replica):
        return replace(model, structure=replace(holder, sources=sources))
    if isinstance(response := model.calls.response, StagedCall):
        response = replace(response, sources=sources)
    return model.with_calls(raw=replace(holder, sources=sources), response=response)


def _sources(
    encode: Encode, known: tuple[Source, ...], trials: Trials, is_first: bool, has_background: bool
) -> tuple[Source, ...]:
    """Return each feature's source. They are the `known` ones if there is nothing new."""
    is_traced = np.array([isinstance(source, Traced) for source in known])
    earlier = np.zeros((len(known), trials.n_players), dtype=bool)
    for feature in np.flatnonzero(is_traced & (not is_first)):
        earlier[feature, trials.slots[list(columns_of(known[feature]))]] = True
    try:
        with np.errstate(all="ignore"):
            reads = trials.reads(encode, earlier, is_traced)
    except Exception:  # The steps are the user's code, and may refuse a hybrid in any way.
        reads = earlier | is_traced[:, None]  # If a solver needs that hybrid, it raises the error.
    # Path-dependent values also credit a feature that stays the same here, so its column must show.
    is_shown = has_background or (trials.all_vary and reads[is_traced].any(axis=1).all())
    if not (is_shown if is_first else (reads != earlier).any()):
        return known
    return tuple(
        Traced(np.flatnonzero(read).tolist()) if isinstance(source, Traced) else source
        for source, read in zip(known, reads[:, trials.slots], strict=True)
    )


def _as_matrix(call: StagedCall, frame: pd.DataFrame) -> Floats:
    """Return the derived columns as numbers that are equal where the values are."""
    if (derived := call.derive(frame)) is None:  # Nothing is mixed then, so nothing need be found.
        return np.zeros((len(call.sources), len(frame)))
    table = pd.DataFrame(derived.toarray() if sparse.issparse(derived) else derived).infer_objects()
    if columns.only_numpy_numbers(set(table.dtypes)):
        return table.to_numpy(np.float64).T
    return np.array(
        [
            columns.numbers(values)
            if columns.kind_of(values) == "number"
            else pd.util.hash_pandas_object(values, index=False).to_numpy(np.float64)
            for _, values in table.items()
        ]
    )


@dataclass(frozen=True, eq=False)
class Terms:
    """Encodes rows as what each player alone adds to a linear model's margins at one row.

    Those terms sum to the margins if the steps mix players only by sums, as PCA does.
    """

    whole: Replica
    anchor: pd.DataFrame
    slots: Ints
    """Each column's player, numbered from 0."""

    def as_replica(self) -> Replica:
        n_players, n_outputs = self.slots.max() + 1, self.whole.expression.n_outputs
        linear = Linear(np.tile(np.eye(n_outputs), (n_players, 1)), np.zeros(n_outputs))
        reads = [Traced(np.flatnonzero(self.slots == slot).tolist()) for slot in range(n_players)]
        sources = tuple(source for source in reads for _ in range(n_outputs))
        return Replica(linear, self, sources, self.whole.precision)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        n_players, pool = self.slots.max() + 1, Pool(self.anchor, frame, self.slots)
        terms = np.empty((n_players, self.whole.expression.n_outputs, len(frame)))
        for span in spans(len(frame), max(block_size(len(self.whole.sources)) // n_players, 1)):
            alone = np.eye(n_players, n_players + 1, dtype=np.int64)[..., None]
            picks = alone * (1 + np.arange(span.start, span.stop))
            margins = self.whole.predict(pool.take(picks.reshape(n_players, -1)))
            margins = margins.reshape(n_players + 1, picks.shape[2], -1).swapaxes(1, 2)
            # Each term bears an equal part of the anchor's own margin.
            terms[..., span] = margins[:-1] - margins[-1] * (1 - 1 / n_players)
        return terms.reshape(n_players * terms.shape[1], len(frame))

    def hold_in(self, trials: Trials) -> bool:
        """Whether the terms sum to the margins of the trials' hybrids, but for rounding."""
        expression, players = self.whole.expression, np.arange(trials.n_players)[:, None]
        try:
            with np.errstate(all="ignore"):
                terms = self(trials.every).reshape(len(players), expression.n_outputs, -1)
                for picks in trials.blocks(len(self.whole.sources)):
                    matrix = trials.encoded(self.whole.encode, picks)
                    margins = expression.predict(matrix)
                    precision = 2.0**-23 if columns.fits_float32(matrix).all() else 2.0**-36
                    slack = expression.rounding(matrix, margins, precision)
                    if not (np.abs(terms[players, :, picks].sum(axis=0) - margins) <= slack).all():
                        return False
        except Exception:  # As in `_sources`.
            return False
        return True
