"""The plug-in on tinygrad's OpenCL device with PoCL, and on its CUDA device with the double."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import kerntune
import networks
import numpy
import pytest
from kerntune.tinygrad import _backends, _emitted, _hook, install
from sources import use_pocl
from support import run, write_program
from test_plugin_driver import cuda_double, launches  # noqa: F401
from test_translation import data
from tinygrad import Context, Tensor, TinyJit, Variable

SPLIT_SUM = "Y: k0/16:grid i0:grid i1:local k0%16"
# Two buffers of 64 by 64 floats for each operand.
LARGE_TILES = (
    "Y: i0/64:grid i1/64:grid i0/4%16:local i1/4%16:local k0/64 pack(X0,buffers=2) "
    "pack(X1,buffers=2) k0%64 i0%4:upcast i1%4:upcast"
)
DIFFERENT = "gave other results than tinygrad's own"


@pytest.fixture
def pocl(monkeypatch):
    use_pocl(monkeypatch)
    with Context(DEV="CL"):
        yield


@pytest.fixture(params=["pocl", "cuda_double"])
def gpu(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def untuned(monkeypatch):
    """Installs the plug-in with a given schedule, or the heuristic's, as every kernel's winner."""
    look_up = _hook.look_up_all

    def found(*arguments):
        return {key: replace(one, status="found") for key, one in look_up(*arguments).items()}

    def start(schedule=None):
        forced = {"schedule": schedule, "heuristic": schedule is None}
        monkeypatch.setattr(
            _emitted, "run", lambda *a: kerntune._program.run(*a[:2], a[2] | forced)
        )
        return install(fewest_steps=0, always=True)

    monkeypatch.setattr(_hook, "look_up_all", found)
    return start


def expansions(plugin):
    return [kernel.expansion for kernel in plugin._hook.seen.values()]


def test_a_convolutional_network_is_tuned_once_on_pocl(pocl, monkeypatch):
    expected = networks.cnn_logits()
    with install(seconds=0.001, fewest_steps=0, always=True) as plugin:
        numpy.testing.assert_allclose(networks.cnn_logits(), expected, atol=1e-5)
    summary = plugin.summary()
    assert summary.ours == summary.tuned >= 4 and summary.left == {}

    logged = write_program("logged", 'echo "$1" >> log; exec kerntune "$@"')
    monkeypatch.setenv("KERNTUNE_PROGRAM", str(logged))
    monkeypatch.setenv("DEV", "CL")
    options = ["--always", "--fewest-steps=0", "--threads=1", networks.__file__]
    done = run("python", "-m", "kerntune.tinygrad", *options)
    logits = numpy.array(done.stdout.split(), float)
    numpy.testing.assert_allclose(logits, expected.flatten(), atol=1e-5)
    assert f"{summary.ours} of {summary.ours} kernels are kerntune's; tuned 0" in done.stderr
    assert set(Path("log").read_text().split()) == {"lookup"}


def transformer_outputs():
    """Of one block with two heads. The last is a replay."""
    qkv, up, down = (networks.weights(*shape) for shape in [(16, 48), (16, 32), (32, 16)])

    @TinyJit
    def forward(x):
        q, k, v = (x.layernorm() @ qkv).reshape(8, 3, 2, 8).permute(1, 2, 0, 3)
        x = x + q.scaled_dot_product_attention(k, v, is_causal=True).transpose(0, 1).flatten(1)
        return (x + (x @ up).gelu() @ down).realize()

    return [forward(Tensor(data(8, 16).numpy() * n)).numpy() for n in range(1, 4)]


def test_a_transformer_is_tuned_on_pocl(pocl):
    expected = transformer_outputs()
    with install(seconds=0.001, fewest_steps=0, always=True) as plugin:
        numpy.testing.assert_allclose(transformer_outputs(), expected, atol=1e-5)
    assert plugin.summary().ours >= 6 and plugin.summary().left == {}


def test_a_transformer_decodes_in_cuda_graphs(cuda_double, untuned):  # noqa: F811
    prompt = list(range(3, 14))
    with Context(DEV="CPU", NOOPT=0):
        expected = list(networks.generate(prompt))
    with untuned() as plugin:
        for ours, theirs in zip(networks.generate(prompt), expected, strict=True):
            assert ours[0] == theirs[0]
            numpy.testing.assert_allclose(ours[1], theirs[1], atol=1e-5)
    assert plugin.summary().ours >= 15 and plugin.summary().left == {}
    assert any(in_graph and sizes[:3] == (1, 2, 1) for sizes, _, in_graph in launches)


def test_replays_share_scratch_between_several_launches(gpu, untuned):
    w = data(32, 32)
    weights = w.numpy()

    @TinyJit
    def products(x, y):
        """Neither waits for the other's result."""
        Tensor.realize(*(both := (x @ w, y @ w)))
        return both

    with untuned(SPLIT_SUM) as plugin:
        for n in range(4):
            pair = weights + n, weights * n
            for x, got in zip(pair, products(*map(Tensor, pair)), strict=True):
                numpy.testing.assert_allclose(got.numpy(), x @ weights, atol=1e-3)
    (ours,) = expansions(plugin)
    assert len(ours.programs) == 2 and ours.scratch_bytes >= 2 * 32 * 32 * 4
    with pytest.raises(kerntune.Error, match="cannot be pickled"):
        pickle.dumps(products)


