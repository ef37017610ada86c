"""Where files go: local paths and fsspec URLs. What was there stays until the new one is whole."""

import os
import posixpath
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from shapframe.errors import import_extra

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None
Answer = TypeVar("Answer")

_REQUESTS = 16
"""The most requests that are sent to an object store at once."""


@dataclass(frozen=True)
class Url:
    """A URL with its file system's options. Its methods are those of `pathlib.Path`."""

    text: str
    options: dict[str, Any] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> Self:
        return replace(self, text=f"{self.text}/{name}")

    def located(self) -> tuple[Any, str]:
        """The fsspec file system, and the path within it."""
        system, path = import_extra("fsspec", "io").url_to_fs(self.text, **self.options)
        system.invalidate_cache()  # Workers write too, so a remembered listing may be out of date.
        return system, path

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

    def read_bytes(self) -> bytes:
        system, path = self.located()
        return bytes(system.cat_file(path))

    def rename(self, target: Self) -> None:
        system, path = self.located()
        system.mv(path, target.located()[1])


def remote(path: object, storage_options: StorageOptions) -> Url | None:
    """The path as a `Url`, or None if it is a local one."""
    if isinstance(path, Url):
        return path
    if isinstance(path, str) and "://" in path:
        return Url(path.rstrip("/"), dict(storage_options or {}))
    if storage_options:
        raise ValueError(f"storage_options is for a URL such as 's3://bucket/name', not {path}.")
    return None


def resolved(path: Location | Url, storage_options: StorageOptions = None) -> Path | Url:
    """A URL or absolute path, which workers can use too. A link is followed, so a save keeps it."""
    if not isinstance(path, str | os.PathLike | Url):
        raise TypeError(f"The path must be text or a pathlib.Path, not {type(path).__name__}.")
    target = remote(path, storage_options) or path
    if not isinstance(target, Url):
        return Path(target).expanduser().resolve()
    return resolved(target.located()[1]) if target.text.startswith("file://") else target


def is_object_store(system: Any) -> bool:
    """Whether it takes many requests at once and has no folders, as S3 does and SFTP does not."""
    return bool(system.async_impl)


def read_each(folder: Path | Url, names: Iterable[str]) -> list[bytes]:
    """The content of some files in a folder."""
    if isinstance(folder, Path):
        return [(folder / name).read_bytes() for name in names]
    system, path = folder.located()
    return _for_each(system, system.cat_file, [f"{path}/{name}" for name in names])


@contextmanager
def downloaded(source: Path | Url) -> Iterator[Path]:
    """Give a local file with the source's content, for the length of the block."""
    if isinstance(source, Path):
        yield source
        return
    system, path = source.located()
    with tempfile.TemporaryDirectory() as folder:
        system.get_file(path, str(Path(folder, "copy")))
        yield Path(folder, "copy")


@contextmanager
def new_file(target: Path | Url) -> Iterator[Path]:
    """Give a local path to write to. The file replaces `target` if the block ends without error."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a directory. Name a file to save to.")
    if isinstance(target, Url):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "draft")
            _upload(Path(folder, "draft"), target)
        return
    with _local_draft(target) as draft:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def new_folder(target: Path | Url, marker: str) -> Iterator[Path | Url]:
    """Give an empty folder to write to. It replaces `target` if the block ends without error.

    The caller has made sure that `target` may be deleted. `marker` is the file in the folder that
    readers open first.
    """
    if isinstance(target, Url):
        with _remote_draft(target, marker) as url:
            system, path = url.located()
            if not is_object_store(system):
                system.makedirs(path, exist_ok=True)
            yield url
        return
    with _local_draft(target) as draft:
        draft.mkdir()
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        # The old one waits outside the draft's folder, where no clean-up can take the only copy.
        _swap(draft, target, draft.parent.with_suffix(".old"), shutil.rmtree)


@contextmanager
def _local_draft(target: Path) -> Iterator[Path]:
    """Give a path in a hidden folder beside the target, and delete that folder afterwards."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target.name}: there is no folder {target.parent}.")
    folder = Path(tempfile.mkdtemp(".partial", f".{target.name[:40]}.", target.parent))
    try:
        shutil.copymode(target.parent, folder)  # Workers may run as another user.
        yield folder / target.name
    finally:
        with postponed_interrupt():
            with suppress(OSError):  # Once it is renamed, threads that still write to it lose it.
                folder = folder.rename(folder.with_suffix(".discarded.partial"))
            for _ in range(2):  # A write that was under way may add a file behind the first sweep.
                shutil.rmtree(folder, ignore_errors=True)


