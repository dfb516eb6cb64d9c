"""Finds the integers and masks that depend on no input, such as positions.

One that turns out to be linear in its indices gets that as its formula, however it was computed.
A mask that is made from such positions is then one whose blocks attention can skip.
"""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ._operator import DTYPES, aten, example_of

MOST_ELEMENTS = 1 << 18
# Far enough from the ends of i64 that a formula's terms cannot wrap.
MOST_MAGNITUDE = 1 << 40


@dataclass(frozen=True)
class Known:
    low: int
    high: int
    first: int
    steps: list[int] | None  # For each dimension, if it is linear.


def _known(tensor: Any) -> Known | None:
    values = tensor.long()
    low, high, first = int(values.min()), int(values.max()), int(values.flatten()[0])
    if max(-low, high) > MOST_MAGNITUDE:
        return None
    changes = [values.diff(dim=d).flatten() for d in range(values.dim())]
    if not all(bool((one == one[:1]).all()) for one in changes):
        return Known(low, high, first, None)
    return Known(low, high, first, [int(one[0]) if len(one) else 0 for one in changes])


def _is_foldable(node: Node) -> bool:
    example = example_of(node)
    return (
        isinstance(node.target, torch._ops.OpOverload)
        and node.target.namespace == "aten"
        and torch.Tag.nondeterministic_seeded not in node.target.tags
        and not node.target._schema.is_mutable
        and "empty" not in node.target.name()
        and isinstance(example, torch.Tensor)
        and example.layout is torch.strided
        and isinstance(example.numel(), int)
        and 0 < example.numel() <= MOST_ELEMENTS
        # Floats would depend on how the device rounds.
        and example.dtype in DTYPES
        and not example.dtype.is_floating_point
    )


def fold(module: Any) -> dict[Node, Known]:
    values: dict[Node, Any] = {}
    for node in filter(_is_foldable, module.graph.nodes):
        if node.target is aten.lift_fresh_copy.default and node.args[0].op == "get_attr":
            values[node] = operator.attrgetter(node.args[0].target)(module).cpu()
        elif all(source in values for source in node.all_input_nodes):
            arguments, options = map_arg((node.args, node.kwargs), values.__getitem__)
            here = {"device": "cpu"} if "device" in options else {}
            try:
                values[node] = node.target(*arguments, **{**options, **here})
            except (IndexError, RuntimeError):  # The model's call will fail in the same way.
                continue
    return {node: known for node, value in values.items() if (known := _known(value))}
