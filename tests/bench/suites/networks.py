"""Models with random weights, each as a list of kernel calls and as an ONNX graph."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy
import onnx
from onnx import helper, numpy_helper

Array: TypeAlias = numpy.ndarray[Any, Any]


@dataclass(frozen=True)
class Call:
    kernel: str
    inputs: list[str]
    output: str
    shape: list[int]


@dataclass
class Network:
    """Images and filters have their channels last for kerntune, and first in ONNX."""

    kernels: dict[str, str] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    ours: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, Array] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    random: numpy.random.Generator = field(default_factory=lambda: numpy.random.default_rng(0))

    def tensor(self, shape: list[int], scale: float, is_input: bool = False) -> str:
        name = f"given{len(self.ours)}"
        values = self.ours[name] = scale * self.random.standard_normal(shape, numpy.float32)
        theirs = values.transpose(0, 3, 1, 2).copy() if len(shape) == 4 else values
        (self.inputs if is_input else self.weights)[name] = theirs
        self.shapes[name] = shape
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def call(self, output: str, shape: list[int], statement: str, **inputs: str) -> str:
        lines = [
            f"in {letter}: f32{self.shapes[name]}" + " constant" * (name in self.weights)
            for letter, name in inputs.items()
        ]
        body = "\n".join([*lines, f"out Y: f32{shape}", statement])
        known = {text: name for name, text in self.kernels.items()}
        kernel = known.get(body, f"layer{len(self.kernels)}")
        self.kernels[kernel] = body
        self.calls.append(Call(kernel, list(inputs.values()), output, shape))
        self.shapes[output] = shape
        return output

    def conv(self, x: str, k: int, taps: int, stride: int, relu: bool = True, add: str = "") -> str:
        _, size, _, c = self.shapes[x]
        pad, out = taps // 2, size // stride
        w, b = self.tensor([k, taps, taps, c], (c * taps * taps) ** -0.5), self.tensor([k], 0.1)
        y = self.node("Conv", x, w, b, strides=[stride] * 2, pads=[pad] * 4)
        image = (
            f"X[n, {stride} * y + r - {pad}, {stride} * x + s - {pad}, c{' else 0' * (pad > 0)}]"
        )
        value = f"sum(r < {taps}, s < {taps}, c < {c}: {image} * W[k, r, s, c]) + B[k]"
        if add:
            y, value = self.node("Add", y, add), f"{value} + R[n, y, x, k]"
        if relu:
            y, value = self.node("Relu", y), f"maximum(0, {value})"
        inputs = {"X": x, "W": w, "B": b} | ({"R": add} if add else {})
        return self.call(y, [1, out, out, k], f"Y[n, y, x, k] = {value}", **inputs)

    def linear(self, x: str, outputs: int) -> str:
        rows, inputs = self.shapes[x]
        w, b = self.tensor([outputs, inputs], inputs**-0.5), self.tensor([outputs], 0.1)
        statement = f"Y[i, j] = sum(k < {inputs}: X[i, k] * W[j, k]) + B[j]"
        return self.call(
            self.node("Gemm", x, w, b, transB=1), [rows, outputs], statement, X=x, W=w, B=b
        )

    def text(self) -> str:
        repeats = Counter(call.kernel for call in self.calls)
        return "".join(
            f"kernel {name} {{\nrepeat {repeats[name]}\n{body}\n}}\n"
            for name, body in self.kernels.items()
        )

    def model(self) -> onnx.ModelProto:
        def described(name: str, shape: Any) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        read = {name for call in self.calls for name in call.inputs}
        graph = helper.make_graph(
            self.nodes,
            "network",
            [described(name, values.shape) for name, values in self.inputs.items()],
            [described(call.output, call.shape) for call in self.calls if call.output not in read],
            [numpy_helper.from_array(values, name) for name, values in self.weights.items()],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def resnet50() -> Network:
    """Version 1.5 at batch 1, with batch norm folded into the weights."""
    net = Network()
    x = net.conv(net.tensor([1, 224, 224, 3], 1, is_input=True), 64, 7, 2)
    pooled = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    window = "max(r < 3, s < 3: X[n, 2 * y + r - 1, 2 * x + s - 1, c else -inf])"
    x = net.call(pooled, [1, 56, 56, 64], f"Y[n, y, x, c] = {window}", X=x)
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            stride = first_stride if block == 0 else 1
            skip = net.conv(x, 4 * width, 1, stride, relu=False) if block == 0 else x
            x = net.conv(net.conv(x, width, 1, 1), width, 3, stride)
            x = net.conv(x, 4 * width, 1, 1, add=skip)
    mean = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.linear(
        net.call(mean, [1, 2048], "Y[n, c] = sum(y < 7, x < 7: X[n, y, x, c]) / 49", X=x), 1000
    )
    return net


def linear_layers(count: int, rows: int, inputs: int, outputs: int) -> Network:
    """Each has an input of its own, so that no engine can merge them."""
    net = Network()
    for _ in range(count):
        net.linear(net.tensor([rows, inputs], 1, is_input=True), outputs)
    return net
