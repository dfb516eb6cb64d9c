"""Runs a model through torch.compile, and checks and times it beside PyTorch's eager mode."""

import os
import re
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import torch
from compare import TOLERANCES, Comparison, Device, Tuning, fault_in, race
from tools import Tools

# Besides its tuning: for tracing it twice, and for measuring and building each kernel once.
OVERHEAD_SECONDS = 60
BASELINES_ONLY = 0.001
LEEWAY = 5  # Every step of the model rounds to f16.
# The back end survives these by leaving the work to PyTorch, whose result would then be right.
FAULTS = re.compile("could not|fail|refused|not in the cache")


@dataclass(frozen=True)
class Model:
    """A transformer's layer, in f16."""

    batch: int
    tokens: int
    width: int
    seconds: float

    family = "model"
    repeat = 1
    ranked_from_ms = 0

    @property
    def name(self) -> str:
        return f"transformer_f16_{self.batch}x{self.tokens}x{self.width}"

    def make(self, device: str) -> tuple[torch.nn.Module, torch.Tensor]:
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(
            self.width, self.width // 64, 4 * self.width, 0, "gelu", batch_first=True
        )
        x = torch.randn(self.batch, self.tokens, self.width)
        return layer.to(device, torch.float16).eval(), x.to(device, torch.float16)


def compiled(layer: torch.nn.Module, tools: Tools, **options: Any) -> Any:
    # With `freeze`, a CPU would otherwise get another target than the other kernels have.
    target = tools.settings() | {"cache": tools.target["cache"], "winograd": False}
    options |= target | {"program": tools.kerntune, "freeze": True, "quiet": True}
    torch.compiler.reset()
    return torch.compile(layer, backend=import_module("kerntune.torch").backend, options=options)


def tune(model: Model, layer: torch.nn.Module, x: torch.Tensor, tools: Tools) -> Tuning:
    """Through a file, since the back end does not give its kernels' times."""
    file = tools.place(model.name) / "model.kern"
    compiled(layer, tools, mode="capture", output=file)(x)
    results = tools.tune_files([file], model.seconds or BASELINES_ONLY)
    trials = sum(result["trials"] for result in results)
    return Tuning(model.seconds, trials, sum(one["repeat"] * one["time_ms"] for one in results))


def compare_model(model: Model, tools: Tools, device: Device) -> Comparison:
    """One that has no time for tuning is only checked."""
    os.environ["XDG_CACHE_HOME"] = str(tools.place(model.name))
    with torch.no_grad():
        layer, x = model.make(device.name)
        # In training mode it runs plain operators. It has no dropout.
        expected = deepcopy(layer).double().train()(x.double())
        tuning = tune(model, layer, x, tools)
        # "lookup" leaves no kernel to PyTorch for being slower, so all are checked.
        fast = compiled(layer, tools, mode="tune" if model.seconds else "lookup", time=10)
        got = fast(x)
        summary = import_module("kerntune.torch").summaries[-1]
        note = re.sub(r"\n *", "; ", str(summary).removeprefix("kerntune: "))
        if any(map(FAULTS.search, summary.left)):
            comparison = Comparison("failed", note)
        elif fault := fault_in(got, expected, LEEWAY * TOLERANCES[got.dtype]):
            comparison = Comparison("wrong", fault)
        elif model.seconds:
            comparison = race(lambda: fast(x), lambda: layer(x), device)
        else:
            comparison = Comparison("ok")
    return replace(comparison, note=note, tuning=tuning if model.seconds else None)
