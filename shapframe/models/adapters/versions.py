"""TRANSITION: use `adapters.installed_version`."""

from shapframe.models.adapters import installed_version

installed = installed_version
