"""Workloads of one kernel each. Kernels, inputs and attributes have the names of TensorFlow.js."""

import math
from typing import Any

from race.workload import Uniform, Workload

Shape = tuple[int, ...]


def kernel(name: str, inputs: dict[str, Shape | Uniform], **attrs: Any) -> Workload:
    """`name` is the kernel's, a slash and a label. An input that is only a shape has values from -1 to 1."""
    tensors = {key: own if isinstance(own, Uniform) else Uniform(own) for key, own in inputs.items()}
    return Workload(name, tensors, {"kernel": name.partition("/")[0], "attrs": attrs})


def windows_of(x: Shape, channels: int, size: int, stride: int, pad: str = "same") -> Shape:
    """The shape of a windowed op's output, and so of its dy."""
    overhang = 0 if pad == "same" else size - 1
    return (x[0], *(math.ceil((length - overhang) / stride) for length in x[1:-1]), channels)


def conv(label: str, x: Shape, channels: int, size: int = 3, stride: int = 1) -> Workload:
    rank = len(x) - 2
    inputs: dict[str, Shape | Uniform] = {"x": x, "filter": (*[size] * rank, x[-1], channels)}
    layout = {"dataFormat": "NHWC"} if rank == 2 else {}
    return kernel(f"Conv{rank}D/{label}", inputs, strides=[stride] * rank, pad="same", dilations=[1] * rank, **layout)


def conv_gradient(of: str, label: str, x: Shape, channels: int, size: int = 3, stride: int = 1) -> Workload:
    """`of` is Input or Filter."""
    rank = len(x) - 2
    dy, filter_shape = windows_of(x, channels, size, stride), (*[size] * rank, x[-1], channels)
    name = f"Conv2DBackprop{of}/{label}" if rank == 2 else f"Conv3DBackprop{of}V2/{label}"
    attrs = {"strides": [stride] * rank, "pad": "same", **({"dataFormat": "NHWC"} if rank == 2 else {})}
    if of == "Input":
        return kernel(name, {"dy": dy, "filter": filter_shape}, inputShape=x, **attrs)
    return kernel(name, {"x": x, "dy": dy}, filterShape=filter_shape, **attrs)


def depthwise_input_gradient(label: str, x: Shape, size: int, stride: int, multiplier: int = 1) -> Workload:
    return kernel(
        f"DepthwiseConv2dNativeBackpropInput/{label}",
        {"dy": windows_of(x, x[-1] * multiplier, size, stride), "filter": (size, size, x[-1], multiplier)},
        strides=stride,
        pad="same",
        dilations=1,
        inputShape=x,
    )


def pool_gradient(name: str, x: Shape, size: int, stride: int, pad: str) -> Workload:
    dy = windows_of(x, x[-1], size, stride, pad)
    return kernel(name, {"dy": dy, "input": x}, filterSize=size, strides=stride, pad=pad)


def dilation_gradient(of: str) -> Workload:
    shape = (8, 64, 64, 16)
    # Every x + filter is positive, because TensorFlow.js's wasm kernels do not find a negative maximum.
    inputs: dict[str, Shape | Uniform] = {"x": Uniform(shape, 1, 3), "filter": (5, 5, 16), "dy": shape}
    return kernel(f"Dilation2DBackprop{of}/5x5", inputs, strides=[1, 1], pad="same", dilations=[1, 1])


def matmul(label: str, a: Shape, b: Shape, transpose_a: bool = False) -> Workload:
    return kernel(f"BatchMatMul/{label}", {"a": (1, *a), "b": (1, *b)}, transposeA=transpose_a, transposeB=False)


# A batch of feature maps from the middle of a MobileNet.
FEATURES = (8, 56, 56, 96)

