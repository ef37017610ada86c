# TRANSITION: use core.files.locations.
from shapframe.core.files.locations import StorageOptions, Url, remote

__all__ = ["StorageOptions", "Url", "remote"]
