"""The audit's section on the reasons for denial, which it tests by changing the cited values."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.auditing.scope import Sample, Scope
from shapframe.auditing.sections import (
    POINTS,
    Block,
    Finding,
    NotApplicableError,
    Section,
    points,
    series,
    share,
)
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS
from shapframe.decisions.denial import DenialReasons
from shapframe.errors import require_type, shown
from shapframe.games.options import Options
from shapframe.inspection.policy import BAND, EmptyGroupError, SmallGroupWarning
from shapframe.reports.page import Table, short_table
from shapframe.result.coordinates import label_index

_STABLE = 0.8
_DRAWS = 20
_SAME_MODEL = 1e-4
"""Probabilities this close differ only by rounding, as those of a saved copy may."""


def served_reasons(scope: Scope, cutoff: float | None) -> DenialReasons:
    """Prepare the reasons as `denial_reasons` does, with its own scale, algorithm and group."""
    if cutoff is None:
        raise NotApplicableError("No cutoff was given (cutoff=).")
    if not scope.scorer.classifies:
        raise NotApplicableError("A cutoff applies to a probability, and this model predicts none.")
    options = scope.options
    try:
        # The page reports a small group as a finding.
        with warnings.catch_warnings(action="ignore", category=SmallGroupWarning):
            return DenialReasons(
                scope.bound,
                cutoff,
                background=options.background,
                weights=options.weights,
                higher_is_worse=options.higher_is_worse,
                groups=scope.given_groups,
                output=options.output,
                tol=options.tol,
                budget=options.budget,
                seed=options.seed,
                n_jobs=options.n_jobs,
                progress=options.progress,
            )
    except EmptyGroupError:
        raise NotApplicableError(
            f"No background row is approved within {BAND:g} of the cutoff {cutoff:g}, so there is "
            "no comparison group, and no reasons would be served."
        ) from None


def adopted(
    served: DenialReasons, df: pd.DataFrame, cutoff: float | None, options: Options
) -> tuple[float, Options]:
    """Return the cutoff and the options, with the policy of the reasons that are served."""
    require_type("reasons", served, DenialReasons, "a DenialReasons, or what load_explainer reads")
    if not hasattr(served, "policy"):  # Path-dependent reasons learn their columns from a call.
        columns.require_frame(df)
        served(columns.evenly_spaced(df, FEW_ROWS))
    policy = served.policy
    chosen = served.problem.options.output
    given = {
        "cutoff": cutoff,
        "higher_is_worse": options.higher_is_worse or None,
        "output": options.output,
    }
    used = policy.cutoff, policy.higher_is_worse, policy.output.labels[0]
    for (name, value), theirs in zip(given.items(), used, strict=True):
        if value is not None and value != theirs:
            raise ValueError(
                f"{name} is {shown(value)}, but the reasons are served with {shown(theirs)}. "
                f"Leave out {name}=, and the audit takes theirs."
            )
    output = chosen if options.output is None else options.output
    return policy.cutoff, replace(options, higher_is_worse=policy.higher_is_worse, output=output)


def _inputs(scope: Scope, served: DenialReasons) -> pd.DataFrame:
    """Return the audited rows' columns that the reasons read. Another model may read others."""
    names = served.problem.players.columns
    is_known = set(names) <= set(scope.audited.rows.columns)
    return columns.select(scope.audited.rows if is_known else scope.frame, names)


def reason_tables(
    scope: Scope, served: DenialReasons
) -> tuple[pd.DataFrame, pd.DataFrame, Sample, pd.DataFrame]:
    """Return a table of the reasons, one of the moves that test them, and some declined rows.

    Each reason has the weighted shares of declined rows in which it is `cited` and comes `first`,
    and its mean `stability`. The rows are followed by the table that is served for them.
    """
    policy, names = served.policy, served.ranking.reasons.names
    audited = scope.audited._replace(rows=_inputs(scope, served))
    is_declined = policy.declined(policy.probability(audited.rows))
    drawn = scope.shuffled[is_declined[scope.shuffled]][: len(scope.positions)]
    if not len(drawn):
        raise NotApplicableError(f"No row is declined at the cutoff {policy.cutoff:g}.")
    declined = audited.take(np.sort(drawn))
    every = served(declined.rows)
    lines = every.dropna(subset="contribution")
    if lines.empty:
        raise NotApplicableError("No feature counts against any declined row.")
    cells = lines["row"].to_numpy(), columns.codes(lines["feature"], names).astype(np.int64)
    stability = np.zeros((len(declined.rows), len(names)))
    ranks = np.full(stability.shape, np.inf)
    ranks[cells], stability[cells] = lines["rank"], lines["stability"]
    shares = {"cited": np.isfinite(ranks), "first": ranks == 1, "stability": stability}
    citations = pd.DataFrame(
        {key: np.average(cell, 0, declined.weights) for key, cell in shares.items()},
        label_index(names),
    ).query("cited > 0")
    citations = citations.assign(stability=citations["stability"] / citations["cited"])
    moves = _moves(served, declined, ranks, scope.options.seed)
    return citations.sort_values("cited", ascending=False, kind="stable"), moves, declined, every


