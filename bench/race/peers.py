"""The libraries that fragflow races, and how each is installed."""

import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from race.places import ADAPTERS, CACHE, ROOT, call

Command = list[str | Path]


@dataclass(frozen=True)
class Peer:
    title: str
    suites: tuple[str, ...]
    # Installs the peer if it is not there yet, and gives the command that answers requests.
    install: Callable[[], Command]
    # Patterns for the names of workloads that it cannot run. It is asked all the same, and the docs list its refusals.
    lacks: tuple[str, ...] = ()


def in_browser(library: str, backend: str) -> Command:
    call(ROOT / "scripts/install-packages", "chromium=chromium")
    call(ADAPTERS / "install")
    return ["node", ADAPTERS / "browser.js", library, backend]


def from_conda_forge(adapter: str, *packages: str) -> Command:
    prefix = CACHE / adapter
    stamp, wanted = prefix / "installed.txt", " ".join(packages)
    if not stamp.exists() or stamp.read_text() != wanted:
        if not shutil.which("micromamba"):
            raise FileNotFoundError(f"micromamba is not on the PATH, and is needed to install {wanted}")
        shutil.rmtree(prefix, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
            places: Command = ["--root-prefix", downloads, "--prefix", prefix]
            call("micromamba", "create", "--yes", "--quiet", *places, "--channel", "conda-forge", *packages)
        stamp.write_text(wanted)
    # The flags keep the user's own Python packages out, and byte code out of the checkout.
    return [prefix / "bin/python", "-B", "-E", "-s", ADAPTERS / f"{adapter}.py"]


def from_history(commit: str) -> Command:
    tree = CACHE / f"fragflow-{commit[:12]}"
    if not (tree / "build/fragflow").exists():
        tree.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            call("git", "archive", "--output", archive.name, commit)
            call("tar", "--extract", "--file", archive.name, "--directory", tree)
        call(tree / "scripts/build", "fragflow_command")
    return [tree / "build/fragflow", "batch"]


PEERS = {
    "tfjs-webgl": Peer(
        "TensorFlow.js WebGL",
        ("gradients", "odd-gradients", "kernels", "tfjs-models", "training"),
        partial(in_browser, "tfjs", "webgl"),
        lacks=("Dilation2DBackprop*",),
    ),
    "onnxruntime-webgl": Peer(
        "ONNX Runtime WebGL", ("onnx-models",), partial(in_browser, "onnxruntime", "webgl"), lacks=("ocr-detector",)
    ),
    "tfjs-wasm": Peer(
        "TensorFlow.js wasm",
        ("gradients", "odd-gradients", "kernels", "tfjs-models", "training"),
        partial(in_browser, "tfjs", "wasm"),
        lacks=("Conv2DBackpropFilter/*", "DepthwiseConv2dNativeBackprop*", "train-convnet", "train-mobilenet"),
    ),
    "onnxruntime-cpu": Peer(
        "ONNX Runtime CPU",
        ("onnx-models",),
        partial(from_conda_forge, "onnxruntime_cpu", "python=3.11", "onnxruntime=1.26.0=*_cpu"),
    ),
    "tflite-cpu": Peer(
        "TensorFlow Lite CPU",
        ("tflite-models",),
        partial(from_conda_forge, "tflite_cpu", "python=3.12", "tensorflow=2.19.1=cpu*_54"),
    ),
    "release-0.1": Peer(
        "fragflow 0.1",
        ("kernels", "tfjs-models", "training"),
        partial(from_history, "690d3abac77025a518a8b4c2656e3a55f9ce1f53"),
    ),
}
