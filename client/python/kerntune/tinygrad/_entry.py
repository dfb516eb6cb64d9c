"""Gives a GPU function the parameters that tinygrad can pass: whole buffers, then variables."""

import re
from collections.abc import Sequence

from tinygrad.uop.ops import Ops, UOp

from ._indices import is_variable
from ._operations import Untranslatable
from ._translate import Translation

OPERATIONS = {
    Ops.ADD: "({0} + {1})",
    Ops.MUL: "({0} * {1})",
    Ops.MAX: "({0} < {1} ? {1} : {0})",
    Ops.CMPLT: "({0} < {1})",
    Ops.WHERE: "({0} ? {1} : {2})",
    # C rounds toward zero.
    Ops.FLOORDIV: "(({0} - ({0} % {1} + {1}) % {1}) / {1})",
    Ops.FLOORMOD: "(({0} % {1} + {1}) % {1})",
}


def variables_of(sizes: Sequence[UOp]) -> list[UOp]:
    return [node for node in UOp.sink(*sizes).toposort() if is_variable(node)]


def _in_c(node: UOp, variables: list[UOp]) -> str:
    if node in variables:
        return f"variable{variables.index(node)}"
    if node.op is Ops.CONST:
        return str(int(node.arg))
    if node.op not in OPERATIONS:
        raise Untranslatable(f"has a length that uses the operation {node.op.name}")
    return OPERATIONS[node.op].format(*(_in_c(source, variables) for source in node.src))


def sizes_in_c(translation: Translation) -> list[str]:
    variables = variables_of(translation.sizes)
    return [_in_c(size, variables) for size in translation.sizes]


def with_entry(
    source: str,
    function: str,
    *,
    name: str,
    translation: Translation,
    scalars: list[int],
    integer: str,
    first_line: str,
) -> str:
    """Renames `function`, and has it work out its tensors' addresses and its sizes for itself."""
    views, sizes = translation.arguments, sizes_in_c(translation)
    (heading,) = re.finditer(rf"\b{function}\(([^)]*)\) {{\n", source)
    declared = heading[1].split(", ")
    # The scratch follows the tensors.
    pointers, lengths = declared[: len(views) + 1], declared[len(views) + 1 :]
    variables = [f"{integer} variable{n}" for n in range(len(variables_of(translation.sizes)))]
    lines = [f"{name}({', '.join(pointers + variables)}) {{", first_line]
    lines += [
        f"{pointer.split()[-1]} += {view.offset};"
        for pointer, view in zip(pointers, views, strict=False)
        if view.offset
    ]
    lines += [f"const {one} = {sizes[n]};" for one, n in zip(lengths, scalars, strict=True)]
    opening = "\n  ".join(filter(None, lines))
    return f"{source[: heading.start()]}{opening}\n{source[heading.end() :]}"