def _moves(served: DenialReasons, declined: Sample, ranks: Floats, seed: int) -> pd.DataFrame:
    """Give the cited features, and then as many others, the values of the comparison group.

    Each row has its mean gain towards approval, and the share of draws that it is approved in.
    """
    policy, group, rng = served.policy, served.problem, np.random.default_rng(seed)
    n_rows, is_cited = len(ranks), np.isfinite(ranks)
    n_moved = np.minimum(is_cited.sum(axis=1), (~is_cited).sum(axis=1))[:, None]
    if not len(group.background):
        return pd.DataFrame()
    pool = _stacked(declined.rows, group.background)
    players = served.ranking.reasons.positions(group.players.names)
    players = players[group.players.positions(pool.columns)]
    before = policy.margin(policy.probability(declined.rows))
    draws: list[Any] = []
    for _ in range(_DRAWS):
        donors = n_rows + rng.choice(len(group.background), n_rows, p=group.weights)
        shuffled = np.where(is_cited, np.inf, rng.random(ranks.shape)).argsort().argsort()
        after = [
            policy.probability(_hybrids(pool, moved[:, players], donors))
            for moved in (ranks <= n_moved, shuffled < n_moved)
        ]
        gains = [policy.margin(probability) - before for probability in after]
        draws.append([*gains, *(~policy.declined(probability) for probability in after)])
    names = ["cited_gain", "other_gain", "cited_approved", "other_approved"]
    moves = pd.DataFrame(np.mean(draws, axis=0).T, declined.rows.index, names)
    return moves.assign(weight=declined.weights)[n_moved[:, 0] > 0]