def test_each_replay_updates_once_with_the_part_for_its_size(gpu, untuned):
    x, total, length = data(12, 4), data(12, 4), Variable("length", 1, 12)
    expected = total.numpy().copy()
    step = TinyJit(lambda n: total[:n].assign(total[:n] + x[:n]).realize())
    with untuned() as plugin:
        for n in (5, 12, 1, 2, 8, 9):
            step(length.bind(n))
            expected[:n] += x.numpy()[:n]
            numpy.testing.assert_allclose(total.numpy(), expected, atol=1e-4)
    (ours,) = expansions(plugin)
    assert len(ours.programs) == 3 and "inout" in ours.translation.body


def test_a_result_is_copied_to_its_position(gpu, untuned):
    x, cache, position = data(3, 4), data(3, 9, 4), Variable("position", 0, 8)
    expected = cache.numpy().copy()
    step = TinyJit(lambda n: cache[:, n : n + 1].assign(x[:, None] * 2).realize())
    with untuned() as plugin:
        for n in (3, 0, 8, 5):
            step(position.bind(n))
            expected[:, n] = x.numpy() * 2
            assert (cache.numpy() == expected).all()
    assert [ours.copy is not None for ours in expansions(plugin)] == [True]


@pytest.mark.parametrize("start", [4, 5])
def test_an_input_may_start_anywhere_in_its_buffer(start, gpu, untuned):
    x = data(5000)
    with untuned() as plugin:
        got = (x[start : start + 2048] + x[2048:4096]).numpy()
    assert (got == x.numpy()[start : start + 2048] + x.numpy()[2048:4096]).all()
    assert (plugin.summary().ours, plugin.summary().left) == (1, {})


def test_what_a_gpu_cannot_take_is_left_with_its_reason(gpu, untuned):
    x, y = data(9), data(4)
    expected = [*x.numpy()[:1], *y.numpy() * 2, *x.numpy()[5:]]
    with untuned() as plugin:
        assert x[: Variable("n", 0, 9).bind(0)].sum().item() == 0
        x[1:5].assign(y * 2).realize()
    assert x.tolist() == expected
    assert plugin.summary().left == {
        "has a length that may be 0, on a GPU": 1,
        "has a buffer that is not aligned to 16 bytes": 1,
    }


@pytest.mark.parametrize("fault, reason", [("258", DIFFERENT), ("@", "could not be built")])
def test_a_wrong_or_broken_kernel_is_not_used(fault, reason, gpu, untuned, monkeypatch):
    parts_of, x = _hook.parts_of, Tensor(numpy.arange(64, dtype=numpy.int32)).realize()

    def spoiled(*arguments):
        return [replace(p, source=p.source.replace("257", fault)) for p in parts_of(*arguments)]

    monkeypatch.setattr(_hook, "parts_of", spoiled)
    with untuned() as plugin:
        assert (x * 257).tolist() == list(range(0, 64 * 257, 257))
    assert [reason in given for given in plugin.summary().left] == [True]


def test_a_frozen_weight_is_an_ordinary_input(pocl):
    x, w = data(8, 4), data(4, 4)
    with install("capture", output="product.kern", fewest_steps=0) as plugin:
        plugin.freeze(w)
        (x @ w).realize()
    assert "in X1: f32[4, 4]\n" in Path("product.kern").read_text()


def test_a_chosen_device_is_the_only_one_served(pocl):
    x = data(4)
    with install(device="cpu", fewest_steps=0) as plugin:
        assert ((x + 1).numpy() == x.numpy() + 1).all()
    assert plugin.summary().left == {"runs on CL, and not on cpu": 1}


def test_cuda_kernels_are_tuned_and_timed(cuda_double):  # noqa: F811
    x = data(16, 16)
    with install(seconds=0.001, fewest_steps=0) as plugin:
        numpy.testing.assert_allclose((x @ x).numpy(), x.numpy() @ x.numpy(), atol=1e-4)
    assert plugin.summary().tuned == 1
    assert [path.read_text() for path in Path("cache/kerntune/verdicts").iterdir()] in (
        ["OURS"],
        ["SLOWER"],
    )


def test_a_cuda_graph_launches_with_over_48_kb_of_shared_memory(cuda_double, untuned):  # noqa: F811
    w, other = data(128, 128) / 10, data(64, 128)
    w.realize()
    layers = TinyJit(lambda x: ((x @ w).contiguous() @ w).realize())
    with untuned(LARGE_TILES):
        for n in range(1, 4):
            got = layers(Tensor(x := other.numpy() * n)).numpy()
            numpy.testing.assert_allclose(got, x @ w.numpy() @ w.numpy(), atol=1e-3)
    assert [shared > 48 << 10 for _, shared, in_graph in launches if in_graph] == [True] * 4


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_nvrtc_compiles_what_the_double_ran(cuda_double, untuned, monkeypatch):  # noqa: F811
    sources, compile_for_double = [], _backends.Cuda.compile
    monkeypatch.setattr(
        _backends.Cuda, "compile", lambda *a: sources.append(a[1]) or compile_for_double(*a)
    )
    x, w = data(13, 32), data(32, 32)
    with untuned():
        (x[1 : Variable("n", 1, 12).bind(3) + 1] @ w).realize()
    script = (
        "import sys; from tinygrad.runtime.support.compiler_cuda import NVRTCCompiler as N\n"
        "print(N('sm_90', ptx=False).compile(sys.stdin.read())[:4])"
    )
    assert "gridDim.y" in sources[-1]
    assert "ELF" in run("python", "-c", script, input=sources[-1]).stdout
