"""Hold what we compute against a direct call of the user's model on the user's rows.

Three things are checked: that the link leads from the model's margin to its response, that our
copy of the model predicts as the model does, and that a row's prediction depends on its own values
alone. A hybrid is a row that takes some values from one row, and the rest from another.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import links
from shapframe.core.columns import CHECKED_ROWS, even_positions, evenly_spaced
from shapframe.errors import ModelMismatchError, listing, warn
from shapframe.games.interventional import InterventionalGame, OfFrames
from shapframe.games.problem import FirstPredictions, Problem
from shapframe.models.composition import Composition
from shapframe.models.model import Model
from shapframe.models.output import CallingConvention, ModelOutput, OutputError, misses

_LINK_ROWS = 64
_COMMON_LINKS = (links.LOGISTIC, links.SOFTMAX, links.logistic(2))
_TABLE_ERROR = 0.01
"""A link that is a table may miss by this share of the predictions' range."""
_REFERENCES = 32
"""So many background rows join each check of the explained ones."""
_MOST_TIMED = 16_384
_OWN_VALUES = "A row's prediction must depend on its values alone, not on its batch or its index."
_STEPS = (
    "If a Pipeline's step makes lags or the like, transform the whole frame first, and explain "
    "the last step on the transformed columns."
)


def with_verified_link(
    model: Model,
    inputs: list[Hashable],
    frame: pd.DataFrame,
    convention: CallingConvention,
    is_guarded: bool,
) -> tuple[Model, FirstPredictions]:
    """The model and its score, each with the link that some rows show, which may be unknown.

    `is_guarded` says that a guard will want both scales of the frame, so its rows are predicted.
    """
    if model.is_replica or model.link_is_confirmed or not len(frame):
        return model, FirstPredictions()
    rows = evenly_spaced(frame, _LINK_ROWS)
    # A score that has a response of its own is left to the guard, which refuses a wrong link.
    score = model.score
    if score and not score.calls.response and not _leads_to(score, model, inputs, rows, convention):
        model = replace(model, score=replace(score, link=links.UNKNOWN))
    if model.calls.response is None:
        return model, FirstPredictions()
    output = ModelOutput(model, inputs, "raw", None, rows, convention)
    rows = output.select(evenly_spaced(frame) if is_guarded else rows)
    try:
        margins, responses = output.direct(rows, linked=False), output.direct(rows, linked=True)
    except OutputError:  # One scale is unusable. The other can be explained all the same.
        return replace(model, link=links.UNKNOWN), FirstPredictions()
    outputs = {id(model.calls.raw): margins, id(model.calls.response): responses}
    sample = even_positions(len(rows), min(len(rows), _LINK_ROWS))
    linked = _with_link_between(model, margins[sample], responses[sample])
    return linked, FirstPredictions(rows.copy(), outputs)


def _with_link_between(model: Model, margins: Floats, responses: Floats) -> Model:
    # Many links agree at a margin of 0, and far from it.
    telling = (np.abs(responses[..., None] - [0, 0.5, 1]).min(axis=-1) > 1e-3).any()
    for link in (model.link, *(_COMMON_LINKS if telling else ())):
        if link != links.UNKNOWN and not misses(link, margins, responses).any():
            return replace(model, link=link, link_is_confirmed=bool(telling) and link == model.link)
    return replace(model, link=links.UNKNOWN)


def _leads_to(
    score: Model,
    model: Model,
    inputs: list[Hashable],
    rows: pd.DataFrame,
    convention: CallingConvention,
) -> bool:
    """Whether a score's link gives the model's own prediction, as closely as a table of it can.

    A mean of members' scores has the mean of their links, which only comes near the prediction.
    Our copy of the whole model, which is made of those links, is held against it instead.
    """
    if score.link == links.UNKNOWN:
        return False
    inner, whole = (ModelOutput(m, inputs, "raw", None, rows, convention) for m in (score, model))
    if not (isinstance(score.calls.raw, Composition) and len(score.calls.raw.members) > 1):
        ours, theirs = score.link(inner.call(score.calls.raw, rows)), whole.direct(rows, True)
    elif replica := whole.model.replica:
        ours, theirs = whole.call(replica.predict, rows), whole.direct(rows, linked=False)
    else:
        return True
    theirs = theirs[:, -ours.shape[1] :]
    slack = _TABLE_ERROR * np.ptp(theirs) + 1e-5 * np.abs(theirs).max()
    return bool(np.abs(ours - theirs).max() <= slack)


