"""The layers of a language model: attention, norms, quantised products and a run-time size."""

from collections.abc import Callable

import torch
from cases import Case, PyTorch
from torch import Tensor
from torch.nn import functional


def suffix(dtype: str) -> str:
    return f"_{dtype}" * (dtype != "f32")


def attention(
    heads: int,
    queries: int,
    keys: int,
    depth: int,
    causal: bool = False,
    share: int = 1,
    dtype: str = "f32",
) -> Case:
    """Softmax attention in its plain, stable form. `share` query heads use one key head."""
    h = "h" if share == 1 else f"h // {share}"
    score = f"sum(d < {depth}: Q[h, i, d] * K[{h}, j, d]) * {depth**-0.5}"
    rows, cache = f"{heads}, {queries}", f"{dtype}[{heads // share}, {keys}, {depth}]"
    # As in PyTorch's kernels, the weights are rounded so that tensor cores can take them.
    weight = "P[h, i, j]" if dtype == "f32" else f"{dtype}(P[h, i, j])"
    lines = [
        f"in Q: {dtype}[{rows}, {depth}] range(-2, 2)",
        f"in K: {cache} range(-2, 2)",
        f"in V: {cache} range(-1, 1)",
        f"tmp S: f32[{rows}, {keys}]",
        f"tmp M: f32[{rows}]",
        f"tmp P: f32[{rows}, {keys}]",
        f"tmp L: f32[{rows}]",
        f"out O: {dtype}[{rows}, {depth}]",
        f"S[h, i, j] = {f'where(j <= i, {score}, -inf)' if causal else score}",
        f"M[h, i] = max(j < {keys}: S[h, i, j])",
        "P[h, i, j] = exp(S[h, i, j] - M[h, i])",
        f"L[h, i] = sum(j < {keys}: P[h, i, j])",
        f"O[h, i, d] = sum(j < {keys}: {weight} * V[{h}, j, d]) / L[h, i]",
    ]
    name = (
        f"attention_{heads}x{queries}x{keys}x{depth}"
        + "_causal" * causal
        + f"_g{share}" * (share > 1)
        + suffix(dtype)
    )
    return Case(
        name,
        "attention",
        lines,
        lambda q, k, v, o: functional.scaled_dot_product_attention(
            q[None], k[None], v[None], is_causal=causal, enable_gqa=share > 1
        )[0],
        # That rounding shows in a row of few keys, whose values are far above the typical ones.
        leeway=1 if dtype == "f32" else 5,
    )


def layer_norm(m: int, n: int, dtype: str = "f32") -> Case:
    lines = [
        f"in X: {dtype}[{m}, {n}]",
        f"in G: {dtype}[{n}]",
        f"in B: {dtype}[{n}]",
        f"tmp M: f32[{m}]",
        f"tmp V: f32[{m}]",
        f"out Y: {dtype}[{m}, {n}]",
        f"M[i] = sum(j < {n}: X[i, j]) / {n}",
        f"V[i] = sum(j < {n}: (X[i, j] - M[i]) * (X[i, j] - M[i])) / {n}",
        "Y[i, j] = (X[i, j] - M[i]) * rsqrt(V[i] + 1e-5) * G[j] + B[j]",
    ]
    return Case(
        f"layer_norm_{m}x{n}{suffix(dtype)}",
        "fused",
        lines,
        lambda x, g, b, y: functional.layer_norm(x, (n,), g, b),
    )


def add_rms_norm(m: int, n: int, dtype: str = "f32") -> Case:
    lines = [
        f"in X: {dtype}[{m}, {n}]",
        f"in R: {dtype}[{m}, {n}] range(-1, 1)",
        f"in G: {dtype}[{n}]",
        f"tmp S: f32[{m}]",
        f"out H: {dtype}[{m}, {n}]",
        f"out Y: {dtype}[{m}, {n}]",
        "H[i, j] = X[i, j] + R[i, j]",
        f"S[i] = rsqrt(sum(j < {n}: H[i, j] * H[i, j]) / {n} + 1e-6)",
        "Y[i, j] = H[i, j] * S[i] * G[j]",
    ]
    return Case(
        f"add_rms_norm_{m}x{n}{suffix(dtype)}",
        "rows",
        lines,
        lambda x, r, g, h, y: (torch.add(x, r, out=h), functional.rms_norm(h, (n,), g, 1e-6)),
    )


