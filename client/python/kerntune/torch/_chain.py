"""Runs kernels one after another, with their intermediate tensors in one planned block."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy
import torch

from .._binary import Compiled
from .._plan import allocate
from .._prepared import Entry, Prepared
from .._scratch import scratch
from .._tensors import TYPE_NAMES
from ._indices import Size
from ._kernels import Kernel
from ._values import Buffer

ALIGNMENT = 256
MOST_PLANS = 1024


def _padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _dtype(buffer: Buffer) -> Any:
    return getattr(torch, TYPE_NAMES[buffer.dtype])


def _layout(buffer: Buffer, sizes: Mapping[Any, int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Its shape and strides."""

    def value(size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(sizes))

    shape = tuple(map(value, buffer.shape))
    inner = [buffer.order[buffer.order.index(d) + 1 :] for d in range(len(shape))]
    return shape, tuple(math.prod(shape[d] for d in dimensions) for dimensions in inner)


def _offsets(kernels: Sequence[Kernel], sizes: Mapping[Buffer, int]) -> dict[Buffer, int]:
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


@dataclass(frozen=True)
class _Plan:
    """For one set of run-time sizes."""

    layouts: list[tuple[tuple[int, ...], tuple[int, ...]]]  # Of the inputs, and then the outputs.
    # Each argument of each kernel is an offset from one base. The bases are the addresses of the
    # inputs, the outputs, the working memory and the prepared memory, and then 0.
    bases: Any
    offsets: Any
    spans: list[slice]  # Each kernel's arguments.
    parts: set[tuple[int, int | None]]  # Each kernel with constants, and the part that it runs.
    flags: list[tuple[int, str]]
    working_bytes: int


class Chain:
    """It takes the inputs, constant ones first, and the run-time sizes. It gives the outputs."""

    def __init__(
        self,
        kernels: Sequence[Kernel],
        compiled: Sequence[Compiled],
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
    ) -> None:
        self.sizes = list(dict.fromkeys(size for kernel in kernels for size in kernel.sizes))
        self._kernels, self._compiled = kernels, compiled
        self._inputs, self._outputs = inputs, outputs
        self._types = [_dtype(buffer) for buffer in outputs]
        shares = [_padded(one.prepared_bytes) for one in compiled]
        self._shares = numpy.cumsum([0, *shares]).tolist()
        self._frozen = sum(buffer.is_constant for buffer in inputs)
        self._prepared = Prepared(range(self._frozen), partial(allocate, self._shares[-1], "cpu"))
        self._stamp: object = None
        self._plan = lru_cache(MOST_PLANS)(self._new_plan)

    def _entry_for(self, weights: Sequence[Any], addresses: list[int]) -> Entry:
        """A model has hundreds of weights, so the usual case has no loop in Python."""
        try:
            versions = [*map(attrgetter("_version"), weights)]
        except RuntimeError:  # Those that are made in inference mode have none.
            return self._prepared.entry_for(weights, addresses)
        entry = self._prepared.entries.get(tuple(map(id, weights)))
        if entry is None or self._stamp != (id(entry), addresses, versions):
            entry = self._prepared.entry_for(weights, addresses)
            self._stamp = id(entry), addresses, versions
        return entry

    def run(self, *given: Any) -> list[Any]:
        plan, frozen = self._plan(given[len(self._inputs) :]), self._frozen
        # PyTorch's guards hold the strides of weights, but not those of its own results.
        tensors = [
            given[i] if given[i].stride() == plan.layouts[i][1] else _laid_out(given[i], buffer)
            for i, buffer in enumerate(self._inputs[frozen:], frozen)
        ]
        results = [
            torch.empty_strided(*layout, dtype=dtype, device="cpu")
            for layout, dtype in zip(plan.layouts[len(self._inputs) :], self._types, strict=True)
        ]
        addresses = [*map(torch.Tensor.data_ptr, [*given[:frozen], *tensors, *results])]
        entry = self._entry_for(given[:frozen], addresses[:frozen])
        working = scratch.address(plan.working_bytes)
        bases = numpy.array([*addresses, working, entry.address, 0])
        arguments = (bases[plan.bases] + plan.offsets).tolist()
        if not plan.parts <= entry.parts:
            for number, part in plan.parts:
                prepare = self._compiled[number].prepare
                assert prepare
                self._prepared.fill(
                    entry, (number, part), partial(prepare, *arguments[plan.spans[number]])
                )
        for one, span in zip(self._compiled, plan.spans, strict=True):
            if one.function(*arguments[span]):
                raise RuntimeError(f"a size of {one.result.kernel} is outside its range")
        for offset, complaint in plan.flags:
            if ctypes.c_bool.from_address(working + offset):
                raise IndexError(complaint)
        return results

    def _new_plan(self, values: tuple[int, ...]) -> _Plan:
        sizes = dict(zip(self.sizes, values, strict=True))
        outer = {buffer: base for base, buffer in enumerate([*self._inputs, *self._outputs])}
        working, prepared, zero = range(len(outer), len(outer) + 3)
        inner = {
            buffer: _padded(math.prod(_layout(buffer, sizes)[0]) * _dtype(buffer).itemsize)
            for kernel in self._kernels
            if (buffer := kernel.root.buffer) not in outer
        }
        offsets = _offsets(self._kernels, inner)
        scratch_start = max((offsets[buffer] + inner[buffer] for buffer in inner), default=0)
        places: list[tuple[int, int]] = []
        spans: list[slice] = []
        parts, scratch_bytes = set(), 0
        for kernel, one, share in zip(self._kernels, self._compiled, self._shares, strict=False):
            own, start = [sizes[size] for size in kernel.sizes], len(places)
            places += [(outer.get(b, working), offsets.get(b, 0)) for b in kernel.buffers]
            places += [(working, scratch_start), *[(prepared, share)] * bool(one.prepare)]
            places += [(zero, size) for size in own]
            if one.prepare:
                parts.add((len(spans), one.part_of(own)))
            spans.append(slice(start, len(places)))
            scratch_bytes = max(scratch_bytes, one.scratch_bytes(*own))
        roots = [kernel.root for kernel in self._kernels]
        return _Plan(
            [_layout(buffer, sizes) for buffer in outer],
            numpy.array([base for base, _ in places]),
            numpy.array([offset for _, offset in places]),
            spans,
            parts,
            [(offsets[root.buffer], root.complaint) for root in roots if root.complaint],
            scratch_start + scratch_bytes,
        )


def _laid_out(tensor: Any, buffer: Buffer) -> Any:
    """It is copied only if the strides that matter differ."""
    return tensor.permute(buffer.order).contiguous()
