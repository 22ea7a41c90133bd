import numpy as np
import pytest
import torch
from PIL import Image

from skewfit import InputError, MicroAUCClassifier, image_features, load
from skewfit.vision import pretrained
from tests.pretrained_folders import SMALL, save_backbone, save_encoder

TOWERS = {"text_config": SMALL, "vision_config": SMALL | {"image_size": 64, "patch_size": 32}}
BACKBONES = {
    "resnet": (224, {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}),
    "dinov2": (224, SMALL | {"image_size": 518}),
    "vit": (384, SMALL | {"image_size": 384}),
    "clip": (64, TOWERS),
    "siglip": (64, TOWERS),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", BACKBONES)
def test_features_are_the_backbones_own_pooled_output(tmp_path, kind, request):
    size, settings = BACKBONES[kind]
    network = save_backbone(tmp_path, kind, **settings)
    pixels = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")

    inputs = (torch.tensor(pixels).permute(2, 0, 1)[None] / 255 - 0.5) / 0.25
    output = getattr(network, "vision_model", network)(inputs)
    states = output.last_hidden_state
    expected = states[:, 0] if kind == "vit" else output.pooler_output.reshape(1, -1)
    if kind != "resnet":
        expected = torch.hstack([expected, states[:, 1:].mean(dim=1)])
    request.getfixturevalue("default_float64")
    features = image_features([tmp_path / "a.png"], tmp_path, device="cpu")
    np.testing.assert_allclose(features, expected.detach(), atol=1e-5)


def cut_off(folder):
    save_backbone(folder, "dinov2", **SMALL)
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])


def from_timm(folder):
    (folder / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')


def of_another_model(folder):
    save_backbone(folder, "dinov2", **SMALL)
    save_backbone(folder / "other", "resnet", **BACKBONES["resnet"][1])
    (folder / "other/model.safetensors").replace(folder / "model.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("save", "reason"),
    [
        (cut_off, "cannot be loaded"),
        (from_timm, "timm's format"),
        (of_another_model, "no weights that fit"),
        (save_encoder, "BertModel is not an image backbone"),
        (lambda folder: save_backbone(folder, "vit", num_channels=1, **SMALL), "channel"),
    ],
)
def test_an_unfit_backbone_is_refused_before_any_image_is_read(tmp_path, save, reason, monkeypatch):
    save(tmp_path)
    (tmp_path / "a.png").touch()
    monkeypatch.setattr(pretrained, "readable", lambda *_, **__: pytest.fail("It read an image."))
    with pytest.raises(InputError, match=reason):
        image_features([tmp_path / "a.png"], tmp_path)


def test_a_missing_image_is_named_before_the_backbone_is_loaded(tmp_path):
    with pytest.raises(InputError, match=r"gone\.jpg: it does not exist"):
        image_features([tmp_path / "gone.jpg"], tmp_path)
    with pytest.raises(InputError, match="not a single path"):
        image_features("photos", tmp_path)


@pytest.mark.slow
def test_a_real_backbone_ranks_labels_well_from_a_few_photographs(mirror):
    data = load(mirror / "images/voc2012-subset", split="train")
    chosen = [data.label_names.index(name) for name in ("aeroplane", "cat")]
    rows = np.concatenate([np.flatnonzero(data.y[:, column])[:12] for column in chosen])
    X, y = image_features(data.X[rows], "microsoft/resnet-50"), data.y[rows][:, chosen]
    assert MicroAUCClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
