"""TRANSITION: use `shapframe.binding.PreparedExplainer`."""

from shapframe.binding.prepared import PreparedExplainer

Setup = PreparedExplainer
