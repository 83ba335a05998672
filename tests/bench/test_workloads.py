import json
import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from race.kernel_workloads import windows_of
from race.model_workloads import ONNX_MODELS, TRAINING
from race.suites import SUITES

WORKLOADS = {own.name: own for own in ONNX_MODELS + TRAINING}


def test_names_are_unique() -> None:
    names = [own.name for suite in SUITES.values() for own in suite.workloads]
    assert len(set(names)) == len(names)


def test_windows_follow_the_padding() -> None:
    assert windows_of((6, 63, 65, 80), 80, size=3, stride=2, pad="valid") == (6, 31, 32, 80)
    assert windows_of((2, 12, 45, 41, 1), 18, size=5, stride=2) == (2, 6, 23, 21, 18)


def test_generated_files_are_the_same_in_every_run(tmp_path_factory: pytest.TempPathFactory) -> None:
    def files() -> dict[str, bytes]:
        folder = tmp_path_factory.mktemp("request")
        WORKLOADS["train-video"].request(folder)
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    first = files()
    assert sorted(first) == ["input0.npy", "model.json", "target0.npy", "weights.bin"] and first == files()


@pytest.mark.parametrize(
    "name, weights", [("train-convnet", 105_866), ("train-mobilenet", 14_970), ("train-video", 38_218)]
)
def test_a_training_network_has_its_weights_and_labels(name: str, weights: int, tmp_path: Path) -> None:
    request = WORKLOADS[name].request(tmp_path)
    listed = json.loads(Path(request["model"]).read_text())["weightsManifest"][0]["weights"]
    assert sum(math.prod(own["shape"]) for own in listed) == weights == (tmp_path / "weights.bin").stat().st_size / 4
    assert (np.load(request["targets"]["classes"]["npy"]).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    "name, shape",
    [
        ("resnet18", [1, 1000]),
        ("mobilenet-v2", [1, 1000]),
        ("yolo-nano", [1, 3 * (40**2 + 20**2 + 10**2), 85]),
        ("vit-tiny", [1, 1000]),
        ("upscaler", [1, 3, 360, 480]),
    ],
)
def test_an_onnx_network_is_valid(name: str, shape: list[int], tmp_path: Path) -> None:
    model = onnx.load(WORKLOADS[name].request(tmp_path)["model"])
    onnx.checker.check_model(model)
    assert [length.dim_value for length in model.graph.output[0].type.tensor_type.shape.dim] == shape
