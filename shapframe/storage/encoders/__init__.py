"""A replica's encoder as plain numbers and tables, which need no model library."""

from shapframe.storage.encoders.encoder import PortableEncoder
from shapframe.storage.encoders.probing import NotPortableError, portable_encoder

__all__ = ["NotPortableError", "PortableEncoder", "portable_encoder"]
