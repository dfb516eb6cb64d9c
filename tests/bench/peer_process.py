"""Runs a script of peers/ in a process, and with packages, of its own."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import Cpu


@dataclass(frozen=True)
class Peer:
    name: str
    script: str
    packages: list[str]


def installed(peer: Peer) -> Path:
    folder = Path(sys.prefix, "peers", peer.name.replace(" ", "-"))
    if not folder.exists():
        partial = f"{folder}.partial"
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--upgrade",
            f"--target={partial}",
        ]
        subprocess.run(pip + peer.packages, check=True)
        os.rename(partial, folder)
    return folder


class Session:
    """A peer that has searched, and can be asked for its winner's time."""

    def __init__(self, peer: Peer, process: subprocess.Popen[str], log: Path) -> None:
        self.name, self.process, self.log = peer.name, process, log
        self.seconds = self.read()

    def read(self) -> float:
        assert self.process.stdout is not None
        if line := self.process.stdout.readline():
            return float(line)
        raise SystemExit(f"{self.name} failed:\n{self.log.read_text()[-3000:]}")

    def time_ms(self) -> float:
        time.sleep(Cpu.SETTLE_SECONDS)
        print(file=self.process.stdin, flush=True)
        return self.read()


@contextmanager
def searched(peer: Peer, arguments: list[str], threads: int, folder: Path) -> Iterator[Session]:
    environment = os.environ | {
        "PYTHONPATH": f"{installed(peer)}{os.pathsep}{Path(__file__).parent}",
        "TVM_NUM_THREADS": str(threads),
        "DEV": "CPU",
        "CC": shutil.which("clang") or shutil.which("clang-22") or "clang",
        "CPU_COUNT": str(threads),
        "NUM_CPU_THREADS": str(threads),
        "THREADS": str(int(threads > 1)),
        "CACHEDB": str(folder / f"{peer.name}.db"),
    }
    command = [sys.executable, "-B", str(Path(__file__).parent / "peers" / peer.script)]
    log = folder / f"{peer.name}.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, *arguments, str(threads)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        yield Session(peer, process, log)
