"""How tinygrad builds and launches a function on each kind of GPU."""

from collections.abc import Callable
from typing import Any

from tinygrad.device import Device, TinyELF
from tinygrad.helpers import Context


class OpenCl:
    integer = "long"
    # The host drops such a launch. A test in the source would put barriers within a branch, which
    # PoCL can get wrong.
    idle_grid = (0, 1, 1)
    idle_test = ""

    def __init__(self, device: str) -> None:
        self.device = Device[device]

    def compile(self, source: str) -> bytes:
        return source.encode()  # tinygrad builds it as it loads it.

    def load(self, binary: TinyELF, shared_bytes: int) -> Callable[..., float | None]:
        program = self.device.runtime(binary)

        def launch(*buffers: Any, global_size: Any, **options: Any) -> float | None:
            if global_size == self.idle_grid:
                return None
            return program(*buffers, global_size=global_size, **options)

        return launch


class Cuda:
    """Its modules are imported late, as that loads the driver and NVRTC."""

    integer = "long long"
    # A graph cannot drop a launch, or take an empty grid. No other grid has a second row.
    idle_grid = (1, 2, 1)
    idle_test = "if (gridDim.y > 1) return;"

    def __init__(self, device: str) -> None:
        self.device: Any = Device[device]

    def compile(self, source: str) -> bytes:
        """To a cubin, as when it was timed. tinygrad's own compiler may take only PTX."""
        from tinygrad.runtime.support.compiler_cuda import NVRTCCompiler

        compiler = NVRTCCompiler(self.device.arch, ptx=False, cache_key="kerntune")
        return compiler.compile_cached(source)

    def load(self, binary: TinyELF, shared_bytes: int) -> Callable[..., float | None]:
        """tinygrad then asks for that much shared memory, in graphs too, even beyond 48 KB."""
        from tinygrad.runtime.ops_cuda import CUDAProgram

        with Context(DEBUG=0):  # It would print the cubin as text.
            return CUDAProgram(self.device, binary, smem=shared_bytes)


BACKENDS: dict[str | None, type[OpenCl | Cuda]] = {"opencl": OpenCl, "cuda": Cuda}
