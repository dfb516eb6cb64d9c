"""The prepared memory of a chain's kernels, for each set of weights."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._binary import Compiled
from .._plan import allocate
from .._tensors import is_counted
from ._memory import padded

_version_of = attrgetter("_version")


@dataclass
class Share:
    """What one kernel has made of its weights."""

    memory: Any
    address: int
    parts: set[int | None] = field(default_factory=set)  # Those that are filled.


@dataclass
class Binding:
    versions: list[int]
    marks: list[int]
    checked_at: int  # When the marks were last compared.
    shares: list[Share]
    bases: list[int]  # The addresses of the weights, and then of the shares.
    watchers: list[object]
    ready: set[object] = field(default_factory=set)  # The plans whose parts are all filled.


# The graphs of one model, such as those for its several sizes, have many kernels in common.
_shares: weakref.WeakValueDictionary[object, Share] = weakref.WeakValueDictionary()


class _Writes:
    """Those that PyTorch does not count: by a fused optimizer, or in inference mode."""

    clock = 0
    _marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def note(self, tensors: Iterable[Any]) -> None:
        self.clock += 1
        self._marks.update({tensor.untyped_storage(): self.clock for tensor in tensors})

    def note_step(self, optimizer: Any, *_: Any) -> None:
        if _shares:
            fused = [group for group in optimizer.param_groups if group.get("fused")]
            self.note(weight for group in fused for weight in group["params"])

    def marks(self, tensors: Iterable[Any]) -> list[int]:
        return [self._marks.get(tensor.untyped_storage(), 0) for tensor in tensors]


writes = _Writes()
register_optimizer_step_post_hook(torch.compiler.disable(writes.note_step))


def _versions(weights: Sequence[Any]) -> list[int]:
    try:
        return [*map(_version_of, weights)]
    except RuntimeError:
        return [weight._version if is_counted(weight) else 0 for weight in weights]


class Weights:
    def __init__(self, users: Sequence[tuple[Compiled, list[int]]], device: str) -> None:
        """`users` has each kernel with constants, and their positions among the weights."""
        self._users, self._device = users, device
        self._bindings: dict[tuple[int, ...], Binding] = {}

    def binding(self, weights: Sequence[Any]) -> Binding:
        """A model has hundreds of weights, so the usual case has no loop in Python."""
        addresses, versions = tuple(map(torch.Tensor.data_ptr, weights)), _versions(weights)
        binding = self._bindings.get(addresses)
        if binding and binding.versions == versions and binding.checked_at == writes.clock:
            return binding
        clock, marks = writes.clock, writes.marks(weights)
        if binding and (binding.versions, binding.marks) == (versions, marks):
            binding.checked_at = clock
        else:
            shares = self._shares_for(weights, list(zip(versions, marks, strict=True)))
            # A storage's Python object lives as long as its memory.
            bindings = self._bindings
            watchers: list[object] = [
                weakref.ref(weight.untyped_storage(), lambda _: bindings.pop(addresses, None))
                for weight in weights
            ]
            bases = [*addresses, *(share.address for share in shares)]
            binding = bindings[addresses] = Binding(versions, marks, clock, shares, bases, watchers)
        return binding

    def _shares_for(self, weights: Sequence[Any], versions: list[Any]) -> list[Share]:
        states = [
            (weakref.ref(weight.untyped_storage()), weight.data_ptr(), version)
            for weight, version in zip(weights, versions, strict=True)
        ]
        keys = [(one.binary, one.position, *(states[i] for i in own)) for one, own in self._users]
        shares = {key: share for key in keys if (share := _shares.get(key))}
        sizes = {
            key: padded(one.prepared_bytes)
            for key, (one, _) in zip(keys, self._users, strict=True)
            if key not in shares
        }
        # In one block, which can have huge pages.
        memory, address = allocate(sum(sizes.values()), self._device)
        for key, size in sizes.items():
            shares[key] = _shares[key] = Share(memory, address)
            address += size
        return [shares[key] for key in keys]
