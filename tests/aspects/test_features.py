from importlib.util import find_spec

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import normalize

from skewfit import AspectSentimentClassifier, InputError
from skewfit.aspects.features import fit_extractor, fit_vocabulary, merge_lexicons
from skewfit.aspects.training import cluster_terms
from skewfit.catalogue.sources import load_lexicon
from skewfit.models.aspects.mentions import locate, mentions_in
from skewfit.models.aspects.words import Batch, Tokens, clause_terms, parse_contexts, surface_terms
from skewfit.models.tabular.svm import route

needs_parser = pytest.mark.skipif(
    not find_spec("en_core_web_sm"), reason="needs spaCy's model: run `make parser`"
)


def tokens(text, aspect):
    return Tokens.of(locate(text, aspect))


def test_negation_and_the_clause_end_at_a_contrast():
    row = tokens("The soup wasn't very good but we stayed", "soup")
    assert row.marked == ["the", "soup", "wasn't", "veri¬", "good¬", "but", "we", "stay"]
    assert row.distance == [1, 0, 1, 2, 3, 4, 11, 12]
    assert row.clause == range(5)
    assert not any(tokens("not only good soup", "soup").negation)


def test_a_glued_term_is_cut_from_its_neighbour():
    row = tokens("The batterylife is fine", "battery")
    assert row.words[row.first : row.last + 1] == ["battery", "life"]


def test_a_long_review_costs_no_more_than_a_window():
    assert len(tokens("so " * 5000 + "soup" + " so" * 5000, "soup").words) == 121


def test_surface_terms_fade_with_distance():
    assert surface_terms(tokens("good hot soup good", "soup")) == pytest.approx(
        {"good": 0.8, "hot": 0.8, "good hot": 0.7 * 2 / 3, "hot _": 0.56, "_ good": 0.56}
    )


def test_the_term_matrix_is_what_scikit_learn_makes_of_the_bags(reviews):
    rows = [Tokens.of(mention) for mention in mentions_in(reviews[0].X)]
    bags = {"a": list(map(surface_terms, rows)), "b": list(map(clause_terms, rows))}
    expected = []
    for length, group in zip((1, 0.5), bags.values(), strict=True):
        X = DictVectorizer(sort=False, sparse=False).fit_transform(group)
        expected.append(length * normalize(X * np.sqrt(np.log1p(len(X) / (X > 0).sum(axis=0)))))
    found = fit_vocabulary(bags).transform(bags, (1, 0.5))
    np.testing.assert_allclose(found.toarray(), np.hstack(expected))


def test_a_negated_word_takes_its_own_entry_or_else_the_reverse():
    batch = Batch([tokens("good soup, not good, not so good", "soup")])
    own = {"good": 1.0, "good_negfirst": -1.0, "good_neg": 1.0}
    scores = merge_lexicons([own, {"good": 1.0}])._scores(batch)
    assert scores[np.equal(batch.words, "good")].tolist() == [[1, 1], [-1, -0.6], [1, -0.6]]


def test_many_lexicons_that_agree_are_reduced_to_few_columns_with_the_same_distances(reviews):
    mentions, vader = mentions_in(reviews[0].X)[:60], load_lexicon("vader")
    one, many = (fit_extractor(mentions, [vader] * n, None, None)[1].features for n in (1, 5))
    assert 5 * one.widths["lexicon"] > many.widths["lexicon"] == 64
    np.testing.assert_allclose(pdist(many.dense), pdist(one.dense), atol=1e-6)


def test_a_rows_features_do_not_depend_on_its_batch(reviews):
    mentions = mentions_in(reviews[0].X)
    extractor, rows = fit_extractor(mentions, [load_lexicon("vader")], None, None)
    assert list(rows.features.widths) == ["surface", "context", "sentence", "similarity", "lexicon"]
    for index in (0, 7, len(mentions) - 1):
        alone, among = extractor.transform([mentions[index]]).features, rows.features[[index]]
        np.testing.assert_allclose(alone.terms.toarray(), among.terms.toarray(), atol=1e-12)
        np.testing.assert_allclose(alone.dense, among.dense, atol=1e-12)


def test_terms_cluster_by_meaning_and_an_unseen_one_finds_its_cluster(tmp_path):
    file = tmp_path / "vectors.txt"
    file.write_text(
        "burger 1 0 .1\nsoup 1 .1 0\nstew 1 0 0\ntasty 1 0 0\n"
        "waiter 0 1 .1\nhost .1 1 0\nrude 0 1 0"
    )
    known = [locate(f"the {term}", term) for term in ("burger", "soup", "waiter", "host")]
    extractor, rows = fit_extractor(known, [], file, None)
    partition = cluster_terms(rows.embeddings, 2, seed=0)
    food, _, staff, _ = partition.owner
    assert partition.owner.tolist() == [food, food, staff, staff] != [food] * 4

    unseen = ["the stew", "the cheeseburger", "tasty qqq", "the headwaiter", "rude qqq"]
    embeddings = extractor.transform([locate(text, text.split()[1]) for text in unseen]).embeddings
    routed = route(embeddings, partition.centres)
    assert (routed[food].tolist(), routed[staff].tolist()) == ([0, 1, 2], [3, 4])


@needs_parser
@pytest.mark.slow
def test_the_parse_reaches_an_opinion_past_a_long_aside():
    text = "The soup, which my aunt from the coast had ordered on a whim, was not tasty."
    (bag,) = parse_contexts("en_core_web_sm", [locate(text, "soup")])
    assert "near tasti¬" in bag
    assert "near coast" not in bag
    assert "tasti¬" not in clause_terms(tokens(text, "soup"))


@needs_parser
@pytest.mark.slow
def test_the_classifier_learns_with_a_parser(reviews):
    train, test = reviews
    model = AspectSentimentClassifier(parser="en_core_web_sm", n_trials=0).fit(train.X, train.y)
    assert any(
        term.startswith("nsubj of") for term in model.extractor_.vocabulary.columns["context"]
    )
    assert model.score(test.X, test.y) > 0.6


@pytest.mark.slow
def test_a_missing_parser_says_how_to_get_it():
    with pytest.raises(InputError, match="spacy download no_such_model"):
        parse_contexts("no_such_model", [locate("tea", "tea")])
