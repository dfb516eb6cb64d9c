import gc
import json
import weakref
from pathlib import Path

import kerntune
import numpy
import pytest
from support import GEMM, ROOT, run

LAYER = GEMM.replace("f32[20, 24]", "f32[20, 24] constant").replace("M = 6", "M = 60")
CONV = """kernel conv {
  in X: f32[12, 12, 32]
  in W: f32[32, 3, 3, 32] constant
  out Y: f32[10, 10, 32]
  Y[y, x, k] = sum(r < 3, s < 3, c < 32: X[y + r, x + s, c] * W[k, r, s, c])
}"""
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "gemm.h"
int main(void) {
  static float a[60 * 20], b[20 * 24], c[60 * 24];
  void *scratch = aligned_alloc(64, gemm_scratch_bytes + 64);
  void *prepared = aligned_alloc(64, gemm_prepared_bytes);
  for (int i = 0; i < 20 * 24; ++i) b[i] = i;
  gemm_prepare(NULL, b, NULL, scratch, prepared);
  for (int i = 0; i < 60 * 20; ++i) a[i] = 1;
  gemm(a, b, c, scratch, prepared);
  printf("%g", c[60 * 24 - 1]);
}
"""
RANDOM = numpy.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(numpy.float32)


def loaded(text, **options):
    Path("k.kern").write_text(text)
    kerntune.tune("k.kern", trials=1, device="cpu", **options)
    return kerntune.load("k.kern", device="cpu", **options)


def test_each_set_of_constants_is_prepared_and_freed_with_them():
    layer, a = loaded(LAYER), floats(60, 20)
    weights = [floats(20, 24) for _ in range(2)]
    for b in weights * 2:
        numpy.testing.assert_allclose(layer(a, b), a @ b, atol=1e-5)
    (prepared,) = layer._prepared.values()
    memories = [weakref.ref(entry.memory) for entry in prepared.entries.values()]
    assert len(memories) == 2
    del weights, b
    gc.collect()
    assert [memory() for memory in memories] == [None, None]


def test_a_torch_constant_that_is_written_is_prepared_again():
    torch = pytest.importorskip("torch")
    layer, a, b = loaded(LAYER), torch.ones(60, 20), torch.ones(20, 24)
    assert layer(a, b)[0, 0] == 20
    assert layer(a, b.mul_(2))[0, 0] == 40
    triple = loaded("kernel triple {\n inout B: f32[20, 24]\n B[i, j] = B[i, j] * 3\n}")
    assert layer(a, triple(b))[0, 0] == 120
    b.data.fill_(1)
    assert layer(a, b[...])[0, 0] == 20


def test_emitted_c_prepares_from_the_constants_alone():
    Path("gemm.kern").write_text(LAYER)
    Path("main.c").write_text(MAIN)
    run("kerntune", "emit", "gemm.kern", "--heuristic", "-o", "gemm.c", "--header", "gemm.h")
    run("cc", "-Wall", "-Werror", "-fopenmp", "main.c", "gemm.c", "-lm", "-o", "main")
    assert run("./main").stdout == str(sum(range(23, 480, 24)))


def test_an_opencl_file_lists_the_prepare_step():
    Path("k.kern").write_text(LAYER.replace("B[k, j])", "B[k, j]) + max(k < 20: B[k, j])"))
    run("kerntune", "emit", "k.kern", "--heuristic", "--device=opencl:generic", "-o", "k.cl")
    plan = json.loads(Path("k.json").read_text())
    assert [buffer["role"] for buffer in plan["buffers"][-2:]] == ["scratch", "prepared"]
    assert len(plan["prepare"]) == len(plan["launches"]) == 1


def test_winograd_is_a_target_of_its_own_and_survives_an_export():
    conv, x, w = loaded(CONV, winograd=True), floats(12, 12, 32), floats(32, 3, 3, 32)
    assert conv.result.target.winograd and "winograd(" in conv.result.schedule
    windows = numpy.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))
    numpy.testing.assert_allclose(
        conv(x, w), numpy.einsum("yxcrs,krsc->yxk", windows, w), atol=3e-4
    )
    miss = run("kerntune", "lookup", "k.kern", "--device=cpu", status=3)
    assert "with --winograd" in miss.stdout + miss.stderr
    run("kerntune", "db", "export", "-o", "all.jsonl")
    run("kerntune", "db", "import", "all.jsonl", "--db=other.db")
    run("kerntune", "lookup", "k.kern", "--winograd", "--db=other.db")


@pytest.mark.parametrize("name", ["q8_0", "q4_0"])
def test_the_gguf_examples_read_real_blocks(name):
    scales = floats(8, 4, 1).astype(numpy.float16)
    quants = RANDOM.integers(0, 256, (8, 4, 32 if name == "q8_0" else 16), numpy.uint8)
    nibbles = numpy.concatenate([quants & 15, quants >> 4], 2).astype(float) - 8
    weights = scales.astype(float) * (quants.view(numpy.int8) if name == "q8_0" else nibbles)
    text = (ROOT / f"docs/examples/{name}.kern").read_text()
    product, x = loaded(text, sizes={"Rows": 8, "Blocks": 4}), floats(128)
    blocks = numpy.concatenate([scales.view(numpy.uint8), quants], 2)
    numpy.testing.assert_allclose(product(x, blocks), weights.reshape(8, 128) @ x, atol=1e-3)
