"""The parts of deploy/benchmark that need no PyTorch."""

import os
import runpy
import subprocess
import time
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).resolve().parents[2] / "deploy/benchmark"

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
