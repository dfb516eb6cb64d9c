"""Sees each batch of kernels that tinygrad compiles, and takes over those that it can."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tinygrad.codegen import to_program
from tinygrad.device import Device
from tinygrad.engine import realize
from tinygrad.helpers import getenv
from tinygrad.uop.ops import Ops, UOp

from .. import Error, Result, Settings
from .._backlog import Backlog
from .._batch import build_all, look_up_all, tune_all
from .._capture import kernels_text
from .._summary import Summary
from .._verdicts import Record
from ._contest import Verdict, hold
from ._frozen import Frozen
from ._operations import Untranslatable
from ._runtime import Dispatcher, Runtime
from ._translate import Translation, translate

log = logging.getLogger("kerntune")


@dataclass(eq=False)
class Kernel:
    sink: UOp
    program: UOp
    device: str
    name: str
    translation: Translation
    reason: str | None = "was interrupted"  # Why it stays with tinygrad, if it does.
    calls: int = 0

    def text(self) -> str:
        return f"kernel {self.name} {{\n{self.translation.body}}}\n"


def _texts(kernels: Iterable[Kernel]) -> dict[Kernel, str]:
    return {kernel: kernel.text() for kernel in kernels}


def _calls(linear: UOp) -> Iterator[UOp]:
    for step in linear.src:
        if step.op is Ops.LINEAR:
            yield from _calls(step)
        elif step.op is Ops.CALL and step.src[0].op is Ops.SINK:
            yield step


class Hook:
    def __init__(
        self, mode: str, seconds_each: float, fewest_steps: int, settings: Settings
    ) -> None:
        self.mode, self.seconds_each, self.fewest_steps = mode, seconds_each, fewest_steps
        self.settings = settings
        self.backlog = Backlog(seconds_each, settings)
        # By tinygrad's program, device and frozen slots. Text is why it has no translation.
        self.seen: dict[tuple[bytes, str, frozenset[int]], Kernel | str] = {}
        self.frozen = Frozen()
        self.tuned = 0
        self.is_unavailable = False
        self.original = realize.lower_and_compile
        realize.lower_and_compile = self.lower_and_compile

    def remove(self) -> None:
        realize.lower_and_compile = self.original
        self.frozen.remove()
        for key, runtime in list(realize.runtime_cache.items()):
            if isinstance(runtime, Dispatcher):
                realize.runtime_cache[key] = runtime.own
        self.backlog.flush()

    def lower_and_compile(self, linear: UOp) -> UOp:
        compiled = self.original(linear)
        new = []
        for call in _calls(linear):
            device = call.device if isinstance(call.device, str) else call.device[0]
            program = to_program(call.src[0], Device[device].renderer)
            frozen = self.frozen.slots_of(call)
            if is_new := (key := (program.key, device, frozen)) not in self.seen:
                self.seen[key] = self.kernel_of(call, program, device, frozen)
            if isinstance(kernel := self.seen[key], Kernel):
                kernel.calls += 1
                new += [kernel] * is_new
        if self.mode == "capture":
            self.leave(new, None)
        elif new:
            self.serve(new)
        return compiled

    def kernel_of(
        self, call: UOp, program: UOp, device: str, frozen: frozenset[int]
    ) -> Kernel | str:
        if not isinstance(call.device, str):
            return "runs on several devices"
        if self.mode != "capture":
            if device.partition(":")[0] != "CPU" or program.arg.target.renderer == "LVP":
                return f"runs on {device}; set DEV=CPU to use the CPU"
            if getenv("HCQ2"):
                return "is launched through HCQ2"
        try:
            translation = translate(call.src[0], frozen)
        except Untranslatable as reason:
            return str(reason)
        if translation.steps < self.fewest_steps:
            return "is too small to gain"
        if not {view.slot for view in translation.arguments} <= set(program.arg.globals):
            return "has a buffer that tinygrad does not pass"
        name = f"k{len(self.seen)}_{program.arg.function_name}"[:100]
        return Kernel(call.src[0], program, device, name, translation)

    @staticmethod
    def leave(kernels: list[Kernel], reason: str | None) -> None:
        for kernel in kernels:
            kernel.reason = reason

    def serve(self, kernels: list[Kernel]) -> None:
        self.leave(kernels, "was not served, as kerntune failed")
        if self.is_unavailable:
            return
        faults: dict[Kernel, str] = {}
        try:
            results = look_up_all(_texts(kernels), self.settings, faults)
            # What is cached is served even if tuning the rest then fails.
            self.adopt(results, faults)
            if missing := [kernel for kernel, result in results.items() if not result.found]:
                self.fill(missing, faults)
        except (Error, OSError) as error:
            self.is_unavailable = True
            log.warning("warning: tinygrad runs its own kernels, as kerntune failed: %s", error)
        for kernel, fault in faults.items():
            kernel.reason = fault

    def fill(self, kernels: list[Kernel], faults: dict[Kernel, str]) -> None:
        if self.mode == "lookup":
            self.backlog.add([kernel.text() for kernel in kernels])
            self.leave(kernels, "is not tuned yet, and is queued")
            return
        seconds = self.seconds_each * len(kernels)
        log.warning("kerntune: tuning %d kernel(s) for up to %g s", len(kernels), seconds)
        results = tune_all(_texts(kernels), {"time": seconds, **self.settings}, faults)
        self.tuned += len(results)
        self.adopt(results, faults)

    def adopt(self, results: dict[Kernel, Result], faults: dict[Kernel, str]) -> None:
        # All are built before any is timed.
        for kernel, compiled in build_all(_texts(results), results, self.settings, faults).items():
            runtime = Runtime(compiled, kernel.translation, kernel.program)
            record = Record(Verdict, kernel.sink.key, results[kernel])
            verdict = record.read()
            timed = self.mode == "tune"
            if verdict is None or (timed and verdict is Verdict.UNTIMED):
                verdict = hold(runtime, kernel.sink, kernel.program, kernel.device, timed)
                record.write(verdict)
            kernel.reason = None if verdict in (Verdict.OURS, Verdict.UNTIMED) else verdict.value
            if kernel.reason is None:
                self.dispatcher_for(kernel).add(runtime)

    def dispatcher_for(self, kernel: Kernel) -> Dispatcher:
        runtime = realize.get_runtime(kernel.device, kernel.program)
        if isinstance(runtime, Dispatcher):
            return runtime
        dispatcher = Dispatcher(runtime, self.frozen)
        realize.runtime_cache[kernel.program.key, kernel.device] = dispatcher
        return dispatcher

    def summary(self, captured_in: str | None) -> Summary:
        reasons = Counter(one if isinstance(one, str) else one.reason for one in self.seen.values())
        left = {reason: count for reason, count in reasons.items() if reason}
        return Summary(reasons[None], self.tuned, left, captured_in)

    def write_kernels(self, path: Path) -> None:
        """Kernels with one text are merged, and their calls added."""
        names: dict[str, str] = {}
        calls: Counter[str] = Counter()
        for kernel in self.seen.values():
            if isinstance(kernel, Kernel):
                names.setdefault(kernel.translation.body, kernel.name)
                calls[kernel.translation.body] += kernel.calls
        path.write_text(kernels_text(names, calls))
