"""A design matrix in blocks, each of which is made from a few of the user's columns."""

import ast
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns

_CONSTANTS = ("const", "constant", "intercept")


@dataclass(frozen=True)
class Term:
    columns: tuple[int, ...]
    """The positions of the user's columns that it reads. An intercept reads none."""
    parameters: tuple[int, ...]
    """The positions of its columns in the design matrix."""


class ExogDesign:
    """The columns as they are, and the constant that was added to them."""

    def __init__(self, model: Any) -> None:
        exog = getattr(model.data, "orig_exog", None)
        names = list(model.exog_names)
        names = names[: len(names) - getattr(model, "k_extra", 0)]
        if isinstance(exog, pd.DataFrame):
            names = list(exog.columns)
        named = not all(re.fullmatch(r"const|x\d+", str(name)) for name in names)
        named = named or isinstance(exog, pd.DataFrame | pd.Series)
        self.constant = np.array([named and _is_constant(model, *c) for c in enumerate(names)])
        kept = tuple(name for name, added in zip(names, self.constant, strict=True) if not added)
        self.columns: tuple[Hashable, ...] | int = kept if named else len(kept)
        positions = np.cumsum(~self.constant) - 1
        self.terms = [
            Term(() if added else (int(positions[i]),), (i,))
            for i, added in enumerate(self.constant)
        ]

    def exog(self, frame: pd.DataFrame) -> Any:
        """What `predict` takes."""
        matrix = np.ones((len(frame), len(self.constant)))
        matrix[:, ~self.constant] = columns.number_matrix(frame).T
        return matrix

    def matrix(self, terms: tuple[int, ...], frame: pd.DataFrame) -> Floats:
        """(parameters, rows), from just the columns that these terms read."""
        return _finite(columns.number_matrix(frame), frame)


class FormulaDesign:
    """patsy's or formulaic's. It keeps the model, which can be pickled where a design cannot."""

    def __init__(self, model: Any) -> None:
        self.model, spec = model, _spec(model)
        self.uses_patsy = hasattr(spec, "term_slices") and not hasattr(spec, "term_variables")
        given = set(model.data.frame.keys())
        reads = [[name for name in self._names(term) if name in given] for term in spec.terms]
        self.columns = tuple(dict.fromkeys(name for names in reads for name in names))
        parameters = range(len(spec.column_names))
        self.terms = [
            Term(
                tuple(sorted({self.columns.index(name) for name in names})),
                tuple(parameters[spec.term_slices[term]]),
            )
            for term, names in zip(spec.terms, reads, strict=True)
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
        """What `predict` takes. Neither library can read all of the nullable types."""
        frame = frame.reset_index(drop=True)
        for name, values in list(frame.items()):
            if getattr(values.dtype, "na_value", None) is pd.NA:
                frame[name] = pd.Series(values.to_numpy(object, na_value=np.nan)).infer_objects()
        return frame

    def matrix(self, terms: tuple[int, ...], frame: pd.DataFrame) -> Floats:
        """(parameters, rows), from just the columns that these terms read."""
        spec, data = _spec(self.model), self.exog(frame)
        subset = spec.subset([spec.terms[i] for i in terms])
        if self.uses_patsy:
            from patsy import build_design_matrices

            (design,) = build_design_matrices([subset], data, return_type="dataframe")
        else:
            names = [spec.column_names[p] for i in terms for p in self.terms[i].parameters]
            design = subset.get_model_matrix(data, context={"pd": pd}, output="pandas")[names]
        return _finite(design.reindex(data.index).to_numpy(np.float64).T, frame)


Design = ExogDesign | FormulaDesign


def design_of(model: Any) -> Design:
    return FormulaDesign(model) if hasattr(model, "formula") else ExogDesign(model)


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


def _is_constant(model: Any, position: int, name: Hashable) -> bool:
    """A flag that happened to be 1 throughout training is still a feature, so the name counts."""
    if str(name).lower() not in _CONSTANTS:
        return False
    return model.exog is None or bool((model.exog[:, position] == 1).all())


def _finite(matrix: Floats, frame: pd.DataFrame) -> Floats:
    if len(rows := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
        raise ValueError(
            f"A term is missing, NaN or infinite for {frame.iloc[rows[0]].to_dict()}. "
            "Drop or fill such rows, in the background too."
        )
    return np.ascontiguousarray(matrix)
