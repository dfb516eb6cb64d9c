"""Loaded kernels as custom operators."""

import subprocess
import sys
from pathlib import Path

import kerntune
import pytest
import torch
from conftest import ROOT
from kerntune.torch import backend
from torch.testing import assert_close

LINEAR = """kernel linear {
  size T = range(1, 8)
  in X: f32[T, 6]
  in W: f32[4, 6] constant
  in S: f32[]
  out Y: f32[T, 4]
  Y[i, j] = S[] * sum(k < 6: X[i, k] * W[j, k])
}"""
STEP = """kernel step {
  in X: f32[3, 3]
  inout T: f32[3, 3]
  out M: f32[3]
  T[i, j] = T[i, j] + X[i, j]
  M[i] = max(j < 3: X[i, j])
}"""


def loaded(text):
    return kerntune.load(text, device="cpu", fallback=True)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.weight = loaded(LINEAR), torch.nn.Parameter(torch.randn(4, 6))

    def forward(self, x):
        return self.linear(x.sin(), self.weight, S=2.0) + 1

    def expected(self, x):
        return 2 * x.sin() @ self.weight.T + 1


@pytest.mark.parametrize("compiler", ["aot_eager", backend])
@pytest.mark.parametrize("was_called", [False, True])
def test_a_function_is_in_one_graph(compiler, was_called):
    layer = Layer()
    for _ in range(2 * was_called):
        layer(torch.ones(2, 6))
    options = {"options": {"trials": 1}} if compiler is backend else {}
    compiled = torch.compile(layer, backend=compiler, fullgraph=True, **options)
    for rows in (2, 3, 8):
        x = torch.randn(6, rows).T
        assert_close(compiled(x), layer.expected(x))
    with pytest.raises(Exception, match="T is 9, outside its range"):
        compiled(torch.ones(9, 6))


def test_written_tensors_are_written():
    step = loaded(STEP)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def twice(x, total, peaks):
        step(x, total, peaks)
        return step(x, total.T)[1]

    x, total, peaks = torch.randn(3, 3), torch.ones(3, 3), torch.zeros(3)
    assert_close([twice(x, total, peaks), peaks], [x.amax(1)] * 2)
    assert_close(total, 1 + x + x.T)
    torch.library.opcheck(step.operator, (x, total))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_runs_in_another_process(strict):
    layer, x = Layer(), torch.randn(5, 6)
    rows = torch.export.Dim("rows", max=8)
    program = torch.export.export(layer, (x[:2],), dynamic_shapes=[{0: rows}], strict=strict)
    assert_close(program.run_decompositions().module()(x), layer.expected(x))
    torch.export.save(program, "layer.pt2")
    torch.save((x, layer.expected(x)), "sample.pt")
    Path("linear.kern").write_text(LINEAR)
    script = f"""
import sys
sys.path.insert(0, {str(ROOT / "client/python")!r})
import kerntune, torch
kerntune.load("linear.kern", device="cpu", fallback=True).operator
x, expected = torch.load("sample.pt")
torch.testing.assert_close(torch.export.load("layer.pt2").module()(x), expected)
"""
    subprocess.run([sys.executable, "-B", "-c", script], check=True)


def test_a_tensor_that_does_not_fit_is_named():
    step = torch.compile(loaded(STEP), backend="aot_eager", fullgraph=True)
    with pytest.raises(Exception, match=r"T must be \[3, 3\], not \[3\]"):
        step(torch.ones(3, 3), torch.ones(3))
