import pickle
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from skewfit import InputError
from skewfit.microauc import LOSSES
from skewfit.models.networks import images as networks
from skewfit.models.networks import photographs
from skewfit.models.networks.images import Photographs, Recipe
from skewfit.vision import decoded_images, training
from skewfit.vision.training import train_network

RECIPE = Recipe("small", "pairwise", "logistic", 16, 32, 8, 0.1, [1e-3], seed=0)


class Killed(BaseException):
    pass


def fit(data, folder, device="cpu", n_jobs=1, **changes):
    images = Photographs(data.X, 16, torch.device(device), n_jobs)
    return train_network(replace(RECIPE, **changes), images, data.y, folder)


def first(data, n_rows):
    return replace(data, X=data.X[:n_rows], y=data.y[:n_rows])


def held_out_score(trained, test):
    scores = trained.decision_function(test.X, device="cpu", n_jobs=1)
    return roc_auc_score(test.y, scores, average="micro")


@pytest.fixture
def epochs(monkeypatch):
    """Counts the epochs that run, and kills the run in the middle of epoch `kill_at`."""
    real = training.train_epoch

    def counted(network, batches, *rest):
        counted.count += 1
        if counted.count == counted.kill_at:
            real(network, [next(batches)], *rest)
            raise Killed
        real(network, batches, *rest)

    counted.count, counted.kill_at = 0, None
    monkeypatch.setattr(training, "train_epoch", counted)
    return counted


@pytest.mark.slow
def test_resnet34_computes_what_transformers_resnet_does():
    from transformers import ResNetConfig, ResNetForImageClassification  # A slow import.

    config = ResNetConfig(
        layer_type="basic", depths=[3, 4, 6, 3], hidden_sizes=[64, 128, 256, 512], num_labels=5
    )
    theirs, ours = ResNetForImageClassification(config).eval(), networks.resnet34(5, 64).eval()

    def in_order(network):  # They list a block's shortcut first, and we list it last.
        named = list(network.named_parameters())
        return [weights for _, weights in sorted(named, key=lambda pair: "shortcut" in pair[0])]

    for mine, other in zip(in_order(ours), in_order(theirs), strict=True):
        other.data = mine.data
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(ours(images), theirs(images).logits, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("name", "count"), [("resnet34", 21_797_672), ("vgg11", 132_863_336)])
def test_a_full_size_network_has_its_known_number_of_weights(name, count):
    with torch.device("meta"):
        network = networks.NETWORKS[name](1000, 300)
        assert network(torch.empty(2, 3, 300, 300)).shape == (2, 1000)
    assert sum(weights.numel() for weights in network.parameters()) == count


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_learns(pictures, tmp_path, loss):
    assert held_out_score(fit(pictures[0], tmp_path, loss=loss), pictures[1]) > 0.85


@pytest.mark.slow
def test_validation_rejects_a_crushing_decay_before_or_after_a_good_one(pictures, tmp_path):
    trained = fit(pictures[0], tmp_path, epochs=3, weight_decays=[1.0, 1e-3, 2.0])
    assert trained.weight_decay == 1e-3


def test_the_validation_score_is_that_of_images_that_were_not_trained_on(
    pictures, tmp_path, monkeypatch
):
    data = first(pictures[0], 100)
    batches = []
    read_pixels = decoded_images.MappedImages._read_pixels
    monkeypatch.setattr(
        decoded_images.MappedImages,
        "_read_pixels",
        lambda images, rows: batches.append(rows) or read_pixels(images, rows),
    )
    trained = fit(data, tmp_path, epochs=1)
    rows = np.concatenate(batches)
    assert sorted(rows) == list(range(100))  # Each once: 70 to train on, and then 30 to score.
    held_out = rows[70:]
    expected = held_out_score(trained, replace(data, X=data.X[held_out], y=data.y[held_out]))
    assert trained.validation == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("kill_at", [2, 5])
def test_a_killed_run_resumes_to_the_same_weights(pictures, tmp_path, monkeypatch, epochs, kill_at):
    def with_dropout(*shape):
        return torch.nn.Sequential(torch.nn.Dropout(0.1), networks.small(*shape))

    monkeypatch.setitem(networks.NETWORKS, "small", with_dropout)
    train, settings = first(pictures[0], 100), {"epochs": 3, "weight_decays": [1.0, 1e-3]}
    whole = fit(train, tmp_path / "whole", **settings)
    epochs.count, epochs.kill_at = 0, kill_at
    with pytest.raises(Killed):
        fit(train, tmp_path / "killed", **settings)
    resumed = fit(train, tmp_path / "killed", n_jobs=2, **settings)
    assert epochs.count == 6 + 1
    torch.testing.assert_close(resumed.weights, whole.weights, atol=0, rtol=0)


