"""Each translation, on the sample inputs of PyTorch's own OpInfo database."""

import random
from pathlib import Path

import pytest
import torch
from kerntune._binary import open_binary
from kerntune._capture import kernels_text
from kerntune._program import run
from kerntune.torch import _job, backend, summaries
from kerntune.torch._graph import Graph
from kerntune.torch._operator import TRANSLATIONS
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

NAMES = """
abs add addmm alias_copy amax amin arange bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat
ceil clamp clone constant_pad_nd cos cumsum div eq erf exp exp2 expand flip floor full full_like
gather ge gt index_select le log log2 log_softmax logical_and logical_not logical_or logical_xor
lt maximum mean minimum mm mul native_layer_norm ne neg permute pow reciprocal reshape round rsqrt
scalar_tensor select sigmoid sin slice softmax split_with_sizes sqrt squeeze sub sum tanh
unsqueeze view where __getitem__ __rpow__ bool byte half long batch_norm conv1d conv2d conv3d
embedding gelu hardtanh leaky_relu max_pool2d relu scaled_dot_product_attention silu
adaptive_avg_pool2d any avg_pool2d group_norm isnan repeat select_scatter slice_scatter var
""".split()
OPERATORS = [one for one in op_db if one.name.removeprefix("nn.functional.") in NAMES]
OTHER_TYPES = [torch.int64, torch.uint8, torch.bool, torch.bfloat16, torch.float64]
SAMPLES = 6
used = set()


@pytest.fixture(autouse=True)
def untuned(monkeypatch):
    """One library of the heuristic's schedules takes a fraction of the time of tuning."""

    def serve(_, graphs):
        used.update(node.target for graph in graphs for node in graph.translation.translated)
        if not (calls := _job._calls(graphs)):
            return {}
        text = kernels_text(_job._names(calls), calls)
        run("emit", text, {"heuristic": True, "output": "all.so", "threads": 1}).check()
        kernels = open_binary(Path("all.so").read_bytes(), "all.so").kernels
        return dict(zip(calls, kernels, strict=True))

    monkeypatch.setattr(_job.Job, "_serve", serve)


def compare(function, tensors):
    graph, before = make_fx(function)(*tensors), len(summaries)
    compiled = torch.compile(graph, backend=backend, dynamic=False, options={"quiet": True})
    pairs = zip(
        tree_flatten(compiled(*tensors))[0], tree_flatten(function(*tensors))[0], strict=True
    )
    for ours, theirs in pairs:
        # PyTorch rounds some sums of 16-bit floats on the way.
        tolerance = 3e-2 if theirs.dtype == torch.bfloat16 else 2e-4
        scale = float(theirs.double().nan_to_num(0, 0, 0).abs().mean()) if theirs.numel() else 0
        limits = (
            {"rtol": tolerance, "atol": tolerance * scale} if theirs.is_floating_point() else {}
        )
        torch.testing.assert_close(ours, theirs, equal_nan=True, **limits)
    assert not any("kerntune failed" in why for one in summaries[before:] for why in one.left)


def samples_of(operator, dtype, count):
    if dtype not in operator.supported_dtypes("cpu"):
        return []
    samples = [
        one
        for one in operator.sample_inputs("cpu", dtype)
        if not one.kwargs.get("dropout_p")
        and not one.kwargs.get("training")
        and not one.kwargs.get("max_norm")
    ]
    return random.Random(0).sample(samples, min(count, len(samples)))


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda one: one.full_name)
def test_an_operator_gives_pytorchs_results(operator):
    samples = samples_of(operator, torch.float32, SAMPLES)
    for dtype in OTHER_TYPES:
        samples += samples_of(operator, dtype, 1 if samples else SAMPLES)
    leaves, structure = tree_flatten([(one.input, one.args, one.kwargs) for one in samples])
    is_input = [isinstance(leaf, torch.Tensor) for leaf in leaves]

    def function(*tensors):
        given = iter(tensors)
        filled = [
            next(given) if varies else leaf for leaf, varies in zip(leaves, is_input, strict=True)
        ]
        return [operator.op(a, *b, **c) for a, b, c in tree_unflatten(filled, structure)]

    compare(function, [leaf.clone() for leaf in leaves if isinstance(leaf, torch.Tensor)])


