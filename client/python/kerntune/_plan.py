"""A call of a kernel with tensors of certain shapes."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy

from ._binary import Compiled, Entry
from ._errors import ArgumentError, Error
from ._prepared import Prepared, contents
from ._scratch import scratch
from ._shapes import shape_of, sizes_of
from ._tensors import address_of, aligned_array, check_fit, device_of, item_bytes, output_maker

CUDA_ALIGNMENT = 16
NO_CONTEXT = 201  # CUDA_ERROR_INVALID_CONTEXT


def allocate(size: int, device: str) -> tuple[Any, int]:
    if device == "cpu":
        memory: Any = aligned_array((size,), numpy.dtype(numpy.uint8))
    else:
        torch = sys.modules["torch"]
        memory = torch.empty(size, dtype=torch.uint8, device=device)
    return memory, address_of(memory)


def launch_on_stream(
    launch: Callable[[int], int | None], device: str, name: str, waits: bool
) -> None:
    """On PyTorch's current one. `launch` takes the stream, and gives a CUresult."""
    torch = sys.modules["torch"]
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream()
        status = launch(stream.cuda_stream)
        if status == NO_CONTEXT:
            stream.synchronize()  # The runtime gives a new thread a context when it needs one.
            status = launch(stream.cuda_stream)
    if status:
        raise Error(f"cannot launch {name}: CUresult {status}")
    if waits:  # A later call may use another stream.
        stream.synchronize()


def prepared_for(kernel: Compiled, device: str) -> Prepared:
    constants = [i for i, argument in enumerate(kernel.result.arguments) if argument.constant]
    return Prepared(constants, partial(allocate, kernel.prepared_bytes, device))


class Plan:
    """`given` has each argument's tensor, or None for one that is to be made like `model`."""

    def __init__(
        self,
        kernel: Compiled,
        given: Sequence[Any],
        named_sizes: Mapping[str, int],
        model: Any,
        prepared: Prepared,
    ) -> None:
        arguments = self.arguments = kernel.result.arguments
        pairs = [
            (a, tensor) for a, tensor in zip(arguments, given, strict=True) if tensor is not None
        ]
        self.device = device_of(model)
        for argument, tensor in pairs:
            if device_of(tensor) != self.device:
                raise ArgumentError(
                    f"{argument.name} is on {device_of(tensor)}, but others are on {self.device}"
                )
        sizes = sizes_of(kernel.result, [(a, tensor.shape) for a, tensor in pairs], named_sizes)
        shapes = [shape_of(argument, sizes) for argument in arguments]
        self.makers = {}
        for position, (argument, tensor) in enumerate(zip(arguments, given, strict=True)):
            if tensor is None:
                self.makers[position] = output_maker(argument, shapes[position], model)
            else:
                check_fit(tensor, argument, shapes[position])
        self.kernel, self.function, self.prepared = kernel, kernel.function, prepared
        self.sizes = tuple(sizes.values())
        self.part = kernel.part_of(self.sizes)
        self.scratch_bytes = kernel.scratch_bytes(*self.sizes)
        self.lengths = [item_bytes(a) * prod(s) for a, s in zip(arguments, shapes, strict=True)]
        self.written = [i for i, argument in enumerate(arguments) if argument.role != "in"]
        own = [i for i in range(len(arguments)) if i not in self.makers]
        # Those that must not overlap.
        self.pairs = [(i, j) for i in own for j in own if i in self.written and i != j]

    def run(self, given: Sequence[Any]) -> Any:
        tensors = [self.makers[i]()[0] if one is None else one for i, one in enumerate(given)]
        addresses = list(map(address_of, tensors))
        for argument, address in zip(self.arguments, addresses, strict=True):
            alignment = item_bytes(argument) if self.device == "cpu" else CUDA_ALIGNMENT
            if address % alignment:
                raise ArgumentError(f"{argument.name} is not aligned to {alignment} bytes")
        for i, j in self.pairs:
            if -self.lengths[i] < addresses[i] - addresses[j] < self.lengths[j]:
                names = self.arguments[i].name, self.arguments[j].name
                raise ArgumentError("{} is written, and overlaps {}".format(*names))
        last = self.sizes
        if prepare := self.kernel.prepare:
            entry = self.prepared.entry_for(tensors, addresses)
            last = (entry.address, *last)
            self.prepared.fill(
                entry, self.part, partial(self._call, prepare, addresses, last, True)
            )
        self._call(self.function, addresses, last, False)
        for i in self.written:
            contents.pop(addresses[i], None)
        results = tuple(tensors[i] for i in self.written)
        return results[0] if len(results) == 1 else results

    def _call(self, entry: Entry, addresses: list[int], last: tuple[int, ...], waits: bool) -> None:
        if self.device == "cpu":
            entry(*addresses, scratch.address(self.scratch_bytes), *last)
            return
        # PyTorch's allocator reuses the scratch only after the launch.
        _spare, address = allocate(self.scratch_bytes, self.device)
        launch = partial(entry, *addresses, address, *last)
        launch_on_stream(launch, self.device, self.kernel.result.kernel, waits)
