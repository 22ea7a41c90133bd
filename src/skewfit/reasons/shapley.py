"""Shapley values of a row's columns and words, for any model, from a few random orders.

A walk starts at a reference row, whose texts are empty. It takes on the row's own columns and words
one at a time, and credits each with the change in the model's score. So the effects add up to the
row's score less the references' mean score. Each order is also walked backwards, which cancels most
of the error from pairs of columns that interact.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes, Matrix
from skewfit.table.origins import Origins, split_by_word

_MOST_WALKS = 16
_STEPS_PER_ROW = 600  # A row with many columns gets fewer walks, down to two.
_BLOCK_ENTRIES = 2**22


class Parts(NamedTuple):
    """The columns and words of some rows, in the order of the rows."""

    rows: Codes
    columns: Codes
    words: Any
    """Empty where the part is a whole column."""
    features: sparse.csr_array
    """Parts × features. A row's parts add up to its features."""


def reference_rows(quantiles: sparse.csr_array, origins: Origins) -> sparse.csr_array:
    """Return a row for each walk to start from. Together they cover each column's range evenly."""
    entries = quantiles.tocoo()
    used, columns = np.unique(origins.of(entries.col), return_inverse=True)
    n_pairs = np.clip(_STEPS_PER_ROW // (2 * len(used)), 1, _MOST_WALKS // 2) if len(used) else 1
    n_walks, n_quantiles = 2 * n_pairs, quantiles.shape[0]
    taken = ((np.arange(n_walks) + 0.5) / n_walks * n_quantiles).astype(np.intp)
    # Shuffled, since a row that is low in every column would be like no real one.
    walks = np.full((len(used), n_quantiles), -1)
    pairs = np.random.default_rng(0).random((len(used), n_pairs)).argsort(axis=1)
    # An order and its reverse start from neighbouring quantiles, so that their errors cancel.
    is_second = (np.arange(len(used))[:, None] + np.arange(n_walks)) % 2
    walks[:, taken] = 2 * pairs.repeat(2, axis=1) + is_second
    kept = (rows := walks[columns, entries.row]) >= 0
    places = rows[kept], entries.col[kept]
    return sparse.csr_array((entries.data[kept], places), (n_walks, quantiles.shape[1]))


def parts_of(data: Dataset, origins: Origins, references: sparse.csr_array) -> Parts:
    """Split rows into their words, and the columns that are not zero in them or in a reference."""
    entries, (n_rows, width) = sparse.coo_array(data.X), data.X.shape
    columns = origins.of(entries.col)
    kept = ~np.isin(columns, origins.texts)
    own = entries.row[kept].astype(np.intp) * len(origins) + columns[kept]
    shared = np.arange(n_rows)[:, None] * len(origins) + np.unique(origins.of(references.indices))
    keys = np.union1d(own, shared)
    places = keys.searchsorted(own), entries.col[kept]
    features = sparse.csr_array((entries.data[kept], places), (len(keys), width))
    found: list[Any] = [(*np.divmod(keys, len(origins)), np.full(len(keys), "", object), features)]
    for place in origins.texts:
        column: Any = origins[place]
        span, texts = origins.features(place), data.cells[column.name].tolist()
        rows, words, block = split_by_word(column, texts, data.X[:, span])
        moved = block.data, block.indices + span.start, block.indptr
        features = sparse.csr_array(moved, (len(rows), width))
        found.append(
            (np.array(rows, np.intp), np.full(len(rows), place), np.array(words, object), features)
        )
    *arrays, features = zip(*found, strict=True)
    order = np.concatenate(arrays[0]).argsort(kind="stable")
    joined = [np.concatenate(some) for some in arrays] + [sparse.vstack(features, format="csr")]
    return Parts(*(field[order] for field in joined))


def shapley_values(
    score: Callable[[sparse.csr_array, Codes], Matrix],
    parts: Parts,
    origins: Origins,
    references: sparse.csr_array,
) -> Matrix:
    """Return each part's effect on its row's scores, as parts × scores.

    `score` is given features, and for each of their rows the row that it is a variant of.
    """
    within = np.arange(len(parts.rows)) - parts.rows.searchsorted(parts.rows)
    effects: Any = 0
    for walk in range(references.shape[0]):
        start = references[[walk]]
        places = origins.of(start.indices), start.indices
        by_column = sparse.csr_array((start.data, places), (len(origins), start.shape[1]))
        # A row's order does not depend on which other rows are explained with it.
        turns = np.random.default_rng(walk // 2).random(within.max() + 1)[within]
        effects += _walk(score, parts, by_column[parts.columns], turns * (-1) ** walk)
    return effects / references.shape[0]


def _walk(
    score: Callable[[sparse.csr_array, Codes], Matrix],
    parts: Parts,
    replaced: sparse.csr_array,
    turns: Matrix,
) -> Matrix:
    """Return the change in score as each part, in its turn, takes the place of the reference's."""
    differs = np.diff((parts.features != replaced).indptr) > 0
    order = np.lexsort((turns, differs, parts.rows))  # Parts that change nothing come first.
    both = sparse.vstack([parts.features[order], replaced[order]], format="csr")
    counts = np.bincount(parts.rows)
    firsts = counts.cumsum() - counts
    # A coalition holds the permutation's first k parts, from none that differs to all of them.
    n_coalitions = np.bincount(parts.rows, differs).astype(np.intp) + 1
    rows = np.arange(len(counts)).repeat(n_coalitions)
    n_taken = (counts + 1 - n_coalitions)[rows] + _counting_up(n_coalitions)

    def scores_at(coalitions: Codes) -> Matrix:
        sizes = counts[rows[coalitions]]
        within = _counting_up(sizes)
        chosen = firsts[rows[coalitions]].repeat(sizes) + within
        chosen += len(order) * (within >= n_taken[coalitions].repeat(sizes))
        starts = np.append(0, sizes.cumsum())
        picks = sparse.csr_array(
            (np.ones(len(chosen)), chosen, starts), (len(coalitions), 2 * len(order))
        )
        return score(picks @ both, rows[coalitions])

    sizes = counts + np.bincount(parts.rows, np.diff(parts.features.indptr))
    cuts = np.flatnonzero(np.diff(sizes[rows].cumsum() // _BLOCK_ENTRIES)) + 1
    scores = np.vstack(
        [scores_at(coalitions) for coalitions in np.split(np.arange(len(rows)), cuts)]
    )
    effects = np.zeros((len(order), scores.shape[1]))
    effects[order[differs[order]]] = np.diff(scores, axis=0)[rows[1:] == rows[:-1]]
    return effects


def _counting_up(sizes: Codes) -> Codes:
    """Return 0 to n − 1 for each size n, joined."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
