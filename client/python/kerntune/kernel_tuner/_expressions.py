"""Turns numbers, strings and callables into the expressions of a T1 file."""

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import InputError

Value = bool | int | float | str
Space = Mapping[str, Sequence[Value]]

MOST_CALLS = 2_000_000
MOST_ROWS = 200_000


def plain(value: Any) -> Value:
    """Python's own type for a NumPy scalar, and the text of anything that is not a number."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else str(value)


def literal(value: Any) -> str:
    value = plain(value)
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
        return f"'{escaped}'"
    if value == -(2**63):
        return f"({value + 1} - 1)"
    return repr(value) if math.isfinite(value) else f"float('{value}')"


class _Unset(BaseException):
    """A callable reads a parameter that is not being varied yet. It must not catch this."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Configuration(Mapping[str, Value]):
    def __init__(self, space: Space, values: Mapping[str, Value]) -> None:
        self._space = space
        self._values = values

    def __getitem__(self, name: str) -> Value:
        if name in self._space and name not in self._values:
            raise _Unset(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._space)

    def __len__(self) -> int:
        return len(self._space)


def _taking_configuration(function: Callable[..., Any], space: Space) -> Callable[..., Any]:
    """Kernel Tuner's callables take either a dict, or parameters by their names."""
    parameters = inspect.signature(function).parameters.values()
    if any(one.kind == one.VAR_KEYWORD for one in parameters):
        return lambda values: function(**values)
    names = [one.name for one in parameters if one.name in space or one.default is one.empty]
    if not all(name in space for name in names):
        return function
    return lambda values: function(**{name: values[name] for name in names})


def tabulate(
    function: Callable[..., Any], space: Space, what: str
) -> tuple[list[str], dict[tuple[Value, ...], Any]]:
    """A worker cannot call it, so it is called here for all values of the parameters it reads."""
    call = _taking_configuration(function, space)
    names: list[str] = []
    while math.prod(len(space[name]) for name in names) <= MOST_CALLS:
        table = {}
        try:
            for row in itertools.product(*(space[name] for name in names)):
                try:
                    table[row] = call(_Configuration(space, dict(zip(names, row, strict=True))))
                except ZeroDivisionError:
                    continue  # As in a string, it rules the configuration out.
        except _Unset as unset:
            names.append(unset.name)
        else:
            return names, table
    raise _too_large(what, names)


def _too_large(what: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{what}: a callable that reads {', '.join(names)} has too many cases to list; write it "
        "as a string, or as several callables that each read fewer parameters"
    )


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ',' for item in items)})"


def lookup(names: Sequence[str], table: Mapping[tuple[Value, ...], Any], what: str) -> str:
    if len(table) > MOST_ROWS:
        raise _too_large(what, names)
    rows = (f"{_tuple([*map(literal, row)])}:{literal(value)}" for row, value in table.items())
    return f"{{{','.join(rows)}}}[{_tuple(names)}]"


def expression(given: Any, space: Space, what: str) -> str:
    if callable(given):
        return lookup(*tabulate(given, space, what), what)
    if isinstance(given, str):
        return given
    if isinstance(given, numbers.Real):
        return literal(given)
    raise InputError(f"{what} takes numbers, strings or callables, not a {type(given).__name__}")


def condition(given: Any, space: Space) -> str:
    if isinstance(given, str):
        return given
    if not callable(given) or hasattr(given, "preProcess"):
        raise InputError(f"restrictions takes strings and functions, not a {type(given).__name__}")
    names, table = tabulate(given, space, "restrictions")
    rows = [*itertools.product(*(space[name] for name in names))]
    allowed = [row for row in rows if table.get(row)]
    lists_allowed = 2 * len(allowed) <= len(rows)
    listed = allowed if lists_allowed else [row for row in rows if not table.get(row)]
    if len(listed) > MOST_ROWS:
        raise _too_large("restrictions", names)
    members = ",".join(_tuple([*map(literal, row)]) for row in listed)
    return f"{_tuple(names)} {'in' if lists_allowed else 'not in'} {{{members}}}"
