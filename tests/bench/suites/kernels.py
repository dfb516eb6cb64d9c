"""Kernels that several suites and benchmarks share, each beside its PyTorch code."""

import torch
from cases import Case, PyTorch
from torch import Tensor
from torch.nn import functional


def square(name: str, n: int, expr: str, reference: PyTorch, a_range: str = "") -> Case:
    inputs = [f"in {t}: f32[{n}, {n}]" for t in "AB" if f"{t}[" in expr]
    inputs[0] += a_range
    lines = [*inputs, f"out Y: f32[{n}, {n}]", f"Y[i, j] = {expr}"]
    return Case(f"{name}_{n}", "memory", lines, reference)


def total(name: str, n: int, op: str, expr: str, reference: PyTorch) -> Case:
    inputs = [f"in {t}: f32[{n}, {n}]" for t in "AB" if f"{t}[" in expr]
    lines = [*inputs, "out Y: f32[]", f"Y[] = {op}(i < {n}, j < {n}: {expr})"]
    return Case(f"{name}_{n}", "memory", lines, reference, exact=True)


def move(name: str, shapes: list[list[int]], statement: str, reference: PyTorch) -> Case:
    *inputs, output = shapes
    lines = [f"in {t}: f32{shape}" for t, shape in zip("AB", inputs, strict=False)]
    return Case(name, "memory", [*lines, f"out Y: f32{output}", statement], reference)


def transpose(m: int, n: int) -> Case:
    return move(
        f"permute_{m}x{n}", [[m, n], [n, m]], "Y[i, j] = A[j, i]", lambda a, y: y.copy_(a.T)
    )


def gemm(m: int, k: int, n: int, layout: str = "nn", dtype: str = "f32") -> Case:
    ta, tb = (side == "t" for side in layout)
    term = f"{'A[k, i]' if ta else 'A[i, k]'} * {'B[j, k]' if tb else 'B[k, j]'}"
    lines = [
        f"in A: {dtype}{[k, m] if ta else [m, k]}",
        f"in B: {dtype}{[n, k] if tb else [k, n]}",
        f"out C: {dtype}{[m, n]}",
        f"C[i, j] = sum(k < {k}: {term})",
    ]
    name = f"gemm_{m}x{k}x{n}" + f"_{layout}" * (layout != "nn") + f"_{dtype}" * (dtype != "f32")
    return Case(
        name, "matmul", lines, lambda a, b, c: torch.mm(a.T if ta else a, b.T if tb else b, out=c)
    )


def matvec(k: int, n: int) -> Case:
    lines = [
        f"in X: f32[{k}]",
        f"in W: f32[{k}, {n}]",
        f"out Y: f32[{n}]",
        f"Y[j] = sum(k < {k}: X[k] * W[k, j])",
    ]
    return Case(f"matvec_{k}x{n}", "memory", lines, lambda x, w, y: torch.mv(w.T, x, out=y))


def window(axis: str, tap: str, stride: int, pad: int, dilation: int = 1) -> str:
    return (
        axis
        + f" * {stride}" * (stride > 1)
        + f" + {tap}"
        + f" * {dilation}" * (dilation > 1)
        + f" - {pad}" * (pad > 0)
    )


