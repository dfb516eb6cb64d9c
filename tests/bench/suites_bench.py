"""Runs deploy/benchmark on the CPU with the repository's suites. See docs/performance.md."""

import sys
from collections.abc import Callable
from dataclasses import replace
from math import inf

import against_pytorch
from cases import Case
from suites.cliffs import cliffs
from suites.general import awkward, big, operators, resnet50, speed
from suites.language_models import transformer

Suite = Callable[[], list[Case]]

SHORTEST_MS = 0.05  # Below this, PyTorch's time is mostly the overhead of its call.
UNLIKE_ALGORITHMS = ("cumsum", "block_circulant")  # They are checked, but never ranked.


def suite(cases: Suite, seconds: float = 10) -> Suite:
    def adjusted(case: Case) -> Case:
        shortest = inf if case.name.startswith(UNLIKE_ALGORITHMS) else SHORTEST_MS
        return replace(case, seconds=seconds, ranked_from_ms=shortest)

    return lambda: [adjusted(case) for case in cases()]


SUITES = {
    "speed": suite(speed),
    "big": suite(big, seconds=60),
    "operators": suite(operators),
    "awkward": suite(awkward),
    "resnet50": suite(resnet50, seconds=5),
    "resnet50_b64": suite(lambda: resnet50(64), seconds=40),
    "transformer": suite(transformer),
    "cliffs": suite(cliffs),
}

if __name__ == "__main__":
    defaults = ["--device=cpu", "--pooled", "--suite=speed"]
    sys.exit(against_pytorch.main(defaults + sys.argv[1:], SUITES))
