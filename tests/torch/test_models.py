"""Whole models through torch.compile, tuned by the real program."""

import copy
import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kerntune
import pytest
import torch
from conftest import BUILD, ROOT
from kerntune import _batch
from kerntune._program import run
from kerntune.torch import _chain, _contest, _job, _weights, backend, summaries
from kerntune.torch._chain import Chain
from torch import nn
from torch.nn import functional
from torch.testing import assert_close


def compiled(model, dynamic=False, **options):
    return torch.compile(model, backend=backend, dynamic=dynamic, options={"trials": 1, **options})


def check(function, model, *inputs):
    assert_close(function(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 1, 1))
        self.block = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16))
        self.side, self.head = nn.Conv2d(16, 16, 1, groups=4), nn.Linear(16, 10)
        self.block[1].running_mean.normal_()
        self.block[1].running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.stem(x)
        x = (self.block(x) + self.side(x)).relu()
        return self.head(x.mean((2, 3))), x


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.mix, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, tokens):
        x = self.words(tokens)
        parts = self.mix(self.norm(x)).split(32, -1)
        heads = [part.unflatten(-1, (2, 16)).transpose(1, 2) for part in parts]
        seen = functional.scaled_dot_product_attention(*heads, is_causal=True)
        y = self.out(seen.transpose(1, 2).flatten(2))
        return x + 0.5 * y * (1 + torch.tanh(y + 0.04 * y**3))


@torch.no_grad()
def test_a_frozen_network_follows_its_weights():
    model, image = Residual().eval(), torch.randn(2, 3, 16, 16)
    function = compiled(model, freeze=True)
    check(function, model, image)
    assert not summaries[-1].left and summaries[-1].tuned == 7
    assert function(image)[1].is_contiguous()
    model.block[0].weight.mul_(2)
    check(function, model, image)
    other = Residual().eval()
    check(compiled(other, freeze=True), other, image)
    check(function, model, image)


@torch.inference_mode()
def test_only_parameters_and_buffers_are_frozen():
    class Memory(nn.Linear):
        def forward(self, x):
            return super().forward(x) @ self.notes.T @ self.basis.T

    model, x = Memory(32, 32), torch.randn(24, 32)
    model.notes, model.basis = torch.randn(32, 32), nn.Buffer(torch.randn(32, 32))
    function = compiled(model, freeze=True)
    check(function, model, x)
    model.notes.mul_(2)
    check(function, model, x)
    compiled(model, freeze=True, mode="capture", output="model.kern")(x)
    assert Path("model.kern").read_text().count("constant") == 3


def test_a_fused_optimizers_step_is_seen():
    model, x = nn.Linear(32, 32), torch.randn(24, 32)
    function, optimizer = (
        compiled(model, freeze=True),
        torch.optim.AdamW(model.parameters(), fused=True),
    )
    for _ in range(2):
        model(x).sum().backward()
        optimizer.step()
        with torch.no_grad():
            check(function, model, x)


@torch.inference_mode()
def test_a_buffer_that_another_graph_writes_is_seen():
    state, x = nn.Module(), torch.randn(24, 32)
    state.keys = nn.Buffer(torch.randn(32, 32))
    write = compiled(lambda: state.keys.add_(1), freeze=True)
    read = compiled(lambda x: x @ state.keys.T, freeze=True)
    for _ in range(3):
        write()
        check(read, lambda x: x @ state.keys.T, x)


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_pytorchs_fast_paths_are_opened(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, activation, 1e-3, True, norm_first).eval()
    for weight in layer.parameters():
        weight.normal_(std=0.5)
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[3], [5]])
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def model(x):
        if norm_first:
            return layer(x, later, padding), layer.self_attn(x, x, x, padding)
        return layer(x), layer(x, src_key_padding_mask=padding), layer(x, later)

    check(compiled(model), model, x)
    assert not summaries[-1].left


