"""tinygrad's CUDA device on the test double of the driver, with the calls that the double lacks.

They are written from the driver's documentation. A graph runs all the nodes that are ready, last
first, so a missing edge gives wrong results.
"""

import ctypes
import os
from functools import cache

import numpy
import pytest
from sources import use_cuda_double
from tinygrad import Context, Device, Tensor, TinyJit, dtypes

# The sizes and the shared bytes of every launch, and whether it was a graph's.
launches = []


class Graph:
    def __init__(self):
        self.edges, self.launches = {}, {}

    def add(self, node, edges, parameters):
        ctypes.c_void_p.from_buffer(node).value = number = len(self.edges) + 1
        self.edges[number] = [ctypes.addressof(one.contents) for one in edges or ()]
        self.set(node, parameters)

    def set(self, node, p):
        """The driver takes the values now."""
        sizes = p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ
        function = ctypes.c_void_p(ctypes.addressof(p.func.contents))
        values = values_of(p.extra)
        self.launches[ctypes.addressof(node.contents)] = function, sizes, p.sharedMemBytes, values

    def order(self):
        done = []
        while left := [node for node in self.edges if node not in done]:
            done += [node for node in reversed(left) if set(self.edges[node]) <= set(done)]
        return done


def values_of(extra):
    """Arguments come packed, in 8 bytes each here, and the double takes an address for each."""
    packed = ctypes.string_at(extra[1], ctypes.c_size_t.from_address(extra[3]).value)
    return [ctypes.create_string_buffer(packed[n : n + 8], 8) for n in range(0, len(packed), 8)]


@cache
def open_device():
    library = os.environ["KERNTUNE_CUDA_DRIVER"]
    with pytest.MonkeyPatch.context() as patch:  # tinygrad loads both as they are imported.
        patch.setenv("LD_LIBRARY_PATH", os.path.dirname(library))
        from tinygrad.runtime import ops_cuda
        from tinygrad.runtime.autogen import cuda

    driver, graphs, held = ctypes.CDLL(library), {}, []

    def launch(function, sizes, shared_bytes, values, in_graph):
        launches.append((sizes, shared_bytes, in_graph))
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        return driver.cuLaunchKernel(function, *sizes, shared_bytes, None, addresses, None)

    def give(place, value):
        ctypes.c_void_p.from_buffer(place._obj).value = value

    def create_context(place, _, device):
        return cuda.cuDevicePrimaryCtxRetain(place, device) or cuda.cuCtxSetCurrent(place._obj)

    def capability(major, minor, _):
        major._obj.value, minor._obj.value = 9, 0

    def allocate(place, size, _):
        held.append(ctypes.create_string_buffer(size))
        give(place, ctypes.addressof(held[-1]))

    def create_graph(place, _):
        give(place, number := len(graphs) + 1)
        graphs[number] = Graph()

    def graph_of(handle):
        return graphs[ctypes.addressof(handle.contents)]

    def run_graph(handle, _):
        graph = graph_of(handle)
        return max(launch(*graph.launches[node], True) for node in graph.order())

    calls = {
        "cuCtxCreate_v2": create_context,
        "cuDeviceComputeCapability": capability,
        "cuGetErrorString": cuda.cuGetErrorName,
        "cuMemHostAlloc": allocate,
        "cuMemcpyHtoDAsync_v2": lambda *copy: cuda.cuMemcpyHtoD_v2(*copy[:3]),
        "cuCtxSynchronize": lambda: cuda.cuStreamSynchronize(None),
        "cuEventSynchronize": lambda _: cuda.cuStreamSynchronize(None),
        "cuLaunchKernel": lambda f, *a: launch(f, a[:6], a[6], values_of(a[-1]), False),
        "cuGraphCreate": create_graph,
        "cuGraphAddKernelNode": lambda n, g, edges, _, p: graph_of(g).add(n._obj, edges, p._obj),
        "cuGraphInstantiate_v2": lambda place, g, *_: give(place, ctypes.addressof(g.contents)),
        "cuGraphExecKernelNodeSetParams": lambda g, node, p: graph_of(g).set(node, p._obj),
        "cuGraphLaunch": run_graph,
    }
    for name in ("cuMemFreeHost", "cuEventDestroy_v2", "cuGraphDestroy", "cuGraphExecDestroy"):
        calls[name] = lambda _: 0
    for name, call in calls.items():
        setattr(cuda, name, lambda *arguments, call=call: call(*arguments) or 0)
    encode = ops_cuda.encode_args
    ops_cuda.encode_args = lambda buffers, values, signature: encode(
        buffers, values, [(name, slot, dtypes.int64, shape) for name, slot, _, shape in signature]
    )
    Device["CUDA"].compiler.ptx = False  # The double loads only its own cubins.


@pytest.fixture
def cuda_double(monkeypatch):
    use_cuda_double(monkeypatch)
    open_device()
    launches.clear()
    # tinygrad's optimised kernels need more of CUDA than the double has.
    with Context(DEV="CUDA", NOOPT=1):
        yield


def test_tinygrad_replays_its_own_kernels_in_a_graph(cuda_double):
    step = TinyJit(lambda x: ((x + 1).contiguous() * 2).realize())
    for n in range(4):
        assert step(Tensor(numpy.full(8, n, numpy.float32))).tolist() == [2 * n + 2] * 8
    assert [in_graph for *_, in_graph in launches] == [False] * 2 + [True] * 6
