"""Runs kernels one after another in one native call, with the tensors between them in one block."""

import ctypes
import math
import threading
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import torch

from .._binary import Compiled, Entry
from .._plan import CUDA_ALIGNMENT, allocate, launch_on_stream
from .._scratch import scratch
from ._driver import driver_for
from ._kernels import Kernel
from ._memory import Layout, dtype_of, layout_of, offsets_of, padded
from ._values import Buffer
from ._weights import Binding, Weights

MOST_SHAPES = 4096
MOST_PLANS = 64

_preparing = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Plan:
    """It serves all run-time sizes that have the same parts, and whose tensors fit its room."""

    arguments: list[list[int]]  # Each kernel's, as the driver takes them.
    calls: "array[int]"
    parts: list[int | None]
    flags: list[tuple[int, str]]
    working_bytes: int


def _call(function: Entry, arguments: list[int]) -> list[int]:
    return [ctypes.cast(function, ctypes.c_void_p).value or 0, len(arguments) // 2, *arguments]  # type: ignore[arg-type]


def _laid_out(tensor: Any, buffer: Buffer, shape: tuple[int, ...]) -> Any:
    """PyTorch guards a graph's inputs, but not the results of operators."""
    if tensor.shape != shape or tensor.dtype is not dtype_of(buffer):
        raise RuntimeError(
            f"an operator gave {tensor.dtype}{[*tensor.shape]}, but was traced as giving "
            f"{dtype_of(buffer)}{[*shape]}; is its fake implementation right?"
        )
    return tensor.permute(buffer.order).contiguous()


class Chain:
    """`run` takes the `inputs`, and then the run-time `sizes`. It gives the outputs."""

    def __init__(
        self,
        kernels: Sequence[Kernel],
        compiled: Sequence[Compiled],
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        device: Any,
    ) -> None:
        weights = [buffer for buffer in inputs if buffer.is_constant]
        self._varying = [buffer for buffer in inputs if not buffer.is_constant]
        self.inputs = [*weights, *self._varying]
        self.sizes = list(dict.fromkeys(size for kernel in kernels for size in kernel.sizes))
        self._kernels, self._compiled, self._outputs = kernels, compiled, outputs
        self._device, self._frozen = device, len(weights)
        self._preparers = [number for number, one in enumerate(compiled) if one.prepare]
        # Each argument is an offset from one of these bases.
        bases = [*weights, *self._preparers, *self._varying, *outputs, *self.sizes, "working"]
        self._bases = {base: place for place, base in enumerate([*bases, "stream"])}
        self._inner = [one.root.buffer for one in kernels if one.root.buffer not in self._bases]
        users = [
            (compiled[n], [self._bases[one] for one in kernels[n].inputs if one.is_constant])
            for n in self._preparers
        ]
        self._weights = Weights(users, str(device))
        self._drive = driver_for(max(len(one.buffers) + len(one.sizes) for one in kernels) + 3)
        self._shapes = lru_cache(MOST_SHAPES)(self._new_shapes)
        self._plan = lru_cache(MOST_PLANS)(self._new_plan)

    @property
    def _is_cuda(self) -> bool:
        return self._compiled[0].kind == "cuda"

    def run(self, *given: Any) -> list[Any]:
        sizes = given[len(self.inputs) :]
        plan, forms, makers = self._shapes(sizes)
        tensors = [
            one if (one.shape, one.stride(), one.dtype) == form else _laid_out(one, buffer, form[0])
            for one, form, buffer in zip(given[self._frozen :], forms, self._varying, strict=False)
        ]
        if self._is_cuda:
            tensors = [one.clone() if one.data_ptr() % CUDA_ALIGNMENT else one for one in tensors]
            memory, working = allocate(plan.working_bytes, str(self._device))
        else:
            working = scratch.address(plan.working_bytes)
        results = [make() for make in makers]
        binding = self._weights.binding(given[: self._frozen])
        addresses = map(torch.Tensor.data_ptr, [*tensors, *results])
        bases = array("q", [*binding.bases, *addresses, *sizes, working, 0])
        if plan not in binding.ready:
            self._prepare(plan, binding, bases)
        self._launch(plan.calls, bases)
        for offset, complaint in plan.flags:
            if self._is_cuda:  # As PyTorch's own check, it does not wait for the device.
                torch._assert_async(memory[offset] == 0, complaint)
            elif ctypes.c_bool.from_address(working + offset):
                raise IndexError(complaint)
        return results

    def _launch(self, calls: "array[int]", bases: "array[int]", waits: bool = False) -> None:
        def launch(stream: int) -> int:
            bases[-1] = stream
            return self._drive(calls.buffer_info()[0], bases.buffer_info()[0], self._is_cuda)

        if self._is_cuda:
            launch_on_stream(launch, str(self._device), "a model's kernels", waits)
        else:
            launch(0)

    def _prepare(self, plan: _Plan, binding: Binding, bases: "array[int]") -> None:
        with _preparing:
            pairs = list(zip(self._preparers, binding.shares, strict=True))
            calls = []
            for number, share in pairs:
                if plan.parts[number] not in share.parts:
                    prepare = self._compiled[number].prepare
                    assert prepare
                    calls += _call(prepare, plan.arguments[number])
            self._launch(array("q", [*calls, 0]), bases, waits=True)
            for number, share in pairs:
                share.parts.add(plan.parts[number])
            binding.ready.add(plan)

    def _new_shapes(self, values: tuple[int, ...]) -> tuple[_Plan, list[Any], list[Any]]:
        """Each token of a generated text comes here, so what layers repeat is worked out once."""
        sizes = dict(zip(self.sizes, values, strict=True))
        layouts: dict[object, Layout] = {}

        def layout(buffer: Buffer) -> Layout:
            if (key := (buffer.shape, buffer.order)) not in layouts:
                layouts[key] = layout_of(buffer, sizes)
            return layouts[key]

        def room(buffer: Buffer) -> int:
            count = math.prod(layout(buffer)[0])
            return count if layout(buffer)[0] == buffer.shape else 1 << (count - 1).bit_length()

        @cache
        def needs(one: Compiled, *own: Any) -> tuple[int | None, int]:
            chosen = [sizes[size] for size in own]
            if chosen and one.part_of(chosen) is None:
                raise RuntimeError(f"a size of {one.result.kernel} is outside its range")
            return one.part_of(chosen), one.scratch_bytes(*chosen)

        pairs = zip(self._compiled, self._kernels, strict=True)
        plan = self._plan(
            tuple(map(room, self._inner)), tuple(needs(one, *kernel.sizes) for one, kernel in pairs)
        )
        make = partial(torch.empty_strided, device=self._device)
        makers = [partial(make, *layout(one), dtype=dtype_of(one)) for one in self._outputs]
        return plan, [(*layout(one), dtype_of(one)) for one in self._varying], makers

    def _new_plan(self, rooms: tuple[int, ...], needs: tuple[tuple[int | None, int], ...]) -> _Plan:
        inner = {
            buffer: padded(room * dtype_of(buffer).itemsize)
            for buffer, room in zip(self._inner, rooms, strict=True)
        }
        offsets: dict[Any, int] = offsets_of(self._kernels, inner)
        offsets["working"] = max((offsets[buffer] + inner[buffer] for buffer in inner), default=0)
        working, arguments, calls = self._bases["working"], [], []
        for number, (kernel, one) in enumerate(zip(self._kernels, self._compiled, strict=True)):
            places = [*kernel.buffers, "working", *[number] * bool(one.prepare), *kernel.sizes]
            pairs = [(self._bases.get(p, working), offsets.get(p, 0)) for p in [*places, "stream"]]
            arguments.append([word for pair in pairs for word in pair])
            calls += _call(one.function, arguments[-1])
        roots = [kernel.root for kernel in self._kernels]
        flags = [root for root in roots if root.complaint and root.buffer in inner]
        return _Plan(
            arguments,
            array("q", [*calls, 0]),
            [part for part, _ in needs],
            [(offsets[root.buffer], root.complaint) for root in flags],
            offsets["working"] + max(size for _, size in needs),
        )
