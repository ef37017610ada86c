"""How often each reason is cited, how stable it is, and whether it moves the score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.auditing.subject import NotApplicableError, Subject
from shapframe.core import columns, links
from shapframe.decisions.denial import denial_reasons
from shapframe.result.rows import label_index

BAND = 0.05
TOP = 4
N_DRAWS = 20
_FEW_ROWS = 20


class Denials(NamedTuple):
    cutoff: float
    higher_is_worse: bool
    n_declined: int
    """Among the rows that are explained."""
    n_reference: int
    near_cutoff: bool
    """Whether the comparison group is those just approved, or all who are approved."""
    citations: pd.DataFrame
    """By feature: the shares of declined rows that have it `cited` and `first`; its `stability`."""
    stability: float
    moves: pd.DataFrame
    """By row: the `cited_gain` and `other_gain`, and `cited_approved` and `other_approved`."""


def denials(subject: Subject, cutoff: float | None, higher_is_worse: bool) -> Denials:
    if cutoff is None:
        raise NotApplicableError("No cutoff was given (cutoff=).")
    if not subject.classes:
        raise NotApplicableError("A cutoff applies to a probability, and this model predicts none.")
    if not 0 < cutoff < 1:
        raise ValueError(f"cutoff must be a probability between 0 and 1, not {cutoff!r}.")
    sign = -1.0 if higher_is_worse else 1.0

    def room(frame: pd.DataFrame) -> Floats:
        return sign * (subject.predict(frame) - cutoff)

    rows = subject.rows.iloc[subject.sample]
    declined, past = rows[room(rows) < 0], room(subject.background)
    weights = np.ones(len(past)) if subject.weights is None else subject.weights
    approved = (past >= 0) & (weights > 0)
    if not len(declined):
        raise NotApplicableError(f"No explained row is declined at the cutoff {cutoff:g}.")
    if not approved.any():
        raise NotApplicableError(f"No background row is approved at the cutoff {cutoff:g}.")
    near = approved & (past <= BAND)
    members = near if near.sum() >= _FEW_ROWS else approved
    reference = subject.background[members]
    options: dict[str, Any] = subject.options | {"groups": subject.options.get("groups") or {}}
    options["higher_is_worse"] = higher_is_worse
    if subject.described.link == links.SOFTMAX:  # One margin does not decide.
        options |= {"scale": "response", "algorithm": "auto"}
    lines = denial_reasons(
        declined,
        subject.model,
        cutoff,
        reference=reference,
        weights=None if subject.weights is None else weights[members],
        top=TOP,
        **options,
    ).dropna(subset="contribution")
    if lines.empty:
        raise NotApplicableError("No feature counts against any declined row.")

    names = subject.players.names
    player = columns.codes(lines["feature"], names).astype(np.int64)
    ranks = np.full((len(declined), len(names)), np.inf)
    ranks[lines["row"].to_numpy(), player] = lines["rank"]
    citations = pd.DataFrame(
        {
            "cited": np.isfinite(ranks).mean(axis=0),
            "first": (ranks == 1).mean(axis=0),
            "stability": lines["stability"].groupby(player).mean().reindex(range(len(names))),
        }
    ).set_axis(label_index(names))

    rng = np.random.default_rng(subject.seed)
    is_cited = np.isfinite(ranks)
    n_moved = np.minimum(is_cited.sum(axis=1), (~is_cited).sum(axis=1))[:, None]
    pool = _stacked(declined, reference)
    owners = subject.players.positions(pool.columns)
    shares, before = weights[members] / weights[members].sum(), room(declined)
    draws: list[Any] = []
    for _ in range(N_DRAWS):
        donors = len(declined) + rng.choice(len(reference), len(declined), p=shares)
        shuffled = np.where(is_cited, np.inf, rng.random(ranks.shape)).argsort().argsort()
        cited, other = (
            room(_hybrids(pool, moved[:, owners], donors))
            for moved in (ranks <= n_moved, shuffled < n_moved)
        )
        draws.append([cited - before, other - before, cited >= 0, other >= 0])
    moves = pd.DataFrame(
        np.mean(draws, axis=0).T,
        declined.index,
        ["cited_gain", "other_gain", "cited_approved", "other_approved"],
    )
    return Denials(
        cutoff,
        higher_is_worse,
        len(declined),
        len(reference),
        members is near,
        citations[citations["cited"] > 0].sort_values("cited", ascending=False, kind="stable"),
        float(lines["stability"].mean()),
        moves[n_moved[:, 0] > 0],
    )


def _stacked(rows: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """One above the other. A categorical column stays one, though their levels differ."""
    pool = pd.concat([rows, reference], ignore_index=True)
    return pool.astype(dict.fromkeys(reference.select_dtypes("category").columns, "category"))


def _hybrids(pool: pd.DataFrame, moved: Bools, donors: Ints) -> pd.DataFrame:
    """The pool's first rows, with their donors' values in the cells that are `moved`."""
    sources = np.where(moved, donors[:, None], np.arange(len(donors))[:, None])
    cells = [pool.iloc[rows, i].reset_index(drop=True) for i, rows in enumerate(sources.T)]
    return pd.concat(cells, axis=1).set_axis(pool.columns, axis=1)
