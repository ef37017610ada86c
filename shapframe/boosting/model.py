"""The fitted model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.boosting import serialization
from shapframe.boosting.parameters import Parameters
from shapframe.core import links
from shapframe.core.columns import encode
from shapframe.core.files.formats import Location
from shapframe.trees import LEAF

_LINKS = {"binary": links.LOGISTIC, "multiclass": links.SOFTMAX, "regression": links.IDENTITY}


@dataclass(frozen=True, eq=False, repr=False)
class BoostedTrees(Parameters):
    """Gradient-boosted trees, as `fit` returns them. Columns match by name."""

    @property
    def link(self) -> str:
        """The name of the function from the margin to the response."""
        return _LINKS[self.objective].name

    def logit(self, df: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
        """The margin: the positive class's log-odds, a column a class, or a regression's value."""
        return self._labelled(self._margins(df), df, "logit")

    def proba(self, df: pd.DataFrame) -> "pd.Series[float] | pd.DataFrame":
        """The positive class's probability, or a column a class for a multi-class model."""
        if self.objective == "regression":
            raise ValueError("A regression model has no probabilities. Use predict.")
        return self._labelled(_LINKS[self.objective](self._margins(df)), df, "proba")

    def predict(self, df: pd.DataFrame, threshold: float = 0.5) -> "pd.Series[Any]":
        """The predicted label, or a regression's value.

        A binary model gives its positive class where that has a probability of at least
        `threshold`. A multi-class model gives the likeliest class.
        """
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
        """The number of splits on each column that has any, most first."""
        split_on = self.ensemble.feature[self.ensemble.left != LEAF]
        names = pd.Index(self.features, name="feature", tupleize_cols=False)
        splits = pd.Series(np.bincount(split_on, minlength=len(names)), index=names, name="splits")
        return splits[splits > 0].sort_values(ascending=False, kind="stable")

    def save(self, path: Location) -> None:
        """Write the model as JSON, for `load_model`. The file holds the rows of `background`."""
        serialization.save(self, path)

    def __repr__(self) -> str:
        classes = "" if self.classes_ is None else f", classes={self.classes_.tolist()}"
        return (
            f"BoostedTrees({self.objective}, target={self.target!r}{classes}, "
            f"features={len(self.columns)}, trees={len(self.ensemble.roots)})"
        )

    def _margins(self, df: pd.DataFrame) -> Floats:
        """(rows, outputs)"""
        return self.ensemble.predict(encode(df, self.columns))

    def _labelled(
        self, values: Floats, df: pd.DataFrame, name: str
    ) -> "pd.Series[float] | pd.DataFrame":
        """(rows, outputs) values on the frame's index."""
        if self.objective == "multiclass":
            return pd.DataFrame(values, index=df.index, columns=self.classes_)
        return pd.Series(values[:, 0], index=df.index, name=name)


def load_model(path: Location) -> BoostedTrees:
    """Read what `BoostedTrees.save` wrote. It predicts and explains as before, bit for bit.

    Raises `FileFormatError` if the file is truncated, foreign, of a newer format or unsound.
    """
    return BoostedTrees(**vars(serialization.load(path)))
