#!/usr/bin/env python3
"""Tunes kernels from an empty cache, builds them, then checks and times each beside PyTorch.

Rows go to standard output, and progress to standard error. A speed above 1 beats PyTorch. The exit
status is 1 if any kernel is wrong or fails, and 2 if the benchmark cannot start.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import groupby
from multiprocessing.connection import Connection
from pathlib import Path

STARTED = time.monotonic()  # Before the slow import.

try:
    import torch
except ImportError as missing:
    print(f"error: this needs PyTorch: {missing}", file=sys.stderr)
    sys.exit(2)

from awake import gpus_awake  # noqa: E402
from cases import Case, cpu_cases, gpu_cases  # noqa: E402
from compare import Comparison, Cpu, Cuda, compare  # noqa: E402
from report import Report  # noqa: E402
from tools import PATIENCE_SECONDS, ToolError, Tools, default_kerntune  # noqa: E402

LIMIT_SECONDS = 8 * 60
# Kept back for building, checking and timing what is left: for each kernel, and once.
RESERVE_SECONDS_EACH = 4
RESERVE_SECONDS = 30

Built = list[tuple[Case, Path]]
OpenDevice = Callable[[], Cpu | Cuda]
Suites = Mapping[str, Callable[[], list[Case]]]


def tuning_seconds(left: list[Case]) -> float:
    """For the first of the kernels that are left. It is less than its due if the run is late."""
    spare = LIMIT_SECONDS - (time.monotonic() - STARTED)
    spare -= RESERVE_SECONDS + RESERVE_SECONDS_EACH * len(left)
    return max(1, left[0].seconds * min(1, spare / sum(case.seconds for case in left)))


def compare_until_failure(built: Built, open_device: OpenDevice, results: Connection) -> None:
    try:
        device = open_device()
        for case, library in built:
            results.send(compare(case, library, device))
    except Exception as error:
        results.send(Comparison("failed", f"{type(error).__name__}: {error}"))


def compare_all(built: Built, open_device: OpenDevice) -> Iterator[tuple[Case, Comparison]]:
    """Runs the kernels in a child, and goes on in a new one after a crash, hang or CUDA fault."""
    # Forking saves a second import of PyTorch. It is safe, as this process never computes.
    context = multiprocessing.get_context("fork")
    left = list(built)
    while left:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=compare_until_failure, args=(left, open_device, writer))
        child.start()
        writer.close()
        try:
            while left:
                comparison = receive(reader, PATIENCE_SECONDS + left[0][0].seconds)
                yield left.pop(0)[0], comparison
                if comparison.status == "failed":
                    break
        finally:
            child.kill()
            child.join()


def receive(results: Connection, seconds: float) -> Comparison:
    if not results.poll(seconds):
        return Comparison("failed", f"checking and timing took over {seconds:g} s")
    try:
        return results.recv()
    except EOFError:
        return Comparison("failed", "it crashed while it was checked or timed")


def build_all(cases: list[Case], tools: Tools, report: Report) -> Built:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [(case, pool.submit(tools.build, case)) for case in cases]
    built = []
    for case, build in builds:
        try:
            built.append((case, build.result()))
        except ToolError as error:
            report.add(case, Comparison("failed", str(error)))
    return built


def tune(job: list[Case], seconds: float, tools: Tools, report: Report) -> list[Case]:
    """Returns the kernels that were tuned, which is all or none."""
    try:
        for case, result in zip(job, tools.tune(job, seconds), strict=True):
            report.tuned(case, seconds / len(job), result)
        return job
    except ToolError as error:
        for case in job:
            report.add(case, Comparison("failed", str(error)))
        return []


def benchmark(cases: list[Case], options: argparse.Namespace, tools: Tools, report: Report) -> None:
    """Takes one family at a time, so that rows come early and nothing builds while one is timed."""

    def open_device() -> Cpu | Cuda:
        return Cuda() if tools.nvcc else Cpu(tools.threads)

    if options.pooled:
        cases = tune(cases, sum(options.seconds or case.seconds for case in cases), tools, report)
    for _, family in groupby(cases, lambda case: case.family):
        tuned = []
        for case in family:
            granted = options.seconds or tuning_seconds(cases[cases.index(case) :])
            tuned += [case] if options.pooled else tune([case], granted, tools, report)
        for case, comparison in compare_all(build_all(tuned, tools, report), open_device):
            report.add(case, comparison)


def parse_options(arguments: list[str], suites: Suites) -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=["bundle", *suites], default="bundle", help="default: bundle")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="default: cuda")
    add("--only", default="", metavar="REGEX", help="take the kernels or families that match")
    add("--seconds", type=float, help="tune each kernel this long, with no limit on the whole")
    add("--pooled", action="store_true", help="tune all in one job, which shares out their time")
    add("--threads", type=int, help="for a CPU (default: all cores)")
    add("--json", action="store_true", help="print one JSON object a line")
    add("--keep", type=Path, metavar="FOLDER", help="keep the sources and cache in a new folder")
    add("--kerntune", default=default_kerntune(), metavar="PATH")
    options = parser.parse_args(arguments)
    if options.seconds is not None and not options.seconds >= 0.001:
        parser.error("--seconds must be positive")
    if options.threads is not None and (options.threads < 1 or options.device != "cpu"):
        parser.error("--threads must be positive, and needs --device cpu")
    try:
        only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    every = suites.get(options.suite, gpu_cases if options.device == "cuda" else cpu_cases)()
    cases = [case for case in every if only.search(case.name) or only.fullmatch(case.family)]
    if not cases:
        parser.error(f"--only matches none of: {', '.join(case.name for case in every)}")
    return options, cases


def main(arguments: list[str], suites: Suites) -> int:
    """`suites` are offered beside the bundle's own kernels."""
    options, cases = parse_options(arguments, suites)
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
        report = Report(tools.target, tools.threads, options.json)
        benchmark(cases, options, tools, report)
    return 0 if report.finish(time.monotonic() - STARTED) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], {}))
