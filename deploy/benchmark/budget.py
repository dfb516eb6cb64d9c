"""Keeps a part of the benchmark within its time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

# On top of any time that a step is given.
PATIENCE_SECONDS = 90
# Kept back for building, checking and timing what is left: for each kernel, and once.
RESERVE_SECONDS_EACH = 6
RESERVE_SECONDS = 60


@dataclass(frozen=True)
class Budget:
    end: float = inf  # By time.monotonic().

    def left(self) -> float:
        return max(0, self.end - time.monotonic())

    def timeout(self, seconds: float = 0) -> float:
        """For a step that is given that long. If it hangs, time remains for the others."""
        return min(self.left(), 1.1 * seconds + min(PATIENCE_SECONDS, self.left() / 2))

    def share(self, dues: Sequence[float]) -> float:
        """For tuning the first of the kernels that are left. It gets less if the run is late."""
        spare = self.left() - RESERVE_SECONDS - RESERVE_SECONDS_EACH * len(dues)
        return max(1, dues[0] * min(1, spare / sum(dues)))


UNLIMITED = Budget()
