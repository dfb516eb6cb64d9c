"""Keeps the GPUs awake. Without persistence mode, one that no process has open goes to sleep."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# It makes no context, so it takes no memory and blocks no one in exclusive-process mode.
HOLD_DRIVER = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).cuInit(0); sys.stdin.read()"


@contextmanager
def gpus_awake() -> Iterator[None]:
    """Uses a process of its own, since a child forked after `cuInit` cannot use CUDA."""
    driver = os.environ.get("KERNTUNE_CUDA_DRIVER") or "libcuda.so.1"
    # If there is no driver, kerntune says so.
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_DRIVER, driver],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as holder:
        try:
            yield
        finally:
            holder.kill()
