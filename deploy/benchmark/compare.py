"""Checks a built kernel against PyTorch, and times both."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from cases import Case

DTYPES = {"f32": torch.float32, "f16": torch.float16}
# Of an element's size plus a typical one's. TF32 would miss the first, and the second is four
# roundings to f16.
TOLERANCES = {"f32": 1e-4, "f16": 2e-3}

Call = Callable[[], object]


@dataclass(frozen=True)
class Comparison:
    status: str  # "ok", "wrong" or "failed"
    cause: str = ""
    ms: float | None = None
    pytorch_ms: float | None = None


class Cpu:
    name = "cpu"
    rounds = 7
    ROUND_SECONDS = 0.1
    # Each side's idle threads spin for a while, which would slow the other.
    SETTLE_SECONDS = 0.25

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        # Keep freed memory mapped, or PyTorch's time would include page faults for its outputs.
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)

    def bind(self, library: ctypes.CDLL, name: str, pointers: list[ctypes.c_void_p]) -> Call:
        function = library[name]
        function.restype = None
        return lambda: function(*pointers)

    def time_ms(self, call: Call) -> float:
        """The fastest of a short spell of runs, with warm caches."""
        if torch.get_num_threads() > 1:
            time.sleep(self.SETTLE_SECONDS)
        times: list[float] = []
        while sum(times) < self.ROUND_SECONDS or len(times) < 3:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return 1e3 * min(times)


class Cuda:
    name = "cuda:0"
    rounds = 31
    # Many times any L2 cache, and long enough to read that the host can queue a call meanwhile.
    FLUSH_BYTES = 1 << 30

    def __init__(self) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.flush = torch.ones(self.FLUSH_BYTES // 4, dtype=torch.float32, device=self.name)

    def bind(self, library: ctypes.CDLL, name: str, pointers: list[ctypes.c_void_p]) -> Call:
        function = library[name]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

        def call() -> None:
            if error := function(*pointers, stream):
                raise RuntimeError(f"the launch failed with cudaError_t {error}")

        return call

    def time_ms(self, call: Call) -> float:
        """One run between two events, all three queued while the GPU is still flushing its L2."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for flushes in (1, 4, 16, 64, 256):
            # Reading, unlike writing, leaves no dirty lines for the timed call to write back.
            for _ in range(flushes):
                self.flush.sum()
            start.record()
            call()
            end.record()
            queued_in_time = not start.query()
            end.synchronize()
            if queued_in_time:
                return start.elapsed_time(end)
        raise RuntimeError("the GPU kept waiting for the host; is CUDA_LAUNCH_BLOCKING set?")


def fault_in(got: torch.Tensor, expected: torch.Tensor, tolerance: float) -> str:
    """What is wrong with a whole output, or an empty string."""
    if got.shape != expected.shape:
        return f"the shape is {list(got.shape)}, but PyTorch's is {list(expected.shape)}"
    got, expected = got.double().flatten(), expected.flatten()
    allowed = tolerance * (expected.abs() + expected.square().mean().sqrt())
    wrong = (~((got - expected).abs() <= allowed)).nonzero()  # Negated, so that NaN is wrong.
    if len(wrong) == 0:
        return ""
    first = int(wrong[0, 0])
    return (
        f"{len(wrong)} of {len(got)} elements differ; element {first} is "
        f"{float(got[first]):.8g}, not {float(expected[first]):.8g}"
    )


@dataclass(frozen=True)
class Loaded:
    """A built kernel, with random inputs."""

    inputs: list[torch.Tensor]
    output: torch.Tensor
    scratch: torch.Tensor
    call: Call


def loaded(case: Case, path: Path, device: Cpu | Cuda) -> Loaded:
    torch.manual_seed(0)
    placed = {"dtype": DTYPES[case.dtype], "device": device.name}
    inputs = [torch.randn(shape, **placed) for shape in case.inputs.values()]
    if case.exact:
        inputs = [tensor.round() for tensor in inputs]
    output = torch.full(case.output, float("nan"), **placed)
    library = ctypes.CDLL(str(path))
    scratch_bytes = ctypes.c_size_t.in_dll(library, f"{case.name}_scratch_bytes").value
    scratch = torch.full([scratch_bytes + 1], 0xFF, dtype=torch.uint8, device=device.name)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in [*inputs, output, scratch]]
    return Loaded(inputs, output, scratch, device.bind(library, case.name, pointers))


def compare(case: Case, path: Path, device: Cpu | Cuda) -> Comparison:
    kernel = loaded(case, path, device)
    inputs, our_output, ours = kernel.inputs, kernel.output, kernel.call
    their_output = torch.empty_like(our_output)
    expected = case.pytorch(*(tensor.double() for tensor in [*inputs, their_output]))

    def theirs() -> None:
        case.pytorch(*inputs, their_output)

    def check() -> str:
        return fault_in(our_output, expected, 0 if case.exact else TOLERANCES[case.dtype])

    ours()
    if fault := check():
        return Comparison("wrong", fault)

    theirs()  # The first call loads libraries and picks an algorithm.
    rounds = [(device.time_ms(ours), device.time_ms(theirs)) for _ in range(device.rounds)]
    if fault := check():
        return Comparison("wrong", f"after timing, {fault}")
    ms, pytorch_ms = map(median, zip(*rounds, strict=True))
    return Comparison("ok", ms=ms, pytorch_ms=pytorch_ms)
