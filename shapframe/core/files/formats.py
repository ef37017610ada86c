"""The mark and version that each file carries, and the errors of reading one."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from shapframe._version import __version__
from shapframe.core.files.urls import Url
from shapframe.errors import FileFormatError

Location = str | PathLike[str]


class Format(NamedTuple):
    name: str
    version: int
    """The one that is written. Every earlier one is read too."""
    loader: str

    def header(self) -> dict[str, Any]:
        return {"format": self.name, "format_version": self.version, "written_by": __version__}

    def require(self, header: Any, path: Path | Url) -> None:
        """Refuse a file of another kind, or of a later version."""
        if not isinstance(header, Mapping) or str(header.get("format")) != self.name:
            raise FileFormatError(
                f"{path} is not a {self.name}. {self.loader} reads only what shapframe has saved."
            )
        version = header["format_version"]
        if version > self.version:
            raise FileFormatError(
                f"{path} has format version {version}, from shapframe {header.get('written_by')}. "
                f"This is shapframe {__version__}, which reads up to version {self.version}. "
                "Upgrade shapframe."
            )
        if version not in range(1, self.version + 1):
            raise ValueError(f"there is no format version {version}")

    @contextmanager
    def reading(self, path: Path | Url) -> Iterator[None]:
        """Turn whatever a parser raises on bad content into one error that names the file."""
        if not path.exists():
            raise FileNotFoundError(f"There is no {path}.")
        try:
            yield
        except (FileFormatError, ImportError, MemoryError, PermissionError):
            raise
        except Exception as error:
            reason = f"it lacks {error}" if type(error) is KeyError else str(error).rstrip(".")
            raise FileFormatError(
                f"{path} is truncated, damaged or not a {self.name}: {reason}."
            ) from error


def checksum(parts: Iterable[bytes]) -> str:
    """The CRC-32 of the parts, end to end."""
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return f"{crc:08x}"


def require_checksum(header: Mapping[str, Any], key: str, parts: Iterable[bytes]) -> None:
    """Refuse parts that are not those that were saved. The checksum is optional in a file."""
    if key in header and header[key] != checksum(parts):
        raise ValueError(f"its content does not match its {key.replace('_', ' ')}")


RESULT = Format("shapframe result", 1, "sf.load")
MODEL = Format("shapframe model", 1, "sf.load_model")
EXPLAINER = Format("shapframe explainer", 1, "sf.load_explainer")
