"""What a text encoder's folder must hold, and how long texts are cut to fit it."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from skewfit import InputError
from skewfit.aspects.fine_tuning import fine_tune_encoder
from skewfit.models.aspects.mentions import locate
from skewfit.models.networks.encoders import frozen_features, load_encoder, prepare, read_encoder
from skewfit.models.networks.sentences import embed
from tests.pretrained_folders import SMALL, save_encoder, save_network

pytestmark = pytest.mark.slow
CPU = torch.device("cpu")
BART = {"encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": 1}
BART |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
MENTIONS = [locate("the soup is good", "soup"), locate("bad soup", "soup")]


def rewrite_weights(folder, change):
    from safetensors.torch import load_file, save_file

    path = folder / "model.safetensors"
    weights = {key: values.clone() for key, values in load_file(path).items()}
    save_file(change(weights), path, {"format": "pt"})


def fine_tuned(name):
    options = {"n_classes": 2, "epochs": 1, "device": "cpu", "seed": 0, "verbose": False}
    return fine_tune_encoder(name, MENTIONS, np.array([1, 0]), **options)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_folder_with_no_tokeniser_is_refused(tmp_path, kind):
    save_network(tmp_path, kind, vocab_size=20, **SMALL)
    with pytest.raises(InputError, match=f"{tmp_path.name}.*no tokeniser"):
        read_encoder(str(tmp_path))


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {f"student.{key}": values for key, values in weights.items()},
        lambda weights: weights | {"embeddings.LayerNorm.bias": torch.zeros(3)},
    ],
    ids=["other names", "other shapes"],
)
def test_a_checkpoint_that_leaves_weights_random_is_refused(tmp_path, change):
    name = save_encoder(tmp_path)
    rewrite_weights(tmp_path, change)
    with pytest.raises(InputError, match=r"no weights that fit embeddings\.LayerNorm\.bias"):
        read_encoder(name)


def test_a_checkpoint_may_lack_the_pooler_and_loading_draws_no_random_number(tmp_path):
    name = save_encoder(tmp_path)
    rewrite_weights(tmp_path, lambda old: {k: v for k, v in old.items() if "pooler" not in k})
    state = torch.get_rng_state()
    assert frozen_features(name, MENTIONS, "cpu", False).shape == (2, 24)
    assert torch.equal(torch.get_rng_state(), state)


def test_weights_that_are_cut_off_are_refused(tmp_path):
    name, path = save_encoder(tmp_path), tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be loaded"):
        read_encoder(name)


def test_a_vision_model_is_refused(tmp_path):
    name = save_encoder(tmp_path, "vit")
    with pytest.raises(InputError, match="ViTModel is not a text encoder"):
        read_encoder(name)


@pytest.mark.parametrize("padding", ["left", "right"])
@pytest.mark.parametrize(("left", "right"), [(140, 0), (0, 140), (140, 140)])
def test_a_long_row_is_cut_around_its_aspect(tmp_path, left, right, padding):
    tokeniser = read_encoder(save_encoder(tmp_path)).tokeniser
    tokeniser.padding_side = padding
    long = locate("!." * left + " good soup bad " + "!." * right, "soup")
    inputs = prepare(tokeniser, [long, MENTIONS[1]], CPU)
    ids = inputs.tokens["input_ids"]
    assert ids.shape == (2, 256)
    rows = tokeniser.batch_decode(ids)
    assert "good soup bad" in rows[0]
    assert rows[0].startswith("[CLS]")
    assert rows[0].endswith("[SEP] the soup is [MASK]. [SEP]")
    assert rows[1].replace("[PAD]", "").strip() == "[CLS] bad soup [SEP] the soup is [MASK]. [SEP]"
    for row, (aspect, mask, _) in zip(ids, inputs.pools, strict=True):
        assert tokeniser.decode(row[aspect > 0]) == "soup"
        assert tokeniser.decode(row[mask > 0]) == "[MASK]"


@pytest.mark.parametrize(("kind", "settings"), [("bert", {}), ("roberta", {}), ("bart", BART)])
def test_an_encoder_with_few_positions_reads_any_text(tmp_path, kind, settings):
    name = save_encoder(tmp_path, kind, max_position_embeddings=24, **settings)
    text = "the soup is good . " * 20
    mentions = [locate(text, "soup", ordinal=10), locate(text, text)]
    features = frozen_features(name, mentions, "cpu", False)
    assert np.abs(features).reshape(2, 3, 8).sum(axis=2).all()
    np.testing.assert_allclose(np.linalg.norm(embed(name, [text, "bad"]), axis=1), 1, rtol=1e-6)
    assert np.isfinite(fine_tuned(name).probabilities(mentions, "cpu")).all()


def test_a_pair_classifiers_pickle_holds_no_tensor_that_could_be_on_a_gpu(tmp_path):
    pair = fine_tuned(save_encoder(tmp_path))
    expected = pair.probabilities(MENTIONS, "cpu")
    stored = pickle.dumps(pair)
    assert b"torch" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).probabilities(MENTIONS, "cpu"), expected)


def test_fine_tuning_ignores_torchs_default_dtype(tmp_path, default_float64):
    pair = fine_tuned(save_encoder(tmp_path))
    np.testing.assert_allclose(pair.probabilities(MENTIONS, "cpu").sum(axis=1), 1)


def test_fine_tuning_seeds_no_gpu_and_is_the_same_in_two_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: pytest.fail("It seeded the GPUs."))
    name, state = save_encoder(tmp_path), torch.get_rng_state()
    alone = fine_tuned(name).weights
    with ThreadPoolExecutor(2) as pool:
        for pair in pool.map(fine_tuned, [name] * 4):
            np.testing.assert_equal(pair.weights, alone)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_encoder_never_asks_the_hub_for_kernels(tmp_path, monkeypatch):
    save_encoder(tmp_path)
    asked = []
    monkeypatch.setattr(
        "transformers.PreTrainedModel.set_use_kernels", lambda _, use, *a, **k: asked.append(use)
    )
    fine_tuned(str(tmp_path))
    assert not any(asked)


def test_threads_that_share_an_encoder_keep_their_own_truncation(tmp_path, monkeypatch):
    save_encoder(tmp_path)
    name, texts = str(tmp_path), [f"{'the soup is good ' * 300}{n}" for n in range(40)]
    kind = type(load_encoder(name).tokeniser)
    settle = kind.set_truncation_and_padding

    def settle_and_give_way(*arguments, **options):
        settle(*arguments, **options)
        time.sleep(0.005)

    monkeypatch.setattr(kind, "set_truncation_and_padding", settle_and_give_way)
    with ThreadPoolExecutor(2) as pool:
        long = pool.submit(lambda: [embed(name, [text]) for text in texts])
        while not long.done():
            frozen_features(name, MENTIONS, "cpu", verbose=False)
    np.testing.assert_allclose(np.ptp(long.result(), axis=0), 0, atol=1e-6)
