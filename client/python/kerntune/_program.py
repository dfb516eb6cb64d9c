"""Runs the `kerntune` program, which does the parsing, the connecting and the compiling."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ._errors import Error, InputError, NotCachedError
from ._options import FilePath, command_line, with_keywords
from ._results import Result, read_result

# A file's name, or the text of kernels.
Source = FilePath
# Picks the lines of the log that go to standard error.
Echo = Callable[[str], bool]

# A wheel has the program here, or a note of why it could not be built.
NATIVE = Path(__file__).with_name("_native")
ERASE_LINE = "\x1b[K"
NOT_CACHED = 3
ERRORS = {2: InputError, NOT_CACHED: NotCachedError}


def is_text(source: Source) -> bool:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"give one file's name or the text of kernels, not a {type(source).__name__}"
        )
    return (
        isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.exists(source)
    )


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (home if home.is_absolute() else Path.home() / ".cache") / "kerntune"


def find_program(options: Mapping[str, Any]) -> str:
    own = NATIVE / "bin/kerntune"
    named = options.get("program") or os.environ.get("KERNTUNE_PROGRAM")
    name = os.fspath(named or (own if own.exists() else "kerntune"))
    if found := shutil.which(name):
        return found
    note = NATIVE / "missing"
    raise Error(
        f"cannot find the program {name!r}. Install kerntune and put it on the PATH, or give its "
        "path in KERNTUNE_PROGRAM." + (f"\n{note.read_text()}" if note.exists() else "")
    )


def uses_daemon(options: Mapping[str, Any]) -> bool:
    from_environment = not options.get("db") and os.environ.get("KERNTUNE_SERVER")
    return bool(options.get("server") or from_environment)


def environment(options: Mapping[str, Any]) -> dict[str, str]:
    """A token stays off the command line, which other users can read."""
    token = {"KERNTUNE_TOKEN": options["token"]} if options.get("token") else {}
    # This Python's packages may hold NVRTC, whether or not it is on the PATH.
    return {"KERNTUNE_PYTHON": sys.executable, **os.environ, **token}


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    log: str

    def results(self) -> list[Result]:
        try:
            return [read_result(json.loads(line)) for line in self.output.splitlines()]
        except (KeyError, TypeError, ValueError) as fault:
            raise Error(f"the kerntune program is older than this package: {fault!r}") from fault

    def cause(self) -> str:
        """The log from its first error on, without the progress before it."""
        first = re.search(r"^(.*: )?error: ", self.log, re.MULTILINE)
        text = self.log[first.start() if first else 0 :].strip().removeprefix("error: ")
        return with_keywords(text) or f"kerntune ended with status {self.status}"

    def check(self) -> None:
        if self.status != 0:
            raise ERRORS.get(self.status, Error)(self.cause())


def _progress_bar() -> dict[str, str]:
    """Has the program draw one, if its log is echoed to a terminal."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return {}
    return {"KERNTUNE_COLUMNS": str(shutil.get_terminal_size().columns)}


def _collect(lines: Iterable[str], echo: Echo | None) -> str:
    kept = []
    for line in lines:
        kept.append(line)
        if echo and echo(line):
            print(line, end="", file=sys.stderr, flush=True)
    # Each state of a progress bar ends in a carriage return.
    return "".join(line.removeprefix(ERASE_LINE) for line in kept if not line.endswith("\r"))


def run(
    command: str, source: Source, options: Mapping[str, Any], echo: Echo | None = None
) -> Outcome:
    try:
        return _run(command, source, options, echo)
    except OSError as fault:
        raise Error(f"cannot run kerntune: {fault}") from fault


def _run(command: str, source: Source, options: Mapping[str, Any], echo: Echo | None) -> Outcome:
    with TemporaryDirectory(prefix="kerntune-") as name:
        folder = Path(name)
        if is_text(source):
            text = str(source)
            source = folder / (
                "kernels.json" if text.lstrip()[:1] in ("{", "[") else "kernels.kern"
            )
            source.write_text(text, encoding="utf-8")
        words = [find_program(options), command, *command_line(options, folder), "--", str(source)]
        with (
            (folder / "output").open("w+", encoding="utf-8", errors="replace") as output,
            subprocess.Popen(
                words,
                env=environment(options) | (_progress_bar() if echo else {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                # An interrupt then reaches it once, from here. A second would end it untidily.
                process_group=0,
            ) as process,
        ):
            assert process.stderr is not None
            lines = TextIOWrapper(process.stderr, "utf-8", "replace", newline="")
            try:
                log = _collect(lines, echo)
            except BaseException:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
            status = process.wait()
            output.seek(0)
            log = re.sub(re.escape(name) + r"/kernels\.\w+", "<text>", log).replace(f"{name}/", "")
            return Outcome(status, output.read(), log)
