"""The kind, version and checksum that each file carries, and the errors of reading one."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from shapframe._version import __version__
from shapframe.core.files import locations
from shapframe.core.files.locations import Location, StorageOptions, Url
from shapframe.errors import FileFormatError


class Format(NamedTuple):
    """A kind of file."""

    name: str
    version: int
    """The version that is written. Every earlier one is read too."""
    loader: str
    """The public function that reads it, for messages."""

    def header(self) -> dict[str, Any]:
        """The fields by which a reader knows the file."""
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

    def write(self, fields: Mapping[str, Any], path: Location, options: StorageOptions) -> None:
        """Save the fields as strict JSON, after the header and before a checksum of both."""
        text = compact_json(self.header() | dict(fields))
        with locations.new_file(locations.resolved(path, options)) as draft:
            draft.write_bytes(b'%s,"checksum":"%s"}' % (text[:-1], checksum([text]).encode()))

    @contextmanager
    def read(self, path: Location, options: StorageOptions) -> Iterator[dict[str, Any]]:
        """Give the fields that `write` saved. An error in the block is blamed on the file."""
        file = locations.resolved(path, options)
        with self.reading(file):
            document = json.loads(file.read_bytes().decode(), parse_constant=_refuse_constant)
            self.require(document, file)
            covered = {key: value for key, value in document.items() if key != "checksum"}
            if self == EXPLAINER and document["format_version"] == 1:
                covered = document["content"]
            require_checksum(document, map(compact_json, [covered]))
            yield document


RESULT = Format("shapframe result", 2, "sf.load")
MODEL = Format("shapframe model", 2, "sf.load_model")
EXPLAINER = Format("shapframe explainer", 3, "sf.load_explainer")


def compact_json(document: Any) -> bytes:
    """Strict JSON, which has no NaN or infinity, in ASCII and without spaces."""
    return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()


def checksum(parts: Iterable[bytes]) -> str:
    """The CRC-32 of the parts, end to end, in hexadecimal."""
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return f"{crc:08x}"


def require_checksum(header: Mapping[str, Any], parts: Iterable[bytes]) -> None:
    """Refuse parts that are not those that were saved. Only version 1 may lack a checksum."""
    is_exempt = header["format_version"] == 1 and "checksum" not in header
    if not is_exempt and header["checksum"] != checksum(parts):
        raise ValueError("its content does not match its checksum")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
