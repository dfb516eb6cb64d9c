"""Runs a kerntune kernel in the place of one of tinygrad's programs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy
from tinygrad.uop.ops import UOp, sym_infer

from .._binary import Compiled
from .._scratch import scratch
from .._tensors import address_of, aligned_array
from ._frozen import Frozen
from ._translate import Translation


@dataclass
class Memory:
    """What has been prepared from one set of constants."""

    data: Any
    parts: set[int] = field(default_factory=set)  # Those whose shares are filled.


class OutOfRange(Exception):
    """The call's variables have values that the kernel was not made for. It has done nothing."""


class Runtime:
    """Is called as tinygrad's own CPUProgram is, and with `prepared` if it has constants."""

    def __init__(self, library: Compiled, translation: Translation, program: UOp) -> None:
        self.library, self.translation = library, translation
        slots = program.arg.globals
        self.places = [
            (slots.index(view.slot), view.offset_bytes) for view in translation.arguments
        ]
        self.constants = sorted(map(slots.index, translation.constant_slots))
        self.variables = [variable.expr for variable in program.arg.vars]

    def new_memory(self) -> Memory:
        return Memory(aligned_array((self.library.prepared_bytes,), numpy.dtype(numpy.uint8)))

    def __call__(
        self,
        *buffers: Any,
        vals: Sequence[Any] = (),
        prepared: Memory | None = None,
        wait: bool = False,
        **_: object,
    ) -> float | None:
        start = time.perf_counter()
        values = dict(zip(self.variables, vals, strict=False))
        sizes = [sym_infer(size, values) for size in self.translation.sizes]
        if (part := self.library.part_of(sizes)) is None:
            raise OutOfRange
        addresses = [buffers[position].va_addr + offset for position, offset in self.places]
        if placement := self.translation.placement:
            if (place := placement.view(addresses[-1], values)) is None:
                raise OutOfRange
            dense = aligned_array(place.shape, place.dtype)
            addresses[-1] = address_of(dense)
        addresses.append(scratch.address(self.library.scratch_bytes(*sizes)))
        if prepared and self.library.prepare:
            addresses.append(address_of(prepared.data))
            if part not in prepared.parts:
                self.library.prepare(*addresses, *sizes)
                prepared.parts.add(part)
                start = time.perf_counter()
        self.library.function(*addresses, *sizes)
        if placement and place is not None:
            place[...] = dense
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
            constants = [buffers[position] for position in runtime.constants]
            memory = (
                self.frozen.memory_for(runtime, constants, runtime.new_memory)
                if constants
                else None
            )
            if memory or not constants:
                with suppress(OutOfRange):
                    return runtime(*buffers, prepared=memory, **launch)
        return self.own(*buffers, **launch)
