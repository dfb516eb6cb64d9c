"""Builds a result as a shared library, keeps that for later processes, and loads it."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from ._errors import Error, InputError
from ._program import Source, cache_folder, run
from ._results import Result, identity_of

SYMBOL = "kerntune_kernel"
OMP_PAUSE_SOFT = 1

Kind = Literal["cpu", "cuda"]

_paused_at_fork: set[int | None] = set()


@dataclass(frozen=True)
class Library:
    result: Result
    kind: Kind
    scratch_bytes: int
    # Takes the addresses of the arguments, of the scratch and of any prepared memory. CUDA's then
    # takes a stream, and returns a cudaError_t.
    function: Callable[..., int | None]
    # Only for a kernel with constants. It is called in the same way, and fills that memory.
    prepare: Callable[..., int | None] | None = None
    prepared_bytes: int = 0


def _kind_of(result: Result, device: str | None) -> Kind:
    kind = result.target.kind if result.target else (device or "cpu").partition(":")[0]
    if kind == "opencl":
        raise InputError("only CPU and CUDA kernels can be loaded, not OpenCL ones")
    return "cuda" if kind == "cuda" else "cpu"


def _nvcc(source: Path, library: Path, result: Result) -> None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")
    if nvcc is None:
        raise Error(f"nvcc is neither on the PATH nor in {toolkit}/bin; set CUDA_HOME")
    flags = [*source.with_suffix(".flags").read_text().split(), "-shared", "-Xcompiler=-fPIC"]
    done = subprocess.run([nvcc, *flags, source, "-o", library], capture_output=True, text=True)
    if done.returncode != 0:
        raise Error(f"nvcc cannot build {result.kernel}: {done.stderr.strip()}")


def _build(source: Source, result: Result, options: Mapping[str, Any], library: Path) -> None:
    is_cuda = _kind_of(result, options.get("device")) == "cuda"
    emitted = library.with_suffix(".cu") if is_cuda else library
    own = {"output": emitted, "symbol": SYMBOL, "kernel": result.kernel}
    own["flags_file"] = library.with_suffix(".flags")
    run("emit", source, {**options, **own, "heuristic": not result.found}).check()
    if is_cuda:
        _nvcc(emitted, library, result)


def _kept_path(result: Result) -> Path | None:
    """Where a stored winner's library goes."""
    if not result.found or result.target is None:
        return None
    folder = cache_folder() / "libraries"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / f"{hashlib.sha256(identity_of(result).encode()).hexdigest()}.so"


def _survive_forks(library: ctypes.CDLL) -> None:
    """A child would wait for ever on its parent's OpenMP threads, so they end before a fork."""
    if pause := getattr(library, "omp_pause_resource_all", None):
        runtime = ctypes.cast(pause, ctypes.c_void_p).value
        if runtime not in _paused_at_fork:
            _paused_at_fork.add(runtime)
            os.register_at_fork(before=lambda: pause(OMP_PAUSE_SOFT))


def _loaded(path: Path, result: Result, kind: Kind) -> Library:
    library = ctypes.CDLL(str(path))
    _survive_forks(library)
    has_constants = any(argument.constant for argument in result.arguments)
    pointers = len(result.arguments) + 1 + has_constants + (kind == "cuda")

    def function(name: str) -> Callable[..., int | None]:
        found = library[name]
        found.argtypes = [ctypes.c_void_p] * pointers
        found.restype = ctypes.c_int if kind == "cuda" else None
        return found

    def size(name: str) -> int:
        return ctypes.c_size_t.in_dll(library, f"{SYMBOL}_{name}_bytes").value

    step = (function(f"{SYMBOL}_prepare"), size("prepared")) if has_constants else (None, 0)
    return Library(result, kind, size("scratch"), function(SYMBOL), *step)


def open_library(source: Source, result: Result, options: Mapping[str, Any]) -> Library:
    """`result` is what `source` and `options` look up. A miss gets the heuristic's schedule."""
    kind = _kind_of(result, options.get("device"))
    if result.found and result.target and result.runs_here is False:
        raise Error(
            f"{result.kernel} was tuned for {result.target.isa}, which this CPU lacks; choose a "
            "target that it has, such as device='cpu:avx2'"
        )
    kept = _kept_path(result)
    if kept:
        with suppress(OSError, AttributeError, ValueError):  # It is not there yet, or is damaged.
            return _loaded(kept, result, kind)
        if not os.access(kept.parent, os.W_OK):
            kept = None
    with TemporaryDirectory(prefix="kerntune-", dir=kept and kept.parent) as folder:
        path = Path(folder, "kernel.so")
        _build(source, result, options, path)
        try:
            return _loaded(path.replace(kept) if kept else path, result, kind)
        except OSError as fault:
            raise Error(f"cannot load {result.kernel}: {fault}") from fault
