"""Runs kernels in a child, and goes on in a new one after a crash, hang or CUDA fault."""

import multiprocessing
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from budget import Budget
from compare import Comparison, Device


@dataclass(frozen=True)
class Task:
    run: Callable[[Device], Comparison]
    seconds: float  # That it may be expected to take.


def run_until_failure(
    tasks: Sequence[Task], open_device: Callable[[], Device], results: Connection
) -> None:
    try:
        device = open_device()
        for task in tasks:
            results.send(task.run(device))
    except Exception as error:
        traceback.print_exc()
        results.send(Comparison("failed", f"{type(error).__name__}: {error}"))


def receive(results: Connection, seconds: float) -> Comparison:
    if not results.poll(seconds):
        return Comparison("failed", f"checking and timing took over {seconds:.0f} s")
    try:
        return results.recv()
    except EOFError:
        return Comparison("failed", "it crashed while it was checked or timed")


def run_isolated(
    tasks: Sequence[Task], open_device: Callable[[], Device], budget: Budget
) -> Iterator[Comparison]:
    """Gives one result for each task."""
    # Forking saves a second import of PyTorch. It is safe, as this process never computes.
    context = multiprocessing.get_context("fork")
    left = list(tasks)
    while left and budget.left():
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=run_until_failure, args=(left, open_device, writer))
        child.start()
        writer.close()
        try:
            while left:
                yield (comparison := receive(reader, budget.timeout(left.pop(0).seconds)))
                if comparison.status == "failed":
                    break
        finally:
            child.kill()
            child.join()
    yield from (Comparison("failed", "no time was left for it") for _ in left)
