"""Metrics, the best configuration, printing, and Kernel Tuner's cache file."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._errors import InputError
from ._expressions import plain

Row = dict[str, Any]

LOWER_IS_BETTER = ("time", "energy", "cost", "loss", "duration")
HIGHER_IS_BETTER = ("score", "fitness", "/s", "/w", "/j")
# What a cache file must share with the call that adds to it.
IDENTITY = ("kernel_name", "tune_params_keys", "problem_size", "device_name")


def is_timed(row: Row) -> bool:
    return isinstance(row["time"], float)


def add_metrics(row: Row, metrics: Mapping[str, Any]) -> None:
    """A string is the script's own code, in which the row's names stand for their values."""
    for name, metric in metrics.items():
        row[name] = metric(row) if callable(metric) else eval(metric, {}, row)


def maximises(objective: str, given: bool | None) -> bool:
    if given is not None:
        return given
    if objective.lower().endswith(LOWER_IS_BETTER + HIGHER_IS_BETTER):
        return objective.lower().endswith(HIGHER_IS_BETTER)
    raise InputError(f"objective={objective!r} needs objective_higher_is_better")


def shown(row: Row, names: Sequence[str]) -> str:
    def setting(name: str) -> str:
        value = f"{row[name]:.4g}" if isinstance(row[name], float) else row[name]
        return f"{name}={value}" + "ms" * (name == "time" and is_timed(row))

    return ", ".join(setting(name) for name in names if name in row)


def cache_path(cache: str | os.PathLike[str]) -> Path:
    name = os.fspath(cache)
    return Path(name if name.endswith(".json") else name + ".json")


def read_cache(path: Path, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Its entries, if it is there. It must agree with the fields of `wanted`."""
    if not path.exists() or path.stat().st_size == 0:
        return {}
    try:
        # Kernel Tuner leaves it open after a comma until its run ends.
        old = json.loads(re.sub(r",\s*\Z", "}}", path.read_text(encoding="utf-8-sig")))
        entries = dict(old["cache"])
    except (KeyError, TypeError, ValueError) as fault:
        raise InputError(f"cache: {path} is not a Kernel Tuner cache file ({fault})") from fault
    if isinstance(old.get("problem_size"), int):
        old["problem_size"] = [old["problem_size"]]
    for field in IDENTITY:
        if wanted.get(field) and old.get(field) != wanted[field]:
            raise InputError(
                f"cache: {path} has the {field} {old.get(field)!r}, not {wanted[field]!r}; "
                "name another file"
            )
    return entries


def write_cache(path: Path, new: Mapping[str, Any]) -> None:
    """Entries that were there and have not been measured now are kept."""
    merged = {field: value for field, value in new.items() if field != "cache"}
    # Kernel Tuner appends to the file, so they come last.
    merged["cache"] = read_cache(path, new) | new["cache"]
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(json.dumps(merged, indent=1, default=plain) + "\n", encoding="utf-8")
    partial.replace(path)
