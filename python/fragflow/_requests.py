"""Calls of kernels as requests of the batch protocol, whose code then serves them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._convert import as_array, to_npy
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    KernelInputs = Mapping[str, ArrayLike | Sequence[ArrayLike] | None] | Sequence[ArrayLike]


def _plain(name: str, value: Any) -> Any:
    """An attribute as JSON can hold it."""
    import numpy

    if isinstance(value, (numpy.ndarray, numpy.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return [_plain(name, item) for item in value]
    if isinstance(value, (numpy.dtype, type)):
        return numpy.dtype(value).name
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if value is None or isinstance(value, (int, float, str)):
        return value
    raise InvalidArgumentError(f"attribute {name} is {value!r}, expected a number, a flag, a string or a list")


def _is_list_of_tensors(value: Any) -> bool:
    """A list of NumPy's arrays is. Any other list is one tensor."""
    import numpy

    return isinstance(value, (list, tuple)) and bool(value) and all(isinstance(item, numpy.ndarray) for item in value)


class Request:
    """The fields of a request. Its arrays go beside them, and it refers to each by its position."""

    def __init__(self, kind: str, kernel: str, inputs: KernelInputs, attrs: Mapping[str, Any]) -> None:
        self.arrays: list[bytes] = []
        self._fields: dict[str, Any] = {kind: kernel, "attrs": {key: _plain(key, attrs[key]) for key in attrs}}
        if isinstance(inputs, Mapping):
            self._fields["inputs"] = {key: self._attach(key, inputs[key]) for key in inputs if inputs[key] is not None}
        elif isinstance(inputs, (list, tuple)):
            self._fields["inputs"] = [self._attach_one("an input", array) for array in inputs]
        else:
            raise TypeError(f"inputs is a {type(inputs).__name__}, expected a dict of arrays by name")

    def add_dy(self, dy: Any) -> None:
        """Integers and bools serve as floats."""
        floats = [as_array("dy", array) * 1.0 for array in (dy if _is_list_of_tensors(dy) else [dy])]
        self._fields["dy"] = [self._attach_one("dy", array) for array in floats]

    def line(self) -> str:
        return json.dumps(self._fields)

    def _attach(self, name: str, arrays: Any) -> Any:
        if _is_list_of_tensors(arrays):
            return [self._attach_one(name, array) for array in arrays]
        return self._attach_one(name, arrays)

    def _attach_one(self, name: str, array: ArrayLike) -> dict[str, str]:
        self.arrays.append(to_npy(name, array))
        return {"npy": str(len(self.arrays) - 1)}
