"""Training the tagger of aspect terms, a linear-chain CRF, by penalised maximum likelihood."""

import string
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skewfit.catalogue.sources import BUNDLED, load_lexicon
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.aspects import crf, terms
from skewfit.models.aspects.crf import N_TAGS, Posterior
from skewfit.models.aspects.terms import Keys, Lookup, TermTagger, WordClasses
from skewfit.models.aspects.tokens import Sentences
from skewfit.progress import Verbosity, progress_bar
from skewfit.workers import single_threaded

_TEMPLATES = [
    # The token's spelling, and that of its neighbours.
    *("word+0", "stem+0", "shape+0", "first3+0", "last1+0", "last2+0", "last3+0", "last4+0"),
    *("word-2", "word-1", "word+1", "word+2", "word-1 word+0", "word+0 word+1"),
    *("shape-1", "shape+1", "last2-1", "last2+1", "last3-1", "last3+1"),
    # How they were used in the rest of the training text.
    *("word_usage+0", "stem_usage-1", "stem_usage+0", "stem_usage+1"),
    *("stem_usage-1 stem_usage+0", "stem_usage+0 stem_usage+1", "pair_usage-1", "pair_usage+0"),
    *("stem_usage+0 shape+0", "stem_usage+0 last2+0"),
    # The pattern of the words around it, as in "the _ was <opinion>".
    *("opinion-2", "opinion-1", "opinion+0", "opinion+1", "opinion+2", "kind-3", "kind+3"),
    *("kind-2 kind-1", "kind-1 kind+0", "kind-1 kind+1", "kind+0 kind+1", "kind+1 kind+2"),
    *("kind-2 kind-1 kind+0", "kind-1 kind+0 kind+1", "kind+0 kind+1 kind+2"),
]
_PARTS = 5
_PENALTY = 1.0
_THRESHOLD = 0.4  # F1 is highest where the threshold is about half of it (Lipton et al. 2014).
_FEWEST_TOKENS = 2  # That have a feature.
_STATE_LENGTH = 1.0
_CURVATURE = 0.03  # Of the loss in one weight, for each token that has its feature.
_OPTIONS = {"maxiter": 60, "maxcor": 6, "ftol": 1e-4}


def fit_tagger(
    marked: Mapping[str, Collection[tuple[int, int]]],
    encoder: str | None,
    device: str,
    verbose: Verbosity,
) -> TermTagger:
    """Learn a tagger from texts and the offsets of their terms."""
    sentences = Sentences(list(marked))
    tags, spelt = true_tags(sentences, marked.values()), terms.spellings(sentences)
    in_term, names = tags != crf.OUTSIDE, ("word", "stem", "pair")
    classes = WordClasses(
        _word_list([*ENGLISH_STOP_WORDS, *string.punctuation]), _word_list(load_lexicon(BUNDLED))
    )
    parts = _parts(sentences, in_term)
    held_out = {name: _usage_elsewhere(spelt[name], in_term, parts) for name in names}
    keys = terms.feature_keys(sentences, classes.attributes(spelt, held_out), _TEMPLATES)
    features, counts = np.unique(keys, return_counts=True)
    features = features[counts >= _FEWEST_TOKENS]
    states, mean, scale = _scaled_states(encoder, sentences, device, verbose)

    X = terms.indicators(keys, pd.Index(features))
    weights, state_weights, transitions = fit_crf(X, states, tags, sentences, verbose)
    state_weights *= scale[:, None]
    content = held_out["stem"][classes.are_content(sentences, spelt)]
    return TermTagger(
        _TEMPLATES,
        classes,
        {name: _usage(spelt[name], in_term) for name in names},
        features,
        weights,
        transitions.astype(np.float64),
        _THRESHOLD,
        encoder,
        np.vstack([state_weights, -mean @ state_weights]) if encoder else None,
        float(np.mean(content == terms.UNSEEN)) if len(content) else None,
    )


def true_tags(sentences: Sentences, spans: Iterable[Collection[tuple[int, int]]]) -> Codes:
    """Return each token's tag, given each text's terms. Of two that overlap, the longer is kept."""
    tags = np.full(len(sentences), crf.OUTSIDE)
    for origin, own in zip(sentences.text_starts, spans, strict=False):
        for start, end in sorted(own, key=lambda span: (span[0] - span[1], span)):
            first = sentences.ends.searchsorted(origin + start, "right")
            term = tags[first : sentences.starts.searchsorted(origin + end)]
            if len(term) and (term == crf.OUTSIDE).all():
                term[:] = crf.INSIDE
                term[[0, -1]] = (crf.BEGIN, crf.END) if len(term) > 1 else crf.SINGLE
    return tags


