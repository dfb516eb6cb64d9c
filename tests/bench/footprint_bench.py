"""Measures what tuning costs besides trials: peak memory, and the time that more kernels add."""

import argparse
import subprocess
import time
from contextlib import suppress
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import psutil
from cases import Case, conv, gemm, memory_family, softmax
from tools import default_kerntune

MB = 1e6
SAMPLE_SECONDS = 0.02


def memory_of(command: psutil.Popen) -> int:
    """With its runner and compilers. A page that several share counts once."""
    total = 0
    for process in [command, *command.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def start_tuning(kerntune: str, cases: list[Case], limit: str, folder: Path) -> psutil.Popen:
    (folder / "all.kern").write_text("".join(case.text() for case in cases))
    command = [kerntune, "tune", "all.kern", limit, "--device=cpu", "--threads=2", "--db=cache.db"]
    return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(command: psutil.Popen) -> None:
    if status := command.wait():
        raise SystemExit(f"kerntune exited with {status}")


def print_memory(kerntune: str, name: str, cases: list[Case], seconds: int, root: str) -> None:
    sizes = [sum(prod(argument.shape) for argument in case.arguments()) for case in cases]
    tensors = 4 * max(sizes) / MB
    command = start_tuning(kerntune, cases, f"--time={seconds}", Path(mkdtemp(dir=root)))
    peak = 0
    while command.poll() is None:
        peak = max(peak, memory_of(command))
        time.sleep(SAMPLE_SECONDS)
    finish(command)
    print(f"{name:32}{tensors:12.0f}{peak / MB:10.0f}{3 * tensors + 300:14.0f}", flush=True)


def print_times(kerntune: str, cases: list[Case], root: str) -> None:
    """With one trial a kernel, all else is overhead. The second command finds all cached."""
    folder, seconds = Path(mkdtemp(dir=root)), []
    for _ in range(2):
        start = time.perf_counter()
        finish(start_tuning(kerntune, cases, "--trials=1", folder))
        seconds.append(time.perf_counter() - start)
    print(f"{len(cases):7}{seconds[0]:10.2f}{seconds[1]:10.3f}", flush=True)


def products(count: int) -> list[Case]:
    """They differ in one loop's length, so each takes as long to compile."""
    return [gemm(6, 64, 16 + i) for i in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default=default_kerntune())
    kerntune = str(Path(parser.parse_args().kerntune).resolve())
    large = [gemm(2048, 2048, 2048), conv((32, 64, 56, 56), 64, 3), softmax(4096)]
    large.append(memory_family(8192)[0])
    with TemporaryDirectory() as root:
        print(f"{'kernel':32}  tensors MB   peak MB  3x + 300 MB")
        for case in [gemm(256, 256, 256), *large]:
            print_memory(kerntune, case.name, [case], 10, root)
        print_memory(kerntune, "100 small products", products(100), 30, root)
        print("\nkernels   first s  cached s")
        for count in (20, 200):
            print_times(kerntune, products(count), root)


if __name__ == "__main__":
    main()
