"""Scratch for CPU kernels. It holds nothing between calls, so a thread's kernels share it."""

import threading

import numpy

from ._tensors import aligned_array


class _Scratch(threading.local):
    size = -1
    address = 0
    memory: object = None


_scratch = _Scratch()


def scratch_address(size: int) -> int:
    if size > _scratch.size:
        memory = aligned_array((size,), numpy.dtype(numpy.uint8))
        _scratch.size, _scratch.address, _scratch.memory = size, memory.ctypes.data, memory
    return _scratch.address
