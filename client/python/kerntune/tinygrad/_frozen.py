"""The buffers that are promised to be constant, and what has been prepared from them."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tinygrad.device import Buffer
from tinygrad.engine import realize
from tinygrad.nn.state import get_parameters
from tinygrad.uop.ops import Ops, UOp, buffers

from .. import InputError


@dataclass
class _Promise:
    owner: "weakref.ref[Buffer]"
    keys: set[Hashable] = field(default_factory=set)  # Of what was prepared from it.


def _allocated(value: UOp) -> list[Buffer]:
    """The whole buffers that a value is made from."""
    found = (buffers.get(node) for node in value.toposort() if node.op is Ops.BUFFER)
    return [one.base for one in found if isinstance(one, Buffer) and one.is_allocated()]


class Frozen:
    """Stands in for tinygrad's `pm_exec`, to see every write. A write ends a buffer's promise."""

    def __init__(self) -> None:
        # By the id of the allocation, which is all that tinygrad passes to a runtime.
        self.promises: dict[int, _Promise] = {}
        self.prepared: dict[Hashable, Any] = {}
        self.original = realize.pm_exec
        realize.pm_exec = self  # type: ignore[assignment]

    def remove(self) -> None:
        realize.pm_exec = self.original
        self.promises.clear()
        self.prepared.clear()

    def add(self, weights: object) -> None:
        if not (tensors := get_parameters(weights)):
            raise InputError(f"there is no tinygrad tensor in this {type(weights).__name__}")
        for tensor in tensors:
            # A quantized weight stays a formula over its bytes. One that is not loaded has none.
            if not any(one.device == tensor.device for one in _allocated(tensor.uop)):
                tensor.realize()
            for buffer in _allocated(tensor.uop):
                self.promise(buffer)

    def promise(self, buffer: Buffer) -> None:
        allocation = id(buffer._buf)
        self.thaw(allocation)
        self.promises[allocation] = _Promise(weakref.ref(buffer, lambda _: self.thaw(allocation)))

    def thaw(self, allocation: int) -> None:
        if promise := self.promises.pop(allocation, None):
            for key in promise.keys:
                self.prepared.pop(key, None)

    def promise_for(self, allocation: Any) -> _Promise | None:
        """A buffer may give its allocation up and live on, and tinygrad then reuses it."""
        promise = self.promises.get(id(allocation))
        owner = promise.owner() if promise else None
        return promise if owner and owner.is_allocated() and owner._buf is allocation else None

    def slots_of(self, call: UOp) -> frozenset[int]:
        def is_frozen(argument: UOp) -> bool:
            return any(self.promise_for(one._buf) for one in _allocated(argument))

        arguments = realize.get_call_arg_uops(call) if self.promises else ()
        return frozenset(slot for slot, one in enumerate(arguments) if is_frozen(one))

    def memory_for(self, user: Hashable, places: Sequence[Any], prepare: Callable[[], Any]) -> Any:
        """None unless all are frozen. A place is an allocation, or a part of one."""
        promises = [promise for place in places if (promise := self.promise_for(place.base))]
        if len(promises) < len(places):
            return None
        key = (user, *(place.va_addr for place in places))
        if (memory := self.prepared.get(key)) is None:
            memory = self.prepared[key] = prepare()
            for promise in promises:
                promise.keys.add(key)
        return memory

    def rewrite(self, call: UOp, context: realize.ExecContext) -> Any:
        try:
            return self.original.rewrite(call, context)
        finally:
            if self.promises:
                self.thaw_written(call, context)

    def thaw_written(self, call: UOp, context: realize.ExecContext) -> None:
        arguments = realize.resolve_params(call, context.input_uops)
        if call.src[0].op in (Ops.PROGRAM, Ops.COPY):
            written = [arguments[slot] for slot in realize.get_call_outs_ins(call)[0]]
        else:  # Such as a GPU's graph, which may write whatever it can reach.
            written = [call, *arguments]
        for value in written:
            for buffer in _allocated(value):
                self.thaw(id(buffer._buf))
