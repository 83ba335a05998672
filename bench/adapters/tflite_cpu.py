"""TensorFlow Lite's CPU library as a peer. Its interpreter hands what it can to XNNPACK."""

import tensorflow as tf
from serving import THREADS, Arrays, serve


class LiteModel:
    def __init__(self, path: str) -> None:
        self._interpreter = tf.lite.Interpreter(path, num_threads=THREADS)
        self._interpreter.allocate_tensors()

    def set_inputs(self, inputs: Arrays) -> None:
        for port in self._interpreter.get_input_details():
            self._interpreter.set_tensor(port["index"], inputs[port["name"]].astype(port["dtype"]))

    def run(self) -> None:
        self._interpreter.invoke()

    def outputs(self) -> Arrays:
        ports = self._interpreter.get_output_details()
        return {port["name"]: self._interpreter.get_tensor(port["index"]) for port in ports}


if __name__ == "__main__":
    serve(f"{tf.__version__} with XNNPACK, on {THREADS} threads", LiteModel)
