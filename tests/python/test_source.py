"""T1 files through the program: checks, the cache, and what comes out."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from sources import errors, outcomes, tune_all, use_cuda_double, use_pocl, vector, write_problem
from support import ROOT, run

FAULTS = """
#if MODE == 1
  y[500] += 0.01f;
#elif MODE == 2
  y[7] = old;
#elif MODE == 3
  y[8] = old;
#elif MODE == 4
  y[n] = 0;
#elif MODE == 5
  ((float *)x)[3] = 0;
#elif MODE == 6
  __builtin_trap();
#elif MODE == 7
  for (;;) __asm__ volatile("");
#elif MODE == 8
#error no
#elif MODE == 9
  raise(SIGKILL);
#endif
"""


@pytest.mark.parametrize("against", ["answers", "default", "formula"])
def test_each_fault_costs_one_trial(against):
    Path("twice.kern").write_text(
        "kernel k {\n out Y: f32[1000]\n in X: f32[1000]\n Y[i] = 2 * X[i]\n}"
    )
    fields = {
        "answers": {},
        "default": {"ReferenceArguments": []},
        "formula": {"ReferenceArguments": [], "ReferenceFormula": "twice.kern"},
    }
    write_problem("range(11)", FAULTS, "#include <signal.h>", **fields[against])
    source = Path("twice.c").read_text()
    # The answer at 7 is 0, which the output holds from the start.
    Path("twice.c").write_text(source.replace("{\n", "{\n  const float old = y[MODE + 5];\n", 1))
    result = tune_all("--trial-timeout=0.5s")
    assert result["checked_against"] == against and result["config"]["MODE"] in (0, 10)
    assert [*outcomes().values()] == [
        *("ok", "wrong_result", "incomplete", "incomplete", "out_of_bounds", "out_of_bounds"),
        *("crash", "timeout", "compile_error", "crash", "ok"),
    ]
    assert "[500] is " in errors()["1"]


def test_data_that_is_read_and_written_is_restored_for_every_run():
    write_problem("[1, 2]", Arguments=[vector("y", "ReadWrite", FillValue=1)])
    problem = json.loads(Path("twice.json").read_text())
    problem["KernelSpecification"]["ReferenceArguments"] = [{"TargetName": "y", "FillValue": 2}]
    Path("twice.json").write_text(json.dumps(problem))
    Path("twice.c").write_text(
        "void twice(float *y) { if (*y != 1) __builtin_trap();"
        "for (int i = 0; i < 1000; ++i) y[i] *= 2; }"
    )
    tune_all()
    assert outcomes() == {"1": "ok", "2": "ok"}


def test_a_default_that_fails_has_a_stand_in_unless_it_was_given():
    write_problem("[8, 0, 10]", FAULTS, ReferenceArguments=[])
    assert tune_all()["config"]["MODE"] in (0, 10)
    text = Path("twice.json").read_text()
    Path("twice.json").write_text(text.replace('"Values"', '"Default": 8, "Values"'))
    assert (
        "default configuration's, but MODE=8 ended with compile_error"
        in tune_all(status=1)["error"]
    )


def test_only_new_points_are_measured_and_no_old_one_is_served_outside_its_space():
    write_problem({"MODE": "[0, 1]", "K": "[1, 2]"}, FAULTS)
    first = tune_all()
    assert first["trials"] == 4 and tune_all()["cached"]
    write_problem({"MODE": "[0, 1]", "K": "[3, 1, 2]"}, FAULTS)
    second = tune_all()
    assert second["trials"] == 2 and second["key"] != first["key"]
    assert sorted(outcomes().values()) == 3 * ["ok"] + 3 * ["wrong_result"]
    other = 1 + second["config"]["K"] % 3
    write_problem({"MODE": "[0, 1]", "K": "[3, 1, 2]"}, FAULTS, conditions=[f"K == {other}"])
    third = tune_all()
    assert third["trials"] == 0 and third["config"] == {"MODE": 0, "K": other}
    assert tune_all("--retune")["trials"] == 1  # The wrong one stays banned.


def test_other_sizes_and_devices_seed_a_search_and_answer_nearest():
    def write(size):
        arguments = [vector("y", "WriteOnly", Size=size), vector("x", "ReadOnly", Size=size)]
        arguments.append({"Type": "int32", "FillValue": size})
        fields = {"Language": "C++", "ReturnsTime": True, "ReferenceArguments": []}
        write_problem("range(12)", "return MODE == 9 ? 1 : 2;", Arguments=arguments, **fields)
        Path("twice.c").write_text(Path("twice.c").read_text().replace("void", "float"))

    write(100)
    assert tune_all("--threads=1")["config"] == {"MODE": 9}
    write(200)
    for threads in (1, 2):
        command = "kerntune", "lookup", "twice.json", "--nearest", "--json", f"--threads={threads}"
        near = json.loads(run(*command).stdout)
        assert near["status"] == "adapted" and near["config"] == {"MODE": 9}
    seeded = run("kerntune", "tune", "twice.json", "--trials=2", "--json").stdout
    assert json.loads(seeded)["config"] == {"MODE": 9}


def test_every_command_takes_a_t1_file():
    write_problem({"T": "['<b>', 'unsigned int']", "F": "[0.5]", "ON": "[True]"})
    Path("all.json").write_text('[{"files": ["twice.json"]}]')
    run("kerntune", "lookup", "twice.json", status=3)
    run("kerntune", "warm", "all.json", "--trials=9")
    config = json.loads(run("kerntune", "lookup", "all.json", "--json").stdout)["config"]
    assert config["F"] == 0.5 and config["ON"] is True
    run("kerntune", "verify", "twice.json")
    assert "the stored winner" in run("kerntune", "explain", "twice.json").stdout
    report = run("kerntune", "report", "twice.json", "-o", "-").stdout
    assert "What mattered" in report and "&lt;b&gt;" in report and "<b>" not in report

    run("kerntune", "emit", "twice.json", "-o", "tuned.h")
    assert f"#define T {config['T']}\n#define F 0.5\n#define ON 1\n" in Path("tuned.h").read_text()
    run("kerntune", "emit", "twice.json", "-o", "tuned.h")
    Path("own.h").write_text("int own;")
    assert (
        "would overwrite" in run("kerntune", "emit", "twice.json", "-o", "own.h", status=2).stderr
    )
    for form in ("t4", "kernel-tuner"):
        run("kerntune", "emit", "twice.json", "-o", "out.json", "--format", form)
        assert json.loads(run("kerntune", "replay", "out.json", "--json").stdout)["trials"] == 2

    run("kerntune", "db", "export", "all.jsonl", "--trials")
    run("kerntune", "db", "import", "all.jsonl", "--db=other.db")
    moved = run("kerntune", "lookup", "twice.json", "--json", "--db=other.db").stdout
    assert json.loads(moved)["config"] == config
    assert "give a T1 file" in run("kerntune", "tune", "twice.c", status=2).stderr
    assert "cpu device" in run("kerntune", "tune", "twice.json", "--device=cuda", status=2).stderr


@pytest.mark.parametrize(
    "objective, values, best", [("score", [-3, 5, 1], "1"), ("energy", [2, 9, 1], "2")]
)
def test_replay_obeys_the_objective(objective, values, best):
    rows = {str(x): {"x": x, "time": 1 + x, objective: value} for x, value in enumerate(values)}
    cache = {"tune_params": {"x": [0, 1, 2]}, "objective": objective, "cache": rows}
    results = [
        {
            "configuration": {"x": row["x"]},
            "objectives": [objective],
            "measurements": [{"name": name, "value": row[name]} for name in ("time", objective)],
        }
        for row in rows.values()
    ]
    for file, key in ((cache, best), ({"results": results}, f"x={best}")):
        Path("file.json").write_text(json.dumps(file))
        found = json.loads(run("kerntune", "replay", "file.json", "--json").stdout)
        assert (found["best"], found["value"], found["time_ms"]) == (key, values[int(best)], None)
        Path("file.json").write_text(json.dumps(file).replace(objective, "quality"))
        assert "--goal" in run("kerntune", "replay", "file.json", status=2).stderr
        run("kerntune", "replay", "file.json", "--goal=max")


def test_opencl_with_local_memory_an_include_and_three_axes(monkeypatch):
    use_pocl(monkeypatch)
    Path("factor.h").write_text("#define FACTOR (TWO + (MODE == 2))")
    Path("twice.cl").write_text("""#include "factor.h"
        __kernel void twice(__global float *y, __local float *tile, __global const float *x) {
          const int i = get_global_id(0) + 10 * get_global_id(1) + 100 * get_global_id(2);
          tile[get_local_id(0)] = x[i ^ 1];
          barrier(CLK_LOCAL_MEM_FENCE);
          y[i + (MODE == 3)] = FACTOR * tile[get_local_id(0) ^ 1];
        }""")
    local = {"Type": "float", "MemoryType": "Local", "Size": 2}
    x = vector("x", "ReadOnly", FillType="Generator", DataSource="i % 7")
    write_problem(
        "[1, 2, 3]",
        Language="OpenCL",
        KernelFile="twice.cl",
        CompilerOptions=["-DTWO=2"],
        GlobalSize={"X": 10, "Y": 10, "Z": 10},
        LocalSize={"X": 2},
        Arguments=[vector("y", "WriteOnly"), local, x],
    )
    assert tune_all()["target"]["kind"] == "opencl"
    assert outcomes() == {"1": "ok", "2": "wrong_result", "3": "out_of_bounds"}


def test_cuda_with_a_template_a_symbol_and_dynamic_shared_memory(monkeypatch):
    use_cuda_double(monkeypatch)
    Path("twice.cu").write_text("""#include <stdint.h>
        __constant__ float factor;
        template <class T> __global__ void twice(T *y, const T *x, int32_t n) {
          extern __shared__ unsigned char kt_shared[];
          T *tile = (T *)kt_shared;
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) tile[threadIdx.x] = x[i];
          __syncthreads();
          if (i < n) y[i] = factor * tile[threadIdx.x];
        }""")
    launch = {"ProblemSize": [1000], "LocalSize": {"X": "B"}, "SharedMemory": "min(4 * B, 256)"}
    write_problem(
        {"B": "[32, 128, 64, 2048]", "REAL": "['float']"},
        Language="CUDA",
        KernelName="twice<REAL>",
        KernelFile="twice.cu",
        CompilerOptions=["-O3", "-arch=sm_52", "-use_fast_math"],
        **launch,
    )
    problem = json.loads(Path("twice.json").read_text())
    symbol = {"Name": "factor", "Type": "float", "MemoryType": "Symbol", "FillValue": 2}
    problem["KernelSpecification"]["Arguments"].insert(1, symbol)
    Path("twice.json").write_text(json.dumps(problem))
    tune_all()
    assert outcomes() == {"32,float": "ok", "128,float": "out_of_bounds", "64,float": "ok"}


def test_the_manuals_example_becomes_a_header(monkeypatch):
    use_cuda_double(monkeypatch)
    shutil.copytree(ROOT / "docs/examples/blur", ".", dirs_exist_ok=True)
    sizes = "--set=X=50", "--set=Y=9"
    assert "it compiles" in run("kerntune", "explain", "blur.json", *sizes).stdout
    assert "no answers" in run("kerntune", "tune", "blur.json", "--trials=5", *sizes).stderr
    assert set(outcomes(*sizes, file="blur.json").values()) == {"ok"}
    header = run("kerntune", "emit", "blur.json", "-o", "-", *sizes).stdout
    assert "#define ROWS " in header and "#define BLUR_BLOCKS_Y " in header


def test_likely_mistakes_and_failures_are_pointed_out():
    arguments = [vector("y", "WriteOnly"), vector("x", "ReadOnly", Fill="Random")]
    arguments.append({"Type": "int32", "FillValue": 1000})
    values = {"MODE": "[0, 1]", "IDLE": "[1, 2]", "OWN": "[1, 2]"}
    write_problem(values, FAULTS, "#define OWN 1", Arguments=arguments, ReferenceArguments=[])
    said = run("kerntune", "tune", "twice.json", "--trials=9").stderr
    for part in ("'Fill' means nothing", "uses IDLE", "defines OWN", "all zeros", "4 wrong_result"):
        assert part in said


def test_a_huge_element_does_not_loosen_the_check_of_the_rest():
    write_problem("[0, 1]", "y[0] = 3e38f; y[1] = 1e20f; y[9] += MODE;", ReferenceArguments=[])
    tune_all()
    assert outcomes() == {"0": "ok", "1": "wrong_result"}


def test_trials_that_rest_on_a_stand_in_are_not_taken_over():
    write_problem("[8, 0]", FAULTS, ReferenceArguments=[])
    assert "those of MODE=0" in run("kerntune", "tune", "twice.json", "--trials=9").stderr
    write_problem("[8, 0, 10]", FAULTS, ReferenceArguments=[])
    assert tune_all()["trials"] == 3


def test_times_that_verify_retracts_do_not_come_back_from_a_sibling(monkeypatch):
    def write(values):
        body = 'return getenv("OMP_LATER") ? 100 / MODE : MODE;'
        write_problem(values, body, "#include <stdlib.h>", Language="C++", ReturnsTime=True)
        Path("twice.c").write_text(Path("twice.c").read_text().replace("void", "float"))

    for values in ("[1, 2]", "[1, 2, 3]"):
        write(values)
        assert tune_all()["config"] == {"MODE": 1}
    monkeypatch.setenv("OMP_LATER", "1")
    assert (
        "reopened"
        in subprocess.run(
            ["kerntune", "verify", "twice.json"], capture_output=True, text=True
        ).stdout
    )
    assert tune_all()["config"] == {"MODE": 3}
