"""The three small classifiers that the training suite trains."""

from race.layers_builder import LayersBuilder


def add_two_pooled_convolutions(net: LayersBuilder) -> None:
    for channels in 16, 32:
        net.conv(channels, size=3)
        net.pool("Max", 2)
    net.flatten()


def convnet(net: LayersBuilder) -> None:
    add_two_pooled_convolutions(net)
    net.dense(64)
    net.classify()


def mobilenet(net: LayersBuilder) -> None:
    net.conv(16, size=3, stride=2)
    for channels, stride in (32, 1), (64, 2), (64, 1):
        net.depthwise(size=3, stride=stride)
        net.batch_norm_and_relu6()
        net.conv(channels, size=1, activation="linear", use_bias=False)
        net.batch_norm_and_relu6()
    net.pool("Average", 4)
    net.flatten()
    net.classify()


def video(net: LayersBuilder) -> None:
    """Its examples are clips, so its convolutions and pools have three dimensions."""
    add_two_pooled_convolutions(net)
    net.classify()
