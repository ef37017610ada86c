"""From contributions to the lines of notices: which reasons are cited, and in which order."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.core.columns import name_list
from shapframe.core.players import Groups, Players
from shapframe.decisions.wording import Phrase, Wording
from shapframe.errors import NotFoundError, listing, require_count, warn

Names = Hashable | Iterable[Hashable]

NO_REASON = "no adverse contribution"
ONLY_EXCLUDED = "no adverse contribution that may be cited"
ROUNDING = 1e-12
"""A contribution below this share of its row's largest is a zero that was rounded."""


class Lines(NamedTuple):
    row: Ints
    rank: Ints
    reason: Ints
    """A position among the reasons, or -1 for a row that has none."""
    omitted: Bools


@dataclass(frozen=True, eq=False)
class Ranking:
    """A reason is a feature, or a code that sums some. An excluded feature stands alone."""

    reasons: Players
    """The features of each."""
    sums: Floats
    """(features, reasons): 1 where a reason has that feature."""
    citable: Bools
    protected: Bools
    wording: Wording
    sign: float
    """It makes adverse contributions positive."""
    top: int | None

    @classmethod
    def of(
        cls,
        features: Mapping[Hashable, list[Hashable]],
        codes: Groups | None,
        exclude: Names,
        protected: Names,
        wording: Mapping[Any, Phrase] | None,
        missing: str | Mapping[Any, str],
        higher_is_worse: bool,
        top: int | None,
    ) -> "Ranking":
        """`features` has the columns of each."""
        if top is not None:
            require_count("top", top, 1)
        names = list(features)
        every = Players.of(names, codes).members
        known = {str(n) for name in names for n in (name, *features[name])} | set(map(str, every))
        excluded, flagged = _texts("exclude", exclude, known), _texts("protected", protected, known)

        def is_named(feature: Hashable, code: Hashable, texts: set[str]) -> bool:
            return not texts.isdisjoint(map(str, (feature, code, *features[feature])))

        hidden = {f for code, parts in every.items() for f in parts if is_named(f, code, excluded)}
        kept = {c: [f for f in parts if f not in hidden] for c, parts in every.items()}
        kept = {code: parts for code, parts in kept.items() if parts}
        # A code that is excluded whole keeps its sum, since that decides whether it is principal.
        left_out = {c: parts for c, parts in every.items() if c not in kept}
        left_out |= {(c, f): [f] for c in kept for f in every[c] if f in hidden}
        reasons = Players({c: kept.get(c, parts) for c, parts in every.items()} | left_out)
        members = reasons.members.items()
        return cls(
            reasons,
            np.array([[name in parts for _, parts in members] for name in names], dtype=np.float64),
            np.array([code in kept for code in reasons.names]),
            np.array([any(is_named(f, code, flagged) for f in parts) for code, parts in members]),
            Wording.of(list(every), wording, missing),
            1.0 if higher_is_worse else -1.0,
            top,
        )

    def summed(self, by_feature: Floats) -> Floats:
        """From (..., features) to (..., reasons). A NaN stays within its reason."""
        if len(self.reasons) == len(self.sums) and self.sums.diagonal().all():
            return by_feature
        return np.stack([by_feature[..., has > 0].sum(axis=-1) for has in self.sums.T], axis=-1)

    def lines(self, contributions: Floats) -> Lines:
        """For (rows, reasons). Ties go to the earlier reason."""
        harm = self.sign * contributions
        floor = ROUNDING * np.fmax.reduce(np.abs(harm), axis=-1, keepdims=True)
        order, adverse = self._worst(harm, floor)
        omitted = np.asarray((adverse & ~self.citable[order]).any(axis=1))
        if omitted.any():
            order, adverse = self._worst(np.where(self.citable, harm, -np.inf), floor)
        row, place = np.nonzero(adverse | (np.arange(order.shape[1]) == 0))
        return Lines(row, place + 1, np.where(adverse, order, -1)[row, place], omitted[row])

    def _worst(self, harm: Floats, floor: Floats) -> tuple[Ints, Bools]:
        order = np.argsort(-harm, axis=-1, kind="stable")[:, : self.top]
        return order, harm[np.arange(len(harm))[:, None], order] > floor

    def columns(
        self,
        lines: Lines,
        contributions: Floats,
        stderr: Floats,
        worded: Callable[[Hashable, Ints], tuple[Any, Any]],
    ) -> dict[str, Any]:
        """The table from `rank` on. `worded` gives a reason's values and sentences in some rows."""
        row, cites = lines.row, lines.reason >= 0
        value, sentence = np.full((2, len(row)), np.nan, dtype=object)
        sentence[~cites] = [ONLY_EXCLUDED if gap else NO_REASON for gap in lines.omitted[~cites]]
        for position in np.unique(lines.reason[cites]).tolist():
            citing = np.flatnonzero(lines.reason == position)
            value[citing], sentence[citing] = worded(self.reasons.names[position], row[citing])
        return {
            "rank": lines.rank,
            "feature": np.fromiter([*self.reasons.names, None], dtype=object)[lines.reason],
            "value": value,
            "contribution": np.where(cites, contributions[row, lines.reason], np.nan),
            "reason": sentence,
            "protected": self.protected[lines.reason] & cites,
            "stability": np.full(len(row), np.nan),
            "stderr": np.where(cites, stderr[row, lines.reason], np.nan),
        }

    def warn_of_unread(self, lines: Lines, unread: Iterable[Hashable]) -> None:
        """Warn if a cited reason has only features that the model never reads."""
        if not (texts := set(map(str, unread))):
            return
        cited = [self.reasons.names[i] for i in np.unique(lines.reason[lines.reason >= 0])]
        if idle := [name for name in cited if texts >= set(map(str, self.reasons.members[name]))]:
            warn(
                f"Some reasons name {listing(idle)}, which the model never reads. Conditional "
                "values credit a field for what it tells of others. Use method='interventional' "
                "for what the model did, or exclude= to keep them out."
            )


def _texts(option: str, given: Names, known: set[str]) -> set[str]:
    """Results keep the names of a group's columns as text, and so names are matched as text."""
    wanted = [] if given is None else name_list(given)
    if unknown := [name for name in wanted if str(name) not in known]:
        raise NotFoundError(
            f"{option} names {listing(unknown)}, but the features are {listing(sorted(known))}."
        )
    return set(map(str, wanted))
