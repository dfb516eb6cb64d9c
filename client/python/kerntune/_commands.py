import json
from pathlib import Path
from typing import Unpack

from ._binary import Compiled
from ._errors import InputError, NotCachedError, TuningError
from ._function import Function
from ._library import open_library
from ._options import Options, SearchOptions, check_names
from ._program import NOT_CACHED, Echo, Source, is_text, run, uses_daemon
from ._results import Result


def tune(
    source: Source, *, progress: bool = False, **options: Unpack[SearchOptions]
) -> list[Result]:
    """Searches for each kernel's best schedule, and stores it. A cached kernel returns at once.

    `source` is a file's name, or the text of kernels. `progress` prints to standard error.
    """
    check_names(options, SearchOptions)
    return tune_with(source, options, bool if progress else None)


def tune_with(source: Source, options: SearchOptions, echo: Echo | None) -> list[Result]:
    outcome = run("tune", source, {**options, "json": True}, echo)
    if outcome.status != 0 and outcome.output:
        raise TuningError(outcome.cause(), outcome.results())
    outcome.check()
    return outcome.results()


def submit(source: Source, **options: Unpack[SearchOptions]) -> str:
    """Starts tuning on a daemon, and returns the job's id at once."""
    check_names(options, SearchOptions)
    if not uses_daemon(options):
        raise InputError("submit() needs a daemon; give its address in server= or KERNTUNE_SERVER")
    outcome = run("tune", source, {**options, "json": True, "detach": True})
    outcome.check()
    return str(json.loads(outcome.output)["job"])


def lookup(source: Source, **options: Unpack[Options]) -> list[Result]:
    """Reads each kernel's stored result, and measures nothing. A miss is not `found`."""
    check_names(options, Options)
    outcome = run("lookup", source, {**options, "json": True})
    if outcome.status != NOT_CACHED:
        outcome.check()
    return outcome.results()


def load(source: Source, *, fallback: bool = False, **options: Unpack[Options]) -> Function:
    """Builds one kernel's stored winner as a function.

    With `fallback`, a kernel that is not cached gets the heuristic's schedule, which has not been
    checked or timed. Without `device`, the function also loads for the device of its tensors.
    """
    if not is_text(source):
        source = Path(source).absolute()

    def library_for(device: str | None) -> Compiled:
        chosen: Options = {**options, "device": device}
        results = lookup(source, **chosen)
        if len(results) != 1:
            names = ", ".join(dict.fromkeys(result.kernel for result in results))
            raise InputError(
                f"load() takes one kernel, but {len(results)} are selected ({names}); pick one "
                "with kernel=, and give sizes= one value each"
            )
        (result,) = results
        if not device and result.target and result.target.kind == "opencl":
            return library_for("cpu")
        if not (result.found or fallback):
            raise NotCachedError(f"{_miss(result)}; tune it first, or load it with fallback=True")
        return open_library(source, result, chosen)

    device = options.get("device")
    return Function([library_for(device)], None if device else library_for)


def _miss(result: Result) -> str:
    label = result.label
    if not (target := result.target):
        return f"{label} is not in the cache: no worker has offered such a device"
    threads = f", {target.threads} thread(s)" if target.kind == "cpu" else ""
    miss = f"{label} is not in the cache for {target.kind}:{target.model}{threads}"
    return miss + "".join(
        f"; it has a result with threads={one.threads}, cache={one.cache!r}, tf32={one.tf32}"
        + ", winograd=True" * one.winograd
        for one in result.stored_for
    )
