#!/usr/bin/env python3
"""Tunes the examples from an empty cache, then checks and times each library beside PyTorch.

Needs `pip install torch`. Run it from the repository's root, with nothing else running.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from torch.nn import functional

ROUNDS = 7
ROUND_SECONDS = 0.1
# Each side's idle threads spin for a while, which would slow the other.
SETTLE_SECONDS = 0.25


def gemm(m, n, k):
    sizes = {"M": m, "N": n, "K": k}
    return "gemm", sizes, [(m, k), (k, n), (m, n)], lambda a, b, c: torch.mm(a, b, out=c)


def conv3x3(n, c, k):
    shapes = [(n, c, 56, 56), (k, c, 3, 3), (k,), (n, k, 56, 56)]
    sizes = {"N": n, "C": c, "K": k}
    return "conv3x3", sizes, shapes, lambda x, w, b, _: functional.conv2d(x, w, b, 1, 1).relu_()


CASES = [gemm(256, 256, 256), gemm(1024, 1024, 1024), gemm(509, 1021, 331), conv3x3(1, 64, 64)]


def load(path, name, tensors):
    library = ctypes.CDLL(str(path))
    scratch_bytes = ctypes.c_size_t.in_dll(library, f"{name}_scratch_bytes").value
    buffers = [*tensors, torch.empty(scratch_bytes + 1, dtype=torch.uint8)]
    return lambda: library[name](*(ctypes.c_void_p(buffer.data_ptr()) for buffer in buffers))


def fastest_ms(call):
    time.sleep(SETTLE_SECONDS)
    times = []
    while sum(times) < ROUND_SECONDS or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def measure(case, options, folder):
    name, sizes, shapes, reference = case
    settings = [f"{size}={value}" for size, value in sizes.items()]
    common = [f"docs/examples/{name}.kern", f"--threads={options.threads}", f"--db={folder}/db"]
    common += [f"--set={setting}" for setting in settings]
    library = Path(folder, "_".join([name, *settings]) + ".so")
    for command in (["tune", f"--time={options.seconds}"], ["emit", f"-o{library}"]):
        subprocess.run([options.kerntune, *command, *common], check=True, capture_output=True)

    tensors = [torch.rand(shape) - 0.5 for shape in shapes]
    ours = load(library, name, tensors)
    ours()
    expected = reference(*(tensor.double() for tensor in tensors))
    torch.testing.assert_close(tensors[-1].double(), expected, rtol=1e-4, atol=1e-4)

    rounds = [(fastest_ms(ours), fastest_ms(lambda: reference(*tensors))) for _ in range(ROUNDS)]
    ours_ms, torch_ms = map(median, zip(*rounds, strict=True))
    label = " ".join([name, *settings])
    print(f"{label:30}{ours_ms:10.3f}{torch_ms:12.3f}{torch_ms / ours_ms:10.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default="build/bin/kerntune")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=10, help="tuning time for each kernel")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    # Keep freed memory mapped, or PyTorch's time would include page faults for its outputs.
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)

    print(f"{'kernel':30}{'ms':>10}{'PyTorch ms':>12}{'speed-up':>11}")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            measure(case, options, folder)


if __name__ == "__main__":
    main()
