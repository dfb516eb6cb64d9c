"""The source, launch and defines of a call, as the fields of a T1 file."""

import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._errors import InputError
from ._expressions import Space, Value, condition, expression, literal, lookup, plain, tabulate

BLOCK_SIZE_NAMES = ("block_size_x", "block_size_y", "block_size_z")
DEFAULT_BLOCK = (256, 1, 1)
LANGUAGES = {"cuda": "CUDA", "nvcuda": "CUDA", "cupy": "CUDA", "opencl": "OpenCL", "c": "C++"}


def space_of(tune_params: Mapping[str, Iterable[Any]]) -> dict[str, list[Value]]:
    if not isinstance(tune_params, Mapping) or not tune_params:
        raise InputError("tune_params must be a dict from each parameter's name to its values")
    for name, values in tune_params.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"tune_params[{name!r}] must be a list of values")
    return {name: [*map(plain, values)] for name, values in tune_params.items()}


def describe_space(
    space: Space, restrictions: Any, default: Mapping[str, Any] | None
) -> dict[str, Any]:
    parameters: dict[str, dict[str, Any]] = {
        name: {"Name": name, "Values": f"[{', '.join(map(literal, values))}]"}
        for name, values in space.items()
    }
    for name, value in (default or {}).items():
        if plain(value) not in space.get(name, []):
            raise InputError(f"default[{name!r}] is not among that parameter's values")
        parameters[name]["Default"] = plain(value)
    listed = restrictions if isinstance(restrictions, list | tuple) else [restrictions]
    conditions = [{"Expression": condition(one, space)} for one in listed if one is not None]
    return {"TuningParameters": [*parameters.values()], "Conditions": conditions}


def describe_source(kernel_source: Any, lang: str | None, folder: Path) -> dict[str, Any]:
    """A text's includes are sought in the current folder, and a file's beside it first."""
    if isinstance(kernel_source, list | tuple) and len(kernel_source) == 1:
        (kernel_source,) = kernel_source
    if not isinstance(kernel_source, str | os.PathLike):
        raise InputError(
            "kernel_source takes one file's name or its text; a code generator, or a list of "
            "files with host code, is not supported"
        )
    if isinstance(kernel_source, str) and "{" in kernel_source:
        path = folder / "source"
        path.write_text(kernel_source, encoding="utf-8")
    else:
        path = Path(kernel_source).absolute()
    if not path.is_file():
        raise InputError(f"kernel_source: there is no file {path}")
    if lang is None:
        text = path.read_bytes()
        is_opencl = re.search(rb"__kernel|\bkernel\s+void", text)
        lang = "cuda" if b"__global__" in text else "opencl" if is_opencl else "c"
    if lang.lower() not in LANGUAGES:
        raise InputError(f"lang={lang!r} is not supported; use CUDA, OpenCL or C")
    language = LANGUAGES[lang.lower()]
    return {"Language": language, "KernelFile": str(path), "ReturnsTime": language == "C++"}


def describe_options(options: Sequence[str] | None) -> list[str]:
    if isinstance(options, str):
        raise InputError("compiler_options must be a list of strings")
    words: list[str] = []
    for option in [
        *(word for one in options or [] for word in re.split(r"\s+(?=-\S)", one)),
        "-I.",
    ]:
        follows_flag = bool(words) and words[-1] == "-I"
        if follows_flag or (option.startswith("-I") and option != "-I"):
            option = "-I" * (not follows_flag) + os.path.abspath(option.removeprefix("-I").strip())
        words.append(option)
    return words


def problem_sizes(problem_size: Any, space: Space) -> list[str]:
    if callable(problem_size):
        names, table = tabulate(problem_size, space, "problem_size")
        rows = {row: (*_as_list(sizes), 1, 1) for row, sizes in table.items()}
        return [
            lookup(names, {row: sizes[axis] for row, sizes in rows.items()}, "problem_size")
            for axis in range(3)
        ]
    sizes = [expression(size, space, "problem_size") for size in _as_list(problem_size)]
    if not 1 <= len(sizes) <= 3:
        raise InputError("problem_size takes 1 to 3 sizes")
    return sizes


def _as_list(given: Any) -> list[Any]:
    is_one = isinstance(given, str | numbers.Real) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def describe_launch(
    space: Space,
    problem_size: Any,
    divisors: Sequence[Any],
    block_size_names: Sequence[str] | None,
    defines: Mapping[str, Any] | None,
) -> dict[str, Any]:
    names = [*(block_size_names or [])]
    if len(names) > 3:
        raise InputError("block_size_names takes up to 3 names")
    names += BLOCK_SIZE_NAMES[len(names) :]
    sizes = problem_sizes(problem_size, space)
    blocks, threads = {}, {}
    for axis, letter in enumerate("XYZ"):
        is_tuned = names[axis] in space
        threads[letter] = names[axis] if is_tuned else str(DEFAULT_BLOCK[axis])
        usual = [names[axis]] if is_tuned else []
        factors = usual if divisors[axis] is None else _as_list(divisors[axis])
        what = f"grid_div_{letter.lower()}"
        product = " * ".join(f"int({expression(one, space, what)})" for one in factors) or "1"
        blocks[letter] = f"ceil(int({(sizes + ['1', '1'])[axis]}) / ({product}))"
    if defines is None:
        macros = {f"grid_size_{letter.lower()}": code for letter, code in blocks.items()}
        macros |= dict(zip(names, threads.values(), strict=True))
        macros |= {name: name for name in space} | {"kernel_tuner": "1"}
    else:
        macros = {name: _define(value, space) for name, value in defines.items()}
    return {
        "ProblemSize": [int(size) for size in sizes] if all(map(str.isdigit, sizes)) else [],
        "GlobalSizeType": "CUDA",
        "GlobalSize": blocks,
        "LocalSize": threads,
        "Defines": macros,
    }


def _define(value: Any, space: Space) -> str:
    """In a string, each parameter's name stands for its value."""
    if callable(value):
        return expression(value, space, "defines")
    if not isinstance(value, str):
        return literal(value)
    words = re.split(r"([A-Za-z_]\w*)", value)
    parts = [f"str({word})" if word in space else literal(word) for word in words if word]
    return " + ".join(parts) or "''"
