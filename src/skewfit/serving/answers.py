"""What a served model says of a request's rows, as JSON has it."""

import re
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier, Predictions, encoded_rows, predict_rows
from skewfit.errors import CellError, counted, held_notes, without_notes
from skewfit.io.dataset import FRAME
from skewfit.reasons.effects import row_reasons
from skewfit.serving.inputs import input_columns
from skewfit.serving.requests import MOST_PROBABILITIES, MOST_ROWS, Query, Row, cells_of

_SOURCE = re.compile(rf"^(?:{FRAME}|X)[:,] (.)")
_REASON = ["label", "column", "word", "value", "effect"]

OnPredicted = Callable[[Any, Predictions], None]
"""It is given some rows' features, and their predictions."""


class Answerer:
    """Answers queries with one model of tables or text."""

    def __init__(self, model: Classifier, on_predicted: OnPredicted) -> None:
        self.model, self.columns, self._on_predicted = model, input_columns(model), on_predicted
        self.outputs, self.id_name = list(model.output_names), model.input_schema.id_name
        self.most_rows = min(MOST_ROWS, max(MOST_PROBABILITIES // len(self.outputs), 1))
        self.names = [column.name for column in self.columns]
        self._header = pd.Index(self.names, dtype=object)

    def answer(self, query: Query) -> dict[str, Any]:
        """Return the response's body. Its warnings go nowhere else, as they may quote cells."""
        with held_notes() as notes:
            rows = self._answers(query) if query.rows else []
        for answer, row in zip(rows, query.rows, strict=True):
            if type(identity := row.get(self.id_name or "id")) in (str, int):
                answer["id"] = identity
        warnings = [without_source(counted(message, count)) for message, count in notes.items()]
        return {"rows": rows, "warnings": warnings}

    def _answers(self, query: Query) -> list[Row]:
        cells = [cells_of(row, number, self.names) for number, row in enumerate(query.rows, 1)]
        # As objects, a column's values are left for the reader to type.
        frame = pd.DataFrame(np.array(cells, dtype=object), columns=self._header, dtype=object)
        try:
            features, predictions = predict_rows(self.model, frame)
        except CellError as error:
            cause = str(error).partition(" Mend the cell")[0]
            raise CellError(cause, error.row, error.column) from None
        answers = list(self._spelt(predictions))
        if query.reasons:
            with without_notes():
                reasons = row_reasons(self.model, encoded_rows(self.model, frame))
            for position, answer in enumerate(answers):
                answer["reasons"] = reasons[reasons["row"] == position][_REASON].to_dict("records")
        self._on_predicted(features, predictions)
        return answers

    def _spelt(self, predictions: Predictions) -> Iterator[Row]:
        """Yield each row's prediction, which is None for one that should go to a person."""
        predicted, scores, is_calibrated, is_sure = predictions
        given = predicted.tolist()
        if predicted.ndim == 2:
            given = [list(compress(self.outputs, row)) for row in predicted == 1]
        elif is_sure is not None:
            given = [own if sure else None for own, sure in zip(given, is_sure, strict=True)]
        key = "probabilities" if is_calibrated else "margins"
        for prediction, own in zip(given, scores.tolist(), strict=True):
            yield {"prediction": prediction, key: dict(zip(self.outputs, own, strict=True))}


def without_source(message: str) -> str:
    """Drop the opening by which a reader's message names its rows."""
    return _SOURCE.sub(lambda match: match[1].upper(), message)
