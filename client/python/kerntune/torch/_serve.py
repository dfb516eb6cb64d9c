"""Has a graph's kernels looked up, tuned and built."""

import atexit
import os
import re
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from .. import InputError, Result, Settings, TuningError, lookup, tune
from .._backlog import Backlog
from .._binary import Compiled
from .._capture import kernels_text
from .._library import open_library

QUEUED_SECONDS = 10


@dataclass
class Served:
    """All are by the kernels' bodies."""

    compiled: dict[str, Compiled] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    queued: int = 0
    tuned: int = 0


def names_of(calls: Mapping[str, int]) -> dict[str, str]:
    return {body: f"k{number}" for number, body in enumerate(calls)}


def _look_up(
    names: dict[str, str], calls: Counter[str], settings: Any, faults: dict[str, str]
) -> dict[str, Result]:
    """Leaves out those that kerntune refuses."""
    while taken := {body: name for body, name in names.items() if body not in faults}:
        text = kernels_text(taken, calls)
        try:
            return dict(zip(taken, lookup(text, **settings), strict=True))
        except InputError as error:
            if not (fault := re.match(r"<text>:(\d+):\d+: error: (.*)", str(error))):
                raise
            before = text.splitlines()[: int(fault[1])]
            refused = [*taken][sum(line.startswith("kernel ") for line in before) - 1]
            faults[refused] = f"was refused ({fault[2]})"
    return {}


def _tune(text: str, count: int, search: Any, shows_progress: bool) -> list[Result]:
    try:
        return tune(text, progress=shows_progress, **search)
    except TuningError as error:
        if len(error.results) != count or not any(result.error for result in error.results):
            raise
        return error.results


def serve(calls: Counter[str], search: Any, may_tune: bool, shows_progress: bool) -> Served:
    """Builds nothing unless every kernel has a winner."""
    settings: Any = {name: search[name] for name in search.keys() & Settings.__annotations__}
    names, served = names_of(calls), Served()
    results = _look_up(names, calls, settings, served.faults)
    missing = {body: names[body] for body, result in results.items() if not result.found}
    if served.faults:
        return served
    if missing and not may_tune:
        backlog = Backlog(QUEUED_SECONDS, settings)
        backlog.add([kernels_text({body: name}, calls) for body, name in missing.items()])
        atexit.register(backlog.flush)
        return Served(queued=len(missing))
    if missing:
        tuned = _tune(kernels_text(missing, calls), len(missing), search, shows_progress)
        for body, result in zip(missing, tuned, strict=True):
            served.tuned += result.found
            if not result.found:
                cause = (result.error or "stopped").splitlines()[0]
                served.faults[body] = f"could not be tuned ({cause})"
        if served.faults:
            return served
        # A library is kept under the winner as a later process will see it.
        results = _look_up(names, calls, settings, served.faults)

    def build(body: str) -> Compiled:
        return open_library(kernels_text({body: names[body]}, calls), results[body], settings)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        served.compiled = dict(zip(results, pool.map(build, results), strict=True))
    return served
