"""Runs kerntune, and a compiler for a user's own source."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from budget import UNLIMITED, Budget
from cases import Case
from layout import PROGRAM


class ToolError(Exception):
    pass


def run(
    command: list[str], seconds: float = 0, budget: Budget = UNLIMITED
) -> subprocess.CompletedProcess[str]:
    name = Path(command[0]).name
    if not (timeout := budget.timeout(seconds)):
        raise ToolError("no time was left for it")
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired as error:
        raise ToolError(f"{name} did not end within {timeout:.0f} s") from error
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise ToolError(f"{name} exited with {done.returncode}: {done.stderr.strip()[-1500:]}")
    return done


def default_kerntune() -> str:
    return str(PROGRAM)


def find_nvcc() -> str:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")
    if nvcc is None:
        raise ToolError(f"nvcc is neither on the PATH nor in {toolkit}/bin; set CUDA_HOME")
    return nvcc


class Tools:
    """Takes kernels to shared libraries for one device, with all its files in `folder`."""

    def __init__(self, kerntune: str, kind: str, threads: int | None, folder: Path) -> None:
        self.kerntune, self.kind, self.folder = kerntune, kind, folder
        self.budget = UNLIMITED
        os.environ.pop("KERNTUNE_SERVER", None)
        os.environ.setdefault("KERNTUNE_PYTHON", sys.executable)  # Its PyTorch brings NVRTC.
        self.target = self.find_target(f"{kind}:0")
        self.threads: int = threads or self.target["threads"]

    def find_target(self, name: str) -> dict[str, Any]:
        listing = run([self.kerntune, "devices", "--json"])
        for device in map(json.loads, listing.stdout.splitlines()):
            if device["device"] == name:
                return device["target"]
        raise ToolError(f"kerntune finds no {name}\n{listing.stderr.strip()}")

    def settings(self) -> dict[str, Any]:
        """The options that choose the cache and the target."""
        threads = {"threads": self.threads} if self.kind == "cpu" else {}
        return {"device": f"{self.kind}:0", "db": self.folder / "cache.db", **threads}

    def command(self, *words: str | Path, seconds: float = 0) -> str:
        options = [f"--{name}={value}" for name, value in self.settings().items()]
        return run([self.kerntune, *map(str, words), *options], seconds, self.budget).stdout

    def place(self, name: str) -> Path:
        """A folder for one kernel's files."""
        (place := self.folder / "kernels" / name).mkdir(parents=True, exist_ok=True)
        return place

    def write(self, case: Case) -> Path:
        """Returns the file that kerntune takes."""
        place = self.place(case.name)
        (place / "formula.kern").write_text(case.text())
        if not case.source:
            return place / "formula.kern"
        for file in case.source.iterdir():
            shutil.copyfile(file, place / file.name)
        return place / f"{self.kind}.json"

    def tune_files(self, files: Sequence[Path], seconds: float) -> list[dict[str, Any]]:
        """Tunes them as one job, and returns what `tune --json` prints for each kernel."""
        output = self.command("tune", *files, f"--time={seconds:.3f}", "--json", seconds=seconds)
        return [json.loads(line) for line in output.splitlines()]

    def tune(self, cases: Sequence[Case], seconds: float) -> list[dict[str, Any]]:
        files = [self.write(case) for case in cases]
        results = self.tune_files(files, seconds)
        for case, file in zip(cases, files, strict=True):
            if case.source:  # A recording, as `kerntune replay` takes it.
                self.command("emit", file, "-o", self.folder / f"{case.name}.json")
        return results

    def build(self, case: Case, heuristic: bool = False) -> Path:
        file = self.write(case)
        library = file.with_name("kernel.so")
        emitted = file.with_name("tuned.h") if case.source else library
        self.command("emit", file, "-o", emitted, *["--heuristic"] * heuristic)
        if case.source:
            run([*self.compiler_for(file.parent), "-shared", "-o", str(library)], 0, self.budget)
        return library

    def compiler_for(self, place: Path) -> list[str]:
        if self.kind == "cuda":
            flags = [f"-arch={self.target['isa']}", "-Xcompiler=-fPIC"]
            return [find_nvcc(), *flags, str(place / "launch.cu")]
        compiler = shlex.split(os.environ.get("KERNTUNE_CC") or "cc")
        return [*compiler, "-O2", "-fPIC", str(place / "launch.c")]
