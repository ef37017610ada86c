"""The stages of a Spark pipeline as NumPy functions, with the source column of each value."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.models.adapters.pyspark.pipelines import (
    UnreadableError,
    indexed,
    inputs_of,
    is_a,
    outputs_of,
    setting,
)
from shapframe.models.preprocessing import OpenEndedStep

_VECTOR_COLUMN = "a source column of vectors"


class Slot(NamedTuple):
    """One entry of a column of numbers or of vectors, and the source column behind it."""

    name: str
    position: int
    is_source: bool = True
    """Whether it still has the source's own values, but for those that were imputed."""
    is_scaled: bool = False
    """Whether it has those values after a scaler."""


@dataclass(frozen=True)
class Values:
    """A column of the pipeline, as a function from the source columns to (slots, rows)."""

    compute: Callable[[pd.DataFrame], Floats]
    slots: tuple[Slot, ...]

    def then(self, function: Callable[..., Floats], *settings: Any, repeats: int = 1) -> "Values":
        """Apply `function(*settings, matrix)`, which may make several slots of a single one."""
        changed = tuple(slot._replace(is_source=False) for slot in self.slots)
        return Values(self.checked(function, *settings).compute, changed * repeats)

    def checked(self, function: Callable[..., Floats], *settings: Any) -> "Values":
        """The same, for a function that leaves valid values as they are."""
        return Values(partial(_composed, self.compute, partial(function, *settings)), self.slots)


class Rule(NamedTuple):
    """What a stage does with values that are invalid to it."""

    stage: str
    handling: str
    names: tuple[str, ...]
    """The source column of each slot."""

    @classmethod
    def of(cls, stage: Any, given: Values) -> "Rule":
        names = tuple(slot.name for slot in given.slots)
        return cls(type(stage).__name__.removesuffix("Model"), stage.getHandleInvalid(), names)

    @property
    def keeps(self) -> bool:
        return self.handling == "keep"

    def enforce(self, invalid: Bools, values: Any) -> None:
        outcome = "drops the row" if self.handling == "skip" else "refuses it"
        self.refuse(
            invalid & (not self.keeps), values, f"{outcome} (handleInvalid={self.handling!r})"
        )

    def refuse(self, invalid: Bools, values: Any, outcome: str) -> None:
        for slot, row in np.argwhere(invalid)[:1]:
            value = np.asarray(values[slot], dtype=object)[row]
            held = "a missing value" if pd.isna(value) else repr(value)
            raise ValueError(
                f"Column {self.names[slot]!r} gives the pipeline's {self.stage} {held}, and it "
                f"{outcome}. Leave such rows out, or give them a value that the model takes."
            )