def test_overloads_that_the_samples_miss():
    aten = torch.ops.aten

    def function(a, i):
        scalars = "add sub mul div eq ne lt le gt ge".split()
        return [
            *(getattr(aten, name).Scalar(a.round(), 2) for name in scalars),
            *(getattr(aten, f"bitwise_{name}").Scalar(i, 6) for name in ("and", "or", "xor")),
            aten.clamp.default(a, -1, 0.5),
            aten._unsafe_view.default(a, [-1]) + 1,
            aten.squeeze.dim(a[None], 0) + 1,
            *(i.div(3, rounding_mode=mode) for mode in ("floor", "trunc", None)),
            a.mean(),
            a.max(),
            a.min(),
            *(a**power for power in (2, 3, -1, 0.5, -0.5, 1.7)),
            2**a,
            *(function(i, 3) for function in (aten.remainder.Scalar, aten.fmod.Scalar)),
            aten.any.dims(a > 2, [0, 1]),
            aten.copy.default(a, i[:5]),
            aten.as_strided.default(a[:, None] + 1, [3, 1, 5], [5, 1, 1]) + 1,
        ]

    compare(function, [3 * torch.randn(3, 5), torch.arange(-4, 9)])


def test_a_single_factor_is_not_rounded_to_16_bits():
    halves, scale = torch.tensor([1e-3, 6e4], dtype=torch.half), torch.tensor(1e5)
    compare(lambda x, scale: [x[:1] * scale, x / scale], [halves, scale])


def test_a_result_with_gaps_keeps_them():
    def function(x):
        patched = torch.slice_scatter(x[1:, ::2], torch.ones(1, 3), 0, 0, 1)
        return patched.as_strided((2, 2), (6, 2)) + 0

    compare(function, [torch.randn(4, 6)])


def test_sizes_that_vary_may_be_divided_or_be_arguments(monkeypatch):
    monkeypatch.setattr("kerntune.torch._ranges.MOST_UNSEEN", 8)

    def function(x, w, count):
        return torch.conv1d(x, w, groups=2), torch.arange(count) * 2.5

    compiled = torch.compile(function, backend=backend)
    for filters in (4, 6, 8):
        given = torch.randn(1, 8, 5), torch.randn(filters, 4, 2), filters - 1
        torch.testing.assert_close(compiled(*given), function(*given))
        assert not summaries[-1].left


def test_a_literal_tensor_is_copied():
    def function(a):
        literal = torch.tensor([1.0, 2, 4])
        return a * literal, literal

    compiled = torch.compile(function, backend=backend)
    for _ in range(2):
        product, literal = compiled(torch.full([3], 2.0))
        assert (product.tolist(), literal.tolist()) == ([2, 4, 8], [1, 2, 4])
        literal.zero_()


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_gpus_attention_operators_give_the_cpus_kernel(is_causal):
    aten, causal = torch.ops.aten, {"is_causal": is_causal, "scale": 0.3}

    def body(operator, *more):
        with FakeTensorMode():
            given = [torch.empty(2, 8, 3, 16, dtype=torch.half).transpose(1, 2) for _ in "qkv"]
            module = make_fx(lambda q, k, v: operator(q, k, v, *more, **causal)[0])(*given)
        module.graph.eliminate_dead_code()
        graph = Graph(module, None, None)
        graph.translate()
        used.update(node.target for node in graph.translation.translated)
        (kernel,) = graph.kernels.values()
        return kernel.body

    expected = body(aten._scaled_dot_product_flash_attention_for_cpu)
    assert body(aten._scaled_dot_product_flash_attention) == expected
    assert body(aten._scaled_dot_product_efficient_attention, None, False) == expected
    assert body(aten._scaled_dot_product_cudnn_attention, None, False) == expected


def test_every_translation_was_used(request):
    if request.config.option.keyword:
        pytest.skip("needs all of this file")
    assert {str(operator) for operator in TRANSLATIONS.keys() - used} == set()
