"""Full-size networks of well-known designs, for the ONNX suite. Each function gives its network's output."""

from race.onnx_builder import OnnxBuilder, Value

CLASSES = 1000


def pool_and_classify(net: OnnxBuilder, x: Value) -> Value:
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x), axis=1)
    weights = net.normal(net.channels[x] ** -0.5, CLASSES, net.channels[x])
    return net.op("Gemm", pooled, weights, net.bias(CLASSES), transB=1)


def resnet18(net: OnnxBuilder) -> Value:
    """Batch normalisation is not folded into the convolutions. If it were, ONNX Runtime's WebGL backend would use one
    shader for convolutions that differ only in their activation, and give wrong results."""

    def unit(x: Value, channels: int, size: int, stride: int, then: str | None = "Relu", gain: float = 1.4) -> Value:
        return net.activate(net.batch_norm(net.conv(x, channels, size, stride), gain), then)

    x = net.max_pool(unit(net.input, 64, size=7, stride=2), size=3, stride=2)
    for channels, stride in (64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1):
        y = unit(unit(x, channels, size=3, stride=stride), channels, size=3, stride=1, then=None, gain=0.7)
        shortcut = x if stride == 1 else unit(x, channels, size=1, stride=stride, then=None, gain=1)
        x = net.op("Relu", net.op("Add", y, shortcut))
    return pool_and_classify(net, x)


def mobilenet_v2(net: OnnxBuilder) -> Value:
    def depthwise(x: Value, stride: int) -> Value:
        return net.conv(x, net.channels[x], size=3, stride=stride, then="Relu6", groups=net.channels[x])

    def bottleneck(x: Value, channels: int, stride: int, gain: float) -> Value:
        expanded = net.conv(x, 6 * net.channels[x], size=1, then="Relu6")
        return net.conv(depthwise(expanded, stride), channels, size=1, gain=gain)

    x = net.conv(depthwise(net.conv(net.input, 32, size=3, stride=2, then="Relu6"), stride=1), 16, size=1)
    for channels, count, stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        x = bottleneck(x, channels, stride, gain=1)
        for _ in range(count - 1):
            x = net.op("Add", x, bottleneck(x, channels, stride=1, gain=0.5))
    return pool_and_classify(net, net.conv(x, 1280, size=1, then="Relu6"))


def yolo_nano(net: OnnxBuilder) -> Value:
    """A cross-stage backbone, a two-way feature pyramid and three heads, without the decoding of boxes."""
    anchors, values_of_a_box = 3, 85

    def unit(x: Value, channels: int, size: int = 1, stride: int = 1) -> Value:
        return net.conv(x, channels, size, stride, then="Silu", gain=1.1)

    def cross_stage(x: Value, channels: int, count: int = 1, shortcuts: bool = False) -> Value:
        half = channels // 2
        y = unit(x, half)
        for _ in range(count):
            inner = unit(unit(y, half), half, size=3)
            y = net.op("Add", y, inner) if shortcuts else inner
        return unit(net.concat(y, unit(x, half)), channels)

    def head(x: Value) -> Value:
        boxes = net.reshape(net.conv(x, anchors * values_of_a_box, size=1), 1, anchors, values_of_a_box, -1)
        return net.reshape(net.transpose(boxes, 0, 1, 3, 2), 1, -1, values_of_a_box)

    levels = [unit(net.input, 16, size=6, stride=2)]
    for channels, count in (32, 1), (64, 2), (128, 3), (256, 1):
        levels.append(cross_stage(unit(levels[-1], channels, size=3, stride=2), channels, count, shortcuts=True))
    pools = [unit(levels[4], 128)]
    for _ in range(3):
        pools.append(net.max_pool(pools[-1], size=5, stride=1))
    top = unit(unit(net.concat(*pools), 256), 128)
    middle = unit(cross_stage(net.concat(net.doubled(top), levels[3]), 128), 64)
    small = cross_stage(net.concat(net.doubled(middle), levels[2]), 64)
    medium = cross_stage(net.concat(unit(small, 64, size=3, stride=2), middle), 128)
    large = cross_stage(net.concat(unit(medium, 128, size=3, stride=2), top), 256)
    return net.concat(head(small), head(medium), head(large))


def vit_tiny(net: OnnxBuilder) -> Value:
    """A vision transformer, on the 14 x 14 patches of an image of 224 x 224."""
    width, heads, depth, patches = 192, 3, 12, 14 * 14

    def layer_norm(x: Value) -> Value:
        centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[2]))
        variance = net.op("ReduceMean", net.op("Mul", centred, centred), axes=[2])
        y = net.op("Div", centred, net.op("Sqrt", net.shifted(variance, 1e-6)))
        return net.op("Add", net.op("Mul", y, net.near(1, width)), net.bias(width))

    def project(x: Value, *order: int) -> Value:
        return net.transpose(net.reshape(net.dense(x, width, width), 1, -1, heads, width // heads), *order)

    def attend(x: Value) -> Value:
        queries, keys, values = project(x, 0, 2, 1, 3), project(x, 0, 2, 3, 1), project(x, 0, 2, 1, 3)
        weights = net.op("Softmax", net.scaled(net.op("MatMul", queries, keys), (width // heads) ** -0.5), axis=3)
        mixed = net.transpose(net.op("MatMul", weights, values), 0, 2, 1, 3)
        return net.dense(net.reshape(mixed, 1, -1, width), width, width)

    def feed_forward(x: Value) -> Value:
        return net.dense(net.activate(net.dense(x, width, 4 * width), "Gelu"), 4 * width, width)

    tokens = net.transpose(net.reshape(net.conv(net.input, width, size=16, stride=16), 1, width, patches), 0, 2, 1)
    class_token, positions = net.normal(0.5, 1, 1, width), net.normal(0.2, 1, patches + 1, width)
    x = net.op("Add", net.concat(class_token, tokens), positions)
    for _ in range(depth):
        x = net.op("Add", x, attend(layer_norm(x)))
        x = net.op("Add", x, feed_forward(layer_norm(x)))
    start, end, axis = (net.constant([n], "int64") for n in (0, 1, 1))
    return net.dense(net.reshape(net.op("Slice", layer_norm(x), start, end, axis), 1, width), width, CLASSES)


def upscaler(net: OnnxBuilder) -> Value:
    """Eight plain convolutions and a pixel shuffle, which triples each side."""
    x = net.input
    for _ in range(7):
        x = net.op("PRelu", net.conv(x, 32, size=3, gain=1.35), net.near(0.2, 32, 1, 1))
    return net.op("DepthToSpace", net.conv(x, 27, size=3), blocksize=3, mode="CRD")
