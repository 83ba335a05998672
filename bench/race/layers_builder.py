"""Writes a sequential classifier as a TensorFlow.js layers model, with seeded random weights."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from race.server import Json
from race.workload import Array

# TensorFlow.js names a sequential model's input after its first layer, and its output after its last.
FIRST_LAYER, INPUT, OUTPUT = "first", "first_input", "classes"
CLASSES = 10


class LayersBuilder:
    """Each method appends a layer. `shape` is that of one example after the last layer so far."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._random = np.random.RandomState(1)
        self._layers: list[Json] = []
        self._weights: dict[str, Array] = {}

    def conv(self, channels: int, size: int, stride: int = 1, activation: str = "relu", use_bias: bool = True) -> None:
        rank = len(self.shape) - 1
        weights = {"kernel": self._glorot(*[size] * rank, self.shape[-1], channels)}
        if use_bias:
            weights["bias"] = np.zeros(channels)
        window = self._window(size, stride)
        self._add(f"Conv{rank}D", weights, filters=channels, activation=activation, use_bias=use_bias, **window)
        self.shape = (*self._strided(stride), channels)

    def depthwise(self, size: int, stride: int) -> None:
        weights = {"depthwise_kernel": self._glorot(size, size, self.shape[-1], 1)}
        self._add("DepthwiseConv2D", weights, use_bias=False, **self._window(size, stride))
        self.shape = (*self._strided(stride), self.shape[-1])

    def batch_norm_and_relu6(self) -> None:
        ones, zeros = np.ones(self.shape[-1]), np.zeros(self.shape[-1])
        self._add("BatchNormalization", {"gamma": ones, "beta": zeros, "moving_mean": zeros, "moving_variance": ones})
        self._add("ReLU", {}, max_value=6)

    def pool(self, kind: str, size: int) -> None:
        """`kind` is Max or Average. `size` must divide each side."""
        rank = len(self.shape) - 1
        self._add(f"{kind}Pooling{rank}D", {}, pool_size=[size] * rank, strides=[size] * rank, padding="valid")
        self.shape = (*self._strided(size), self.shape[-1])

    def flatten(self) -> None:
        self._add("Flatten", {})
        self.shape = (math.prod(self.shape),)

    def dense(self, units: int, activation: str = "relu", name: str = "") -> None:
        weights = {"kernel": self._glorot(self.shape[-1], units), "bias": np.zeros(units)}
        self._add("Dense", weights, name, units=units, activation=activation)
        self.shape = (units,)

    def classify(self) -> None:
        self.dense(CLASSES, "softmax", OUTPUT)

    def save(self, folder: Path) -> Path:
        listed = [{"name": name, "shape": values.shape, "dtype": "float32"} for name, values in self._weights.items()]
        model = {
            "format": "layers-model",
            "modelTopology": {"class_name": "Sequential", "config": {"name": "network", "layers": self._layers}},
            "weightsManifest": [{"paths": ["weights.bin"], "weights": listed}],
        }
        (folder / "weights.bin").write_bytes(b"".join(own.astype("<f4").tobytes() for own in self._weights.values()))
        (folder / "model.json").write_text(json.dumps(model))
        return folder / "model.json"

    def _add(self, kind: str, weights: dict[str, Array], name: str = "", **config: Any) -> None:
        if not self._layers:
            name = FIRST_LAYER
            config |= {"batch_input_shape": [None, *self.shape], "dtype": "float32"}
        name = name or f"layer{len(self._layers)}"
        self._layers.append({"class_name": kind, "config": {"name": name, **config}})
        self._weights |= {f"{name}/{role}": values for role, values in weights.items()}

    def _glorot(self, *shape: int) -> Array:
        fans = math.prod(shape[:-2]) * (shape[-2] + shape[-1])
        return self._random.normal(0, math.sqrt(2 / fans), shape)

    def _window(self, size: int, stride: int) -> Json:
        rank = len(self.shape) - 1
        return {"kernel_size": [size] * rank, "strides": [stride] * rank, "padding": "same"}

    def _strided(self, stride: int) -> list[int]:
        return [math.ceil(length / stride) for length in self.shape[:-1]]
