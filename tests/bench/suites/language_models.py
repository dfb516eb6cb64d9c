"""The kernels of transformer inference, written as users write them."""

import torch
from cases import Case
from layers import (
    add_rms_norm,
    attention,
    from_bytes,
    from_nibbles,
    gemm_i8,
    layer_norm,
    on_expanded,
)
from torch.nn import functional

from suites.kernels import gemm, softmax


def cross_entropy(m: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {n}] range(-20, 20)",
        f"in T: i64[{m}] range(0, {n - 1})",
        f"tmp M: f32[{m}]",
        f"out Y: f32[{m}]",
        f"M[i] = max(j < {n}: X[i, j])",
        f"Y[i] = log(sum(j < {n}: exp(X[i, j] - M[i]))) + M[i] - X[i, T[i] else 0]",
    ]
    return Case(
        f"cross_entropy_{m}x{n}",
        "rows",
        lines,
        lambda x, t, y: functional.cross_entropy(x, t, reduction="none"),
    )


def running_sum(m: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {n}]",
        f"out Y: f32[{m}, {n}]",
        f"Y[i, j] = sum(k < {n}: where(k <= j, X[i, k], 0))",
    ]
    return Case(f"running_sum_{m}x{n}", "rows", lines, lambda x, y: torch.cumsum(x, 1, out=y))


def rotary(heads: int, length: int, depth: int) -> Case:
    half, shape = depth // 2, f"f32[{heads}, {length}, {depth}]"
    lines = [
        f"in X: {shape}",
        f"in C: f32[{length}, {depth}]",
        f"in S: f32[{length}, {depth}]",
        f"out Y: {shape}",
        f"Y[h, t, d] = X[h, t, d] * C[t, d] + "
        f"where(d < {half}, -X[h, t, d + {half} else 0], X[h, t, d - {half} else 0]) * S[t, d]",
    ]
    return Case(
        f"rotary_{heads}x{length}x{depth}",
        "rows",
        lines,
        lambda x, c, s, y: torch.mul(x, c, out=y).addcmul_(
            torch.cat((-x[..., half:], x[..., :half]), -1), s
        ),
    )


def linear_gelu(m: int, k: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {k}]",
        f"in W: f32[{n}, {k}] range(-0.1, 0.1)",
        f"in B: f32[{n}]",
        f"tmp H: f32[{m}, {n}]",
        f"out Y: f32[{m}, {n}]",
        f"H[i, j] = B[j] + sum(k < {k}: X[i, k] * W[j, k])",
        "Y[i, j] = 0.5 * H[i, j] * (1 + erf(H[i, j] * 0.7071067811865476))",
    ]
    return Case(
        f"linear_gelu_{m}x{k}x{n}",
        "matmul",
        lines,
        lambda x, w, b, y: functional.gelu(functional.linear(x, w, b)),
    )


def gated_mlp(m: int, k: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {k}]",
        f"in G: f32[{n}, {k}] range(-0.1, 0.1)",
        f"in U: f32[{n}, {k}] range(-0.1, 0.1)",
        f"tmp A: f32[{m}, {n}]",
        f"out Y: f32[{m}, {n}]",
        f"A[i, j] = sum(k < {k}: X[i, k] * G[j, k])",
        f"Y[i, j] = A[i, j] * sigmoid(A[i, j]) * sum(k < {k}: X[i, k] * U[j, k])",
    ]
    return Case(
        f"gated_mlp_{m}x{k}x{n}",
        "matmul",
        lines,
        lambda x, g, u, y: functional.silu(x @ g.T).mul_(x @ u.T),
    )


def matvec_i8(k: int, n: int) -> Case:
    """Its peer is PyTorch's f32 product on four times the bytes, so the bound is about 4x."""
    lines = [
        f"in X: f32[{k}]",
        f"in W: i8[{n}, {k}] range(-128, 127)",
        f"in S: f32[{n}]",
        f"out Y: f32[{n}]",
        f"Y[j] = S[j] * sum(k < {k}: X[k] * W[j, k])",
    ]
    return Case(f"matvec_i8_{k}x{n}", "quantised", lines, on_expanded(from_bytes))


def matvec_i4(k: int, n: int, group: int = 128) -> Case:
    """Two weights a byte, and a scale a group. Against the f32 product, the bound is 7.5x."""
    weight = "(where(k % 2 == 0, W[j, k // 2] % 16, W[j, k // 2] // 16) - 8)"
    lines = [
        f"in X: f32[{k}]",
        f"in W: u8[{n}, {k // 2}] range(0, 255)",
        f"in S: f32[{n}, {k // group}]",
        f"out Y: f32[{n}]",
        f"Y[j] = sum(k < {k}: X[k] * {weight} * S[j, k // {group}])",
    ]
    return Case(f"matvec_i4_{k}x{n}", "quantised", lines, on_expanded(from_nibbles))


def transformer() -> list[Case]:
    return [
        attention(12, 128, 128, 64),
        attention(12, 1024, 1024, 64, causal=True),
        attention(4, 4096, 4096, 64),
        attention(32, 1, 4096, 128, share=4),
        softmax(8192, 4096),
        layer_norm(16384, 1024),
        add_rms_norm(4096, 4096),
        cross_entropy(512, 50257),
        running_sum(64, 4096),
        rotary(32, 1024, 128),
        linear_gelu(128, 768, 3072),
        gated_mlp(256, 1024, 2816),
        gemm(8, 4096, 4096, "nt"),
        gemm(32, 2048, 2048, "nt"),
        gemm_i8(512, 1024, 1024),
        matvec_i8(4096, 11008),
        matvec_i4(4096, 11008),
    ]