def guard_of(problem: Problem, uses_replica: bool) -> "Guard":
    """The guard of our copy of the model, or of the model on hybrids. It checks the background."""
    guard = (ReplicaGuard if uses_replica else HybridGuard)(problem)
    guard(problem.background, "background")
    return guard


class Guard(ABC):
    """Raises `ModelMismatchError` unless our way to a row's prediction gives the model's own.

    Our way takes the rows in another order and without their labels, as hybrids are.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.output = problem, problem.model_output

    def __call__(self, frame: pd.DataFrame, role: str) -> Floats | None:
        """Check a spread-out sample of the "background", "explained" or "altered" rows.

        Returns the replica's matrix of the whole frame, if the check has made it.
        """
        if not len(frame) or self.output.model.is_replica:
            return None
        rows, first = evenly_spaced(frame), self.problem.first_predictions
        known = first.take(self.output.select(rows)) if first.outputs else {}
        calls = self.output.model.calls
        matrix = self._check(rows, role, known.get(id(calls.raw)), known.get(id(calls.response)))
        return matrix if len(frame) <= CHECKED_ROWS else None

    @abstractmethod
    def _check(
        self, rows: pd.DataFrame, role: str, margins: Floats | None, responses: Floats | None
    ) -> Floats | None:
        """The model's own margins and responses are given if they are known already."""

    def _check_link(
        self, rows: pd.DataFrame, role: str, margins: Floats | None, responses: Floats | None
    ) -> None:
        """The result names the link, and so it is checked on every scale."""
        output, link = self.output, self.output.model.link
        if output.model.calls.response is None or link == links.UNKNOWN:
            return
        if not output.linked and role == "background":
            return  # The link was verified on these rows.
        if not output.linked and len(rows) == 1 and output.model.link_is_confirmed:
            return  # A second call of the model would be much of a lone row's cost.
        if not output.linked and len(rows) > _LINK_ROWS and responses is None:
            positions = even_positions(len(rows), _LINK_ROWS)
            rows, margins = rows.iloc[positions], None if margins is None else margins[positions]
        margins = output.direct(rows, linked=False) if margins is None else margins
        responses = output.direct(rows, linked=True) if responses is None else responses
        if (wrong := misses(link, margins, responses)).any():
            self._refuse(rows, role, wrong, responses, link(margins), f"The link {link.name!r}")

    def _refuse(
        self,
        rows: pd.DataFrame,
        role: str,
        wrong: Bools,
        direct: Floats,
        ours: Floats,
        subject: str,
        cause: str = "",
    ) -> NoReturn:
        row, output = np.argwhere(wrong)[0]
        way_out = (
            "To explain it as a black box, pass a function that calls it in place of the model, "
            "such as lambda rows: model.predict(rows), with a background."
        )
        raise ModelMismatchError(
            f"{subject} disagrees with this {self.output.model.kind} on "
            f"{wrong.any(axis=1).sum()} of {len(rows)} checked {role} rows. For row "
            f"{rows.index[row]} the model predicts {direct[row, output]:.8g}, not "
            f"{ours[row, output]:.8g}. {cause or way_out}"
        )


class ReplicaGuard(Guard):
    """Compares our copy to within what the library's own rounding can explain."""

    def _check(
        self, rows: pd.DataFrame, role: str, margins: Floats | None, responses: Floats | None
    ) -> Floats:
        replica = self.problem.replica
        matrix = self._encode(rows, role == "background" or not len(self.problem.background))
        direct = self.output.direct(rows, linked=False) if margins is None else margins
        copied = replica.expression.predict(matrix, 1)
        slack = replica.expression.rounding(matrix, direct, replica.precision)
        if (wrong := ~(np.abs(direct - copied) <= slack)).any():
            cause = _impurity(self.output, rows, False, slack.max())
            self._refuse(rows, role, wrong, direct, copied, "shapframe's copy", cause)
        # The link may be checked on fewer rows, and a matrix product rounds by its batch's size.
        reusable = self.problem.ensemble is not None or self.output.linked
        self._check_link(rows, role, direct if reusable else margins, responses)
        return matrix

    def _encode(self, rows: pd.DataFrame, in_parts: bool) -> Floats:
        """A Pipeline's steps are the user's code, so they too may mind the order or the batch."""
        inputs, encode = self.output.select(rows), self.problem.replica.encode
        if len(rows) == 1:
            return encode(inputs.reset_index(drop=True))
        order = _rotation(len(rows))
        parts = np.split(order, [1]) if in_parts else [order]
        encoded = [encode(inputs.iloc[part].reset_index(drop=True)) for part in parts]
        return np.roll(np.hstack(encoded), 1, axis=1)


