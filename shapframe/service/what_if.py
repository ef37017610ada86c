"""The page's questions, each from JSON to JSON. The page only draws what these return.

A question names a `row` by its key, and has `edits` as pairs of a field's position and its value.
So the values that were not edited never pass through JavaScript's numbers.
"""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding import BoundModel, bind
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.core.records import RecordReader
from shapframe.decisions.recourse.plans import TooManyPlansError, prepare_recourse
from shapframe.errors import FieldError, collected_warnings, require_type, warn
from shapframe.games.options import Options
from shapframe.inspection.grids import Feature, default_grid, with_values
from shapframe.models.output import ModelOutput
from shapframe.plot import wording
from shapframe.reports.provenance import outcome_name
from shapframe.reports.waterfalls import waterfalls
from shapframe.result import schema
from shapframe.service.answers import REFUSALS, lines_of, with_labels
from shapframe.service.fields import Field
from shapframe.service.row_list import RowList, exact_name
from shapframe.service.served import ServedModel

Question = dict[str, Any]

_PAGE_ROWS = 25
_STEPS = 12
_GRID = 80
_MOST_BARS = 30
"""A curve shows so many labels: the row's own, and the commonest."""


class WhatIf:
    """Answers the page. A `view` is a position among the pairs of a method and an output."""

    def __init__(self, served: ServedModel, rows: pd.DataFrame | None, id: Hashable) -> None:
        self.served, self.policy = served, served.policy
        self.list = None if rows is None or not len(rows) else RowList(rows, id)
        self.views = [
            (method, k) for method, score in served.scores.items() for k in range(len(score.labels))
        ]
        self._predicted = {
            method: score.predict(served.rows)
            for method, score in served.scores.items()
            if served.rows is not None
        }
        self._planner, self._planning = lru_cache(8)(self._prepare_recourse), Lock()

    def questions(self) -> dict[str, Callable[[Any], Any]]:
        """The functions by their paths. What one refuses is the asker's to mend."""

        def refusing(work: Callable[[Question], Any]) -> Callable[[Any], Any]:
            def ask(question: Any) -> Any:
                try:
                    require_type("The page", question, dict, "a JSON object")
                    return work(question)
                except FieldError:
                    raise
                except (*REFUSALS, LookupError) as error:
                    raise FieldError(str(error)) from None

            return ask

        every = self.model, self.rows, self.record, self.explanation, self.curve, self.recourse
        return {work.__name__: refusing(work) for work in every}

    def model(self, question: Question) -> Any:
        """What the page needs to build its form and its list."""
        served, policy = self.served, self.policy
        return {
            "title": served.title,
            "fingerprint": served.fingerprint,
            "views": [self._view_names(method, k) for method, k in self.views],
            "fields": list(map(self._described, served.fields)),
            "cutoff": policy and policy.cutoff,
            "rule": policy
            and f"declined {'above' if policy.higher_is_worse else 'below'} "
            f"{100 * policy.cutoff:g}%",
            "comparison": self._comparison(),
            "columns": self.list
            and [
                {"name": str(values.name), "isNumber": columns.kind_of(values) == "number"}
                for values in self.list.columns
            ],
        }

    def _comparison(self) -> str | None:
        """Whose mean the waterfall starts from, where a reader would not assume it."""
        if self.served.reference != "near_cutoff":
            return None
        (problem,) = self.served.problems.values()
        return (
            f"Compared with {wording.rows_note(len(problem.background))} approved near the cutoff."
        )

    def _view_names(self, method: str, k: int) -> dict[str, Any]:
        score = self.served.scores[method]
        is_named = score.model.classes is not None or len(score.all_outputs) > 1
        label, target = score.labels[k] if is_named else None, score.model.target
        is_bare_class = score.model.classes is not None and target is None
        subject = f"class {label}" if is_bare_class else outcome_name(target, label)
        name = " of ".join(filter(None, [self._unit(score).capitalize(), subject]))
        several = len(self.served.scores) > 1
        return {
            "score": name,
            "name": f"{method}: {name}" if several else name,
            "isPercent": self._unit(score) == "probability",
        }

    def _described(self, field: Field) -> dict[str, Any]:
        """A field, with the range of its slider and whether a plan may change it at first."""
        domain = Domain.of(self.served.known_rows[field.name])
        slider = None
        if field.kind == "number" and len(domain.seen) > 1:
            ordinary = domain.ordinary if len(domain.ordinary) > 1 else domain.seen
            low, high = ordinary[0], ordinary[-1]
            step = 10.0 ** np.floor(np.log10((high - low) / 100))
            step = max(step, 1.0) if domain.whole else step
            ends = np.floor(low / step) * step, np.ceil(high / step) * step, step
            slider = [float(f"{number:.12g}") for number in ends]
        levels = field.levels if field.kind != "boolean" else [False, True]
        is_read = any(field.name in score.inputs for score in self.served.scores.values())
        return {
            "name": str(field.name),
            "kind": field.kind,
            "levels": [[level, wording.value_name(level)] for level in levels],
            "slider": slider,
            "varies": is_read and len(domain.seen) > 1,
            "isOrdered": domain.labels is None,
            "mayChange": str(field.name) not in self._fixed,
        }

    @cached_property
    def _fixed(self) -> set[str]:
        """The columns of the protected and the excluded reasons, which nobody is told to change."""
        if self.served.reasons is None:
            return set()
        ranking, members = self.served.reasons.ranking, self.served.explainer.players.members
        names = set(map(str, [*ranking.protected, *ranking.exclude]))
        for groups in (ranking.codes, members):
            names |= {str(n) for name, group in groups.items() if str(name) in names for n in group}
        return names

    def rows(self, question: Question) -> Any:
        """One page of the list, after a `search` and a `sort` by a column or by "score"."""
        listed, (method, k) = self._listed(), self.views[question.get("view", 0)]
        scores, sort = self._predicted[method][:, k], question.get("sort")
        order = np.arange(len(scores))
        if sort is not None:
            key = scores if sort == "score" else listed.sort_key(sort)
            order = np.argsort(-key if question.get("descending") else key, kind="stable")
        found = listed.matching(str(question.get("search", "")), order, self._decisions)
        start = max(int(question.get("start", 0)), 0)
        shown = found[start : start + _PAGE_ROWS]
        texts = self._texts(method, scores[shown])
        rows = [
            {
                "key": listed.keys[position],
                "cells": cells,
                "score": text,
                "decision": self._decisions and self._decisions[position],
            }
            for position, cells, text in zip(shown, listed.cells(shown), texts, strict=True)
        ]
        return {"rows": rows, "found": len(found), "total": len(scores), "size": _PAGE_ROWS}

    @cached_property
    def _decisions(self) -> list[str] | None:
        return self._decided(self._predicted[self.views[0][0]][:, 0])

    def _decided(self, scores: Floats) -> list[str] | None:
        if self.policy is None:
            return None
        return np.where(self.policy.declined(scores), "declined", "approved").tolist()

    def record(self, question: Question) -> Any:
        """A row's name and values, as it is in the table."""
        key, row = question.get("row"), self._row({"row": question.get("row")})
        name = None if key is None else self._listed().names[self._position(key)]
        return {"name": name, "values": [_shortest(values.iloc[0]) for _, values in row.items()]}

    def explanation(self, question: Question) -> Any:
        """The edited row's score, waterfall and reasons, and its score before the edits."""
        (method, k), row = self.views[question.get("view", 0)], self._row(question)
        phi, score = self.served.explain(row), self.served.scores[method]
        output = score.labels[k] if "output" in phi.dims else None
        original = self._row({"row": question.get("row")})
        scores = np.array([score.predict(rows)[0, k] for rows in (row, original)])
        now, before = self._texts(method, scores)
        decisions = self._decided(scores)
        return {
            "score": now,
            "before": before,
            "decision": decisions and decisions[0],
            "waterfall": waterfalls(schema.select(phi, method), _STEPS, output)[0],
            "reasons": self.served.reasons and lines_of(self.served.reasons(row)),
        }

    def curve(self, question: Question) -> Any:
        """The edited row's score as one `field` takes the values that are known of it."""
        (method, k), row = self.views[question.get("view", 0)], self._row(question)
        field, score = self.served.fields[question["field"]], self.served.scores[method]
        feature = Feature.of(self.served.known_rows, field.name, self._bound[method])
        domain, own = feature.domain, row[field.name]
        grid = default_grid(feature.known, _GRID, 0.01)
        is_bars = domain.labels is not None or field.kind == "boolean"
        if is_bars:
            grid = grid.iloc[np.sort(np.argsort(-domain.counts, kind="stable")[:_MOST_BARS])]
        elif len(domain.ordinary) > 1:  # A code such as 999 would squeeze the curve to one side.
            grid = grid[~np.isin(domain.numbers(grid), domain.special)]
        tried = with_values(row.iloc[[0] * len(grid)].reset_index(drop=True), feature.points(grid))
        scores = np.append(score.predict(tried)[:, k], score.predict(row)[0, k])
        values = [*grid.tolist(), own.tolist()[0]]
        places = np.append(domain.numbers(grid), domain.numbers(own))
        points = [
            {"x": x, "y": y, "label": wording.value_name(value), "score": text}
            for x, y, value, text in zip(
                places, scores, values, self._texts(method, scores), strict=True
            )
        ]
        omitted = len(domain.seen) - len(grid) if is_bars else 0
        return {"points": points[:-1], "own": points[-1], "isBars": is_bars, "omitted": omitted}

    def recourse(self, question: Question) -> Any:
        """The smallest change that is approved, under `rules`: pairs of a field and its rule."""
        if self.policy is None:
            raise ValueError("This model has no cutoff, and so no way to approval.")
        names = self.served.schema.columns
        rules = tuple((names[position], str(rule)) for position, rule in question["rules"])
        if not rules:
            return {"changes": []}
        with self._planning:
            plans, max_changes, warnings = self._planner(rules)
        for text in warnings:
            warn(text)
        table = plans(self._row(question)).dropna(subset="probability")
        changes = [
            {
                "field": names.index(line["feature"]),
                "value": _shortest(line["proposed"]),
                "from": wording.value_name(_shortest(line["value"])),
                "to": exact_name(_shortest(line["proposed"])),
            }
            for line in lines_of(table)
        ]
        scores = self._texts(self.views[0][0], table["probability"].to_numpy()[:1])
        return {"changes": changes, "score": next(iter(scores), None), "most": max_changes}

    def _prepare_recourse(
        self, rules: tuple[tuple[Hashable, str], ...]
    ) -> tuple[Callable[[pd.DataFrame], pd.DataFrame], int, list[str]]:
        """Plans of two changes, or of one if those are too many, and what to warn of each time."""
        assert self.policy is not None
        arguments = self._bound[self.views[0][0]], self.served.known_rows, self.policy, dict(rules)
        with collected_warnings() as warnings:
            try:
                return prepare_recourse(*arguments, 2), 2, warnings
            except TooManyPlansError:
                return prepare_recourse(*arguments, 1), 1, warnings

    @cached_property
    def _bound(self) -> dict[str, BoundModel]:
        """Each method's model, with the known rows as its background."""
        known, bound = self.served.known_rows, {}
        for method, score in self.served.scores.items():
            output = score.labels if score.has_output_axis else score.labels[0]
            options = Options(background=known, features=list(score.inputs), scale=score.scale)
            bound[method] = bind(score.model, None, options).on(score.scale, output)
        return bound

    def _listed(self) -> RowList:
        if self.list is None:
            raise ValueError("This service was started without rows.")
        return self.list

    def _position(self, key: Any) -> int:
        if (position := self._listed().positions.get(key)) is None:
            raise ValueError(f"There is no row {key!r}.")
        return position

    def _row(self, question: Question) -> pd.DataFrame:
        """The row that is asked about, or else the typical record, with the edits."""
        served, names = self.served, self.served.schema.columns
        edits = {names[position]: value for position, value in question.get("edits", ())}
        edits = with_labels(served, edits)
        if (key := question.get("row")) is None:
            return served.schema.frame(served.typical | edits)
        position = self._position(key)
        assert served.rows is not None
        edited = RecordReader(list(edits), served.known_rows)(edits)
        return with_values(served.rows.iloc[[position]], dict(edited.items()))

    def _unit(self, score: ModelOutput) -> str:
        return "probability" if self.policy else score.unit

    def _texts(self, method: str, scores: Floats) -> list[str]:
        """Scores in words. None is rounded onto or across the cutoff."""
        if self._unit(self.served.scores[method]) != "probability":
            return [wording.number(score, False, size=score / 10) for score in scores]
        cutoff, texts = 100 * self.policy.cutoff if self.policy else -1, []
        for percent in 100 * scores:
            side = np.sign(percent - cutoff)
            fits = (n for n in range(1, 8) if np.sign(round(round(percent, n) - cutoff, 9)) == side)
            texts.append(f"{percent:.{next(fits, 8)}f}%")
        return texts


def _shortest(value: Any) -> Any:
    """A float32 keeps its short form, 0.44 and not 0.4399999976."""
    return float(str(value)) if isinstance(value, np.float32) else value
