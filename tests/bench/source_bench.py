"""Tunes one OpenCL kernel with kerntune and with two of Kernel Tuner's strategies, in equal times.

Each tuner starts with empty caches. The winners of all seeds are then timed in turns, through
PyOpenCL. A speed above 1 means that kerntune's winner is the faster.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SIZE = 512
SOURCE = """
#define JOIN(a, b) a##b
#define WIDE(name, lanes) JOIN(name, lanes)
__kernel void gemm(__global float *c, __global const float *a, __global const float *b, int n) {
  const int column = get_global_id(0) * columns * lanes, row = get_global_id(1) * rows;
  WIDE(float, lanes) sums[rows][columns];
  for (int i = 0; i < rows; ++i) for (int j = 0; j < columns; ++j) sums[i][j] = 0;
  for (int first = 0; first < n; first += depth) {
#pragma unroll unrolled
    for (int k = first; k < first + depth; ++k) {
#pragma unroll
      for (int j = 0; j < columns; ++j) {
        const WIDE(float, lanes) right = WIDE(vload, lanes)(j, b + k * n + column);
#pragma unroll
        for (int i = 0; i < rows; ++i) sums[i][j] += a[(row + i) * n + k] * right;
      }
    }
  }
  for (int i = 0; i < rows; ++i) for (int j = 0; j < columns; ++j)
    WIDE(vstore, lanes)(sums[i][j], j, c + (row + i) * n + column);
}
"""
SPACE = {
    "block_size_x": [1, 2, 4, 8],
    "block_size_y": [1, 2, 4, 8, 16],
    "lanes": [2, 4, 8, 16],
    "columns": [1, 2, 4],
    "rows": [1, 2, 4, 8],
    "depth": [16, 64, 256],
    "unrolled": [1, 2, 4],
}
RESTRICTIONS = ["block_size_x * block_size_y <= 64", "lanes * columns * rows <= 256"]
TUNERS = {"kerntune": None, "genetic": "genetic_algorithm", "bayesian": "bayes_opt"}
ROUNDS = 40


def make_arguments() -> list[Any]:
    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), dtype=np.float32)
    return [np.zeros_like(a), a, b, np.int32(SIZE)]


def tune_here(tuner: str, seconds: float, seed: int) -> dict[str, Any]:
    package = __import__("kerntune" if tuner == "kerntune" else "kernel_tuner")
    arguments = make_arguments()
    start = time.monotonic()
    results, env = package.tune_kernel(
        *("gemm", SOURCE, (SIZE, SIZE), arguments, SPACE),
        grid_div_x=["block_size_x", "columns", "lanes"],
        grid_div_y=["block_size_y", "rows"],
        restrictions=RESTRICTIONS,
        answer=[arguments[1] @ arguments[2], None, None, None],
        atol=1e-2,
        strategy=TUNERS[tuner],
        strategy_options={"time_limit": seconds, "max_fevals": 5000},
        seed=seed,
        quiet=True,
    )
    best = {name: int(env["best_config"][name]) for name in SPACE}
    return {"best": best, "trials": len(results), "seconds": time.monotonic() - start}


def tune_apart(tuner: str, seconds: float, seed: int, program: str) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        caches = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR"), folder)
        ours = {"KERNTUNE_PROGRAM": program, "PYTHONPATH": str(ROOT / "client/python")}
        words = [
            sys.executable,
            __file__,
            f"--one={tuner}",
            f"--seconds={seconds}",
            f"--seeds={seed}",
        ]
        done = subprocess.run(
            words, env=os.environ | caches | ours, stdout=subprocess.PIPE, check=True
        )
    return json.loads(done.stdout.splitlines()[-1])


def race(configurations: list[dict[str, int]]) -> list[float]:
    """The median milliseconds of each."""
    import pyopencl as cl

    context = cl.Context([cl.get_platforms()[0].get_devices()[0]])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    *arrays, size = make_arguments()
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=array) for array in arrays]
    launches = []
    for one in configurations:
        defines = "".join(f"#define {name} {value}\n" for name, value in one.items())
        kernel = cl.Program(context, defines + SOURCE).build().gemm
        grid = SIZE // one["columns"] // one["lanes"], SIZE // one["rows"]
        launches.append((kernel, grid, (one["block_size_x"], one["block_size_y"])))
    times: list[list[float]] = [[] for _ in launches]
    for _ in range(ROUNDS):
        for (kernel, grid, block), own in zip(launches, times, strict=True):
            event = kernel(queue, grid, block, *buffers, size)
            event.wait()
            own.append((event.profile.end - event.profile.start) / 1e6)
    return [median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each search")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--kerntune", default=str(ROOT / "build/bin/kerntune"))
    parser.add_argument("--one", choices=TUNERS, help="run one search, with --seeds as its seed")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(tune_here(options.one, options.seconds, options.seeds)))
        return
    runs = [
        {"tuner": tuner, **tune_apart(tuner, options.seconds, seed, options.kerntune)}
        for seed in range(1, options.seeds + 1)
        for tuner in TUNERS
    ]
    for run, ms in zip(runs, race([run["best"] for run in runs]), strict=True):
        run["ms"] = ms
        print(json.dumps(run))
    means = {
        tuner: geometric_mean(run["ms"] for run in runs if run["tuner"] == tuner)
        for tuner in TUNERS
    }
    for tuner, ms in means.items():
        print(f"{tuner}: {ms:.3f} ms; kerntune's speed is {ms / means['kerntune']:.2f}x")


if __name__ == "__main__":
    main()
