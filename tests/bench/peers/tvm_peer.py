"""Apache TVM's MetaSchedule, with 256 trials and otherwise its defaults, for this machine's CPU."""

import importlib
import importlib.util
import sys
from tempfile import TemporaryDirectory
from typing import Any

import numpy
import tvm
from protocol import Shapes, Timer, serve
from tvm import te
from tvm.s_tir import meta_schedule

TRIALS = 256


def load_only_cpu_intrinsics() -> None:
    """Parsing those of GPUs takes a minute in each builder, which would count against TVM."""
    spec = importlib.util.find_spec("tvm.s_tir.tensor_intrin")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{spec.name}.x86")


def product(a: Any, b: Any) -> Any:
    k = te.reduce_axis((0, a.shape[1]), "k")
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k))


def conv(x: Any, w: Any) -> Any:
    c, r, s = (te.reduce_axis((0, w.shape[1 + i]), name) for i, name in enumerate("crs"))
    size = x.shape[2] - w.shape[2] + 1
    return te.compute(
        (x.shape[0], w.shape[0], size, size),
        lambda n, k, i, j: te.sum(x[n, c, i + r, j + s] * w[k, c, r, s], axis=[c, r, s]),
    )


def tune(operation: str, shapes: Shapes, threads: int) -> Timer:
    tensors = [te.placeholder(shape, name=f"in{i}") for i, shape in enumerate(shapes)]
    tensors.append({"product": product, "conv": conv}[operation](*tensors))
    function = te.create_prim_func(tensors)
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads})
    load_only_cpu_intrinsics()
    builder = meta_schedule.builder.LocalBuilder(initializer=load_only_cpu_intrinsics)
    with TemporaryDirectory() as folder:
        database = meta_schedule.tune_tir(function, target, folder, TRIALS, builder=builder, seed=1)
        best = meta_schedule.tir_integration.compile_tir(database, function, target)
    if best is None:
        raise SystemExit("MetaSchedule found no schedule that runs")
    module = tvm.tirx.build(best.mod, target=target)
    random = numpy.random.default_rng(0)
    buffers = [
        tvm.runtime.tensor(random.random([int(n) for n in tensor.shape], dtype=numpy.float32))
        for tensor in tensors
    ]
    evaluator = module.time_evaluator("main", tvm.cpu(), number=1, repeat=3)
    return lambda: float(evaluator(*buffers).min)


if __name__ == "__main__":
    serve(tune)
