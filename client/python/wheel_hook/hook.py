"""Puts the program in the wheel, unless one is installed or it cannot be built."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[3]
LOG_LINES = 12


class Unbuilt(Exception):
    """Says what is missing."""


def is_installed() -> bool:
    """A script on the PATH is that of an earlier wheel, which this one may replace."""
    found = shutil.which(os.environ.get("KERNTUNE_PROGRAM") or "kerntune")
    if not found:
        return False
    with open(found, "rb") as file:
        return "KERNTUNE_PROGRAM" in os.environ or file.read(2) != b"#!"


def run(*command: str | Path) -> None:
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except OSError as fault:
        raise Unbuilt(f"cannot run {command[0]}: {fault.strerror}") from fault
    if done.returncode:
        ending = "\n".join(done.stdout.strip().splitlines()[-LOG_LINES:])
        raise Unbuilt(f"{Path(command[0]).name} failed:\n{ending}")


def build_program(folder: Path) -> None:
    if platform.system() != "Linux":
        raise Unbuilt("it runs only on Linux")
    if not (ROOT / "deploy/gather").exists():
        raise Unbuilt("its source did not come with the package's")
    build = Path(os.environ.get("KERNTUNE_BUILD") or ROOT / "build")
    if not (build / "build.ninja").exists():
        build = folder.with_name("build")
        run("cmake", "-S", ROOT, "-B", build, "--preset=release", "-DKERNTUNE_BUILD_TESTS=OFF")
    run("cmake", "--build", build, "--target", "kerntune")
    run(ROOT / "deploy/gather", build, folder)


class Hook(BuildHookInterface):  # type: ignore[misc]
    choice = os.environ.get("KERNTUNE_WITH_PROGRAM")

    def wants_program(self) -> bool:
        if self.choice not in (None, "0", "1"):
            raise ValueError(f"KERNTUNE_WITH_PROGRAM is 0 or 1, not {self.choice!r}")
        return self.choice == "1" if self.choice else not is_installed()

    def dependencies(self) -> list[str]:
        needs_it = platform.system() == "Linux" and not shutil.which("patchelf")
        return ["patchelf"] if self.wants_program() and needs_it else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not self.wants_program():
            return
        self.work = TemporaryDirectory(prefix="kerntune-")
        folder = Path(self.work.name, "native")
        try:
            build_program(folder)
        except Unbuilt as cause:
            note = (
                f"pip could not build the program: {cause}\nOn Debian or Ubuntu, "
                "deploy/install-packages in a clone installs what it needs.\n"
            )
            if self.choice:
                raise SystemExit(note) from None
            # load_library needs no program, so this is no error. pip hides what a build prints.
            self.app.display_warning(note)
            folder.with_name("note").write_text(note)
            build_data["force_include"][str(folder.with_name("note"))] = "kerntune/_native/missing"
            return
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["force_include"][str(folder)] = "kerntune/_native"
        build_data["shared_scripts"][str(Path(__file__).with_name("kerntune"))] = "kerntune"
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False
