"""Write beside the target, and move into place only what is complete."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shapframe.core.files import urls
from shapframe.core.files.formats import Location
from shapframe.core.files.urls import StorageOptions, Url
from shapframe.runtime.interrupts import postponed_interrupt


def resolved(path: Location | Url, storage_options: StorageOptions = None) -> Path | Url:
    """A URL or absolute path, which workers can use too. A link is followed, so a save keeps it."""
    target = urls.remote(path, storage_options) or path
    if not isinstance(target, Url):
        return Path(target).expanduser().resolve()
    return resolved(target.located()[1]) if target.text.startswith("file://") else target


@contextmanager
def new_file(target: Path | Url) -> Iterator[Path]:
    """Give a path to write a file to. It replaces `target` if the block ends without error."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a directory. Name a file to save to.")
    if isinstance(target, Url):
        with urls.uploaded(target) as draft:
            yield draft
        return
    with _draft(target) as draft:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def new_directory(target: Path) -> Iterator[Path]:
    """The same for a directory. The caller has made sure that `target` may be deleted."""
    with _draft(target) as draft:
        yield draft
        if not target.exists():
            draft.rename(target)
            return
        shutil.copymode(target, draft)
        # No portable call swaps two directories. The old one waits outside the draft's folder,
        # so that no clean-up can take it while it is the only copy.
        old = draft.parent.with_suffix(".old")
        with postponed_interrupt():
            try:
                target.rename(old)
                draft.rename(target)
            finally:
                if not target.exists():
                    old.rename(target)
            shutil.rmtree(old)


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    """A path in a hidden folder on the target's file system."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target.name}: there is no folder {target.parent}.")
    folder = Path(tempfile.mkdtemp(".partial", f".{target.name[:40]}.", target.parent))
    try:
        shutil.copymode(target.parent, folder)  # Workers may run as another user.
        yield folder / target.name
    finally:
        with postponed_interrupt():
            _discard(folder)


def _discard(folder: Path) -> None:
    """Delete a folder. It is renamed first, so that threads that still write to it lose it."""
    with suppress(OSError):
        folder = folder.rename(folder.with_suffix(".discarded.partial"))
    for _ in range(2):  # A write that was under way may add a file behind the first sweep.
        shutil.rmtree(folder, ignore_errors=True)
