"""Files of strict JSON, which has no NaN or infinity."""

import json
from pathlib import Path
from typing import Any, NoReturn

from shapframe.core.files import atomic
from shapframe.core.files.formats import Location
from shapframe.core.files.urls import StorageOptions, Url


def text(document: Any) -> str:
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def write(document: Any, path: Location, storage_options: StorageOptions = None) -> None:
    with atomic.new_file(atomic.resolved(path, storage_options)) as draft:
        draft.write_text(text(document), "utf-8")


def read(file: Path | Url) -> Any:
    return json.loads(file.read_text("utf-8"), parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
