"""The benchmark harness of deploy/benchmark, and the suites that plug into it."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from sources import use_cuda_double
from support import ROOT, run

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

# In place of the bundle's kernels: one for each way to fail, and then one that is right.
FAULTY_PART = """
import os, sys, time
from dataclasses import replace
import against_pytorch, isolation, parts
from cases import gemm
right = gemm(3, 5, 7)
faulty = [
    replace(right, name="refused", lines=["nonsense"]),
    replace(right, name="wrong", pytorch=lambda a, b, y: a @ b + 1),
    replace(right, name="raises", pytorch=lambda a, b, y: 1 / 0),
    replace(right, name="crashes", pytorch=lambda a, b, y: os.abort()),
    replace(right, name="hangs", pytorch=lambda a, b, y: time.sleep(600)),
]
parts.TIMED = {"products": lambda scale: [*faulty, right]}
# The hang alone gets a short time, so that a busy machine fails nothing else.
timeouts = iter([600, 600, 600, 0.1, 600])
receive = isolation.receive
isolation.receive = lambda results, seconds: receive(results, next(timeouts))
sys.exit(against_pytorch.main(sys.argv[1:], {}))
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


@needs_pytorch
def test_the_check_goes_on_past_every_kind_of_failure():
    status, rows, summary = benchmark("-c", FAULTY_PART, "--part=check")
    assert (status, summary["right"], summary["kernels"]) == (1, 1, 6)
    assert [row["status"] for row in rows] == ["failed", "wrong", *["failed"] * 3, "ok"]
    causes = ["formula.kern:3", "15 of 15", "ZeroDivisionError", "crashed", "took over", ""]
    assert all(cause in row["cause"] for cause, row in zip(causes, rows, strict=True))
    (kept,) = Path("kerntune-results").iterdir()
    assert len((kept / "rows.jsonl").read_text().splitlines()) == 8


@needs_pytorch
def test_a_part_that_is_out_of_time_starts_nothing_more():
    script = (
        "import sys, against_pytorch as main; main.PART_SECONDS = 0\n"
        "sys.exit(main.main(sys.argv[1:], {}))"
    )
    options = ["--device=cpu", "--tiny", "--part=own", "--part=model", "--kerntune=kerntune"]
    environment = os.environ | {"PYTHONPATH": str(BENCHMARK)}
    table = run(sys.executable, "-c", script, *options, status=1, env=environment).stdout
    assert table.count("FAILED: no time was left for it") == 2


def test_a_budget_is_shared_and_outlasts_a_hang(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000)
    budget = runpy.run_path(str(BENCHMARK / "budget.py"))["Budget"]
    assert [budget(end).share([60, 20]) for end in (2000, 1112, 1010)] == [60, 30, 1]
    assert [budget(end).timeout(10) for end in (2000, 1100, 1012, 990)] == [101, 61, 12, 0]


@pytest.fixture
def harness(monkeypatch):
    """Lets a test import its modules."""
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(BENCHMARK)
    monkeypatch.setenv("KERNTUNE_PYTHON", sys.executable)


def test_every_kernel_for_a_gpu_is_emitted_and_each_part_fits_its_time(harness):
    from budget import RESERVE_SECONDS, RESERVE_SECONDS_EACH
    from parts import TIMED

    parts = [part("cuda") for part in TIMED.values()]
    for part in parts:
        assert RESERVE_SECONDS + sum(one.seconds + RESERVE_SECONDS_EACH for one in part) < 7.5 * 60
    cases = [case for part in parts for case in part if case.family not in ("own", "model")]
    Path("all.kern").write_text("".join(case.text() for case in cases))
    run("kerntune", "emit", "all.kern", "--heuristic", "--device=cuda:sm_90", "-o", "all.cu")
    source = Path("all.cu").read_text()
    assert len(cases) == 35 and all(f"cudaError_t {case.name}(" in source for case in cases)


def test_the_own_cuda_kernel_is_right_on_the_double_of_the_driver(harness, monkeypatch):
    from parts import own
    from tools import Tools

    use_cuda_double(monkeypatch)
    tools, (case,) = Tools("kerntune", "cuda", None, Path.cwd()), own("tiny")
    (result,) = tools.tune([case], 0.001)
    assert (result["status"], result["checked_against"]) == ("found", "formula")
    if shutil.which("nvcc"):
        assert " T launch" in run("nm", "-D", tools.build(case)).stdout
