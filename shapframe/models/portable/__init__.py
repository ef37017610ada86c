"""A replica's encoder as plain numbers and tables, which need no model library."""

from shapframe.models.portable.encoder import PortableEncoder
from shapframe.models.portable.probing import NotPortableError, portable_encoder

__all__ = ["NotPortableError", "PortableEncoder", "portable_encoder"]
