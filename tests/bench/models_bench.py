"""Whole PyTorch models through torch.compile, against other engines. See docs/performance.md."""

import argparse
import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub
import numpy
import onnx
import timm
import torch
import transformers
from engines_bench import Run, milliseconds, with_onnx_runtime, with_openvino

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python"))
from kerntune.torch import backend, summaries  # noqa: E402

ROUNDS = 7
NEW_TOKENS = 50
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


class HiddenStates(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
        self.body.config.use_cache = False

    def forward(self, tokens: Any) -> Any:
        return self.body(tokens).last_hidden_state


def tokens(length: int) -> Any:
    return torch.randint(1000, 20000, (1, length))


def text_model(name: str, length: int) -> Callable[[], tuple[Any, Any]]:
    return lambda: (HiddenStates(name).eval(), tokens(length))


def image_model(name: str) -> Callable[[], tuple[Any, Any]]:
    def make() -> tuple[Any, Any]:
        """Its weights are random, and its batch norms' statistics come from a few images."""
        model = timm.create_model(name)
        torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
        return model.eval(), torch.randn(1, 3, 224, 224)

    return make


MODELS = {
    "resnet50": image_model("resnet50"),
    "mobilenet_v2": image_model("mobilenetv2_100"),
    "bert": text_model("google-bert/bert-base-uncased", 128),
    "minilm": text_model("sentence-transformers/all-MiniLM-L6-v2", 32),
    "gpt2": text_model("openai-community/gpt2", 512),
}


def ours(model: Any, options: argparse.Namespace, **more: Any) -> Any:
    own = {"time": options.seconds, "freeze": True, "quiet": True, "program": options.kerntune}
    return torch.compile(model, backend=backend, options=own, **more)


def compare(name: str, options: argparse.Namespace) -> float:
    model, x = MODELS.get(name, image_model(name))()
    torch.compiler.reset()
    torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], verbose=False)
    exported = ({"x": x.numpy()}, onnx.load("model.onnx"), options.threads)
    inductor, tuned = torch.compile(model, dynamic=False), ours(model, options, dynamic=False)
    with torch._inductor.config.patch(freezing=True):
        inductor(x)
    runs: dict[str, Run] = {
        "eager": lambda: [model(x)],
        "ONNX Runtime": with_onnx_runtime(*exported),
        "OpenVINO": with_openvino(*exported),
        "Inductor": lambda: [inductor(x)],
        "kerntune": lambda: [tuned(x)],
    }
    error = float((tuned(x) - model(x)).abs().max() / model(x).abs().max())
    if not error < 1e-3:
        raise SystemExit(f"{name} is off by {error:.1e}")
    times = milliseconds(runs, ROUNDS)
    listed = ", ".join(f"{engine} {median(rounds):.2f} ms" for engine, rounds in times.items())
    own = times.pop("kerntune")
    speed = float(numpy.median(min(times.values(), key=median) / own))
    print(f"{name}: {listed}; {speed:.2f}x, off by {error:.0e}\n{summaries[-1]}", flush=True)
    return speed


def engines(options: argparse.Namespace) -> None:
    speeds = [compare(name, options) for name in options.models or MODELS]
    print(f"Geometric mean: {geometric_mean(speeds):.2f}x")


def first_result(options: argparse.Namespace) -> None:
    """Is one of the processes that start() times."""
    name, engine = options.models
    model, x = MODELS.get(name, image_model(name))()
    began = time.perf_counter()
    torch._inductor.config.freezing = engine == "frozen Inductor"
    (ours(model, options) if engine == "kerntune" else torch.compile(model))(x)
    print(f"{time.perf_counter() - began:.1f} s" + "".join(f", tuned {s.tuned}" for s in summaries))


def start(options: argparse.Namespace) -> None:
    for name in options.models or MODELS:
        for engine in ("kerntune", "Inductor", "frozen Inductor"):
            command = [sys.executable, __file__, "first_result", name, engine, "--here"]
            command += [f"--{o}={getattr(options, o)}" for o in ("seconds", "threads", "kerntune")]
            times = [subprocess.check_output(command, text=True).strip() for _ in range(2)]
            print(f"{name}, {engine}: cold {times[0]}; warm {times[1]}", flush=True)


def lengths(options: argparse.Namespace) -> None:
    model, _ = MODELS["minilm"]()
    tuned = ours(model, options)
    for length in numpy.random.default_rng(0).choice(range(2, 257), 20, replace=False):
        x, before = tokens(int(length)), sum(one.tuned for one in summaries)
        torch.testing.assert_close(tuned(x), model(x), rtol=1e-3, atol=1e-4)
        print(f"{length} tokens: tuned {sum(one.tuned for one in summaries) - before}", flush=True)


def generate(options: argparse.Namespace) -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The history of the steam engine")
    given = torch.tensor([prompt.input_ids])

    def text_by(forward: Any) -> Run:
        def run() -> list[Any]:
            model.forward = forward
            limits = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
            return [model.generate(given, do_sample=False, **limits)]

        return run

    runs = {"eager": text_by(model.forward), "kerntune": text_by(ours(model.forward, options))}
    if not torch.equal(runs["eager"]()[0], runs["kerntune"]()[0]):
        raise SystemExit("the tokens differ")
    eager, own = milliseconds(runs, 2).values()
    print(
        f"eager {median(eager):.0f} ms, kerntune {median(own):.0f} ms, {median(eager / own):.2f}x"
    )


def main() -> None:
    parts = {one.__name__: one for one in (engines, start, lengths, generate, first_result)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("models", nargs="*", help=f"{', '.join(MODELS)}, or any of timm's")
    parser.add_argument("--kerntune", default="build/bin/kerntune", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=60, help="tuning time for each model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    # Otherwise each of PyTorch's outputs would pay for its page faults.
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
    with TemporaryDirectory() as folder, torch.no_grad():
        if not options.here:
            os.chdir(folder)
            os.environ |= {"XDG_CACHE_HOME": folder, "TORCHINDUCTOR_CACHE_DIR": f"{folder}/torch"}
            os.environ |= {"HF_HOME": huggingface_hub.constants.HF_HOME}
        parts[options.part](options)


if __name__ == "__main__":
    main()
