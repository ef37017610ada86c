"""The audit's sections that change a row's values and predict again: monotonicity and reasons."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.auditing.scope import Sample, Scope
from shapframe.auditing.sections import Block, Finding, NotApplicableError, Section, series, share
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS, Domain
from shapframe.decisions.denial import DenialReasons
from shapframe.decisions.policy import BAND, TOP, EmptyGroupError, SmallGroupWarning
from shapframe.inspection.monotonicity import monotonicity as monotonicity_table
from shapframe.inspection.monotonicity import unordered_codes
from shapframe.models.offsets import offset_columns
from shapframe.plot.wording import level_names, number, row_name
from shapframe.reports.page import Table, short_table
from shapframe.result.coordinates import label_index

_CLEAR_TREND = 0.5
"""The least rank correlation of a feature with its contribution that counts as a direction."""
_STABLE = 0.8
_DRAWS = 20


def monotonicity(scope: Scope, directions: dict[Hashable, int] | None) -> Section:
    tested, (explained, _, weights) = directions or _trends(scope), scope.explained
    if not tested:
        raise NotApplicableError(
            "No directions were given, and no numeric feature has a clear trend to test."
        )
    table = monotonicity_table(
        explained,
        scope.bound,
        tested,
        scale="response",
        output=scope.options.output,
        weights=weights,
        n_jobs=scope.options.n_jobs,
        progress=scope.options.progress,
    )
    size, percent = table["worst_step"].abs().max(), scope.scorer.classifies
    rows = [
        [
            name,
            "rises" if row["direction"] > 0 else "falls",
            share(row["violations"]),
            number(row["worst_step"], percent, size=size) if row["violations"] else "–",
            _step(row) if row["violations"] else "–",
            "exact" if row["exact"] else "on a grid",
        ]
        for name, row in zip(table.index, table.to_dict("records"), strict=True)
    ]
    text = (
        "In each row one feature is moved through its range while the others stay. The row is a "
        "violation if its prediction ever steps the wrong way, by however little. "
    )
    for name, values in columns.select(explained, list(tested)).items():
        if len(codes := unordered_codes(Domain.of(values))):
            listed = series(f"{code:.0f}" for code in codes)
            text += f"In {name}, {listed} is taken as a special code, and is not tried. "
    if not directions:
        text += "No directions were given, so numeric features are tested against their own trends."
    head = ["Expected" if directions else "Trend", "Violations", "Worst step", "Where", "Search"]

    direction = "the expected direction" if directions else "its overall trend"
    broken = table["violations"][table["violations"] > 0].sort_values(ascending=False)
    finding = Finding(f"The prediction never moved against {direction} in {series(table.index)}.")
    if len(broken):
        names = series(f"{name} ({share(part)} of rows)" for name, part in broken.items())
        finding = Finding(
            f"As one feature rises, the prediction sometimes moves against {direction}: {names}.",
            concern=bool(directions),
        )
    return Section("monotonicity", [finding], [text, Table(["Feature", *head], rows)])


def _trends(scope: Scope) -> dict[Hashable, int]:
    """Find the direction of each numeric feature whose contribution clearly follows its value."""
    trends, offsets = {}, offset_columns(scope.options.offset)
    for name, members in scope.bound.players.members.items():
        values = columns.select(scope.explained.rows, members).iloc[:, 0]
        if members == [name] and name not in offsets and columns.kind_of(values) == "number":
            pairs = pd.DataFrame({"x": columns.numbers(values), "phi": scope.values.column(name)})
            domain = Domain.of(values)
            pairs = pairs[~pairs["x"].isin(unordered_codes(domain))]
            if domain.kind == "sparse":  # The many rows at one value would drown the others.
                pairs = pairs.groupby("x", as_index=False).mean()
            correlation = pairs.corr("spearman").to_numpy()[0, 1]
            if abs(correlation) >= _CLEAR_TREND:
                trends[name] = int(np.sign(correlation))
    return trends


def _step(violation: dict[Hashable, Any]) -> str:
    start, end = level_names([violation["from_value"], violation["to_value"]])
    return f"row {row_name(violation['row'])}, from {start} to {end}"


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


def reason_tables(scope: Scope, served: DenialReasons) -> tuple[pd.DataFrame, pd.DataFrame, Sample]:
    """Return a table of the reasons, one of the moves that test them, and the declined rows.

    Each feature has the weighted shares of declined rows in which it is `cited` and comes `first`,
    and its mean `stability`.
    """
    policy, names = served.policy, served.problem.players.names
    is_declined = policy.declined(policy.probability(scope.explained.rows))
    declined = scope.explained.take(np.flatnonzero(is_declined))
    if not is_declined.any():
        raise NotApplicableError(f"No explained row is declined at the cutoff {policy.cutoff:g}.")
    lines = served(declined.rows).dropna(subset="contribution")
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
    return citations.sort_values("cited", ascending=False, kind="stable"), moves, declined


def _moves(served: DenialReasons, declined: Sample, ranks: Floats, seed: int) -> pd.DataFrame:
    """Give the cited features, and then as many others, the values of the comparison group.

    Each row has its mean gain towards approval, and the share of draws that it is approved in.
    """
    policy, group, rng = served.policy, served.problem, np.random.default_rng(seed)
    n_rows, is_cited = len(ranks), np.isfinite(ranks)
    n_moved = np.minimum(is_cited.sum(axis=1), (~is_cited).sum(axis=1))[:, None]
    pool = _stacked(declined.rows, group.background)
    players = group.players.positions(pool.columns)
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


def reasons(scope: Scope, cutoff: float | None) -> Section:
    served = served_reasons(scope, cutoff)
    citations, moves, declined = reason_tables(scope, served)
    policy, n_compared = served.policy, len(served.problem.background)
    stability = float(np.average(citations["stability"], weights=citations["cited"]))
    # A function does not name its classes, but the target does.
    classes = scope.classes
    good = policy.good_among(classes, scope.examined_class) if classes else policy.good_class
    target = scope.audited.target.name or "the outcome"
    rule = (
        f"The good outcome is taken to be {target} = {good}, so a row is declined if its "
        f"probability of {target} = {scope.examined_class} is "
        f"{'above' if policy.higher_is_worse else 'below'} {policy.cutoff:g}. "
        f"By that rule, {len(declined.rows):,} of {len(scope.positions):,} rows are declined"
    )
    if np.ptp(scope.explained.weights):
        rule += f", or {share(declined.weights.sum() / scope.explained.weights.sum())} by weight"
    text = (
        f"{rule}. The commonest reason is {citations.index[0]}, cited for "
        f"{share(citations['cited'].iloc[0])} of them. On average a reason stays cited in "
        f"{share(stability)} of resamples of the comparison group."
    )
    findings = [Finding(text, concern=stability < _STABLE)]
    if n_compared < FEW_ROWS:
        text = f"The comparison group has only {n_compared} rows, too few to vouch for the reasons."
        findings.append(Finding(text, concern=True))
    if scope.given_groups is None and scope.options.groups:
        text = (
            f"The reasons treat the one-hot columns of {series(scope.options.groups)} one by one, "
            "so they may cite a level that the applicant lacks. Group them (groups=)."
        )
        findings.append(Finding(text, concern=True))
    rows = [[name, *map(share, row)] for name, *row in citations.itertuples(name=None)]
    blocks: list[Block] = [
        f"{rule}. A row's reasons are the features, at most {TOP}, that count most against it "
        f"beside the comparison group: the {n_compared:,} background rows that are approved within "
        f"{BAND:g} of the cutoff. Stability is the share of resamples of that group in which a "
        f"cited reason stays cited. Over all reasons it is {share(stability)}.",
        short_table(["Reason", "Cited", "Cited first", "Stability"], rows),
    ]
    if moves.empty:
        blocks.append("Every feature is cited in every row, so moving them has no comparison.")
        return Section("reasons", findings, blocks)

    moves = moves.assign(helps=moves["cited_gain"] > moves["other_gain"])
    means = moves.mul(moves["weight"], axis=0).sum() / moves["weight"].sum()
    rows = [
        [name, _points(means[f"{kind}_gain"]), share(means[f"{kind}_approved"])]
        for name, kind in (("The cited features", "cited"), ("As many others", "other"))
    ]
    blocks += [
        "Do the reasons matter? In each declined row, the cited features take the values of a "
        "random row of the comparison group. Then as many uncited features do instead, chosen at "
        f"random; where too few are uncited, only the leading reasons move. Over {_DRAWS} draws, "
        f"the cited ones help more in {share(means['helps'])} of {len(moves):,} rows.",
        Table(["Moved", "Towards approval (percentage points)", "Then approved"], rows),
    ]
    cited, other = means["cited_gain"], means["other_gain"]
    text = (
        "Moving the cited features to reference values helps "
        f"{'more' if cited > other else 'no more'} than moving others: {_points(cited)} against "
        f"{_points(other)} percentage points towards approval."
    )
    return Section("reasons", [*findings, Finding(text, bool(cited <= other))], blocks)


def _points(change: float) -> str:
    """Write a change in probability in percentage points."""
    return f"{100 * change:+.1f}".replace("-", "−")
