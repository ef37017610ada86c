"""A model's design matrix, as terms that are each made from a few of the user's columns."""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.errors import listing
from shapframe.models import composition
from shapframe.models.composition import Composition
from shapframe.models.estimators import count, is_a
from shapframe.models.model import Opaque, at_positions

_CONSTANTS = ("const", "constant", "intercept")


class Term(NamedTuple):
    columns: tuple[int, ...]
    """The positions of the user's columns that it reads. An intercept reads none."""
    parameters: tuple[int, ...]
    """The positions of its columns in the design matrix."""


class Design(ABC):
    columns: tuple[Hashable, ...] | int
    """The user's columns, or their count if the model has no names."""
    terms: list[Term]

    @abstractmethod
    def exog(self, frame: pd.DataFrame) -> Any:
        """Turn a frame that starts with `columns` into what the results' `predict` takes."""

    @abstractmethod
    def matrix(self, terms: list[int], frame: pd.DataFrame) -> Floats:
        """Return these terms' (parameters, rows), from just the columns that they read."""

    def linear_predictor(self, coefficients: Floats) -> Composition:
        """Return one additive member, and an opaque one for each set of columns that terms join."""
        intercept = np.zeros(coefficients.shape[1])
        blocks: dict[tuple[int, ...], list[int]] = {}
        for i, term in enumerate(self.terms):
            if not term.columns:
                intercept += coefficients[list(term.parameters)].sum(axis=0)
            elif term.parameters:
                blocks.setdefault(term.columns if len(term.columns) > 1 else (), []).append(i)
        members = []
        for joined, indexes in blocks.items():
            terms = [self.terms[i] for i in indexes]
            positions = sorted({position for term in terms for position in term.columns})
            slopes = coefficients[[p for t in terms for p in t.parameters]]
            sources = [positions.index(t.columns[0]) for t in terms for _ in t.parameters]
            member = composition.linear("term", slopes, partial(self.matrix, indexes), sources)
            member = replace(member, structure=Opaque()) if joined else member
            members.append(composition.margin(member, positions))
        return composition.total(members, intercept=intercept)

    def joined_columns(self) -> list[Hashable]:
        """Return the columns that a term reads together with others."""
        names = self.columns if isinstance(self.columns, tuple) else range(self.columns)
        joined = (i for term in self.terms if len(term.columns) > 1 for i in term.columns)
        return [names[i] for i in dict.fromkeys(joined)]


def design_of(results: Any) -> Design:
    model = results.model
    if getattr(model, "formula", None) is not None:
        return FormulaDesign(model)
    return ArrayDesign.of(model, len(results.params) - getattr(model, "k_extra", 0))


class ArrayDesign(Design):
    """The columns as they are, and the constant that was added to them."""

    def __init__(self, names: tuple[Hashable, ...] | int, positions: list[int | None]) -> None:
        """`positions` has the user's column for each of the matrix's, or None for a constant."""
        self.columns = names
        self.terms = [Term(() if p is None else (p,), (i,)) for i, p in enumerate(positions)]

    @classmethod
    def of(cls, model: Any, n_coefficients: int) -> "ArrayDesign":
        names = _exog_names(model)
        if names:
            constant = [_is_constant(model, *column) for column in enumerate(names)]
        else:
            width = n_coefficients if model.exog is None else model.exog.shape[1]
            # The constant of an array is the user's to give. A frame's lost only its name.
            was_frame = model.exog is None and is_a(model.data, "PandasData", library="statsmodels")
            constant = [was_frame and i == model.data.const_idx for i in range(width)]
        kept = [i for i, added in enumerate(constant) if not added]
        ranks = {i: rank for rank, i in enumerate(kept)}
        positions = [ranks.get(i) for i in range(len(constant))]
        return cls(tuple(names[i] for i in kept) if names else len(kept), positions)

    @classmethod
    def of_inflation(cls, model: Any, main: Design) -> "ArrayDesign":
        """The design of a zero-inflated model's zeros. Its columns start with those of `main`."""
        names = _exog_names(model.model_infl) if isinstance(main.columns, tuple) else []
        known = list(main.columns) if isinstance(main.columns, tuple) else []
        positions: list[int | None] = []
        for i, values in enumerate(model.model_infl.exog.T):
            if (values == 1).all():
                positions.append(None)
            elif names:
                known += [] if names[i] in known else [names[i]]
                positions.append(known.index(names[i]))
            else:
                positions.append(_same_column(model, main, values))
        return cls(tuple(known) or count(main.columns) or 0, positions)

    def exog(self, frame: pd.DataFrame) -> Floats:
        matrix = np.ones((len(frame), len(self.terms)))
        if parameters := [i for i, term in enumerate(self.terms) if term.columns]:
            positions = tuple(self.terms[i].columns[0] for i in parameters)
            matrix[:, parameters] = columns.number_matrix(at_positions(frame, positions)).T
        return matrix

    def matrix(self, terms: list[int], frame: pd.DataFrame) -> Floats:
        order = np.unique([self.terms[i].columns[0] for i in terms], return_inverse=True)[1]
        return _finite(columns.number_matrix(frame)[order], frame)


