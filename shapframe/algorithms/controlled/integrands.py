"""What the sampler averages, for each way in which outputs can depend on scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.curvature import Curvature, bend
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.algorithms.controlled.sampler import Integrand
from shapframe.algorithms.controlled.walkers import Control, Scores
from shapframe.algorithms.value_function import ValueFunction
from shapframe.runtime.jit import kernel
from shapframe.runtime.sums import contracted, total, weighted_sum
from shapframe.runtime.threads import spans

Outputs = Callable[[Floats, Ints, bool], Floats]
"""From (..., rows, scores) to (..., rows, outputs), given the rows' positions. The flag allows a
faster way that rounds more."""

_SHARES = np.array([1, 3, 5]) / 6
"""Of the way from a reference to a row."""
_POINTS_AT_ONCE = 1 << 14


class Linked(Integrand):
    """Outputs that are any function of the scores, whose exact values are the control."""

    follows_control = True

    def __init__(self, scores: Scores, link: Outputs, strata: Strata, base: Floats) -> None:
        self.scores, self.link, self.base = scores, link, base
        rows = np.arange(scores.of_rows.shape[1])
        self.prediction = link(scores.of_rows.T, rows, False).T
        self.rounding = np.zeros(self.prediction.shape)
        self.slopes = self._slopes(strata, rows)
        masses, first = strata.masses[:, None, None, None], 0
        mean_slopes = total(masses * self.slopes)
        self._controls: list[tuple[Control, Any, slice]] = []
        self.control = contracted("osr,spr->opr", mean_slopes, scores.exact)
        for walker, part in zip(scores.walkers, scores.parts, strict=True):
            span = slice(first, first := first + len(walker.of_references))
            if walker.has_control:
                control = walker.control(strata)
                self._controls.append((control, part.encoded, span))
                self.control += control.mean(part.encoded, masses * self.slopes[:, :, span])
                self.rounding += walker.rounding * total(np.abs(mean_slopes[:, span]), 1)
                self.long_start = True
            elif not walker.exact:
                self.slopes[:, :, span] = 0
            elif (shifts := walker.band_shifts(strata)) is None:
                self.slopes[:, :, span] = mean_slopes[:, span]
            else:
                weighted = masses * self.slopes[:, :, span]
                self.control += contracted("bosr,bsp->opr", weighted, shifts)
        is_lone = bool(self._controls) and len(scores.exact) == 1
        self.curvature = self._curvature(strata, rows) if is_lone else None

    def _curvature(self, strata: Strata, rows: Ints) -> Curvature:
        """That of the last output, for a lone score."""
        (references,), ends = self.scores.walkers[0].of_references, self.scores.of_rows
        starts, variance = strata.band_means(references)[:, None], references.var() + 1e-12
        reach = variance + (ends - starts) ** 2 / 4
        width = np.sqrt(variance) / 4
        points = (starts + ends) / 2 + np.multiply.outer([-1, 0, 1], np.sqrt(reach))
        with np.errstate(all="ignore"):
            above, below = (self.link((points + w)[..., None], rows, True) for w in (width, -width))
            before, middle, after = (above - below)[..., -1] / (2 * width)
            rise = ((before + after) / 2 - middle) / self.slopes[:, -1, 0]
        return Curvature(np.nan_to_num(rise, posinf=0, neginf=0).clip(-3, 3), reach)

    def _slopes(self, strata: Strata, rows: Ints) -> Floats:
        """Between each band and each row, by differences wide enough to cross a flat stretch."""
        references = np.concatenate([walker.of_references for walker in self.scores.walkers])
        starts, ends = strata.band_means(references)[:, None], self.scores.of_rows.T
        points = starts + _SHARES[:, None, None, None] * (ends - starts)
        widths = references.std(axis=1) / 4 + 1e-4 * np.abs(references).max(axis=1) + 1e-6
        steps, rises = np.diag(widths)[:, None, None, None], []
        with np.errstate(all="ignore"):
            # For a few rows, a call of the link is mostly overhead, so the scores share one.
            for span in spans(len(steps), max(_POINTS_AT_ONCE // points.size, 1)):
                ends = np.array([points + steps[span], points - steps[span]])
                above, below = self.link(ends, rows, True)
                rises.append((above - below).mean(axis=1))
            slopes = np.concatenate(rises).transpose(1, 3, 0, 2) / (2 * widths[:, None])
        return np.nan_to_num(slopes, posinf=0, neginf=0)

    def steps(self, draws: Draws, rows: Ints) -> tuple[Floats, Ints]:
        if not self._controls:
            return super().steps(draws, rows)
        steps = [control.steps(encoded[..., rows], draws) for control, encoded, _ in self._controls]
        if self.curvature:
            lanes = np.resize(rows, steps[0].shape[-1])
            curvature = Curvature(*(field.take(lanes, axis=1) for field in self.curvature))
            bend(steps[0][0], np.argsort(draws.ranks), draws.bands, curvature)
        scores = np.r_[tuple(span for *_, span in self._controls)]
        positions = np.full(len(self.scores.exact), -1)
        positions[scores] = np.arange(len(scores))
        return steps[0] if len(steps) == 1 else np.concatenate(steps), positions

    def __call__(self, path: Floats, draws: Draws, rows: Ints) -> Floats:
        return self.link(path.transpose(1, 2, 3, 4, 0), rows, True).transpose(4, 0, 1, 2, 3)


class Affine(Integrand):
    """Outputs that are affine in the scores. Only the scores that are not exact are walked."""

    def __init__(self, scores: Scores, weights: Floats, prediction: Floats, base: Floats) -> None:
        """`weights` is (outputs, scores)."""
        self.scores, self.prediction, self.base = scores, prediction, base
        self.known = weighted_sum(weights.T, scores.exact)
        self.weights = weights[:, ~scores.is_exact]
        self.control = np.zeros(self.known.shape)
        self.slopes = np.zeros((1, len(weights), 0, prediction.shape[1]))

    def path(self, draws: Draws, rows: Ints) -> Floats:
        return self.scores.path(draws, rows, with_exact=False)

    def __call__(self, path: Floats, draws: Draws, rows: Ints) -> Floats:
        return np.einsum("os,s...->o...", self.weights, path)


class SquaredError(Integrand):
    """(f − y)² for an f that is affine in exact scores, on a walk from f(b) to f(x).

    It is (f − f(b))(f − f(x)) + (f(b) + f(x) − 2y)·f, and a constant. The second term has exact
    values. The first cancels between an order and its reverse, unless players interact.
    """

    def __init__(
        self, scores: Scores, weights: Floats, known: Floats, prediction: Floats, base: Floats
    ) -> None:
        """`weights`, (1, scores), give f. `known` has the second term's values."""
        self.scores, self.weights, self.known = scores, weights, known
        self.prediction, self.base = prediction, base
        self.control = np.zeros(known.shape)
        self.slopes = np.zeros((1, 1, 0, prediction.shape[1]))

    def __call__(self, path: Floats, draws: Draws, rows: Ints) -> Floats:
        f = path if len(path) == 1 else np.einsum("os,s...->o...", self.weights, path)
        _multiply_by_ends(f[0], self.weights.item() ** 2 if len(path) == 1 else 1.0)
        return f


