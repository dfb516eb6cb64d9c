"""The suites of common operations, convolutions, ResNet-50 and awkward shapes."""

from dataclasses import replace

import torch
from cases import Case
from layers import layer_norm
from torch.nn import functional

from suites.kernels import (
    block_circulant,
    conv,
    conv_channels_last,
    conv_transposed,
    gated_pixelcnn,
    gemm,
    matvec,
    max_pool,
    move,
    softmax,
    square,
    total,
    transpose,
)


def speed() -> list[Case]:
    """The operations and sizes of tinygrad's speed test against PyTorch."""
    return [
        *(
            square("add", n, "A[i, j] + B[i, j]", lambda a, b, y: torch.add(a, b, out=y))
            for n in (1, 1024, 4096)
        ),
        square("sub", 4096, "A[i, j] - B[i, j]", lambda a, b, y: torch.sub(a, b, out=y)),
        square(
            "pow",
            2048,
            "pow(A[i, j], B[i, j])",
            lambda a, b, y: torch.pow(a, b, out=y),
            " range(0.1, 2)",
        ),
        square("neg", 4096, "-A[i, j]", lambda a, y: torch.neg(a, out=y)),
        square("exp", 2048, "exp(A[i, j])", lambda a, y: torch.exp(a, out=y)),
        square("relu", 4096, "maximum(A[i, j], 0)", lambda a, y: torch.clamp_min(a, 0, out=y)),
        square("add_constant", 4096, "A[i, j] + 2", lambda a, y: torch.add(a, 2, out=y)),
        square(
            "add_sq",
            4096,
            "A[i, j] * A[i, j] + B[i, j] * B[i, j]",
            lambda a, b, y: torch.mul(a, a, out=y).addcmul_(b, b),
        ),
        *(total("sum", n, "sum", "A[i, j]", lambda a, y: a.sum()) for n in (2048, 4096)),
        total("max", 4096, "max", "A[i, j]", lambda a, y: a.max()),
        total("mul_sum", 4096, "sum", "A[i, j] * B[i, j]", lambda a, b, y: a.view(-1) @ b.view(-1)),
        move(
            "partial_sum",
            [[16, 1048576], [16]],
            "Y[i] = sum(j < 1048576: A[i, j])",
            lambda a, y: a.sum(1),
        ),
        move(
            "cumsum_0",
            [[256, 256]] * 2,
            "Y[i, j] = sum(k < 256: where(k <= i, A[k, j], 0))",
            lambda a, y: torch.cumsum(a, 0, out=y),
        ),
        move(
            "cumsum_1",
            [[256, 256]] * 2,
            "Y[i, j] = sum(k < 256: where(k <= j, A[i, k], 0))",
            lambda a, y: torch.cumsum(a, 1, out=y),
        ),
        move(
            "cat_0",
            [[256, 256], [256, 256], [512, 256]],
            "Y[i, j] = where(i < 256, A[i, j else 0], B[i - 256, j else 0])",
            lambda a, b, y: torch.cat((a, b), 0, out=y),
        ),
        move(
            "cat_1",
            [[256, 256], [256, 256], [256, 512]],
            "Y[i, j] = where(j < 256, A[i, j else 0], B[i, j - 256 else 0])",
            lambda a, b, y: torch.cat((a, b), 1, out=y),
        ),
        move(
            "array_packing",
            [[2048, 2048], [64, 2048, 32]],
            "Y[b, i, j] = A[i, b * 32 + j]",
            lambda a, y: y.copy_(a.view(2048, 64, 32).permute(1, 0, 2)),
        ),
        move(
            "double_permute",
            [[64] * 4] * 2,
            "Y[a, b, c, d] = A[b, a, d, c]",
            lambda a, y: y.copy_(a.permute(1, 0, 3, 2)),
        ),
        transpose(1024, 1024),
        transpose(4096, 4096),
        gemm(256, 256, 256),
        gemm(1024, 1024, 1024),
        *(gemm(512, 512, 512, layout) for layout in ("nn", "nt", "tn", "tt")),
        *(matvec(k, n) for k in (1024, 4096) for n in (1024, 4096)),
        conv_channels_last(),
        *(conv(32, c, 34, 32, 3) for c in (4, 16, 64)),
    ]


def big() -> list[Case]:
    """The large sizes of the same test."""
    return [
        square("add", 8192, "A[i, j] + B[i, j]", lambda a, b, y: torch.add(a, b, out=y)),
        square("exp", 8192, "exp(A[i, j])", lambda a, y: torch.exp(a, out=y)),
        gemm(2048, 2048, 2048),
        gemm(4096, 4096, 4096),
        matvec(4096, 16384),
        matvec(16384, 4096),
        conv(32, 128, 128, 128, 1),
        conv(4, 128, 130, 128, 3),
        conv(4, 128, 132, 128, 5),
    ]


