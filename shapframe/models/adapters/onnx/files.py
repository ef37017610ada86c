"""Load an ONNX file, with the tensors that it keeps in other files of its own folder.

onnxruntime is only ever handed a model that holds all its data, so it opens no file itself.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapframe.errors import FileFormatError, shown

_MOST_BYTES = 2**31 - 1
"""Protocol buffers cannot write a longer message."""


def parsed(content: bytes, origin: str, folder: Path | None) -> Any:
    """Return a `ModelProto` that holds all its data. `origin` is what a message calls it."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise FileFormatError(f"{origin} is truncated, damaged or not an ONNX model.") from None
    if not (proto.graph.output and proto.opset_import):
        raise FileFormatError(
            f"{origin} is truncated or not an ONNX model: it has no outputs or no operator set."
        )
    room = _MOST_BYTES - len(content)
    for tensor in messages_in(proto, onnx.TensorProto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            try:
                tensor.raw_data = data = _external_data(place, folder, room)
            except (ValueError, OSError, RuntimeError) as error:  # The last is a loop of links.
                raise FileFormatError(
                    f"{origin} keeps data in {shown(place.get('location', ''))}, which cannot be "
                    f"read: {getattr(error, 'strerror', None) or error}."
                ) from None
            room -= len(data)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return proto


def messages_in(message: Any, kind: type) -> Iterator[Any]:
    """Yield every message of a kind, at any depth: in subgraphs, attributes and functions too."""
    if isinstance(message, kind):
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            if hasattr(value, "DESCRIPTOR"):
                value = [value] if message.HasField(field.name) else []
            for part in value:
                yield from messages_in(part, kind)


def _external_data(place: dict[str, str], folder: Path | None, most: int) -> bytes:
    if folder is None:
        raise ValueError("a model in memory has no folder. Pass the path of its file instead")
    location, folder = Path(place.get("location", "")), folder.resolve()
    is_relative = not location.anchor and ".." not in location.parts
    if not (is_relative and (file := (folder / location).resolve()).is_relative_to(folder)):
        raise ValueError("external data must be in the model's own folder, by a relative path")
    if not file.is_file():
        raise ValueError("there is no such file in the model's folder")
    size, offset = file.stat().st_size, int(place.get("offset", 0))
    length = int(place.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise ValueError("it is truncated, or the model names bytes that it does not have")
    if length > most:
        raise ValueError("a model may have at most 2 GiB")
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(length)
