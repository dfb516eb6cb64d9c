"""From tensors' shapes to a kernel's run-time sizes, and back."""

import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError
from ._results import Argument, Dimension, Result

OPERATIONS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": operator.mul,
    "//": lambda a, b: b and a // b,
    "%": lambda a, b: b and a % b,
    "maximum": max,
    "minimum": min,
    "abs": abs,
}
MOST_TRIED = 1 << 14


def _value(dimension: Dimension, sizes: Mapping[str, int]) -> int:
    if isinstance(dimension, int):
        return dimension
    if isinstance(dimension, str):
        return sizes[dimension]
    name, *operands = dimension
    return OPERATIONS[str(name)](*(_value(one, sizes) for one in operands))


def _names(dimension: Dimension) -> set[str]:
    if isinstance(dimension, int | str):
        return {dimension} if isinstance(dimension, str) else set()
    return set().union(*map(_names, dimension[1:]))


def _text(dimension: Dimension, is_operand: bool = False) -> str:
    if isinstance(dimension, int | str):
        return str(dimension)
    name, *operands = dimension
    if str(name).isalpha() or len(operands) == 1:
        return f"{name}({', '.join(map(_text, operands))})"
    text = f" {name} ".join(_text(one, True) for one in operands)
    return f"({text})" if is_operand else text


def shape_text(argument: Argument) -> str:
    return f"[{', '.join(map(_text, argument.dimensions or argument.shape))}]"


def shape_of(argument: Argument, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(_value(one, sizes) for one in argument.dimensions or argument.shape)


def _is_monotonic(dimension: Dimension, name: str) -> bool:
    if isinstance(dimension, int | str):
        return True
    operation, *operands = dimension
    moving = [one for one in operands if name in _names(one)]
    turns = operation in ("%", "abs") or (operation == "//" and name in _names(operands[1]))
    return not moving or (len(moving) == 1 and not turns and _is_monotonic(moving[0], name))


def _solutions(
    dimension: Dimension, length: int, name: str, values: Sequence[int], known: Mapping[str, int]
) -> Sequence[int]:
    """All the values are left if they are too many to try."""
    sign = 1

    def at(value: int) -> int:
        return sign * _value(dimension, {**known, name: value})

    if not _is_monotonic(dimension, name):
        return values if len(values) > MOST_TRIED else [one for one in values if at(one) == length]
    sign = 1 if at(values[0]) <= at(values[-1]) else -1
    first, end = (bisect_left(values, sign * length + step, key=at) for step in (0, 1))
    return values[first:end]


def as_size(name: str, value: Any) -> int:
    try:
        return int(operator.index(value))
    except TypeError:
        raise ArgumentError(f"the size {name} must be an integer, not {value!r}") from None


def sizes_of(
    result: Result, shapes: Sequence[tuple[Argument, Sequence[int]]], given: Mapping[str, int]
) -> dict[str, int]:
    """In the order that they are passed. The shapes still have to be checked against them."""
    ranges: dict[str, Sequence[int]] = {
        name: range(low, high + 1) for name, (low, high) in result.run_time_sizes.items()
    }
    known = {name: value for name, value in given.items() if name in ranges}
    if any(result.sizes.get(name) != given[name] for name in given.keys() - ranges.keys()):
        raise ArgumentError(f"{result.label} does not have the sizes {dict(given)}")
    lengths: list[tuple[Dimension, int]] = []
    for argument, shape in shapes:
        if argument.dimensions and len(shape) != len(argument.dimensions):
            wanted = shape_text(argument)
            raise ArgumentError(f"{argument.name} must have the shape {wanted}, not {list(shape)}")
        lengths += zip(argument.dimensions, shape, strict=False)
    for dimension, length in lengths:
        if isinstance(dimension, str):
            known.setdefault(dimension, length)
    for name, value in known.items():
        if value not in ranges[name]:
            low, high = result.run_time_sizes[name]
            raise ArgumentError(f"{name} is {value}, outside its range of {low} to {high}")
    for dimension, length in lengths * len(ranges):
        known |= {name: one[0] for name, one in ranges.items() if len(one) == 1}
        if len(unknown := _names(dimension) - known.keys()) == 1:
            (name,) = unknown
            ranges[name] = _solutions(dimension, length, name, ranges[name], known)
            if not ranges[name]:
                low, high = result.run_time_sizes[name]
                raise ArgumentError(
                    f"{_text(dimension)} is {length}, which no {name} from {low} to {high} gives"
                )
    for name, values in ranges.items():
        if name not in known and len(values) > 1:
            raise ArgumentError(f"the shapes do not tell the size {name}; pass it as {name}=...")
    return {name: known.get(name, values[0]) for name, values in ranges.items()}
