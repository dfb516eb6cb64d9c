#!/usr/bin/env python3
"""Checks kernels against PyTorch, then tunes them from an empty cache and times both sides.

Rows go to standard output, and progress to standard error. A speed above 1 beats PyTorch. The exit
status is 1 if any kernel is wrong or fails, and 2 if the benchmark cannot start.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from pathlib import Path

STARTED = time.monotonic()  # Before the slow import.

try:
    import torch
    from tools import ToolError, Tools, default_kerntune
except ImportError as missing:
    print(f"error: this needs Python 3.11, NumPy and PyTorch: {missing}", file=sys.stderr)
    sys.exit(2)

from awake import gpus_awake  # noqa: E402
from budget import Budget  # noqa: E402
from cases import Case  # noqa: E402
from compare import Cpu, Cuda, Device  # noqa: E402
from parts import CHECK, NAMES, Subject, subjects_of  # noqa: E402
from passes import Pass  # noqa: E402
from report import Output, Report  # noqa: E402

# A little is left for ending a kernel that hangs.
CHECK_SECONDS = 2 * 60 - 5
PART_SECONDS = 8 * 60 - 5

Suites = Mapping[str, Callable[[], list[Case]]]
Parts = Mapping[str, Sequence[Subject]]


def run_parts(parts: Parts, options: argparse.Namespace, tools: Tools) -> bool:
    """Returns whether every kernel was right."""

    def open_device() -> Device:
        device = Cuda() if options.device == "cuda" else Cpu(tools.threads)
        device.rounds = 1 if options.tiny else device.rounds
        return device

    output = Output(options.json, tools.folder / "rows.jsonl")
    output.print_target(tools.target, tools.threads)
    is_right, start = True, STARTED
    for name, subjects in parts.items():
        own, report = copy(tools), Report(name, output)
        if not (options.seconds or options.pooled):
            own.budget = Budget(start + (CHECK_SECONDS if name == CHECK else PART_SECONDS))
        if name == CHECK:
            own.folder /= CHECK  # Its baselines must not pass for winners later.
            Pass(own, report, open_device).check(subjects)
        else:
            Pass(own, report, open_device).measure(subjects, options.seconds, options.pooled)
        is_right &= report.finish(time.monotonic() - start)
        start = time.monotonic()
    return is_right


def make_parser(suites: Suites) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=["bundle", *suites], default="bundle", help="default: bundle")
    add("--part", choices=NAMES, action="append", help="may be repeated (default: all, in order)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="default: cuda")
    add("--only", default="", metavar="REGEX", help="take the kernels or families that match")
    add("--seconds", type=float, help="tune each kernel this long, with no limit on the whole")
    add("--pooled", action="store_true", help="tune a part as one job, which shares out its time")
    add("--tiny", action="store_true", help="rehearse at tiny sizes, with one round of timing")
    add("--threads", type=int, help="for a CPU (default: all cores)")
    add("--json", action="store_true", help="print one JSON object a line")
    add("--keep", type=Path, metavar="FOLDER", help="a new one, for the database and the kernels")
    add("--kerntune", default=default_kerntune(), metavar="PATH")
    return parser


def parse_options(arguments: list[str], suites: Suites) -> tuple[argparse.Namespace, Parts]:
    parser = make_parser(suites)
    options = parser.parse_args(arguments)
    if options.seconds is not None and not options.seconds >= 0.001:
        parser.error("--seconds must be positive")
    if options.threads is not None and (options.threads < 1 or options.device != "cpu"):
        parser.error("--threads must be positive, and needs --device cpu")
    try:
        only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    every: Parts
    if options.suite == "bundle":
        scale = "tiny" if options.tiny else options.device
        every = {
            name: subjects_of(name, scale) for name in NAMES if name in (options.part or NAMES)
        }
        options.keep = options.keep or Path(time.strftime("kerntune-results/%Y%m%d-%H%M%S"))
    elif options.part or options.tiny:
        parser.error("--part and --tiny are for --suite bundle")
    else:
        every = {options.suite: suites[options.suite]()}
    chosen = {
        name: [one for one in subjects if only.search(one.name) or only.fullmatch(one.family)]
        for name, subjects in every.items()
    }
    if not any(chosen.values()):
        names = dict.fromkeys(one.name for subjects in every.values() for one in subjects)
        parser.error(f"--only matches none of: {', '.join(names)}")
    return options, {name: subjects for name, subjects in chosen.items() if subjects}


def main(arguments: list[str], suites: Suites) -> int:
    """`suites` are offered beside the bundle's own kernels."""
    options, parts = parse_options(arguments, suites)
    with (
        gpus_awake() if options.device == "cuda" else nullcontext(),
        tempfile.TemporaryDirectory(prefix="kerntune-benchmark-") as temporary,
    ):
        folder = (options.keep or Path(temporary)).resolve()
        try:
            if options.device == "cuda" and torch.version.cuda is None:
                raise ToolError("this PyTorch was built without CUDA")
            tools = Tools(options.kerntune, options.device, options.threads, folder)
            folder.mkdir(parents=True, exist_ok=not options.keep)
        except (ToolError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        if options.keep:
            print(f"  keeping the database and the rows in {folder}", file=sys.stderr, flush=True)
        return 0 if run_parts(parts, options, tools) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], {}))
