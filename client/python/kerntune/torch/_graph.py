"""One graph of ATen operators, which PyTorch runs until its kernels are ready."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import BufferAOTInput, ParamAOTInput, PlainAOTInput
from torch._prims_common import suggest_memory_format
from torch.fx import Node

from .._binary import Compiled
from ._folding import fold
from ._kernels import Kernel, kernels_of
from ._link import link
from ._operator import aten, example_of
from ._ranges import ranges_of
from ._translate import Translation
from ._values import Statement
from ._weights import writes


def weight_positions(module: Any, examples: Sequence[Any]) -> set[int]:
    """Of the parameters and buffers among the inputs of a graph that is not yet of ATen's."""

    def is_buffer(node: Node) -> bool:
        return "._buffers[" in getattr(getattr(node, "_dynamo_source", None), "name", "")

    pairs = enumerate(zip(module.graph.find_nodes(op="placeholder"), examples, strict=True))
    return {i for i, (node, one) in pairs if isinstance(one, torch.nn.Parameter) or is_buffer(node)}


def _written() -> list[int]:
    """The positions of the inputs that the graph being compiled writes."""
    known = torch._guards.TracingContext.get().fw_metadata
    return [i for i in known.static_input_indices if known.input_info[i].mutates_data]


def _weights(graph: Any, positions: set[int]) -> set[Node]:
    """With literal tensors, and without those that the graph writes. PyTorch's own list also has
    tensors that merely keep their address, such as a cache."""
    inputs = graph.find_nodes(op="placeholder")
    known = torch._guards.TracingContext.get().fw_metadata
    static = {inputs[i] for i in {*known.static_input_indices} - {*_written()}}

    def is_weight(origin: Any) -> bool:
        if isinstance(origin, PlainAOTInput):
            return origin.idx in positions
        return isinstance(origin, ParamAOTInput | BufferAOTInput)

    weights = {node for node in static if is_weight(node.meta.get("desc"))}
    return weights | set(graph.find_nodes(op="get_attr"))


def _drop_empty_parts(module: Any) -> None:
    """A cache starts as an empty tensor, which would cut the chain in each layer."""
    for node in module.graph.find_nodes(op="call_function", target=aten.cat.default):
        parts = [part for part in node.args[0] if _elements(part) != 0]
        if not 0 < len(parts) < len(node.args[0]):
            continue
        # The empty ones have a say in the result's type and layout.
        layouts = {suggest_memory_format(example_of(part)) for part in parts}
        types = {example_of(part).dtype for part in node.args[0]}
        if len(types) == 1 and layouts == {torch.contiguous_format}:
            node.update_arg(0, parts)
    module.graph.eliminate_dead_code()
    module.recompile()


def _elements(node: Node) -> int | None:
    count = example_of(node).numel()
    return count if isinstance(count, int) else None


def _device_of(graph: Any) -> Any:
    """Operators on any other stay with PyTorch."""
    examples = map(example_of, graph.nodes)
    devices = (one.device for one in examples if isinstance(one, torch.Tensor))
    return next((one for one in devices if one.type == "cuda"), torch.device("cpu"))


class Graph:
    """It is made while PyTorch compiles, since it adds guards."""

    translation: Translation
    kernels: dict[Statement, Kernel]

    def __init__(self, module: Any, frozen: set[int] | None, on_wait: Callable[[], None]) -> None:
        _drop_empty_parts(module)
        self.module, self.device = module, _device_of(module.graph)
        self.ranges = ranges_of(module.graph)
        self._frozen = set() if frozen is None else _weights(module.graph, frozen)
        self._written = _written() if frozen is not None else []
        self._left: dict[Node, str] = {}
        self._on_wait = on_wait
        self._forward: Callable[..., Any] = self._wait

    def run(self, *inputs: Any) -> Any:
        if self._written:  # Another graph may take them as frozen.
            writes.note(inputs[i] for i in self._written)
        return self._forward(*inputs)

    def _wait(self, *inputs: Any) -> Any:
        self._on_wait()
        return self.module.forward(*inputs)

    def translate(self) -> None:
        graph, sizes = self.module.graph, self.ranges.keys()
        known = fold(self.module)
        self.translation = Translation(graph, self._frozen, self._left, known, self.device, sizes)
        self.kernels = kernels_of(self.translation, self.ranges)

    def leave(self, faults: Mapping[str, str]) -> None:
        """Gives PyTorch the operators of the kernels with those bodies."""
        failed = [kernel for kernel in self.kernels.values() if kernel.body in faults]
        for kernel in failed:
            self._left |= dict.fromkeys(kernel.origins, faults[kernel.body])
        if failed:
            self.translate()

    def start(self, compiled: Mapping[str, Compiled] | None) -> None:
        """With no kernels, PyTorch keeps all of it."""
        module = self.module
        if compiled is not None:
            module = link(module, self.translation, self.kernels, compiled)
        self._forward = module.forward

    def count_ours(self) -> int:
        return sum(node.target is not operator.getitem for node in self.translation.translated)

    def count_left(self) -> Counter[str]:
        return Counter(f"{node.target} {why}" for node, why in self.translation.left.items())
