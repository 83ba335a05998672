"""ONNX Runtime's CPU library as a peer."""

import onnxruntime
from serving import THREADS, Arrays, serve


class OnnxModel:
    def __init__(self, path: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        # Its threads would otherwise go on spinning after a run, during fragflow's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def set_inputs(self, inputs: Arrays) -> None:
        self._inputs = inputs

    def run(self) -> None:
        self._outputs = self._session.run(self._names, self._inputs)

    def outputs(self) -> Arrays:
        return dict(zip(self._names, self._outputs))


if __name__ == "__main__":
    serve(f"{onnxruntime.__version__}, on {THREADS} threads", OnnxModel)