def test_an_operator_that_breaks_its_word_is_not_read():
    @torch.library.custom_op("test::narrow", mutates_args=())
    def narrow(x: torch.Tensor) -> torch.Tensor:
        return x.half()

    narrow.register_fake(lambda x: torch.empty_like(x))
    with pytest.raises(RuntimeError, match=r"gave torch.float16\[8\]"):
        compiled(lambda x: narrow(x) + 1)(torch.ones(8))


def test_an_empty_part_keeps_its_say_in_a_layout():
    def model(x):
        return torch.cat([torch.empty(0), x], 1).view(-1)

    image = torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    check(compiled(model, mode="capture", output="model.kern"), model, image)


@torch.no_grad()
def test_a_length_that_varies_is_tuned_for_once(monkeypatch):
    monkeypatch.setattr(kerntune.torch._ranges, "MOST_UNSEEN", 32)
    model, before = Decoder().eval(), len(summaries)
    function = compiled(model, dynamic=None, freeze=True)
    for length in [7, 12, *range(2, 33)]:
        check(function, model, torch.randint(50, (1, length)))
    assert [(one.tuned, one.left) for one in summaries[before:]] == [(6, {})] * 2
    with pytest.raises(IndexError, match="embedding"):
        function(torch.tensor([[1, 50, 3]]))
    check(function, model, torch.randint(50, (1, 33)))


@torch.no_grad()
def test_operators_that_stay_with_pytorch_are_counted():
    def model(x, y):
        first = (x @ y).relu().t()
        y.add_(1)
        return first.sort(0).values * first, first[1:], x[::2] + 1

    x, y = torch.randn(12, 8).t(), torch.randn(12, 24)[:, ::2]
    ours, theirs = torch.randn(12, 24)[:, ::2].copy_(y), y
    assert_close(compiled(model)(x, ours), model(x, theirs))
    assert_close(ours, theirs)
    assert "1 left to PyTorch: the operator aten.sort.default is not translated" in str(
        summaries[-1]
    )


def test_training_gives_eagers_losses():
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 4))
    x, labels = torch.randn(32, 8), torch.randint(4, (32,))

    def losses(model, wrap):
        optimizer = torch.optim.SGD(model.parameters(), 0.3)
        loss_of = wrap(lambda: functional.cross_entropy(model(x), labels))
        for _ in range(8):
            optimizer.zero_grad()
            (loss := loss_of()).backward()
            optimizer.step()
            yield loss.detach()

    theirs = list(losses(copy.deepcopy(model), lambda function: function))
    assert_close(list(losses(model, compiled)), theirs, rtol=1e-4, atol=1e-5)
    assert theirs[-1] < theirs[0] and summaries[-1].ours > 10


