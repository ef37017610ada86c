"""The path that every verb takes.

`bind` describes a model and settles its columns and its link. Rows reach it through an
`InputSchema`, and a `Guard` holds what we compute against the model's own prediction. `prepare`
adds a solver for each method, and `partitions` runs any verb on a Dask DataFrame.
"""

from shapframe.binding.bound import BoundModel, bind
from shapframe.binding.prepared import PreparedExplainer, prepare

__all__ = ["BoundModel", "PreparedExplainer", "bind", "prepare"]
