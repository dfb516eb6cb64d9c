"""Writes a call's arguments and answers as the entries of a T1 file, and its data files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InputError
from ._expressions import literal

Entry = dict[str, Any]

TYPES = {"float16": "half", "float32": "float", "float64": "double"} | {
    "complex64": "float2",
    "complex128": "double2",
}
# That of numpy.allclose, which Kernel Tuner compares with.
RELATIVE_TOLERANCE = 1e-5


def _array(given: Any) -> NDArray[Any] | None:
    if hasattr(given, "detach"):
        given = given.detach().cpu().numpy()
    return given if isinstance(given, np.ndarray) else None


def _type_of(dtype: np.dtype[Any], what: str) -> Entry:
    if dtype.isnative and dtype.kind in "iub":
        return {"Type": dtype.name}
    if dtype.isnative and dtype.name in TYPES:
        return {"Type": TYPES[dtype.name]}
    if dtype.kind == "V" and not dtype.hasobject:
        return {"Type": "custom", "TypeSize": dtype.itemsize}
    raise InputError(f"{what} has the type {dtype}, which no kernel takes")


def _contents(array: NDArray[Any], path: Path) -> Entry:
    # A kernel sees the memory as it lies, so a column-major array stays so.
    np.ravel(array, order="A").tofile(path)
    return {"FillType": "BinaryRaw", "DataSource": path.name}


def _vector(array: NDArray[Any], name: str, path: Path) -> Entry:
    if array.size == 0:
        raise InputError(f"{name} is empty")
    entry = {"Name": name, "Size": array.size, **_type_of(array.dtype, name)}
    return entry | _contents(array, path)


def _scalar(value: np.generic, name: str) -> Entry:
    entry = {"Name": name, "MemoryType": "Scalar", **_type_of(value.dtype, name)}
    parts: list[Any] = [value]
    if value.dtype.kind == "c":
        parts = [np.real(value), np.imag(value)]
    elif value.dtype.kind == "V":
        parts = list(value.tobytes())
    elif value.dtype == np.uint64:
        parts = [value.astype(np.int64)]  # Expressions have 64 bits and a sign.
    return entry | {"FillValue": ", ".join(map(literal, parts))}


def _argument(given: Any, position: int, folder: Path) -> Entry:
    name = f"arguments[{position}]"
    if (array := _array(given)) is not None:
        return _vector(array, name, folder / f"argument{position}")
    if isinstance(given, np.generic):
        return _scalar(given, name)
    if type(given).__name__ == "LocalMemory":
        return {"Name": name, "Type": "uint8", "MemoryType": "Local", "Size": given.size}
    raise InputError(
        f"{name} is a {type(given).__name__}; give an array, or a scalar with a size such as "
        "numpy.int32(8)"
    )


def _answer(given: Any, argument: Any, position: int, atol: float, folder: Path) -> Entry:
    name = f"answer[{position}]"
    expected, output = _array(given), _array(argument)
    if expected is None or output is None:
        raise InputError(f"{name} and its argument must both be arrays; give None to skip one")
    if expected.dtype != output.dtype or expected.size != output.size:
        raise InputError(
            f"{name} has {expected.size} of {expected.dtype}, but its argument has {output.size} "
            f"of {output.dtype}"
        )
    if expected.shape == output.shape:
        expected = np.asarray(expected, order="F" if np.isfortran(output) else "C")
    return {
        "TargetName": f"arguments[{position}]",
        "ValidationThreshold": atol,
        "RelativeThreshold": RELATIVE_TOLERANCE if output.dtype.kind in "fc" else 0,
        **_contents(expected, folder / f"answer{position}"),
    }


def describe_arguments(
    arguments: Sequence[Any],
    answer: Sequence[Any] | None,
    atol: float,
    symbols: Mapping[str, Any],
    folder: Path,
) -> Entry:
    if not isinstance(arguments, list | tuple):
        raise InputError("arguments must be a list")
    if answer is not None and len(answer) != len(arguments):
        raise InputError("answer needs one entry for each argument, with None for an input")
    entries = [_argument(one, position, folder) for position, one in enumerate(arguments)]
    answers = [
        _answer(one, arguments[position], position, atol, folder)
        for position, one in enumerate(answer if answer is not None else [])
        if one is not None
    ]
    if not answers:
        entries = [entry | {"ValidationThreshold": atol} for entry in entries]
    for position, (name, value) in enumerate(symbols.items()):
        symbol = _vector(np.asarray(value), name, folder / f"symbol{position}")
        entries.append(symbol | {"MemoryType": "Symbol"})
    return {"Arguments": entries, "ReferenceArguments": answers}
