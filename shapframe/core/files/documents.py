# TRANSITION: use Format.write and Format.read.
import json
from typing import Any

from shapframe.core.files import formats


def write(document: Any, path: Any, storage_options: Any = None) -> None:
    formats.MODEL.write(document, path, storage_options)


def read(file: Any) -> Any:
    document = json.loads(file.read_text("utf-8"), parse_constant=formats._refuse_constant)
    formats.MODEL.require(document, file)
    formats._verify(document)
    return document
