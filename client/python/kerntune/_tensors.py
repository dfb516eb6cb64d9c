"""What a kernel needs to know of NumPy arrays and PyTorch tensors. PyTorch is never imported."""

import ctypes
import numbers
import sys
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy

from ._errors import ArgumentError
from ._results import Argument
from ._shapes import shape_text

Array = numpy.ndarray[Any, Any]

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
LINE_BYTES = 64

# In NumPy's ABI, an array's first field points to its data. `array.ctypes` takes ten times as long.
DATA_FIELD = object.__basicsize__
pointer_at: Callable[[int], Any] = ctypes.c_void_p.from_address


def is_torch(tensor: object) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def is_in_dynamo() -> bool:
    try:
        return sys.modules["torch"].compiler.is_dynamo_compiling()  # type: ignore[no-any-return]
    except AttributeError:  # It is older than 2.3.
        return False


def is_stand_in(tensor: object) -> bool:
    """For one that holds no values, as torch.export passes."""
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_counted(tensor: Any) -> bool:
    """PyTorch counts its writes in place, except to a tensor that was made in inference mode."""
    return is_torch(tensor) and not tensor.is_inference()


def is_scalar(value: object) -> bool:
    return isinstance(value, numbers.Real | numpy.bool_)


def device_of(tensor: Any) -> str:
    """As PyTorch names it, such as "cuda:0"."""
    return str(tensor.device) if is_torch(tensor) else "cpu"


def address_of(tensor: Any) -> int:
    if isinstance(tensor, numpy.ndarray):
        return int(pointer_at(id(tensor) + DATA_FIELD).value)
    return int(tensor.data_ptr())


def item_bytes(argument: Argument) -> int:
    return 2 if argument.type == "bf16" else numpy.dtype(TYPE_NAMES[argument.type]).itemsize


def _require(argument: Argument, holds: bool, fault: str) -> None:
    if not holds:
        raise ArgumentError(f"{argument.name} {fault}")


def _numpy_type(argument: Argument) -> numpy.dtype[Any]:
    try:
        return numpy.dtype(TYPE_NAMES[argument.type])
    except TypeError:
        raise ArgumentError(f"NumPy has no bfloat16 for {argument.name}; use PyTorch") from None


def number_converter(argument: Argument, device: str) -> Callable[[Any], Any]:
    """From a Python number to a tensor."""
    name = TYPE_NAMES[argument.type]
    _require(argument, not argument.shape, f"must be {name}{shape_text(argument)}, not a number")
    _require(argument, argument.role == "in", "is written, so it cannot be a number")
    if (torch := sys.modules.get("torch")) and (device != "cpu" or name == "bfloat16"):
        make = partial(torch.full, (), dtype=getattr(torch, name), device=device)
    else:
        make = partial(numpy.array, dtype=_numpy_type(argument))
    if "float" in name:
        return make
    low, high = (0, 1) if name == "bool" else (numpy.iinfo(name).min, numpy.iinfo(name).max)

    def make_integer(value: Any) -> Any:
        if not (isinstance(value, int | numpy.integer | numpy.bool_) and low <= int(value) <= high):
            raise ArgumentError(f"{argument.name} is {name}, which cannot hold {value!r}")
        return make(value)

    return make_integer


def as_tensor(value: Any, argument: Argument, model: Any) -> Any:
    """Dense memory that can stand for the argument. A number goes to the device of `model`."""
    if is_scalar(value):
        return number_converter(argument, device_of(model))(value)
    require = partial(_require, argument)
    is_read_only = argument.role == "in"
    if isinstance(value, numpy.ndarray):
        require(value.flags.c_contiguous, "is not contiguous; use numpy.ascontiguousarray()")
        require(value.flags.aligned, f"is not aligned to {value.itemsize} bytes")
        require(is_read_only or value.flags.writeable, "is read-only, but the kernel writes it")
        return value
    kind = type(value).__name__
    require(is_torch(value), f"must be a NumPy array or a PyTorch tensor, not {kind}")
    torch = sys.modules["torch"]
    require(value.is_cpu or value.is_cuda, "is neither on the CPU nor on a CUDA device")
    require(value.layout is torch.strided, "is not dense; use .to_dense()")
    require(value.is_contiguous(), "is not contiguous; use .contiguous()")
    require(not value.is_neg(), "is a negated view; use .resolve_neg()")
    require(is_read_only or not value.requires_grad, "requires grad, but the kernel writes it")
    return value


def check_fit(tensor: Any, argument: Argument, shape: tuple[int, ...]) -> None:
    if isinstance(tensor, numpy.ndarray):
        name = tensor.dtype.name if tensor.dtype.isnative else tensor.dtype.str
    else:
        name = str(tensor.dtype).removeprefix("torch.")
    wanted = TYPE_NAMES[argument.type]
    if name != wanted or tensor.shape != shape:
        written = f", as it is {shape_text(argument)}" if argument.dimensions else ""
        fault = f"must be {wanted}{list(shape)}, not {name}{list(tensor.shape)}{written}"
        raise ArgumentError(f"{argument.name} {fault}")


def output_maker(
    argument: Argument, shape: tuple[int, ...], model: Any
) -> Callable[[], tuple[Any, int]]:
    """It gives a tensor of the same library and device as `model`, and its address."""
    if is_torch(model):
        torch = sys.modules["torch"]
        dtype = getattr(torch, TYPE_NAMES[argument.type])
        # PyTorch reads separate lengths faster than a tuple of them.
        make = partial(torch.empty, *(shape or [()]), dtype=dtype, device=model.device)
        return lambda: (tensor := make(), tensor.data_ptr())
    return partial(_aligned, shape, _numpy_type(argument), prod(shape) * item_bytes(argument))


def _aligned(shape: tuple[int, ...], dtype: numpy.dtype[Any], size: int) -> tuple[Array, int]:
    memory = numpy.empty(size + LINE_BYTES, numpy.uint8)
    start = pointer_at(id(memory) + DATA_FIELD).value
    return numpy.ndarray(shape, dtype, memory, -start % LINE_BYTES), start + -start % LINE_BYTES


def aligned_array(shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> Array:
    """On a cache line, as scratch must be. Vectors that straddle two lines are slower."""
    return _aligned(shape, dtype, prod(shape) * dtype.itemsize)[0]
