"""Runs kerntune and nvcc."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from cases import Case

# On top of any time that a command is given.
PATIENCE_SECONDS = 90


class ToolError(Exception):
    pass


def run(command: list[str], seconds: float = 0) -> subprocess.CompletedProcess[str]:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=1.1 * seconds + PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise ToolError(f"{name} did not end within {error.timeout:.0f} s") from error
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise ToolError(f"{name} exited with {done.returncode}: {done.stderr.strip()[-1500:]}")
    return done


def default_kerntune() -> str:
    """That of the bundle, or else of the repository, that holds this file."""
    above = Path(__file__).resolve().parent.parent
    bundled = above / "bin/kerntune"
    return str(bundled if bundled.exists() else above.parent / "build/bin/kerntune")


def find_nvcc() -> str:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")
    if nvcc is None:
        raise ToolError(f"nvcc is neither on the PATH nor in {toolkit}/bin; set CUDA_HOME")
    return nvcc


def nvcc_command(nvcc: str, architecture: str, source: Path, library: Path) -> list[str]:
    flags = [f"-arch={architecture}", "-std=c++17", "-shared", "-Xcompiler=-fPIC"]
    return [nvcc, *flags, str(source), "-o", str(library)]


class Tools:
    """Takes kernels to shared libraries for one device, with all its files in `folder`."""

    def __init__(self, kerntune: str, kind: str, threads: int | None, folder: Path) -> None:
        self.kerntune, self.folder = kerntune, folder
        self.options = [f"--device={kind}:0", f"--db={folder}/cache.db"]
        if threads:
            self.options.append(f"--threads={threads}")
        os.environ.pop("KERNTUNE_SERVER", None)
        self.nvcc = find_nvcc() if kind == "cuda" else None
        if self.nvcc:  # So that kerntune finds the NVRTC of the same toolkit.
            os.environ.setdefault("CUDA_HOME", str(Path(self.nvcc).resolve().parent.parent))
        self.target = self.find_target(f"{kind}:0")
        self.threads: int = threads or self.target["threads"]

    def find_target(self, name: str) -> dict[str, Any]:
        listing = run([self.kerntune, "devices", "--json"])
        for device in map(json.loads, listing.stdout.splitlines()):
            if device["device"] == name:
                return device["target"]
        raise ToolError(f"kerntune finds no {name}\n{listing.stderr.strip()}")

    def file(self, case: Case, suffix: str) -> Path:
        return self.folder / (case.name + suffix)

    def tune(self, cases: list[Case], seconds: float) -> list[dict[str, Any]]:
        """Tunes them as one job, and returns what `tune --json` prints for each."""
        command = [self.kerntune, "tune", f"--time={seconds:.3f}", "--json", *self.options]
        for case in cases:
            self.file(case, ".kern").write_text(case.text())
            command.append(str(self.file(case, ".kern")))
        return [json.loads(line) for line in run(command, seconds).stdout.splitlines()]

    def build(self, case: Case) -> Path:
        library = self.file(case, ".so")
        emitted = self.file(case, ".cu") if self.nvcc else library
        run([self.kerntune, "emit", str(self.file(case, ".kern")), f"-o{emitted}", *self.options])
        if self.nvcc:
            run(nvcc_command(self.nvcc, self.target["isa"], emitted, library))
        return library