class Broken(nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        torch._dynamo.graph_break()
        return x.tanh()


@pytest.fixture
def jobs(monkeypatch):
    """The kernels and the time of each."""
    started, tune = [], _batch.tune_with

    def counted(text, options, echo):
        started.append((text.count("kernel "), options["time"]))
        return tune(text, options, echo)

    monkeypatch.setattr(_batch, "tune_with", counted)
    return started


@pytest.fixture
def launches(monkeypatch):
    made, launch = [], Chain._launch
    monkeypatch.setattr(Chain, "_launch", lambda *a, **k: made.append(k) or launch(*a, **k))
    return made


@torch.no_grad()
def test_a_model_with_graph_breaks_is_one_job(jobs, launches):
    model, x = nn.Sequential(nn.Linear(4, 8), Broken(8, 6), nn.Linear(6, 2)), torch.randn(3, 4)
    function = compiled(model, time=30)
    check(function, model, x)
    assert jobs == [(2, 30)] and not summaries[-1].left
    launches.clear()
    check(function, model, x)
    assert launches.count({}) == 2 and len(jobs) == 1


def test_a_forward_and_a_backward_graph_are_one_job(jobs):
    compiled(nn.Linear(4, 8), time=30)(torch.randn(3, 4)).sum().backward()
    assert jobs == [(3, 30)]


@torch.no_grad()
def test_a_call_that_goes_on_does_not_wait_for_its_end(monkeypatch, launches):
    monkeypatch.setattr(_job, "MOST_WAITS", 6)
    layer = Broken(4, 4)

    def loop(x):
        for _ in range(6):
            x = layer(x)
        return x, len(launches)

    x = torch.randn(3, 4)
    result, launched = compiled(loop)(x)
    assert_close(result, loop(x)[0])
    assert launched >= 6


@torch.no_grad()
def test_what_pytorch_runs_faster_stays_with_it(monkeypatch):
    def planted(graph, kernel, compiled):
        return 9 if "sum" in kernel.body and "max" not in kernel.body else 1

    monkeypatch.setattr(_contest, "_ours", planted)
    monkeypatch.setattr(_contest, "_seconds", lambda c, _: c if isinstance(c, int) else len([c()]))
    monkeypatch.setattr(_contest, "LEAST_SECONDS", 0)
    model, x = nn.Sequential(nn.Linear(4, 8), nn.Softmax(1)), torch.randn(3, 4)
    for _ in range(2):
        torch.compiler.reset()
        check(compiled(model), model, x)
        assert summaries[-1].ours == 1
        assert "aten.addmm.default is in a kernel that PyTorch runs faster" in summaries[-1].left
        monkeypatch.setattr(_contest, "_seconds", None)  # The verdicts are kept.


@torch.no_grad()
def test_a_mask_from_constant_positions_is_a_formula():
    def model(q):
        position = torch.ones(12, dtype=torch.long).cumsum(0) - 1
        document = (position.diff(prepend=position[:1] - 1) != 1).cumsum(0)
        mask = (position[:, None] >= position) & (document[position, None] == document[position])
        return functional.scaled_dot_product_attention(q, q, q, mask)

    q = torch.randn(1, 2, 12, 8)
    check(compiled(model), model, q)
    check(compiled(model, mode="capture", output="model.kern"), model, q)
    text = Path("model.kern").read_text()
    assert text.count("kernel ") == 1 and not re.search(r": (bool|i64)\[", text)


@torch.no_grad()
def test_a_cache_that_grows_is_compiled_for_once(monkeypatch):
    monkeypatch.setattr(kerntune.torch._ranges, "MOST_UNSEEN", 32)
    mix = nn.Linear(8, 24)

    def step(x, keys, values):
        q, k, v = mix(x).view(1, 1, 3, 2, 4).permute(2, 0, 3, 1, 4)
        keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
        return functional.scaled_dot_product_attention(q, keys, values).view(8), keys, values

    function, before = compiled(step, dynamic=None, freeze=True), len(summaries)
    state = torch.randn(8), torch.randn(1, 2, 2, 4), torch.randn(1, 2, 2, 4)
    for _ in range(30):
        check(function, step, *state)
        state = step(*state)
    assert [one.left for one in summaries[before:]] == [{}, {}]


@torch.no_grad()
def test_weights_are_prepared_once_for_all_threads_and_graphs(launches):
    layer, inputs = nn.Linear(32, 48), torch.randn(16, 24, 32).unbind()
    first = compiled(lambda x: layer(x), freeze=True)
    second = compiled(lambda x: layer(x).sort().values, freeze=True)
    check(first, layer, inputs[0])
    shares = len(_weights._shares)
    assert_close(second(inputs[0]), layer(inputs[0]).sort().values)
    assert len(_weights._shares) <= shares
    launches.clear()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(first), inputs))
    assert_close(results, [*map(layer, inputs)])
    assert launches == [{}] * 16
    layer.weight.data = torch.randn(48, 32)
    check(first, layer, inputs[0])


