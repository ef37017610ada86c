"""Which group a row is in. Every verb that compares groups of a frame's rows asks here."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapframe._types import Bools, Floats, Ints
from shapframe.analysis import bins
from shapframe.analysis.bins import By
from shapframe.binding import BoundModel, bind, partitions
from shapframe.binding.bound import description
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, aligned
from shapframe.core.labels import warn_of_untidy_labels
from shapframe.core.weights import Weights, normalised, weight_columns
from shapframe.errors import NotFoundError, OptionTypeError, listing, require_type, shown, warn
from shapframe.games.options import Options
from shapframe.models.inputs import is_positional
from shapframe.models.offsets import offset_columns
from shapframe.result.coordinates import label_index

Membership: TypeAlias = "By | Sequence[Hashable] | ArrayLike | pd.DataFrame"
"""Each row's label: a `By`, an array, or several columns of labels. Or its probability of being in
each group: a list of columns, a frame on the rows' index, or a matrix. None makes one group."""

MAX_GROUPS = 1_000
EVERYONE = "all"

_MOST_FRACTIONS = 101
"""One column of more numbers from 0 to 1 than two decimals allow is a probability, and no label."""
_ROUNDING = 0.03
"""How far above 1 a row's probabilities may sum, since tables of them are often rounded."""
_PERIOD_FORMATS = (
    *("%Y %m", "%Y %b", "%m %Y", "%b", "%b %Y", "%b %y", "%y %b"),
    *("%m %d %Y", "%d %m %Y", "%b %d %Y", "%d %b %Y", "%d %b %y"),
    *("Q %m %Y", "Q %m %y", "%m Q %Y", "%m Q %y", "H %m %Y", "W %j %Y", "Week %j %Y"),
)
"""How the words and numbers of a period are usually arranged. A quarter is read as a month."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """A frame's rows in groups. Empty groups, and rows of no weight, are left out."""

    labels: "pd.Index[Any]"
    """In their natural order, with "missing" last. The index is named after `by`."""
    members: list[Ints]
    """The positions of each group's rows, in increasing order."""
    weights: list[Floats]
    """The weight of each member, times its probability of being one."""
    sizes: "Ints | Floats"
    """How many rows each group has, or is expected to have."""
    n_rows: int
    """The length of the frame."""
    overlaps: bool
    """Whether a row may be in several groups, so that their means are not independent."""

    @classmethod
    def of(cls, df: pd.DataFrame, by: Membership, weights: Floats | None = None) -> "Grouping":
        """Group the rows of a pandas frame. `weights` are checked ones, as from `row_weights`."""
        weights = np.ones(len(df)) if weights is None else weights
        given = membership(df, by)
        if isinstance(given, pd.DataFrame):
            return cls._of_probabilities(given, weights)
        warn_of_untidy_labels(given.to_frame("by" if given.name is None else given.name))
        codes, labels = _coded(given)
        kept = np.flatnonzero(weights)
        present, sizes = np.unique(codes[kept], return_counts=True)
        if len(present) > MAX_GROUPS:
            raise ValueError(
                f"by= makes {len(present):,} groups, and the most is {MAX_GROUPS:,}. Bin numbers "
                "with pd.qcut, and times with pd.Grouper(key=…, freq='MS'). Pass "
                "probabilities of membership as a list of columns."
            )
        by_group: Ints = kept[np.argsort(codes[kept], kind="stable")]
        members = np.split(by_group, sizes.cumsum())[:-1]
        index = label_index(labels[code] for code in present).set_names([given.name])
        return cls(index, members, [weights[rows] for rows in members], sizes, len(df), False)

    @classmethod
    def _of_probabilities(cls, table: pd.DataFrame, weights: Floats) -> "Grouping":
        labels, matrix = _checked_probabilities(table)
        matrix *= weights > 0
        present = np.flatnonzero(matrix.any(axis=1))
        weighted = matrix[present] * weights
        members: list[Ints] = [np.flatnonzero(row) for row in weighted]
        return cls(
            label_index(labels[position] for position in present),
            members,
            [row[positions] for row, positions in zip(weighted, members, strict=True)],
            matrix[present].sum(axis=1),
            len(table),
            bool(((matrix > 0).sum(axis=0) > 1).any()),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_labelled(self) -> Bools:
        """Mark all groups but that of the rows without a label."""
        return ~self.labels.isin([bins.MISSING, f"({bins.MISSING})"])

    def weights_in(self, group: int) -> Floats:
        """Return every row's weight in the group at this position, which is 0 outside it."""
        weights = np.zeros(self.n_rows)
        weights[self.members[group]] = self.weights[group]
        return weights

    def baseline(self, label: object = None) -> int:
        """Find the group that `baseline=` names. By default it is the largest that has a label."""
        if label is not None:
            return position_of(self.labels, label)
        scale = max(weights.max() for weights in self.weights)
        totals = np.array([(weights / scale).sum() for weights in self.weights])
        return int((normalised(totals) * self.is_labelled).argmax())


def position_of(labels: "pd.Index[Any]", baseline: Any) -> int:
    """Find the group that a label names. Text may name a period or a date, as it does in `loc`."""
    require_type("baseline", baseline, Hashable, "the label of one of the groups")
    for candidates in (labels, label_index(labels[:-1])):  # "missing" hides the others' type.
        try:
            matches = np.atleast_1d(np.arange(len(candidates))[candidates.get_loc(baseline)])
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            continue
        if len(matches) == 1:
            return int(matches[0])
    raise NotFoundError(
        f"baseline={shown(baseline)} names no single group. The groups are {listing(labels, 12)}."
    )


def membership(df: pd.DataFrame, by: Any) -> "pd.Series[Any] | pd.DataFrame":
    """Return each row's label as a Series, or else its probabilities as a frame."""
    if by is None:
        return pd.Series(EVERYONE, range(len(df)), dtype=object)
    table: pd.Series[Any] | pd.DataFrame
    if isinstance(by, Hashable | pd.Series | pd.Grouper):
        table = bins.by_values(df, by)
    elif isinstance(by, pd.DataFrame):
        positions = aligned(pd.Series(np.arange(len(by)), by.index), df.index, "by")
        table = by.iloc[positions.to_numpy()]
    elif _lists_columns(df, by):
        table = columns.select(df, list(by))
    elif np.ndim(by) in (1, 2) and len(by) == len(df):
        table = pd.DataFrame(by) if np.ndim(by) == 2 else pd.Series(by)
    else:
        raise ValueError(
            f"by has shape {np.shape(by)}, but the frame has {len(df):,} rows. Pass a label for "
            "each, a column's name, or a list of the columns that hold probabilities."
        )
    table = table.reset_index(drop=True)
    if isinstance(table, pd.Series):
        if not (are_fractions(table) and table.nunique() > _MOST_FRACTIONS):
            return table
        warn(
            "by= holds many numbers from 0 to 1, which are taken as each row's probability of "
            "being in one group. To say so, pass the column's name in a list. To compare ranges "
            "of them, bin them with pd.qcut."
        )
        return _against_the_rest(table)
    if table.shape[1] == 1:
        values = table.iloc[:, 0]
        return _against_the_rest(values) if are_fractions(values) else values
    has_labels = any(columns.kind_of(values) == "label" for _, values in table.items())
    has_floats = any(dtype.kind == "f" for dtype in table.dtypes)
    return _crossed(table) if has_labels and not has_floats else table


def _lists_columns(df: Any, by: Any) -> bool:
    """Whether it is a list of names. One as long as the frame, with others in it, holds labels."""
    by = list(by) if isinstance(by, pd.Index) and len(by) <= len(df.columns) else by
    if not (isinstance(by, list) and by and all(isinstance(name, Hashable) for name in by)):
        return False
    if set(by) <= set(df.columns) and len(set(by)) == len(by):
        return True
    are_names = all(isinstance(name, str) for name in by) and len(set(by)) == len(by)
    return are_names and (columns.is_partitioned(df) or len(by) != len(df))


def are_fractions(values: "pd.Series[Any]") -> bool:
    """Whether they could be probabilities."""
    return values.dtype.kind == "f" and bool(values.dropna().between(0, 1).all())


def _against_the_rest(probability: "pd.Series[Any]") -> pd.DataFrame:
    name = "group" if probability.name is None else probability.name
    return pd.DataFrame({name: probability, f"not {name}": 1 - probability})


def _crossed(table: pd.DataFrame) -> "pd.Series[Any]":
    """Join each row's labels into one, which is missing if any of them is."""
    texts = table.astype(str)
    joined = texts.iloc[:, 0].str.cat(texts.iloc[:, 1:], sep=", ").where(table.notna().all(axis=1))
    return joined.rename(", ".join(map(str, table.columns)))


def _checked_probabilities(table: pd.DataFrame) -> tuple[list[Hashable], Floats]:
    """Return the labels and a (groups, rows) matrix. Rows with no probabilities are "missing"."""
    meaning = "Several columns in by= are each row's probabilities of being in each group"
    labels: list[Hashable] = list(table.columns)
    if repeats := columns.repeated(labels):
        raise ValueError(f"{meaning}, but {listing(repeats)} is there twice.")
    if others := [name for name, values in table.items() if columns.kind_of(values) != "number"]:
        raise ValueError(
            f"{meaning}, but {listing(others, 5)} holds no numbers. To cross columns of labels, "
            "make the floats among them text, as with df.a.astype(str)."
        )
    matrix = columns.number_matrix(table)
    is_unknown = np.isnan(matrix).all(axis=0)
    matrix[:, is_unknown] = 0
    faults = {
        "are partly missing": np.isnan(matrix).any(axis=0),
        "are not between 0 and 1": ((matrix < 0) | (matrix > 1 + 1e-6)).any(axis=0),
        "sum to more than 1": matrix.sum(axis=0) > 1 + _ROUNDING,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(
                f"{meaning}, but they {fault} in {rows.sum():,} of {len(table):,} rows, such as "
                f"{matrix[:, rows.argmax()].round(4).tolist()}."
            )
    missing = f"({bins.MISSING})" if bins.MISSING in labels else bins.MISSING
    return [*labels, missing], np.vstack([matrix, is_unknown])


def _coded(values: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    """Return each row's group, and the labels. Text is in its natural order, unless given one."""
    codes, labels = bins.groups(values, None)
    texts = labels[:-1]
    is_text = all(isinstance(label, str) for label in texts) and len(texts) <= MAX_GROUPS
    if not is_text or getattr(values.dtype, "ordered", False) or texts != sorted(texts):
        return codes, labels
    keys = _period_keys(texts) or [_numbered_key(text) for text in texts]
    order = [*sorted(range(len(texts)), key=keys.__getitem__), len(texts)]
    return np.argsort(order)[codes], [labels[position] for position in order]


def _period_keys(texts: list[str]) -> list[Any]:
    """Read texts such as "Jan 2024" or "Q3/24" as dates, if one format fits them all."""
    spaced = [" ".join(re.findall(r"\d+|[^\W\d_]+", text)) for text in texts]
    for layout in _PERIOD_FORMATS:
        for spelling in dict.fromkeys([layout, layout.replace("%b", "%B")]):
            with suppress(ValueError):
                return [datetime.strptime(text, spelling) for text in spaced]
    return []


def _numbered_key(text: str) -> list[Any]:
    """Let "week 2" come before "week 10"."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if position % 2 else part for position, part in enumerate(parts)]


def by_columns(df: Any, by: Any) -> list[Hashable]:
    """Return the columns of a frame that `by` names. An index level is none."""
    if _lists_columns(df, by):
        return list(by)
    name: Any = bins.name_of(by) if isinstance(by, pd.Grouper) else by
    if name is None or not isinstance(name, Hashable) or is_lazy(name):
        return []
    index = partitions.head(df, []).index if columns.is_partitioned(df) else df.index
    return [] if name in index.names and name not in list(df.columns) else [name]


def is_lazy(values: object) -> bool:
    """Whether it is a Dask Series or DataFrame, or a Spark Column."""
    return hasattr(values, "npartitions")  # A Column takes any attribute for one of its fields.


def lazy_name(values: Any) -> Hashable:
    """The name of a Dask Series. A Spark Column has none, but a method that gives it one."""
    name = getattr(values, "name", None) if is_lazy(values) else None
    return None if callable(name) else name


def with_columns_for(df: Any, by: Any) -> tuple[Any, Membership]:
    """Return a frame and a `by` that mean the same, and that serve for each of its partitions.

    Lazy labels become columns of the frame. A pandas frame is returned as it is.
    """
    if _lists_columns(df, by):
        return df, list(by)
    if not columns.is_partitioned(df):
        if is_lazy(by):
            raise OptionTypeError(
                "by is from Dask or Spark, but the frame is not. Use by.compute()."
            )
        return df, by
    if columns.is_partitioned(by) and is_lazy(df):
        return df.assign(**{name: by[name] for name in by.columns}), list(by.columns)
    if is_lazy(by):
        name = "group" if lazy_name(by) is None else str(lazy_name(by))
        while name in df.columns:
            name += " "
        return partitions.with_column(df, name, by), name
    if columns.is_partitioned(by) or not isinstance(by, Hashable):
        raise OptionTypeError(
            "by takes names, a pd.Grouper or a Dask Series if the frame is a Dask one, or a Column "
            f"if it is a Spark one, not {shown(by)}."
        )
    return df, by


def bind_for_groups(
    model: object,
    df: Any,
    options: Options,
    by: Membership,
    weights: Weights = None,
    reserved: Iterable[NameOrSeries] = (),
) -> BoundModel:
    """Bind a model. A function is given neither the columns of `by` nor that of the `weights`.

    A model that only counts its columns is given those of `by` if it would otherwise lack some.
    """
    if not isinstance(model, BoundModel):
        model = description(model, options.progress)
    described, reserved = description(model), [*reserved, *weight_columns(df, weights)]
    withheld = [getattr(entry, "name", entry) for entry in reserved]
    withheld += offset_columns(options.offset)
    example = df if options.background is None else options.background
    offered: list[Hashable] = [name for name in example.columns if name not in withheld]
    names, wanted = by_columns(df, by), described.columns
    if wanted is not None and is_positional(described, offered):
        names += [by.name] if isinstance(by, pd.Series) else []
        names += list(by.columns) if isinstance(by, pd.DataFrame) else []
        names *= len(offered) > (wanted if isinstance(wanted, int) else len(wanted))
    return bind(model, df, options, [*reserved, *names])
