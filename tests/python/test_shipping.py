"""Emitted libraries and copied databases, on a host that has nothing."""

import copy
import ctypes
import json
import os
import pickle
import re
import shutil
import sys
from pathlib import Path

import kerntune
import numpy
import pytest
from sources import use_cuda_double, use_pocl
from support import GEMM, ROOT, run

LINEAR = """kernel linear {
  size T = range(1, 40) likely(16)
  in X: f32[T, 20]
  in W: f32[24, 20] constant
  out Y: f32[T, 24]
  Y[i, j] = sum(k < 20: X[i, k] * W[j, k])
}
"""
WINDOW = """kernel window {
  size T = range(2, 8), P = range(0, 1)
  in X: i32[2 * T + 1]
  in S: i32[]
  out Y: i32[T]
  Y[i] = X[2 * i + P] * S[]
}
"""
CALLER = """
#include <stdlib.h>
#include "model.h"

static void *room(size_t bytes) { return aligned_alloc(64, bytes / 64 * 64 + 64); }

int main(void) {
  static float x[41 * 20], w[24 * 20], y[41 * 24];
  for (int i = 0; i < 41 * 20; ++i) x[i] = i / 20 + 1;
  for (int i = 0; i < 24 * 20; ++i) w[i] = 1;
  void *prepared = room(linear_prepared_bytes);
  linear_prepare(NULL, w, NULL, room(linear_most_scratch_bytes), prepared);
  for (int rows = 1; rows <= 40; ++rows) {
    if (linear(x, w, y, room(linear_scratch_bytes(rows)), prepared, rows)) return 1;
    if (y[rows * 24 - 1] != 20 * rows || y[rows * 24] != 0) return 2;
  }
  if (!linear(0, 0, 0, 0, 0, 41) || !linear(0, 0, 0, 0, 0, 0)) return 3;
  gemm(w, w, y, room(gemm_scratch_bytes));
  return y[0] == 20 ? 0 : 4;
}
"""


def values(*shape, dtype="f4"):
    return numpy.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def emitted(text, *options, name="model.so"):
    Path("model.kern").write_text(text)
    run("kerntune", "emit", "model.kern", "--heuristic", "-o", name, *options)
    return name


def run_bare(*command, **variables):
    return run(*command, env={"PATH": "", **variables})


def test_a_tuned_library_runs_from_python_and_c_with_an_empty_path():
    Path("model.kern").write_text(GEMM + LINEAR)
    Path("manifest.json").write_text('{"files": "model.kern"}')
    run("kerntune", "warm", "manifest.json", "--trials=2")
    Path("main.c").write_text(CALLER)
    for output in ("model.so", "model.c"):
        run("kerntune", "emit", "manifest.json", "-o", output, "--header=model.h", "--flags-file=f")
        run("cc", "-Wall", "-Werror", "-c", "main.c")
        run("cc", "@f", "main.o", f"./{output}", "-lm", "-o", "main")
        run_bare("./main")
    script = """
import numpy, kerntune
kernels = kerntune.load_library("model.so")
w = numpy.ones((24, 20), "f4")
print(*kernels, *(kernels["linear"](numpy.ones((n, 20), "f4"), w).sum() for n in (1, 16, 40)))
"""
    done = run_bare(sys.executable, "-B", "-c", script, PYTHONPATH=ROOT / "client/python")
    assert done.stdout.split() == ["gemm", "linear", "480.0", "7680.0", "19200.0"]


def test_the_example_of_the_manual_runs():
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    commands, script = re.findall(
        r"```\w+\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S
    )[:2]
    run("sh", "-ec", commands.replace("--time 1m", "--trials 1"))
    run(sys.executable, "-c", script)


def test_sizes_come_from_shapes_and_names():
    kernels = kerntune.load_library(emitted(LINEAR + WINDOW))
    linear, window, w = kernels["linear"], kernels["window"], values(24, 20)
    for rows in [*range(1, 41), 7, 7]:
        x = values(rows, 20)
        assert (linear(x, w) == x @ w.T).all()
    x = values(11, dtype="i4")
    for start, factor in [(0, 3), (1, numpy.int32(-2)), (1, 5), (0, numpy.array(7, "i4"))]:
        assert (window(x, factor, P=start) == x[start : 10 + start : 2] * factor).all()

    for call, cause in [
        (lambda: linear(values(41, 20), w), "T is 41, outside its range of 1 to 40"),
        (lambda: linear(values(0, 20), w), "T is 0"),
        (lambda: linear(values(7, 20), w, values(8, 24)), r"Y must be float32\[7, 24\]"),
        (lambda: window(x, 1), "pass it as P="),
        (lambda: window(x, 1, P=2), "P is 2"),
        (lambda: window(x[:10], 1, P=0), "is 10, which no T"),
        (lambda: window(x, 0.5, P=0), "S"),
        (lambda: window(x, 2**31, P=0), "S"),
    ]:
        with pytest.raises(kerntune.ArgumentError, match=cause):
            call()


