"""Repeats a call on the CPU without its checks, if its arguments are like those of an earlier one.

A loop over the arguments would cost more than a small kernel does, so each way of calling gets a
function of its own, as source. That only tests and calls. In any doubt it passes the call on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy

from ._plan import Plan
from ._prepared import contents
from ._scratch import scratch
from ._tensors import DATA_FIELD, address_of, item_bytes, number_converter, pointer_at

# NumPy's flags for contiguous, aligned and writeable.
READABLE, WRITEABLE = 0x101, 0x501

SOURCE = """
def call(given, named):
    try:
        fits = len(given) == {positional} and len(named) == {named}
        if fits:
            {tensors} = {sources}
            fits = {tests} and (plan := plans.get(({key})))
        if fits:
            {addresses}
            {lengths} = plan.lengths
            fits = {address_tests}
    except (KeyError, RuntimeError):  # A name differs, or PyTorch's tensor is not an ordinary one.
        fits = False
    if not fits:
        return otherwise(given, named)
    {makers}
    size, space, _ = scratch.held
    if size < plan.scratch_bytes:
        space = scratch.address(plan.scratch_bytes)
    plan.function({arguments})
    {writes}
    return {results}
"""


@dataclass(frozen=True)
class Given:
    """How one argument comes."""

    source: int | str  # Its position or its name.
    kind: type
    dtype: object  # None for a number.
    is_counted: bool  # Whether PyTorch counts its writes.


@dataclass(frozen=True)
class Manner:
    """How a call is made, whatever its shapes. None stands for an output that is left out."""

    arguments: tuple[Given | None, ...]
    sizes: tuple[str, ...]  # Those that it names.


def shortcut(
    manner: Manner,
    model: Plan,
    plans: dict[tuple[object, ...], Plan],
    otherwise: Callable[..., Any],
) -> Callable[..., Any]:
    """`plans` are by the shapes of the given tensors, and then the sizes that are named."""
    scope: dict[str, Any] = {"plans": plans, "otherwise": otherwise, "contents": contents}
    scope |= {"scratch": scratch, "pointer_at": pointer_at, "address_of": address_of}
    given = {i: one for i, one in enumerate(manner.arguments) if one}
    tests = [f"type(named[{name!r}]) is int" for name in manner.sizes]
    key, addresses, address_tests, makers, state = [], [], ["True"], [], []
    for i, (argument, one) in enumerate(zip(model.arguments, manner.arguments, strict=True)):
        if one is None:
            makers.append(f"t{i}, a{i} = plan.makers[{i}]()")
            continue
        scope |= {f"kind{i}": one.kind, f"dtype{i}": one.dtype}
        tests.append(f"type(t{i}) is kind{i}")
        if one.dtype is None:
            scope[f"convert{i}"] = number_converter(argument, "cpu")
            addresses += [f"t{i} = convert{i}(t{i})", f"a{i} = address_of(t{i})"]
        elif issubclass(one.kind, numpy.ndarray):
            flags = READABLE if argument.role == "in" else WRITEABLE
            tests += [f"t{i}.dtype == dtype{i}", f"t{i}.flags.num & {flags} == {flags}"]
            addresses.append(f"a{i} = pointer_at(id(t{i}) + {DATA_FIELD}).value")
        else:
            tests += [f"t{i}.dtype is dtype{i}", f"t{i}.is_cpu", f"t{i}.is_contiguous()"]
            tests += [f"not t{i}.is_neg()", *[f"not t{i}.requires_grad"] * (argument.role != "in")]
            addresses.append(f"a{i} = t{i}.data_ptr()")
            address_tests.append(f"not a{i} % {item_bytes(argument)}")
        key += [f"t{i}.shape"] * (one.dtype is not None)
        if argument.constant:
            state += [f"contents.get(a{i})", *[f"t{i}._version"] * one.is_counted]
    address_tests += [f"not -n{i} < a{i} - a{j} < n{j}" for i, j in model.pairs]
    arguments = [*(f"a{i}" for i in range(len(model.arguments))), "space"]
    if state:
        ids = "".join(f"id(t{i}), " for i in given if model.arguments[i].constant)
        address_tests += [
            f"(entry := plan.prepared.entries.get(({ids})))",
            "plan.part in entry.parts",
        ]
        address_tests.append(f"entry.state == [{', '.join(state)}]")
        arguments.append("entry.address")

    def listed(items: Any) -> str:
        return "".join(f"{item}, " for item in items) or "()"

    sources = [one.source for one in given.values()]
    by_name = sum(isinstance(source, str) for source in sources)
    source = SOURCE.format(
        positional=len(sources) - by_name,
        named=by_name + len(manner.sizes),
        tensors=listed(f"t{i}" for i in given),
        sources=listed(f"{'named' if isinstance(s, str) else 'given'}[{s!r}]" for s in sources)
        if by_name
        else "given",
        tests=" and ".join(tests) or "True",
        key=listed([*key, *(f"named[{name!r}]" for name in manner.sizes)]),
        addresses="; ".join(addresses),
        lengths=listed(f"n{i}" for i in range(len(model.arguments))),
        address_tests=" and ".join(address_tests),
        makers="; ".join(makers),
        arguments=", ".join([*arguments, *["*plan.sizes"] * bool(model.sizes)]),
        writes="; ".join(f"contents.pop(a{i}, None)" for i in model.written),
        results=", ".join(f"t{i}" for i in model.written),
    )
    exec(source, scope)
    call: Callable[..., Any] = scope["call"]
    return call
