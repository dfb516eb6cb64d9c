"""Runs an unchanged tinygrad model on kerntune's kernels. See docs/tinygrad.md."""

from .._summary import Summary
from ._plugin import Plugin, install

__all__ = ["Plugin", "Summary", "install"]
