"""Times each kernel beside the operators of PyTorch that it stands for."""

import operator
import time
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._binary import Compiled
from .._verdicts import Record
from ._chain import Chain
from ._graph import Graph
from ._kernels import Kernel
from ._memory import dtype_of, layout_of
from ._operator import example_of, hint_of

ROUNDS = 5
# Leaving a kernel cuts its chain, and makes its neighbours convert their layouts.
LEAST_RATIO = 1.25
LEAST_SECONDS = 50e-6


class Verdict(Enum):
    OURS = "is ours"
    SLOWER = "is in a kernel that PyTorch runs faster"


def _filled(shape: Sequence[int], strides: Sequence[int], dtype: Any, device: Any) -> Any:
    """Integers are 0, so that they can be indices."""
    size = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    memory = torch.full([size], 0.5 if dtype.is_floating_point else 0, dtype=dtype, device=device)
    return memory.as_strided(shape, strides)


def _stand_in(example: Any) -> Any:
    if isinstance(example, list | tuple):
        return [*map(_stand_in, example)]
    if not isinstance(example, torch.Tensor):
        return hint_of(example)
    shape, strides = _stand_in([example.shape, example.stride()])
    return _filled(shape, strides, example.dtype, example.device)


def _theirs(nodes: list[Node]) -> Callable[[], object]:
    graph = torch.fx.Graph()
    given: list[Any] = []
    copies: dict[Node, Node] = {}

    def copy_of(node: Node) -> Node:
        if node.target is operator.getitem and node.args[0] in copies:
            return graph.node_copy(node, copy_of)
        if node not in copies:
            copies[node] = graph.placeholder(f"input{len(given)}")
            given.append(_stand_in(example_of(node)))
        return copies[node]

    for node in nodes:
        copies[node] = graph.node_copy(node, copy_of)
    graph.output(copies[nodes[-1]])
    forward = GraphModule(torch.nn.Module(), graph).forward
    return lambda: forward(*given)


def _ours(graph: Graph, kernel: Kernel, compiled: Compiled) -> Callable[[], object]:
    sizes = {size: hint_of(example_of(graph.translation.symbols[size])) for size in kernel.sizes}
    chain = Chain([kernel], [compiled], kernel.inputs, [kernel.root.buffer], graph.device)
    given = [_filled(*layout_of(one, sizes), dtype_of(one), graph.device) for one in chain.inputs]
    return lambda: chain.run(*given, *sizes.values())


def _seconds(call: Callable[[], object], device: Any) -> float:
    start = time.perf_counter()
    call()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def _hold(ours: Callable[[], object], theirs: Callable[[], object], device: Any) -> Verdict:
    """The first round prepares and warms. PyTorch must then stay ahead through all the others."""
    our_best = their_best = float("inf")
    for number in range(1 + ROUNDS):
        our_best = min(our_best, _seconds(ours, device))
        their_best = min(their_best, _seconds(theirs, device))
        if number and our_best < LEAST_RATIO * their_best + LEAST_SECONDS:
            return Verdict.OURS
    return Verdict.SLOWER


def losers(graphs: list[Graph], compiled: Mapping[str, Compiled], may_time: bool) -> dict[str, str]:
    """By their bodies, with the reason."""
    kernels = {one.body: (graph, one) for graph in graphs for one in graph.kernels.values()}
    lost = {}
    for body, (graph, kernel) in kernels.items():
        if kernel.root.complaint:
            continue
        record = Record(Verdict, torch.__version__, compiled[body].result)
        verdict = record.read()
        if verdict is None and may_time:
            ours = _ours(graph, kernel, compiled[body])
            try:
                verdict = _hold(ours, _theirs(sorted(kernel.origins)), graph.device)
            except RuntimeError:  # The stand-ins do not suit it, as when it divides by an integer.
                verdict = Verdict.OURS
            record.write(verdict)
        if verdict is Verdict.SLOWER:
            lost[body] = verdict.value
    return lost
