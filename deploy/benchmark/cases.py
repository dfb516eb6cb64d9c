"""The benchmark's kernels, each beside the PyTorch call that computes the same."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import torch
from torch.nn import functional

T = TypeVar("T")
Shape = tuple[int, ...]
# Takes the kernel's arguments in declared order. Returns the written ones, in the given tensors
# where PyTorch allows, so that its time holds no needless allocation.
PyTorch = Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]

DECLARATION = re.compile(r"(inout|in|out) \w+: (\w+)\[(.*?)\](?: range\((.*)\))?(?: constant)?")


@dataclass(frozen=True)
class Argument:
    role: str
    dtype: str
    shape: list[int]
    range: list[float]  # Empty if none is declared.


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    lines: list[str]  # Of the kernel's body. A dimension is a number, or one of `sizes`.
    pytorch: PyTorch
    repeat: int = 1
    seconds: float = 10  # For tuning.
    # A sum this long would hide a lost term in its rounding. It gets whole numbers as inputs, and
    # must then be exact.
    exact: bool = False
    ranked_from_ms: float = 0  # If PyTorch takes less, the summary leaves the speed out.
    sizes: Mapping[str, int] = field(default_factory=dict)  # The values that a call has.
    reference: PyTorch | None = None  # For the check, if `pytorch` cannot work in float64.
    leeway: float = 1  # Multiplies the tolerance.
    # A folder of a user's own source, which is tuned in place of the formula. It has a T1 file and
    # a `launch` function for each kind of device.
    source: Path | None = None

    def text(self) -> str:
        lines = [f"repeat {self.repeat}", *self.lines]
        return "\n".join([f"kernel {self.name} {{", *lines, "}\n"])

    def arguments(self) -> list[Argument]:
        def shape(text: str) -> list[int]:
            return [self.sizes.get(word) or int(word) for word in re.findall(r"\w+", text)]

        found = filter(None, map(DECLARATION.fullmatch, self.lines))
        return [Argument(m[1], m[2], shape(m[3]), json.loads(f"[{m[4] or ''}]")) for m in found]


def declared(inputs: Mapping[str, Shape], output: Shape, dtype: str = "f32") -> list[str]:
    lines = [f"in {name}: {dtype}{list(shape)}" for name, shape in inputs.items()]
    return [*lines, f"out Y: {dtype}{list(output)}"]


def gemm(m: int, n: int, k: int, dtype: str = "f32") -> Case:
    lines = declared({"A": (m, k), "B": (k, n)}, (m, n), dtype)
    lines.append(f"Y[i, j] = sum(k < {k}: A[i, k] * B[k, j])")
    name = f"gemm_{dtype}_{m}x{n}x{k}"
    return Case(name, "matmul", lines, lambda a, b, y: torch.mm(a, b, out=y))


def own_product(m: int, n: int, k: int) -> Case:
    product = gemm(m, n, k)
    return replace(
        product,
        name=f"own_product_{m}x{n}x{k}",
        family="own",
        lines=[f"size M = {m}, N = {n}, K = {k}", *product.lines],
        sizes={"M": m, "N": n, "K": k},
        source=Path(__file__).with_name("own"),
    )


def conv(
    image: Shape,
    filters: int,
    taps: int,
    stride: int = 1,
    dtype: str = "f32",
    channels_last: bool = False,
) -> Case:
    """Padded so that a stride of 1 keeps the image's size. `image` has its channels first."""
    batch, channels, height, width = image
    pad = taps // 2
    order, back = ((0, 2, 3, 1), (0, 3, 1, 2)) if channels_last else ((0, 1, 2, 3),) * 2

    def stored(*items: T) -> tuple[T, ...]:
        return tuple(items[i] for i in order)

    def index(*items: str) -> str:
        return ", ".join(stored(*items))

    def pytorch(x: torch.Tensor, w: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(x.permute(back), w.permute(back), None, stride, pad).permute(order)

    inputs = {"X": stored(*image), "W": stored(filters, channels, taps, taps)}
    output = stored(batch, filters, (height - 1) // stride + 1, (width - 1) // stride + 1)
    pixel = index("n", "c", f"{stride} * y + r - {pad}", f"{stride} * x + s - {pad}")
    axes = ", ".join(stored("", f"c < {channels}", f"r < {taps}", f"s < {taps}")[1:])
    statement = f"Y[{index(*'nkyx')}] = sum({axes}: X[{pixel} else 0] * W[{index(*'kcrs')}])"
    name = f"conv{taps}x{taps}_{dtype}_{batch}x{channels}x{height}" + "_nhwc" * channels_last
    return Case(name, "conv", [*declared(inputs, output, dtype), statement], pytorch)


def conv_bias_relu(channels: int, size: int) -> Case:
    image = (1, channels, size, size)
    term = "X[n, c, y + r - 1, x + s - 1 else 0] * W[k, c, r, s]"
    lines = declared({"X": image, "W": (channels, channels, 3, 3), "B": (channels,)}, image)
    lines.append(f"Y[n, k, y, x] = maximum(0, B[k] + sum(c < {channels}, r < 3, s < 3: {term}))")
    name = f"conv3x3_bias_relu_1x{channels}x{size}"
    return Case(name, "fused", lines, lambda x, w, b, _: functional.conv2d(x, w, b, 1, 1).relu_())


def softmax(n: int) -> Case:
    statements = f"""tmp Top: f32[{n}]
        tmp Total: f32[{n}]
        Top[i] = max(j < {n}: X[i, j])
        Total[i] = sum(j < {n}: exp(X[i, j] - Top[i]))
        Y[i, j] = exp(X[i, j] - Top[i]) / Total[i]"""
    lines = [*declared({"X": (n, n)}, (n, n)), statements]
    return Case(f"softmax_{n}", "fused", lines, lambda x, y: torch.softmax(x, 1, out=y))


def memory_family(n: int) -> list[Case]:
    """Kernels that are bound by memory, each over n * n elements."""
    square, row, cube = (n, n), (n,), (n // 64, 64, n)
    one, two = {"A": square}, {"A": square, "B": square}
    with_vector = {"A": square, "X": row}
    both = f"i < {n}, j < {n}"

    def case(name: str, inputs: Mapping[str, Shape], output: Shape, text: str, f: PyTorch) -> Case:
        return Case(f"{name}_{n}", "memory", [*declared(inputs, output), text], f, exact=not output)

    # fmt: off
    return [
        case("add", two, square, "Y[i, j] = A[i, j] + B[i, j]",
             lambda a, b, y: torch.add(a, b, out=y)),
        case("relu", one, square, "Y[i, j] = maximum(A[i, j], 0)",
             lambda a, y: torch.clamp_min(a, 0, out=y)),
        case("exp", one, square, "Y[i, j] = exp(A[i, j])",
             lambda a, y: torch.exp(a, out=y)),
        case("sum", one, (), f"Y[] = sum({both}: A[i, j])",
             lambda a, _: a.sum()),
        case("dot", two, (), f"Y[] = sum({both}: A[i, j] * B[i, j])",
             lambda a, b, y: torch.dot(a.view(-1), b.view(-1), out=y)),
        case("row_max", one, row, f"Y[i] = max(j < {n}: A[i, j])",
             lambda a, y: torch.amax(a, 1, out=y)),
        case("column_sum", one, row, f"Y[j] = sum(i < {n}: A[i, j])",
             lambda a, y: torch.sum(a, 0, out=y)),
        case("matvec", with_vector, row, f"Y[i] = sum(j < {n}: A[i, j] * X[j])",
             lambda a, x, y: torch.mv(a, x, out=y)),
        case("vecmat", with_vector, row, f"Y[j] = sum(i < {n}: X[i] * A[i, j])",
             lambda a, x, y: torch.mv(a.T, x, out=y)),
        case("transpose", one, square, "Y[i, j] = A[j, i]",
             lambda a, y: y.copy_(a.T)),
        case("channels_last", {"A": cube}, (n // 64, n, 64), "Y[b, p, c] = A[b, c, p]",
             lambda a, y: y.copy_(a.transpose(1, 2))),
        case("concatenate", two, (n, 2 * n),
             f"Y[i, j] = where(j < {n}, A[i, j else 0], B[i, j - {n} else 0])",
             lambda a, b, y: torch.cat((a, b), 1, out=y)),
    ]
    # fmt: on
