"""Sees each batch of kernels that tinygrad compiles, and takes over those that it can."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tinygrad.codegen import to_program
from tinygrad.device import CompileError, Device
from tinygrad.engine import realize
from tinygrad.helpers import getenv
from tinygrad.uop.ops import Ops, UOp

from .. import Error, Result, Settings
from .._backlog import Backlog
from .._batch import build_all, look_up_all, tune_all
from .._capture import kernels_text
from .._summary import Summary
from .._verdicts import Record
from ._backends import BACKENDS
from ._contest import Verdict, hold
from ._devices import chosen_kind, kind_of, settings_for
from ._emitted import parts_of
from ._expansion import ALIGNMENT, Expansion, check_expandable, is_aligned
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
    expansion: Expansion | None = None  # If it is ours, on a GPU.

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


def _replaced(linear: UOp, compiled: UOp, replacements: dict[UOp, list[UOp]]) -> UOp:
    """`compiled` has the steps of `linear`, by which the replacements go."""
    steps = []
    for step, own in zip(linear.src, compiled.src, strict=True):
        is_nested = step.op is Ops.LINEAR
        steps += (
            [_replaced(step, own, replacements)] if is_nested else replacements.get(step, [own])
        )
    return compiled.replace(src=tuple(steps))


class Hook:
    def __init__(
        self, mode: str, seconds_each: float, fewest_steps: int, always: bool, settings: Settings
    ) -> None:
        self.mode, self.seconds_each, self.fewest_steps = mode, seconds_each, fewest_steps
        self.always, self.settings = always, settings
        self.backlogs: dict[str, Backlog] = {}  # By tinygrad's device.
        self.unavailable: set[str] = set()  # The devices for which kerntune has failed.
        # By tinygrad's program, device, frozen slots and whether its buffers are aligned. Text is
        # why it has no translation.
        self.seen: dict[tuple[bytes, str, frozenset[int], bool], Kernel | str] = {}
        self.frozen = Frozen()
        self.tuned = 0
        self.original = realize.lower_and_compile
        realize.lower_and_compile = self.lower_and_compile

    def remove(self) -> None:
        realize.lower_and_compile = self.original
        self.frozen.remove()
        for key, runtime in list(realize.runtime_cache.items()):
            if isinstance(runtime, Dispatcher):
                realize.runtime_cache[key] = runtime.own
        for backlog in self.backlogs.values():
            backlog.flush()

    def lower_and_compile(self, linear: UOp) -> UOp:
        compiled = self.original(linear)
        new: dict[str, list[Kernel]] = {}
        kernels = {call: self.count(call, new) for call in _calls(linear)}
        for device, batch in new.items():
            if self.mode == "capture":
                self.leave(batch, None)
            else:
                self.serve(batch, device)
        spares: dict[object, UOp] = {}
        replacements = {
            call: kernel.expansion.calls(realize.get_call_arg_uops(call), spares)
            for call, kernel in kernels.items()
            if isinstance(kernel, Kernel) and kernel.expansion
        }
        return _replaced(linear, compiled, replacements) if replacements else compiled

    def is_for_gpu(self, device: str) -> bool:
        return (chosen_kind(self.settings) or kind_of(device)) in BACKENDS

    def count(self, call: UOp, new: dict[str, list[Kernel]]) -> Kernel | str:
        """Gives the call's kernel. One that has not been seen joins its device's list in `new`."""
        device = call.device if isinstance(call.device, str) else call.device[0]
        program = to_program(call.src[0], Device[device].renderer)
        is_for_gpu = self.is_for_gpu(device)
        # A GPU's replay could not change its kernel when a frozen buffer is written.
        frozen = frozenset() if is_for_gpu else self.frozen.slots_of(call)
        aligned = not is_for_gpu or all(map(is_aligned, realize.get_call_arg_uops(call)))
        if is_new := (key := (program.key, device, frozen, aligned)) not in self.seen:
            self.seen[key] = self.kernel_of(call, program, device, frozen, aligned)
        if isinstance(kernel := self.seen[key], Kernel):
            kernel.calls += 1
            if is_new:
                new.setdefault(device, []).append(kernel)
        return kernel

    def kernel_of(
        self, call: UOp, program: UOp, device: str, frozen: frozenset[int], aligned: bool
    ) -> Kernel | str:
        if not isinstance(call.device, str):
            return "runs on several devices"
        if self.mode != "capture":
            if not kind_of(device) or program.arg.target.renderer == "LVP":
                return f"runs on {device}; set DEV to CPU, CUDA or CL"
            if chosen_kind(self.settings) not in (None, kind_of(device)):
                return f"runs on {device}, and not on {self.settings['device']}"
            if getenv("HCQ2"):
                return "is launched through HCQ2"
        is_for_gpu = self.is_for_gpu(device)
        try:
            translation = translate(call.src[0], frozen, ALIGNMENT if is_for_gpu else 1)
            if is_for_gpu:
                check_expandable(translation)
        except Untranslatable as reason:
            return str(reason)
        if translation.steps < self.fewest_steps:
            return "is too small to gain"
        if not aligned:
            return f"has a buffer that is not aligned to {ALIGNMENT} bytes"
        if not {view.slot for view in translation.arguments} <= set(program.arg.globals):
            return "has a buffer that tinygrad does not pass"
        name = f"k{len(self.seen)}_{program.arg.function_name}"[:100]
        return Kernel(call.src[0], program, device, name, translation)

    @staticmethod
    def leave(kernels: list[Kernel], reason: str | None) -> None:
        for kernel in kernels:
            kernel.reason = reason

    def serve(self, kernels: list[Kernel], device: str) -> None:
        self.leave(kernels, "was not served, as kerntune failed")
        if device in self.unavailable:
            return
        faults: dict[Kernel, str] = {}
        try:
            results = look_up_all(_texts(kernels), settings_for(device, self.settings), faults)
            # What is cached is served even if tuning the rest then fails.
            self.adopt(results, device, faults)
            if missing := [kernel for kernel, result in results.items() if not result.found]:
                self.fill(missing, device, faults)
        except (Error, OSError) as error:
            self.unavailable.add(device)
            log.warning("warning: tinygrad runs its own kernels, as kerntune failed: %s", error)
        for kernel, fault in faults.items():
            kernel.reason = fault

    def fill(self, kernels: list[Kernel], device: str, faults: dict[Kernel, str]) -> None:
        settings = settings_for(device, self.settings)
        if self.mode == "lookup":
            backlog = self.backlogs.setdefault(device, Backlog(self.seconds_each, settings))
            backlog.add([kernel.text() for kernel in kernels])
            self.leave(kernels, "is not tuned yet, and is queued")
            return
        seconds = self.seconds_each * len(kernels)
        log.warning("kerntune: tuning %d kernel(s) for up to %g s", len(kernels), seconds)
        Device[device].synchronize()  # The model's queued work would disturb the timing.
        results = tune_all(_texts(kernels), {"time": seconds, **settings}, faults)
        self.tuned += len(results)
        self.adopt(results, device, faults)

    def adopt(self, results: dict[Kernel, Result], device: str, faults: dict[Kernel, str]) -> None:
        """All are built before any is timed."""
        settings = settings_for(device, self.settings)
        if self.is_for_gpu(device):
            return self.adopt_for_gpu(results, settings, faults)
        for kernel, compiled in build_all(_texts(results), results, settings, faults).items():
            runtime = Runtime(compiled, kernel.translation, kernel.program)
            if self.wins(kernel, runtime, results[kernel]):
                self.dispatcher_for(kernel).add(runtime)

    def adopt_for_gpu(
        self, results: dict[Kernel, Result], settings: Settings, faults: dict[Kernel, str]
    ) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            emitted = {
                kernel: pool.submit(parts_of, kernel.text(), result, settings)
                for kernel, result in results.items()
                if result.found
            }
        for kernel, parts in emitted.items():
            try:
                ours = Expansion(parts.result(), kernel.translation, kernel.program, kernel.device)
                if self.wins(kernel, ours, results[kernel]):
                    kernel.expansion = ours
            # tinygrad gives a driver's refusal as a RuntimeError.
            except (Error, CompileError, MemoryError, RuntimeError, ValueError) as error:
                cause = str(error).partition("\n")[0]
                faults[kernel] = f"could not be built or launched ({cause})"

    def wins(self, kernel: Kernel, ours: Runtime | Expansion, winner: Result) -> bool:
        record = Record(Verdict, kernel.sink.key, winner)
        verdict = record.read()
        timed = self.mode == "tune" and not self.always
        if verdict is None or (timed and verdict is Verdict.UNTIMED):
            verdict = hold(ours, kernel.sink, kernel.program, kernel.device, timed)
            record.write(verdict)
        # Only a kernel with the right results is ever timed.
        is_right = verdict in (Verdict.OURS, Verdict.UNTIMED, Verdict.SLOWER)
        wins = is_right and (self.always or verdict is not Verdict.SLOWER)
        kernel.reason = None if wins else verdict.value
        return wins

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
