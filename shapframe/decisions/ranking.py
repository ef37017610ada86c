"""From contributions to the table of reasons: which are cited, in which order and in what words."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core.columns import even_positions, name_list
from shapframe.core.files import labels
from shapframe.core.players import Groups, Players
from shapframe.decisions.extents import Extents
from shapframe.decisions.sides import COMPARED_ROWS, Sides
from shapframe.decisions.wording import Cells, Phrases, Wording, as_numbers, joined_values
from shapframe.errors import NotFoundError, listing, require_count, require_type, shown, warn
from shapframe.result.features import columns_of
from shapframe.result.schema import ShapValues

Names = Hashable | Iterable[Hashable]

NO_REASON = "no adverse contribution"
ONLY_EXCLUDED = "no adverse contribution that may be cited"
ONLY_TRIFLES = "no adverse contribution that is large enough to cite"
ROUNDING = 1e-12
"""A difference below this share of a row's largest contribution is only rounding."""


class Contributions(NamedTuple):
    """Some rows' Shapley values, and what else their reasons show of them."""

    values: Floats
    """(rows, features)"""
    stderr: Floats
    fields: Callable[[Hashable, Ints], dict[Hashable, Cells]]
    """From a feature and the positions of some rows to their values in each of its columns."""
    samples: "pd.Index[Any] | Ints"
    """The rows' labels."""
    method: str
    unread: Collection[str] = ()
    """The features that have values although the model never reads them."""
    group_names: Mapping[Hashable, Hashable] = {}
    """What groups were called when they were made. Their one-hot columns start with that name."""


class Lines(NamedTuple):
    """The lines of a table of reasons, as arrays."""

    row: Ints
    rank: Ints
    reason: Ints
    """A position among the reasons, or -1 for a row that has none."""
    omitted: Bools
    has_harm: Bools
    """Whether anything is adverse in the line's row, however little."""


