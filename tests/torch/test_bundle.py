"""Rehearses the bundle's benchmark on the CPU. tests/python/test_benchmark.py tests its harness."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

BENCHMARK = ROOT / "deploy/benchmark"
OPTIONS = ["--device=cpu", "--threads=1", "--tiny", "--seconds=0.001", "--json", "--keep=kept"]
FAMILIES = {
    "products": {"matmul", "conv"},
    "memory": {"fused", "norms", "memory"},
    "language": {"attention", "quantised", "sizes"},
    "own": {"own"},
    "model": {"model"},
}


def benchmark(*arguments):
    """The exit status and the kernels' rows, from a copy that is laid out as the bundle is."""
    shutil.copytree(BENCHMARK, "bundle/benchmark")
    shutil.copytree(ROOT / "client/python/kerntune", "bundle/python/kerntune")
    Path("bundle/bin").symlink_to(BUILD / "bin")
    done = subprocess.run(
        [sys.executable, "bundle/benchmark/against_pytorch.py", *OPTIONS, *arguments],
        env={name: os.environ[name] for name in os.environ.keys() - {"KERNTUNE_PROGRAM"}},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert Path("kept/rows.jsonl").read_text() == done.stdout
    rows = map(json.loads, done.stdout.splitlines())
    return done.returncode, [row for row in rows if "kernel" in row]


def kerntune(*arguments):
    output = subprocess.check_output([BUILD / "bin/kerntune", *arguments], text=True)
    return [json.loads(line) for line in output.splitlines()]


def test_every_part_runs_and_its_trials_are_kept():
    status, rows = benchmark()
    assert [row for row in rows if row["status"] != "ok"] == [] and status == 0
    checked, timed = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    assert [row["kernel"] for row in checked] == [row["kernel"] for row in timed]
    assert {(row["part"], row["ms"]) for row in checked} == {("check", None)}
    assert {(row["part"], row["family"]) for row in timed} == {
        (part, family) for part in FAMILIES for family in FAMILIES[part]
    }
    assert all(row["speed"] == row["pytorch_ms"] / row["ms"] for row in timed)
    assert "left to PyTorch" not in checked[-1]["note"]

    by_name = {row["kernel"]: row for row in timed}
    five, one = (by_name[f"linear_f16_{count}_of_8x256"] for count in (5, 1))
    file = "kept/kernels/linear_f16_5_of_8x256/formula.kern"
    (stored,) = kerntune("lookup", file, "--db=kept/cache.db", *OPTIONS[:2], "--json")
    assert [part["time_ms"] for part in stored["parts"]] == [one["tuner_ms"], five["tuner_ms"]]
    assert (five["trials"], one["trials"]) == (2, 0)

    exported = kerntune("db", "export", "--trials", "--db=kept/cache.db")
    assert sum(line["type"] == "trial" for line in exported) >= sum(row["trials"] for row in timed)
    (replayed,) = kerntune("replay", "kept/own_product_37x41x19.json", "--json")
    assert replayed["time_ms"] == pytest.approx(by_name["own_product_37x41x19"]["tuner_ms"])


def test_a_model_that_falls_back_to_pytorch_has_failed():
    Path("program").write_text(f'#!/bin/sh\n[ "$1" != emit ] && exec {BUILD}/bin/kerntune "$@"\n')
    Path("program").chmod(0o755)
    status, (row,) = benchmark("--part=check", "--only=model", "--kerntune=./program")
    assert (status, row["status"]) == (1, "failed") and "could not be built" in row["cause"]
