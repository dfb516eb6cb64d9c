"""Scratch for CPU kernels. It holds nothing between calls, so a thread's kernels share it."""

import threading

import numpy

from ._tensors import address_of, aligned_array


class _Scratch(threading.local):
    held: tuple[int, int, object] = (-1, 0, None)  # Its size, its address and its memory.

    def address(self, size: int) -> int:
        held = self.held
        if size > held[0]:
            memory = aligned_array((size,), numpy.dtype(numpy.uint8))
            held = self.held = size, address_of(memory), memory
        return held[1]


scratch = _Scratch()
