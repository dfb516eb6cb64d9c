"""The benchmark harness of deploy/benchmark, and the suites that plug into it."""

import json
import os
import runpy
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT

BENCHMARK = ROOT / "deploy/benchmark"

needs_pytorch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")

# Two kernels that are right, and one whose PyTorch code computes something else.
TINY_SUITE = """
import sys
from dataclasses import replace
import against_pytorch
from cases import Case, gemm
right = gemm(3, 5, 7)
wrong = replace(right, name="wrong", pytorch=lambda a, b, y: a @ b + 1)
in_place = Case("twice", "memory", ["inout X: i32[9]", "X[i] = 2 * X[i]"], lambda x: x.mul_(2))
sys.exit(against_pytorch.main(sys.argv[1:], {"tiny": lambda: [right, wrong, in_place]}))
"""

DRIVER = """
#include <stdio.h>
#include <unistd.h>
int cuInit(unsigned flags) {
  FILE *file = fopen("started", "w");
  fprintf(file, "%d", getpid());
  return fclose(file) + rename("started", "holder");
}
"""


def test_a_process_holds_the_driver_open_while_the_benchmark_runs(monkeypatch, tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-odriver.so"], input=DRIVER, text=True)
    monkeypatch.setenv("KERNTUNE_CUDA_DRIVER", str(tmp_path / "driver.so"))
    with runpy.run_path(str(BENCHMARK / "awake.py"))["gpus_awake"]():
        for _ in range(6000):
            if Path("holder").exists():
                break
            time.sleep(0.01)
        holder = int(Path("holder").read_text())
        assert "driver.so" in Path(f"/proc/{holder}/maps").read_text()
    with pytest.raises(ProcessLookupError):
        os.kill(holder, 0)


def benchmark(*arguments):
    """The exit status, the kernels' rows and the summary."""
    options = ["--device=cpu", "--threads=1", "--seconds=0.1", "--json", "--kerntune=kerntune"]
    done = subprocess.run(
        [sys.executable, *arguments, *options],
        env=os.environ | {"PYTHONPATH": str(BENCHMARK)},
        stdout=subprocess.PIPE,
    )
    _, *rows, summary = map(json.loads, done.stdout.splitlines())
    return done.returncode, rows, summary


@needs_pytorch
def test_a_suite_of_the_repository_runs_through_the_harness():
    script = ROOT / "tests/bench/suites_bench.py"
    status, (row,), summary = benchmark(script, "--suite=speed", "--only=^add_1$")
    assert (status, row["kernel"], row["status"]) == (0, "add_1", "ok")
    assert row["speed"] == row["pytorch_ms"] / row["ms"] and row["schedule"]
    assert summary["right"] == summary["kernels"] == 1


@needs_pytorch
def test_a_wrong_kernel_fails_the_run_and_stays_out_of_the_means():
    status, rows, summary = benchmark("-c", TINY_SUITE, "--suite=tiny")
    assert status == 1 and [row["status"] for row in rows] == ["ok", "wrong", "ok"]
    assert "15 of 15 elements differ" in rows[1]["cause"]
    assert summary["geometric_means"]["matmul"] == pytest.approx(rows[0]["speed"])
    assert (summary["right"], summary["kernels"]) == (2, 3)
