"""Calling a loaded kernel."""

import sys
from concurrent.futures import ThreadPoolExecutor

import kerntune
import numpy
import pytest
from support import GEMM, run

MIXED = """kernel mixed {
  out Total: i64[]
  in X: i8[5]
  inout Y: f16[5]
  in Keep: bool[5]
  Total[] = sum(i < 5: i64(X[i]))
  Y[i] = where(Keep[i], Y[i], X[i])
}"""


def ones(*shape):
    return numpy.ones(shape, numpy.float32)


def read_only(array):
    array.flags.writeable = False
    return array


def test_outputs_are_given_or_made_by_position_or_by_name():
    mixed = kerntune.load(MIXED, fallback=True)
    x, keep = numpy.arange(-2, 3, dtype=numpy.int8) * 3 + 1, numpy.arange(5) % 2 == 0
    own = numpy.zeros((), numpy.int64)
    for call in [
        lambda y: mixed(x, y, keep),
        lambda y: mixed(own, x, y, keep),
        lambda y: mixed(x, Keep=keep, Y=y, Total=own),
    ]:
        y = numpy.full(5, 0.5, numpy.float16)
        total, written = call(y)
        assert written is y and total == 5 and y.tolist() == [0.5, -2, 0.5, 4, 0.5]
    assert own == 5


def test_a_forked_child_runs_a_threaded_kernel():
    script = f"""
import kerntune, numpy, os, signal
gemm = kerntune.load({GEMM!r}, sizes={{"M": 60000}}, threads=2, fallback=True)
a, b = numpy.ones((60000, 20), "f"), numpy.ones((20, 24), "f")
gemm(a, b)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(gemm(a, b)[-1, -1]))
print(os.waitstatus_to_exitcode(os.wait()[1]), int(gemm(a, b)[-1, -1]))
"""
    assert run(sys.executable, "-c", script).stdout == "20 20\n"


def test_tensors_that_do_not_fit_are_refused_before_anything_is_written():
    gemm = kerntune.load(GEMM, fallback=True)
    a, b, c = read_only(ones(6, 20)), ones(20, 24), ones(6, 24)
    odd = numpy.ndarray((6, 20), numpy.float32, bytearray(481), 1)
    for arguments, cause in [
        ((a,), "B is missing"),
        ((a, b, c, c), "4 tensors are too many"),
        ((a.tolist(), b, c), "A must be a NumPy array or a PyTorch tensor, not list"),
        ((a.astype(float), b, c), r"A must be float32\[6, 20\], not float64\[6, 20\]"),
        ((a.astype(">f4"), b, c), "not >f4"),
        ((ones(20, 6), b, c), r"not float32\[20, 6\]"),
        ((ones(20, 6).T, b, c), "A is not contiguous"),
        ((odd, b, c), "A is not aligned"),
        ((a, b, read_only(ones(6, 24))), "C is read-only"),
        ((a, b, b[14:]), "C is written, and overlaps B"),
    ]:
        with pytest.raises(kerntune.ArgumentError, match=cause):
            gemm(*arguments)
    for named in [{"A": a}, {"D": c}]:
        with pytest.raises(kerntune.ArgumentError, match="no tensor is named|given twice|missing"):
            gemm(a, b, **named)
    assert (b == 1).all() and (c == 1).all()


def test_threads_do_not_share_scratch():
    centred = kerntune.load(
        """kernel centred {
          in X: f32[4096, 64]
          tmp Top: f32[4096]
          out Y: f32[4096, 64]
          Top[i] = max(j < 64: X[i, j])
          Y[i, j] = X[i, j] - Top[i]
        }""",
        fallback=True,
        threads=1,
    )

    def is_right(value):
        return all(not centred(ones(4096, 64) * value).any() for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(8)))


def test_pytorch_tensors_are_used_in_place():
    torch = pytest.importorskip("torch")
    gemm = kerntune.load(GEMM.replace("in A: f32", "in A: bf16"), fallback=True)
    a, b = torch.ones(6, 20, dtype=torch.bfloat16), torch.ones(20, 24, requires_grad=True)
    assert torch.equal(gemm(a, b), torch.full((6, 24), 20.0))
    both = torch.zeros(2, 6, 24)
    gemm(a, ones(20, 24), both[1])
    assert both.sum((1, 2)).tolist() == [0, 6 * 24 * 20]
    for arguments, cause in [
        ((a, torch.ones(24, 20).T), "B is not contiguous"),
        ((a, b.double()), "not float64"),
        ((a, b.to("meta")), "neither on the CPU"),
        ((a, b.to_sparse()), "not dense"),
        ((a, b, torch.ones(6, 24, requires_grad=True)), "C requires grad"),
    ]:
        with pytest.raises(kerntune.ArgumentError, match=cause):
            gemm(*arguments)
