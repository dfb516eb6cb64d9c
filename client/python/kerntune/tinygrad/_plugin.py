import atexit
import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Self, Unpack

from .. import Error, InputError, Settings
from .._capture import Mode, capture_path
from .._options import FilePath, check_names
from .._summary import Summary

# The hook uses private interfaces, which change from one release to the next.
SUPPORTED_VERSION = "0.14.0"
DEFAULT_SECONDS = 10.0
# A kernel with fewer takes about as long as tinygrad takes to call it.
DEFAULT_FEWEST_STEPS = 1 << 15


def _check_version() -> None:
    try:
        version = metadata.version("tinygrad")
    except metadata.PackageNotFoundError:
        version = None
    if version != SUPPORTED_VERSION:
        found = f"tinygrad {version} is" if version else "no release of it is"
        raise Error(
            f"the plug-in needs tinygrad {SUPPORTED_VERSION}, but {found} installed; "
            f"run `pip install tinygrad=={SUPPORTED_VERSION}`"
        )


class Plugin:
    """What install() returns. It is closed at exit, or at the end of a `with` block."""

    _is_installed = False

    def __init__(
        self,
        mode: Mode,
        output: Path | None,
        seconds: float,
        fewest_steps: int,
        always: bool,
        quiet: bool,
        settings: Settings,
    ) -> None:
        from ._hook import Hook  # Only once the version is known to fit.

        if Plugin._is_installed:
            raise Error("the plug-in is installed already; close() it first")
        self._hook = Hook(mode, seconds, fewest_steps, always, settings)
        self._output, self._quiet, self._owner = output, quiet, os.getpid()
        self._is_open = Plugin._is_installed = True
        atexit.register(self.close)

    def freeze(self, weights: object) -> None:
        """Promises that a tensor, or those of a list, dict or model, will keep their values.

        Kernels that tinygrad schedules from now on work on them once, and not in every call. If
        tinygrad writes to one after all, it is no longer frozen. On a GPU this has no effect.
        """
        if not self._is_open:
            raise Error("the plug-in is closed")
        self._hook.frozen.add(weights)

    def summary(self) -> Summary:
        return self._hook.summary(str(self._output) if self._output else None)

    def close(self) -> None:
        """Gives tinygrad its kernels back, writes what was captured, and prints the summary."""
        if not self._is_open or os.getpid() != self._owner:
            return
        self._is_open = Plugin._is_installed = False
        atexit.unregister(self.close)
        self._hook.remove()
        # A script that failed at once should not wipe out an earlier capture.
        has_captured = self._output is not None and self.summary().ours > 0
        if self._output and has_captured:
            self._hook.write_kernels(self._output)
        if not self._quiet:
            print(self.summary(), file=sys.stderr)
        if self._output and not has_captured:
            print(f"warning: with no kernel, {self._output} was not written", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def install(
    mode: Mode = "tune",
    *,
    output: FilePath | None = None,
    seconds: float = DEFAULT_SECONDS,
    fewest_steps: int = DEFAULT_FEWEST_STEPS,
    always: bool = False,
    quiet: bool = False,
    **settings: Unpack[Settings],
) -> Plugin:
    """Runs the kernels that tinygrad compiles from now on as kerntune's, where they are faster.

    "tune" tunes those that are missing, for `seconds` each. "lookup" queues them instead. "capture"
    only writes them to `output`. A kernel of fewer than `fewest_steps` loop steps is left alone.
    With `always`, one that gives the right results is used even if tinygrad's own is faster.
    """
    check_names(settings, Settings)
    path = capture_path(mode, output)
    if not 0.001 <= seconds < float("inf"):
        raise InputError(f"seconds must be positive, not {seconds}")
    _check_version()
    from ._devices import KINDS, chosen_kind  # Only once the version is known to fit.

    if chosen_kind(settings) not in (None, *KINDS.values()):
        raise InputError(f"the device is cpu, cuda or opencl, not {settings['device']}")
    return Plugin(mode, path, float(seconds), fewest_steps, always, quiet, settings)
