"""Makes a list of calls in native code. From Python, each would cost as much as a small kernel."""

import ctypes
import os
import platform
import shlex
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from .._errors import Error
from .._library import kept_library

SOURCE = """
#include <stdint.h>

/* A call is a function, its number of arguments, and for each a base's position and an offset.
   Linux's calling conventions pass addresses as they do integers, and ignore spare arguments. */
int run(const int64_t *call, const int64_t *bases, int has_status) {{
  int64_t a[{count}] = {{0}};
  for (; call[0]; call += 2 + 2 * call[1]) {{
    for (int i = 0; i < call[1]; ++i) a[i] = bases[call[2 + 2 * i]] + call[3 + 2 * i];
    const int status = ((int (*)({types}))call[0])({arguments});
    if (has_status && status) return status;
  }}
  return 0;
}}
"""
FEWEST_ARGUMENTS = 32

Driver = Callable[[int, int, bool], int]


def _compile(source: str, output: Path) -> None:
    named = os.environ.get("KERNTUNE_CC", "").strip() or "cc"
    compiler = [named] if os.path.exists(named) else shlex.split(named)
    command = [*compiler, "-O2", "-shared", "-fPIC", "-o", str(output), "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Error(f"{named} cannot build a library: {done.stderr.strip()}")


@cache
def _driver(count: int) -> Driver:
    source = SOURCE.format(
        count=count,
        types=", ".join(["int64_t"] * count),
        arguments=", ".join(f"a[{i}]" for i in range(count)),
    )
    build = partial(_compile, source)
    run = kept_library(platform.machine() + source, build, lambda path: ctypes.CDLL(str(path))).run
    run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    return run


def driver_for(arguments: int) -> Driver:
    """It takes the calls, ended by 0, and the bases. It gives the first status that is not 0."""
    return _driver(max(FEWEST_ARGUMENTS, 1 << arguments.bit_length()))
