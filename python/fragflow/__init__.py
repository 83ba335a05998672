"""Trains and runs neural networks on any OpenGL ES 3.0 GPU. NumPy arrays go in and out."""

from . import _native
from ._backend import Backend
from ._errors import DeviceError, Error, InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from ._model import Model, TensorSpec

__all__ = [
    "Backend",
    "DeviceError",
    "Error",
    "InvalidArgumentError",
    "Model",
    "ResourceExhaustedError",
    "TensorSpec",
    "UnimplementedError",
]
__version__: str = _native.VERSION