def gemm_i8(m: int, k: int, n: int) -> Case:
    lines = [
        f"in A: i8[{m}, {k}] range(-128, 127)",
        f"in B: i8[{n}, {k}] range(-128, 127)",
        f"out C: i32[{m}, {n}]",
        f"C[i, j] = sum(k < {k}: A[i, k] * B[j, k])",
    ]
    return Case(
        f"gemm_i8_{m}x{k}x{n}",
        "quantised",
        lines,
        lambda a, b, c: torch._int_mm(a, b.T),
        reference=lambda a, b, c: a.double() @ b.double().T,
    )


def on_expanded(expand: Callable[[Tensor, Tensor], Tensor]) -> PyTorch:
    """A product with weights that are expanded once, outside the timing."""
    last: list[Tensor] = []

    def product(x: Tensor, w: Tensor, s: Tensor, y: Tensor) -> Tensor:
        if not last or last[0] is not w:
            last[:] = w, expand(w, s)
        return torch.mv(last[1], x, out=y) if x.dim() == 1 else torch.mm(x, last[1].T, out=y)

    return product


def from_bytes(w: Tensor, s: Tensor) -> Tensor:
    return w * s[:, None]


def from_nibbles(w: Tensor, s: Tensor) -> Tensor:
    weights = torch.stack((w % 16, w // 16), 2).flatten(1).to(s.dtype) - 8
    return weights * s.repeat_interleave(weights.shape[1] // s.shape[1], 1)


def linear_i8(m: int, k: int, n: int) -> Case:
    """Weights of one byte, with a scale for each output."""
    lines = [
        f"in X: bf16[{m}, {k}]",
        f"in W: i8[{n}, {k}] range(-128, 127)",
        f"in S: bf16[{n}] range(0.001, 0.002)",
        f"out Y: bf16[{m}, {n}]",
        f"Y[i, j] = S[j] * sum(k < {k}: X[i, k] * W[j, k])",
    ]
    return Case(f"linear_bf16_i8_{m}x{k}x{n}", "quantised", lines, on_expanded(from_bytes))


def linear_i4(m: int, k: int, n: int, rounded: bool, group: int = 128) -> Case:
    """Two weights a byte, and a scale a group. A `rounded` weight is an f16 once it is scaled."""
    weight = f"((W[j, k // 2] >> 4 * (k % 2) & 15) - 8) * S[j, k // {group}]"
    lines = [
        f"in X: f16[{m}, {k}]",
        f"in W: u8[{n}, {k // 2}] range(0, 255)",
        f"in S: f16[{n}, {k // group}] range(0.01, 0.02)",
        f"out Y: f16[{m}, {n}]",
        f"Y[i, j] = sum(k < {k}: X[i, k] * {f'f16({weight})' if rounded else weight})",
    ]

    def expand(w: Tensor, s: Tensor) -> Tensor:
        return from_nibbles(w, s).half().to(s.dtype) if rounded else from_nibbles(w, s)

    name = f"linear_f16_i4_{m}x{k}x{n}" + "_rounded" * rounded
    return Case(name, "quantised", lines, on_expanded(expand))


def linear_for_any_rows(most: int, rows: int, n: int) -> Case:
    """It is tuned for 1 to `most` rows, and called with `rows`."""
    lines = [
        f"size T = range(1, {most})",
        f"in X: f16[T, {n}]",
        f"in W: f16[{n}, {n}] constant",
        f"out Y: f16[T, {n}]",
        f"Y[i, j] = sum(k < {n}: X[i, k] * W[j, k])",
    ]
    return Case(
        f"linear_f16_{rows}_of_{most}x{n}",
        "sizes",
        lines,
        lambda x, w, y: torch.mm(x, w.T, out=y),
        sizes={"T": rows},
    )