class Ranking:
    """The rules by which reasons are chosen and worded. `reasons` documents the options.

    A reason is a feature, or a code that sums several. An excluded feature leaves its code and
    becomes a reason that is never cited. `features` has the columns of each feature.
    """

    def __init__(
        self,
        features: Mapping[Hashable, list[Hashable]],
        *,
        top: int | None,
        higher_is_worse: bool,
        codes: Groups | None,
        wording: Phrases | None,
        missing: str | Mapping[Any, str],
        protected: Names,
        exclude: Names,
        min_contribution: float | None,
    ) -> None:
        least: Any = 0.0 if min_contribution is None else min_contribution
        if isinstance(least, bool) or not (isinstance(least, Real) and 0 <= float(least) < np.inf):
            raise ValueError(
                "min_contribution must be a size of 0 or more, in the unit of the contributions, "
                f"not {shown(least)}."
            )
        self.min_contribution = float(least)
        if top is not None:
            require_count("top", top, 1)
        require_type("codes", codes, Mapping | None, "a dict from each code to a list of features")
        require_type("higher_is_worse", higher_is_worse, int | np.bool_, "True or False")
        self.top, self.features = top, list(features)
        self.sign = 1.0 if higher_is_worse else -1.0
        """It turns contributions into harm, which is positive where they are adverse."""
        every = Players.of(self.features, codes).members
        self.codes = {code: every[code] for code in codes or {}}
        self.wording = Wording(list(every), wording, missing)

        # Results keep the names of a group's columns as text, and so names are matched as text.
        aliases = {
            feature: set(map(str, (code, feature, *features[feature])))
            for code, parts in every.items()
            for feature in parts
        }
        self.exclude, hidden = _named_features("exclude", exclude, aliases)
        self.protected, flagged = _named_features("protected", protected, aliases)
        kept = {code: [f for f in parts if f not in hidden] for code, parts in every.items()}
        # A code that is excluded whole keeps its sum, since that decides whether it is principal.
        self.reasons = Players(
            {code: kept[code] or parts for code, parts in every.items()}
            | {(code, f): [f] for code in every if kept[code] for f in every[code] if f in hidden}
        )
        members, position = self.reasons.members, {f: i for i, f in enumerate(self.features)}
        self.citable = np.array([bool(kept.get(reason)) for reason in members])
        self._is_protected = np.array([not flagged.isdisjoint(parts) for parts in members.values()])
        self._positions = [[position[f] for f in parts] for parts in members.values()]
        self._names = np.fromiter([*members, None], dtype=object)
        self._sides: dict[Hashable, Sides] = {}

    def compare_with(self, result: ShapValues, weights: Floats | None = None) -> None:
        """Learn from explained rows which values are too low, and which too high."""
        rows = even_positions(len(result), min(len(result), COMPARED_ROWS))
        result, weights = (
            result.rows(rows),
            np.ones(len(rows)) if weights is None else weights[rows],
        )
        for reason in self.wording.two_sided:
            for feature in self.reasons.members[reason]:
                harm = self.sign * result.values[:, result.features.index(feature)]
                self._sides[feature] = Sides.of(columns_of(result.phi, feature), harm, weights)
            if len(rows) and not any(self._sides[f].scales for f in self.reasons.members[reason]):
                raise ValueError(
                    f"The labels of {reason!r} have no order, so none is low or high. Give it one "
                    "wording, or make its column an ordered categorical."
                )

    def summed(self, by_feature: Floats) -> Floats:
        """Sum (..., features) to (..., reasons). A NaN stays within its reason."""
        if not self.codes:
            return by_feature
        return np.stack([by_feature[..., at].sum(axis=-1) for at in self._positions], axis=-1)

    def table(
        self, contributions: Contributions, extents: Extents | None = None
    ) -> tuple[Lines, dict[str, Any]]:
        """The lines, and the columns of their table. With `extents`, the last is `unusual`."""
        by_reason = self.summed(contributions.values)
        lines = self._lines(self.sign * by_reason)
        row, cites = lines.row, lines.reason >= 0
        value, sentence = np.full((2, len(row)), np.nan, dtype=object)
        sentence[~cites] = NO_REASON
        sentence[~cites & lines.has_harm] = ONLY_TRIFLES
        sentence[~cites & lines.omitted] = ONLY_EXCLUDED
        outside = np.zeros(len(row), bool)
        cited = np.unique(lines.reason[cites]).tolist()
        for reason in cited:
            citing = np.flatnonzero(lines.reason == reason)
            rows, features = row[citing], self.reasons.members[self._names[reason]]
            fields = [contributions.fields(feature, rows) for feature in features]
            value[citing], sentence[citing] = self._worded(reason, contributions, rows, fields)
            if extents is not None:
                outside[citing] = np.any(list(map(extents.outside, features, fields)), axis=0)
        if contributions.unread:
            self._warn_of_unread(self._names[cited], set(contributions.unread))
        return lines, {
            "sample": contributions.samples[row],
            "rank": lines.rank,
            "feature": self._names[lines.reason],
            "value": value,
            "contribution": np.where(cites, by_reason[row, lines.reason], np.nan),
            "reason": sentence,
            "protected": self._is_protected[lines.reason] & cites,
            "stability": np.full(len(row), np.nan),
            "stderr": np.where(cites, self.summed(contributions.stderr)[row, lines.reason], np.nan),
            "method": contributions.method,
            "row": row,
            "omitted": lines.omitted,
        } | ({} if extents is None else {"unusual": extents.column(outside)})

    def _lines(self, harm: Floats) -> Lines:
        """The lines that cite each row's top reasons, given the harm: (rows, reasons)."""
        floor = ROUNDING * np.fmax.reduce(np.abs(harm), axis=-1, keepdims=True)
        order, adverse = self._worst(harm, floor)
        omitted = np.asarray((adverse & ~self.citable[order]).any(axis=1))
        if omitted.any():
            order, adverse = self._worst(np.where(self.citable, harm, -np.inf), floor)
        row, place = np.nonzero(adverse | (np.arange(order.shape[1]) == 0))
        reason = np.where(adverse, order, -1)[row, place]
        has_harm = np.asarray((harm > floor).any(axis=1))
        return Lines(row, place + 1, reason, omitted[row], has_harm[row])

    def counts(self, harm: Floats, floor: Floats) -> Bools:
        """Whether a harm is more than rounding, which is up to `floor`, and is no trifle."""
        return (harm > floor) & (harm >= self.min_contribution - floor)

    def _worst(self, harm: Floats, floor: Floats) -> tuple[Ints, Bools]:
        """Each row's top reasons, and whether each is adverse.

        Values within `floor` of each other tie, and ties go to the earlier reason.
        """
        order = np.argsort(-harm, axis=-1, kind="stable")
        ranked = harm[np.arange(len(harm))[:, None], order]
        adverse = self.counts(ranked, floor)
        ties = adverse[:, 1:] & (ranked[:, 1:] + floor >= ranked[:, :-1])
        if len(tied := np.flatnonzero(ties.any(axis=1))):
            tiers = np.pad(~ties[tied], ((0, 0), (1, 0))).cumsum(axis=1)
            order[tied] = np.take_along_axis(order[tied], np.lexsort((order[tied], tiers)), axis=1)
        return order[:, : self.top], adverse[:, : self.top]

    def _worded(
        self,
        reason: int,
        contributions: Contributions,
        rows: Ints,
        fields: list[dict[Hashable, Cells]],
    ) -> tuple[Cells, Cells]:
        """A reason's values and sentences in the rows that cite it, given its features' fields."""
        name = self._names[reason]
        features = self.reasons.members[name]
        harm = self.sign * contributions.values[rows[:, None], self._positions[reason]]
        columns = {column: values for part in fields for column, values in part.items()}
        values = joined_values(contributions.group_names.get(name, name), columns)
        sides = None
        if name in self.wording.two_sided:  # The feature that does the most harm decides.
            each = map(Sides.of_rows, (self._sides[f] for f in features), fields, harm.T)
            sides = np.array(list(each))[harm.argmax(axis=1), np.arange(len(rows))]
        sentences = self.wording.sentences(name, values, sides)
        if len(columns) > 1:
            gaps = [pd.isna(np.array(list(part.values()), dtype=object)) for part in fields]
            absent = np.array([gap.all(axis=0) for gap in gaps]).T
            blamed = absent & (2 * (harm * absent).sum(axis=1) >= harm.sum(axis=1))[:, None]
            for i in np.flatnonzero(np.vstack(gaps).any(axis=0) & ~absent.all(axis=1)):
                culprits = [features[j] for j in np.flatnonzero(blamed[i])]
                sentences[i] = self.wording.incomplete(name, values[i], culprits)
        return as_numbers(values), sentences

    def _warn_of_unread(self, cited: Iterable[Hashable], unread: set[str]) -> None:
        if idle := [name for name in cited if unread >= set(map(str, self.reasons.members[name]))]:
            warn(
                f"Some reasons name {listing(idle)}, which the model never reads. Conditional "
                "values credit a field for what it tells of others. Use method='interventional' "
                "for what the model did, or exclude= to keep them out."
            )

    def to_json(self) -> dict[str, Any]:
        """The options, as a file of `DenialReasons` holds them."""
        if functions := self.wording.functions:
            raise ValueError(
                f"The wording of {listing(functions)} is a function, which a file cannot hold. Use "
                "a template such as 'Income of {value:.0f}k'."
            )

        def names(given: Iterable[Hashable]) -> list[Any]:
            return list(map(labels.to_json, given))

        def pairs(mapping: Mapping[Any, Any]) -> list[Any]:
            return [[labels.to_json(name), entry] for name, entry in mapping.items()]

        missing = self.wording.missing
        return {
            "higher_is_worse": self.sign > 0,
            "top": self.top and int(self.top),
            "codes": pairs({code: names(features) for code, features in self.codes.items()}),
            "exclude": names(self.exclude),
            "protected": names(self.protected),
            "wording": pairs({**self.wording.present, **self.wording.two_sided}),
            "sides": pairs({feature: sides.to_json() for feature, sides in self._sides.items()}),
            "min_contribution": self.min_contribution,
            "missing": missing if isinstance(missing, str) else pairs(missing),
        }

    @classmethod
    def from_json(
        cls, features: Mapping[Hashable, list[Hashable]], saved: dict[str, Any]
    ) -> "Ranking":
        """The ranking that `to_json` describes."""

        def names(given: list[Any]) -> list[Hashable]:
            return list(map(labels.from_json, given))

        def mapping(pairs: list[Any]) -> dict[Any, Any]:
            return {labels.from_json(name): entry for name, entry in pairs}

        missing = saved["missing"]
        ranking = cls(
            features,
            top=saved["top"],
            higher_is_worse=saved["higher_is_worse"],
            codes={code: names(parts) for code, parts in mapping(saved["codes"]).items()},
            wording=mapping(saved["wording"]),
            missing=missing if isinstance(missing, str) else mapping(missing),
            protected=names(saved["protected"]),
            exclude=names(saved["exclude"]),
            min_contribution=saved.get("min_contribution"),
        )
        for reason in ranking.wording.two_sided:
            for feature in ranking.reasons.members[reason]:
                ranking._sides[feature] = Sides.from_json(mapping(saved["sides"])[feature])
        return ranking


def as_table(columns: dict[str, Any]) -> pd.DataFrame:
    """The columns as a frame. Arrays of objects stay objects, whatever they happen to hold."""
    index = pd.RangeIndex(len(columns["row"]))
    objects = {
        name: pd.Series(values, index, dtype=object, copy=False)
        for name, values in columns.items()
        if isinstance(values, np.ndarray) and values.dtype == object
    }
    return pd.DataFrame(columns | objects, index, copy=False)


def _named_features(
    option: str, given: Names, aliases: dict[Hashable, set[str]]
) -> tuple[list[Hashable], set[Hashable]]:
    """The names as a list, and the features that they mean, by their own name or another."""
    names, known = [] if given is None else name_list(given), set().union(*aliases.values())
    if unknown := [name for name in names if str(name) not in known]:
        raise NotFoundError(
            f"{option} names {listing(unknown)}, but the features are {listing(sorted(known))}."
        )
    wanted = set(map(str, names))
    return names, {feature for feature, texts in aliases.items() if texts & wanted}
