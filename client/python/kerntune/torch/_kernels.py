"""Groups statements into kernels, and writes their text."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from .._formula import text_of
from ._indices import formula_of, renumbered, size_name
from ._translate import Translation
from ._values import Buffer, Statement

# For each run-time size, its least and its most.
Ranges = Mapping[Any, tuple[int, int]]


@dataclass(eq=False)
class Kernel:
    root: Statement
    inputs: list[Buffer]
    sizes: list[Any]
    body: str  # Equal for kernels that differ only in their tensors.
    origins: frozenset[Any]

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.inputs, self.root.buffer]


def _declaration(role: str, buffer: Buffer) -> str:
    lengths = ", ".join(text_of(formula_of(buffer.shape[d])) for d in buffer.dimensions)
    notes = ["constant" * buffer.is_constant, buffer.test_range] if role == "in" else []
    return " ".join([f"{role} {buffer.name}: {buffer.dtype}[{lengths}]", *filter(None, notes)])


def _kernel(statements: list[Statement], buffers: Mapping[str, Buffer], ranges: Ranges) -> Kernel:
    *others, root = statements
    own = {one.buffer.name for one in statements}
    read = dict.fromkeys(name for one in statements for name in one.reads())
    inputs = [buffers[name] for name in read if name not in own]
    lines = [
        *(_declaration("in", buffer) for buffer in inputs),
        *(_declaration("tmp", one.buffer) for one in others),
        _declaration("out", root.buffer),
        *(one.text for one in statements),
    ]
    named = {size_name(size): size for size in ranges}
    used = dict.fromkeys(re.findall(r"\bn\d+", "\n".join(lines)))
    lines[:0] = [f"size {name} = range{ranges[named[name]]}" for name in used]
    body = reduce(renumbered, "bxn", "".join(f"  {line}\n" for line in lines))
    origins = frozenset().union(*(one.origins for one in statements))
    return Kernel(root, inputs, [named[name] for name in used], body, origins)


def kernels_of(translation: Translation, ranges: Ranges) -> dict[Statement, Kernel]:
    """By their last statements. Work on constants is repeated in each kernel that reads it."""
    members: dict[Statement, list[Statement]] = {}
    readers: dict[str, dict[Statement, None]] = defaultdict(dict)
    for statement in reversed(translation.statements()):
        buffer = statement.buffer
        roots = list(readers[buffer.name])
        is_wanted = buffer in translation.exported or bool(statement.complaint)
        may_join = statement.is_local and (len(roots) == 1 or buffer.is_constant)
        if is_wanted or (roots and not may_join):
            roots, members[statement] = [statement], []
        for root in roots:
            members[root].append(statement)
            for name in statement.reads():
                readers[name][root] = None
    buffers = translation.trace.buffers
    return {root: _kernel(own[::-1], buffers, ranges) for root, own in reversed(members.items())}
