"""ResNet-50 under a TinyJit: plain, with BEAM=2, or through the plug-in. Its time has Python's."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy
from protocol import Timer, serve
from resnet50_model import ResNet50
from safetensors.numpy import load_file
from tinygrad import Context, Tensor, TinyJit


def norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any) -> Any:
    return x.batchnorm(weight, bias, mean, (variance + 1e-5).rsqrt())


def tune(mode: str, inputs: dict[str, str], threads: int) -> Timer:
    folder = Path(inputs["folder"])
    weights = {
        name: Tensor(array).realize() for name, array in load_file(inputs["weights"]).items()
    }
    image = Tensor(numpy.load(folder / "image.npy")).realize()
    model = ResNet50(weights, Tensor.conv2d, norm, Tensor.max_pool2d)
    forward = TinyJit(lambda x: model(x).realize())
    plugin = None
    if mode == "plugin":
        sys.path.append(str(Path(__file__).parents[3] / "client/python"))
        from kerntune.tinygrad import install

        plugin = install(seconds=float(inputs["seconds"]), threads=threads, db=folder / "cache.db")
    with Context(BEAM=2 if mode == "beam" else 0):
        for _ in range(3):  # The third is the first replay.
            logits = forward(image).numpy()
    report: dict[str, Any] = {
        "logits": logits[0].tolist(),
        "summary": plugin and asdict(plugin.summary()),
    }
    if plugin:  # By name, which shows whether any is a convolution.
        kernels = [one for one in plugin._hook.seen.values() if not isinstance(one, str)]
        report["summary"]["left kernels"] = [one.name for one in kernels if one.reason]
    (folder / f"{mode}.json").write_text(json.dumps(report))

    def timer() -> float:
        start = time.perf_counter()
        forward(image).numpy()
        return time.perf_counter() - start

    return timer


if __name__ == "__main__":
    serve(tune)
