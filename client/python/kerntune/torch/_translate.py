"""Walks a graph of ATen operators, and gives each node to a formula or to PyTorch."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate

from .._formula import Formula, call
from . import _attention, _norms, _windows  # noqa: F401  They fill the table.
from ._folding import Known
from ._indices import Index, Untranslatable, formula_of
from ._operator import (
    DTYPES,
    ELEMENTWISE,
    TRANSLATIONS,
    Call,
    aten,
    example_of,
    order_of,
    require,
    size_of,
)
from ._values import Buffer, Statement, Trace, Value


def _is_alias(node: Node) -> bool:
    """Whether it shares the memory of its first argument."""
    if node.target is operator.getitem:
        return _is_alias(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def _shared_nodes(nodes: list[Node]) -> set[Node]:
    """Those that several formulas read. Elementwise work that joins up again is one formula."""
    root: dict[Node, Node] = {}
    for node in reversed(nodes):
        roots = {root[user] for user in node.users}
        is_elementwise = all(
            (user.target in ELEMENTWISE or user.target is operator.getitem) for user in node.users
        )
        root[node] = roots.pop() if len(roots) == 1 and is_elementwise else node
    return {node for node in nodes if root[node] is node and len(node.users) > 1}


def _linear(own: Call, known: Known) -> Value:
    def element(index: Sequence[Index]) -> Formula:
        terms = (part * step for part, step in zip(index, known.steps or (), strict=True))
        return call(own.dtype, sum(terms, Index((), known.first)).formula())

    return Value(own.trace, own.shape, own.dtype, element)


class Translation:
    """`left` names nodes that must stay with PyTorch, with the reasons. It gains the others."""

    def __init__(
        self,
        graph: Any,
        frozen: Collection[Node],
        left: Mapping[Node, str],
        known: Mapping[Node, Known],
        device: Any,
        sizes: Collection[Any],
    ) -> None:
        self.trace, self.left = Trace(), dict(left)
        # Buffers that are PyTorch's tensors: those that kernels read, and those that they write.
        self.imported: dict[Buffer, Node] = {}
        self.exported: dict[Buffer, Node] = {}
        self.symbols = {
            example_of(node).node.expr: node
            for node in graph.find_nodes(op="placeholder")
            if isinstance(example_of(node), torch.SymInt) and example_of(node).node.expr in sizes
        }
        self.translated: set[Node] = set()
        self._frozen, self._known, self.device = frozen, known, device
        self._values: dict[Node, Any] = {}
        self._real: set[Node] = set()
        # A formula reads its tensors late, so they must not change meanwhile.
        schemas = [getattr(node.target, "_schema", None) for node in graph.nodes]
        self._is_functional = not any(schema and schema.is_mutable for schema in schemas)
        shared = _shared_nodes(list(graph.nodes))
        for node in graph.nodes:
            self._visit(node)
            if node in shared and isinstance(value := self._values.get(node), Value):
                value.reusable()

    def _visit(self, node: Node) -> None:
        self.trace.node = node
        if node.target is operator.getitem and node.args[0] in self.translated:
            if node.users:
                self._values[node] = self._values[node.args[0]][node.args[1]]
                self.translated.add(node)
            return
        if isinstance(node.target, torch._ops.OpOverload) and node not in self.left:
            results = example_of(node)
            results = results if isinstance(results, list | tuple) else [results]
            if results and isinstance(results[0], torch.Tensor):
                try:
                    self._values[node] = self._translate(node, results[0])
                    self.translated.add(node)
                    return
                except Untranslatable as reason:
                    self.left[node] = str(reason)
        self._make_real(node)

    def _translate(self, node: Node, result: Any) -> Any:
        known = self._known.get(node)
        is_linear = known is not None and known.steps is not None
        require(is_linear or node.target in TRANSLATIONS, "is not translated")
        require(self._is_functional, "is in a graph that writes in place")
        own = Call(self.trace, self._shape_of(result), DTYPES[result.dtype], node)
        is_dense = order_of(result) is not None and size_of(result.storage_offset()) == 0
        require(is_dense or _is_alias(node), "gives a tensor with gaps")
        if known and is_linear:
            value = _linear(own, known)
        else:
            arguments, options = map_aggregate((node.args, node.kwargs), self._argument)
            value = TRANSLATIONS[node.target](own, *arguments, **options)
        if known:
            value.bounds = known.low, known.high
        return value

    def _size(self, size: Any) -> Any:
        size = size_of(size)
        known = isinstance(size, int) or size.free_symbols <= self.symbols.keys()
        require(known, "has a size that depends on data")
        formula_of(size)
        return size

    def _shape_of(self, tensor: Any) -> tuple[Any, ...]:
        require(tensor.device == self.device, f"runs on {tensor.device}")
        require(tensor.dtype in DTYPES, f"works on {tensor.dtype}")
        require(tensor.layout is torch.strided, "works on a sparse tensor")
        shape = tuple(map(self._size, tensor.shape))
        require(0 not in shape, "works on an empty tensor")
        return shape

    def _argument(self, argument: Any) -> Any:
        if not isinstance(argument, Node):
            return argument
        example = example_of(argument)
        if isinstance(example, torch.SymInt | int):
            return self._size(example)
        require(isinstance(example, torch.Tensor), "takes a float that varies")
        if argument not in self._values:
            shape, order = self._shape_of(example), order_of(example)
            require(not example.is_neg(), "works on a negated view")
            # A view of a weight may not be aligned as a GPU needs.
            is_aligned = self.device.type == "cpu" or size_of(example.storage_offset()) == 0
            is_fixed = all(isinstance(length, int) for length in shape)
            is_constant = argument in self._frozen and order is not None and is_aligned and is_fixed
            order = order or tuple(range(len(shape)))
            buffer = Buffer(shape, DTYPES[example.dtype], order, is_constant)
            self.imported[buffer] = argument
            self._values[argument] = Value.of_buffer(self.trace, buffer)
        return self._values[argument]

    def _make_real(self, node: Node) -> None:
        """Gives PyTorch the node's result, with the strides that it expects."""
        if node in self._real:
            return
        self._real.add(node)
        if node in self.translated and not _is_alias(node):
            self.exported[self._own_buffer(node)] = node
            return
        for source in node.all_input_nodes:
            self._make_real(source)
        self.trace.steps.append(node)

    def _own_buffer(self, node: Node) -> Buffer:
        value: Value = self._values[node]
        order = order_of(example_of(node)) or tuple(range(len(value.shape)))
        if not value.buffer:
            value.order = order
        buffer = value.stored()
        is_taken = buffer in self.imported or buffer in self.exported or buffer.is_constant
        if buffer.dimensions == [d for d in order if value.shape[d] != 1] and not is_taken:
            return buffer
        self.trace.node = node
        copy = Value(self.trace, value.shape, value.dtype, value.at, [value], order=order)
        return self.trace.add(copy.statement()).buffer

    def statements(self) -> list[Statement]:
        return [step for step in self.trace.steps if isinstance(step, Statement)]
