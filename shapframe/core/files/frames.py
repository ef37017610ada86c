# TRANSITION: use arrays.frame_to_json and arrays.frame_from_json.
from shapframe.core.files.arrays import frame_from_json as from_json
from shapframe.core.files.arrays import frame_to_json as to_json

__all__ = ["from_json", "to_json"]
