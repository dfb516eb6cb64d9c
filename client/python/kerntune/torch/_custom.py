"""A loaded kernel as a custom operator, which torch.compile and torch.export keep whole."""

import hashlib
from typing import Any

import torch

from .._errors import ArgumentError
from .._function import Function, by_number
from .._results import Argument, Result
from .._shapes import shape_of, sizes_of
from .._tensors import TYPE_NAMES, is_scalar, number_converter
from ._operator import hint_of

_operators: dict[str, Any] = {}


def _traced_sizes(result: Result, shapes: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """A size that is no tensor's plain dimension is fixed at its present value."""
    sizes = dict(named)
    for argument, shape in shapes:
        for dimension, length in zip(argument.dimensions, shape, strict=False):
            if isinstance(dimension, str):
                sizes.setdefault(dimension, length)
    present = [(argument, [*map(hint_of, shape)]) for argument, shape in shapes]
    return sizes_of(result, present, {name: hint_of(named[name]) for name in named}) | sizes


def _shapes(function: Function, given: dict[str, Any], named: dict[str, Any]) -> list[Any]:
    """Of all arguments. It adds the guards under which they fit."""
    shapes = [(one, given[one.name].shape) for one in function.arguments if one.name in given]
    faults = []
    for result in function.results:
        try:
            sizes = _traced_sizes(result, shapes, named)
            for argument, shape in shapes:
                if tuple(shape) != (wanted := shape_of(argument, sizes)):
                    raise ArgumentError(f"{argument.name} must be {[*wanted]}, not {[*shape]}")
            return [shape_of(argument, sizes) for argument in result.arguments]
        except ArgumentError as fault:
            faults.append(str(fault))
    raise ArgumentError("; or ".join(dict.fromkeys(faults)))


def _dtype(argument: Argument) -> Any:
    return getattr(torch, TYPE_NAMES[argument.type])


def _define(function: Function, name: str) -> Any:
    needed = [one for one in function.arguments if one.role != "out"]
    made = [one for one in function.arguments if one.role == "out"]
    size_names = list(dict.fromkeys(n for one in function.results for n in one.run_time_sizes))

    def split(values: tuple[Any, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
        sizes = zip(size_names, values[len(needed) :], strict=False)
        tensors = {one.name: value for one, value in zip(needed, values, strict=False)}
        return tensors, {name: size for name, size in sizes if size is not None}

    def returned(results: list[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None

    def run(*values: Any) -> Any:
        tensors, sizes = split(values)
        dense = {name: tensor.contiguous() for name, tensor in tensors.items()}
        results = function(**dense, **sizes)
        results = results if isinstance(results, tuple) else [results]
        names = [one.name for one in function.arguments if one.role != "in"]
        written = dict(zip(names, results, strict=True))
        for name in written.keys() & tensors.keys():
            if dense[name] is not tensors[name]:
                tensors[name].copy_(dense[name])
        return returned([written[one.name] for one in made])

    def trace(*values: Any) -> Any:
        tensors, sizes = split(values)
        for one in needed:
            if tensors[one.name].dtype != _dtype(one):
                found = tensors[one.name].dtype
                raise ArgumentError(f"{one.name} must be {_dtype(one)}, not {found}")
        shapes = zip(function.arguments, _shapes(function, tensors, sizes), strict=True)
        make = values[0].new_empty
        return returned([make(shape, dtype=_dtype(one)) for one, shape in shapes if one in made])

    parameters = [
        f"Tensor(a{i}!) t{i}" if one.role == "inout" else f"Tensor t{i}"
        for i, one in enumerate(needed)
    ]
    parameters += [f"SymInt? n{i}=None" for i in range(len(size_names))]
    results = "Tensor" if len(made) == 1 else f"({', '.join(['Tensor'] * len(made))})"
    torch.library.custom_op(
        f"kerntune::{name}",
        run,
        mutates_args=[f"t{i}" for i, one in enumerate(needed) if one.role == "inout"],
        schema=f"({', '.join(parameters)}) -> {results}",
    ).register_fake(trace)
    return getattr(torch.ops.kerntune, name).default


def operator_of(function: Function) -> Any:
    """Its name follows from the kernel, so a saved program finds it in another process."""
    if all(one.role == "out" for one in function.arguments):
        raise ArgumentError(f"{function.result.kernel} reads no tensor, so it has no operator")
    results = function.results
    identity = [(one.key, one.target and one.target.key, one.schedule) for one in results]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    if (name := f"{function.result.kernel}_{digest}") not in _operators:
        _operators[name] = _define(function, name)
    return _operators[name]


@torch.compiler.allow_in_graph  # type: ignore[misc]
def traced_call(number: int, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Stands for a call of the Function with that number."""
    function = by_number[number]
    size_names = dict.fromkeys(n for one in function.results for n in one.run_time_sizes)
    sources = function.bind(len(positional), [name for name in named if name not in size_names])
    given = {n: named[s] if isinstance(s, str) else positional[s] for n, s in sources.items()}
    device = next(one.device for one in given.values() if isinstance(one, torch.Tensor))

    def as_tensor(argument: Argument) -> Any:
        value = given[argument.name]
        if isinstance(value, torch.Tensor):
            return value
        if is_scalar(value):
            number_converter(argument, "cpu")(value)  # It raises if the number does not fit.
        return torch.scalar_tensor(value, dtype=_dtype(argument), device=device)

    tensors = [as_tensor(one) for one in function.arguments if one.role != "out"]
    with torch.no_grad():  # Autograd does not see a plain call either.
        made = operator_of(function)(*tensors, *map(named.get, size_names))
    fresh = iter(made if isinstance(made, tuple) else [made])
    results = []
    for argument in function.arguments:
        if argument.role == "out" and argument.name in given:
            results.append(given[argument.name].copy_(next(fresh)))
        elif argument.role != "in":
            results.append(next(fresh) if argument.role == "out" else given[argument.name])
    return results[0] if len(results) == 1 else tuple(results)
