"""Ordinary formulas whose plain translation does far more work than the job needs."""

import torch
from cases import Case
from torch import Tensor
from torch.nn import functional


def gelu_with_pow(m: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {n}] range(-4, 4)",
        f"out Y: f32[{m}, {n}]",
        "Y[i, j] = 0.5 * X[i, j] * "
        "(1 + tanh(0.7978845608 * (X[i, j] + 0.044715 * pow(X[i, j], 3))))",
    ]
    return Case(
        f"gelu_with_pow_{m}x{n}",
        "scalar",
        lines,
        lambda x, y: functional.gelu(x, approximate="tanh"),
    )


def remainder(n: int) -> Case:
    lines = [f"in X: f32[{n}] range(-1000, 1000)", f"out Y: f32[{n}]", "Y[i] = X[i] % 0.375"]
    return Case(f"remainder_{n}", "scalar", lines, lambda x, y: torch.remainder(x, 0.375, out=y))


def widen_bytes(n: int) -> Case:
    lines = [f"in X: i8[{n}] range(-128, 127)", f"out Y: f32[{n}]", "Y[i] = X[i]"]
    return Case(f"widen_bytes_{n}", "scalar", lines, lambda x, y: y.copy_(x))


def embedding(tokens: int, rows: int, n: int) -> Case:
    lines = [
        f"in I: i64[{tokens}] range(0, {rows - 1})",
        f"in T: f32[{rows}, {n}]",
        f"out Y: f32[{tokens}, {n}]",
        "Y[i, j] = T[I[i], j else 0]",
    ]
    return Case(
        f"embedding_{tokens}x{n}",
        "indexed",
        lines,
        lambda i, t, y: torch.index_select(t, 0, i, out=y),
    )


def append_to_cache(heads: int, slots: int, new: int, depth: int) -> Case:
    lines = [
        f"in N: i32[] range(0, {slots - new})",
        f"in X: f32[{heads}, {new}, {depth}]",
        f"inout K: f32[{heads}, {slots}, {depth}]",
        f"K[h, j, d] = where(N[] <= j < N[] + {new}, X[h, j - N[], d else 0], K[h, j, d])",
    ]

    def reference(n: Tensor, x: Tensor, k: Tensor) -> Tensor:
        k[:, int(n) : int(n) + new] = x
        return k

    return Case(f"append_to_cache_{heads}x{slots}x{depth}", "indexed", lines, reference)


def embedding_gradient(tokens: int, rows: int, n: int) -> Case:
    lines = [
        f"in I: i64[{tokens}] range(0, {rows - 1})",
        f"in G: f32[{tokens}, {n}]",
        f"out Y: f32[{rows}, {n}]",
        f"Y[r, j] = sum(i < {tokens}: where(I[i] == r, G[i, j], 0))",
    ]
    return Case(
        f"embedding_gradient_{tokens}x{rows}x{n}",
        "indexed",
        lines,
        lambda i, g, y: y.zero_().index_add_(0, i, g),
    )


def decode_part_of_cache(heads: int, slots: int, used: int, depth: int) -> Case:
    """Attention for one token, over the first N slots of a cache."""
    cache = f"f32[{heads}, {slots}, {depth}] range(-1, 1)"
    lines = [
        f"in N: i32[] range({used - 8}, {used})",
        f"in Q: f32[{heads}, {depth}] range(-1, 1)",
        f"in K: {cache}",
        f"in V: {cache}",
        f"tmp S: f32[{heads}, {slots}]",
        f"tmp M: f32[{heads}]",
        f"tmp P: f32[{heads}, {slots}]",
        f"out O: f32[{heads}, {depth}]",
        f"S[h, j] = where(j < N[], sum(d < {depth}: Q[h, d] * K[h, j, d]) * {depth**-0.5}, -inf)",
        f"M[h] = max(j < {slots}: S[h, j])",
        "P[h, j] = exp(S[h, j] - M[h])",
        f"O[h, d] = sum(j < {slots}: where(j < N[], P[h, j] * V[h, j, d], 0)) "
        f"/ sum(j < {slots}: P[h, j])",
    ]
    return Case(
        f"decode_{used}_of_{slots}",
        "indexed",
        lines,
        lambda n, q, k, v, o: functional.scaled_dot_product_attention(
            q[None, :, None], k[None, :, : int(n)], v[None, :, : int(n)]
        )[0, :, 0],
    )


def cliffs() -> list[Case]:
    return [
        gelu_with_pow(512, 3072),
        remainder(1 << 20),
        widen_bytes(1 << 20),
        embedding(2048, 20000, 576),
        append_to_cache(32, 8192, 384, 64),
        embedding_gradient(1024, 4000, 256),
        decode_part_of_cache(32, 4096, 256, 64),
    ]
