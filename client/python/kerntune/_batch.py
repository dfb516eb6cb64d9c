"""Looks up, tunes and builds a front end's kernels, so that one at fault does not stop the rest.

Each function takes the texts by a key of the caller's, and adds to `faults` why it left one out.
"""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ._binary import Compiled
from ._commands import lookup, tune_with
from ._errors import Error, InputError, TuningError
from ._library import open_library
from ._results import Result

Key = TypeVar("Key")


def look_up_all(
    texts: Mapping[Key, str], settings: Any, faults: dict[Key, str]
) -> dict[Key, Result]:
    texts = dict(texts)
    while texts:
        text = "".join(texts.values())
        try:
            return dict(zip(texts, lookup(text, **settings), strict=True))
        except InputError as error:
            if not (fault := re.match(r"<text>:(\d+):\d+: error: (.*)", str(error))):
                raise
            before = text.splitlines()[: int(fault[1])]
            refused = [*texts][sum(line.startswith("kernel ") for line in before) - 1]
            faults[refused] = f"was refused ({fault[2]})"
            del texts[refused]
    return {}


def _is_for_user(line: str) -> bool:
    """A user cannot give the ranges that a warning of the test data asks for."""
    return "on the test data" not in line


def tune_all(
    texts: Mapping[Key, str], search: Any, faults: dict[Key, str], shows_progress: bool = False
) -> dict[Key, Result]:
    try:
        results = tune_with(
            "".join(texts.values()), search, _is_for_user if shows_progress else None
        )
    except TuningError as error:
        results = error.results
        if len(results) != len(texts) or not any(result.error for result in results):
            raise
    for key, result in zip(texts, results, strict=True):
        if not result.found:
            faults[key] = f"could not be tuned ({(result.error or 'stopped').splitlines()[0]})"
    return {key: result for key, result in zip(texts, results, strict=True) if result.found}


def build_all(
    texts: Mapping[Key, str], results: Mapping[Key, Result], settings: Any, faults: dict[Key, str]
) -> dict[Key, Compiled]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        builds = {
            key: pool.submit(open_library, texts[key], result, settings)
            for key, result in results.items()
            if result.found
        }
    built = {}
    for key, build in builds.items():
        try:
            built[key] = build.result()
        except Error as error:
            faults[key] = f"could not be built ({str(error).splitlines()[0]})"
    return built
