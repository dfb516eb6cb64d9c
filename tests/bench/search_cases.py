"""The kernels of the search benchmark, each with the shapes that count as its neighbours."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from cases import Case
from torch.nn import functional


@dataclass(frozen=True)
class Subject:
    case: Case
    neighbours: list[Case]


def gemm(n: int, layout: str) -> Case:
    flip_a, flip_b = (side == "t" for side in layout)
    term = f"{'A[k, i]' if flip_a else 'A[i, k]'} * {'B[j, k]' if flip_b else 'B[k, j]'}"
    return Case(
        f"gemm_{n}_{layout}",
        "matmul",
        {"A": (n, n), "B": (n, n)},
        (n, n),
        f"Y[i, j] = sum(k < {n}: {term})",
        lambda a, b, y: torch.mm(a.T if flip_a else a, b.T if flip_b else b, out=y),
    )


def layer(channels: int, size: int, filters: int, taps: int, residual: bool) -> Case:
    """A convolution with its bias and ReLU, as in a ResNet."""
    pad, output = taps // 2, (1, filters, size, size)
    pixel = f"X[n, c, y + r - {pad}, x + s - {pad} else 0]"
    value = f"sum(c < {channels}, r < {taps}, s < {taps}: {pixel} * W[k, c, r, s]) + B[k]"
    inputs = {"X": (1, channels, size, size), "W": (filters, channels, taps, taps), "B": (filters,)}

    def pytorch(*tensors: torch.Tensor) -> torch.Tensor:
        result = functional.conv2d(*tensors[:3], padding=pad)
        return (result.add_(tensors[3]) if residual else result).relu_()

    return Case(
        f"conv{taps}x{taps}_{channels}x{size}_{filters}",
        "conv",
        inputs | ({"R": output} if residual else {}),
        output,
        f"Y[n, k, y, x] = maximum(0, {value}{' + R[n, k, y, x]' if residual else ''})",
        pytorch,
    )


def subjects() -> list[Subject]:
    """Five products, and the five convolutions that ResNet-50 repeats most."""

    def subject(scaled: Callable[[int], Case]) -> Subject:
        return Subject(scaled(4), [scaled(3), scaled(5)])

    def product(n: int, layout: str) -> Subject:
        return subject(lambda quarters: gemm(n * quarters // 4, layout))

    def conv(channels: int, size: int, filters: int, taps: int, residual: bool = False) -> Subject:
        return subject(lambda q: layer(channels * q // 4, size, filters * q // 4, taps, residual))

    return [
        product(256, "nn"),
        *(product(512, layout) for layout in ("nn", "nt", "tn", "tt")),
        conv(256, 14, 1024, 1, residual=True),
        conv(1024, 14, 256, 1),
        conv(256, 14, 256, 3),
        conv(128, 28, 512, 1, residual=True),
        conv(64, 56, 64, 3),
    ]
