"""Scoring found terms against marked ones: by their exact spans, and with their polarity."""

from collections.abc import Hashable, Set
from typing import Any

import numpy as np
from scipy import sparse

from skewfit.evaluation.intervals import bootstrap_interval
from skewfit.evaluation.metrics import Counts, micro_f1
from skewfit.evaluation.scores import Score
from skewfit.models.aspects.mentions import marked_texts, mentions_in, to_frame
from skewfit.models.tabular.columns import name_key

Items = Set[tuple[Hashable, ...]]
"""Things to be found, each with the number of its text first."""


def term_scores(extractor: Any, classifier: Any, test: Any, **options: Any) -> dict[str, Score]:
    """Return the F1 of exact spans, and that of spans with their polarity, on an `AspectDataset`.

    A term that has no usable polarity, such as `conflict`, counts only in the first. The intervals
    resample whole texts, and take the `options` of `bootstrap_interval`.
    """
    marked = marked_texts(test.terms)
    number = {text: position for position, text in enumerate(marked)}
    truth = {(number[text], *span) for text, spans in marked.items() for span in spans}
    found = extractor._find(list(marked))
    places = [(term.owner, *term.span) for term in found]

    rated = [(number[text], start, end) for text, start, end in mentions_in(test.X)]
    true_pairs = {(*place, name_key(str(y))) for place, y in zip(rated, test.y, strict=True)}
    classes = classifier.predict(to_frame(term.mention for term in found)) if found else []
    unrated = truth.difference(rated)
    pairs = {
        (*place, name_key(str(y)))
        for place, y in zip(places, classes, strict=True)
        if place not in unrated
    }

    def f1(true: Items, given: Items) -> Score:
        counts = _counts(true, given, len(marked))
        return Score(*bootstrap_interval(micro_f1, counts, **options), 0.0)

    return {"term_f1": f1(truth, set(places)), "joint_f1": f1(true_pairs, pairs)}


def _counts(truth: Items, found: Items, n_texts: int) -> Counts:
    """Return the counts of F1, with a row for each text."""

    def per_text(items: Items) -> Any:
        owners = np.array([item[0] for item in items], dtype=np.intp)
        return sparse.csr_array(np.bincount(owners, minlength=n_texts)[:, None].astype(float))

    return Counts(per_text(truth & found), per_text(truth) + per_text(found))