class FormulaDesign(Design):
    """The design of patsy or formulaic. It keeps the model, which can be pickled as they cannot."""

    def __init__(self, model: Any) -> None:
        self.model, spec = model, _spec(model)
        self.uses_patsy = hasattr(spec, "term_slices") and not hasattr(spec, "term_variables")
        given = set(training_columns(model))
        reads = [[name for name in self._names(term) if name in given] for term in spec.terms]
        self.columns = names = tuple(dict.fromkeys(name for read in reads for name in read))
        parameters = range(len(spec.column_names))
        self.terms = [
            Term(
                tuple(sorted(set(map(names.index, read)))),
                tuple(parameters[spec.term_slices[term]]),
            )
            for term, read in zip(spec.terms, reads, strict=True)
        ]

    def _names(self, term: Any) -> list[str]:
        if self.uses_patsy:
            return [name for factor in term.factors for name in _names_in(factor.code)]
        variables = _spec(self.model).term_variables[term]
        quoted = re.findall(r"""\bQ\((['"])(.*?)\1\)""", str(term))
        # A dot may belong to a column's name, or stand before one of its methods.
        names = {name for v in variables for name in (str(v), v.partition(".")[0])}
        return sorted(names | {name for _, name in quoted}, key=lambda n: (str(term).find(n), n))

    def exog(self, frame: pd.DataFrame) -> Any:
        """Neither library can read all of the nullable types."""
        frame = frame.reset_index(drop=True)
        for name, values in list(frame.items()):
            if getattr(values.dtype, "na_value", None) is pd.NA:
                frame[name] = pd.Series(values.to_numpy(object, na_value=np.nan)).infer_objects()
        return frame

    def matrix(self, terms: list[int], frame: pd.DataFrame) -> Floats:
        spec, data = _spec(self.model), self.exog(frame)
        subset = spec.subset([spec.terms[i] for i in terms])
        if self.uses_patsy:
            from patsy import build_design_matrices

            (design,) = build_design_matrices([subset], data, return_type="dataframe")
        else:
            names = [spec.column_names[p] for i in terms for p in self.terms[i].parameters]
            design = subset.get_model_matrix(data, context={"pd": pd}, output="pandas")[names]
        return _finite(design.reindex(data.index).to_numpy(np.float64).T, frame)


def training_columns(model: Any) -> list[Hashable]:
    """Return the names in a formula's data, which may be a frame of any library or a dict."""
    return list(getattr(model.data.frame, "columns", model.data.frame))


def _spec(model: Any) -> Any:
    """statsmodels 0.15 renamed it."""
    return model.data.model_spec if hasattr(model.data, "model_spec") else model.data.design_info


def _names_in(code: str) -> list[str]:
    """The variables of a Python expression, those in patsy's `Q("...")` included."""
    names = []
    for node in ast.walk(ast.parse(code.strip(), mode="eval")):
        match node:
            case ast.Name(id=name) | ast.Call(ast.Name(id="Q"), [ast.Constant(str(name))]):
                names.append(name)
    return names


def _exog_names(model: Any) -> list[Hashable]:
    """Return the names of the design matrix's columns, unless they are made up or were removed."""
    exog = getattr(model.data, "orig_exog", None)
    if isinstance(exog, pd.DataFrame):
        return list(exog.columns)
    names = list(model.exog_names or ())
    if is_a(model, "GenericZeroInflated", "HurdleCountModel", library="statsmodels"):
        names = [name for name in names if not str(name).startswith(("inflate_", "zm_"))]
    # Names of further parameters, such as a dispersion or thresholds, follow those of the columns.
    n_extra = getattr(model, "k_extra", 0)
    names = names[: len(names) - n_extra if model.exog is None else model.exog.shape[1]]
    made_up = all(re.fullmatch(r"const|x\d+", str(name)) for name in names)
    return [] if made_up and not isinstance(exog, pd.Series) else names


def _is_constant(model: Any, position: int, name: Hashable) -> bool:
    """A flag that happened to be 1 throughout training is still a feature, so the name counts."""
    if str(name).lower() not in _CONSTANTS:
        return False
    return model.exog is None or bool((model.exog[:, position] == 1).all())


def _same_column(model: Any, main: Design, values: Floats) -> int:
    """Find the user's column that a nameless one of `exog_infl` repeats."""
    for term in main.terms if isinstance(main, ArrayDesign) else ():
        if term.columns and np.array_equal(model.exog[:, term.parameters[0]], values):
            return term.columns[0]
    raise ValueError("exog_infl has a column without a name. Fit it with a DataFrame")


def _finite(matrix: Floats, frame: pd.DataFrame) -> Floats:
    if len(rows := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
        gaps = frame.columns[frame.iloc[rows].isna().any().to_numpy()]
        raise ValueError(
            f"A term of {listing(gaps if len(gaps) else frame.columns)} is missing, NaN or "
            f"infinite in {len(rows):,} of {len(frame):,} rows. Drop or fill such rows, in the "
            "background too."
        )
    return np.ascontiguousarray(matrix)