class HybridGuard(Guard):
    """A hybrid that takes every value from one row must be predicted as that row is."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._references = evenly_spaced(problem.background, _REFERENCES)
        self._game = InterventionalGame(problem, self._references, compiled=False)
        self._seconds_a_row = 0.0

    def _check(
        self, rows: pd.DataFrame, role: str, margins: Floats | None, responses: Floats | None
    ) -> None:
        if role == "background":
            for position in _lone_rows(self._of_references):
                self._compare(self._references.iloc[:0], np.array([position]), role)
        else:
            self._compare(rows, np.arange(len(self._references)), role)
        self._check_link(rows, role, margins, responses)

    def seconds_for(self, n_hybrids: float, patience: float) -> float:
        """About how long the model takes. It is timed anew only if that may exceed `patience`."""
        rate, n_rows = self._seconds_a_row, 256
        while rate * n_hybrids > patience and n_rows <= min(n_hybrids / 100, _MOST_TIMED):
            # A small call is mostly overhead, so go on until one takes a noticeable time.
            batch = self._references.iloc[np.arange(n_rows) % len(self._references)]
            started = time.perf_counter()
            self.output.predict(batch.reset_index(drop=True))
            rate = (time.perf_counter() - started) / n_rows
            if rate * n_rows > 0.2:
                break
            n_rows *= 4
        return rate * n_hybrids

    @cached_property
    def _of_references(self) -> Floats:
        return self._direct(self._references)

    def _direct(self, rows: pd.DataFrame) -> Floats:
        return self.output.pick(self.output.direct(rows, self.output.linked))

    def _compare(self, rows: pd.DataFrame, references: Ints, role: str) -> None:
        """Predict the rows and some references in one batch, as the solvers would."""
        pool, of_pool = self._references, self._of_references
        picks = np.append(len(pool) + _rotation(len(rows)), references)
        hybrids = OfFrames(self._game, rows if len(rows) else pool)
        started = time.perf_counter()
        ours = hybrids.predict(np.tile(picks, (len(self._game.active), 1)))
        self._seconds_a_row = (time.perf_counter() - started) / len(picks)
        of_rows = np.roll(ours[: len(rows)], 1, axis=0)
        try:
            direct = self._direct(rows)
        except Exception:
            if not self._unlike_dtypes(rows):
                raise
            direct = of_rows  # It has just taken them in the background's dtypes, and needs those.
        slack = _slack(np.concatenate([direct, of_pool]))
        for frame, positions, name, expected, actual in (
            (rows, slice(None), role, direct, of_rows),
            (pool, references, "background", of_pool[references], ours[len(rows) :]),
        ):
            gap = np.abs(expected - actual)
            if (wrong := gap > slack).any() and gap.max() > slack + _coarseness(self.output, pool):
                subject, cause = "A second call, on the same values,", self._cause(rows, slack)
                self._refuse(frame.iloc[positions], name, wrong, expected, actual, subject, cause)

    def _unlike_dtypes(self, rows: pd.DataFrame) -> list[object]:
        given, expected = (self.output.select(f).dtypes for f in (rows, self._references))
        return [name for name, a, b in zip(given.index, given, expected, strict=True) if a != b]

    def _cause(self, rows: pd.DataFrame, slack: float) -> str:
        for frame in (rows, self._references):
            if len(frame) and (cause := _impurity(self.output, frame, self.output.linked, slack)):
                return cause
        if unlike := self._unlike_dtypes(rows):
            return (
                f"It minds the dtypes of {listing(unlike)}, which differ between the explained "
                "rows and the background. Give both the dtypes of training."
            )
        return _OWN_VALUES


def warn_of_batch_dependence(output: ModelOutput, rows: pd.DataFrame, predicted: Floats) -> None:
    """Warn if a few of these rows, alone or in another order, get other predictions.

    The rows keep their labels, since a verb that only predicts never takes those away.
    """
    if len(rows) < 2 or output.model.is_replica or output.convention.is_row_wise:
        return
    sample = even_positions(len(rows), min(len(rows), _REFERENCES))
    slack, cause = _slack(predicted[sample]), ""
    batches = [np.roll(sample, -1), *sample[_lone_rows(predicted[sample]), None]]
    try:
        gap = max(np.abs(output.predict(rows.iloc[b]) - predicted[b]).max() for b in batches)
        if gap > slack and gap > slack + _coarseness(output, rows.iloc[sample]):
            cause = _impurity(output, rows.iloc[sample], output.linked, slack) or _OWN_VALUES
    except Exception as error:  # It has just predicted all of them together, so this is the fault.
        cause = f"It fails on a part of the batch that it takes whole: {type(error).__name__}."
    if cause:
        warn(f"This {output.model.kind} does not predict each row by itself. {cause}")
    else:
        output.convention.is_row_wise = len(sample) == _REFERENCES


def _rotation(n_rows: int) -> Ints:
    """An order in which no row keeps its place."""
    return np.roll(np.arange(n_rows), -1)


def _lone_rows(predicted: Floats) -> list[int]:
    """The rows to predict alone. The extremes differ in whatever matters to the model."""
    order = np.argsort(predicted[:, -1], kind="stable")
    return sorted({int(order[0]), int(order[-1])})


def _slack(predicted: Floats) -> float:
    """In float32, a matrix product rounds differently from one batch size to the next."""
    return float(1e-4 * np.ptp(predicted, axis=0).max() + 2e-6 * np.abs(predicted).max())


def _coarseness(output: ModelOutput, rows: pd.DataFrame) -> float:
    """How far the last bits of its inputs move a typical prediction, if that is not random.

    An ill-conditioned model, such as a polynomial of unscaled columns, rounds coarsely.
    """
    nudged, first = rows.copy(), output.direct(rows, output.linked)
    for position, (_, values) in enumerate(rows.items()):
        if values.dtype == np.float64:
            nudged.isetitem(position, np.nextafter(values.to_numpy(), np.inf))
    if not len(rows) or not np.array_equal(output.direct(rows, output.linked), first):
        return 0.0
    try:
        moved = np.median(np.abs(output.direct(nudged, output.linked) - first))
    except (LookupError, ValueError):  # It looks the exact values up.
        return 0.0
    return 16 * float(min(moved, 1e-3 * np.ptp(first, axis=0).max()))


def _impurity(output: ModelOutput, rows: pd.DataFrame, linked: bool, slack: float) -> str:
    """Why a row's prediction is not a function of its values alone, if it is not."""
    first, every = output.direct(rows, linked), np.arange(len(rows))

    def changes(positions: Ints, keeps_labels: bool = True) -> bool:
        taken = rows.iloc[positions]
        again = output.direct(taken if keeps_labels else taken.reset_index(drop=True), linked)
        return not (np.abs(again - first[positions]) <= slack).all()

    steps = "" if output.model.columns is None else f" {_STEPS}"
    if changes(every):
        return "Its prediction is random: two calls differ. Fix its noise, or average over it."
    if changes(_rotation(len(rows))):
        return (
            "Its predictions do not follow the order of the rows, as after a merge, a sort, a lag "
            f"or a running total. It must return one value for each row, in the order given.{steps}"
        )
    parts = [*np.array_split(every, min(len(rows), 8)), *every[_lone_rows(first), None]]
    if any(changes(part) for part in parts):
        return (
            "A row's prediction depends on the other rows in its batch, as with a mean, a rank or "
            f"get_dummies at prediction time. Learn such things once, beforehand.{steps}"
        )
    if changes(_rotation(len(rows)), keeps_labels=False) or changes(every, keeps_labels=False):
        return "Its prediction depends on the index. Make that a column, with reset_index()."
    return ""
