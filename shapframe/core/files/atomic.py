# TRANSITION: use core.files.locations.
from shapframe.core.files.locations import new_file, resolved

__all__ = ["new_file", "resolved"]