def fit_crf(
    X: sparse.csr_array, states: Matrix, tags: Codes, sentences: Sentences, verbose: Verbosity
) -> list[Matrix]:
    """Return the weights of the sparse features, of the dense states, and of the transitions."""
    truth, moves = np.eye(N_TAGS, dtype=np.float32)[tags], sentences.position[1:] > 0
    true_moves = truth[:-1][moves].T @ truth[1:][moves]
    # Each weight is searched in a unit that suits its curvature, which takes far fewer steps.
    squares = np.concatenate([X.sum(axis=0), np.einsum("ij,ij->j", states, states), truth.sum(0)])
    units = (_PENALTY + _CURVATURE * squares[:, None]) ** -0.5

    def unpacked(point: Matrix) -> list[Matrix]:
        whole = (point.reshape(-1, N_TAGS) * units).astype(np.float32)
        return [whole, *np.split(whole, [X.shape[1], -N_TAGS])]

    def loss(point: Matrix) -> tuple[float, Matrix]:
        whole, weights, state_weights, transitions = unpacked(point)
        emissions = X @ weights + states @ state_weights
        posterior = Posterior(emissions, transitions, sentences.steps)
        errors = posterior.tags().astype(np.float32) - truth
        score = (emissions * truth).sum(dtype=float) + (transitions * true_moves).sum(dtype=float)
        penalty = _PENALTY * np.square(whole).sum(dtype=float) / 2
        parts = [X.T @ errors, (errors.T @ states).T, posterior.transitions() - true_moves]
        gradient = (np.vstack(parts) + _PENALTY * whole) * units
        return posterior.log_partition - score + penalty, gradient.ravel()

    with progress_bar("Learning terms", None, " steps", verbose) as progress, single_threaded():
        found = optimize.minimize(
            loss,
            np.zeros(len(units) * N_TAGS),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: progress.update(),
            options=_OPTIONS,
        )
    return unpacked(found.x)[1:]


def _word_list(words: Iterable[str]) -> Lookup:
    keys = np.unique(np.fromiter(map(terms.key_of, words), np.uint64))
    return Lookup(keys, np.ones(len(keys), np.uint8))


def _usage(keys: Keys, in_term: Mask) -> Lookup:
    """Grade each distinct key by its share of occurrences in a term, and by their number."""
    distinct, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    share = np.bincount(codes, in_term, len(distinct)) / counts
    band = np.digitize(share, [0.25, 0.6, 0.85])
    levels = np.where(
        share > 0,
        (terms.SELDOM_IN_A_TERM + band // 2) * terms.GRADES + band % 2 * 2 + (counts > 2),
        terms.NEVER_IN_A_TERM * terms.GRADES + np.digitize(counts, [3, 10]),
    )
    return Lookup(distinct, levels.astype(np.uint8))


def _parts(sentences: Sentences, in_term: Mask) -> Codes:
    """Return each token's part: a run of the sentences with terms, and one of those without."""
    has_term = np.bincount(sentences.sentence, in_term) > 0
    parts = np.empty(len(has_term), np.intp)
    for kind in (has_term, ~has_term):
        parts[kind] = np.linspace(0, _PARTS, kind.sum(), endpoint=False)
    return parts[sentences.sentence]


def _usage_elsewhere(keys: Keys, in_term: Mask, parts: Codes) -> Keys:
    """Return each token's usage in the other parts of the text, where its own tag does not count.

    So training meets unseen words about as often as new reviews will bring them.
    """
    levels = np.zeros_like(keys)
    for own in (parts == part for part in range(_PARTS)):
        levels[own] = _usage(keys[~own], in_term[~own])(keys[own])
    return levels


def _scaled_states(
    encoder: str | None, sentences: Sentences, device: str, verbose: Verbosity
) -> tuple[Matrix, Matrix, Matrix]:
    """Return the tokens' standardised states, if there is an encoder, with their mean and scale."""
    if not encoder:
        return np.empty((len(sentences), 0), np.float32), np.empty(0), np.empty(0)
    from skewfit.models.networks.sentences import token_states  # It imports torch.

    tokens, blocks = zip(*token_states(encoder, sentences, device, verbose), strict=True)
    states = np.vstack(blocks)[np.concatenate(tokens).argsort()]
    mean, spread = states.mean(axis=0), states.std(axis=0).clip(min=1e-6)
    scale = np.float32(_STATE_LENGTH / states.shape[1] ** 0.5) / spread
    states -= mean
    states *= scale
    return states, mean, scale
