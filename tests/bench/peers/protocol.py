"""How a peer talks to peer_process.py.

Its arguments are an operation, its inputs as JSON, and a thread count. It prints the
seconds that it searched, and then answers each line of input with its winner's time in ms.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Shapes = list[list[int]]
# Runs the winner once, and gives the seconds that the peer itself measured.
Timer = Callable[[], float]

SPELL_SECONDS = 0.1


def serve(tune: Callable[[str, Any, int], Timer]) -> None:
    # Peers log to standard output.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    start = time.perf_counter()
    timer = tune(sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3]))
    print(time.perf_counter() - start, file=answers)
    for _ in sys.stdin:
        times: list[float] = []
        until = time.perf_counter() + SPELL_SECONDS
        while len(times) < 3 or time.perf_counter() < until:
            times.append(timer())
        print(1e3 * min(times), file=answers)
