"""The Zarr store that a save writes to. Importing this module loads Zarr."""

import asyncio
from pathlib import Path
from typing import Any

from zarr.storage import LocalStore


class DraftStore(LocalStore):  # type: ignore[misc]
    """A store that never creates its own folder.

    After Ctrl-C or a failure, threads and workers may go on writing chunks. Once the draft is
    deleted those writes fail, where Zarr's own store would bring the folder back.
    """

    async def _open(self, *args: Any, **options: Any) -> None:
        self._is_open = True

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(self._write, Path(key), value)

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        if not (self.root / key).exists():
            await self.set(key, value)

    def _write(self, key: Path, value: Any) -> None:
        for folder in reversed(key.parents[:-1]):
            (self.root / folder).mkdir(exist_ok=True)
        (self.root / key).write_bytes(value.as_buffer_like())
