"""Keyword arguments, and the command-line options that they stand for."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict

FilePath = str | PathLike[str]
# Seconds, or text such as "2m".
Duration = float | str | timedelta


class Settings(TypedDict, total=False):
    """Where results are kept, and for which target. Each is the command-line option of its name."""

    server: str | None
    db: FilePath | None
    tls: bool
    tls_ca: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None
    token: str | None
    token_file: FilePath | None
    device: str | None
    threads: int | None
    cache: Literal["warm", "cold"] | None
    tf32: bool
    winograd: bool
    program: FilePath | None  # Default: $KERNTUNE_PROGRAM, the wheel's, or the one on the PATH.


class Options(Settings, total=False):
    kernel: str | Sequence[str] | None
    sizes: Mapping[str, int | Sequence[int]] | None  # As --set.


class SearchOptions(Options, total=False):
    time: Duration | None
    trials: int | None
    trial_timeout: Duration | None
    strategy: str | None
    seed: int | None
    space: Mapping[str, int | Sequence[int]] | FilePath | None
    schedule: str | None
    retune: bool
    priority: int | None


def check_names(options: Mapping[str, Any], allowed: type) -> None:
    if unknown := options.keys() - allowed.__annotations__.keys():
        known = ", ".join(allowed.__annotations__)
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the options are: {known}")


def _listed(value: object) -> str:
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(map(str, value)) if is_list else str(value)  # type: ignore[call-overload]


def command_line(options: Mapping[str, Any], folder: Path) -> list[str]:
    """`folder` takes any file that an option needs."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is None or value is False or name in ("program", "token"):
            continue
        if name == "sizes":
            words += [f"--set={size}={_listed(values)}" for size, values in value.items()]
        elif name == "space" and isinstance(value, Mapping):
            (folder / "space").write_text(json.dumps(dict(value), default=_listed_numbers))
            words.append(f"{flag}={folder / 'space'}")
        elif value is True:
            words.append(flag)
        elif isinstance(value, timedelta | float):
            seconds = value.total_seconds() if isinstance(value, timedelta) else value
            words.append(f"{flag}={seconds:.3f}")
        else:
            words.append(f"{flag}={_listed(value)}")
    return words


def with_keywords(message: str) -> str:
    """Names the program's options as keyword arguments, except in a quoted command."""

    def keyword(match: re.Match[str]) -> str:
        name = "sizes" if match[1] == "set" else (match[1] or "").replace("-", "_")
        return f"{name}=" if name in SearchOptions.__annotations__ else match[0]

    return re.sub(r"`[^`]*`|(?<![\w-])--(\w[\w-]*)", keyword, message)


def _listed_numbers(value: Any) -> object:
    """Lets a space hold ranges, sets and NumPy's integers."""
    return list(value) if isinstance(value, Iterable) else int(value)