def _swap(draft: Any, target: Any, old: Any, delete: Callable[[Any], object]) -> None:
    """Put the draft in the target's place by two renames, since no portable call swaps them."""
    if not target.exists():
        draft.rename(target)
        return
    with postponed_interrupt():
        try:
            target.rename(old)
            draft.rename(target)
        finally:
            if not target.exists():
                old.rename(target)
        delete(old)


def _renames(system: Any) -> bool:
    """Whether it has a rename of its own. fsspec's stand-in for one copies and deletes."""
    return not is_object_store(system) and type(system).mv.__module__ != "fsspec.spec"


def _upload(file: Path, target: Url) -> None:
    system, path = target.located()
    if not is_object_store(system):
        system.makedirs(posixpath.dirname(path), exist_ok=True)
    if not _renames(system):  # An object appears whole or not at all.
        system.put_file(str(file), path)
        return
    with _remote_draft(target, "") as draft:
        system.put_file(str(file), draft.located()[1])


@contextmanager
def _remote_draft(target: Url, marker: str) -> Iterator[Url]:
    """Give a URL to write to, and move what is written to `target`. A failure deletes it."""
    renames = _renames(target.located()[0])
    hidden = f"{target.text.removesuffix(target.name)}.{target.name[:40]}.{uuid.uuid4().hex[:8]}"
    draft = replace(target, text=f"{hidden}.partial") if renames or target.exists() else target
    try:
        yield draft
        if renames:
            _swap(draft, target, replace(target, text=f"{hidden}.old"), _delete)
    except BaseException:
        with postponed_interrupt(), suppress(OSError):
            _delete(draft)
        raise
    if not renames and draft is not target:
        with postponed_interrupt():  # If this fails the draft stays: it is the only whole copy.
            _copy_over(draft, target, marker)
            _delete(draft)


def _copy_over(draft: Url, target: Url, marker: str) -> None:
    """The marker is deleted first and copied last, so that a mix never passes for a whole."""
    (system, source), (_, path) = draft.located(), target.located()

    def copy(name: str) -> None:
        if not is_object_store(system):
            system.makedirs(posixpath.dirname(f"{path}/{name}"), exist_ok=True)
        system.cp_file(f"{source}/{name}", f"{path}/{name}")

    with suppress(FileNotFoundError):
        system.rm_file(f"{path}/{marker}")
    _delete(target)
    _for_each(system, copy, {posixpath.relpath(f, source) for f in system.find(source)} - {marker})
    copy(marker)


def _delete(target: Url) -> None:
    """Delete a file or a folder entry by entry: fsspec's `rm` would read `[` as a pattern."""
    system, path = target.located()
    _for_each(system, system.rm_file, system.find(path))
    if not is_object_store(system) and target.is_dir():
        for folder in sorted({path, *system.find(path, withdirs=True)}, reverse=True):
            with suppress(FileNotFoundError):
                system.rmdir(folder)


def _for_each(system: Any, request: Callable[[str], Answer], names: Iterable[str]) -> list[Answer]:
    with ThreadPoolExecutor(_REQUESTS if is_object_store(system) else 1) as pool:
        return list(pool.map(request, names))


@contextmanager
def postponed_interrupt() -> Iterator[None]:
    """Hold back Ctrl-C until the block ends.

    Python drops an exception that is raised in a finalizer, and h5py runs those all the time.
    """
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread gets signals, and a handler set from C cannot be restored.
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)
