"""Writes an ONNX model with seeded random weights.

It keeps to opset 11, fixed shapes and the ops of ONNX Runtime's WebGL backend, so that this backend can be timed.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper, shape_inference

# The name of a tensor in the graph.
Value = str


class OnnxBuilder:
    """Each method appends nodes, and gives their result. Feature maps are [batch, channels, height, width]."""

    input: Value = "input"

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self._input_shape = input_shape
        self._random = np.random.RandomState(1)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        # Of each feature map.
        self.channels = {self.input: input_shape[1]}

    def constant(self, values: ArrayLike, dtype: str = "float32") -> Value:
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def normal(self, deviation: float, *shape: int) -> Value:
        return self.constant(self._random.normal(0, deviation, shape))

    def near(self, value: float, *shape: int) -> Value:
        return self.constant(value * self._random.uniform(0.8, 1.2, shape))

    def bias(self, length: int) -> Value:
        return self.normal(0.05, length)

    def op(self, kind: str, *inputs: Value, channels: int = 0, **attributes: Any) -> Value:
        """Without `channels`, the result has those of the first input."""
        name = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0], 0)
        return name

    def scaled(self, x: Value, factor: float) -> Value:
        return self.op("Mul", x, self.constant([factor]))

    def shifted(self, x: Value, term: float) -> Value:
        return self.op("Add", x, self.constant([term]))

    def activate(self, x: Value, kind: str | None) -> Value:
        if kind == "Silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        if kind == "Relu6":
            return self.op("Clip", x, self.constant(0), self.constant(6))
        if kind == "Gelu":  # x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))
            root = math.sqrt(2 / math.pi)
            cubic = self.op("Mul", x, self.shifted(self.scaled(self.op("Mul", x, x), 0.044715 * root), root))
            return self.op("Mul", self.scaled(x, 0.5), self.shifted(self.op("Tanh", cubic), 1))
        return self.op(kind, x) if kind else x

    def conv(
        self,
        x: Value,
        channels: int,
        size: int,
        stride: int = 1,
        then: str | None = None,
        groups: int = 1,
        gain: float = 1,
    ) -> Value:
        """The filter has He's scale times `gain`, which is chosen so that values neither vanish nor grow with depth."""
        depth = self.channels[x] // groups
        weights = self.normal(gain * math.sqrt((2 if then else 1) / (depth * size**2)), channels, depth, size, size)
        pad = 0 if size == stride else (size - 1) // 2
        window: dict[str, Any] = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        y = self.op(
            "Conv", x, weights, self.bias(channels), channels=channels, dilations=[1, 1], group=groups, **window
        )
        return self.activate(y, then)

    def batch_norm(self, x: Value, gain: float) -> Value:
        length = self.channels[x]
        scale, variance = self.near(gain, length), self.near(1, length)
        return self.op("BatchNormalization", x, scale, self.bias(length), self.bias(length), variance)

    def max_pool(self, x: Value, size: int, stride: int) -> Value:
        return self.op("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[(size - 1) // 2] * 4)

    def doubled(self, x: Value) -> Value:
        return self.op("Resize", x, self.constant([]), self.constant([1, 1, 2, 2]), mode="linear")

    def concat(self, *parts: Value) -> Value:
        return self.op("Concat", *parts, channels=sum(self.channels.get(part, 0) for part in parts), axis=1)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, self.constant(shape, "int64"))

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op("Transpose", x, perm=order)

    def dense(self, x: Value, inputs: int, outputs: int) -> Value:
        return self.op("Add", self.op("MatMul", x, self.normal(inputs**-0.5, inputs, outputs)), self.bias(outputs))

    def save(self, output: Value, folder: Path) -> Path:
        inputs = [helper.make_tensor_value_info(self.input, onnx.TensorProto.FLOAT, self._input_shape)]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, self._weights)
        model = helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", 11)])
        file = folder / "model.onnx"
        onnx.save(shape_inference.infer_shapes(model), str(file))
        return file
