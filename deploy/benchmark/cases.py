"""The benchmark's kernels, each beside the PyTorch call that computes the same."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch.nn import functional

Shape = tuple[int, ...]
# Takes the kernel's arguments in declared order. Returns the written ones, in the given tensors
# where PyTorch allows, so that its time holds no needless allocation.
PyTorch = Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]

DECLARATION = re.compile(r"(inout|in|out) \w+: (\w+)(\[.*?\])(?: range\((.*)\))?")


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
    lines: list[str]  # Of the kernel's body, with every size written out.
    pytorch: PyTorch
    repeat: int = 1
    seconds: float = 10  # For tuning.
    # A sum this long would hide a lost term in its rounding. It gets whole numbers as inputs, and
    # must then be exact.
    exact: bool = False
    ranked_from_ms: float = 0  # If PyTorch takes less, the summary leaves the speed out.

    def text(self) -> str:
        lines = [f"repeat {self.repeat}", *self.lines]
        return "\n".join([f"kernel {self.name} {{", *lines, "}\n"])

    def arguments(self) -> list[Argument]:
        found = filter(None, map(DECLARATION.fullmatch, self.lines))
        return [
            Argument(m[1], m[2], json.loads(m[3]), json.loads(f"[{m[4] or ''}]")) for m in found
        ]


def declared(inputs: Mapping[str, Shape], output: Shape, dtype: str = "f32") -> list[str]:
    lines = [f"in {name}: {dtype}{list(shape)}" for name, shape in inputs.items()]
    return [*lines, f"out Y: {dtype}{list(output)}"]


def gemm(m: int, n: int, k: int, dtype: str = "f32", seconds: float = 10) -> Case:
    lines = declared({"A": (m, k), "B": (k, n)}, (m, n), dtype)
    lines.append(f"Y[i, j] = sum(k < {k}: A[i, k] * B[k, j])")
    name = f"gemm_{dtype}_{m}x{n}x{k}"
    return Case(name, "matmul", lines, lambda a, b, y: torch.mm(a, b, out=y), seconds=seconds)


def conv(image: Shape, filters: int, taps: int, stride: int = 1, dtype: str = "f32") -> Case:
    """Padded so that a stride of 1 keeps the image's size."""
    batch, channels, height, width = image
    pad = taps // 2
    term = f"X[n, c, {stride} * y + r - {pad}, {stride} * x + s - {pad} else 0] * W[k, c, r, s]"
    output = (batch, filters, (height - 1) // stride + 1, (width - 1) // stride + 1)
    lines = declared({"X": image, "W": (filters, channels, taps, taps)}, output, dtype)
    lines.append(f"Y[n, k, y, x] = sum(c < {channels}, r < {taps}, s < {taps}: {term})")
    name = f"conv{taps}x{taps}_{dtype}_{batch}x{channels}x{height}"
    return Case(name, "conv", lines, lambda x, w, _: functional.conv2d(x, w, None, stride, pad))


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


def convolutions(batch: int) -> list[Case]:
    """Layers of a ResNet."""
    return [
        conv((batch, 64, 56, 56), filters=64, taps=3),
        conv((batch, 256, 56, 56), filters=64, taps=1),
        conv((batch, 3, 224, 224), filters=64, taps=7, stride=2),
        conv((batch, 128, 28, 28), filters=128, taps=3, dtype="f16"),
    ]


def gpu_cases() -> list[Case]:
    return [
        gemm(4096, 4096, 4096, "f32", seconds=60),
        gemm(4096, 4096, 4096, "f16", seconds=60),
        gemm(2039, 3067, 1021),
        *convolutions(batch=32),
        softmax(4096),
        *memory_family(4096),
    ]


def cpu_cases() -> list[Case]:
    """The same at sizes that a CPU finishes, and two small kernels more."""
    return [
        gemm(256, 256, 256),
        gemm(1024, 1024, 1024),
        gemm(256, 256, 256, "f16"),
        gemm(509, 1021, 331),
        *convolutions(batch=1),
        conv_bias_relu(64, 56),
        softmax(2048),
        *memory_family(2048),
    ]
