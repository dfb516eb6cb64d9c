"""Tunes kernels on the CPU through a real daemon, and times the winners against each other."""

import ctypes
import json
import os
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import inf
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import torch
from cases import Case
from tools import run

LONGEST_TUNING_SECONDS = 3600


@dataclass(frozen=True)
class Tuning:
    library: Path
    best_so_far_ms: list[float]  # After each trial.
    seconds: float
    daemon_seconds: float  # Of CPU time: choosing candidates, generating their code, storing them.


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def best_so_far_ms(database: Path, key: str) -> list[float]:
    query = """SELECT time_ms FROM trials JOIN kernels ON kernels.id = kernel_id
               WHERE key = ? AND phase != 'race' ORDER BY trials.rowid"""
    with closing(sqlite3.connect(database)) as connection:
        return list(accumulate((ms or inf for (ms,) in connection.execute(query, [key])), min))


@dataclass(frozen=True)
class Tuner:
    kerntune: str
    threads: int
    folder: Path

    def tune(
        self, case: Case, options: list[str], first: Sequence[tuple[Case, list[str]]] = ()
    ) -> Tuning:
        """Starts from an empty cache, into which it tunes the `first` kernels beforehand."""
        folder = Path(mkdtemp(dir=self.folder))
        server = f"unix:{folder}/socket"
        source, library, database = (folder / name for name in ("k.kern", "k.so", "cache.db"))
        common = [str(source), f"--server={server}", f"--threads={self.threads}"]

        def tune_one(one: Case, own: list[str]) -> str:
            source.write_text(one.text())
            command = [self.kerntune, "tune", *common, *own, "--json"]
            return json.loads(run(command, LONGEST_TUNING_SECONDS).stdout)["key"]

        with running([self.kerntune, "serve", f"--listen={server}", f"--db={database}"]) as daemon:
            assert daemon.stdout is not None
            daemon.stdout.readline()
            with running([self.kerntune, "worker", f"--server={server}", "--device=cpu"]):
                for earlier in first:
                    tune_one(*earlier)
                start, used = time.perf_counter(), cpu_seconds(daemon.pid)
                key = tune_one(case, options)
                seconds, used = time.perf_counter() - start, cpu_seconds(daemon.pid) - used
                run([self.kerntune, "emit", *common, f"-o{library}"])
        return Tuning(library, best_so_far_ms(database, key), seconds, used)


def in_turns(calls: Sequence[Callable[[], object]], rounds: int = 41) -> list[float]:
    """For each call, the median over the rounds of its fastest run in 15 ms, in ms."""

    def fastest(call: Callable[[], object]) -> float:
        times: list[float] = []
        while sum(times) < 0.015 or len(times) < 3:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return 1e3 * min(times)

    table = [[fastest(call) for call in calls] for _ in range(rounds)]
    return [median(column) for column in zip(*table, strict=True)]


def race(case: Case, tunings: Sequence[Tuning]) -> list[float]:
    """The winners' times in ms, on the same buffers."""
    libraries = [ctypes.CDLL(str(tuning.library)) for tuning in tunings]
    sizes = [ctypes.c_size_t.in_dll(one, f"{case.name}_scratch_bytes").value for one in libraries]
    buffers = [torch.randn(argument.shape) for argument in case.arguments()]
    buffers.append(torch.empty(max(sizes) + 1, dtype=torch.uint8))
    pointers = [ctypes.c_void_p(buffer.data_ptr()) for buffer in buffers]
    return in_turns([partial(library[case.name], *pointers) for library in libraries])