def test_a_sweep_is_one_function_with_a_symbol_for_each_size():
    kernels = kerntune.load_library(emitted(GEMM, "--set=M=2,8", "--symbol=my_"))
    library, b = ctypes.CDLL("./model.so"), values(20, 24)
    for rows in (2, 8):
        a = values(rows, 20)
        assert (kernels["gemm"](a, b) == a @ b).all() and library[f"my_gemm_M{rows}"]
    with pytest.raises(kerntune.ArgumentError):
        kernels["gemm[M=2]"](a, b)
    assert "gemm[M=3]" not in kernels


def test_a_function_survives_pickle_and_deepcopy():
    linear, x, w = kerntune.load(LINEAR, fallback=True), values(9, 20), values(24, 20)
    assert (linear(x, w) == copy.deepcopy(linear)(x, w)).all()
    Path("call").write_bytes(pickle.dumps((linear, x, w)))
    script = """
import pickle
linear, x, w = pickle.load(open("call", "rb"))
print((linear(x, w) == x @ w.T).all())
"""
    done = run_bare(sys.executable, "-B", "-c", script, PYTHONPATH=ROOT / "client/python")
    assert done.stdout == "True\n"


def test_a_new_copy_of_the_package_loads_new_code():
    for step in (1, 2):
        emitted(f"kernel k {{\nout Y: i32[]\nY[] = {step}\n}}", name=f"{step}.so")
    script = """
import sys
for name in ("1.so", "2.so"):
    print(__import__("kerntune").load_library(name)["k"]())
    for module in [module for module in sys.modules if module.startswith("kerntune")]:
        del sys.modules[module]
"""
    assert run(sys.executable, "-c", script).stdout.split() == ["1", "2"]


def test_a_size_is_found_only_where_the_shapes_leave_one():
    text = "kernel k {\nsize T = range(2, 8)\nin X: f32[T % 4 + 1]\nout Y: f32[T]\nY[i] = X[0]\n}"
    function = kerntune.load_library(emitted(text))["k"]
    assert function(values(2)).shape == (5,) and function(values(3), T=6).shape == (6,)
    with pytest.raises(kerntune.ArgumentError, match="pass it as T="):
        function(values(1))


def test_a_library_that_cannot_run_here_is_refused():
    image = Path(emitted(GEMM)).read_bytes()
    flag = re.search(rb'"cpu_flags":\["(\w+)"', image)
    other = image[: flag.start(1)] + b"x" * len(flag[1]) + image[flag.end(1) :]
    for damaged, cause in [
        (other, "this CPU lacks xx"),
        (image[: len(image) - 4000], "cut short|not a library"),
        (GEMM.encode(), "not a library"),
    ]:
        Path("other.so").write_bytes(damaged)
        with pytest.raises(kerntune.Error, match=cause):
            kerntune.load_library("other.so")
    with pytest.raises(kerntune.InputError, match="cannot read gone.so"):
        kerntune.load_library("gone.so")


def test_a_copied_database_answers_without_a_compiler_or_the_device(monkeypatch):
    Path("model.kern").write_text(GEMM + LINEAR)
    devices = {"cpu": "model.c", "cuda": "model.cu", "opencl": "model.cl"}
    with monkeypatch.context() as farm:
        use_cuda_double(farm)
        use_pocl(farm)
        for device, output in devices.items():
            run("kerntune", "tune", "model.kern", "--trials=1", "--device", device, "--db=farm.db")
            run("kerntune", "emit", "model.kern", "-o", f"farm_{output}", "--db=farm.db")
    run("kerntune", "db", "export", "all.jsonl", "--db=farm.db")
    run("kerntune", "db", "import", "all.jsonl", "--db=copy.db")
    program = shutil.which("kerntune")
    monkeypatch.setenv("PATH", "")
    for device, output in devices.items():
        options = ["model.kern", "--device", device, "--db=copy.db"]
        lines = run(program, "lookup", *options, "--json").stdout.splitlines()
        assert [len(json.loads(line).get("parts", [])) for line in lines] == [0, 5]
        run(program, "emit", *options, "-o", output)
        assert Path(output).read_text() == Path(f"farm_{output}").read_text()
        run(program, "report", *options, "-o", "report.html")
        assert "T=9..32" in Path("report.html").read_text()
    parts = json.loads(Path("model.json").read_text())[1:]
    assert [(part["ranges"]["T"], part["scalars"]) for part in parts[:3]] == [
        ([16, 16], []),
        ([1, 1], []),
        ([2, 8], ["T"]),
    ]
    for launch in (launch for part in parts for launch in part["launches"]):
        assert f" {launch['function']}(" in Path("model.cl").read_text()


