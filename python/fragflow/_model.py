"""Models of every format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._backend import Backend
from ._convert import Path, as_array, from_download, int32, path_bytes, to_npy
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    # By name, or alone for a model that has only one.
    Arrays = Mapping[str, ArrayLike] | ArrayLike

Scores = dict[str, float]


class TensorSpec(NamedTuple):
    """An input or output, as its model declares it. A length of -1 may vary, and an unknown rank is None."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None


def _specs(rows: list[_native._SpecRow]) -> list[TensorSpec]:
    return [TensorSpec(name, dtype, None if shape is None else tuple(shape)) for name, dtype, shape in rows]


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _by_name(argument: str, arrays: Arrays, specs: list[TensorSpec]) -> Mapping[str, ArrayLike]:
    if isinstance(arrays, Mapping):
        return arrays
    if len(specs) != 1:
        raise InvalidArgumentError(f"{argument} is no dict, expected one with {[spec.name for spec in specs]}")
    return {specs[0].name: arrays}


def _in_order(argument: str, arrays: Arrays, specs: list[TensorSpec]) -> list[NDArray[Any]]:
    named = _by_name(argument, arrays, specs)
    names = [spec.name for spec in specs]
    if set(named) != set(names):
        raise InvalidArgumentError(f"{argument} has {list(named)}, expected {names}")
    return [as_array(name, named[name]) for name in names]


class Model:
    """A network with its weights. `Model.load` makes one."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    @staticmethod
    def load(backend: Backend, path: Path, *, signature: str | None = None) -> Model:
        """Loads ONNX, TensorFlow Lite or TensorFlow.js. `signature` picks one of a TensorFlow Lite file."""
        if not isinstance(backend, Backend):
            raise TypeError(f"backend is {backend!r}, expected a fragflow.Backend")
        model = _native.Model.load(backend._native, path_bytes(path))
        return Model(model if signature is None else model.signature(signature))

    @property
    def inputs(self) -> list[TensorSpec]:
        """What `run` takes."""
        return _specs(self._native.inputs())

    @property
    def outputs(self) -> list[TensorSpec]:
        """What `run` gives."""
        return _specs(self._native.outputs())

    def summary(self) -> str:
        """Text that lists the inputs, outputs, parameters, and layers or ops."""
        return self._native.summary()

    def run(self, inputs: Arrays, outputs: str | Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Gives the model's outputs in its own order, or the nodes and layers that `outputs` names."""
        named = _by_name("inputs", inputs, self.inputs)
        results = self._native.run({name: to_npy(f"input {name}", named[name]) for name in named}, _names(outputs))
        order = [name for name in _names(outputs) or [spec.name for spec in self.outputs] if name in results]
        return {name: from_download(results[name]) for name in dict.fromkeys([*order, *results])}

    def reset_states(self) -> None:
        """Puts the state that lasts between runs back to how it started."""
        self._native.reset_states()

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of every variable, by name."""
        return {name: from_download(weight) for name, weight in self._native.weights()}

    def set_trainable(self, trainable: bool = True, prefix: str = "") -> None:
        """Freezes or unfreezes the weights whose names start with `prefix`. All but a layers model start frozen."""
        self._native.set_trainable(trainable, prefix)

    def fit(
        self,
        inputs: Arrays,
        targets: Arrays,
        *,
        loss: str | Sequence[str],
        metrics: str | Sequence[str] = (),
        optimizer: str = "adam",
        learning_rate: float = 0.001,
        epochs: int = 1,
        batch_size: int = 32,
        shuffle: bool = True,
        validation: tuple[Arrays, Arrays] | None = None,
        verbose: bool = True,
        on_epoch: Callable[[int, Scores], bool | None] | None = None,
    ) -> list[Scores]:
        """Trains on the examples along the first axis, and gives the scores of each epoch.

        `on_epoch` gets the epoch, counted from 1, and its scores. Training stops if it gives False.
        """

        def goes_on(epoch: int, scores: Scores) -> bool:
            answer = None if on_epoch is None else on_epoch(epoch, scores)
            return answer is None or bool(answer)

        return self._native.fit(
            self._examples(inputs, targets),
            None if validation is None else self._examples(*validation),
            _names(loss),
            _names(metrics),
            int32("batch_size", batch_size),
            optimizer,
            learning_rate,
            int32("epochs", epochs),
            shuffle,
            verbose,
            goes_on,
        )

    def evaluate(
        self,
        inputs: Arrays,
        targets: Arrays,
        *,
        loss: str | Sequence[str],
        metrics: str | Sequence[str] = (),
        batch_size: int = 32,
    ) -> Scores:
        """Gives the means of the loss and of each metric, in inference mode."""
        examples = self._examples(inputs, targets)
        return self._native.evaluate(examples, _names(loss), _names(metrics), int32("batch_size", batch_size))

    def save(self, path: Path) -> None:
        """Writes a .json file with its weights, a folder with a model.json, or .onnx if it was loaded from that."""
        self._native.save(path_bytes(path))

    def _examples(self, inputs: Arrays, targets: Arrays) -> _native._Examples:
        """The arrays stay where they are, and only a batch at a time is copied."""
        arrays = _in_order("inputs", inputs, self.inputs) + _in_order("targets", targets, self.outputs)
        if len({array.shape[:1] for array in arrays}) != 1 or arrays[0].ndim == 0:
            shapes = [array.shape for array in arrays]
            raise InvalidArgumentError(f"the inputs and targets have shapes {shapes}, expected equal first axes")
        count = int32("the number of examples", len(arrays[0]))
        return count, lambda indices: [to_npy("a batch", array[indices]) for array in arrays]
