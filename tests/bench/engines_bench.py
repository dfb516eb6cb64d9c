"""Kernels with constant weights, against OpenVINO and ONNX Runtime. See docs/performance.md."""

import argparse
import ctypes
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy
import onnx
import onnxruntime
import openvino
from suites.networks import Array, Network, linear_layers, resnet50

Run = Callable[[], list[Array]]

ROUNDS = 21
BERT_SIZES = [(768, 768), (768, 3072), (3072, 768)]
LINE_BYTES = 64


def aligned(size: int) -> Array:
    memory = numpy.empty(size + LINE_BYTES, numpy.uint8)
    return memory[-memory.ctypes.data % LINE_BYTES :][:size]


def build(network: Network, options: argparse.Namespace, *flags: str) -> dict[str, ctypes.CDLL]:
    with TemporaryDirectory() as folder:
        Path(folder, "k.kern").write_text(network.text())
        common = ["k.kern", "--device=cpu", f"--threads={options.threads}", *flags]
        common += ["--db", options.db or "k.db", f"--cache={options.cache}"]

        def run(*words: str) -> None:
            subprocess.run([options.kerntune, *words], cwd=folder, check=True, capture_output=True)

        if options.seconds > 0:
            run("tune", *common, f"--time={options.seconds * len(network.kernels)}s")
        for name in network.kernels:
            run("emit", *common, "--heuristic", "--kernel", name, "-o", f"{name}.so")
        return {name: ctypes.CDLL(f"{folder}/{name}.so") for name in network.kernels}


class Ours:
    """Calls the kernels in order. A tensor's memory is used again after its last reader."""

    def __init__(self, network: Network, libraries: dict[str, ctypes.CDLL]) -> None:
        def size(kernel: str, what: str) -> int:
            return ctypes.c_size_t.in_dll(libraries[kernel], f"{kernel}_{what}_bytes").value

        self.scratch = aligned(max(size(kernel, "scratch") for kernel in libraries))
        self.memory = {name: self.copy_of(values) for name, values in network.ours.items()}
        last_use = {name: n for n, call in enumerate(network.calls) for name in call.inputs}
        results = {call.output for call in network.calls}
        free: list[Array] = []
        self.calls = []
        for number, call in enumerate(network.calls):
            needed = 4 * int(numpy.prod(call.shape))
            fits = [n for n, spare in enumerate(free) if spare.size >= needed]
            self.memory[call.output] = free.pop(fits[-1]) if fits else aligned(needed)
            buffers = [*(self.memory[name] for name in (*call.inputs, call.output)), self.scratch]
            if has_constants := " constant" in network.kernels[call.kernel]:
                buffers.append(aligned(size(call.kernel, "prepared")))
            pointers = [ctypes.c_void_p(buffer.ctypes.data) for buffer in buffers]
            if has_constants:
                libraries[call.kernel][f"{call.kernel}_prepare"](*pointers)
            self.calls.append((libraries[call.kernel][call.kernel], pointers, buffers))
            free += [self.memory[n] for n in call.inputs if n in results and last_use[n] == number]
        self.outputs = [
            self.memory[call.output].view(numpy.float32)[: int(numpy.prod(call.shape))]
            for call in network.calls
            if call.output not in last_use
        ]

    @staticmethod
    def copy_of(values: Array) -> Array:
        memory = aligned(values.nbytes)
        memory.view(values.dtype)[:] = values.ravel()
        return memory

    def __call__(self) -> list[Array]:
        for function, pointers, _ in self.calls:
            function(*pointers)
        return self.outputs


def with_openvino(inputs: dict[str, Array], model: onnx.ModelProto, threads: int) -> Run:
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(
        core.read_model(model.SerializeToString()),
        "CPU",
        settings | {"PERFORMANCE_HINT": "LATENCY"},
    )
    request = compiled.create_infer_request()
    return lambda: list(request.infer(inputs, True, True).values())


def with_onnx_runtime(inputs: dict[str, Array], model: onnx.ModelProto, threads: int) -> Run:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda: list(session.run(None, inputs))


def milliseconds(runs: dict[str, Run], count: int = ROUNDS) -> dict[str, Array]:
    """Each round's fastest call. The sides take turns, since a shared machine's speed drifts."""
    rounds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(count):
        for name, run in runs.items():
            time.sleep(0.15)  # The last side's threads stop spinning.
            times: list[float] = []
            while sum(times) < 0.1 or len(times) < 4:
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
            rounds[name].append(1e3 * min(times))
    return {name: numpy.array(times) for name, times in rounds.items()}


def compare(title: str, network: Network, ours: dict[str, Run], threads: int) -> None:
    model = network.model()
    peers = {
        "OpenVINO": with_openvino(network.inputs, model, threads),
        "ONNX Runtime": with_onnx_runtime(network.inputs, model, threads),
    }
    expected = numpy.concatenate([one.ravel() for one in peers["ONNX Runtime"]()])
    times = milliseconds(peers | ours)
    print(f"{title}:", ", ".join(f"{name} {median(times[name]):.3f} ms" for name in peers))
    for name, run in ours.items():
        error = numpy.abs(numpy.concatenate(run()) - expected).max() / numpy.abs(expected).max()
        ratios = ", ".join(f"{median(times[peer] / times[name]):.2f}x" for peer in peers)
        print(f"  {name}: {median(times[name]):.3f} ms, {ratios}; off by {error:.1e}", flush=True)
        if not error < 1e-4:
            raise SystemExit("the results differ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["resnet50", "linear"])
    parser.add_argument("--kerntune", default="build/bin/kerntune", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=5, help="tuning time for each kernel")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cache", choices=["warm", "cold"], default="cold", help="while tuning")
    parser.add_argument("--db", type=os.path.abspath, help="keep the winners here")
    options = parser.parse_args()
    if options.workload == "resnet50":
        network = resnet50()
        sides = {"kerntune": (), "with --winograd": ("--winograd",)}
        ours: dict[str, Run] = {
            name: Ours(network, build(network, options, *flags)) for name, flags in sides.items()
        }
        return compare("ResNet-50", network, ours, options.threads)
    for rows in (1, 8, 32, 128):
        for inputs, outputs in BERT_SIZES:
            network = linear_layers(12, rows, inputs, outputs)
            ours = {"kerntune": Ours(network, build(network, options))}
            compare(f"12 of {rows} x {inputs} to {outputs}", network, ours, options.threads)


if __name__ == "__main__":
    main()
