"""Checks a built kernel against PyTorch, and times both."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import nan, prod
from pathlib import Path
from statistics import median

import torch
from cases import Argument, Case
from layout import kerntune

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
DTYPES |= {"i8": torch.int8, "u8": torch.uint8, "i32": torch.int32, "i64": torch.int64}
# Of an element's size plus a typical one's. TF32 would miss the first, and the others are four
# roundings. Integers must be exact.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
GUARD_VALUE = 99

Call = Callable[[], object]


@dataclass(frozen=True)
class Tuning:
    seconds: float
    trials: int
    tuner_ms: float  # The winner's time, as kerntune measured it.
    baseline_ms: float | None = None
    schedule: str | None = None


@dataclass(frozen=True)
class Comparison:
    status: str  # "ok", "wrong" or "failed"
    cause: str = ""
    ms: float | None = None
    pytorch_ms: float | None = None
    note: str = ""
    tuning: Tuning | None = None  # If it was tuned on the way.


class Cpu:
    name = "cpu"
    rounds = 7
    guard = 65  # Elements. An odd count also misaligns the tensor between the guards.
    ROUND_SECONDS = 0.1
    # Each side's idle threads spin for a while, which would slow the other.
    SETTLE_SECONDS = 0.25

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        # Keep freed memory mapped, or PyTorch's time would include page faults for its outputs.
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)

    def stream(self) -> int:
        return 0

    def time_ms(self, call: Call) -> float:
        """The fastest of a short spell of runs, with warm caches."""
        if torch.get_num_threads() > 1:
            time.sleep(self.SETTLE_SECONDS)
        times: list[float] = []
        until = time.perf_counter() + self.ROUND_SECONDS
        while time.perf_counter() < until or len(times) < 3:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return 1e3 * min(times)


class Cuda:
    name = "cuda:0"
    rounds = 31
    guard = 64
    # Many times any L2 cache, and long enough to read that the host can queue a call meanwhile.
    FLUSH_BYTES = 1 << 30

    def __init__(self) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.flush = torch.ones(self.FLUSH_BYTES // 4, dtype=torch.float32, device=self.name)

    def stream(self) -> int:
        return torch.cuda.current_stream().cuda_stream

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


Device = Cpu | Cuda


def fault_in(got: torch.Tensor, expected: torch.Tensor, tolerance: float) -> str:
    """What is wrong with a whole output, or an empty string."""
    if got.shape != expected.shape:
        return f"the shape is {list(got.shape)}, but PyTorch's is {list(expected.shape)}"
    got, expected = got.double().flatten(), expected.double().flatten()
    allowed = tolerance * (expected.abs() + expected.square().mean().sqrt())
    wrong = (~((got - expected).abs() <= allowed)).nonzero()  # Negated, so that NaN is wrong.
    if len(wrong) == 0:
        return ""
    first = int(wrong[0, 0])
    return (
        f"{len(wrong)} of {len(got)} elements differ; element {first} is "
        f"{float(got[first]):.8g}, not {float(expected[first]):.8g}"
    )


def filled(flat: torch.Tensor, argument: Argument, whole: bool) -> torch.Tensor:
    if argument.role == "out":
        flat.fill_(nan if flat.is_floating_point() else 77)
    elif not flat.is_floating_point():
        low, high = argument.range or (0, 7)
        flat.random_(int(low), int(high) + 1)
    elif argument.range:
        flat.uniform_(*argument.range)
    elif whole:
        flat.random_(0, 2).mul_(2).sub_(1)[-1] = 3  # A lone maximum, which a lost tail misses.
    else:
        flat.normal_()
    return flat.view(argument.shape)


def bound(case: Case, path: Path, tensors: list[torch.Tensor], device: Device) -> Call:
    if not case.source:
        return partial(kerntune.load_library(path)[case.name], *tensors)
    launch = ctypes.CDLL(str(path)).launch
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
    arguments = [*pointers, *case.sizes.values(), ctypes.c_void_p(device.stream())]

    def call() -> None:
        if error := launch(*arguments):
            raise RuntimeError(f"the launch failed with cudaError_t {error}")

    return call


class Loaded:
    """A built kernel with random inputs. Strict ones are whole numbers, and lie between guards."""

    def __init__(self, case: Case, path: Path, device: Device, strict: bool = False) -> None:
        torch.manual_seed(0)
        self.guard = guard = device.guard if strict else 0
        self.buffers, self.tensors = [], []
        for argument in case.arguments():
            size, dtype = prod(argument.shape), DTYPES[argument.dtype]
            buffer = torch.full([size + 2 * guard], GUARD_VALUE, dtype=dtype, device=device.name)
            tensor = filled(buffer[guard : guard + size], argument, strict)
            self.buffers.append(buffer)
            self.tensors.append(tensor.round_() if case.exact else tensor)
        self.call = bound(case, path, self.tensors, device)


def checker(case: Case, kernel: Loaded) -> Callable[[], str]:
    """Takes PyTorch's result in float64. The function says what is wrong after a call, if any."""
    pairs = list(zip(case.arguments(), kernel.tensors, strict=True))
    inputs = [(tensor, tensor.clone()) for argument, tensor in pairs if argument.role == "in"]
    outputs = [tensor for argument, tensor in pairs if argument.role != "in"]
    reference = case.reference or case.pytorch
    result = reference(*(t.double() if t.is_floating_point() else t.clone() for _, t in pairs))
    expected = result if isinstance(result, tuple) else (result,)
    guards = [(b[: kernel.guard], b[len(b) - kernel.guard :]) for b in kernel.buffers]

    def find_fault() -> str:
        for got, wanted in zip(outputs, expected, strict=True):
            tolerance = 0 if case.exact else case.leeway * TOLERANCES.get(got.dtype, 0)
            if fault := fault_in(got, wanted, tolerance):
                return fault
        if any((torch.cat(pair) != GUARD_VALUE).any() for pair in guards):
            return "it wrote outside a tensor"
        return "" if all(torch.equal(*pair) for pair in inputs) else "it wrote to an input"

    return find_fault


def race(ours: Call, theirs: Call, device: Device) -> Comparison:
    theirs()  # The first call loads libraries and picks an algorithm.
    rounds = [(device.time_ms(ours), device.time_ms(theirs)) for _ in range(device.rounds)]
    ms, pytorch_ms = map(median, zip(*rounds, strict=True))
    return Comparison("ok", ms=ms, pytorch_ms=pytorch_ms)


def compare(case: Case, path: Path, device: Device, timed: bool = True) -> Comparison:
    for strict in (True, False):
        kernel = Loaded(case, path, device, strict)
        find_fault = checker(case, kernel)
        kernel.call()
        if fault := find_fault():
            return Comparison("wrong", fault)
    if not timed:
        return Comparison("ok")
    roles = [argument.role for argument in case.arguments()]
    own = [t if role == "in" else t.clone() for role, t in zip(roles, kernel.tensors, strict=True)]
    comparison = race(kernel.call, partial(case.pytorch, *own), device)
    if "inout" not in roles and (fault := find_fault()):
        return Comparison("wrong", f"after timing, {fault}")
    return comparison