@kernel
def _multiply_by_ends(f: Floats, factor: float) -> None:
    """Turn f, (draws, 2, points, rows), into factor · (f − f(b))(f − f(x))."""
    for draw in range(len(f)):
        start, ends = f[draw, 0, 0, 0], f[draw, 0, -1].copy()
        for point in f[draw].reshape(-1, len(ends)):
            for row in range(len(ends)):
                point[row] = factor * (point[row] - start) * (point[row] - ends[row])


class Opaque(Integrand):
    """A black box, whose control is a model that imitates it, with a score for each output."""

    costly = True

    def __init__(
        self,
        value_function: ValueFunction[Any],
        scores: Scores,
        of_references: Floats,
        prediction: Floats,
        base: Floats,
        n_hybrids: int,
    ) -> None:
        """A call of the model takes about `n_hybrids` rows."""
        self.value_function, self.scores, self.control = value_function, scores, scores.exact
        self.of_references, self.prediction, self.base = of_references, prediction, base
        n_outputs, n_players, n_rows = self.control.shape
        self.slopes = np.eye(n_outputs)[None, ..., None].repeat(n_rows, axis=-1)
        self._n_walks = n_hybrids // (2 * n_players)

    def batch(self, n_rows: int) -> int:
        return min(max(self._n_walks // n_rows // 2 * 2, 2), self.scores.walkers[0].most_draws)

    def __call__(self, path: Floats, draws: Draws, rows: Ints) -> Floats:
        n_players = draws.ranks.shape[1]
        ranks = np.stack([draws.ranks, n_players - 1 - draws.ranks], axis=1)
        coalitions = ranks[:, :, None] < np.arange(1, n_players)[:, None]
        plan = self.value_function.plan(
            coalitions.reshape(-1, n_players), draws.references.repeat(2 * (n_players - 1))
        )
        between = self.value_function(plan, rows)
        outputs = np.empty(path.shape)
        outputs[:, :, :, 0] = self.of_references[:, draws.references, None, None]
        outputs[:, :, :, 1:-1] = np.moveaxis(between, -1, 0).reshape(path[:, :, :, 1:-1].shape)
        outputs[:, :, :, -1] = self.prediction[:, None, None, rows]
        return outputs
