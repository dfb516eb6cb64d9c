"""Makes a new graph of the nodes that PyTorch runs, with a chain for each run of kernels."""

import operator
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from torch.fx import Graph, GraphModule, Node

from .._binary import Compiled
from ._chain import Chain
from ._kernels import Kernel
from ._translate import Translation
from ._values import Buffer, Statement


def link(
    module: Any,
    translation: Translation,
    kernels: Mapping[Statement, Kernel],
    compiled: Mapping[str, Compiled],
) -> Any:
    """`compiled` is by the kernels' bodies."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    made: dict[Buffer, Node] = {}
    last_reader = {buffer: kernel for kernel in kernels.values() for buffer in kernel.inputs}

    def add_chain(run: list[Kernel]) -> None:
        written, members = dict.fromkeys(kernel.root.buffer for kernel in run), set(run)
        read = dict.fromkeys(buffer for kernel in run for buffer in kernel.inputs)
        inputs = [buffer for buffer in read if buffer not in written]
        outputs = [
            buffer
            for buffer in written
            if buffer in translation.exported or last_reader.get(buffer, run[0]) not in members
        ]
        functions = [compiled[kernel.body] for kernel in run]
        chain = Chain(run, functions, inputs, outputs, translation.device)

        def run_chain(*given: Any) -> list[Any]:
            return chain.run(*given)

        tensors = [made.get(one) or copies[translation.imported[one]] for one in chain.inputs]
        sizes = [copies[translation.symbols[size]] for size in chain.sizes]
        results = graph.call_function(run_chain, (*tensors, *sizes))
        for position, buffer in enumerate(outputs):
            made[buffer] = graph.call_function(operator.getitem, (results, position))
            if buffer in translation.exported:
                copies[translation.exported[buffer]] = made[buffer]

    steps = [step for step in translation.trace.steps if isinstance(step, Node) or step in kernels]
    for is_node, run in groupby(steps, lambda step: isinstance(step, Node)):
        own: list[Any] = list(run)
        if is_node:
            for node in own:
                copies[node] = graph.node_copy(node, copies.__getitem__)
        else:
            add_chain([kernels[statement] for statement in own])
    return GraphModule(module, graph)
