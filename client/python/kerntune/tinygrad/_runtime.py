"""Runs a kerntune kernel in the place of one of tinygrad's programs."""

import time
from typing import Any

from tinygrad.uop.ops import UOp

from .._library import Library
from .._scratch import scratch_address
from ._translate import Translation


class Runtime:
    """Is called as tinygrad's own CPUProgram is.

    tinygrad's loader takes only freestanding code, with no threads or libm. So its program stays in
    the graph, and this replaces only the object that runs it.
    """

    def __init__(self, library: Library, translation: Translation, program: UOp) -> None:
        self.library = library
        slots = program.arg.globals
        self.places = [
            (slots.index(view.slot), view.offset_bytes) for view in translation.arguments
        ]

    def __call__(self, *buffers: Any, wait: bool = False, **_: object) -> float | None:
        start = time.perf_counter()
        addresses = [buffers[position].va_addr + offset for position, offset in self.places]
        self.library.function(*addresses, scratch_address(self.library.scratch_bytes))
        return time.perf_counter() - start if wait else None
