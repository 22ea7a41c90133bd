"""A fitted aspect-sentiment model: its features, and the SVMs that classify them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Features, Matrix
from skewfit.models.aspects.mentions import Mention
from skewfit.models.aspects.words import (
    JUST_NEGATED,
    Bag,
    Batch,
    Tokens,
    clause_terms,
    parse_contexts,
    sentence_terms,
    stem,
    surface_terms,
)
from skewfit.models.tabular.svm import Machine, route
from skewfit.progress import Verbosity

# Each group's share of the squared distance between two rows.
GROUP_WEIGHTS = {
    "surface": 1.0,
    "context": 0.5,
    "sentence": 0.2,
    "similarity": 0.3,
    "lexicon": 1.2,
    "encoder": 6.0,
}
SHARED = "shared"
"""The feature group that holds the global SVM's margins."""
CONTEXT_WINDOW = 4
"""How many words away a word still counts as context, for word vectors."""

_TINY = 1e-12
_NEGATION_FACTOR = -0.6  # "Not good" is milder than "bad".
_WEAK_SCORE = 0.3  # Lexicons made from a corpus give even "the" a small score.
_SHORTEST_PART = 4  # Letters in a prefix or suffix that stands in for an unknown word.
_LONGEST_PART = 40
_TERM_WEIGHT = 0.7


@dataclass(frozen=True)
class Vocabulary:
    """Turns bags of terms into sparse TF-IDF columns, with the groups of terms side by side."""

    columns: dict[str, dict[str, int]]
    """Each term's column, by group and then by term."""
    idf: Matrix
    """Each column's inverse document frequency, and last that of a term never seen."""

    def transform(self, bags: dict[str, list[Bag]], lengths: Sequence[float]) -> sparse.csr_array:
        """Return a row for each mention, in which each group is scaled to its norm in `lengths`.

        Unknown terms count towards the norm, and are then dropped.
        """
        rows = list(zip(*bags.values(), strict=True))
        columns: list[int] = []
        weights: list[float] = []
        for row in rows:
            for bag, known in zip(row, self.columns.values(), strict=True):
                columns += [known.get(term, -1) for term in bag]
                weights += bag.values()
        indices = np.array(columns, dtype=np.int32)
        part = np.arange(len(rows) * len(bags)).repeat([len(bag) for row in rows for bag in row])
        values = self.idf[indices] * weights
        norms = np.sqrt(np.bincount(part, values**2)).clip(min=_TINY)
        values *= np.take(lengths, part % len(bags)) / norms[part]
        seen = indices >= 0
        starts = np.searchsorted(part[seen], np.arange(len(rows) + 1) * len(bags)).astype(np.int32)
        shape = (len(rows), len(self.idf) - 1)
        return sparse.csr_array((values[seen], indices[seen], starts), shape=shape)


