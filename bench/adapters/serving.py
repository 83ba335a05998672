"""The part of the batch protocol that the race needs, for a Python library that runs models.

As for the adapters in the browser, a request with `about` gets the library's version, and one with `repeat` only `ms`.
"""

import functools
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable, Protocol

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# As many as llvmpipe takes.
THREADS = len(os.sched_getaffinity(0))


class Model(Protocol):
    def set_inputs(self, inputs: Arrays) -> None:
        ...

    def run(self) -> None:
        """Only this is timed."""

    def outputs(self) -> Arrays:
        ...


def time_ms(model: Model) -> float:
    start = time.perf_counter()
    model.run()
    return 1000 * (time.perf_counter() - start)


def answer(model: Model, request: dict[str, Any]) -> dict[str, Any]:
    model.set_inputs({name: np.load(tensor["npy"]) for name, tensor in request["inputs"].items()})
    model.run()
    if "repeat" in request:
        return {"ms": statistics.median(time_ms(model) for _ in range(request["repeat"]))}
    outputs = {}
    for n, (name, values) in enumerate(model.outputs().items()):
        file = str(Path(request["save"], f"peer{n}.npy"))
        np.save(file, values)
        outputs[name] = {"npy": file}
    return {"outputs": outputs}


def serve(about: str, load: Callable[[str], Model]) -> None:
    """Answers the requests on standard input. `load` takes the path of a model."""
    load_once = functools.lru_cache(maxsize=1)(load)
    for request in map(json.loads, sys.stdin):
        try:
            reply = {"about": about} if "about" in request else answer(load_once(request["model"]), request)
        except Exception as error:  # The libraries' errors have no narrower base in common.
            reply = {"error": {"message": repr(error)}}
        print(json.dumps(reply), flush=True)
