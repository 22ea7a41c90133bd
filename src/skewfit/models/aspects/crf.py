"""Inference in a linear-chain conditional random field (CRF) whose tags mark spans of tokens."""

from collections.abc import Sequence

import numpy as np

from skewfit.models.arrays import Codes, Matrix

OUTSIDE, SINGLE, BEGIN, INSIDE, END = range(N_TAGS := 5)
"""A token is outside every span, is a span alone, or is the first, a middle or the last of one."""


class Posterior:
    """The distribution over all taggings of some sentences, by the forward-backward algorithm.

    `emissions` has a score for each token and tag, and `transitions` one for each pair of tags.
    `steps` lists the tokens that are first in their sentences, then the second ones, and so on.
    """

    def __init__(self, emissions: Matrix, transitions: Matrix, steps: Sequence[Codes]) -> None:
        highest = emissions.max(axis=1, keepdims=True)
        factors, self._moves = np.exp(emissions - highest, dtype=np.float64), np.exp(transitions)
        self._forward, scales = np.empty_like(factors), np.empty(len(factors))
        for position, rows in enumerate(steps):
            reached = factors[rows] * (self._forward[rows - 1] @ self._moves if position else 1)
            scales[rows] = total = reached @ np.ones(N_TAGS)
            self._forward[rows] = reached / total[:, None]
        self.log_partition = np.log(scales).sum() + highest.sum(dtype=np.float64)

        self._factors = factors / scales[:, None]
        self._factors[steps[0]] = 0  # No move leads into a sentence's first token.
        self._backward = np.ones_like(factors)
        for rows in steps[:0:-1]:
            self._backward[rows - 1] = (self._factors[rows] * self._backward[rows]) @ self._moves.T

    def tags(self) -> Matrix:
        """Return each tag's probability, as tokens × tags."""
        return self._forward * self._backward

    def transitions(self) -> Matrix:
        """Return the expected number of moves from each tag to each tag."""
        return self._moves * (self._forward[:-1].T @ (self._factors * self._backward)[1:])

    def spans(self, threshold: float) -> list[tuple[int, int]]:
        """Return the first and last token of each span that is likelier than the threshold.

        Of spans that overlap, the likeliest is kept. The result is in the tokens' order.
        """
        chosen, taken = [], set[int]()
        for _, first, last in sorted(self._likely_spans(threshold), reverse=True):
            if taken.isdisjoint(tokens := range(first, last + 1)):
                taken.update(tokens)
                chosen.append((first, last))
        return sorted(chosen)

    def _likely_spans(self, threshold: float) -> list[tuple[float, int, int]]:
        tags, found = self.tags(), list[tuple[float, int, int]]()

        def keep(chances: Matrix, first: Codes, length: int) -> None:
            likely = chances > threshold
            columns = chances[likely], first[likely], first[likely] + length - 1
            found.extend(zip(*(column.tolist() for column in columns), strict=True))

        keep(tags[:, SINGLE], np.arange(len(tags)), 1)
        # Grow each likely beginning a token at a time, for as long as it stays likely.
        first = np.flatnonzero(tags[:-1, BEGIN] > threshold)
        so_far, tag, length = self._forward[first, BEGIN], BEGIN, 2
        while len(first):
            last = first + length - 1
            onwards = so_far[:, None] * self._moves[tag] * self._factors[last]
            chances = onwards * self._backward[last]
            keep(chances[:, END], first, length)
            goes_on = (chances[:, INSIDE] > threshold) & (last + 1 < len(tags))
            first, so_far, tag, length = (
                first[goes_on],
                onwards[goes_on, INSIDE],
                INSIDE,
                length + 1,
            )
        return found
