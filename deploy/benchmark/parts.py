"""The parts of the bundle's benchmark, each at the sizes for a GPU, a CPU and a rehearsal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from cases import Case, conv, conv_bias_relu, gemm, memory_family, own_product, softmax
from layers import (
    add_rms_norm,
    attention,
    gemm_i8,
    layer_norm,
    linear_for_any_rows,
    linear_i4,
    linear_i8,
)
from model import Model

T = TypeVar("T")
Subject = Case | Model

CHECK = "check"


def at(scale: str, *, cuda: T, cpu: T, tiny: T) -> T:
    return {"cuda": cuda, "cpu": cpu, "tiny": tiny}[scale]


def tuned_for(seconds: float, *cases: Case) -> list[Case]:
    return [replace(case, seconds=seconds) for case in cases]


def products(scale: str) -> list[Case]:
    matmul = at(
        scale,
        cuda=[
            *tuned_for(60, gemm(4096, 4096, 4096), gemm(4096, 4096, 4096, "f16")),
            gemm(2039, 3067, 1021),
        ],
        cpu=[
            gemm(256, 256, 256),
            gemm(1024, 1024, 1024),
            gemm(256, 256, 256, "f16"),
            gemm(509, 1021, 331),
        ],
        tiny=[gemm(32, 32, 32, "f16"), gemm(13, 31, 11)],
    )
    # Layers of a ResNet.
    batch, c, size = at(scale, cuda=(32, 64, 56), cpu=(1, 64, 56), tiny=(1, 8, 8))
    late = (batch, 2 * c, size // 2, size // 2)
    return [
        *matmul,
        conv((batch, c, size, size), filters=c, taps=3),
        conv((batch, 4 * c, size, size), filters=c, taps=1),
        conv((batch, 3, 4 * size, 4 * size), filters=c, taps=7, stride=2),
        *tuned_for(
            30,
            conv(late, filters=2 * c, taps=3, dtype="f16"),
            conv(late, filters=2 * c, taps=3, dtype="f16", channels_last=True),
        ),
        *[conv_bias_relu(c, size)] * (scale == "cpu"),
    ]


def memory(scale: str) -> list[Case]:
    n = at(scale, cuda=4096, cpu=2048, tiny=64)
    norms = [layer_norm(n, n), layer_norm(2 * n, n, "f16"), add_rms_norm(2 * n, n, "bf16")]
    return [softmax(n), *(replace(norm, family="norms") for norm in norms), *memory_family(n)]


def language(scale: str) -> list[Case]:
    heads, tokens, depth = at(scale, cuda=(32, 2048, 128), cpu=(4, 256, 64), tiny=(2, 32, 16))
    n = at(scale, cuda=4096, cpu=512, tiny=256)
    # The tuner times a part of the range at these sizes too.
    first, *others = at(scale, cuda=(1153, 73, 1), cpu=(73, 19, 1), tiny=(5, 1))
    most = at(scale, cuda=2048, cpu=128, tiny=8)
    return [
        *tuned_for(
            30,
            attention(heads, tokens, tokens, depth, dtype="f16"),
            attention(heads, tokens, tokens, depth, causal=True, dtype="f16"),
        ),
        *tuned_for(15, attention(8 * heads, 1, 2 * tokens, depth, share=4, dtype="f16")),
        *tuned_for(25, gemm_i8(2 * tokens, n, n), linear_i8(tokens, n, n)),
        *tuned_for(25, linear_i4(tokens, n, n, rounded=True)),
        *tuned_for(15, linear_i8(16, n, n), linear_i4(16, n, n, rounded=False)),
        *tuned_for(60, linear_for_any_rows(most, first, n)),
        # They are the same kernel, so they are cached.
        *tuned_for(1, *(linear_for_any_rows(most, rows, n) for rows in others)),
    ]


def own(scale: str) -> list[Case]:
    sizes = at(scale, cuda=(2048, 2048, 2048), cpu=(256, 256, 256), tiny=(37, 41, 19))
    return tuned_for(at(scale, cuda=90, cpu=10, tiny=1), own_product(*sizes))


def model(scale: str) -> list[Model]:
    sizes = at(scale, cuda=(8, 512, 1024), cpu=(1, 128, 256), tiny=(1, 8, 128))
    return [Model(*sizes, seconds=120)]


TIMED = {part.__name__: part for part in (products, memory, language, own, model)}
NAMES = [CHECK, *TIMED]


def subjects_of(part: str, scale: str) -> Sequence[Subject]:
    if part != CHECK:
        return TIMED[part](scale)
    return [replace(one, seconds=0) for name in TIMED for one in subjects_of(name, scale)]
