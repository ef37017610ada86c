"""The fitted model, and its file of strict JSON."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats
from shapframe.boosting.objectives import Objective
from shapframe.core import links
from shapframe.core.boundary import takes_any_frame
from shapframe.core.columns import Column, Kind, encode, repeated, select
from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import MODEL
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.errors import listing, require_type
from shapframe.runtime.progress import progress_bar
from shapframe.trees import LEAF, Ensemble
from shapframe.trees.validation import validate

_LINKS = {"binary": links.LOGISTIC, "multiclass": links.SOFTMAX, "regression": links.IDENTITY}


@dataclass(frozen=True, eq=False, repr=False)
class BoostedTrees:
    """Gradient-boosted trees, as `fit` returns them. Columns match by name.

    Attributes
    ----------
    features
        The names of the columns that the model reads.
    target
        The name of the column that it predicts.
    objective
        "binary", "multiclass" or "regression".
    classes_
        The class labels, or None for regression. A binary model's positive class is last.
    link
        The name of the function from the margin to the response.
    background
        A sample of the training rows, or None: the default background of explanations.
    columns
        How each feature is read from a frame.
    ensemble
        The trees, with one output, or one for each class of a multi-class model.

    See Also
    --------
    fit : Train a model.
    load_model : Read a saved one.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
    >>> model.objective, model.link, model.classes_.tolist()
    ('binary', 'logistic', [0, 1])
    """

    columns: tuple[Column, ...]
    ensemble: Ensemble
    objective: Objective
    classes_: NDArray[Any] | None
    target: Hashable
    background: pd.DataFrame | None

    @property
    def features(self) -> list[Hashable]:
        """The names of the columns that the model reads."""
        return [column.name for column in self.columns]

    @property
    def link(self) -> str:
        """The name of the function from the margin to the response."""
        return _LINKS[self.objective].name

    @takes_any_frame
    def logit(self, df: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
        """The margin, which is the sum of the trees before the link.

        Parameters
        ----------
        df
            Rows that hold the model's features, matched by name.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            On the frame's index: the positive class's log-odds, a regression's value, or a column
            for each class of a multi-class model.

        See Also
        --------
        proba : The probabilities.

        Examples
        --------
        >>> import shapframe as sf
        >>> df = sf.make_credit(500, seed=0)
        >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
        >>> model.logit(df.head(3)).round(2).tolist()
        [0.28, 0.85, 0.34]
        """
        return self._labelled(self._margins(df), df, "logit")

    @takes_any_frame
    def proba(self, df: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
        """A classifier's probabilities.

        Parameters
        ----------
        df
            Rows that hold the model's features, matched by name.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            On the frame's index: the positive class's probability, or a column for each class of a
            multi-class model.

        See Also
        --------
        predict : The labels.

        Examples
        --------
        >>> import shapframe as sf
        >>> df = sf.make_credit(500, seed=0)
        >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
        >>> model.proba(df.head(3)).round(2).tolist()
        [0.57, 0.7, 0.58]
        """
        if self.objective == "regression":
            raise ValueError("A regression model has no probabilities. Use predict.")
        return self._labelled(_LINKS[self.objective](self._margins(df)), df, "proba")

    @takes_any_frame
    def predict(self, df: pd.DataFrame, threshold: float = 0.5) -> "pd.Series[Any]":
        """The predicted label, or a regression's value.

        Parameters
        ----------
        df
            Rows that hold the model's features, matched by name.
        threshold
            A binary model gives its positive class where that has at least this probability. A
            multi-class model gives the likeliest class, and takes no threshold.

        Returns
        -------
        pandas.Series
            On the frame's index, and named after the target.

        See Also
        --------
        proba : The probabilities.

        Examples
        --------
        >>> import shapframe as sf
        >>> df = sf.make_credit(500, seed=0)
        >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
        >>> model.predict(df.head(3), threshold=0.7).tolist()
        [0, 1, 0]
        """
        require_type("threshold", threshold, Real, "a probability from 0 to 1")
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
        if threshold != 0.5 and self.objective != "binary":
            raise ValueError(f"threshold is for binary models, and this one is {self.objective}.")
        margins = self._margins(df)
        if self.classes_ is None:
            predicted = margins[:, 0]
        elif self.objective == "binary":
            predicted = self.classes_[(links.LOGISTIC(margins[:, 0]) >= threshold).astype(np.intp)]
        else:
            predicted = self.classes_[margins.argmax(axis=1)]
        return pd.Series(predicted, index=df.index, name=self.target)

    def used_features(self) -> "pd.Series[int]":
        """Count the splits on each feature.

        Returns
        -------
        pandas.Series
            The number of splits on each column that has any, most first.

        Examples
        --------
        >>> import shapframe as sf
        >>> df = sf.make_credit(500, seed=0)
        >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
        >>> model.used_features().head(2).to_dict()
        {'debt_ratio': 20, 'late_payments': 16}
        """
        split_on = self.ensemble.feature[self.ensemble.left != LEAF]
        names = pd.Index(self.features, name="feature", tupleize_cols=False)
        splits = pd.Series(np.bincount(split_on, minlength=len(names)), index=names, name="splits")
        return splits[splits > 0].sort_values(ascending=False, kind="stable")

    def save(self, path: Location, *, storage_options: StorageOptions = None) -> None:
        """Write the model as JSON, for `load_model`. The file holds the rows of `background`.

        Parameters
        ----------
        path
            The file or URL to write.
        storage_options
            For a URL: the options of its fsspec file system, such as keys.

        See Also
        --------
        load_model : Read the file.

        Examples
        --------
        >>> import shapframe as sf
        >>> from tempfile import TemporaryDirectory
        >>> df = sf.make_credit(500, seed=0)
        >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.json")
        ...     loaded = sf.load_model(f"{folder}/model.json")
        >>> len(loaded.background)
        500
        """
        with progress_bar(None, "Saving"):
            MODEL.write(_to_json(self), path, storage_options)

    def __repr__(self) -> str:
        classes = "" if self.classes_ is None else f", classes={self.classes_.tolist()}"
        return (
            f"BoostedTrees({self.objective}, target={self.target!r}{classes}, "
            f"features={len(self.columns)}, trees={len(self.ensemble.roots)})"
        )

    def _margins(self, df: pd.DataFrame) -> Floats:
        """The sum of the trees, as (rows, outputs)."""
        return self.ensemble.predict(encode(df, self.columns))

    def _labelled(
        self, values: Floats, df: pd.DataFrame, name: str
    ) -> "pd.Series[float] | pd.DataFrame":
        """(rows, outputs) values on the frame's index."""
        if self.objective == "multiclass":
            return pd.DataFrame(values, index=df.index, columns=self.classes_)
        return pd.Series(values[:, 0], index=df.index, name=name)


