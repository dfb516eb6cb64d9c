"""The file of kernels that a front end writes for `tune` and `warm`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args

from ._errors import InputError
from ._options import FilePath

Mode = Literal["tune", "lookup", "capture"]
MOST_REPEATS = 10**9


def capture_path(mode: Mode, output: FilePath | None) -> Path | None:
    """Finds a mistake before the model runs, and not after."""
    if mode not in get_args(Mode):
        raise InputError(f"the mode is one of {', '.join(get_args(Mode))}, not {mode!r}")
    if (mode == "capture") != (output is not None):
        raise InputError("the mode 'capture' needs an output, and the others take none")
    if output is None:
        return None
    path = Path(output).absolute()
    if path.suffix != ".kern":
        raise InputError(f"the output must be a .kern file, not {output}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {output}")
    return path


def kernel_texts(names: Mapping[str, str], calls: Mapping[str, int]) -> dict[str, str]:
    """All are by the kernels' bodies."""
    return {
        body: f"kernel {name} {{\n  repeat {min(calls[body], MOST_REPEATS)}\n{body}}}\n"
        for body, name in names.items()
    }


def kernels_text(names: Mapping[str, str], calls: Mapping[str, int]) -> str:
    return "\n".join(kernel_texts(names, calls).values())
