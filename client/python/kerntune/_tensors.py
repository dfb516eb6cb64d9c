"""What a kernel needs to know of NumPy arrays and PyTorch tensors. PyTorch is never imported."""

import sys
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy

from ._errors import ArgumentError
from ._results import Argument

# NumPy and PyTorch name them alike.
TYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u32": "uint32",
    "u16": "uint16",
    "u8": "uint8",
    "bool": "bool",
}
CUDA_ALIGNMENT = 16


@dataclass(slots=True)
class Span:
    start: int
    end: int
    device: str  # "cpu", or as PyTorch names it, such as "cuda:0".


def is_torch(tensor: object) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def span_of(tensor: Any, argument: Argument) -> Span:
    """The tensor's memory, if it can stand for the argument as it is."""

    def require(holds: bool, fault: str) -> None:
        if not holds:
            raise ArgumentError(f"{argument.name} {fault}")

    is_read_only = argument.role == "in"
    if isinstance(tensor, numpy.ndarray):
        type_name = tensor.dtype.name if tensor.dtype.isnative else tensor.dtype.str
        require(tensor.flags.c_contiguous, "is not contiguous; use numpy.ascontiguousarray()")
        require(is_read_only or tensor.flags.writeable, "is read-only, but the kernel writes it")
        start, size, device = tensor.ctypes.data, tensor.itemsize, "cpu"
    elif is_torch(tensor):
        type_name = str(tensor.dtype).removeprefix("torch.")
        require(tensor.is_cpu or tensor.is_cuda, "is neither on the CPU nor on a CUDA device")
        require(tensor.layout is sys.modules["torch"].strided, "is not dense; use .to_dense()")
        require(tensor.is_contiguous(), "is not contiguous; use .contiguous()")
        require(not tensor.is_neg(), "is a negated view; use .resolve_neg()")
        require(is_read_only or not tensor.requires_grad, "requires grad, but the kernel writes it")
        start, size, device = tensor.data_ptr(), tensor.element_size(), str(tensor.device)
    else:
        raise ArgumentError(
            f"{argument.name} must be a NumPy array or a PyTorch tensor, "
            f"not {type(tensor).__name__}"
        )
    wanted = TYPE_NAMES[argument.type]
    if type_name != wanted or tensor.shape != argument.shape:
        raise ArgumentError(
            f"{argument.name} must be {wanted}{list(argument.shape)}, "
            f"not {type_name}{list(tensor.shape)}"
        )
    if start % (alignment := size if device == "cpu" else CUDA_ALIGNMENT):
        raise ArgumentError(f"{argument.name} is not aligned to {alignment} bytes")
    return Span(start, start + size * prod(argument.shape), device)


def new_output(argument: Argument, like: Any) -> Any:
    """Of the same library and device as `like`."""
    name = TYPE_NAMES[argument.type]
    if is_torch(like):
        return like.new_empty(argument.shape, dtype=getattr(sys.modules["torch"], name))
    try:
        return aligned_array(argument.shape, numpy.dtype(name))
    except TypeError:
        raise ArgumentError(f"NumPy has no {name} for {argument.name}; use PyTorch") from None


def aligned_array(shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> numpy.ndarray[Any, Any]:
    """On a cache line, as scratch must be. Vectors that straddle two lines are slower."""
    line = 64
    memory = numpy.empty(prod(shape) * dtype.itemsize + line, numpy.uint8)
    return numpy.ndarray(shape, dtype, memory, -memory.ctypes.data % line)
