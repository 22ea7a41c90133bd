"""What a served aspect model says of raw reviews, and of terms that a request names."""

from collections.abc import Iterator
from typing import Any

from skewfit.aspects.estimator import AspectSentimentClassifier
from skewfit.classifier import predict_encoded
from skewfit.errors import CellError, InputError, without_notes
from skewfit.io.frames import encodable
from skewfit.models.aspects.mentions import Mention, is_ambiguous, locate, note_ambiguous, to_frame
from skewfit.models.aspects.tokens import Term
from skewfit.reasons.effects import REASONS_PER_ROW
from skewfit.serving.answers import Answerer
from skewfit.serving.requests import MissingColumnError, Query, Row, cells_of


class ReviewAnswerer(Answerer):
    """Answers a row that names an aspect with its sentiment, and any other with all its terms."""

    model: AspectSentimentClassifier

    def _answers(self, query: Query) -> list[Row]:
        texts = [_text(row, number) for number, row in enumerate(query.rows, 1)]
        is_raw = [row.get("aspect") is None for row in query.rows]
        raw = [at for at, own in enumerate(is_raw) if own]
        named = [
            _mention(row, texts[at], at + 1) for at, row in enumerate(query.rows) if not is_raw[at]
        ]
        terms = self._terms(texts, raw)
        said = self._sentiments([*named, *(term.mention for term in terms)], query.reasons)

        answers: list[Row] = [{"terms": []} if own else next(said) for own in is_raw]
        for term, sentiment in zip(terms, said, strict=True):
            where = {"aspect": term.mention.aspect, "start": term.span[0], "end": term.span[1]}
            answers[raw[term.owner]]["terms"].append(where | sentiment)
        return answers

    def _terms(self, texts: list[str], raw: list[int]) -> list[Term]:
        """Find the terms of the texts at these positions."""
        if not raw:
            return []
        if (extractor := self.model.term_extractor_) is None:
            cause = "lacks the column 'aspect', and this model cannot find the terms itself"
            raise MissingColumnError(f"Row {raw[0] + 1} {cause}.", raw[0] + 1, "aspect")
        extractor._note_novelty(reviews := [texts[at] for at in raw])
        return extractor._find(reviews)

    def _sentiments(self, mentions: list[Mention], with_reasons: bool) -> Iterator[Row]:
        if not mentions:
            return
        predictions = predict_encoded(self.model, to_frame(mentions))
        self._on_predicted(None, predictions)
        for mention, answer in zip(mentions, self._spelt(predictions), strict=True):
            yield answer | {"reasons": self._reasons(mention)} if with_reasons else answer

    def _reasons(self, mention: Mention) -> list[dict[str, Any]]:
        """Return the words without which the predicted class's margin changes most."""
        with without_notes():
            words = self.model.explain(mention.text, mention.aspect, start=mention.start)
        words = words[~words["in_aspect"]].sort_values("weight", key=abs, ascending=False)
        main = words.head(REASONS_PER_ROW)[["word", "weight"]]
        return main.rename(columns={"weight": "effect"}).to_dict("records")


def _text(row: Row, number: int) -> str:
    (text,) = cells_of(row, number, ["text"])
    if not isinstance(text, str | None):
        raise CellError(f"Row {number}: the column 'text' is not a string.", number, "text")
    return encodable(text or "")


def _mention(row: Row, text: str, number: int) -> Mention:
    aspect, start, end, ordinal = map(row.get, ("aspect", "start", "end", "ordinal"))
    try:
        mention = locate(text, aspect, start, end, ordinal)
    except InputError as error:
        raise CellError(f"Row {number}: {error}", number, "aspect") from None
    note_ambiguous("X", is_ambiguous(text, row["aspect"], start, ordinal))
    return mention
