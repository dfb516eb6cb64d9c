"""Opens a library that `kerntune emit` wrote. It needs no program and no compiler."""

import ctypes
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ._errors import Error, InputError
from ._results import Result, read_result

CONTENTS = re.compile(rb"\x01kerntune contents (\d+)\x02([^\0]*)")
OMP_PAUSE_SOFT = 1

Kind = Literal["cpu", "cuda"]
Entry = Callable[..., int | None]

_lock = threading.Lock()
_opened: dict[bytes, "Binary"] = {}
_paused_at_fork: set[int | None] = set()


@dataclass(frozen=True, eq=False)
class Compiled:
    """One kernel of a library."""

    binary: "Binary"
    position: int
    result: Result
    kind: Kind
    # Takes the addresses of the arguments, of the scratch and of any prepared memory, then any
    # run-time sizes. CUDA's then takes a stream. It gives 0 or None if all is well.
    function: Entry
    # Only for a kernel with constants. It is called in the same way, and fills the share of that
    # memory which is for the part that holds those sizes.
    prepare: Entry | None
    prepared_bytes: int
    scratch_bytes: Callable[..., int]  # Takes the run-time sizes.
    parts: list[list[list[int]]]  # For each, the range of each size.

    def part_of(self, sizes: Sequence[int]) -> int | None:
        for number, ranges in enumerate(self.parts):
            if all(low <= size <= high for size, (low, high) in zip(sizes, ranges, strict=True)):
                return number
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return as_result, (self.binary, self.position, self.result)


def as_result(binary: "Binary", position: int, result: Result) -> Compiled:
    """Under the names in `result`, which is that of an equal kernel."""
    return replace(binary.kernels[position], result=result)


@cache
def _cpu_flags() -> frozenset[str]:
    listed = re.search(r"^(flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return frozenset(listed[2].split() if listed else ())


def _survive_forks(library: ctypes.CDLL) -> None:
    """A child would wait for ever on its parent's OpenMP threads, so they end before a fork."""
    if pause := getattr(library, "omp_pause_resource_all", None):
        runtime = ctypes.cast(pause, ctypes.c_void_p).value
        if runtime not in _paused_at_fork:
            _paused_at_fork.add(runtime)
            os.register_at_fork(before=lambda: pause(OMP_PAUSE_SOFT))


def _loaded(image: bytes) -> ctypes.CDLL:
    """From memory, so that it is what was read, whatever then happens to its file."""
    with open(os.memfd_create("kerntune"), "wb") as file:
        file.write(image)
        file.flush()
        # The loader would take a path that it has seen for the same library, so the path
        # spells the contents' digest.
        bits = int.from_bytes(hashlib.sha256(image).digest()[:16])
        steps = f"{bits:b}".replace("0", "/").replace("1", "./")
        return ctypes.CDLL(f"/proc/self/fd/{steps}{file.fileno()}")


def _described(image: bytes, name: str) -> list[dict[str, Any]]:
    """A library that was linked from several emitted sources has a description for each."""
    found = CONTENTS.findall(image) if image.startswith(b"\x7fELF") else []
    if not found:
        raise InputError(
            f"{name} is not a library of kernels; `kerntune emit -o FILE.so` makes one"
        )
    if any(version != b"1" for version, _ in found):
        raise InputError(f"{name} is from a later kerntune; upgrade this package")
    sections = int.from_bytes(image[0x28:0x30], "little")  # They come last.
    if len(image) <= sections:
        raise InputError(f"{name} is cut short")
    descriptions = [json.loads(text) for _, text in found]
    for one in descriptions:
        if lacking := [flag for flag in one["cpu_flags"] if flag not in _cpu_flags()]:
            raise Error(
                f"{name} is for {one['isa']}, but this CPU lacks {', '.join(lacking)}; tune and "
                "emit for an instruction set that it has"
            )
    return descriptions


class Binary:
    """It stays loaded, and is pickled as its bytes."""

    def __init__(self, image: bytes, name: str) -> None:
        self.image = image
        descriptions = _described(image, name)
        try:
            self._library = _loaded(image)
        except OSError as fault:
            raise Error(f"cannot load {name}: {fault}") from fault
        _survive_forks(self._library)
        self.kernels: list[Compiled] = []
        for description in descriptions:
            for kernel in description["kernels"]:
                self.kernels.append(self._kernel(kernel, description["kind"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return open_binary, (self.image, "the pickled library")

    def _kernel(self, described: Mapping[str, Any], kind: Kind) -> Compiled:
        symbol, result = described["symbol"], read_result(described["result"])
        has_constants = any(argument.constant for argument in result.arguments)
        sizes = [ctypes.c_int64] * len(result.run_time_sizes)
        pointers = [ctypes.c_void_p] * (len(result.arguments) + 1 + has_constants)

        def function(suffix: str, types: list[Any], gives: Any) -> Callable[..., Any]:
            found = self._library[symbol + suffix]
            found.argtypes, found.restype = types, gives
            return found

        def entry(suffix: str) -> Entry:
            stream = [ctypes.c_void_p] * (kind == "cuda")
            gives = ctypes.c_int if sizes or stream else None
            return function(suffix, [*pointers, *sizes, *stream], gives)

        def constant(suffix: str) -> int:
            return ctypes.c_size_t.in_dll(self._library, symbol + suffix).value

        return Compiled(
            self,
            len(self.kernels),
            result,
            kind,
            entry(""),
            entry("_prepare_for" if sizes else "_prepare") if has_constants else None,
            constant("_prepared_bytes") if has_constants else 0,
            function("_scratch_bytes", sizes, ctypes.c_size_t)
            if sizes
            else constant("_scratch_bytes").__int__,
            [list(ranges.values()) for ranges in described["parts"]],
        )


def open_binary(image: bytes, name: str) -> Binary:
    digest = hashlib.sha256(image).digest()
    with _lock:
        if digest not in _opened:
            _opened[digest] = Binary(image, name)
        return _opened[digest]
