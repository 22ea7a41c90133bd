"""A model file names one version of a frozen network, and never predicts with another."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from skewfit import AspectSentimentClassifier, AutoClassifier, InputError, load_model, save_model
from skewfit.models.networks import sentences
from skewfit.models.networks.encoders import load_encoder, read_encoder
from skewfit.models.networks.pretrained import pinned
from tests.pretrained_folders import SMALL, save_backbone, save_encoder

pytestmark = pytest.mark.slow


def embeddings(name):
    return read_encoder(name).network.get_input_embeddings().weight


def test_a_pinned_folder_must_keep_its_files_but_may_gain_others(tmp_path):
    name = pinned(save_encoder(tmp_path / "bert"))
    (tmp_path / "bert/README.md").write_text("Ours.")
    assert pinned(name) == pinned(str(tmp_path / "bert")) == name
    assert torch.equal(embeddings(name), embeddings(str(tmp_path / "bert")))
    save_encoder(tmp_path / "bert")
    with pytest.raises(InputError, match="bert has changed since"):
        read_encoder(name)
    shutil.rmtree(tmp_path / "bert")
    with pytest.raises(InputError, match="bert, does not exist"):
        read_encoder(name)


def test_a_pinned_name_keeps_its_weights_when_the_hub_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--acme--bert"

    def publish(commit):
        save_encoder(repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    publish("a" * 40)
    name, first = pinned("acme/bert"), embeddings("acme/bert")
    publish("b" * 40)
    assert name == "acme/bert@" + "a" * 40
    assert torch.equal(embeddings(name), first)
    assert not np.allclose(embeddings("acme/bert"), first)


@pytest.mark.parametrize("kind", ["aspects", "text"])
def test_a_saved_model_refuses_an_encoder_that_has_changed(tmp_path, kind):
    name, y = save_encoder(tmp_path / "bert"), np.arange(40) % 2
    X = pd.DataFrame(
        {"text": [f"the soup {n} is very {['bad', 'good'][n % 2]}" for n in range(40)]}
    )
    model = AutoClassifier(encoder=name)
    if kind == "aspects":
        X["aspect"], model = "soup", AspectSentimentClassifier(encoder=name, n_trials=0)
    save_model(model.fit(X, y), tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").predict(X), y)

    save_encoder(tmp_path / "bert")
    load_encoder.cache_clear()  # As in a new process.
    sentences._remembered.cache_clear()
    with pytest.raises(InputError, match="bert has changed since"):
        load_model(tmp_path / "model").predict(X)


def test_fit_checks_its_backbone_before_any_image_and_predict_checks_it_again(tmp_path, cli):
    photos, backbone, model = tmp_path / "photos", tmp_path / "backbone", tmp_path / "model"
    for colour in ("red", "blue"):
        (photos / colour).mkdir(parents=True)
        for number in range(8):
            Image.new("RGB", (9, 9), colour).save(photos / colour / f"{number}.png")
    (photos / "red/bad.png").write_text("not a picture")
    fit = ("fit", photos, "-o", model, "--backbone")
    assert "not an image backbone" in cli(*fit, save_encoder(tmp_path / "bert"), expect=2).err

    (photos / "red/bad.png").unlink()
    save_backbone(backbone, "dinov2", **SMALL)
    cli(*fit, backbone)
    save_backbone(backbone, "dinov2", **SMALL)
    assert "has changed since" in cli("predict", model, photos, expect=2).err
