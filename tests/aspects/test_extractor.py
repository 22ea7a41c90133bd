import itertools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import skewfit
from skewfit import AspectExtractor, InputError
from skewfit.aspects import tagging
from skewfit.models.aspects.crf import BEGIN, END, INSIDE, N_TAGS, OUTSIDE, SINGLE, Posterior
from skewfit.models.aspects.tokens import Sentences

TWO = Sentences(["a b c d", "e f"])


@pytest.fixture(scope="module")
def extractor(reviews):
    return AspectExtractor().fit(reviews[0])


def every_tagging(emissions, transitions):
    """Return all the taggings of TWO, and their scores."""
    tags = np.array(list(itertools.product(range(N_TAGS), repeat=len(TWO))))
    moves = transitions[tags[:, :-1], tags[:, 1:]][:, TWO.position[1:] > 0]
    return tags, emissions[np.arange(len(TWO)), tags].sum(axis=1) + moves.sum(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_the_crf_agrees_with_counting_every_tagging(seed):
    rng = np.random.default_rng(seed)
    emissions, transitions = rng.normal(size=(6, N_TAGS)), rng.normal(size=(N_TAGS, N_TAGS))
    emissions[range(6), [BEGIN, INSIDE, END, BEGIN, END, SINGLE]] += 2
    posterior = Posterior(emissions, transitions, TWO.steps)
    tags, scores = every_tagging(emissions, transitions)
    chances = special.softmax(scores)
    assert posterior.log_partition == pytest.approx(special.logsumexp(scores))
    np.testing.assert_allclose(posterior.tags(), np.tensordot(chances, np.eye(N_TAGS)[tags], 1))

    spans = {}
    for first, last in itertools.combinations_with_replacement(range(6), 2):
        wanted = [SINGLE] if first == last else [BEGIN, *[INSIDE] * (last - first - 1), END]
        if TWO.sentence[first] == TWO.sentence[last]:
            spans[first, last] = chances[(tags[:, first : last + 1] == wanted).all(axis=1)].sum()
    kept = []
    for first, last in sorted(spans, key=spans.get, reverse=True):
        if spans[first, last] > 0.02 and all(last < a or b < first for a, b in kept):
            kept.append((first, last))
    assert posterior.spans(0.02) == sorted(kept) != []


def test_training_reaches_the_penalised_maximum_of_the_likelihood():
    rng, truth = np.random.default_rng(0), np.array([OUTSIDE, BEGIN, END, OUTSIDE, SINGLE, OUTSIDE])
    X, states = (rng.random((6, 2)) < 0.6).astype("f"), rng.normal(size=(6, 1)).astype("f")

    def loss(flat):
        weights = flat.reshape(-1, N_TAGS)
        tags, scores = every_tagging(np.hstack([X, states]) @ weights[:3], weights[3:])
        return special.logsumexp(scores) - scores[(tags == truth).all(axis=1)][0] + flat @ flat / 2

    found = np.vstack(tagging.fit_crf(sparse.csr_array(X), states, truth, TWO, False)).ravel()
    assert np.abs(optimize.approx_fprime(found.astype(float), loss)).max() < 0.03


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Li paid $4.50 for 8 oz. of tea.", "Wow!", '"Is it hot?"', "it was"],
        ["Slow... but good, e.g. the pie.", "Really"],
        ["😀", "Café crème."],
    ],
)
def test_a_review_is_split_into_its_sentences(sentences):
    for gap in ("\n", "<br />", " " if sentences[0] != "😀" else "\n\n"):
        split = Sentences(["", gap.join(sentences), " "])
        assert [split.joined[start:end] for start, end in split.spans] == sentences


def test_text_with_no_punctuation_is_cut():
    assert len(Sentences(["tea " * 250]).spans) == 3


def test_of_overlapping_terms_the_longer_is_tagged():
    tags = tagging.true_tags(TWO, [{(2, 3), (0, 5), (6, 7)}, set()])
    assert tags.tolist() == [BEGIN, INSIDE, END, SINGLE, OUTSIDE, OUTSIDE]


