"""Runs a kerntune kernel in the place of one of tinygrad's programs."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy
from tinygrad.uop.ops import UOp

from .._library import Library
from .._scratch import scratch_address
from .._tensors import aligned_array
from ._frozen import Frozen
from ._translate import Translation


class Runtime:
    """Is called as tinygrad's own CPUProgram is, and with `prepared` if it has constants."""

    def __init__(self, library: Library, translation: Translation, program: UOp) -> None:
        self.library = library
        slots = program.arg.globals
        self.places = [
            (slots.index(view.slot), view.offset_bytes) for view in translation.arguments
        ]
        self.constants = sorted(map(slots.index, translation.constant_slots))

    def addresses(self, buffers: Sequence[Any]) -> list[int]:
        addresses = [buffers[position].va_addr + offset for position, offset in self.places]
        return [*addresses, scratch_address(self.library.scratch_bytes)]

    def prepare(self, buffers: Sequence[Any]) -> Any:
        if self.library.prepare is None:
            return None
        memory = aligned_array((self.library.prepared_bytes,), numpy.dtype(numpy.uint8))
        self.library.prepare(*self.addresses(buffers), memory.ctypes.data)
        return memory

    def __call__(
        self, *buffers: Any, prepared: Any = None, wait: bool = False, **_: object
    ) -> float | None:
        start = time.perf_counter()
        more = () if prepared is None else (prepared.ctypes.data,)
        self.library.function(*self.addresses(buffers), *more)
        return time.perf_counter() - start if wait else None


class Dispatcher:
    """Runs a program as the kernel with the most constants that a call's buffers allow.

    tinygrad's loader takes only freestanding code, with no threads or libm. So its program stays in
    the graph, and this replaces only the object that runs it.
    """

    def __init__(self, own: Callable[..., float | None], frozen: Frozen) -> None:
        self.own, self.frozen = own, frozen
        self.runtimes: list[Runtime] = []

    def add(self, runtime: Runtime) -> None:
        self.runtimes = sorted([*self.runtimes, runtime], key=lambda one: -len(one.constants))

    def __call__(self, *buffers: Any, **launch: Any) -> float | None:
        for runtime in self.runtimes:
            if not runtime.constants:
                return runtime(*buffers, **launch)
            constants = [buffers[position] for position in runtime.constants]
            memory = self.frozen.memory_for(runtime, constants, partial(runtime.prepare, buffers))
            if memory is not None:
                return runtime(*buffers, prepared=memory, **launch)
        return self.own(*buffers, **launch)
