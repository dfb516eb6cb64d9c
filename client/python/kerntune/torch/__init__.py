"""A back end for torch.compile. See docs/pytorch.md."""

from .._summary import Summary
from ._backend import backend
from ._job import Options, summaries

__all__ = ["Options", "Summary", "backend", "summaries"]
