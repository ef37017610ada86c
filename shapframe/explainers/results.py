"""A prepared explainer's result in the form that suits the frame, and the way back from Spark."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.binding import PreparedExplainer, partitions
from shapframe.binding.tasks import Keys, key_names, keyed
from shapframe.core import columns
from shapframe.errors import collected_warnings, require_count
from shapframe.runtime.progress import Progress
from shapframe.storage.detaching import detach


def result_of(
    frame: Any,
    prepared: PreparedExplainer,
    keys: Keys,
    n_jobs: int | None,
    progress: Progress,
    example: pd.DataFrame | None = None,
) -> xr.DataArray:
    """`example` has the first rows that an explainer without a background was given."""
    names, library = key_names(keys), columns.partitioned_by(frame)
    if library is None:
        return prepared.explain(keyed(frame, names) if names else frame, progress)
    if library == "Dask":
        from shapframe.binding import lazy_results

        return lazy_results.explain_lazily(frame, prepared, n_jobs, names)
    from shapframe.binding import spark_results

    shipped = _for_executors(prepared, example)
    return spark_results.explain_lazily(frame, shipped, n_jobs, names, example)


def _for_executors(prepared: PreparedExplainer, example: pd.DataFrame | None) -> PreparedExplainer:
    """The detached explainer if it gives the very same numbers, and else the one with the model."""
    if example is not None:  # There is no background, and so the guard has seen no rows yet.
        prepared.check(prepared.schema.frame(example))
    try:
        with collected_warnings():  # Preparing has given them already.
            detached = detach(prepared, example)
    except ValueError:
        return prepared
    rows = columns.evenly_spaced(prepared.schema.example) if example is None else example
    for solvers in zip(prepared.solvers.values(), detached.solvers.values(), strict=True):
        if not all(solver.uses_replica for solver in solvers) or len(set(map(type, solvers))) > 1:
            return prepared
        problems = [solver.problem for solver in solvers]
        own, copied = (p.replica.expression.predict(p.encode(rows), 1) for p in problems)
        if not np.array_equal(own, copied):
            return prepared
    return detached


def from_spark(result: Any, *, max_rows: int = 100_000) -> xr.DataArray:
    """Bring a result from Spark into memory, as the DataArray that the plots and other verbs take.

    Parameters
    ----------
    result : pyspark.sql.DataFrame
        What `explain`, `interactions` or `contrast` gave for a Spark DataFrame. It may have been
        filtered, sampled, joined, or written to Parquet and read again.
    max_rows
        A longer result is refused, as soon as Spark has found one row more than this.

    Returns
    -------
    xarray.DataArray
        The result that pandas would give, with the keys as the labels along `sample`. The rows are
        in the order in which Spark gives them.

    See Also
    --------
    explain : With `keys=`, the result for a Spark DataFrame.
    importance : It takes a result of any length while that is still in Spark.

    Examples
    --------
    >>> import shapframe as sf
    >>> result = sf.explain(applicants, model, keys=["id"])  # doctest: +SKIP
    >>> sf.from_spark(result.sample(0.001)).xai.plot.beeswarm()  # doctest: +SKIP
    """
    require_count("max_rows", max_rows, 1, 2**31 - 2)
    if columns.partitioned_by(result) != "Spark":
        raise TypeError(
            f"from_spark takes the Spark DataFrame that explain gave, not {type(result).__name__}."
        )
    from shapframe.binding import spark_results

    spark_results.Layout.read(result)
    if partitions.is_longer(result, int(max_rows)):
        raise ValueError(
            f"This result has more than {max_rows:,} rows. Take a part with result.sample(…) or "
            "result.filter(…), or raise max_rows=. importance takes the whole result as it is."
        )
    return spark_results.collected(result)
