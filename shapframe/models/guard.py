"""TRANSITION: see binding/guard.py."""

from abc import ABC, abstractmethod
from typing import NoReturn

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import links
from shapframe.core.columns import CHECKED_ROWS as CHECKED_ROWS
from shapframe.core.columns import even_positions as _even_positions
from shapframe.core.columns import evenly_spaced as evenly_spaced
from shapframe.errors import ModelMismatchError
from shapframe.models import linking
from shapframe.models.expressions import rounding
from shapframe.models.model import Replica
from shapframe.models.output import ModelOutput
from shapframe.trees import Ensemble


def rotation(n_rows: int) -> Ints:
    """An order in which no row keeps its place."""
    return np.roll(np.arange(n_rows), -1)


class Guard(ABC):
    """Raises `ModelMismatchError` unless our way to a row's prediction gives the model's own.

    Our way takes the rows in another order and without their labels, as hybrids are.
    """

    def __init__(self, model_output: ModelOutput) -> None:
        self.model_output = model_output

    def __call__(self, frame: pd.DataFrame, role: str) -> Floats | None:
        """Check a spread-out sample of the "background" or the "explained" rows.

        Returns the replica's matrix of the whole frame, if the check has made it.
        """
        if not len(frame) or self.model_output.model.is_replica:
            return None
        matrix = self.check(evenly_spaced(frame), role)
        return matrix if len(frame) <= CHECKED_ROWS else None

    @abstractmethod
    def check(self, rows: pd.DataFrame, role: str) -> Floats | None: ...

    def check_link(self, rows: pd.DataFrame, role: str, margins: Floats | None = None) -> None:
        """The result names the link, and so it is checked on every scale."""
        output, link = self.model_output, self.model_output.model.link
        if output.model.response is None or link == links.UNKNOWN:
            return
        if not output.linked and len(rows) == 1 and output.model.link_is_confirmed:
            return  # A second call of the model would be much of a lone row's cost.
        if not output.linked and len(rows) > linking.LINK_ROWS:
            positions = _even_positions(len(rows), linking.LINK_ROWS)
            rows, margins = rows.iloc[positions], None if margins is None else margins[positions]
        margins = output.direct(rows, linked=False) if margins is None else margins
        responses = output.direct(rows, linked=True)
        if (wrong := linking.misses(link, margins, responses)).any():
            self.refuse(rows, role, wrong, responses, link(margins), f"The link {link.name!r}")

    def refuse(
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
            "To explain it as a black box, pass its prediction function in place of the model, "
            "with a background."
        )
        raise ModelMismatchError(
            f"{subject} disagrees with this {self.model_output.model.kind} on "
            f"{wrong.any(axis=1).sum()} of {len(rows)} checked {role} rows. For row "
            f"{rows.index[row]} the model predicts {direct[row, output]:.8g}, not "
            f"{ours[row, output]:.8g}. {cause or way_out}"
        )

    def impurity(self, rows: pd.DataFrame, linked: bool, slack: float) -> str:
        """Why a row's prediction is not a function of its values alone, if it is not."""
        first = self.model_output.direct(rows, linked)

        def changes(positions: Ints, keeps_labels: bool = True) -> bool:
            taken = rows.iloc[positions]
            again = self.model_output.direct(
                taken if keeps_labels else taken.reset_index(drop=True), linked
            )
            return not (np.abs(again - first[positions]) <= slack).all()

        every = np.arange(len(rows))
        if changes(every):
            return "Its prediction is random: two calls differ. Fix its noise, or average over it."
        if changes(rotation(len(rows))):
            return (
                "Its predictions do not follow the order of the rows, as after a merge, a sort or "
                "a running total. It must return one value for each row, in the order given."
            )
        if any(changes(part) for part in np.array_split(every, min(len(rows), 8))):
            return (
                "A row's prediction depends on the other rows in its batch, as with a mean or a "
                "rank taken at prediction time. Compute such statistics once, beforehand."
            )
        if changes(rotation(len(rows)), keeps_labels=False) or changes(every, keeps_labels=False):
            return "Its prediction depends on the index. Make that a column, with reset_index()."
        return ""


class ReplicaGuard(Guard):
    """Compares our copy to within what the library's own rounding can explain."""

    def __init__(self, model_output: ModelOutput, replica: Replica, has_background: bool) -> None:
        super().__init__(model_output)
        self.replica, self.has_background = replica, has_background

    def check(self, rows: pd.DataFrame, role: str) -> Floats:
        matrix = self._encode(rows, in_parts=role == "background" or not self.has_background)
        direct = self.model_output.direct(rows, linked=False)
        expression = self.replica.expression
        copied = expression.predict(matrix, 1)
        slack = rounding(expression, matrix, direct, self.replica.precision)
        if (wrong := ~(np.abs(direct - copied) <= slack)).any():
            cause = self.impurity(rows, False, slack.max())
            self.refuse(rows, role, wrong, direct, copied, "shapframe's copy", cause)
        if role == "background" and not self.model_output.linked:
            return matrix  # The link was taken from these rows.
        # The link may be checked on fewer rows, and a matrix product rounds by its batch's size.
        reusable = isinstance(expression, Ensemble) or self.model_output.linked
        self.check_link(rows, role, direct if reusable else None)
        return matrix

    def _encode(self, rows: pd.DataFrame, in_parts: bool) -> Floats:
        """A Pipeline's steps are the user's code, so they too may mind the order or the batch."""
        inputs = self.model_output.select(rows)
        if len(rows) == 1:
            return self.replica.encode(inputs.reset_index(drop=True))
        order = rotation(len(rows))
        parts = np.split(order, [1]) if in_parts else [order]
        encoded = [self.replica.encode(inputs.iloc[part].reset_index(drop=True)) for part in parts]
        return np.roll(np.hstack(encoded), 1, axis=1)
