"""Kernel Tuner's call."""

import json
from pathlib import Path

import kerntune
import numpy as np
import pytest
from kerntune import tune_kernel
from sources import use_cuda_double, use_pocl

# As in Kernel Tuner, a C function returns its time.
ADD = """extern "C" float add(float *c, const float *a, const float *b, int n) {
  for (int i = 0; i < n; ++i) c[i] = a[i] + b[i] + (k == 3);
  return 10.0f / k;
}"""
A, B = np.random.default_rng(0).standard_normal((2, 100), dtype=np.float32)


def tune_add(values=(1, 2, 3, 4), source=ADD, **options):
    arguments = [np.zeros_like(A), A, B, np.int32(A.size)]
    space = values if isinstance(values, dict) else {"k": values}
    return tune_kernel("add", source, A.size, arguments, space, **{"quiet": True, **options})


def test_every_configuration_is_tried_and_only_right_ones_have_times(capsys):
    metrics = {"rate": lambda p: 1 / p["time"], "twice": "2 * rate"}
    results, env = tune_add(answer=[A + B, None, None, None], metrics=metrics, quiet=False)
    assert [row["time"] for row in results] == [10, 5, "RuntimeFailedConfig", 2.5]
    assert "wrong_result" in results[2]["error"] and "rate" not in results[2]
    assert env["best_config"] is results[3] and env["best_config"]["twice"] == 0.8
    assert env["checked_against"] == "answers" and json.dumps(results)
    assert "k=4, time=2.5ms, rate=0.4" in capsys.readouterr().out
    assert tune_add(answer=[A + B, None, None, None], atol=2)[0][2]["time"] == pytest.approx(10 / 3)


def test_without_an_answer_the_default_decides():
    results, env = tune_add(np.array([2, 3]))
    assert env["checked_against"] == "default" and results[1]["time"] == "RuntimeFailedConfig"
    assert tune_add([2, 3], default={"k": 3})[1]["best_config"]["k"] == 3


def test_restrictions_are_strings_and_callables():
    limit = 6
    space = {"k": [1, 2, 4], "m": [0, 1, 2, 3], "t": ["x", "y"], "unread": range(10**4)}
    restrictions = [
        "unread == 7",
        lambda p: p["k"] * p["m"] < limit,
        lambda m, t: 2 % m == 0 and (t == "x" or m == 2),
    ]
    results, _ = tune_add(space, restrictions=restrictions)
    found = sorted((row["k"], row["m"], row["t"]) for row in results)
    expected = [(k, 1, "x") for k in (1, 2, 4)] + [(k, 2, t) for k in (1, 2) for t in "xy"]
    assert found == sorted(expected)


def test_a_strategy_or_a_budget_limits_the_trials():
    for options in ({"strategy": "bayes_opt"}, {}):
        results, _ = tune_add(
            range(4, 60 + len(options)),
            ADD + "//" * len(options),
            strategy_options={"max_fevals": 3},
            **options,
        )
        assert len(results) == 3


def test_defines_and_an_objective():
    defines = {"k": "(m + 1)", "UNUSED": lambda p: p["m"] * 2, "OTHER": 1.5}
    metrics = {"score": lambda p: -p["m"]}
    results, env = tune_add({"m": [0, 1]}, defines=defines, metrics=metrics, objective="score")
    assert [row["time"] for row in results] == [10, 5] and env["best_config"]["m"] == 0


def test_the_cache_file_keeps_what_it_had():
    tune_add([1], cache="add")
    tune_add([2], cache="add.json")
    assert json.loads(Path("add.json").read_text())["cache"].keys() == {"1", "2"}
    assert Path("add.json").read_text().endswith("}\n}\n")
    with pytest.raises(kerntune.InputError, match="tune_params_keys"):
        tune_add({"k": [1], "m": [1]}, cache="add.json")


@pytest.mark.parametrize(
    "name, value",
    [
        ("verify", print),
        ("observers", [1]),
        ("texmem_args", {"a": A}),
        ("cmem_args", {"a": A}),
        ("simulation_mode", True),
        ("compiler", "nvcc"),
        ("lang", "HIP"),
        ("strategy", "pso"),
        ("strategy_options", {"popsize": 4}),
        ("objective", "energy"),
        ("answer", [A.astype(float), None, None, None]),
        ("restrictions", [3]),
        ("colour", "red"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, value):
    with pytest.raises((kerntune.InputError, TypeError), match=name):
        tune_add(**{name: value})


def test_a_source_that_never_compiles_says_why():
    with pytest.raises(kerntune.TuningError, match="undeclared_thing"):
        tune_add([1], ADD.replace("10.0f", "undeclared_thing"))


def test_opencl_through_a_daemon(monkeypatch, start_daemon):
    use_pocl(monkeypatch)
    source = """__kernel void fill(__global short *y, ulong big) {
      const int row = get_global_id(1);
      for (int t = 0; t < tile; ++t) {
        const int x = get_global_id(0) * tile + t;
        if (x < 50) y[row * 50 + x] = row - x + (big >> 63) + (grid_size_x != get_num_groups(0));
      }
    }"""
    answer = (np.arange(3)[:, None] - np.arange(50) + 1).astype(np.int16)
    server = start_daemon("--allow-source", worker_options=["--allow-source"], device="opencl")
    results, _ = tune_kernel(
        *("fill", source, (50, 3), [np.zeros_like(answer), np.uint64(2**63)]),
        {"wide": [4, 8], "tile": [3]},
        grid_div_x=["wide", lambda p: p["tile"]],
        block_size_names=["wide"],
        answer=[answer, None],
        server=server,
    )
    assert [type(row["time"]) for row in results] == [float, float]


def test_cuda_with_constant_memory_and_unrolling(monkeypatch):
    use_cuda_double(monkeypatch)
    Path("weights.h").write_text("__constant__ float weights[4];")
    source = """#include "weights.h"
    __global__ void weigh(float *y, const float *x, int n) {
      const int i = blockIdx.x * block_size_x + threadIdx.x;
      #pragma unroll loop_unroll_factor_w
      for (int w = 0; w < 4 && i < n; ++w) y[i] += weights[w] * x[i] * SCALE;
    }"""
    results, _ = tune_kernel(
        *("weigh", source, 100, [np.zeros_like(A), A, np.int32(100)]),
        {"block_size_x": [32, 64], "loop_unroll_factor_w": [0, 2]},
        answer=[10 * A, None, None],
        cmem_args={"weights": np.arange(1, 5, dtype=np.float32)},
        compiler_options=["-DSCALE=1"],
        iterations=3,
    )
    assert [type(row["time"]) for row in results] == 4 * [float]
