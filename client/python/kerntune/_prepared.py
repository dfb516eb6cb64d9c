"""What the prepare step has made of each set of constant tensors, for as long as they live."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ._tensors import is_torch


class _Contents:
    """Stands for the values at one address, until a kernel writes there."""


_contents: weakref.WeakValueDictionary[int, _Contents] = weakref.WeakValueDictionary()


def note_write(address: int) -> None:
    _contents.pop(address, None)


def _state_of(tensor: Any) -> object:
    """PyTorch counts its writes in place, except to a tensor that was made in inference mode."""
    address = tensor.data_ptr() if is_torch(tensor) else tensor.ctypes.data
    is_counted = is_torch(tensor) and not tensor.is_inference()
    return _contents.setdefault(address, _Contents()), tensor._version if is_counted else 0


class Prepared:
    def __init__(self) -> None:
        self._entries: dict[tuple[int, ...], tuple[object, Any, object]] = {}

    def memory_for(self, constants: Sequence[Any], prepare: Callable[[], Any]) -> Any:
        """Two threads may both prepare, but each has memory of its own."""
        key, state = tuple(map(id, constants)), list(map(_state_of, constants))
        if (entry := self._entries.get(key)) and entry[0] == state:
            return entry[1]
        memory, entries = prepare(), self._entries
        watchers = [weakref.ref(one, lambda _: entries.pop(key, None)) for one in constants]
        entries[key] = state, memory, watchers
        return memory
