"""A graph's tensors, as formulas for one element.

A value is computed wherever it is read, so views vanish into indices and elementwise work joins
its neighbours. Where that would repeat work, the value is stored, and becomes a load.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .._formula import Formula, binary, call, number, text_of
from ._indices import Axes, Index, Size, new_name, renumbered

Shape = tuple[Size, ...]
Element = Callable[[Sequence[Index]], Formula]
# The dimensions as they lie in memory, outermost first.
Order = tuple[int, ...]

FLOATS = ("f64", "f32", "f16", "bf16")
# Deeper formulas are slow to compile, and near Python's limit on recursion.
MOST_DEPTH = 24


@dataclass(eq=False)
class Buffer:
    shape: Shape
    dtype: str
    order: Order
    is_constant: bool = False
    test_range: str = ""  # For values that the default test data would not suit.
    name: str = field(default_factory=lambda: new_name("b"))

    @property
    def dimensions(self) -> list[int]:
        """Those that a kernel declares."""
        return [dimension for dimension in self.order if self.shape[dimension] != 1]

    def load(self, index: Sequence[Index], otherwise: Formula | None = None) -> Formula:
        if otherwise is None and any(part.is_loose for part in index):
            otherwise = number(0)
        # With no index, a load cannot tell that it is outside the tensor.
        tests = [
            binary(part.formula(), "==", number(0))
            for part, length in zip(index, self.shape, strict=True)
            if length == 1 and otherwise and part.formula().template != "0"
        ]
        parts = [index[dimension].formula() for dimension in self.dimensions]
        ending = [otherwise] if otherwise and parts else []
        template = ", ".join(["{}"] * len(parts)) + " else {}" * len(ending)
        result = Formula(f"{self.name}[{template}]", (*parts, *ending))
        for test in tests:
            result = call("where", test, result, call(self.dtype, otherwise or result))
        return result


@dataclass(eq=False)
class Statement:
    buffer: Buffer
    text: str
    origins: frozenset[object]  # The graph's nodes that it computes.
    is_local: bool  # Whether it had better be a `tmp` of the kernel that reads it.
    complaint: str = ""  # If not empty, it is a flag, and a true one is an IndexError.

    def reads(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"\bb\d+\b", self.text)))[1:]


@dataclass
class Trace:
    """What a graph does, in order: statements, and the nodes that PyTorch runs."""

    steps: list[object] = field(default_factory=list)
    buffers: dict[str, Buffer] = field(default_factory=dict)
    node: object = None  # The one being translated.
    _known: dict[object, Statement] = field(default_factory=dict)

    def add(self, statement: Statement) -> Statement:
        self.steps.append(statement)
        self.buffers[statement.buffer.name] = statement.buffer
        return statement

    def once(self, statement: Statement) -> Statement:
        """Or an earlier one that computes the same, as each layer's mask does."""
        buffer = statement.buffer
        text = renumbered(statement.text.removeprefix(buffer.name), "x")
        key = text, buffer.shape, buffer.dtype, buffer.order, statement.is_local
        if key not in self._known:
            self._known[key] = self.add(statement)
        self._known[key].origins |= statement.origins
        return self._known[key]


class Value:
    def __init__(
        self,
        trace: Trace,
        shape: Sequence[Size],
        dtype: str,
        element: Element,
        sources: Sequence["Value"] = (),
        kind: Literal["view", "map", "reduction"] = "map",
        order: Order | None = None,
    ) -> None:
        self.trace, self.shape, self.dtype = trace, tuple(shape), dtype
        self.order: Order = order or tuple(range(len(shape)))
        self.buffer: Buffer | None = None
        self.bounds: tuple[int, int] | None = None  # Its least and most, if they are known.
        # For a convolution: the same with a factor for each channel folded into its weights.
        self.scaled: Callable[[Value], Value] | None = None
        self.base = sources[0] if kind == "view" else None
        self.is_constant: bool = all(one.is_constant for one in sources)
        self.has_loads: bool = any(one.has_loads for one in sources)
        inner = [reduction for one in sources for reduction in one.reductions]
        self._reductions = [self] if kind == "reduction" else list(dict.fromkeys(inner))
        self.depth: int = (kind != "view") + max((one.depth for one in sources), default=0)
        self._origins: frozenset[object] = frozenset([trace.node]).union(
            *(one._origins for one in sources)
        )
        self._element = element
        self._known: dict[tuple[Index, ...], Formula] = {}

    @classmethod
    def of_buffer(cls, trace: Trace, buffer: Buffer) -> "Value":
        value = cls(trace, buffer.shape, buffer.dtype, buffer.load)
        value._become(buffer)
        return value

    @property
    def reductions(self) -> list["Value"]:
        """Those that a reader would compute."""
        if self.base:
            return self.base.reductions
        return [one for one in self._reductions if not one.buffer]

    def at(self, index: Sequence[Index]) -> Formula:
        """Equal indices give the same object, which the text then names and does not repeat."""
        if self.base:  # Which may be stored later.
            return self._element(index)
        if (key := tuple(index)) not in self._known:
            self._known[key] = self._element(key)
        return self._known[key]

    def broadcast(self, index: Sequence[Index]) -> Formula:
        own = index[len(index) - len(self.shape) :]
        return self.at([Index() if n == 1 else i for i, n in zip(own, self.shape, strict=True)])

    def reusable(self) -> "Value":
        """For a reader that takes each element several times."""
        if self.base:
            self.base.reusable()
        elif self.has_loads or self.reductions or self.depth > MOST_DEPTH:
            self.stored()
        return self

    def stored(self, is_local: bool = False) -> Buffer:
        if self.buffer is None:
            self._become(self.trace.once(self.statement(is_local or self.is_constant)).buffer)
        assert self.buffer
        return self.buffer

    def statement(self, is_local: bool = False) -> Statement:
        buffer = Buffer(self.shape, self.dtype, self.order, self.is_constant and is_local)
        axes = Axes(self.shape)
        loops = ", ".join(axes.names[dimension] for dimension in buffer.dimensions)
        text = f"{buffer.name}[{loops}] = {text_of(self.at(axes.index))}"
        return Statement(buffer, text, self._origins, is_local)

    def _become(self, buffer: Buffer) -> None:
        self.trace.buffers[buffer.name] = buffer
        self.buffer, self.order, self._element, self.base = buffer, buffer.order, buffer.load, None
        self.is_constant, self.has_loads, self._reductions = buffer.is_constant, True, []
        self.depth, self._origins, self._known = 0, frozenset(), {}


def converted(formula: Formula, source: str, wanted: str) -> Formula:
    if source == wanted:
        return formula
    # PyTorch wraps a float that a narrow integer cannot hold, where a cast would saturate.
    if source in FLOATS and wanted in ("i16", "i8", "u8"):
        formula = call("i64", formula)
    return call(wanted, formula)


def computed_type(dtype: str) -> str:
    return "f32" if dtype in ("f16", "bf16") else dtype