def test_it_finds_terms_that_training_never_had(extractor, reviews):
    train, test = reviews
    unseen = test.X[~test.X["aspect"].isin(train.X["aspect"])]
    assert len(extractor.predict(test.X["text"].unique()).merge(unseen)) > len(unseen) / 3
    assert extractor.score(test) > 0.6


def test_a_review_gives_the_terms_of_its_sentences_at_its_own_offsets(extractor, reviews):
    sentences = reviews[1].X["text"].unique().tolist()
    review = "  ".join(["😀 İyi!", *sentences])
    found = extractor.predict([None, "", review])
    assert found["aspect"].tolist() == extractor.predict(sentences)["aspect"].tolist()
    assert [review[a:b] for a, b in found[["start", "end"]].to_numpy()] == found["aspect"].tolist()
    assert set(found.index) == {2}


def test_blocks_do_not_change_the_terms(extractor, reviews, monkeypatch):
    whole = extractor.predict(reviews[1].X)
    monkeypatch.setattr("skewfit.io.reading.BLOCK_ROWS", 7)
    pd.testing.assert_frame_equal(extractor.predict(reviews[1].X), whole)


@pytest.mark.parametrize("texts", [[], [" "], "?"])
def test_no_term_gives_an_empty_frame(extractor, texts):
    found = extractor.predict(texts)
    assert (len(found), list(found)) == (0, ["text", "aspect", "start", "end"])


def test_texts_with_no_term_teach_it_what_to_leave(frame):
    terms = [(f"The {dish} was fine.", dish) for dish in ("tea", "pie", "soup", "rice", "ham")]
    bare = [(f"The trip was {how}.", None) for how in ("fine", "long", "bad", "short", "dull")]
    rows = list(itertools.chain(*zip(terms, bare, strict=True)))
    texts = ["The trip was fine.", "The cake was fine."]
    assert AspectExtractor().fit(frame(*terms)).predict(texts)["aspect"].tolist() == [
        "trip",
        "cake",
    ]
    assert AspectExtractor().fit(frame(*rows)).predict(texts)["aspect"].tolist() == ["cake"]


def test_bad_input_is_refused(extractor, frame):
    with pytest.raises(NotFittedError):
        clone(extractor).predict(["tea"])
    with pytest.raises(InputError, match="no aspect term to learn"):
        AspectExtractor().fit(frame(("We left.", "")))
    with pytest.raises(InputError, match="must be a DataFrame"):
        AspectExtractor().fit(["good tea"])
    with pytest.raises(InputError, match="Text 1 is int"):
        extractor.predict(["tea", 3])
    with pytest.raises(InputError, match="Did you mean 'Text'"):
        extractor.predict(pd.DataFrame({"Text": ["tea"]}))


@pytest.mark.slow
def test_a_saved_one_predicts_alike_in_another_process_with_no_training_code(extractor, tmp_path):
    skewfit.save_model(extractor, tmp_path / "terms")
    text = "The soup was cold, and the lemon tart was superb."
    program = f"""
import sys, skewfit
print(skewfit.load_model({str(tmp_path / "terms")!r}).predict({text!r})["aspect"].tolist())
print({{"torch", "numba", "skewfit.aspects.tagging"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["['soup', 'lemon tart']", "set()"], done.stderr


@pytest.mark.slow
def test_on_real_reviews_it_beats_a_list_of_the_training_terms(mirror):
    with pytest.warns(UserWarning, match="conflict"):
        data = skewfit.load(mirror / "semeval2014/Laptop_Train_v2.xml")
    held = data.groups % 3 == 0
    train, test = (data.take(np.flatnonzero(side)) for side in (~held, held))
    known = sorted(set(train.X["aspect"].str.lower()), key=len, reverse=True)
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, known))})\b", re.IGNORECASE)
    listed = {(t, *m.span()) for t in test.terms["text"] for m in pattern.finditer(t)}
    truth = {(t, start, end) for t, _, start, end in test.terms.to_numpy() if end}
    assert AspectExtractor().fit(train).score(test) > 0.05 + (
        2 * len(listed & truth) / (len(listed) + len(truth))
    )
