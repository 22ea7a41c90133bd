"""`summarise`, and its result: what reviews like and dislike."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from skewfit.aspects.summary import Aspect, Summary
from skewfit.errors import InputError, notes_added_up
from skewfit.io.dataset import FRAME
from skewfit.io.reading import listed
from skewfit.report.page import Result, plain_values
from skewfit.report.terminal import paragraphs, printable, shortened
from skewfit.table.frames import as_frame
from skewfit.workflows.inputs import File, as_file, load_classifier
from skewfit.workflows.reviews import count_mentions

_SHOWN = 20
_N_STANDOUTS = 5
_FEWEST_MENTIONS = 3
_WIDTH = 100
_QUOTED = {"positive": "for", "negative": "against"}


class ReviewSummary(Result):
    """What reviews say of each aspect, as `summarise` returns it.

    It prints as `skewfit summarise` does, and shows with its chart in a notebook.

    Attributes
    ----------
    aspects : DataFrame
        Each aspect's `mentions`, and the share of each polarity with its 95 % interval.
    quotations : DataFrame
        The `aspect`, `polarity`, `text` and `id` of each sentence that the model is sure of.
    liked, disliked : list of str
        The aspects that are liked and disliked most.
    """

    _template = "reviews.jinja"

    def __init__(self, summary: Summary, file: File, top: int | None) -> None:
        self._summary, self._path, self._top, self._all = summary, file.path, top, summary.aspects()
        classes = self._classes = sorted(
            summary.classes, key=lambda n: (n != "positive", n == "negative")
        )
        self._quoted = _QUOTED if set(_QUOTED) <= set(classes) else {name: name for name in classes}

    @property
    def aspects(self) -> pd.DataFrame:
        ends = [f"{name}{end}" for name in self._classes for end in ("", "_low", "_high")]
        rows = [
            [
                aspect.name,
                aspect.mentions,
                *(x for n in self._classes for x in aspect.shares[n][1:]),
            ]
            for aspect in self._all[: self._top]
        ]
        return pd.DataFrame(rows, columns=["aspect", "mentions", *ends]).set_index("aspect")

    @property
    def quotations(self) -> pd.DataFrame:
        aspects = self._all[: self._top]
        rows = [(own.name, name, *quote) for own in aspects for name, quote in own.quotes.items()]
        return pd.DataFrame(rows, columns=["aspect", "polarity", "text", "id"])

    @cached_property
    def liked(self) -> list[str]:
        return self._standouts("positive", "negative")

    @cached_property
    def disliked(self) -> list[str]:
        return self._standouts("negative", "positive")

    def to_dict(self) -> dict[str, Any]:
        totals = {"reviews": self._summary.n_reviews, "mentions": self._summary.n_mentions}
        found = {"liked": self.liked, "disliked": self.disliked}
        return plain_values(totals | found | {"aspects": [*map(_entry, self._all[: self._top])]})

    def __repr__(self) -> str:
        counts = f"{self._summary.n_mentions:,} mentions in {self._summary.n_reviews:,} reviews."
        heading = counts if self._path == FRAME else f"{self._path}: {counts}"
        if not self._shown:
            return heading
        return paragraphs(
            "\n".join([heading, *map(printable, self._opening)]),
            "\n".join(self._table_lines()),
            "In brackets are 95% intervals, which do not cover the model's own errors.",
            *filter(None, map(self._quote_text, self._shown)),
        )

    def _table_lines(self) -> Iterator[str]:
        names = [shortened(aspect.name) for aspect in self._shown]
        width = max(map(len, ["aspect", *names]))
        yield f"{'aspect':{width}}  mentions{''.join(f'{name:>18}' for name in self._classes)}"
        for name, aspect in zip(names, self._shown, strict=True):
            parts = (aspect.shares[polarity] for polarity in self._classes)
            cells = (f"{p.share:.0%} {f'({100 * p.low:.0f}-{100 * p.high:.0f})':>8}" for p in parts)
            yield f"{name:{width}}{aspect.mentions:>10,}" + "".join(f"{c:>18}" for c in cells)

    def _quote_text(self, aspect: Aspect) -> str:
        lines = [
            textwrap.fill(
                f"  {heading + ':':8} {printable(quote.text)}", _WIDTH, subsequent_indent=" " * 11
            )
            for name, heading in self._quoted.items()
            if (quote := aspect.quotes.get(name))
        ]
        return "\n".join([printable(", ".join(aspect.terms[:5])), *lines]) if lines else ""

    def _standouts(self, polarity: str, opposite: str) -> list[str]:
        """Rank the aspects that lean to a polarity by the lower end of its interval.

        So a rare aspect comes first only if its few mentions leave little doubt.
        """
        if self._quoted is not _QUOTED:
            return []
        leaning = [
            aspect
            for aspect in self._all
            if aspect.shares[polarity].mentions
            >= max(_FEWEST_MENTIONS, aspect.shares[opposite].mentions + 1)
        ]
        leaning.sort(key=lambda aspect: -aspect.shares[polarity].low)
        return [aspect.name for aspect in leaning[:_N_STANDOUTS]]

    @cached_property
    def _shown(self) -> list[Aspect]:
        """The commonest aspects, and unless their number was given, the standouts too."""
        also = set() if self._top else {*self.liked, *self.disliked}
        n_commonest = self._top or _SHOWN
        return [own for at, own in enumerate(self._all) if at < n_commonest or own.name in also]

    @property
    def _opening(self) -> list[str]:
        by_name, lines = {aspect.name: aspect for aspect in self._all}, []
        lists = {("Liked", "positive"): self.liked, ("Disliked", "negative"): self.disliked}
        for (word, polarity), names in lists.items():
            parts = [
                f"{own.name} ({own.shares[polarity].mentions:,} of {own.mentions:,})"
                for own in map(by_name.__getitem__, names)
            ]
            lines += [f"{word} most: {', '.join(parts)}."] if parts else []
        share = sum(aspect.mentions for aspect in self._shown) / self._summary.n_mentions
        return [*lines, f"The {len(self._shown)} aspects below cover {share:.0%} of the mentions."]

    @property
    def _page_values(self) -> dict[str, Any]:
        return {
            "file": self._path != FRAME and self._path.name,
            "summary": self._summary,
            "opening": self._opening if self._shown else [],
            "aspects": self._shown,
            "order": self._classes,
            "quoted": self._quoted,
        }


def summarise(
    model: Any, reviews: Any, *, text: str | None = None, top: int | None = None
) -> ReviewSummary:
    """Show what reviews like and dislike.

    Parameters
    ----------
    model : estimator or path
        An aspect model that finds terms, as `skewfit ready` and `skewfit fit` save, or its file.
    reviews : list of str, table or path
        The reviews, or a file of them. Terms that a table names are taken as they are.
    text : str, default=None
        The table's column of reviews. None finds it.
    top : int, default=None
        How many of the commonest aspects to keep. None keeps all, and shows the 20 commonest with
        those that are liked and disliked most.

    Returns
    -------
    ReviewSummary
        It has the DataFrames `aspects` and `quotations`.

    Examples
    --------
    >>> import skewfit
    >>> reviews = pd.DataFrame({"text": ["Lovely soup.", "Nasty tea."], "aspect": ["soup", "tea"]})
    >>> model = skewfit.AspectSentimentClassifier(n_trials=0).fit(reviews, ["positive", "negative"])
    >>> summarise(model, pd.concat([reviews] * 3)).disliked
    ['tea']
    """
    if top is not None and top < 1:
        raise InputError(f"top must be 1 or more, not {top}.")
    fitted, file = load_classifier(model), as_file(reviews) or File(FRAME)
    source = file.path
    if source is FRAME:
        frame = None if isinstance(reviews, pd.Series) else as_frame(reviews)
        source = pd.DataFrame({"text": listed(reviews)}, dtype="string") if frame is None else frame
    with notes_added_up():
        summary = count_mentions(
            fitted, source, replace(file.options, text=[text]) if text else file.options
        )
    return ReviewSummary(summary, file, top)


def _entry(aspect: Aspect) -> dict[str, Any]:
    return {
        "aspect": aspect.name,
        "terms": aspect.terms,
        "mentions": aspect.mentions,
        "counts": {name: part.mentions for name, part in aspect.shares.items()},
        "shares": {name: part.share for name, part in aspect.shares.items()},
        "intervals": {name: [part.low, part.high] for name, part in aspect.shares.items()},
        "quotations": {name: quote._asdict() for name, quote in aspect.quotes.items()},
    }
