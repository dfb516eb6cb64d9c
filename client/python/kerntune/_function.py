import sys
from collections.abc import Callable
from typing import Any

import numpy

from ._errors import ArgumentError, Error
from ._library import Library
from ._prepared import Prepared, note_write
from ._results import Argument, Result
from ._scratch import scratch_address
from ._tensors import Span, aligned_array, new_output, span_of

Entry = Callable[..., int | None]


class Function:
    """A loaded kernel. Several threads may call it at once.

    It takes the kernel's tensors in declared order, or by name, and copies none. The `out` tensors
    may be left out, and are then made. It returns the written tensor, or a tuple of several.
    The first call with a set of `constant` tensors prepares them.
    """

    def __init__(self, library: Library, load: Callable[[str], Library] | None = None) -> None:
        self.result: Result = library.result
        self.arguments: list[Argument] = library.result.arguments
        self._libraries: dict[str, Library] = {library.kind: library}
        self._load = load
        self._prepared = Prepared()

    def __repr__(self) -> str:
        listed = (f"{a.role} {a.name}: {a.type}{list(a.shape)}" for a in self.arguments)
        return f"<kerntune.Function {self.result.kernel}({', '.join(listed)})>"

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        tensors = self._bind(positional, named)
        spans = list(map(span_of, tensors, self.arguments))
        self._check_placement(spans)
        device, addresses = spans[0].device, [span.start for span in spans]
        library = self._library_for(device)
        if prepare := library.prepare:
            constants = [t for t, a in zip(tensors, self.arguments, strict=True) if a.constant]
            memory = self._prepared.memory_for(
                constants, lambda: self._prepare(library, prepare, addresses, device)
            )
            self._run(library, library.function, addresses, device, memory)
        else:
            self._run(library, library.function, addresses, device)
        written = []
        for tensor, address, argument in zip(tensors, addresses, self.arguments, strict=True):
            if argument.role != "in":
                note_write(address)
                written.append(tensor)
        return written[0] if len(written) == 1 else tuple(written)

    def _bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        if len(positional) == len(self.arguments) and not named:
            return list(positional)
        names = [argument.name for argument in self.arguments]
        needed = [argument.name for argument in self.arguments if argument.role != "out"]
        order = needed if len(positional) <= len(needed) else names
        given = dict(zip(order, positional, strict=False)) | named
        faults = [
            *(f"no tensor is named {name}" for name in named if name not in names),
            *(f"{name} is given twice" for name in order[: len(positional)] if name in named),
            *(f"{name} is missing" for name in needed if name not in given),
        ]
        if len(positional) > len(names):
            faults.append(f"{len(positional)} tensors are too many")
        if faults:
            raise ArgumentError(f"{', and '.join(faults)}, in a call of {self!r}")
        like = next(iter(given.values()), None)
        return [given[a.name] if a.name in given else new_output(a, like) for a in self.arguments]

    def _check_placement(self, spans: list[Span]) -> None:
        pairs = list(zip(self.arguments, spans, strict=True))
        for argument, span in pairs:
            if argument.role == "in":
                continue
            for other, its in pairs:
                if its.device != span.device:
                    raise ArgumentError(
                        f"{argument.name} is on {span.device}, but {other.name} is on {its.device}"
                    )
                if other is not argument and span.start < its.end and its.start < span.end:
                    raise ArgumentError(f"{argument.name} is written, and overlaps {other.name}")

    def _library_for(self, device: str) -> Library:
        kind = device.partition(":")[0]
        if kind not in self._libraries:
            if self._load is None:
                (loaded,) = self._libraries
                raise ArgumentError(f"the tensors are on {device}, but the kernel is for {loaded}")
            self._libraries[kind] = self._load(kind)
        return self._libraries[kind]

    def _prepare(self, library: Library, step: Entry, addresses: list[int], device: str) -> Any:
        if device == "cpu":
            memory = aligned_array((library.prepared_bytes,), numpy.dtype(numpy.uint8))
            self._run(library, step, addresses, device, memory)
            return memory
        torch = sys.modules["torch"]
        tensor = torch.empty(library.prepared_bytes, dtype=torch.uint8, device=device)
        self._run(library, step, addresses, device, tensor)
        torch.cuda.current_stream(device).synchronize()  # A later call may use another stream.
        return tensor

    def _run(
        self, library: Library, entry: Entry, addresses: list[int], device: str, *prepared: Any
    ) -> None:
        if device == "cpu":
            scratch = scratch_address(library.scratch_bytes)
            entry(*addresses, scratch, *[memory.ctypes.data for memory in prepared])
            return
        # On PyTorch's current stream. Its allocator reuses the scratch only after the launch.
        torch = sys.modules["torch"]
        with torch.cuda.device(device):
            spare = torch.empty(library.scratch_bytes, dtype=torch.uint8, device=device)
            stream = torch.cuda.current_stream().cuda_stream
            if status := entry(*addresses, *[one.data_ptr() for one in (spare, *prepared)], stream):
                raise Error(f"cannot launch {self.result.kernel}: cudaError_t {status}")
