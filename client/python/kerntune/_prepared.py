"""What the prepare step has made of each set of constant tensors, for as long as they live."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ._tensors import is_torch


def _state_of(tensor: Any) -> object:
    """PyTorch counts writes in place, except to a tensor that was made in inference mode."""
    if not is_torch(tensor):
        return tensor.ctypes.data
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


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
