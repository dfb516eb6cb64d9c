"""Where a chain's tensors lie."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._tensors import TYPE_NAMES
from ._indices import Size
from ._kernels import Kernel
from ._values import Buffer

ALIGNMENT = 256

Layout = tuple[tuple[int, ...], tuple[int, ...]]  # A shape and its strides.


def padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def dtype_of(buffer: Buffer) -> Any:
    return getattr(torch, TYPE_NAMES[buffer.dtype])


def layout_of(buffer: Buffer, sizes: Mapping[Any, int]) -> Layout:
    def value(size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(sizes))

    shape = tuple(map(value, buffer.shape))
    inner = [buffer.order[buffer.order.index(d) + 1 :] for d in range(len(shape))]
    return shape, tuple(math.prod(shape[d] for d in dimensions) for dimensions in inner)


def offsets_of(kernels: Sequence[Kernel], sizes: Mapping[Buffer, int]) -> dict[Buffer, int]:
    """Each buffer takes the lowest gap among those that are still to be read."""
    last_use = {buffer: kernel for kernel in kernels for buffer in kernel.buffers}
    offsets: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for kernel in kernels:
        if (made := kernel.root.buffer) in sizes:
            offsets[made] = 0
            for other in sorted(live, key=offsets.__getitem__):
                if offsets[made] + sizes[made] > offsets[other]:
                    offsets[made] = max(offsets[made], offsets[other] + sizes[other])
            live.append(made)
        # A flag is read after the last kernel.
        live = [
            buffer
            for buffer in live
            if last_use[buffer] is not kernel or (buffer is made and kernel.root.complaint)
        ]
    return offsets
