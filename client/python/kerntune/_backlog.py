"""Has kernels tuned without waiting for them."""

import subprocess
from pathlib import Path
from tempfile import TemporaryFile

from ._commands import submit
from ._options import Settings, command_line
from ._program import environment, find_program, uses_daemon


class Backlog:
    """A daemon gets its kernels at once. Without one, tuning here would compete with the model for
    the CPU and spoil its own times, so it starts when the model is done."""

    def __init__(self, seconds_each: float, settings: Settings) -> None:
        self.seconds_each, self.settings = seconds_each, settings
        self.waiting: list[str] = []

    def add(self, kernels: list[str]) -> None:
        if uses_daemon(self.settings):
            submit("\n".join(kernels), time=self.seconds_each * len(kernels), **self.settings)
        else:
            self.waiting += kernels

    def flush(self) -> None:
        kernels, self.waiting = self.waiting, []
        if not kernels:
            return
        options = command_line({**self.settings, "time": self.seconds_each * len(kernels)}, Path())
        with TemporaryFile("w+") as text:
            print(*kernels, sep="\n", file=text, flush=True)
            # `setsid --fork` leaves no child for this process to reap.
            subprocess.run(
                ["setsid", "--fork", find_program(self.settings), "tune", "/dev/stdin", *options],
                stdin=text,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment(self.settings),
                check=False,
            )
