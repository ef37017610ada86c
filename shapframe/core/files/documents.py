"""Files of strict JSON, which has no NaN or infinity."""

import json
from pathlib import Path
from typing import Any, NoReturn

from shapframe.core.files import atomic
from shapframe.core.files.formats import Location


def text(document: Any) -> str:
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def write(document: Any, path: Location) -> None:
    with atomic.new_file(atomic.resolved(path)) as draft:
        draft.write_text(text(document), "utf-8")


def read(file: Path) -> Any:
    return json.loads(file.read_text("utf-8"), parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
