from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import fragflow

TESTS = Path(__file__).parents[1]
X = np.random.default_rng(3).normal(size=(64, 4))


def test_a_model_runs_on_a_dict_of_arrays(gpu, net, weights):
    model = fragflow.Model.load(gpu, net)
    assert model.inputs == [("input", "float32", (-1, 4))]
    assert "MatMul" in model.summary()
    for array in (X, (X * 9).astype(np.int64), X > 0, X[:0]):
        outputs = model.run({"input": array})
        assert list(outputs) == ["output"]
        np.testing.assert_allclose(outputs["output"], array @ weights, atol=1e-4)


def test_a_model_keeps_its_backend_alive(net, weights):
    model = fragflow.Model.load(fragflow.Backend(), str(net))
    np.testing.assert_allclose(model.run(X)["output"], X @ weights, atol=1e-4)


def test_huber_is_quadratic_up_to_one_and_then_linear(gpu, net):
    scores = fragflow.Model.load(gpu, net).evaluate(np.zeros((1, 4)), np.array([[0.5, 3.0, 0.0]]), loss="huber")
    assert scores["loss"] == pytest.approx((0.125 + 2.5) / 3)


def test_a_step_of_training_follows_the_gradient_and_is_saved_as_onnx(gpu, net, weights, tmp_path):
    model = fragflow.Model.load(gpu, net)
    model.set_trainable()
    targets = X[:, :3]
    (scores,) = model.fit(X, targets, loss="mean_squared_error", optimizer="sgd", learning_rate=0.1, batch_size=64)
    error = X @ weights - targets
    assert scores == pytest.approx({"loss": np.mean(error**2)}, rel=1e-4)
    model.save(tmp_path / "tuned.onnx")
    (saved,) = onnx.load(str(tmp_path / "tuned.onnx")).graph.initializer
    np.testing.assert_allclose(numpy_helper.to_array(saved), weights - 0.1 * 2 * X.T @ error / error.size, atol=1e-5)
    np.testing.assert_array_equal(model.weights()["weights"], numpy_helper.to_array(saved))


def test_training_validates_and_stops_when_told(gpu, net):
    model = fragflow.Model.load(gpu, net)
    model.set_trainable()
    labels = X[:, :3].argmax(1)
    options = {"loss": "sparse_softmax_crossentropy", "metrics": "accuracy"}
    history = model.fit(
        {"input": X},
        {"output": labels},
        learning_rate=0.3,
        epochs=50,
        validation=(X[:9], labels[:9]),
        on_epoch=lambda epoch, scores: np.False_ if epoch == 12 else None,
        **options,
    )
    assert len(history) == 12
    assert history[0]["accuracy"] < 0.8 < 0.9 < history[-1]["accuracy"]
    assert model.evaluate(X[:9], labels[:9], **options)["loss"] == pytest.approx(history[-1]["val_loss"])


@pytest.mark.parametrize(
    "file", ["fuzz/seeds/classifier.tflite", "models/data/layers_v1.json", "models/data/graph_v1.json"]
)
def test_every_format_is_tuned_saved_and_loaded_again(gpu, tmp_path, file):
    model = fragflow.Model.load(gpu, TESTS / file)
    random = np.random.default_rng(4)
    inputs = {name: random.random(np.abs(shape)).astype(dtype) for name, dtype, shape in model.inputs}
    targets = {name: np.zeros_like(output) for name, output in model.run(inputs).items()}
    before = model.evaluate(inputs, targets, loss="mean_squared_error")["loss"]
    model.set_trainable()
    model.fit(inputs, targets, loss="mean_squared_error", epochs=3, verbose=False)
    after = model.evaluate(inputs, targets, loss="mean_squared_error")["loss"]
    assert after < before
    model.save(tmp_path / "tuned")
    again = fragflow.Model.load(gpu, tmp_path / "tuned")
    assert again.evaluate(inputs, targets, loss="mean_squared_error")["loss"] == pytest.approx(after, rel=1e-5)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda model: model.run({"image": X}), "no input named image"),
        (lambda model: model.run(X.T), r"shape \[4,64\], expected \[-1,4\]"),
        (lambda model: model.run(X, outputs="nowhere"), "nowhere"),
        (lambda model: model.fit(X, X[:, :3], loss="mean_squared_error"), "set_trainable"),
        (lambda model: model.fit(X, X[:5, :3], loss="mean_squared_error"), "equal first axes"),
        (lambda model: model.fit(X, {"y": X}, loss="mean_squared_error"), r"targets has \['y'\]"),
        (lambda model: model.fit(X, X[:, :3], loss="mse"), "expected one of .* mean_squared_error"),
        (lambda model: model.save("a\0b"), "zero byte"),
    ],
)
def test_a_bad_argument_is_named(gpu, net, call, cause):
    with pytest.raises(fragflow.InvalidArgumentError, match=cause):
        call(fragflow.Model.load(gpu, net))


def test_a_missing_file_is_named(gpu):
    with pytest.raises(fragflow.Error, match="absent.onnx"):
        fragflow.Model.load(gpu, "absent.onnx")
