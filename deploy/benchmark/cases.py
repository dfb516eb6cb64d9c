"""The benchmark's kernels, each beside the PyTorch call that computes the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch.nn import functional

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    inputs: Mapping[str, Shape]
    output: Shape  # Of Y.
    statements: str
    # Takes the inputs, then a tensor for the result, which it uses where PyTorch allows.
    pytorch: Callable[..., torch.Tensor]
    dtype: str = "f32"
    seconds: float = 10  # For tuning.
    # A sum this long would hide a lost term in its rounding. It gets whole numbers as inputs, and
    # must then be exact.
    exact: bool = False

    def text(self) -> str:
        lines = [f"in {name}: {self.dtype}{list(shape)}" for name, shape in self.inputs.items()]
        lines += [f"out Y: {self.dtype}{list(self.output)}", self.statements]
        return "\n".join([f"kernel {self.name} {{", *lines, "}\n"])


def gemm(m: int, n: int, k: int, dtype: str = "f32", seconds: float = 10) -> Case:
    return Case(
        f"gemm_{dtype}_{m}x{n}x{k}",
        "matmul",
        {"A": (m, k), "B": (k, n)},
        (m, n),
        f"Y[i, j] = sum(k < {k}: A[i, k] * B[k, j])",
        lambda a, b, y: torch.mm(a, b, out=y),
        dtype,
        seconds,
    )


def conv(image: Shape, filters: int, taps: int, stride: int = 1, dtype: str = "f32") -> Case:
    """Padded so that a stride of 1 keeps the image's size."""
    batch, channels, height, width = image
    pad = taps // 2
    pixel = f"X[n, c, {stride} * y + r - {pad}, {stride} * x + s - {pad} else 0]"
    return Case(
        f"conv{taps}x{taps}_{dtype}_{batch}x{channels}x{height}",
        "conv",
        {"X": image, "W": (filters, channels, taps, taps)},
        (batch, filters, (height - 1) // stride + 1, (width - 1) // stride + 1),
        f"Y[n, k, y, x] = sum(c < {channels}, r < {taps}, s < {taps}: {pixel} * W[k, c, r, s])",
        lambda x, w, _: functional.conv2d(x, w, stride=stride, padding=pad),
        dtype,
    )


def conv_bias_relu(channels: int, size: int) -> Case:
    image = (1, channels, size, size)
    term = "X[n, c, y + r - 1, x + s - 1 else 0] * W[k, c, r, s]"
    return Case(
        f"conv3x3_bias_relu_1x{channels}x{size}",
        "fused",
        {"X": image, "W": (channels, channels, 3, 3), "B": (channels,)},
        image,
        f"Y[n, k, y, x] = maximum(0, B[k] + sum(c < {channels}, r < 3, s < 3: {term}))",
        lambda x, w, b, _: functional.conv2d(x, w, b, padding=1).relu_(),
    )


def softmax(n: int) -> Case:
    statements = f"""tmp Top: f32[{n}]
        tmp Total: f32[{n}]
        Top[i] = max(j < {n}: X[i, j])
        Total[i] = sum(j < {n}: exp(X[i, j] - Top[i]))
        Y[i, j] = exp(X[i, j] - Top[i]) / Total[i]"""
    return Case(
        f"softmax_{n}",
        "fused",
        {"X": (n, n)},
        (n, n),
        statements,
        lambda x, y: torch.softmax(x, 1, out=y),
    )


def memory_family(n: int) -> list[Case]:
    """Kernels that are bound by memory, each over n * n elements."""
    square, row, cube = (n, n), (n,), (n // 64, 64, n)
    one, two = {"A": square}, {"A": square, "B": square}
    with_vector = {"A": square, "X": row}
    both = f"i < {n}, j < {n}"

    def case(
        name: str,
        inputs: Mapping[str, Shape],
        output: Shape,
        statement: str,
        pytorch: Callable[..., torch.Tensor],
    ) -> Case:
        return Case(f"{name}_{n}", "memory", inputs, output, statement, pytorch, exact=not output)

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
