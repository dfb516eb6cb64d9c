"""Remembers how a winner fared against a framework's own code, so that it is measured once."""

import hashlib
from contextlib import suppress
from enum import Enum
from typing import Generic, TypeVar

from ._program import cache_folder
from ._results import Result, identity_of

Verdict = TypeVar("Verdict", bound=Enum)


class Record(Generic[Verdict]):
    def __init__(self, verdicts: type[Verdict], rival: object, winner: Result) -> None:
        """The rival is told by its repr()."""
        identity = repr((rival, identity_of(winner)))
        self._verdicts = verdicts
        self._path = cache_folder() / "verdicts" / hashlib.sha256(identity.encode()).hexdigest()

    def read(self) -> Verdict | None:
        try:
            return self._verdicts[self._path.read_text()]
        except (OSError, KeyError, ValueError):
            return None

    def write(self, verdict: Verdict) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_text(verdict.name)
