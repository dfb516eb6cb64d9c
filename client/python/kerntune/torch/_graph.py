"""One graph of ATen operators, which PyTorch runs until its kernels are ready."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Node

from .._binary import Compiled
from ._folding import fold
from ._kernels import Kernel, kernels_of
from ._link import link
from ._operator import aten, example_of
from ._ranges import ranges_of
from ._translate import Translation
from ._values import Statement


def _weights(graph: Any) -> set[Node]:
    """Parameters, buffers and literal tensors, except those that the graph writes."""
    inputs = graph.find_nodes(op="placeholder")
    known = torch._guards.TracingContext.get().fw_metadata
    static = {inputs[i] for i in known.static_input_indices if not known.input_info[i].mutates_data}
    return static | set(graph.find_nodes(op="get_attr"))


def _drop_empty_parts(module: Any) -> None:
    """A cache starts as an empty tensor, which would cut the chain in each layer."""
    for node in module.graph.find_nodes(op="call_function", target=aten.cat.default):
        parts = [part for part in node.args[0] if _elements(part) != 0]
        if parts and len({example_of(part).dtype for part in node.args[0]}) == 1:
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

    def __init__(self, module: Any, freezes: bool, on_wait: Callable[[], None]) -> None:
        _drop_empty_parts(module)
        self.module, self.device = module, _device_of(module.graph)
        self.ranges = ranges_of(module.graph)
        self._frozen = _weights(module.graph) if freezes else set()
        self._left: dict[Node, str] = {}
        self._on_wait = on_wait
        self._forward: Callable[..., Any] = self._wait

    def run(self, *inputs: Any) -> Any:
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