@torch.no_grad()
def test_a_model_is_captured_for_a_gpu_that_is_not_here():
    model, tokens = Decoder().half().eval(), torch.randint(50, (1, 16))
    compiled(model, mode="capture", output="model.kern", device="cuda:sm_90")(tokens)
    run("emit", "model.kern", {"device": "cuda:sm_90", "heuristic": True, "output": "m.cu"}).check()
    assert "mma.sync" in Path("m.cu").read_text() and not summaries[-1].left


@torch.no_grad()
def test_a_chain_runs_on_the_double_of_the_cuda_driver(monkeypatch):
    """Its kernels can read the host's memory, so CPU tensors stand in for CUDA ones."""
    libraries = BUILD / "tests/fake_cuda/lib"
    monkeypatch.setenv("KERNTUNE_CUDA_DRIVER", str(libraries / "libcuda.so.1"))
    monkeypatch.setenv("KERNTUNE_NVRTC", str(libraries / "libnvrtc.so"))
    monkeypatch.setenv("CUDA_TEST_DOUBLE", f"1 90 {2**30} 0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    driver, context = ctypes.CDLL(str(libraries / "libcuda.so.1")), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0

    def launch_and_wait(launch, *_):
        assert launch(0) == driver.cuStreamSynchronize(None) == 0

    def allocate(size, _):
        return (memory := torch.empty(size, dtype=torch.uint8)), memory.data_ptr()

    monkeypatch.setattr(_chain, "launch_on_stream", launch_and_wait)
    monkeypatch.setattr(_chain, "allocate", allocate)
    monkeypatch.setattr(_job.Job, "_search_for", lambda *_: {"device": "cuda:0", "trials": 1})
    model = Decoder().eval()
    function = compiled(model, freeze=True)
    check(function, model, torch.randint(50, (1, 9)))
    assert summaries[-1].tuned == 6 and not summaries[-1].left
    with pytest.raises(RuntimeError, match="embedding"):
        function(torch.full((1, 9), 50))


@torch.no_grad()
def test_a_captured_model_is_tuned_elsewhere_and_then_looked_up(monkeypatch):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), torch.randn(4, 8)
    check(compiled(model, mode="capture", output="model.kern"), model, x)
    assert "repeat 2" in Path("model.kern").read_text()

    queued = []
    monkeypatch.setattr("atexit.register", queued.append)
    check(compiled(model, mode="lookup", threads=1), model, x)
    assert summaries[-1].ours == 0 and len(queued[-1].__self__.waiting) == 1

    kerntune.tune("model.kern", trials=1, device="cpu", threads=1)
    torch.compiler.reset()
    check(compiled(model, mode="lookup", threads=1), model, x)
    assert summaries[-1].ours and not summaries[-1].left and not summaries[-1].tuned


@torch.no_grad()
def test_a_server_that_is_down_gives_one_warning(caplog):
    def model(x):
        x = x + 1
        torch._dynamo.graph_break()
        return x * 2

    check(compiled(model, server="unix:nobody-listens-here"), model, torch.ones(3))
    assert caplog.text.count("kerntune failed") == 1


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"mode": "fast"}, "one of tune, lookup, capture"),
        ({"mode": "capture"}, "needs an output"),
        ({"frozen": True}, "'frozen'"),
        ({"device": "cuda"}, "tensors are on cpu"),
        ({"strategy": "guess"}, "guess"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(Exception, match=cause):
        compiled(torch.sin, **options)(torch.ones(3))


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_manuals_example_runs_twice_and_tunes_once(page):
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target=site"]
    subprocess.run([sys.executable, "-m", *install, ROOT / "client/python"], check=True)
    script = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1]
    command = [sys.executable, "-c", re.sub(r'"time": \d+', '"trials": 1', script)]
    environment = {**os.environ, "PYTHONPATH": "site"}
    logs = [subprocess.run(command, env=environment, capture_output=True, text=True) for _ in "12"]
    assert [log.returncode for log in logs] == [0, 0], logs
    first, second = (int(re.search(r"kerntune's; tuned (\d+)", log.stderr)[1]) for log in logs)
    assert first >= 2 and second == 0
