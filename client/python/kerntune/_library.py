"""Builds a result as a shared library, keeps that for later processes, and loads it."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from ._binary import Compiled, as_result, open_binary
from ._errors import Error, InputError
from ._program import Source, cache_folder, run
from ._results import Result, identity_of

SYMBOL = "kerntune_kernel"

Loaded = TypeVar("Loaded")


def _kept_path(identity: str) -> Path | None:
    folder = cache_folder() / "libraries"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.so"


def kept_library(
    identity: str | None, build: Callable[[Path], None], load: Callable[[Path], Loaded]
) -> Loaded:
    """One with an identity is built only once."""
    kept = _kept_path(identity) if identity else None
    if kept:
        with suppress(OSError, ValueError, Error):  # It is not there yet, or is damaged.
            return load(kept)
        if not os.access(kept.parent, os.W_OK):
            kept = None
    with TemporaryDirectory(prefix="kerntune-", dir=kept and kept.parent) as folder:
        build(path := Path(folder, "kernel.so"))
        return load(path.replace(kept) if kept else path)


def open_library(source: Source, result: Result, options: Mapping[str, Any]) -> Compiled:
    """`result` is what `source` and `options` look up. A miss gets the heuristic's schedule."""
    kind = result.target.kind if result.target else (options.get("device") or "cpu")
    if kind.startswith("opencl"):
        raise InputError("only CPU and CUDA kernels can be loaded, not OpenCL ones")
    if result.found and result.target and result.runs_here is False:
        raise Error(
            f"{result.kernel} was tuned for {result.target.isa}, which this CPU lacks; choose a "
            "target that it has, such as device='cpu:avx2'"
        )

    def build(path: Path) -> None:
        own = {"output": path, "symbol": SYMBOL, "kernel": result.kernel}
        own |= {"device": options.get("device") or kind, "heuristic": not result.found}
        run("emit", source, {**options, **own}).check()

    def load(path: Path) -> Compiled:
        return as_result(open_binary(path.read_bytes(), result.kernel), 0, result)

    return kept_library(
        identity_of(result) if result.found and result.target else None, build, load
    )
