"""T1 problems of our own, and the devices that run them."""

import json
import os
from pathlib import Path

from support import BUILD, ROOT, run

# y = 2 x, by way of `BODY`.
DOUBLING = """void twice(float *y, const float *x, int n) {
  for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
  BODY
}
"""


def vector(name, access, **fields):
    return {"Name": name, "Type": "float", "Size": 1000, "AccessType": access, **fields}


def write_problem(values="[0]", body="", head="", *, conditions=(), file="twice.json", **fields):
    """By default, a C function with one parameter, MODE, and an answer."""
    kernel = {
        "Language": "C",
        "KernelName": "twice",
        "KernelFile": "twice.c",
        "Arguments": [
            vector("y", "WriteOnly"),
            vector("x", "ReadOnly", FillType="Generator", DataSource="i % 7"),
            {"Type": "int32", "FillValue": 1000},
        ],
        "ReferenceArguments": [
            {"TargetName": "y", "FillType": "Generator", "DataSource": "2 * (i % 7)"}
        ],
    }
    Path("twice.c").write_text(head + "\n" + DOUBLING.replace("BODY", body))
    values = values if isinstance(values, dict) else {"MODE": values}
    space = {
        "TuningParameters": [{"Name": name, "Values": code} for name, code in values.items()],
        "Conditions": [{"Expression": code} for code in conditions],
    }
    problem = {"ConfigurationSpace": space, "KernelSpecification": kernel | fields}
    Path(file).write_text(json.dumps(problem, indent=1))


def tune_all(*options, file="twice.json", status=0):
    command = ["tune", file, "--strategy=exhaustive", "--trials=9999", "--json", *options]
    return json.loads(run("kerntune", *command, status=status).stdout)


def errors(*options, file="twice.json"):
    """By configuration. That of a good one is empty."""
    text = run("kerntune", "emit", file, "--format=kernel-tuner", "-o", "-", *options).stdout
    assert text.endswith("}\n}\n"), "Kernel Tuner reads no other ending"
    return {key: row.get("error", "") for key, row in json.loads(text)["cache"].items()}


def outcomes(*options, **more):
    return {key: text.split(":")[0] or "ok" for key, text in errors(*options, **more).items()}


def use_pocl(monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    monkeypatch.setenv("POCL_CACHE_DIR", os.path.abspath("pocl"))


def use_cuda_double(monkeypatch):
    libraries = BUILD / "tests/fake_cuda/lib"
    monkeypatch.setenv("KERNTUNE_CUDA_DRIVER", str(libraries / "libcuda.so.1"))
    monkeypatch.setenv("KERNTUNE_NVRTC", str(libraries / "libnvrtc.so"))
    monkeypatch.setenv("KERNTUNE_SOURCE_PATHS", str(ROOT / "tests/fake_cuda"))
    monkeypatch.setenv("CUDA_TEST_DOUBLE", f"1 90 {2**30} 0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
