"""Runs an unchanged tinygrad model on kerntune's kernels. See docs/tinygrad.md."""

from ._plugin import Plugin, install
from ._summary import Summary

__all__ = ["Plugin", "Summary", "install"]
