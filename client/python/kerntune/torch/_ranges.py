"""The ranges for which a graph's symbolic sizes are tuned."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ._kernels import Ranges
from ._operator import example_of, size_of

# Ends of parts, so that a range which grows keeps its results.
ENDS = [2 * 4**power for power in range(1, 15)]
MOST_UNSEEN = 2048
# Sizes that have not been seen are tuned for only while tensors stay this small.
MOST_ELEMENTS = 1 << 22


def merge_equal_sizes(examples: Sequence[Any]) -> None:
    """Each tensor comes with symbols of its own, so a cache's keys and values have two lengths.
    Guards make those that are equal now one symbol, as `dynamic=True` does."""
    first: dict[int, Any] = {}
    for size in examples:
        if isinstance(size, torch.SymInt) and size.node.has_hint():
            bool(size == first.setdefault(size.node.hint, size))


def ranges_of(graph: Any) -> Ranges:
    """It adds guards, so that PyTorch compiles the graph again for a size outside them."""
    examples = [example_of(node) for node in graph.nodes]
    symbols = {
        size.node.expr: size
        for size in map(example_of, graph.find_nodes(op="placeholder"))
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.has_hint()
    }
    counts = {
        math.prod(map(size_of, one.shape)) for one in examples if isinstance(one, torch.Tensor)
    }
    varying = [
        count for count in counts if not isinstance(count, int) and count.free_symbols <= {*symbols}
    ]

    def ends_for(limit: int) -> dict[Any, int]:
        return {
            symbol: next((end for end in ENDS if end >= max(limit, size.node.hint)), 2**31 - 1)
            for symbol, size in symbols.items()
        }

    def fits(limit: int) -> bool:
        return all(count.xreplace(ends_for(limit)) <= MOST_ELEMENTS for count in varying)

    ends = ends_for(max((end for end in ENDS if end <= MOST_UNSEEN and fits(end)), default=0))
    ranges = {}
    for symbol, size in symbols.items():
        known = size.node.shape_env.var_to_range[symbol]
        low = int(max(known.lower, min(size.node.hint, 1)))
        high = int(min(known.upper, ends[symbol]))
        if bool(low <= size) and bool(size <= high):
            ranges[symbol] = low, high
    return ranges