def test_a_cuda_library_needs_only_the_driver(monkeypatch):
    use_cuda_double(monkeypatch)
    Path("model.kern").write_text(GEMM + LINEAR)
    run("kerntune", "tune", "model.kern", "--trials=1", "--device=cuda")
    run("kerntune", "emit", "model.kern", "--device=cuda", "-o", "model.so", "--header=model.h")
    Path("main.c").write_text("""
#include "model.h"
int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(void **, size_t), cuMemcpyHtoD_v2(void *, void *, size_t);
int cuMemcpyDtoH_v2(void *, void *, size_t);

static void *room(size_t bytes) {
  void *address;
  return cuMemAlloc_v2(&address, bytes + 16) ? NULL : address;
}

int main(void) {
  void *context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
  static float ones[40 * 24], last;
  for (int i = 0; i < 40 * 24; ++i) ones[i] = 1;
  float *x = room(sizeof ones), *y = room(sizeof ones);
  void *scratch = room(linear_most_scratch_bytes), *prepared = room(linear_prepared_bytes);
  cuMemcpyHtoD_v2(x, ones, sizeof ones);
  if (linear_prepare(NULL, x, NULL, scratch, prepared, NULL)) return 2;
  for (int rows = 1; rows <= 40; ++rows) {
    if (linear(x, x, y, scratch, prepared, rows, NULL)) return 3;
    if (cuMemcpyDtoH_v2(&last, y + rows * 24 - 1, sizeof last) || last != 20) return 4;
  }
  return linear(x, x, y, scratch, prepared, 41, NULL) == 1 ? 0 : 5;
}
""")
    driver = Path(os.environ["KERNTUNE_CUDA_DRIVER"])
    run("cc", "main.c", "./model.so", driver, "-o", "main")
    assert "nvrtc" not in run("ldd", "model.so").stdout
    run_bare(
        "./main", LD_LIBRARY_PATH=driver.parent, CUDA_TEST_DOUBLE=os.environ["CUDA_TEST_DOUBLE"]
    )
    with pytest.raises(kerntune.ArgumentError, match="on cpu, but the kernel is for cuda"):
        kerntune.load_library("model.so")["linear"](values(2, 20), values(24, 20))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_nvcc_builds_several_kernels_with_run_time_sizes():
    emitted(GEMM + LINEAR + WINDOW, "--device=cuda:sm_80", "--header=model.h", name="model.cu")
    assert not run("nvcc", "-std=c++17", "-arch=sm_80", "-include=model.h", "-c", "model.cu").stderr


def test_verify_pairs_kernels_and_parts_with_those_of_the_base():
    Path("base.kern").write_text(LINEAR.replace("40) likely(16", "8"))
    Path("edit.kern").write_text(GEMM + Path("base.kern").read_text().replace("k])", "k]) + 1"))

    def verdicts(*options, status):
        command = ["kerntune", "verify", "edit.kern", "--against=base.kern", "--json", *options]
        lines = map(json.loads, run(*command, status=status).stdout.splitlines())
        return [
            (line["verdict"].replace("reopened", "ok"), bool(line["against_ms"])) for line in lines
        ]

    run("kerntune", "tune", "edit.kern", "--trials=1")
    assert verdicts(status=3) == [("ok", False), ("missing", False), ("missing", False)]
    run("kerntune", "tune", "base.kern", "--trials=1")
    assert verdicts(status=0) == [("ok", False), ("ok", True), ("ok", True)]
    assert verdicts("--set=T=1", status=0) == [("ok", False), ("ok", True)]
    Path("base.kern").write_text(LINEAR.replace("1, 40) likely(16", "3, 12"))
    run("kerntune", "tune", "base.kern", "--trials=1")
    assert verdicts(status=0) == [("ok", False), ("ok", False), ("ok", True)]
    # Each part then meets itself, and so is exactly as fast.
    Path("base.kern").write_text(Path("edit.kern").read_text().replace("T", "Rows"))
    assert verdicts("--max-slowdown=1", status=0) == [("ok", True)] * 3


def test_stubs_import_beside_the_package_and_send_text(daemon):
    shutil.copytree(ROOT / "proto/kerntune", "proto/kerntune")
    Path("gemm.kern").write_text(GEMM)
    command, script = re.findall(
        r"```(?:sh|python)\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S
    )
    run("sh", "-ec", command)
    script = "import kerntune\nassert kerntune.load_library\n" + script.replace(
        "tuner:7373", daemon
    )
    assert float(run(sys.executable, "-c", script).stdout.split()[0]) > 0
    assert kerntune.lookup(GEMM, server=daemon, sizes={"M": 8})[0].found
