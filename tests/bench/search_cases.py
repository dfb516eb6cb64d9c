"""The kernels of the search benchmark, each with the shapes that count as its neighbours."""

from collections.abc import Callable
from dataclasses import dataclass

from cases import Case
from suites.kernels import conv, gemm


@dataclass(frozen=True)
class Subject:
    case: Case
    neighbours: list[Case]


def subjects() -> list[Subject]:
    """Five products, and the five convolutions that ResNet-50 repeats most."""

    def subject(scaled: Callable[[int], Case]) -> Subject:
        return Subject(scaled(4), [scaled(3), scaled(5)])

    def product(n: int, layout: str) -> Subject:
        return subject(lambda quarters: gemm(*(n * quarters // 4,) * 3, layout))

    def layer(channels: int, size: int, filters: int, taps: int, epilogue: str = "relu") -> Subject:
        def scaled(quarters: int) -> Case:
            c, k = channels * quarters // 4, filters * quarters // 4
            return conv(1, c, size, k, taps, pad=taps // 2, epilogue=epilogue)

        return subject(scaled)

    return [
        product(256, "nn"),
        *(product(512, layout) for layout in ("nn", "nt", "tn", "tt")),
        layer(256, 14, 1024, 1, "residual"),
        layer(1024, 14, 256, 1),
        layer(256, 14, 256, 3),
        layer(128, 28, 512, 1, "residual"),
        layer(64, 56, 64, 3),
    ]
