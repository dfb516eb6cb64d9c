"""The table of translated operators, and what each translation is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sympy
import torch

from .._formula import Formula, call, number
from .._tensors import TYPE_NAMES
from ._indices import Size, Untranslatable, formula_of, plain
from ._values import FLOATS, Element, Order, Shape, Trace, Value, computed_type, converted

aten = torch.ops.aten
DTYPES = {getattr(torch, name): short for short, name in TYPE_NAMES.items()}

# Each takes a Call, and then the operator's arguments with a Value for each tensor. It gives a
# Value, or one for each of the operator's results.
TRANSLATIONS: dict[Any, Callable[..., Any]] = {}
ELEMENTWISE: set[Any] = set()

Translation = TypeVar("Translation", bound=Callable[..., Any])


def translates(*operators: Any) -> Callable[[Translation], Translation]:
    def add(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(operators, translation))
        return translation

    return add


def example_of(node: Any) -> Any:
    return node.meta.get("val")


def hint_of(number: Any) -> Any:
    """The value that it had when the graph was traced."""
    return number.node.hint if hasattr(number, "node") else number


def size_of(size: Any) -> Size:
    return plain(size.node.expr) if isinstance(size, torch.SymInt) else size


def order_of(tensor: Any) -> Order | None:
    """None unless it is dense."""
    lengths, strides = [*map(size_of, tensor.shape)], [*map(size_of, tensor.stride())]
    left, order, step = [d for d, length in enumerate(lengths) if length != 1], [], 1
    while left:
        inner = next((d for d in left if sympy.expand(strides[d] - step) == 0), None)
        if inner is None:
            return None
        left.remove(inner)
        order.append(inner)
        step *= lengths[inner]
    moving = iter(order[::-1])
    return tuple(d if length == 1 else next(moving) for d, length in enumerate(lengths))


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Untranslatable(reason)


def typed(scalar: Any, dtype: str) -> Formula:
    """A number or a size, as PyTorch converts it."""
    if not isinstance(scalar, int | float):
        require(getattr(scalar, "is_integer", None) is True, "takes a scalar that is not real")
        return converted(formula_of(scalar), "i64", dtype)
    require(isinstance(scalar, float) or -(2**63) <= scalar < 2**63, "takes too large an integer")
    return call(dtype, number(float(scalar) if dtype in FLOATS else scalar))


@dataclass(frozen=True)
class Call:
    """One node. `shape` and `dtype` are those of its first result."""

    trace: Trace
    shape: Shape
    dtype: str
    node: Any

    @property
    def wide(self) -> str:
        return computed_type(self.dtype)

    def uses(self, result: int) -> bool:
        return any(user.args[1] == result and user.users for user in self.node.users)

    def reduction(
        self, element: Element, sources: Sequence[Value], order: Order | None = None
    ) -> Value:
        """`element` is of the wide type."""

        def narrowed(index: Any) -> Formula:
            return converted(element(index), self.wide, self.dtype)

        return Value(self.trace, self.shape, self.dtype, narrowed, sources, "reduction", order)