GRADIENTS = [
    depthwise_input_gradient("mobilenet-3x3", FEATURES, size=3, stride=1),
    depthwise_input_gradient("mobilenet-stride2", FEATURES, size=3, stride=2),
    depthwise_input_gradient("efficientnet-5x5", (8, 28, 28, 120), size=5, stride=1),
    pool_gradient("MaxPool3DGrad/c3d-2x2x2", (2, 8, 56, 56, 64), size=2, stride=2, pad="valid"),
    pool_gradient("MaxPool3DGrad/i3d-overlapping", (2, 8, 28, 28, 64), size=3, stride=2, pad="same"),
    conv_gradient("Filter", "c3d-middle", (2, 8, 14, 14, 32), channels=64),
    conv_gradient("Filter", "c3d-first", (2, 8, 56, 56, 3), channels=32),
    pool_gradient("AvgPoolGrad/densenet-2x2", (8, 56, 56, 128), size=2, stride=2, pad="valid"),
    pool_gradient("AvgPoolGrad/inception-3x3", (8, 35, 35, 192), size=3, stride=1, pad="valid"),
    pool_gradient("AvgPoolGrad/global-7x7", (32, 7, 7, 1024), size=7, stride=1, pad="valid"),
    dilation_gradient("Input"),
    dilation_gradient("Filter"),
]

ODD_GRADIENTS = [
    depthwise_input_gradient("odd-3x3", (5, 61, 47, 72), size=3, stride=1),
    depthwise_input_gradient("odd-5x5-multiplier2", (6, 45, 51, 42), size=5, stride=2, multiplier=2),
    pool_gradient("MaxPool3DGrad/odd-2x2x2", (3, 10, 38, 42, 48), size=2, stride=2, pad="same"),
    pool_gradient("MaxPool3DGrad/odd-3x3x3", (1, 9, 31, 29, 30), size=3, stride=1, pad="same"),
    conv_gradient("Filter", "odd-3x3x3", (3, 7, 15, 13, 24), channels=40),
    conv_gradient("Filter", "odd-5x5x5", (2, 12, 45, 41, 1), channels=18, size=5, stride=2),
    pool_gradient("AvgPoolGrad/odd-3x3", (6, 63, 65, 80), size=3, stride=2, pad="valid"),
    pool_gradient("AvgPoolGrad/odd-2x2", (4, 130, 126, 30), size=2, stride=2, pad="valid"),
]

KERNELS = [
    conv("resnet-3x3", (1, 56, 56, 64), channels=64),
    conv("pointwise", (1, 56, 56, 96), channels=144, size=1),
    conv("first-layer", (1, 224, 224, 3), channels=32, stride=2),
    conv_gradient("Input", "resnet-3x3", (4, 28, 28, 64), channels=64),
    conv_gradient("Input", "stride2", (4, 56, 56, 32), channels=64, stride=2),
    conv_gradient("Filter", "resnet-3x3", (4, 28, 28, 64), channels=64),
    kernel(
        "DepthwiseConv2dNative/mobilenet-3x3",
        {"x": FEATURES, "filter": (3, 3, 96, 1)},
        strides=1,
        pad="same",
        dilations=1,
        dataFormat="NHWC",
    ),
    kernel(
        "DepthwiseConv2dNativeBackpropFilter/mobilenet-3x3",
        {"x": FEATURES, "dy": FEATURES},
        strides=1,
        pad="same",
        dilations=1,
        filterShape=(3, 3, 96, 1),
    ),
    conv("c3d-middle", (2, 8, 14, 14, 32), channels=64),
    conv_gradient("Input", "c3d-middle", (2, 8, 14, 14, 32), channels=64),
    kernel("MaxPool/resnet-3x3", {"x": (4, 112, 112, 64)}, filterSize=3, strides=2, pad="same"),
    matmul("square", (512, 512), (512, 512)),
    matmul("weight-gradient", (2048, 256), (2048, 128), transpose_a=True),
    matmul("one-row", (1, 2048), (2048, 1000)),
    kernel("Softmax/classes", {"logits": (512, 1000)}, dim=1),
    kernel("Mean/over-pixels", {"x": FEATURES}, axis=[0, 1, 2], keepDims=False),
    kernel("Add/bias", {"a": FEATURES, "b": (96,)}),
    kernel("Transpose/to-nchw", {"x": FEATURES}, perm=[0, 3, 1, 2]),
    kernel(
        "ResizeBilinear/double",
        {"images": (1, 128, 128, 32)},
        size=[256, 256],
        alignCorners=False,
        halfPixelCenters=True,
    ),
]