def test_training_decodes_each_image_once(pictures, tmp_path, monkeypatch):
    data = first(pictures[0], 40)
    decoded_paths = []
    read_pixels = photographs.read_pixels
    monkeypatch.setattr(
        photographs,
        "read_pixels",
        lambda path, size: decoded_paths.append(path) or read_pixels(path, size),
    )
    fit(data, tmp_path, epochs=2, weight_decays=[1e-3, 1e-2])
    assert sorted(decoded_paths) == sorted(data.X)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.001.pt", "0.01.pt"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("storage", ["device", "file", "none"])
def test_decoded_images_equal_the_files(pictures, tmp_path, monkeypatch, request, device, storage):
    if device == "cuda":
        device = request.getfixturevalue("cuda")
    if storage != "device":
        monkeypatch.setattr(decoded_images, "get_free_memory", lambda _: 0)
    if storage == "none":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr(decoded_images, "_DECODE_BATCH_SIZE", 7)
    files = Photographs(pictures[0].X[:30], 16, torch.device(device), n_jobs=2)
    rows = [np.array([29, 3, 14]), np.array([0, 7])]
    with decoded_images.decode_images(files, tmp_path) as decoded:
        assert (decoded is files) == (storage == "none")
        actual = list(decoded.batches(rows))
    torch.testing.assert_close(actual, list(files.batches(rows)), rtol=0, atol=0)


def test_checkpoint_write_error_is_raised(pictures, tmp_path, monkeypatch):
    def fail_to_save(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(training, "save_checkpoint", fail_to_save)
    with pytest.raises(OSError, match="No space"):
        fit(first(pictures[0], 40), tmp_path, epochs=1)


def test_a_checkpoint_of_other_settings_or_labels_is_not_resumed(pictures, tmp_path, epochs):
    train = first(pictures[0], 100)
    fit(train, tmp_path, epochs=1)
    fit(train, tmp_path, epochs=1, learning_rate=0.05)
    fit(replace(train, y=1 - train.y), tmp_path, epochs=1, learning_rate=0.05)
    assert epochs.count == 3


def test_a_failed_write_leaves_the_earlier_checkpoint_whole(tmp_path):
    training.save_checkpoint({"fingerprint": "a"}, tmp_path / "run.pt")
    with pytest.raises((AttributeError, pickle.PicklingError)):
        training.save_checkpoint({"fingerprint": lambda: "cannot be saved"}, tmp_path / "run.pt")
    assert training.load_checkpoint(tmp_path / "run.pt", "a") == {"fingerprint": "a"}
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_divergence_and_too_few_images_are_errors(pictures, tmp_path):
    train = first(pictures[0], 100)
    with pytest.raises(InputError, match="Lower learning_rate"):
        fit(train, tmp_path, epochs=1, learning_rate=1e30)
    with pytest.raises(InputError, match="too few"):
        fit(first(train, 2), tmp_path)


def test_a_network_that_is_trained_on_cuda_scores_well_on_a_cpu(cuda, pictures, tmp_path):
    assert held_out_score(fit(pictures[0], tmp_path, device=cuda, n_jobs=2), pictures[1]) > 0.85


@pytest.mark.slow
def test_training_works_whatever_torchs_settings_and_keeps_them(
    pictures, tmp_path, default_float64, monkeypatch, request
):
    cudnn, state = torch.backends.cudnn, torch.get_rng_state()
    if not hasattr(cudnn, "conv"):
        pytest.skip("needs torch's setting of the precision for each operator")
    request.addfinalizer(partial(setattr, cudnn.conv, "fp32_precision", cudnn.conv.fp32_precision))
    cudnn.conv.fp32_precision = "ieee"
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: pytest.fail("It seeded the GPUs."))
    assert held_out_score(fit(pictures[0], tmp_path, epochs=4), pictures[1]) > 0.6
    assert (cudnn.conv.fp32_precision, cudnn.deterministic) == ("ieee", False)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("name", "size", "reference"),
    [("vgg11", 9, torch.nn.AdaptiveAvgPool2d(7)), ("small", 5, torch.nn.AdaptiveMaxPool2d(1))],
)
def test_pooling_equals_torchs_adaptive_kind_whose_gradient_varies_on_cuda(name, size, reference):
    with torch.device("meta"):
        layers = list(networks.NETWORKS[name](3, 300))
    pool = layers[[type(layer) for layer in layers].index(torch.nn.Flatten) - 1]
    maps = torch.randn(2, 3, size, size, requires_grad=True)
    torch.testing.assert_close(pool(maps), reference(maps))
    assert "Adaptive" not in pool(maps).grad_fn.name()