def load_model(path: Location, *, storage_options: StorageOptions = None) -> BoostedTrees:
    """Read a model that `BoostedTrees.save` wrote.

    Parameters
    ----------
    path
        The file or URL to read.
    storage_options
        For a URL: the options of its fsspec file system, such as keys.

    Returns
    -------
    BoostedTrees
        The model. It predicts and explains as before, bit for bit.

    Raises
    ------
    FileFormatError
        If the file is truncated, foreign, of a newer format or unsound.

    Examples
    --------
    >>> import shapframe as sf
    >>> from tempfile import TemporaryDirectory
    >>> df = sf.make_credit(500, seed=0)
    >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.json")
    ...     loaded = sf.load_model(f"{folder}/model.json")
    >>> loaded.proba(df).equals(model.proba(df))
    True
    """
    with progress_bar(None, "Loading"), MODEL.read(path, storage_options) as document:
        return _from_json(document)


def _to_json(model: BoostedTrees) -> Json:
    classes, background = model.classes_, model.background
    return {
        "objective": model.objective,
        "target": labels.to_json(model.target),
        "classes": None if classes is None else _write_classes(classes),
        "columns": [_write_column(column) for column in model.columns],
        "ensemble": model.ensemble.arrays_to_json(arrays.to_list),
        "background": None if background is None else arrays.frame_to_json(background),
    }


def _from_json(document: Json) -> BoostedTrees:
    """What is read is checked, since the kernels test no bounds."""
    classes, background = document["classes"], document["background"]
    model = BoostedTrees(
        columns=tuple(_read_column(column) for column in document["columns"]),
        ensemble=Ensemble.arrays_from_json(document["ensemble"], arrays.from_list),
        objective=document["objective"],
        classes_=None if classes is None else _read_classes(classes),
        target=labels.from_json(document["target"]),
        background=None if background is None else arrays.frame_from_json(background),
    )
    _check_columns(model)
    _check_outputs(model)
    validate(model.ensemble, [len(column.levels) for column in model.columns])
    return model


def _write_classes(classes: Any) -> Json:
    return arrays.to_json(pd.Series(classes, dtype=classes.dtype))


def _read_classes(document: Json) -> Any:
    return arrays.column_from_json(document).to_numpy(copy=True)


def _write_column(column: Column) -> Json:
    levels = [labels.to_json(level) for level in column.levels]
    return {"name": labels.to_json(column.name), "kind": column.kind, "levels": levels}


def _read_column(document: Json) -> Column:
    levels = tuple(map(labels.from_json, document["levels"]))
    return Column(labels.from_json(document["name"]), document["kind"], levels)


def _check_columns(model: BoostedTrees) -> None:
    if not model.columns:
        raise ValueError("it has no columns")
    if repeats := repeated(model.features):
        raise ValueError(f"the columns {listing(repeats)} are repeated")
    for column in model.columns:
        if column.kind not in get_args(Kind) or (column.levels and column.kind != "label"):
            raise ValueError(f"column {column.name!r} cannot be of the kind {column.kind!r}")
        if repeated(column.levels):
            raise ValueError(f"column {column.name!r} has repeated levels")
    if model.background is not None:
        encode(select(model.background, model.features, "background"), model.columns)


def _check_outputs(model: BoostedTrees) -> None:
    if model.objective not in get_args(Objective):
        raise ValueError(f"there is no objective {model.objective!r}")
    classes = [] if model.classes_ is None else model.classes_.tolist()
    counts = (len(classes), model.ensemble.n_outputs)
    n_classes = max(2, len(classes))
    expected_counts = {"regression": (0, 1), "binary": (2, 1), "multiclass": (n_classes, n_classes)}
    if counts != expected_counts[model.objective] or (model.classes_ is not None and not classes):
        raise ValueError(
            f"a {model.objective} model cannot have {counts[0]} classes and {counts[1]} outputs"
        )
    if repeated(classes):
        raise ValueError("its classes are repeated")
