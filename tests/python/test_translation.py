"""Translated kernels compute what tinygrad's own do."""

import random
from pathlib import Path

import networks
import numpy
import pytest
from kerntune.tinygrad import _hook, install
from tinygrad import Tensor, Variable, dtypes


def data(*shape, dtype=numpy.float32):
    values = numpy.random.default_rng(sum(shape)).uniform(-3, 3, shape)
    return Tensor(values.astype(dtype)).realize()


def bits(dtype, *shape):
    """Integers from the whole of their type."""
    limits, rng = numpy.iinfo(dtype), numpy.random.default_rng(sum(shape))
    return Tensor(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)).realize()


def mixed_bits(dtype):
    a, b = bits(dtype, 3, 17), bits(dtype, 17)
    return (a ^ b) >> 3 | a << 5 & ~b ^ a >> (b & 7)


def assigned(target, part, value):
    target[part].assign(value(target)).realize()
    return target


def moved(seed):
    """A chain of movements, which makes indices and gates of every kind."""
    rng, x = random.Random(seed), data(4, 6, 5)
    for _ in range(5):
        axis = rng.randrange(x.ndim)
        before = (slice(None),) * axis
        step = rng.choice(["pad", "pad", "slice", "flip", "permute", "reshape"])
        if step == "pad":
            widths = [(rng.randint(0, 2), rng.randint(0, 2)) for _ in x.shape]
            x = x.pad(widths, value=rng.choice([0, 0, 7]))
        elif step == "slice":
            x = x[(*before, slice(min(1, x.shape[axis] - 1), None, rng.randint(1, 2)))]
        elif step == "flip":
            x = x.flip(axis)
        elif step == "permute":
            x = x.transpose(0, axis)
        else:
            x = x.reshape(x.shape[::-1])
    return x.sum(0) if seed % 2 else x * 2


CASES = {
    "padded conv": lambda: data(2, 3, 9, 9)
    .conv2d(data(4, 3, 3, 3), data(4), stride=2, padding=1)
    .relu(),
    "conv into a pool": lambda: data(1, 3, 8, 8)
    .conv2d(data(4, 3, 3, 3), padding=1)
    .relu()
    .max_pool2d(3, 2, padding=1),
    "grouped conv": lambda: data(1, 6, 7, 7).conv2d(
        data(4, 3, 3, 3), groups=2, dilation=2, padding=2
    ),
    "transposed conv": lambda: data(1, 3, 5, 5).conv_transpose2d(data(3, 2, 3, 3), stride=2),
    "two products": lambda: data(5, 7) @ data(7, 6) + data(5, 3) @ data(3, 6),
    "nested sums": lambda: data(1, 4, 3, 3).conv2d(data(5, 4, 1, 1)).relu().mean((2, 3)),
    "softmax": lambda: data(5, 9).softmax(),
    "layer norm": lambda: data(5, 9).layernorm().gelu(),
    "gather": lambda: data(9, 4)[Tensor([3, -1, 0, 8, 20])],
    "concatenation": lambda: data(4, 3).cat(data(4, 5), data(4, 2), dim=1),
    "triangle": lambda: data(5, 5).tril().cumsum(1),
    "functions": lambda: (data(7).abs() + 1).log().sqrt().sin() + data(7).trunc() + data(7).floor(),
    "power": lambda: data(7).abs() ** data(1, 7),
    "integers": lambda: (data(9, dtype=numpy.int32) * 2**30 + 5) // 3 % 7,
    "bytes": lambda: (data(9, dtype=numpy.int8) * 100).cast(dtypes.uint8).cast(dtypes.int64) + 1,
    "floats to bytes": lambda: (data(9) * 30).cast(dtypes.uint8),
    **{
        f"bits of {name}": lambda name=name: mixed_bits(name)
        for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
    },
    "shorts": lambda: (bits("int16", 5, 9) * bits("int16", 9) - 30000).max(1),
    "unsigned products": lambda: (bits("uint32", 5, 9) * bits("uint32", 9) - 7).sum(1),
    "unsigned division": lambda: (bits("uint32", 33) - 2**31) // 7 + bits("uint32", 1, 33) % 1000,
    "unsigned comparison": lambda: bits("uint32", 33) + 2**31 < bits("uint32", 1, 33),
    "unsigned to floats": lambda: bits("uint32", 33).float() + bits("uint16", 33),
    "floats to shorts": lambda: (data(9) * 1e4).cast("int16")
    + (data(9).abs() * 2e4).cast("uint16"),
    "floats to unsigned": lambda: (data(9).abs() * 1.4e9).cast("uint32"),
    "bits of floats": lambda: data(9).bitcast("uint32") >> 9 ^ data(9).half().bitcast("uint16"),
    "bits as floats": lambda: (bits("uint32", 9) >> 9 | 0x3F800000).bitcast("float32") - 1,
    "bits as halves": lambda: (bits("int16", 99) ^ 1).bitcast("float16").float(),
    "bytes as words": lambda: bits("uint8", 3, 9)[:, 1:].bitcast("int32") + 1,
    "words as bytes": lambda: (bits("int32", 3, 2) ^ 5).bitcast("int8"),
    "Q8_0": lambda: data(3, 64) @ networks.quantized("Q8_0", (5, 64))[0].T,
    "Q4_0": lambda: data(3, 64) @ networks.quantized("Q4_0", (5, 64))[0].T,
    "Q4_0 unpacked": lambda: networks.quantized("Q4_0", (5, 64))[0],
    "booleans": lambda: ((data(4, 9) < 1) & ~(data(9) < -2) ^ (data(4, 1) > 0)).any(1),
    "doubles": lambda: (data(3, 9, dtype=numpy.float64) * 0.1).prod(1),
    "halves": lambda: data(4, 8).half() @ data(8, 3).half(),
    "infinities": lambda: (data(9) < 0).where(float("nan"), float("-inf")).maximum(data(1, 9)),
    "argmax of stored values": lambda: data(4, 9).argmax(1),
    "symbolic sum": lambda: data(9, 4)[: Variable("n", 1, 9).bind(3)].mean(0),
    "symbolic columns": lambda: (data(4, 9)[:, : Variable("n", 0, 9).bind(7)] * 2)
    .contiguous()
    .sum(1),
    "in place": lambda: assigned(data(4, 6), slice(None), lambda x: x * x + 1),
    "rows in place": lambda: assigned(data(4, 6), slice(1, 3), lambda x: x[1:3] + data(6)),
    **{f"movements {seed}": lambda seed=seed: moved(seed) for seed in range(12)},
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_those_of_tinygrad(name, monkeypatch):
    expected = CASES[name]().numpy()
    monkeypatch.setattr(_hook, "hold", lambda *_: _hook.Verdict.OURS)
    with install(seconds=0.001, fewest_steps=0, threads=1) as plugin:
        got = CASES[name]().numpy()
    assert plugin.summary().ours > 0 and plugin.summary().left == {}
    tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-12}.get(expected.dtype.name, 0)
    numpy.testing.assert_allclose(got.astype(float), expected, rtol=tolerance, atol=tolerance)


