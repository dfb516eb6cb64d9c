"""Checks and times a kernel beside tinygrad's own, once, and remembers the verdict."""

from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy
from tinygrad.device import Buffer, Device
from tinygrad.dtype import DType, dtypes
from tinygrad.engine import realize
from tinygrad.uop.ops import Ops, UOp

from .._tensors import TYPE_NAMES, aligned_array
from ._expansion import Expansion
from ._indices import is_variable
from ._operations import BIT_OPERATORS, WRAPPING, type_name
from ._runtime import OutOfRange, Runtime

ROUNDS = 5
# Each side runs once more, at most, after this much time in all.
SECONDS = 0.2
# Of an element's size plus a typical one's.
TOLERANCE = 1e-3
HALF_TOLERANCE = 3e-2
# Without this bit in any byte, a float of any size is finite and below 2.
TOP_OF_EXPONENT = 0x40

Array = numpy.ndarray[Any, Any]
# Gives its seconds and its output.
Run = Callable[[], tuple[float, Array]]


class Verdict(Enum):
    OURS = "is ours"
    UNTIMED = "is ours, and has been checked but not timed"
    UNCHECKED = "could not be checked, as the values tried for its variables do not suit it"
    SLOWER = "ran faster as tinygrad's own"
    DIFFERENT = "gave other results than tinygrad's own"


def _needs_all_bits(node: UOp) -> bool:
    """tinygrad's C does not always wrap 8 or 16 bits, which shows only with large values."""
    if node.op in WRAPPING:
        return dtypes.is_int(node.dtype) and node.dtype.bitsize < 32
    return node.op is Ops.BITCAST or node.op in BIT_OPERATORS


def _packed_buffers(nodes: Iterable[UOp]) -> set[UOp]:
    """Those whose elements are taken as bits. An index that only finds an element is not."""
    left, seen = list(filter(_needs_all_bits, nodes)), set()
    while left:
        if (node := left.pop()) not in seen and node.dtype is not dtypes.bool:
            seen.add(node)
            left += node.src[:1] if node.op is Ops.INDEX else node.src
    return {node for node in seen if node.op is Ops.PARAM}


def _test_data(buffer: UOp, is_packed: bool) -> Array:
    """Floats are positive, so that sums are well conditioned and roots exist. Integers are small,
    so that they can be indices, unless they are packed bits."""
    random, count = numpy.random.default_rng(buffer.arg.slot), buffer.max_numel()
    is_bf16 = buffer.dtype is dtypes.bfloat16
    stored = numpy.dtype("uint16" if is_bf16 else TYPE_NAMES[type_name(buffer.dtype)])
    data = aligned_array((count,), stored)
    if dtypes.is_float(buffer.dtype):
        values = 0.1 + random.random(count, dtype=numpy.float32)
        data[:] = values.view(numpy.uint32) >> 16 if is_bf16 else values
    elif is_packed:
        bits = random.integers(0, 256, data.nbytes, numpy.uint8)
        data.view(numpy.uint8)[:] = bits & ~numpy.uint8(TOP_OF_EXPONENT)
    else:
        data[:] = random.integers(0, 2 if buffer.dtype is dtypes.bool else 8, count)
    return data


def _agree(ours: Array, theirs: Array, dtype: DType, tolerance: float) -> bool:
    if dtype is dtypes.bfloat16:
        ours, theirs = ((x.astype(numpy.uint32) << 16).view(numpy.float32) for x in (ours, theirs))
    if ours.dtype.kind != "f":
        return numpy.array_equal(ours, theirs)
    finite = numpy.abs(theirs[numpy.isfinite(theirs)])
    typical = float(finite.mean(dtype=numpy.float64)) if finite.size else 0
    return numpy.allclose(
        ours.astype(float), theirs, tolerance, tolerance * typical, equal_nan=True
    )


def _cpu_runs(
    ours: Runtime, program: UOp, device: str, data: dict[int, Array], values: dict[str, int]
) -> tuple[Run, Run]:
    written = ours.translation.arguments[-1].slot
    global_size, local_size = program.arg.launch_dims(values)
    launch = {
        "global_size": global_size,
        "local_size": local_size,
        "vals": program.arg.vals(values),
    }

    def run(runtime: Callable[..., Any]) -> tuple[float, Array]:
        output = aligned_array(data[written].shape, data[written].dtype)
        output[:] = data[written]
        arrays = (data | {written: output}).values()
        places = [SimpleNamespace(va_addr=array.ctypes.data) for array in arrays]
        return runtime(*places, **launch, wait=True), output

    theirs = Device[device].runtime(program.to_elf())  # The cached one may be ours already.
    return partial(run, partial(ours, prepared=ours.new_memory())), partial(run, theirs)


def _gpu_runs(
    ours: Expansion, program: UOp, device: str, data: dict[int, Array], values: dict[str, int]
) -> tuple[Run, Run]:
    def uploaded(array: Array) -> UOp:
        buffer = Buffer(device, array.nbytes, dtypes.uint8, initial_value=array.tobytes())
        return cast(UOp, UOp.from_buffer(buffer))

    written = ours.translation.arguments[-1].slot
    inputs = {slot: uploaded(array) for slot, array in data.items() if slot != written}
    context = realize.ExecContext(values, update_stats=False, wait=True)

    def run(calls_for: Callable[[list[UOp]], list[UOp]]) -> tuple[float, Array]:
        output, seconds = uploaded(data[written]), 0.0
        for call in calls_for([inputs.get(slot, output) for slot in range(max(data) + 1)]):
            call = realize.optimize_local_size(call, call.src[0]) or call
            seconds += sum(filter(None, realize.exec_kernel(context, call, call.src[0])))
        return seconds, cast(Buffer, output.buffer).numpy().view(data[written].dtype)

    return (
        partial(run, partial(ours.calls, spares={})),
        partial(run, lambda arguments: [program.call(*arguments)]),
    )


def hold(ours: Runtime | Expansion, sink: UOp, program: UOp, device: str, timed: bool) -> Verdict:
    nodes = sink.toposort()
    buffers = {
        node.arg.slot: node for node in nodes if node.op is Ops.PARAM and not is_variable(node)
    }
    packed = _packed_buffers(nodes)
    data = {n: _test_data(buffers[n], buffers[n] in packed) for n in program.arg.globals}
    # Low enough that a position plus a length stays within a cache.
    values = {
        one.expr: int(one.vmin + (one.vmax - one.vmin + 1) // 3)
        for one in [*filter(is_variable, nodes), *program.arg.vars]
    }
    if isinstance(ours, Runtime):
        run_ours, run_theirs = _cpu_runs(ours, program, device, data, values)
    else:
        run_ours, run_theirs = _gpu_runs(ours, program, device, data, values)
    try:
        (our_time, our_output), (their_time, their_output) = run_ours(), run_theirs()
    except OutOfRange:
        return Verdict.UNCHECKED
    has_halves = any(node.dtype in (dtypes.float16, dtypes.bfloat16) for node in nodes)
    dtype = buffers[ours.translation.arguments[-1].slot].dtype
    if not _agree(our_output, their_output, dtype, HALF_TOLERANCE if has_halves else TOLERANCE):
        return Verdict.DIFFERENT
    if not timed:
        return Verdict.UNTIMED
    our_times, their_times = [our_time], [their_time]
    for _ in range(ROUNDS):
        our_times.append(run_ours()[0])
        their_times.append(run_theirs()[0])
        if sum(our_times + their_times) > SECONDS:
            break
    return Verdict.OURS if min(our_times) <= min(their_times) else Verdict.SLOWER
