"""Trains and runs neural networks on OpenGL ES 3.0 GPUs. NumPy arrays go in and out."""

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
