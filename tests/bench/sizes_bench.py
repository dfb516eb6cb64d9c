"""Kernels tuned once for a range, against those tuned for one length. See docs/performance.md."""

import argparse
import ctypes
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy

sys.path.insert(0, str(Path(__file__).parents[2] / "client/python"))
import kerntune  # noqa: E402
from kerntune._binary import Compiled, open_binary  # noqa: E402
from kerntune._shapes import shape_of  # noqa: E402
from kerntune._tensors import aligned_array  # noqa: E402

KERNELS = Path(__file__).with_name("sizes.kern")
# The tuning times 1, 5, 19, 73, 289 and 1,153.
LENGTHS = [3, 7, 12, 30, 50, 100, 127, 200, 384, 700, 1024, 2000]
ROUNDS = 15
ROUND_SECONDS = 0.01
CALL_KERNELS = """
kernel add {
  in A: f32[4, 4]
  in B: f32[4, 4]
  out C: f32[4, 4]
  C[i, j] = A[i, j] + B[i, j]
}
kernel layer {
  size T = range(1, 8)
  in A: f32[T, 4]
  in B: f32[4, 4] constant
  out C: f32[T, 4]
  C[i, j] = sum(k < 4: A[i, k] * B[k, j])
}
"""


def built(options: argparse.Namespace, seconds: float, output: Path, *words: str) -> Path:
    common = [*words, "--device=cpu", f"--threads={options.threads}", f"--db={options.db}"]
    run = partial(subprocess.run, check=True, capture_output=True)
    if seconds > 0:
        run([options.kerntune, "tune", *common, f"--time={seconds}s"])
    run([options.kerntune, "emit", *common, *["--heuristic"] * (seconds == 0), "-o", output])
    return output


def bound(kernel: Compiled, tensors: list[numpy.ndarray], *sizes: int) -> Callable[[], object]:
    """The library's own function, with none of a Function's checks."""
    spaces = [kernel.scratch_bytes(*sizes), *[kernel.prepared_bytes] * bool(kernel.prepare)]
    buffers = [*tensors, *(aligned_array((size,), numpy.dtype("u1")) for size in spaces)]
    arguments = [*(buffer.ctypes.data_as(ctypes.c_void_p) for buffer in buffers), *sizes]
    if kernel.prepare:
        kernel.prepare(*arguments)
    return partial(kernel.function, *arguments)


def fastest(call: Callable[[], object]) -> float:
    once = timeit.timeit(call, number=1)
    calls = max(1, int(1e-4 / once))
    repeats = max(2, int(ROUND_SECONDS / once / calls))
    return min(timeit.repeat(call, number=calls, repeat=repeats)) / calls


def compare(name: str, options: argparse.Namespace, folder: Path) -> None:
    def kernel(seconds: float, *words: str) -> Compiled:
        path = built(options, seconds, folder / "k.so", str(KERNELS), f"--kernel={name}", *words)
        return open_binary(path.read_bytes(), name).kernels[0]

    ranged, ratios = kernel(options.seconds), []
    for length in options.lengths:
        tensors: list[numpy.ndarray] = []
        for argument in ranged.result.arguments:
            tensor = aligned_array(shape_of(argument, {"T": length}), numpy.dtype("f4"))
            tensor[...] = numpy.random.default_rng(len(tensors)).standard_normal(tensor.shape)
            tensors.append(tensor)
        exact = kernel(options.exact_seconds, f"--set=T={length}")
        calls, outputs = [bound(ranged, tensors, length), bound(exact, tensors)], []
        for call in calls:
            tensors[-1][...] = 0
            call()
            outputs.append(tensors[-1].copy())
        numpy.testing.assert_allclose(*outputs, rtol=1e-4, atol=1e-3)
        ours, theirs = numpy.array([list(map(fastest, calls)) for _ in range(ROUNDS)]).T
        ratios.append(median(ours / theirs))
        times = f"{1e3 * median(ours):.4f} ms, exact {1e3 * median(theirs):.4f} ms"
        print(f"{name} T={length}: {times}, {ratios[-1]:.2f} times as long", flush=True)
    print(f"{name}: geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


def time_calls(options: argparse.Namespace, folder: Path) -> None:
    import torch

    (folder / "calls.kern").write_text(CALL_KERNELS)
    path = built(options, 0, folder / "calls.so", str(folder / "calls.kern"))
    for name, function in kerntune.load_library(path).items():
        for kind, ones in [("NumPy", partial(numpy.ones, dtype="f4")), ("PyTorch", torch.ones)]:
            tensors = [ones((4, 4)) for _ in range(3)]
            given, made = (
                1e6 * min(fastest(partial(function, *tensors[:count])) for _ in range(ROUNDS))
                for count in (3, 2)
            )
            print(f"a call of {name} on {kind}: {given:.2f} µs, or {made:.2f} µs with a new output")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["linear", "softmax", "attention", "calls"])
    parser.add_argument("--kerntune", default="build/bin/kerntune", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=60, help="tuning time for a range")
    parser.add_argument("--exact-seconds", type=float, default=10, help="and for one length")
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--db", type=os.path.abspath, help="keep the winners here")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        options.db = options.db or f"{folder}/k.db"
        for name in options.names:
            if name == "calls":
                time_calls(options, Path(folder))
            else:
                compare(name, options, Path(folder))


if __name__ == "__main__":
    main()
