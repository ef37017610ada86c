"""Files at fsspec URLs, such as those of an object store. fsspec loads on first use."""

import posixpath
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from shapframe.errors import import_extra
from shapframe.runtime.interrupts import postponed_interrupt

StorageOptions = Mapping[str, Any] | None
_REQUESTS = 16


@dataclass(frozen=True)
class Url:
    """A URL with its file system's options, and the part of `Path` that storage needs."""

    text: str
    options: dict[str, Any] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> Self:
        return replace(self, text=f"{self.text}/{name}")

    def located(self) -> tuple[Any, str]:
        """The file system, and the path within it."""
        return import_extra("fsspec", "io").url_to_fs(self.text, **self.options)

    @property
    def name(self) -> str:
        return posixpath.basename(self.text)

    def exists(self) -> bool:
        system, path = self.located()
        try:
            system.info(path)  # Its own `exists` may take a refused key for an absent file.
        except FileNotFoundError:
            return False
        return True

    def is_dir(self) -> bool:
        system, path = self.located()
        return bool(system.isdir(path))

    def iterdir(self) -> Iterator[Self]:
        system, path = self.located()
        entries = {entry.rstrip("/") for entry in system.ls(path, detail=False)} - {path}
        return (self / posixpath.basename(entry) for entry in entries)

    def read_text(self, encoding: str = "utf-8") -> str:
        system, path = self.located()
        return str(system.cat_file(path), encoding)


def remote(path: object, storage_options: StorageOptions) -> Url | None:
    """The path as a `Url`, unless it is a local one."""
    if isinstance(path, Url):
        return path
    if isinstance(path, str) and "://" in path:
        # Workers write too, so a remembered listing would be out of date.
        return Url(path.rstrip("/"), {"use_listings_cache": False, **(storage_options or {})})
    if storage_options:
        raise ValueError(f"storage_options is for a URL such as 's3://bucket/name', not {path}.")
    return None


@contextmanager
def uploaded(target: Url) -> Iterator[Path]:
    """Give a local path to write to. The file is uploaded if the block ends without error."""
    system, path = target.located()
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "draft")
        system.put_file(str(Path(folder, "draft")), path)


@contextmanager
def downloaded(source: Path | Url) -> Iterator[Path]:
    """A local file with the source's content, for the length of the block."""
    if isinstance(source, Path):
        yield source
        return
    system, path = source.located()
    with tempfile.TemporaryDirectory() as folder:
        system.get_file(path, str(Path(folder, "copy")))
        yield Path(folder, "copy")


@contextmanager
def new_prefix(target: Url, marker: str) -> Iterator[Url]:
    """Give a URL to write files under. They are at `target` if the block ends without error.

    Objects cannot be renamed, so a new target is written in place. An old one stays until a draft
    beside it is complete. `marker` is the file that readers open first: it is deleted first and
    copied last, so that old and new files never pass for a whole.
    """
    system, path = target.located()
    draft = target
    if target.exists():
        hidden = f".{target.name[:40]}.{uuid.uuid4().hex[:8]}.partial"
        draft = replace(target, text=target.text.removesuffix(target.name) + hidden)
    _, source = draft.located()
    try:
        yield draft
    except BaseException:
        with postponed_interrupt(), suppress(OSError):
            _for_each(system.rm_file, system.find(source))
        raise
    if draft is target:
        return

    def copy(name: str) -> None:
        system.cp_file(f"{source}/{name}", f"{path}/{name}")

    with postponed_interrupt():  # If this fails the draft stays, since it is the only whole copy.
        with suppress(FileNotFoundError):
            system.rm_file(f"{path}/{marker}")
        _for_each(system.rm_file, system.find(path))
        files = system.find(source)
        _for_each(copy, {posixpath.relpath(file, source) for file in files} - {marker})
        copy(marker)
        _for_each(system.rm_file, files)


def _for_each(request: Callable[[str], object], names: Iterable[str]) -> None:
    """One request for each file. fsspec's bulk calls would read `[` and `*` as patterns."""
    with ThreadPoolExecutor(_REQUESTS) as pool:
        list(pool.map(request, names))
