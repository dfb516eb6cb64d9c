"""tinygrad with BEAM=2. Its time is that of its kernels alone, without Python's."""

import numpy
from protocol import Shapes, Timer, serve
from tinygrad import Context, GlobalCounters, Tensor, TinyJit

OPERATIONS = {
    "product": lambda a, b: a @ b,
    "conv": lambda x, w: x.conv2d(w),
    "permute": lambda a: a.T.contiguous(),
}


def tune(operation: str, shapes: Shapes, threads: int) -> Timer:
    random = numpy.random.default_rng(0)
    inputs = [Tensor(random.random(shape, dtype=numpy.float32)).realize() for shape in shapes]

    operate = TinyJit(lambda *inputs: OPERATIONS[operation](*inputs).realize())  # type: ignore[operator]

    def timer() -> float:
        GlobalCounters.reset()
        # tinygrad times its kernels only at this level of DEBUG.
        with Context(BEAM=2, DEBUG=2):
            operate(*inputs)
        return float(GlobalCounters.time_sum_s)

    timer()
    return timer


if __name__ == "__main__":
    serve(tune)
