import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "client/python"
BUILD = Path(os.environ.get("KERNTUNE_BUILD", ROOT / "build"))
NO_SERVER = "unix:nobody-listens-here"

GEMM = """kernel gemm {
  size M = 6
  in A: f32[M, 20]
  in B: f32[20, 24]
  out C: f32[M, 24]
  C[i, j] = sum(k < 20: A[i, k] * B[k, j])
}
"""


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextmanager
def running(*arguments, **options):
    command = ["kerntune", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def write_program(path, script):
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)
    return Path(path).absolute()
