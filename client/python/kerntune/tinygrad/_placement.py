"""Where a kernel with symbolic sizes puts its results, if that is not one dense tensor.

tinygrad lays a buffer out for the largest sizes, and a cache is written at a position. The kernel
then writes a dense tensor of its own, which is copied to its place.
"""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy
from tinygrad.uop.ops import KernelInfo, Ops, UOp, sym_infer

from ._indices import Linear, linear_of
from ._operations import Untranslatable


@dataclass(frozen=True)
class Placement:
    axes: tuple[UOp, ...]  # Outermost first.
    strides: tuple[int, ...]  # In elements.
    start: Linear  # Of variables alone.
    elements: int  # The index holds only below this.
    item_bytes: int
    target: UOp  # The element that tinygrad's own kernel stores.

    def is_dense(self) -> bool:
        size = 1
        for axis, stride in zip(self.axes[::-1], self.strides[::-1], strict=True):
            if stride != size or (axis.src[0].op is not Ops.CONST and axis is not self.axes[0]):
                return False
            size *= int(axis.src[0].vmax)
        return not self.start.terms and self.start.offset + size <= self.elements

    def view(self, address: int, values: Mapping[str, int]) -> numpy.ndarray[Any, Any] | None:
        """Of the buffer at `address`. None if it would not lie within that."""
        known = dict(values)
        start = self.start.offset + sum(n * sym_infer(atom, known) for atom, n in self.start.terms)
        shape = [sym_infer(axis.src[0], known) for axis in self.axes]
        memory = (ctypes.c_char * (self.elements * self.item_bytes)).from_address(address)
        strides = [stride * self.item_bytes for stride in self.strides]
        try:
            return numpy.ndarray(
                shape, f"u{self.item_bytes}", memoryview(memory), start * self.item_bytes, strides
            )
        except (TypeError, ValueError):
            return None

    def most_bytes(self) -> int:
        return prod(int(axis.src[0].vmax) for axis in self.axes) * self.item_bytes

    def copy(self) -> UOp:
        """As a kernel of tinygrad's, which takes the buffer and then the dense tensor."""
        buffer, position = self.target.src[0], UOp.const(0)
        for axis in self.axes:
            position = position * axis.src[0] + axis
        dense = UOp.param(1, buffer.dtype, (self.most_bytes() // self.item_bytes,), buffer.device)
        target = self.target.substitute({buffer: buffer.replace(arg=replace(buffer.arg, slot=0))})
        store = target.store(dense.index(position))
        return UOp(Ops.SINK, src=(store.end(*store.ranges),), arg=KernelInfo())


def placement_of(index: Linear, target: UOp, loops: list[UOp]) -> Placement:
    buffer = target.src[0]
    elements = buffer.max_numel()
    # tinygrad takes a remainder where it cannot show that a position is within the buffer.
    for atom, factor in index.terms:
        if atom.op is Ops.FLOORMOD and atom.src[1].op is Ops.CONST and atom.src[0].vmin >= 0:
            rest = index.plus(Linear(((atom, 1),)), -factor)
            if rest.offset == 0 and all(term.vmin >= 0 and n > 0 for term, n in rest.terms):
                elements = min(elements, atom.src[1].arg * factor)
                index = rest.plus(linear_of(atom.src[0]), factor)
    moving = sorted((term for term in index.terms if term[0].ranges), key=lambda term: -term[1])
    if {atom for atom, _ in moving} != set(loops) or any(n < 0 for _, n in moving):
        raise Untranslatable("writes scattered elements")
    start = index.plus(Linear(tuple(moving)), -1)
    if any(node.op is Ops.INDEX for atom, _ in start.terms for node in atom.toposort()):
        raise Untranslatable("writes scattered elements")
    axes, strides = tuple(atom for atom, _ in moving), tuple(n for _, n in moving)
    return Placement(axes, strides, start, elements, buffer.dtype.itemsize, target)
