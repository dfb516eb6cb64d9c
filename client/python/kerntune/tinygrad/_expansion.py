"""A GPU kernel as calls of tinygrad's programs, one for each launch.

A CUDA graph takes the function and the grid from each program, and never calls the object that runs
it. So here it is the call that is replaced.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from tinygrad.codegen import to_program
from tinygrad.device import Buffer, Device
from tinygrad.dtype import dtypes
from tinygrad.engine import realize
from tinygrad.uop.ops import KernelInfo, Ops, ProgramInfo, UOp, buffers

from .. import Error
from ._backends import BACKENDS
from ._devices import kind_of
from ._emitted import Launch, Part
from ._entry import sizes_in_c, variables_of, with_entry
from ._operations import Untranslatable
from ._translate import Translation

# Of every pointer that a GPU function takes, in bytes.
ALIGNMENT = 16


def is_aligned(argument: UOp) -> bool:
    start = 0
    if argument.op not in (Ops.BUFFER, Ops.PARAM):
        if (view := argument.contiguous_view()) is None:
            return False
        argument, start = view[0].base, view[1] * view[0].dtype.itemsize
    if isinstance(buffer := buffers.get(argument), Buffer):
        options = buffer.base.options
        start += buffer.offset + (options and options.external_ptr or 0)
    return start % ALIGNMENT == 0


def check_expandable(translation: Translation) -> None:
    """A replay cannot go back to tinygrad's own kernel, so ours must suit every call."""
    if translation.may_be_empty:
        raise Untranslatable("has a length that may be 0, on a GPU")
    sizes_in_c(translation)


class _LaunchInfo(ProgramInfo):
    def __reduce__(self) -> NoReturn:
        """Another process would launch it without its shared memory."""
        raise Error("a TinyJit that holds kerntune's GPU kernels cannot be pickled")


def _holds(part: Part, sizes: Sequence[UOp]) -> UOp:
    holds: UOp = UOp.const(True)
    for size, (low, high) in zip(sizes, part.ranges, strict=True):
        holds &= (size >= low) & (size <= high)
    return holds


class Expansion:
    """Every part's launches are in the schedule. The sizes leave all but one part's idle."""

    def __init__(self, parts: list[Part], translation: Translation, own: UOp, device: str) -> None:
        self.translation, self.own, self.device = translation, own, device
        self.backend = BACKENDS[kind_of(device)](device)
        self.scratch_bytes = max(part.scratch_bytes for part in parts)
        self.programs: list[UOp] = []
        chosen = UOp.const(len(parts) - 1)
        for number in reversed(range(len(parts) - 1)):
            chosen = _holds(parts[number], translation.sizes).where(number, chosen)
        for number, part in enumerate(parts):
            self.add(part, chosen.eq(number) if len(parts) > 1 else None)
        placement = translation.placement
        self.copy = to_program(placement.copy(), Device[device].renderer) if placement else None

    def add(self, part: Part, is_chosen: UOp | None) -> None:
        source, launches = part.source, []
        for number, launch in enumerate(part.launches, len(self.programs)):
            launches.append(replace(launch, function=f"kt{number}_{self.own.arg.function_name}"))
            source = with_entry(
                source,
                launch.function,
                name=launches[-1].function,
                translation=self.translation,
                scalars=part.scalars,
                integer=self.backend.integer,
                first_line="" if is_chosen is None else self.backend.idle_test,
            )
        code = UOp(Ops.SOURCE, arg=source), UOp(Ops.BINARY, arg=self.backend.compile(source))
        for launch in launches:
            self.programs.append(program := self.program(launch, is_chosen, code))
            runtime = self.backend.load(program.to_elf(), launch.shared_bytes)
            realize.runtime_cache[program.key, self.device] = runtime

    def program(self, launch: Launch, is_chosen: UOp | None, code: tuple[UOp, UOp]) -> UOp:
        """It takes the inputs, the output and the scratch."""
        slots = tuple(range(len(self.translation.arguments) + 1))
        updates = self.translation.arguments[-1].slot in self.own.arg.ins
        variables = [
            UOp.variable(one.expr, one.vmin, one.vmax, dtypes.int64, param=True)
            for one in variables_of(self.translation.sizes)
        ]
        grid: list[Any] = [launch.blocks, 1, 1]
        if is_chosen is not None:
            pairs = zip(grid, self.backend.idle_grid, strict=True)
            grid = [is_chosen.where(busy, idle).ssimplify() for busy, idle in pairs]
        info = _LaunchInfo(
            launch.function,
            global_size=tuple(grid),
            local_size=(launch.threads, 1, 1),
            vars=tuple(
                one.replace(arg=replace(one.arg, slot=slot))
                for slot, one in enumerate(variables, len(slots))
            ),
            globals=slots,
            # A graph orders its launches by these.
            outs=slots[-2:],
            ins=slots if updates else slots[:-2],
            target=self.own.arg.target,
        )
        # tinygrad's counters get the kernel's work once.
        estimates = None if self.programs else self.own.src[0].arg.estimates
        sink = UOp.sink(arg=KernelInfo(launch.function, estimates=estimates))
        pointers = tuple(UOp.param(slot, dtypes.uint8, (1,), self.device) for slot in slots)
        return UOp(Ops.PROGRAM, src=(sink, UOp(Ops.LINEAR, src=pointers), *code), arg=info)

    def calls(self, arguments: Sequence[UOp], spares: dict[object, UOp]) -> list[UOp]:
        """In place of a call of tinygrad's own program. A schedule's calls share the `spares`."""

        def spare(purpose: str, size: int) -> UOp:
            new = UOp.new_buffer(self.device, size, dtypes.uint8)
            return spares.setdefault((self.device, purpose, size), new)

        *inputs, output = (arguments[view.slot] for view in self.translation.arguments)
        placement = self.translation.placement
        written = spare("result", placement.most_bytes()) if placement else output
        scratch = spare("scratch", self.scratch_bytes) if self.scratch_bytes else written
        calls = [program.call(*inputs, written, scratch) for program in self.programs]
        return calls if self.copy is None else [*calls, self.copy.call(output, written)]