@dataclass(frozen=True)
class Polarities:
    """The scores that sentiment lexicons give to words."""

    rows: dict[str, int]
    table: sparse.csr_array
    """Words × lexicons, each lexicon scaled to a mean square of 1. Row 0 is for unknown words."""

    def features(self, batch: Batch) -> Matrix:
        """Return each lexicon's positive and negative scores, pooled over several windows."""
        scores = self._scores(batch)
        sides = np.hstack([scores, -scores]).clip(min=0)
        strong = np.sign(scores) * (np.abs(scores) - _WEAK_SCORE).clip(min=0)
        everywhere = np.ones(len(scores))
        fading = np.where(batch.in_aspect, 0.5, 1 / (1 + batch.distance / 4))
        balances = [
            batch.sum(near, strong) / (batch.sum(near, np.abs(strong)) + 0.1)
            for near in (batch.nearness(2), batch.nearness(6))
        ]
        return np.hstack(
            [
                batch.sum(fading, sides) / np.sqrt(batch.sum(fading, fading[:, None])),
                batch.sum(everywhere, sides) / np.sqrt(batch.lengths)[:, None],
                batch.sum(batch.before * batch.nearness(3), sides),
                batch.sum(batch.after * batch.nearness(6), sides),
                *(
                    batch.max(window, sides)
                    for window in (fading, batch.in_aspect, batch.in_clause, everywhere)
                ),
                *balances,
                *balances,  # Twice, to weigh as much as a positive and a negative column.
            ]
        )

    def _scores(self, batch: Batch) -> Matrix:
        """Return the scores, as words × lexicons.

        A negated word takes the lexicon's entry for its negated form, such as "good_neg". If there
        is none, it takes its usual score, reversed and weakened.
        """
        negated = np.flatnonzero(batch.negation)
        keys = [*batch.words]
        for endings in (("_neg", "_negfirst"), ("_negfirst", "_neg")):
            keys += [
                batch.words[index] + endings[state == JUST_NEGATED]
                for index, state in zip(
                    negated.tolist(), batch.negation[negated].tolist(), strict=True
                )
            ]
        found = self.table[np.array([self.rows.get(key, 0) for key in keys])].toarray()
        scores, exact, other = np.split(found, [len(batch.words), len(keys) - len(negated)])
        reverse = _NEGATION_FACTOR * scores[negated]
        scores[negated] = np.where(exact != 0, exact, np.where(other != 0, other, reverse))
        return scores


@dataclass(frozen=True)
class WordVectors:
    """A table of word embeddings, looked up by word or by stem."""

    rows: dict[str, int]
    table: Matrix
    """Words × dimensions, with rows of unit length. Row 0 is zero, for unknown words."""
    stemmed: bool

    def describe(self, batch: Batch) -> tuple[Matrix, Matrix]:
        """Return each aspect term's embedding, and as features that and its context's embedding."""
        keys = list(map(stem, batch.words)) if self.stemmed else batch.words
        rows = np.array([self.rows.get(key, 0) for key in keys])
        for index in np.flatnonzero(batch.in_aspect & (rows == 0)):
            rows[index] = self._row_of_a_part(keys[index])
        vectors = self.table[rows]
        context = unit_length(batch.sum(batch.nearness(CONTEXT_WINDOW), vectors))
        term = unit_length(batch.sum(batch.in_aspect, vectors))
        # A term with no known word or part takes the embedding of its context.
        term = np.where(term.any(axis=1, keepdims=True), term, context)
        return term, np.hstack([_TERM_WEIGHT * term, context])

    def _row_of_a_part(self, word: str) -> int:
        """Return the row of the longest known suffix or prefix: "burger" for "cheeseburger"."""
        for length in range(min(len(word) - 1, _LONGEST_PART), _SHORTEST_PART - 1, -1):
            if row := self.rows.get(word[-length:]) or self.rows.get(word[:length]):
                return row
        return 0


@dataclass(frozen=True)
class GroupScaling:
    """Centres a group of dense features, and scales its total variance to the group's weight."""

    mean: Matrix
    factors: Matrix
    """One for each column, or a matrix that also projects onto the principal axes."""

    def transform(self, values: Matrix) -> Matrix:
        centred = values - self.mean
        return centred * self.factors if self.factors.ndim == 1 else centred @ self.factors


class Extracted(NamedTuple):
    """The features of some mentions, and the embeddings that route them."""

    features: Features
    embeddings: Matrix
    """Each row's aspect term as a vector, which decides its subproblem."""