def _stacked(rows: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Stack two frames. A categorical column stays one, even if their categories differ."""
    pool = pd.concat([rows, reference], ignore_index=True)
    return pool.astype(dict.fromkeys(reference.select_dtypes("category").columns, "category"))


def _hybrids(pool: pd.DataFrame, moved: Bools, donors: Ints) -> pd.DataFrame:
    """Return the pool's first rows, with their donors' values in the cells that are `moved`."""
    sources = np.where(moved, donors[:, None], np.arange(len(donors))[:, None])
    cells = [pool.iloc[rows, i].reset_index(drop=True) for i, rows in enumerate(sources.T)]
    return pd.concat(cells, axis=1).set_axis(pool.columns, axis=1)


def reasons(scope: Scope, cutoff: float | None, given: DenialReasons | None) -> Section:
    served = served_reasons(scope, cutoff) if given is None else given
    citations, moves, declined, lines = reason_tables(scope, served)
    n_compared, top = len(served.problem.background), served.ranking.top
    stability = float(np.average(citations["stability"], weights=citations["cited"]))
    counted, weights = scope.shuffled, scope.scorer.weights[scope.shuffled]
    is_declined = served.policy.declined(served.policy.probability(_inputs(scope, served)))[counted]
    rule = (
        f"{scope.rule(served.policy.cutoff)}. By that rule, {is_declined.sum():,} of "
        f"{len(counted):,} rows are declined"
    )
    if np.ptp(weights):
        rule += f", or {share(np.average(is_declined, weights=weights))} by weight"
    if len(declined.rows) < is_declined.sum():
        rule += f". A random {len(declined.rows):,} of those are examined"
    text = (
        f"{rule}. The commonest reason is {citations.index[0]}, cited for "
        f"{share(citations['cited'].iloc[0])} of them, and the one that most often comes first is "
        f"{citations['first'].idxmax()} ({share(citations['first'].max())})."
    )
    steadiness = "These reasons are served without resamples, so their stability is not known."
    if not np.isnan(stability):
        steadiness = (
            f"On average a reason stays cited in {share(stability)} of resamples of the comparison "
            "group, which is its stability."
        )
        text += f" {steadiness}"
    faults = list(_faults(scope, served, lines))
    findings = [Finding("Reasons", text, stability < _STABLE)]
    findings += [Finding("Reasons", fault, True) for fault in faults]
    if faults and given is None:  # They are faults of settings that may never be served.
        caveat = "That holds for the default settings. To have it checked, pass the served reasons."
        findings = [Finding("Reasons", " ".join([text, *faults, caveat]))]
    group = {
        "near_cutoff": f"the {n_compared:,} background rows that are approved near the cutoff",
        "all": f"all {n_compared:,} rows of the reasons' background",
        "training": "the model's training rows",
    }.get(lines["reference"].iloc[0], f"the {n_compared:,} rows that were given as the reference")
    source = "those that applicants are given, with their own codes and wording"
    if given is None:
        source = "those of the default settings, since no served ones were given (reasons=)"
    examples = lines.dropna(subset="contribution").drop_duplicates("feature")
    wording = dict(zip(examples["feature"], examples["reason"], strict=True))
    rows = [
        [name, *map(share, row), wording[name]] for name, *row in citations.itertuples(name=None)
    ]
    head = ["Reason", "Cited", "Cited first", "Stability", "Example"]
    blocks: list[Block] = [
        f"{rule}. The reasons here are {source}. A row's reasons are what counts most against "
        f"it{f', at most {top},' * (top is not None)} beside the comparison group: {group}. "
        f"{steadiness}",
        short_table(head, rows)._replace(ends_in_words=True),
    ]
    if omitted := lines["row"][lines["omitted"]].nunique():
        text = f"In {omitted:,} declined rows a leading reason is excluded from being cited."
        findings, blocks = [*findings, Finding("Excluded reasons", text)], [*blocks, text]
    if moves.empty:
        blocks.append("There are no other features or rows with which to test the cited ones.")
        return Section("reasons", findings, blocks)
    finding, of_moves = _test_of_moves(moves)
    return Section("reasons", [*findings, finding], blocks + of_moves)


def _faults(scope: Scope, served: DenialReasons, lines: pd.DataFrame) -> Iterator[str]:
    """Yield what is wrong with the reasons, whatever their figures."""
    distance = np.abs(served.policy.probability(_inputs(scope, served)) - scope.predicted).max()
    if distance > _SAME_MODEL:
        yield (
            "The reasons are served by another model than the one that is audited. Their "
            f"probabilities are up to {scope.difference(distance)} apart."
        )
    if 0 < (n_compared := len(served.problem.background)) < FEW_ROWS:
        yield f"The comparison group has only {n_compared} rows, too few to vouch for the reasons."
    reason_of = {
        column: reason
        for reason, features in served.ranking.reasons.members.items()
        for feature in features
        for column in served.problem.players.members[feature]
    }
    one_hot = (scope.options.groups or {}) if scope.given_groups is None else {}
    if split := [name for name, parts in one_hot.items() if len({*map(reason_of.get, parts)}) > 1]:
        yield (
            f"The reasons treat the one-hot columns of {series(split)} one by one, so they may "
            "cite a level that the applicant lacks. Group them (groups=)."
        )
    if len(protected := lines[lines["protected"]]):
        yield (
            f"The reasons of {protected['row'].nunique():,} declined rows cite what is marked as "
            f"protected: {series(protected['feature'].unique())}."
        )


def _test_of_moves(moves: pd.DataFrame) -> tuple[Finding, list[Block]]:
    moves = moves.assign(helps=moves["cited_gain"] > moves["other_gain"])
    means = moves.mul(moves["weight"], axis=0).sum() / moves["weight"].sum()
    rows = [
        [name, points(means[f"{kind}_gain"]), share(means[f"{kind}_approved"])]
        for name, kind in (("The cited features", "cited"), ("As many others", "other"))
    ]
    blocks: list[Block] = [
        "Do the reasons matter? In each declined row, the cited features take the values of a "
        "random row of the comparison group. Then as many uncited features do instead, chosen at "
        f"random; where too few are uncited, only the leading reasons move. Over {_DRAWS} draws, "
        f"the cited ones help more in {share(means['helps'])} of {len(moves):,} rows.",
        Table(["Moved", f"Towards approval ({POINTS})", "Then approved"], rows),
    ]
    cited, other = means["cited_gain"], means["other_gain"]
    text = (
        "Moving the cited features to reference values helps "
        f"{'more' if cited > other else 'no more'} than moving others: {points(cited)} against "
        f"{points(other)} {POINTS} towards approval."
    )
    return Finding("Effect of the reasons", text, bool(cited <= other)), blocks
