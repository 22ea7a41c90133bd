import pickle
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from skewfit import AspectSentimentClassifier, InputError, load_model, save_model
from skewfit.aspects.fine_tuning import fine_tune_encoder
from skewfit.models.aspects.mentions import locate, mentions_in
from skewfit.models.networks.encoders import frozen_features, load_encoder, prepare, read_encoder
from skewfit.svm.partition import Partition
from stages.aspects.comparisons import one_encoder_each
from stages.aspects.evaluate import Parts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def name():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        load_encoder(name)
    except InputError as error:
        pytest.skip(f"needs a download: {error}")
    return name


@pytest.fixture(scope="module")
def shallow(name, tmp_path_factory):
    """A folder with that encoder's first layer, which is far quicker to fine-tune."""
    (tokeniser, network), folder = read_encoder(name), tmp_path_factory.mktemp("encoder")
    network.encoder.layer, network.config.num_hidden_layers = network.encoder.layer[:1], 1
    network.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def classifier(shallow):
    return partial(
        AspectSentimentClassifier, encoder=shallow, n_trials=3, device="cpu", random_state=0
    )


@pytest.fixture(scope="module")
def tuned(classifier, reviews):
    return classifier(fine_tune=True, epochs=1).fit(reviews[0].X, reviews[0].y)


def test_the_pools_cover_the_aspect_and_the_mask_even_in_a_long_text(name):
    tokeniser, text = load_encoder(name).tokeniser, "word " * 900 + "[MASK] good ice cream here"
    inputs = prepare(tokeniser, [locate(text, "ice cream")], torch.device("cpu"))
    ids, (aspect, mask, _) = inputs.tokens["input_ids"][0], inputs.pools[0]
    assert tokeniser.decode(ids[aspect > 0]) == "ice cream"
    assert ids[mask > 0].tolist() == [tokeniser.mask_token_id]


def test_frozen_features_are_those_of_a_plain_forward_pass(name):
    tokeniser, network = load_encoder(name)
    mentions = [locate("A much longer sentence about the soup.", "soup"), locate("Nice tea", "tea")]
    layers = network(
        **tokeniser("Nice tea", "The tea is [MASK].", return_tensors="pt"),
        output_hidden_states=True,
    ).hidden_states
    top = (layers[-1] + layers[-2])[0] / 2
    expected = torch.cat([top[2], top[7], top[1:3].mean(dim=0)])
    np.testing.assert_allclose(
        frozen_features(name, mentions, "cpu", False)[1], expected, atol=1e-4
    )


def test_a_frozen_encoder_helps(name, classifier, reviews):
    train, test = reviews
    plain, frozen = (classifier(encoder=encoder).fit(train.X, train.y) for encoder in (None, name))
    assert frozen.validation_loss_ < plain.validation_loss_
    assert frozen.score(test.X, test.y) > 0.7


def test_fine_tuning_trains_a_copy_of_the_encoder_to_tell_the_classes(name):
    opinions = ["awful", "good", "bland", "lovely", "cold", "superb", "stale", "fresh"]
    terms = ["tea", "pie", "soup", "bread"]
    mentions = [locate(f"{opinion} {term}", term) for term in terms for opinion in opinions]
    y, options = np.arange(32) % 2, {"device": "cpu", "seed": 0, "verbose": False}
    before = {key: w.clone() for key, w in load_encoder(name).network.state_dict().items()}
    pair = fine_tune_encoder(name, mentions[:24], y[:24], n_classes=2, epochs=10, **options)
    assert np.mean(pair.probabilities(mentions, "cpu").argmax(axis=1) == y) > 0.85
    key = "encoder.layer.0.output.dense.weight"
    assert not np.allclose(pair.weights[f"encoder.{key}"], before[key])
    torch.testing.assert_close(load_encoder(name).network.state_dict(), before, rtol=0, atol=0)


def test_fine_tuning_leaves_the_search_alone_and_its_probabilities_count_half(
    classifier, tuned, reviews
):
    train, test = reviews
    frozen = classifier().fit(train.X, train.y)
    assert tuned.subproblems_.equals(frozen.subproblems_)
    parts = Parts(tuned, mentions_in(test.X), "cpu")
    np.testing.assert_allclose(parts.subproblems, frozen.decision_function(test.X))
    mean = (parts.pair + frozen.predict_proba(test.X)) / 2
    np.testing.assert_allclose(tuned.predict_proba(test.X), mean)


def test_a_fine_tuned_model_survives_pickling_and_explains_itself(tuned, reviews):
    X, copy = reviews[1].X[:10], pickle.loads(pickle.dumps(tuned))
    np.testing.assert_array_equal(
        copy.predict(X), tuned.classes_[tuned.predict_proba(X).argmax(axis=1)]
    )
    assert ((copy.decision_function(X) > 0).sum(axis=1) == 1).all()
    assert (
        copy.explain("The soup was awful", "soup").set_index("word")["weight"].idxmax() == "awful"
    )


def test_a_saved_model_with_a_fine_tuned_encoder_predicts_the_same(tuned, reviews, tmp_path):
    save_model(tuned, tmp_path / "model")
    again, X = load_model(tmp_path / "model"), reviews[1].X[:10]
    np.testing.assert_array_equal(again.predict_proba(X), tuned.predict_proba(X))


def test_a_saved_encoders_settings_cannot_ask_for_code(tuned):
    code = {"_attn_implementation_internal": "a/b", "auto_map": {"AutoModel": "a.B"}}
    config = replace(tuned.pair_, config=tuned.pair_.config | code).encoder.network.encoder.config
    assert config._attn_implementation != "a/b"
    assert not hasattr(config, "auto_map")


def test_each_subproblem_gets_an_encoder_of_its_own(shallow):
    mentions, y = [locate("the tea", "tea")] * 32, np.arange(32) % 2
    embeddings = y[:, None].astype(float)
    partition = Partition.around(embeddings, np.array([[0.0], [1.0]]), 0)
    options = {"n_classes": 2, "epochs": 8, "device": "cpu", "seed": 0, "verbose": False}
    fine_tune = partial(fine_tune_encoder, shallow, **options)
    predicted, size = one_encoder_each(
        fine_tune, mentions, y, partition, mentions, embeddings, "cpu"
    )
    np.testing.assert_array_equal(predicted, y)
    assert size > 2 * load_encoder(shallow).network.num_parameters()


def test_word_vectors_can_come_from_a_model(name, reviews):
    model = AspectSentimentClassifier(vectors=name, n_trials=0).fit(reviews[0].X, reviews[0].y)
    vectors = model.extractor_.vectors
    soup, stew, keyboard = (vectors.table[vectors.rows[w]] for w in ("soup", "stew", "keyboard"))
    assert soup @ stew > soup @ keyboard
    assert model.score(reviews[1].X, reviews[1].y) > 0.6


def test_a_folder_with_no_model_and_a_missing_extra_get_clear_errors(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot be loaded"):
        load_encoder(str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[encoders\]'"):
        load_encoder(str(tmp_path))


def test_a_model_that_is_tuned_on_cuda_predicts_the_same_on_a_cpu(cuda, classifier, reviews):
    train, test = reviews
    model = classifier(fine_tune=True, device=cuda).fit(train.X, train.y)
    there = model.predict_proba(test.X)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(test.X), there, atol=0.01
    )