def test_a_padded_convolution_gets_its_dimensions_back():
    x, w = data(2, 3, 8, 8), data(4, 3, 3, 3)
    with install("capture", output="conv.kern", fewest_steps=0):
        for _ in range(3):
            x.conv2d(w, padding=1).realize()
    assert Path("conv.kern").read_text().splitlines()[1:-1] == [
        "  repeat 3",
        "  in X0: f32[2, 3, 8, 8]",
        "  in X1: f32[4, 3, 3, 3]",
        "  out Y: f32[2, 4, 8, 8]",
        "  Y[i0, i1, i2, i3] = sum(k0 < 3, k1 < 3, k2 < 3: "
        "X0[i0, k0, i2 + k1 - 1, i3 + k2 - 1 else 0.0] * X1[i1, k0, k1, k2])",
    ]


def test_quantized_weights_get_their_blocks_back():
    x, (w,) = data(64), networks.quantized("Q8_0", (5, 64))
    with install("capture", output="q8.kern", fewest_steps=0) as plugin:
        plugin.freeze(w)
        (w @ x).realize()
    text = Path("q8.kern").read_text()
    assert "  in X0: u8[5, 2, 34] constant\n  in X1: f32[2, 32]\n" in text
    assert "i8(X0[i0, k0, k1 + 2])" in text


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda: data(9).cast(dtypes.uint64), "uses the type unsigned long"),
        (lambda: bits("uint32", 9) << bits("uint32", 1, 9), "shifts by a count"),
        (lambda: assigned(data(4, 6), (slice(None), slice(2)), lambda _: data(4, 2)), "scattered"),
        (lambda: (data(4, 9).exp() + 1).argmax(1), "must round exactly"),
        (lambda: (p := data(4, 9).exp()) >= p.max(1, keepdim=True), "must round exactly"),
        (lambda: data(9, dtype=numpy.int32) // Tensor([3] * 9).realize(), "may be 0"),
        (lambda: data(9, dtype=numpy.int8) % 200, "cannot hold"),
    ],
)
def test_what_cannot_be_translated_is_left_with_its_reason(make, reason):
    with install("capture", output="none.kern", fewest_steps=0) as plugin:
        make().realize()
    assert plugin.summary().ours == 0
    assert [reason in given for given in plugin.summary().left] == [True]
    assert not Path("none.kern").exists()
