"""Python's values as the native module takes them, and back. NumPy is imported only when an array is needed."""

from __future__ import annotations

import io
import operator
import os
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from . import _native
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Path = str | os.PathLike[str]


def as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    import numpy

    try:
        array = numpy.asarray(values)
    except ValueError as error:
        raise InvalidArgumentError(f"{name} is no array: {error}") from None
    if array.dtype.kind not in "biufc":
        raise InvalidArgumentError(
            f"{name} has dtype {array.dtype}, expected bool, integers, floats or complex numbers"
        )
    return array


def to_npy(name: str, values: ArrayLike) -> bytes:
    """The library's reader of that format converts every dtype, and refuses a value that does not fit."""
    import numpy

    file = io.BytesIO()
    numpy.save(file, numpy.asarray(as_array(name, values), order="C"))
    return file.getvalue()


def from_download(download: _native.Download) -> NDArray[Any]:
    import numpy

    return numpy.frombuffer(cast(memoryview, download), download.dtype).reshape(download.shape)


def path_bytes(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"the path {path!r} holds a zero byte")
    return encoded


def int32(name: str, value: SupportsIndex) -> int:
    """pybind11 would name neither the argument nor the fault."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, expected an integer") from None
    if not -(2**31) <= number < 2**31:
        raise InvalidArgumentError(f"{name} is {number}, which does not fit int32")
    return number
