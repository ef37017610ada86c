"""Read a saved `Explainer` or `DenialReasons`."""

from shapframe.core.files.locations import Location, StorageOptions
from shapframe.decisions.applicants import FILE_KIND, Assessor
from shapframe.decisions.denial import DenialReasons
from shapframe.errors import FileFormatError
from shapframe.explainers.explainer import Explainer
from shapframe.storage.explainers import read


def load_explainer(
    path: Location, *, storage_options: StorageOptions = None
) -> Explainer | DenialReasons:
    """Read what `Explainer.save` or `DenialReasons.save` wrote. No model library is needed.

    Parameters
    ----------
    path
        The file or its URL. It holds no pickle, and is checked on the probe rows stored in it.
    storage_options
        For a URL: the options of its fsspec file system, such as keys.

    Returns
    -------
    Explainer or DenialReasons
        Whichever was saved. It takes a frame, a dict or a list of dicts.

    Raises
    ------
    FileFormatError
        If the file is truncated, foreign, of a newer format or unsound.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import shapframe as sf
    >>> df = sf.make_credit(2000, seed=0)
    >>> model = df.xai.fit("repaid", features=["income", "late_payments"], n_trees=40)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sf.Explainer(model).save(pathlib.Path(folder, "credit.json"))
    ...     explainer = sf.load_explainer(pathlib.Path(folder, "credit.json"))
    >>> explainer({"income": 55, "late_payments": None}).shape
    (1, 2, 1)
    """
    explainer, kind, settings = read(path, storage_options)
    if kind != FILE_KIND:
        return Explainer.from_setup(explainer)
    try:
        return DenialReasons._from_assessor(Assessor.from_file(explainer, settings))
    except (LookupError, TypeError, ValueError) as error:
        raise FileFormatError(f"The settings in {str(path)!r} are damaged: {error}") from error
