"""The suites of workloads, by the names that `bench/run` takes."""

from dataclasses import dataclass

from race.kernel_workloads import GRADIENTS, KERNELS, ODD_GRADIENTS
from race.model_workloads import ONNX_MODELS, TFJS_MODELS, TFLITE_MODELS, TRAINING
from race.workload import Workload


@dataclass(frozen=True)
class Suite:
    title: str
    workloads: list[Workload]


SUITES = {
    "gradients": Suite("Windowed gradients, usual shapes", GRADIENTS),
    "odd-gradients": Suite("Windowed gradients, odd shapes", ODD_GRADIENTS),
    "kernels": Suite("Common kernels", KERNELS),
    "tfjs-models": Suite("TensorFlow.js models", TFJS_MODELS),
    "onnx-models": Suite("ONNX models", ONNX_MODELS),
    "tflite-models": Suite("TensorFlow Lite models", TFLITE_MODELS),
    "training": Suite("Training steps", TRAINING),
}