class Stages:
    """Reads a pipeline's stages in order. `types` has the Spark type of each source column."""

    def __init__(self, stages: Sequence[Any], types: Mapping[str, str]) -> None:
        self.levels: dict[int, Sequence[Hashable]] = {}
        self.fills: dict[int, float] = {}
        """What is imputed for the columns of doubles that would get another value as integers."""
        self.open_ended: list[OpenEndedStep] = []
        self._types, assemblers = types, (s for s in stages if is_a(s, "VectorAssembler"))
        self._keeps_null = any(stage.getHandleInvalid() == "keep" for stage in assemblers)
        self._columns = {
            name: Values(partial(_source, i, kind), (Slot(name, i),))
            for i, (name, kind) in enumerate(types.items())
        }
        for stage in stages:
            kind = type(stage).__name__
            if not (type(stage).__module__.startswith("pyspark.") and kind in _READERS):
                raise UnreadableError(f"the stage {kind}")
        for stage in stages:
            results = list(_READERS[type(stage).__name__](self, stage))
            made = zip(outputs_of(stage), results, strict=True)
            self._columns |= {name: values for name, values in made if values}

    def joined(self, names: Sequence[str], width: int | None = None) -> Values:
        """These columns end to end. `width` is the number of slots that a fitted stage expects."""
        parts = [self._columns[name] for name in names]
        slots = tuple(slot for part in parts for slot in part.slots)
        if width not in (None, len(slots)):
            raise UnreadableError(_VECTOR_COLUMN)
        return Values(partial(_stacked, [part.compute for part in parts]), slots)

    def _each(self, stage: Any) -> list[Values]:
        return [self._columns[name] for name in inputs_of(stage)]

    def _record(self, slot: Slot, labels: Sequence[Hashable], rule: Rule) -> None:
        """Note a slot's labels for its source. Saving could not find those of a changed slot."""
        if slot.is_source:
            self.levels[slot.position] = labels
        elif rule.keeps and rule.stage == "VectorIndexer" and slot.is_scaled:
            self.open_ended.append(OpenEndedStep("VectorIndexer after a scaler"))

    def _string_indexer(self, stage: Any) -> Iterator[Values | None]:
        for name, labels in indexed(stage):
            if (given := self._columns.get(name)) is None:
                yield None
                continue
            (slot,), rule = given.slots, Rule.of(stage, given)
            if self._types.get(name) == "string":
                self._record(slot, labels, rule)
                compute = partial(_text_codes, slot.position, labels, rule)
                yield Values(compute, (slot._replace(is_source=False),))
            else:
                kind = self._types[slot.name] if slot.is_source else "double"
                numbers = _rounded(kind, np.array(labels, dtype=np.float64)).tolist()
                self._record(slot, list(map(int, labels)) if kind == "long" else numbers, rule)
                yield given.then(_number_codes, {0: numbers}, rule)

    def _vector_indexer(self, stage: Any) -> Iterator[Values]:
        given = self.joined(inputs_of(stage), stage.numFeatures)
        rule, maps = Rule.of(stage, given), stage.categoryMaps
        labels = {i: sorted(codes, key=codes.get) for i, codes in maps.items()}
        for i, known in labels.items():
            self._record(given.slots[i], known, rule)
        lacks_zero = [i for i, known in labels.items() if 0 not in known and rule.keeps]
        yield given.checked(_without_new_zero, lacks_zero, rule).then(_number_codes, labels, rule)

    def _one_hot_encoder(self, stage: Any) -> Iterator[Values]:
        for given, size in zip(self._each(stage), stage.categorySizes, strict=True):
            rule = Rule.of(stage, given)
            self._record(given.slots[0], list(range(size)), rule)
            width = size + rule.keeps - stage.getDropLast()
            yield given.then(_one_hot, size, width, rule, repeats=width)

    def _imputer(self, stage: Any) -> Iterator[Values]:
        for given, fill in zip(self._each(stage), stage.surrogateDF.first(), strict=True):
            (slot,) = given.slots
            kind = self._types[slot.name] if slot.is_source else "double"
            if kind == "double" and slot.is_source and fill % 1:
                self.fills[slot.position] = fill
            # Spark casts what it imputes to the type of the column.
            fill = np.trunc(fill) if kind == "long" else _rounded(kind, np.array(fill))
            yield given.checked(_imputed, stage.getMissingValue(), float(fill))

    def _bucketizer(self, stage: Any) -> Iterator[Values]:
        every = setting(stage, "splitsArray") or [stage.getSplits()]
        for given, splits in zip(self._each(stage), every, strict=True):
            yield given.then(_buckets, np.array(splits), Rule.of(stage, given), self._keeps_null)

    def _assembler(self, stage: Any) -> Iterator[Values]:
        # Spark looks for missing values among its numbers, and not inside its vectors.
        given = self.joined(names := inputs_of(stage))
        parts = [self._columns[name].slots for name in names]
        is_number = np.array([len(slots) == 1 for slots in parts for _ in slots])
        yield given.checked(_present, is_number[:, None], Rule.of(stage, given))

    def _selector(self, stage: Any) -> Iterator[Values]:
        if setting(stage, "names"):
            raise UnreadableError("a VectorSlicer that selects by names")
        kept = setting(stage, "indices") or sorted(stage.selectedFeatures)
        given = self.joined(inputs_of(stage))
        if max(kept, default=0) >= len(given.slots):
            raise UnreadableError(_VECTOR_COLUMN)
        yield Values(given.checked(_taken, kept).compute, tuple(given.slots[i] for i in kept))

    def _scaler(self, stage: Any) -> Iterator[Values]:
        centre, factor, shift = np.broadcast_arrays(*_SCALINGS[type(stage).__name__](stage))
        given = self.joined(inputs_of(stage), len(factor))
        scaled = given.then(_scaled, centre[:, None], factor[:, None], shift[:, None])
        slots = (Slot(s.name, s.position, False, s.is_source or s.is_scaled) for s in given.slots)
        yield Values(scaled.compute, tuple(slots))


def _over(numerator: float, vector: Any, otherwise: float = 0.0) -> Floats:
    sizes = np.asarray(vector.toArray())
    return np.divide(numerator, sizes, out=np.full(len(sizes), otherwise), where=sizes != 0)


def _standardizing(centre: Any, spread: Any, centres: bool, scales: bool) -> tuple[Any, ...]:
    return centre.toArray() * centres, _over(1, spread) if scales else 1.0, 0.0


def _min_max(stage: Any) -> tuple[Any, ...]:
    low, high = stage.getMin(), stage.getMax()
    factor = _over(high - low, stage.originalMax - stage.originalMin)
    return stage.originalMin.toArray(), factor, np.where(factor == 0, (low + high) / 2, low)


