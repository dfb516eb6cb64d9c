"""Times ResNet-50 in tinygrad, with and without the plug-in, and in PyTorch.

It takes timm's weights from Hugging Face, and needs Clang. docs/performance.md has the method.
"""

import argparse
import json
import os
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy
import torch
from compare import Cpu
from huggingface_hub import hf_hub_download
from peer_process import Peer, searched
from resnet50_model import ResNet50
from safetensors.torch import load_file
from tools import default_kerntune
from torch.nn import functional

TINYGRAD = Peer("tinygrad 0.14.0", "resnet50_peer.py", ["tinygrad==0.14.0"])
ROUNDS = 7


def print_row(name: str, seconds: float, ms: float, logits: Any, plain: Any) -> None:
    same = numpy.array_equal(numpy.argsort(logits)[-5:], numpy.argsort(plain)[-5:])
    error = numpy.abs(numpy.subtract(logits, plain)).max()
    print(f"{name:10}{seconds:10.1f}{ms:10.1f}{error:14.1e}  {'same' if same else 'OTHER'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default=default_kerntune())
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", default="9", help="of tuning, for each kernel")
    parser.add_argument("--no-beam", action="store_true", help="skip the slowest part")
    options = parser.parse_args()
    weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    cpu = Cpu(options.threads)
    torch.manual_seed(0)
    image = functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic")
    model = ResNet50(
        load_file(weights), functional.conv2d, functional.batch_norm, functional.max_pool2d
    )

    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        os.environ |= {"KERNTUNE_PROGRAM": options.kerntune, "XDG_CACHE_HOME": name}
        os.environ.pop("KERNTUNE_SERVER", None)
        numpy.save(folder / "image.npy", image.numpy())
        inputs = json.dumps({"folder": name, "weights": weights, "seconds": options.seconds})

        def report(mode: str) -> Any:
            return json.loads((folder / f"{mode}.json").read_text())

        sessions = {
            mode: stack.enter_context(searched(TINYGRAD, [mode, inputs], options.threads, folder))
            for mode in ["plain", "plugin", "beam"][: 2 if options.no_beam else 3]
        }
        rounds = [
            [
                *(session.time_ms() for session in sessions.values()),
                cpu.time_ms(lambda: model(image)),
            ]
            for _ in range(ROUNDS)
        ]
        *times, pytorch_ms = map(median, zip(*rounds, strict=True))
        plain = report("plain")["logits"]
        print("            set-up s        ms  logits differ  top 5")
        for (mode, session), ms in zip(sessions.items(), times, strict=True):
            print_row(mode, session.seconds, ms, report(mode)["logits"], plain)
        print_row("PyTorch", 0, pytorch_ms, model(image)[0].numpy(), plain)
        print(f"the plug-in's kernels: {report('plugin')['summary']}")

        starts: dict[str, list[float]] = {"plain": [], "plugin": []}
        for mode in [*starts] * 3:
            start = time.perf_counter()
            with searched(TINYGRAD, [mode, inputs], options.threads, folder):
                starts[mode].append(time.perf_counter() - start)
        print(
            f"with warm caches, a process starts in {median(starts['plugin']):.2f} s with the "
            f"plug-in, which tuned {report('plugin')['summary']['tuned']} kernels, and in "
            f"{median(starts['plain']):.2f} s without"
        )


if __name__ == "__main__":
    main()
