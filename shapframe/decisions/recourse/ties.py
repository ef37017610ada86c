"""Columns that are tied exactly to each other, so that a plan cannot change one of them alone.

Sums, ratios and products are found as linear dependencies: among the columns and their
logarithms, and among the columns and their products with one of them. `ltv = loan / (price + 1)`
is `ltv * price + ltv - loan = 0`. A monotone function of one column is found by sorting.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import BoundModel
from shapframe.core import columns
from shapframe.core.kinds import OneHot
from shapframe.errors import listing, warn
from shapframe.models.derived import derived_sources

_TOLERANCE = 1e-5
"""A stored column may have passed through float32."""
_MOST_COLUMNS = 48
_MOST_ROWS = 300
_EVIDENCE = 8
"""A tie must hold on so many rows more than it takes to fit one."""


def warn_of_ties(
    bound: BoundModel, past: pd.DataFrame, changed: Collection[Hashable], sets: Sequence[OneHot]
) -> None:
    """Warn if a column in `changed` is tied to another that the model reads.

    The one-hot `sets` are tied too, but they move together.
    """
    signature = bound.output.model.signature
    read = [name for i, name in enumerate(bound.inputs) if i not in signature.optional]
    rows = columns.evenly_spaced(past.loc[:, ~past.columns.duplicated(keep=False)])
    excluded = {*derived_sources(signature, rows.columns), *(n for s in sets for n in s.columns)}
    numbers = {
        name: columns.numbers(values)
        for name, values in rows.items()
        if columns.kind_of(values) == "number" and name not in excluded
    }
    names = [name for name in dict.fromkeys([*changed, *read, *numbers]) if name in numbers]
    unwarned = [name for name in names if name in changed]
    if not unwarned:
        return
    matrix = np.array([numbers[name] for name in names])
    for positions in _ties(matrix, len(unwarned)):
        tie = [name for name in numbers if names.index(name) in positions]
        # A column that the model ignores follows the others at no cost, if it is the derived one.
        derived = max(reversed(tie), key=lambda name: _has_long_decimals(numbers[name]))
        for name in [name for name in tie if name in unwarned and derived in (*read, *changed)]:
            others = [other for other in tie if other != name]
            if any(other in read for other in others):
                unwarned.remove(name)
                warn(
                    f"{name!r} is tied exactly to {listing(others)} in the background, but a plan "
                    "changes it alone, and so describes an applicant who cannot exist. If "
                    f"{derived!r} is computed from the rest, say how with sf.derive(model, "
                    f"{derived}='…'), and let only its sources change."
                )


def _has_long_decimals(values: Floats) -> bool:
    return not np.allclose(values.round(3), values, rtol=2e-7, atol=0, equal_nan=True)


def _ties(matrix: Floats, n_changed: int) -> Iterator[set[int]]:
    """Yield sets of tied columns of a (columns, rows) matrix, whose first ones are the changed."""
    for first in range(n_changed):
        for second in range(first + 1, len(matrix)):
            pair = matrix[[first, second]]
            pair = pair[:, np.isfinite(pair).all(axis=0)]
            if (_follows(*pair) or _follows(*pair[::-1])) and _vary_together(pair):
                yield {first, second}
    with np.errstate(all="ignore"):
        logarithms = np.log(matrix)
    for values, with_products in ((matrix, True), (logarithms, False)):
        kept, sample = _complete_part(values)
        for members in _dependencies(sample, with_products):
            tie = values[positions := kept[sorted(members)]]
            tie = tie[:, np.isfinite(tie).all(axis=0)]  # It must hold beyond the sample.
            if _vary_together(tie) and len(tie) in map(len, _dependencies(tie, with_products)):
                yield set(positions.tolist())


def _follows(source: Floats, values: Floats) -> bool:
    """Whether the values are a monotone function of the source."""
    order = np.argsort(source)
    steps, are_equal = np.diff(values[order]), np.diff(source[order]) == 0
    return not steps[are_equal].any() and bool((steps >= 0).all() or (steps <= 0).all())


def _vary_together(matrix: Floats) -> bool:
    """Whether enough rows have none of the columns at its commonest value, and enough have not.

    Columns that mostly hold one value satisfy many an equation by chance.
    """
    if matrix.shape[1] < 2 * _EVIDENCE:
        return False
    counted = (np.unique(values, return_counts=True) for values in matrix)
    commonest = np.array([distinct[counts.argmax()] for distinct, counts in counted])
    return bool((matrix != commonest[:, None]).all(axis=0).sum() >= _EVIDENCE)


def _complete_part(matrix: Floats) -> tuple[Ints, Floats]:
    """Choose columns in order, while enough distinct rows have them all. Flags are left out."""
    kept: list[int] = []
    complete = np.zeros(matrix.shape[1], bool)
    complete[np.unique(np.nan_to_num(matrix), axis=1, return_index=True)[1]] = True
    for position, values in enumerate(matrix):
        rows = complete & np.isfinite(values)
        has_rows = rows.sum() >= 2 * (len(kept) + 1) + _EVIDENCE
        if has_rows and len(kept) < _MOST_COLUMNS and len(np.unique(values[rows])) > 2:
            kept, complete = [*kept, position], rows
    positions = np.flatnonzero(complete)
    sample = positions[columns.even_positions(len(positions), min(len(positions), _MOST_ROWS))]
    return np.array(kept, np.int64), matrix[kept][:, sample]


def _dependencies(matrix: Floats, with_products: bool) -> Iterator[set[int]]:
    """Yield the columns of each equation that is linear, or linear but for one column's factor."""
    if (n_columns := len(matrix)) < 2:
        return
    centred = matrix - np.median(matrix, axis=1, keepdims=True)
    terms = np.vstack([np.ones(matrix.shape[1]), centred])
    columns_of = [set(), *({i} for i in range(n_columns))]
    positive = np.flatnonzero((matrix > 0).all(axis=1) & with_products)
    of_terms = [*columns_of, *({int(i)} for i in positive)]
    logarithms = np.log(matrix[positive] / np.median(matrix[positive], axis=1, keepdims=True))
    for members, _ in _equations(np.vstack([terms, logarithms])):
        yield {i for term in members for i in of_terms[term]}
    for factor in range(n_columns if with_products else 0):
        of_terms = [*columns_of, *({factor, i} for i in range(n_columns))]
        for members, summands in _equations(np.vstack([terms, centred[factor] * centred])):
            # Where the terms that have the factor cancel, it has no say.
            with_factor = summands[[factor in of_terms[term] for term in members]].sum(axis=0)
            if np.count_nonzero(np.abs(with_factor) > 100 * _TOLERANCE) >= _EVIDENCE:
                yield {i for term in members for i in of_terms[term]}


def _equations(terms: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Yield each term that is a weighted sum of earlier ones, with those.

    Beside their positions are their multiples, (terms, rows), which sum to 0 in every row.
    """
    for axis in (1, 0, 1):  # Neither units nor outlying rows may decide what counts as small.
        sizes = np.abs(terms).mean(axis=axis, keepdims=True)
        terms = terms / np.where(sizes > 0, sizes, 1)
    residuals = np.abs(np.diag(np.linalg.qr(terms.T, mode="r")))
    is_dependent = residuals <= _TOLERANCE * np.linalg.norm(terms, axis=1)
    for term in np.flatnonzero(is_dependent & terms.any(axis=1)):
        basis = np.flatnonzero(~is_dependent[:term])
        weights = np.linalg.lstsq(terms[basis].T, terms[term], rcond=None)[0]
        basis = basis[np.abs(weights) > 10 * _TOLERANCE]
        weights = np.linalg.lstsq(terms[basis].T, terms[term], rcond=None)[0]
        summands = np.vstack([weights[:, None] * terms[basis], -terms[term]])
        if (np.abs(summands.sum(axis=0)) <= _TOLERANCE * (1 + np.abs(summands).sum(axis=0))).all():
            yield np.append(basis, term), summands
