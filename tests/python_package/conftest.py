import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import fragflow


@pytest.fixture(scope="session")
def gpu():
    return fragflow.Backend(checked=True)


@pytest.fixture
def weights():
    return np.random.default_rng(1).normal(size=(4, 3)).astype(np.float32)


@pytest.fixture
def net(tmp_path, weights):
    """An ONNX file of `output = input @ weights`, for any batch size."""
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["input", "weights"], ["output"])],
        "net",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["batch", 4])],
        [helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["batch", 3])],
        [numpy_helper.from_array(weights, "weights")],
    )
    path = tmp_path / "net.onnx"
    onnx.save(helper.make_model(graph), str(path))
    return path
