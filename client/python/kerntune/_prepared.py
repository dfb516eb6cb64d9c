"""What the prepare step has made of each set of constant tensors, for as long as they live."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._tensors import is_counted

# By address, an object that stands for the values there. A kernel that writes there removes it.
contents: dict[int, object] = {}


@dataclass(slots=True)
class Entry:
    state: list[object]
    memory: Any
    address: int
    watchers: object
    parts: set[object] = field(default_factory=set)  # Those whose shares are filled.


class Prepared:
    """For one kernel on one device."""

    def __init__(self, constants: Sequence[int], allocate: Callable[[], tuple[Any, int]]) -> None:
        self._constants, self._allocate = constants, allocate
        self.entries: dict[tuple[int, ...], Entry] = {}
        self._lock = threading.Lock()

    def entry_for(self, tensors: Sequence[Any], addresses: Sequence[int]) -> Entry:
        key = tuple(id(tensors[i]) for i in self._constants)
        state: list[object] = []
        for i in self._constants:
            state.append(contents.setdefault(addresses[i], object()))
            state += [tensors[i]._version] if is_counted(tensors[i]) else []
        if (entry := self.entries.get(key)) and entry.state == state:
            return entry
        watchers = [self._watch(tensors[i], addresses[i], key) for i in self._constants]
        entry = self.entries[key] = Entry(state, *self._allocate(), watchers)
        return entry

    def fill(self, entry: Entry, part: object, prepare: Callable[[], object]) -> None:
        with self._lock:
            if part not in entry.parts:
                prepare()
                entry.parts.add(part)

    def _watch(self, tensor: object, address: int, key: tuple[int, ...]) -> object:
        entries = self.entries

        def forget(_: object) -> None:
            entries.pop(key, None)
            contents.pop(address, None)

        return weakref.ref(tensor, forget)
