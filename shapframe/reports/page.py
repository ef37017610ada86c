"""Tables and pictures, and the one offline file that holds them."""

import base64
import io
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from shapframe._version import __version__
from shapframe.core.files.locations import StorageOptions, Url, new_file, remote, resolved
from shapframe.errors import require_type
from shapframe.plot import drawing

MAX_TABLE_ROWS = 25
_DPI = 130


class Table(NamedTuple):
    head: list[Any]
    rows: list[list[Any]]
    omitted: int = 0
    ends_in_words: bool = False
    """Whether the last column holds sentences, which are set flush left."""


class Exhibit(NamedTuple):
    """A picture, a table, or a picture with its table."""

    caption: str
    png: str | None = None
    """The picture's bytes in base 64."""
    table: Table | None = None


def short_table(head: list[Any], rows: list[list[Any]]) -> Table:
    """The first rows, and a count of the others."""
    return Table(head, rows[:MAX_TABLE_ROWS], max(len(rows) - MAX_TABLE_ROWS, 0))


def picture(plot: Callable[..., Any], subject: Any, *arguments: Any, **options: Any) -> str:
    """A plot as a PNG in base 64. Its title, and the name of a lone output, are the page's job."""
    if isinstance(subject, xr.DataArray) and "output" not in subject.dims:
        subject = subject.drop_vars("output", errors="ignore")
        options.pop("output", None)
    ax, buffer = drawing.offscreen(), io.BytesIO()
    plot(subject, *arguments, ax=ax, **options).set_title("")
    ax.figure.figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode("ascii")


def destination(path: str | PathLike[str], storage_options: StorageOptions) -> Path | Url:
    """Check that a page can be written at this path, before any work is done."""
    require_type("path", path, str | PathLike | Url, "a file's path or a URL")
    require_type("storage_options", storage_options, Mapping | None, "a dict")
    if url := remote(path, storage_options):
        return url
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write the report in.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory. Name a file to write.")
    return path


def write(path: Path | Url, template: str, **contents: Any) -> Path | Url:
    """Fill a template, escaping all text. An older file stays until the new one is whole."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("shapframe", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(version=__version__, **contents)
    with new_file(resolved(path)) as draft:
        draft.write_text(page, "utf-8")
    return path