@dataclass(frozen=True)
class FeatureExtractor:
    """Turns mentions into the features that the SVMs classify."""

    vocabulary: Vocabulary
    vectors: WordVectors
    polarities: Polarities | None
    parser: str | None
    scalings: dict[str, GroupScaling]
    encoder: str | None = None

    def transform(self, mentions: Sequence[Mention], device: str = "cpu") -> Extracted:
        """Return the mentions' features. `device` is where the encoder runs, if there is one."""
        batch = batch_of(mentions)
        embeddings, dense = self.dense_groups(batch)
        if self.encoder:
            dense["encoder"] = encoder_features(self.encoder, mentions, device, verbose=False)
        return Extracted(self.assemble(bags_of(batch, self.parser), dense), embeddings)

    def count_parameters(self) -> int:
        """Return the number of stored values, with lexicons, word vectors and the encoder."""
        count = self.vocabulary.idf.size + self.vectors.table.size
        count += sum(s.mean.size + s.factors.size for s in self.scalings.values())
        if self.encoder:
            from skewfit.models.networks.encoders import load_encoder

            count += load_encoder(self.encoder).network.num_parameters()
        return count + (self.polarities.table.nnz if self.polarities else 0)

    def dense_groups(self, batch: Batch) -> tuple[Matrix, dict[str, Matrix]]:
        """Return the terms' embeddings, and the unscaled word-vector and lexicon features."""
        embeddings, similarity = self.vectors.describe(batch)
        dense = {"similarity": similarity}
        if self.polarities:
            dense["lexicon"] = self.polarities.features(batch)
        return embeddings, dense

    def assemble(self, bags: dict[str, list[Bag]], dense: dict[str, Matrix]) -> Features:
        """Scale every group, and put them side by side."""
        scaled = {group: self.scalings[group].transform(values) for group, values in dense.items()}
        widths = {group: len(columns) for group, columns in self.vocabulary.columns.items()}
        widths |= {group: values.shape[1] for group, values in scaled.items()}
        matrix = self.vocabulary.transform(bags, [GROUP_WEIGHTS[group] ** 0.5 for group in bags])
        return Features(matrix, np.hstack(list(scaled.values())), widths)


@dataclass(frozen=True)
class SubproblemEnsemble:
    """A global SVM, and the SVMs of those subproblems that do better with their own."""

    global_svm: Machine
    centres: Matrix
    own_svms: dict[int, Machine]
    n_classes: int
    offsets: Matrix | None = None
    """What is added to each class's margin, so that a rare class is predicted often enough."""

    def margins(self, rows: Extracted) -> Matrix:
        """Return rows × classes, from each row's subproblem's SVM or else the global one."""
        margins = self.global_svm.margins(rows.features, self.n_classes)
        routed = route(rows.embeddings, self.centres) if self.own_svms else []
        for index, machine in self.own_svms.items():
            if len(own := routed[index]):
                X = rows.features[own].beside(SHARED, margins[own])
                margins[own] = machine.margins(X, self.n_classes)
        return with_offsets(margins, self.offsets)

    def count_parameters(self) -> int:
        machines = (self.global_svm, *self.own_svms.values())
        return self.centres.size + sum(machine.count_parameters() for machine in machines)


def with_offsets(margins: Matrix, offsets: Matrix | None) -> Matrix:
    """Return the margins after each class has gained its offset, if there are any."""
    return margins if offsets is None else leads(margins + offsets) / 2


def leads(scores: Matrix) -> Matrix:
    """Return each class's lead over its strongest rival, as rows × classes."""
    second, first = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    return scores - np.where(scores == first, second, first)


def batch_of(mentions: Sequence[Mention]) -> Batch:
    """Tokenise the mentions."""
    return Batch([Tokens.of(mention) for mention in mentions])


def bags_of(batch: Batch, parser: str | None) -> dict[str, list[Bag]]:
    """Return each mention's bag of terms, for each group of terms."""
    contexts = [clause_terms(row) for row in batch.rows]
    if parser:
        parsed = parse_contexts(parser, [row.mention for row in batch.rows])
        contexts = [window | tree for window, tree in zip(contexts, parsed, strict=True)]
    return {
        "surface": [surface_terms(row) for row in batch.rows],
        "context": contexts,
        "sentence": [sentence_terms(row) for row in batch.rows],
    }


def encoder_features(
    name: str, mentions: Sequence[Mention], device: str, verbose: Verbosity
) -> Matrix:
    """Return a frozen encoder's features, importing torch only now."""
    from skewfit.models.networks.encoders import frozen_features

    return frozen_features(name, mentions, device, verbose)


def unit_length(rows: Matrix) -> Matrix:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=_TINY)
