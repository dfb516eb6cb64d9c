"""Tunes six kernels with tinygrad's BEAM, TVM's MetaSchedule and kerntune, and times the winners.

It installs the peers from PyPI. tinygrad needs Clang. docs/performance.md has the method.
"""

import argparse
import json
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from cases import Case, memory_family
from compare import Cpu, Loaded, compare
from peer_process import Peer, searched
from suites.kernels import conv, gemm
from tools import Tools, default_kerntune

ROUNDS = 7


@dataclass(frozen=True)
class Contest:
    """kerntune gets `share` of the search time of whichever of the peers finds the best kernel."""

    peers: list[Peer]
    share: float
    families: list[str]


# TVM crashes as it starts to tune under apache-tvm-ffi 0.1.16.
TVM_PACKAGES = [
    "apache-tvm==0.27.0.post1",
    "apache-tvm-ffi==0.1.14.post0",
    "cloudpickle",
    "psutil",
    "tornado",
    "xgboost-cpu",
]
CONTESTS = {
    "tinygrad": Contest(
        [
            Peer(f"tinygrad {version}", "tinygrad_peer.py", [f"tinygrad=={version}"])
            for version in ("0.13.0", "0.14.0")
        ],
        share=1 / 5,
        families=["matmul", "conv", "memory"],
    ),
    "tvm": Contest(
        [Peer("TVM 0.27", "tvm_peer.py", TVM_PACKAGES)], share=1 / 10, families=["matmul", "conv"]
    ),
}


def input_shapes(case: Case) -> list[list[int]]:
    return [argument.shape for argument in case.arguments() if argument.role == "in"]


def kernels() -> list[tuple[Case, str, list[list[int]]]]:
    """Each with the operation and the shapes that peers know it by."""
    memory = {case.name: case for case in memory_family(4096)}
    products = [gemm(n, n, n) for n in (256, 1024)]
    convs = [conv(32, 64, 34, 32, 3), conv(1, 256, 56, 64, 1)]
    return [
        *((case, "product", input_shapes(case)) for case in products),
        *((case, "conv", input_shapes(case)) for case in convs),
        (memory["vecmat_4096"], "product", [[1, 4096], [4096, 4096]]),
        (memory["transpose_4096"], "permute", [[4096, 4096]]),
    ]


def hold(contest: Contest, case: Case, arguments: list[str], tools: Tools) -> str:
    cpu = Cpu(tools.threads)
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(searched(peer, arguments, tools.threads, tools.folder))
            for peer in contest.peers
        ]
        peer = min(sessions, key=lambda one: min(one.time_ms() for _ in range(3)))
        start = time.perf_counter()
        # The rest is for starting and stopping the command.
        tools.tune([case], 0.8 * contest.share * peer.seconds)
        seconds = time.perf_counter() - start
        library = tools.build(case)
        ours = Loaded(case, library, cpu)
        rounds = [(cpu.time_ms(ours.call), peer.time_ms()) for _ in range(ROUNDS)]
    ms, peer_ms = map(median, zip(*rounds, strict=True))
    checked = compare(case, library, cpu)
    if checked.status != "ok":
        raise SystemExit(f"{case.name}: {checked.cause}")
    return (
        f"{case.name:24}{peer.name:16}{peer_ms:9.3f}{ms:9.3f}{peer_ms / ms:8.2f}x"
        f"{peer.seconds:9.1f}{seconds:9.1f}{peer.seconds / seconds:8.1f}x{checked.pytorch_ms:12.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default=default_kerntune())
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression on kernel names")
    parser.add_argument("--peer", choices=CONTESTS, action="append", help="default: all")
    options = parser.parse_args()
    print(f"{'':40}  peer ms   our ms   faster   peer s    our s    ratio  PyTorch ms")
    with TemporaryDirectory() as root:
        for contest in (CONTESTS[name] for name in options.peer or CONTESTS):
            for case, operation, shapes in kernels():
                if case.family in contest.families and re.search(options.only, case.name):
                    tools = Tools(options.kerntune, "cpu", options.threads, Path(mkdtemp(dir=root)))
                    print(hold(contest, case, [operation, json.dumps(shapes)], tools), flush=True)


if __name__ == "__main__":
    main()