def operators() -> list[Case]:
    """FlexTensor's operator families, from YOLO's layers to a gated PixelCNN."""
    # fmt: off
    yolo = [
        (3, 448, 64, 7, 2), (64, 112, 192, 3, 1), (192, 56, 128, 1, 1), (128, 56, 256, 3, 1),
        (256, 56, 256, 1, 1), (256, 56, 512, 3, 1), (512, 28, 256, 1, 1), (256, 28, 512, 3, 1),
        (512, 28, 512, 1, 1), (512, 28, 1024, 3, 1), (1024, 14, 512, 1, 1), (512, 14, 1024, 3, 1),
        (1024, 14, 1024, 3, 1), (1024, 14, 1024, 3, 2), (1024, 7, 1024, 3, 1),
    ]
    depthwise = [
        (32, 112, 1, 1), (16, 112, 6, 2), (24, 56, 6, 2), (32, 28, 6, 2), (64, 14, 6, 1),
        (96, 14, 6, 2), (160, 7, 6, 1),
    ]
    # fmt: on
    return [
        *(conv(1, c, size, k, taps, stride, taps // 2) for c, size, k, taps, stride in yolo),
        *(
            conv(1, c, size, c * factor, 3, stride, 1, groups=c)
            for c, size, factor, stride in depthwise
        ),
        *(conv(1, 1024, 14, 512, 1, groups=g) for g in (4, 32)),
        conv(1, 128, 28, 128, 3, pad=2, dilation=2),
        conv_transposed(256, 56, 128, 3, 1, 1),
        conv_transposed(1024, 7, 1024, 3, 2, 1),
        conv_transposed(256, 64, 64, 4, 2, 1),
        block_circulant(1024, 512, 8),
        block_circulant(1024, 40, 16),
        gated_pixelcnn(64, 64),
    ]


def resnet50(n: int = 1) -> list[Case]:
    """ResNet-50 v1.5 inference with batch norm folded into the weights; equal layers are merged."""
    layers = [conv(n, 3, 224, 64, 7, 2, 3, epilogue="relu"), max_pool(n, 64, 112)]
    c, size = 64, 56
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        layers.append(conv(n, c, size, 4 * width, 1, first_stride, epilogue="bias"))
        for stride in [first_stride] + [1] * (blocks - 1):
            layers += [
                conv(n, c, size, width, 1, epilogue="relu"),
                conv(n, width, size, width, 3, stride, 1, epilogue="relu"),
                conv(n, width, size // stride, 4 * width, 1, epilogue="residual"),
            ]
            c, size = 4 * width, size // stride
    layers.append(
        move(
            "average_pool",
            [[n, 2048, 7, 7], [n, 2048]],
            "Y[n, c] = sum(y < 7, x < 7: A[n, c, y, x]) / 49",
            lambda a, y: a.mean((2, 3)),
        )
    )
    layers.append(
        Case(
            "classifier",
            "memory",
            [
                f"in X: f32[{n}, 2048]",
                "in W: f32[1000, 2048]",
                "in B: f32[1000]",
                f"out Y: f32[{n}, 1000]",
                "Y[n, k] = B[k] + sum(c < 2048: X[n, c] * W[k, c])",
            ],
            lambda x, w, b, y: functional.linear(x, w, b),
        )
    )
    names = [layer.name for layer in layers]
    return list(
        {layer.name: replace(layer, repeat=names.count(layer.name)) for layer in layers}.values()
    )


def awkward() -> list[Case]:
    """Shapes and forms on which other tuners have given wrong or slow results."""
    return [
        gemm(127, 131, 137),
        gemm(2051, 223, 1011),
        gemm(13, 29, 7, dtype="f16"),
        gemm(96, 200, 72, dtype="bf16"),
        max_pool(1, 16, 13, " range(-9, -1)"),
        softmax(512, 1021),
        layer_norm(1024, 768),
        Case(
            "in_place",
            "memory",
            ["inout X: f32[1000003]", "X[i] = 2 * X[i] + 1"],
            lambda x: x.mul_(2).add_(1),
        ),
        Case(
            "embedding",
            "memory",
            [
                "in I: i32[509] range(0, 4999)",
                "in T: f32[5000, 768]",
                "out Y: f32[509, 768]",
                "Y[i, j] = T[I[i], j else 0]",
            ],
            lambda i, t, y: torch.index_select(t, 0, i, out=y),
        ),
        Case(
            "gemm_i8",
            "fused",
            [
                "in A: i8[67, 300] range(-128, 127)",
                "in B: i8[300, 45] range(-128, 127)",
                "out C: i32[67, 45]",
                "C[i, j] = sum(k < 300: A[i, k] * B[k, j])",
            ],
            lambda a, b, c: a.int() @ b.int(),
        ),
    ]
