"""Whole models through torch.compile, tuned by the real program."""

import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import kerntune
import pytest
import torch
from conftest import ROOT
from kerntune.torch import backend, summaries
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
        ({"device": "cuda"}, "only CPU"),
        ({"strategy": "guess"}, "guess"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(Exception, match=cause):
        compiled(torch.sin, **options)(torch.ones(3))


def test_the_manuals_example_runs_twice_and_tunes_once():
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target=site"]
    subprocess.run([sys.executable, "-m", *install, ROOT / "client/python"], check=True)
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.S)[1]
    command = [sys.executable, "-c", script.replace('"time": 10', '"trials": 1')]
    environment = {**os.environ, "PYTHONPATH": "site"}
    logs = [subprocess.run(command, env=environment, capture_output=True, text=True) for _ in "12"]
    assert [log.returncode for log in logs] == [0, 0], logs
    assert [re.search(r"kerntune's; tuned (\d)", log.stderr)[1] for log in logs] == ["2", "0"]
