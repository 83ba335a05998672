import numpy as np
import pytest

import fragflow

X = np.random.default_rng(2).normal(size=(3, 4))


def test_attributes_take_the_values_of_python_and_numpy(gpu):
    (total,) = gpu.run_kernel("Sum", {"x": X}, axis=np.array([1]), keepDims=np.True_)
    np.testing.assert_allclose(total, X.sum(1, keepdims=True), atol=1e-5)
    (clipped,) = gpu.run_kernel("ClipByValue", {"x": X}, clipValueMin=np.float32(0), clipValueMax=np.inf)
    np.testing.assert_allclose(clipped, np.maximum(X, 0), atol=1e-6)
    (whole,) = gpu.run_kernel("Cast", {"x": X * 3}, dtype=np.int32)
    assert whole.tolist() == (X * 3).astype(int).tolist()


def test_a_kernel_takes_and_gives_lists(gpu):
    (joined,) = gpu.run_kernel("Concat", [X, X[:1]], axis=0)
    np.testing.assert_allclose(joined, np.concatenate([X, X[:1]]), atol=1e-6)
    values, indices = gpu.run_kernel("TopK", {"x": X}, k=2)
    assert indices.tolist() == np.argsort(-X)[:, :2].tolist()
    np.testing.assert_allclose(values, -np.sort(-X)[:, :2], atol=1e-6)


def test_a_gradient_comes_for_each_input(gpu):
    gradients = gpu.run_gradient("Multiply", {"a": X, "b": X[0]}, dy=X + 1)
    np.testing.assert_allclose(gradients["a"], (X + 1) * X[0], atol=1e-5)
    np.testing.assert_allclose(gradients["b"], ((X + 1) * X).sum(0), atol=1e-5)
    rows = gpu.run_gradient("Unpack", {"value": X}, dy=list(X * 2), axis=0)
    np.testing.assert_allclose(rows["value"], X * 2, atol=1e-6)
    assert gpu.run_gradient("Relu", {"x": [-1.0, 1.0]}, dy=[3, 4])["x"].tolist() == [0, 4]


def test_errors_are_exceptions_of_their_kind(gpu):
    with pytest.raises(NotImplementedError, match="Nonsense"):
        gpu.run_kernel("Nonsense", {"x": X})
    with pytest.raises(ValueError, match="Sum has no attribute axes"):
        gpu.run_kernel("Sum", {"x": X}, axes=[0])
    with pytest.raises(fragflow.Error, match="there is no input"):
        gpu.run_kernel("Relu", {"y": X})
    with pytest.raises(TypeError, match="expected a dict"):
        gpu.run_kernel("Relu", X)
    with pytest.raises(fragflow.ResourceExhaustedError):
        fragflow.Backend(memory_limit=1000).run_kernel("Relu", {"x": np.zeros(10_000)})
    with pytest.raises(fragflow.DeviceError, match="no-such-library"):
        fragflow.Backend(egl_library="/no-such-library.so")
    with pytest.raises(ValueError, match="expected one of auto, full, half"):
        fragflow.Backend(precision="double")
