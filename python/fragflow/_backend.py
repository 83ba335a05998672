"""The device, and what runs on it without a model."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._convert import Path, as_array, from_download, int32, path_bytes, to_npy
from ._errors import InvalidArgumentError
from ._requests import Request

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from ._requests import KernelInputs


def _bindings(parameters: Mapping[str, ArrayLike] | None) -> list[str]:
    """Each as the command's NAME=VALUE."""
    bindings = []
    for name, value in (parameters or {}).items():
        array = as_array(f"${name}", value)
        if array.ndim > 1:
            raise InvalidArgumentError(f"${name} has shape {array.shape}, expected a number or a flat list")
        items = array.tolist()
        bindings.append(f"{name}=" + ("".join(f"{item}," for item in items) if array.ndim else str(items)).lower())
    return bindings


class Backend:
    """A GL context with its textures and compiled programs. Any thread may call it, and calls take turns."""

    def __init__(
        self,
        device: str | int = "",
        *,
        precision: Literal["auto", "full", "half"] = "auto",
        checked: bool = False,
        find_nan: bool = False,
        memory_limit: int = 0,
        egl_library: Path = "",
    ) -> None:
        """Opens a device, by index or part of its name. The options are those of C++'s `BackendOptions`."""
        library = path_bytes(egl_library)
        self._native = _native.Backend.open(str(device), library, precision, memory_limit, checked, find_nan)

    def __repr__(self) -> str:
        return f"<fragflow.Backend on {self.renderer}>"

    @property
    def renderer(self) -> str:
        """The device's name."""
        return self._native.renderer()

    def set_seed(self, seed: int) -> None:
        """Restarts the sequence that shuffling, dropout and unseeded random kernels draw from."""
        self._native.set_seed(seed)

    def run_kernel(self, kernel: str, inputs: KernelInputs, /, **attrs: Any) -> list[NDArray[Any]]:
        """Gives a kernel's results. It, its inputs and its attributes have the names of TensorFlow.js."""
        request = Request("kernel", kernel, inputs, attrs)
        return [from_download(result) for result in self._native.run_kernel(request.line(), request.arrays)]

    def run_gradient(
        self, kernel: str, inputs: KernelInputs, /, dy: ArrayLike | Sequence[ArrayLike], **attrs: Any
    ) -> dict[str, NDArray[Any]]:
        """Carries `dy`, the gradient of a kernel's output, back to each float input. Several outputs take a list."""
        request = Request("gradient", kernel, inputs, attrs)
        request.add_dy(dy)
        gradients = self._native.run_gradient(request.line(), request.arrays)
        return {name: from_download(gradient) for name, gradient in gradients.items()}

    def run_shader(
        self,
        shader: Path,
        inputs: Mapping[str, ArrayLike],
        shape: Sequence[int],
        *,
        dtype: DTypeLike = "float32",
        uniforms: Mapping[str, ArrayLike] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        iterations: int | None = None,
        block: int | None = None,
        span: int = 1,
    ) -> NDArray[Any]:
        """Runs GLSL, given as a string or as the path of a file, for an output of this shape."""
        import numpy

        if isinstance(shader, str) and "{" not in shader and "\n" not in shader:
            shader = pathlib.Path(shader)  # No GLSL looks like this.
        if isinstance(shader, str):
            name, code = b"shader", shader.encode()
        else:
            name, code = os.fsencode(shader), pathlib.Path(shader).read_bytes()
        output = self._native.run_shader(
            name,
            code,
            {key: to_npy(key, array) for key, array in inputs.items()},
            [int32("a length of shape", length) for length in shape],
            numpy.dtype(dtype).name,
            _bindings(uniforms),
            _bindings(constants),
            None if iterations is None else int32("iterations", iterations),
            None if block is None else int32("block", block),
            int32("span", span),
        )
        return from_download(output)
