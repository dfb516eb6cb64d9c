"""A library of kernels, by name."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ._binary import Compiled, open_binary
from ._errors import InputError
from ._function import Function
from ._options import FilePath


class Library(Mapping[str, Function]):
    """A kernel that is there at several sizes is one function, which goes by its tensors' shapes.

    A label such as "gemm[M=8]" gives just the one with those sizes.
    """

    def __init__(self, kernels: list[Compiled]) -> None:
        self._kernels = kernels
        self._names = dict.fromkeys(kernel.result.kernel for kernel in kernels)
        self._functions: dict[str, Function] = {}

    def __repr__(self) -> str:
        return f"<kerntune.Library of {', '.join(self)}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, label: str) -> Function:
        if label not in self._functions:
            name, *sizes = re.split(r"[][,\s]+", str(label).rstrip("] "))
            chosen = [
                kernel
                for kernel in self._kernels
                if kernel.result.kernel == name
                and set(sizes) <= {f"{size}={n}" for size, n in kernel.result.sizes.items()}
            ]
            if not chosen:
                raise KeyError(f"{label} is not in {self!r}")
            self._functions[label] = Function(chosen)
        return self._functions[label]


def load_library(path: FilePath) -> Library:
    """Opens what `kerntune emit -o FILE.so` wrote. It needs neither the program nor a compiler."""
    name = os.fspath(path)
    try:
        image = Path(path).read_bytes()
    except OSError as fault:
        raise InputError(f"cannot read {name}: {fault.strerror}") from fault
    return Library(open_binary(image, name).kernels)