_SCALINGS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "StandardScalerModel": lambda s: _standardizing(s.mean, s.std, s.getWithMean(), s.getWithStd()),
    "RobustScalerModel": lambda s: _standardizing(
        s.median, s.range, s.getWithCentering(), s.getWithScaling()
    ),
    "MinMaxScalerModel": _min_max,
    "MaxAbsScalerModel": lambda s: (0.0, _over(1, s.maxAbs, otherwise=1.0), 0.0),
    "ElementwiseProduct": lambda s: (0.0, s.getScalingVec().toArray(), 0.0),
}
"""The centre, factor and shift of `(x - centre) * factor + shift`."""
_SELECTORS = ("ChiSqSelector", "UnivariateFeatureSelector", "VarianceThresholdSelector")
_READERS: dict[str, Callable[[Stages, Any], Iterator[Values | None]]] = {
    "StringIndexerModel": Stages._string_indexer,
    "VectorIndexerModel": Stages._vector_indexer,
    "OneHotEncoderModel": Stages._one_hot_encoder,
    "ImputerModel": Stages._imputer,
    "Bucketizer": Stages._bucketizer,
    "VectorAssembler": Stages._assembler,
    "VectorSlicer": Stages._selector,
    **{f"{name}Model": Stages._selector for name in _SELECTORS},
    **dict.fromkeys(_SCALINGS, Stages._scaler),
}


def _source(position: int, kind: str, frame: pd.DataFrame) -> Floats:
    values = frame.iloc[:, position]
    return _rounded(kind, columns.Column(values.name).encode(values))[None]


def _rounded(kind: str, numbers: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).astype(np.float64) if kind == "float" else numbers


def _composed(first: Callable[..., Floats], second: Callable[..., Floats], frame: Any) -> Floats:
    return second(first(frame))


def _stacked(parts: Sequence[Callable[[pd.DataFrame], Floats]], frame: pd.DataFrame) -> Floats:
    return np.vstack([part(frame) for part in parts])


def _taken(kept: list[int], matrix: Floats) -> Floats:
    return matrix[kept]


def _scaled(centre: Floats, factor: Floats, shift: Floats, matrix: Floats) -> Floats:
    return (matrix - centre) * factor + shift


def _imputed(marker: float, fill: float, matrix: Floats) -> Floats:
    return np.where(np.isnan(matrix) | (matrix == marker), fill, matrix)


def _present(is_number: Bools, rule: Rule, matrix: Floats) -> Floats:
    rule.enforce(np.isnan(matrix) & is_number, matrix)
    return matrix


def texts(values: "pd.Series[Any]") -> list[str | None]:
    """A column of text, with None where it is missing. Any other label is refused."""
    positions, labels = columns.distinct(values)
    for label in labels:
        if not isinstance(label, str):
            raise ValueError(
                f"Column {values.name!r} holds {label!r}, but the model reads it as text. Give it "
                "the type that it had in training."
            )
    return np.array([*labels, None], dtype=object)[positions].tolist()


def _text_codes(position: int, labels: Sequence[str], rule: Rule, frame: pd.DataFrame) -> Floats:
    values = frame.iloc[:, position]
    codes = columns.codes(values, labels)[None]
    if (is_new := np.isnan(codes)).any():
        texts(values[is_new[0]])
        rule.enforce(is_new, [values])
    return np.where(is_new, len(labels), codes)


def _number_codes(labels: Mapping[int, list[float]], rule: Rule, matrix: Floats) -> Floats:
    coded, is_new = matrix.copy(), np.zeros(matrix.shape, dtype=bool)
    for slot, known in labels.items():
        codes = pd.Index(known, dtype=np.float64).get_indexer(pd.Index(matrix[slot]))
        coded[slot], is_new[slot] = np.where(codes < 0, len(known), codes), codes < 0
    rule.enforce(is_new, matrix)
    return coded


def _without_new_zero(slots: list[int], rule: Rule, matrix: Floats) -> Floats:
    is_zero = np.isin(np.arange(len(matrix)), slots)[:, None] & (matrix == 0)
    rule.refuse(
        is_zero, matrix, "gives a new 0 one code in a sparse row and another in a dense one"
    )
    return matrix


def _one_hot(size: int, width: int, rule: Rule, codes: Floats) -> Floats:
    rule.refuse(np.isnan(codes), codes, "refuses it")
    rule.enforce(is_new := (codes < 0) | (codes >= size), codes)
    return (np.where(is_new, size, np.trunc(codes)) == np.arange(width)[:, None]).astype(np.float64)


def _buckets(splits: Floats, rule: Rule, keeps_null: bool, values: Floats) -> Floats:
    rule.enforce(is_missing := np.isnan(values), values)
    outcome = "gives NaN a bucket and null none, which a pandas frame does not tell apart"
    rule.refuse(is_missing & keeps_null, values, outcome)
    rule.refuse((values < splits[0]) | (values > splits[-1]), values, "has no bucket for it")
    buckets = np.searchsorted(splits[1:-1], values, side="right")
    return np.where(is_missing, len(splits) - 1.0, buckets)