def conv(
    n: int,
    c: int,
    size: int,
    k: int,
    taps: int,
    stride: int = 1,
    pad: int = 0,
    groups: int = 1,
    dilation: int = 1,
    epilogue: str = "",
) -> Case:
    """`epilogue` is "", "bias", "relu" (with bias) or "residual" (with bias and ReLU)."""
    out = (size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1
    channel = "c" if groups == 1 else f"k // {k // groups} * {c // groups} + c"
    y, x = window("y", "r", stride, pad, dilation), window("x", "s", stride, pad, dilation)
    load = f"X[n, {channel}, {y}, {x}{' else 0' * (pad > 0)}]"
    value = f"sum(c < {c // groups}, r < {taps}, s < {taps}: {load} * W[k, c, r, s])"
    lines = [f"in X: f32{[n, c, size, size]}", f"in W: f32{[k, c // groups, taps, taps]}"]
    if epilogue:
        lines.append(f"in B: f32[{k}]")
        value += " + B[k]"
    if epilogue == "residual":
        lines.append(f"in R: f32{[n, k, out, out]}")
        value += " + R[n, k, y, x]"
    relu = epilogue in ("relu", "residual")
    lines += [
        f"out Y: f32{[n, k, out, out]}",
        f"Y[n, k, y, x] = {f'maximum(0, {value})' if relu else value}",
    ]

    def reference(image: Tensor, weight: Tensor, *rest: Tensor) -> Tensor:
        result = functional.conv2d(
            image, weight, rest[0] if epilogue else None, stride, pad, dilation, groups
        )
        if epilogue == "residual":
            result += rest[1]
        return result.relu_() if relu else result

    name = (
        f"conv_{n}x{c}x{size}_{k}k{taps}s{stride}"
        + f"g{groups}" * (groups > 1)
        + f"d{dilation}" * (dilation > 1)
    )
    return Case(name + f"_{epilogue}" * bool(epilogue), "conv", lines, reference)


def conv_channels_last() -> Case:
    lines = [
        "in X: f32[1, 64, 128, 12]",
        "in W: f32[32, 12, 3, 3]",
        "out Y: f32[1, 32, 64, 128]",
        "Y[n, k, y, x] = sum(c < 12, r < 3, s < 3: "
        "X[n, y + r - 1, x + s - 1, c else 0] * W[k, c, r, s])",
    ]
    return Case(
        "conv_channels_last",
        "conv",
        lines,
        lambda x, w, y: y.copy_(functional.conv2d(x.permute(0, 3, 1, 2), w, padding=1)),
    )


def conv_transposed(c: int, size: int, k: int, taps: int, stride: int, pad: int) -> Case:
    out = (size - 1) * stride - 2 * pad + taps
    y, x = f"y + {pad} - r", f"x + {pad} - s"
    load = f"X[n, c, {y}, {x} else 0]"
    if stride > 1:
        load = (
            f"where(({y}) % {stride} == 0 and ({x}) % {stride} == 0, "
            f"X[n, c, ({y}) // {stride}, ({x}) // {stride} else 0], 0)"
        )
    lines = [
        f"in X: f32{[1, c, size, size]}",
        f"in W: f32{[c, k, taps, taps]}",
        f"out Y: f32{[1, k, out, out]}",
        f"Y[n, k, y, x] = sum(c < {c}, r < {taps}, s < {taps}: {load} * W[c, k, r, s])",
    ]
    return Case(
        f"deconv_{c}x{size}_{k}k{taps}s{stride}",
        "conv",
        lines,
        lambda x, w, y: functional.conv_transpose2d(x, w, None, stride, pad),
    )


def max_pool(n: int, c: int, size: int, x_range: str = "") -> Case:
    out = (size - 1) // 2 + 1
    lines = [
        f"in X: f32{[n, c, size, size]}{x_range}",
        f"out Y: f32{[n, c, out, out]}",
        "Y[n, c, y, x] = max(r < 3, s < 3: X[n, c, y * 2 + r - 1, x * 2 + s - 1 else -inf])",
    ]
    return Case(
        f"max_pool_{n}x{c}x{size}", "memory", lines, lambda x, y: functional.max_pool2d(x, 3, 2, 1)
    )


def block_circulant(rows: int, cols: int, f: int) -> Case:
    """Each element of an f-by-f block becomes the mean of its wrapped diagonal; leftovers are 0."""
    p, q = rows // f, cols // f
    lines = [
        f"in X: f32[{rows}, {cols}]",
        f"tmp M: f32[{p}, {q}, {f}]",
        f"out Y: f32[{rows}, {cols}]",
        f"M[p, q, d] = sum(k < {f}: X[p * {f} + k, q * {f} + (d + k) % {f}]) / {f}",
        f"Y[i, j] = M[i // {f}, j // {f}, (j - i) % {f} else 0]",
    ]
    k = torch.arange(f)

    def reference(x: Tensor, y: Tensor) -> Tensor:
        blocks = x[: p * f, : q * f].reshape(p, f, q, f).permute(0, 2, 1, 3)
        means = blocks[:, :, k[:, None], (k[:, None] + k) % f].mean(2)
        y.zero_()
        y[: p * f, : q * f] = (
            means[:, :, (k - k[:, None]) % f].permute(0, 2, 1, 3).reshape(p * f, q * f)
        )
        return y

    return Case(f"block_circulant_{rows}x{cols}_{f}", "fused", lines, reference)


def gated_pixelcnn(size: int, c: int) -> Case:
    """One layer, channels last: masked vertical and horizontal stacks, gates and a residual."""
    pixel, small = f"1, {size}, {size}", " range(-0.1, 0.1)"
    lines = [
        f"in X: f32[{pixel}, {c}]",
        f"in Kv: f32[{2 * c}, {c}, 3, 3]{small}",
        f"in Kh: f32[{2 * c}, {c}, 1, 3]{small}",
        f"in Kvh: f32[{2 * c}, {2 * c}]{small}",
        f"in Ko: f32[{c}, {c}]{small}",
        f"tmp V: f32[{pixel}, {2 * c}]",
        f"tmp H: f32[{pixel}, {2 * c}]",
        f"tmp G: f32[{pixel}, {c}]",
        f"out Yv: f32[{pixel}, {c}]",
        f"out Yh: f32[{pixel}, {c}]",
        f"V[n, y, x, k] = sum(c < {c}, r < 3, s < 3: "
        "X[n, y + r - 1, x + s - 1, c else 0] * where(r * 3 + s <= 4, Kv[k, c, r, s], 0))",
        f"H[n, y, x, k] = sum(c < {c}, s < 2: X[n, y, x + s - 1, c else 0] * Kh[k, c, 0, s]) + "
        f"sum(c < {2 * c}: V[n, y, x, c] * Kvh[k, c])",
        f"G[n, y, x, k] = tanh(H[n, y, x, k]) * sigmoid(H[n, y, x, k + {c}])",
        f"Yv[n, y, x, k] = tanh(V[n, y, x, k]) * sigmoid(V[n, y, x, k + {c}])",
        f"Yh[n, y, x, k] = X[n, y, x, k] + sum(c < {c}: G[n, y, x, c] * Ko[k, c])",
    ]
    mask = (torch.arange(9) <= 4).reshape(3, 3)

    def gate(t: Tensor) -> Tensor:
        return t[..., :c].tanh() * t[..., c:].sigmoid()

    def reference(
        x: Tensor, kv: Tensor, kh: Tensor, kvh: Tensor, ko: Tensor, yv: Tensor, yh: Tensor
    ) -> tuple[Tensor, Tensor]:
        image = x.permute(0, 3, 1, 2)
        v = functional.conv2d(image, kv * mask, padding=1).permute(0, 2, 3, 1)
        h = functional.conv2d(image, kh * mask[1], padding=(0, 1)).permute(0, 2, 3, 1) + v @ kvh.T
        return gate(v), x + gate(h) @ ko.T

    return Case(f"gated_pixelcnn_{size}x{c}", "fused", lines, reference)


def softmax(m: int, n: int) -> Case:
    lines = [
        f"in X: f32[{m}, {n}] range(-20, 20)",
        f"tmp M: f32[{m}]",
        f"tmp S: f32[{m}]",
        f"out Y: f32[{m}, {n}]",
        f"M[i] = max(j < {n}: X[i, j])",
        f"S[i] = sum(j < {n}: exp(X[i, j] - M[i]))",
        "Y[i, j] = exp(X[i, j] - M[i]) / S[i]",
    ]
    return Case(f"softmax_{m}x{n}", "fused", lines, lambda x, y: torch.softmax(x, 1, out=y))
