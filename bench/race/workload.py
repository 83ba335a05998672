"""A workload, and the request and files that it becomes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from race.server import Json

Array = NDArray[Any]

# Gives the path of a model, which it may write into the folder that it is passed.
ModelSource = Callable[[Path], Path]


@dataclass(frozen=True)
class Uniform:
    """A tensor of random values from `low` up to `high`."""

    shape: tuple[int, ...]
    low: float = -1
    high: float = 1
    dtype: str = "float32"

    def draw(self, random: np.random.RandomState) -> Array:
        return random.uniform(self.low, self.high, self.shape).astype(self.dtype)


@dataclass(frozen=True)
class OneHot:
    """A batch of random labels."""

    batch: int
    classes: int

    def draw(self, random: np.random.RandomState) -> Array:
        return np.eye(self.classes, dtype=np.float32).take(random.randint(self.classes, size=self.batch), axis=0)


@dataclass(frozen=True)
class Workload:
    name: str
    inputs: Mapping[str, Uniform]
    # The request's fields that need no file, such as `kernel` and `attrs`.
    fields: Json = field(default_factory=dict)
    model: ModelSource | None = None
    targets: Mapping[str, OneHot] = field(default_factory=dict)
    # Further fields for the peer alone, which choose its fastest setting.
    hints: Json = field(default_factory=dict)
    # The outputs that must agree, if not all.
    compared: tuple[str, ...] | None = None
    # The most that the norm of the difference between two outputs may be, over the norm of the peer's.
    tolerance: float = 2e-3

    def request(self, folder: Path) -> Json:
        """Writes the tensors, and the model if it is generated, into `folder`. They are the same in every run."""
        random = np.random.RandomState(1)

        def write(role: str, tensors: Mapping[str, Uniform | OneHot]) -> Json:
            files = {name: folder / f"{role}{n}.npy" for n, name in enumerate(tensors)}
            for name, file in files.items():
                np.save(file, tensors[name].draw(random))
            return {name: {"npy": str(file)} for name, file in files.items()}

        request = {**self.fields, "inputs": write("input", self.inputs), "save": str(folder)}
        if self.targets:
            request["targets"] = write("target", self.targets)
        if self.model:
            request["model"] = str(self.model(folder))
        return request
